//! Opens the console. With no cluster file, it first offers the demo or `init`.

use std::io::IsTerminal;

use super::{demo::DemoArgs, init::InitArgs, serve::ListenArgs, *};
use crate::{batch::runner::console_service, client::Client, console::ConsoleExit, protocol::*};

const NO_CLUSTER_MENU: &str = "There is no flightdeck.yaml here.

  d  flightdeck demo   watch a cluster survey this folder; needs no key or network
  i  flightdeck init   write a starter cluster
  q  quit
";

pub async fn start(global: GlobalArgs, listen: ListenArgs) -> CliResult {
    if listen.is_given() || global.config.is_some() || global.cluster_file().exists() {
        trust::ask(&global)?;
        return open(&global, None, listen).await;
    }
    output::eprintln(NO_CLUSTER_MENU);
    match output::prompt("Type a letter and press Enter:").as_deref() {
        Some("d" | "demo") => DemoArgs::default().execute(global).await,
        Some("i" | "init") => InitArgs::default().execute(&global).await.map(|()| CliExit::Done),
        Some(_) => Ok(CliExit::Done),
        None => Ok(CliExit::BadUsage),
    }
}

/// `first` is sent unless a run is unfinished: that one carries on instead.
pub async fn open(global: &GlobalArgs, mut first: Option<Command>, mut listen: ListenArgs) -> CliResult {
    if let Err(error) = require_terminal() {
        global.load_cluster(&Default::default())?;
        return Err(error);
    }
    let mut signals = ShutdownSignals::catch()?;
    loop {
        let (how, exit) = EngineSession::with(global, SessionMode::Run, async |session| {
            let client = &session.client;
            if listen.is_given() {
                // An engine in the background takes the same port, even one that the system chose.
                listen.listen = Some(session.listen(&listen.options()).await?.address);
            }
            session.enable_alerts();
            client.submit(Command::Resume { run: None }).await?;
            if let Some(command) = first.take()
                && client.overview().await?.open_runs.is_empty()
            {
                client.submit(command).await?;
            }
            let (client, batches) = console_service(client, batch::cluster_loader(global));
            let client = client.with_case_saver(test_add::case_saver(global));
            let mut batches = std::pin::pin!(batches);
            let (how, mut exit) = tokio::select! {
                outcome = show(&client, &mut signals) => outcome?,
                never = &mut batches => match never {},
            };
            match how {
                ConsoleExit::EngineGone if session.owns_engine() => return Err(EngineError::Stopped),
                ConsoleExit::TerminalLost if session.outlives_terminal() => {
                    background::detach_from_terminal()?;
                    exit = tokio::select! {
                        exit = background::run_until_unneeded(session, &mut signals) => exit?,
                        never = &mut batches => match never {},
                    };
                    session.drain(&mut signals).await;
                }
                ConsoleExit::Background => {
                    output::eprintln("Letting the writes in flight finish. Ctrl-C stops without carrying on.");
                    session.stop_accepting();
                    signals.ignore_hang_ups();
                    if let Err(exit) = signals.run_until_signal(session.wind_down()).await {
                        return Ok((ConsoleExit::Stopped, exit));
                    }
                }
                _ => {}
            }
            Ok((how, exit))
        })
        .await?;
        match how {
            ConsoleExit::Quit | ConsoleExit::Stopped | ConsoleExit::TerminalLost => return Ok(exit),
            ConsoleExit::Background => return background::spawn_engine(global, &listen).await,
            // The engine was another command's. This one takes over.
            ConsoleExit::EngineGone => {}
        }
    }
}

pub fn require_terminal() -> CliResult<()> {
    if std::io::stdin().is_terminal() && std::io::stdout().is_terminal() {
        return Ok(());
    }
    Err(EngineError::invalid("the console needs a terminal; without one, use `run`, `resume` or `demo --headless`"))
}

/// Holds the terminal until the operator quits, a signal comes or the engine goes.
pub async fn show(client: &Client, signals: &mut ShutdownSignals) -> CliResult<(ConsoleExit, CliExit)> {
    let hang_up = CliExit::Signal(rustix::process::Signal::HUP.as_raw() as u8);
    let mut caught = hang_up;
    Ok(match crate::console::run(client.clone(), None, async { caught = signals.next().await }).await? {
        ConsoleExit::Stopped if caught != hang_up => (ConsoleExit::Stopped, caught),
        ConsoleExit::Stopped | ConsoleExit::TerminalLost => (ConsoleExit::TerminalLost, hang_up),
        how => (how, CliExit::Done),
    })
}
