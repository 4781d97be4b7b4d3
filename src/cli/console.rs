//! Opens the console. With no cluster file, it first offers the demo or `init`.

use std::io::IsTerminal;

use super::{
    Exit, Failure, Outcome, Place, Purpose, Session, background,
    demo::Demo,
    init::Init,
    output,
    serve::{Listen, drain},
    signals::Signals,
};
use crate::{console, protocol::*};

const OFFER: &str = "There is no flightdeck.yaml here.

  d  flightdeck demo   watch a cluster survey this folder; needs no key or network
  i  flightdeck init   write a starter cluster
  q  quit
";

pub async fn start(place: Place, listen: Listen) -> Outcome {
    if listen.is_given() || place.config.is_some() || place.file().exists() {
        super::trust::ask(&place)?;
        return open(&place, None, &listen).await;
    }
    output::note(OFFER);
    match output::prompt("Type a letter and press Enter:").as_deref() {
        Some("d" | "demo") => Demo::default().execute(place).await,
        Some("i" | "init") => Init::default().execute(&place),
        Some(_) => Ok(Exit::Done),
        None => Ok(Exit::BadUsage),
    }
}

/// `first` is sent unless a run is unfinished: that one carries on instead.
pub async fn open(place: &Place, mut first: Option<Command>, listen: &Listen) -> Outcome {
    if let Err(failure) = need_terminal() {
        place.cluster(&Default::default())?;
        return Err(failure);
    }
    let (mut signals, mut terms) = (Signals::catch()?, listen.is_given().then(|| listen.terms()));
    loop {
        let ending = Session::with(place, Purpose::Drive, async |session| {
            let client = &session.client;
            let mut listener = None;
            if let Some(terms) = &mut terms {
                // An engine in the background takes the same port, even one that the system chose.
                terms.address = listener.insert(session.listen(terms).await?).address;
            }
            session.raise_alerts();
            client.submit(Command::Resume { run: None }).await?;
            if let Some(command) = first.take()
                && client.overview().await?.open_runs.is_empty()
            {
                client.submit(command).await?;
            }
            let (client, batches) = super::batch::desk(client, place);
            let mut batches = std::pin::pin!(batches);
            let mut ending = tokio::select! {
                ending = show(&client, &mut signals) => ending?,
                never = &mut batches => match never {},
            };
            match ending {
                Ending::EngineGone if session.owns_engine() => return Err(Refusal::Gone.into()),
                Ending::TerminalLost(_) if session.outlives_terminal() => {
                    background::let_go_of_terminal()?;
                    ending = tokio::select! {
                        exit = background::stay(session, listener.is_some(), &mut signals) => Ending::Over(exit?),
                        never = &mut batches => match never {},
                    };
                    drain(session, listener.take(), &mut signals).await;
                }
                Ending::Background => {
                    output::note("Letting the writes in flight finish. Ctrl-C stops without carrying on.");
                    listener.iter().for_each(|listener| listener.refuse_more());
                    signals.ignore_hang_ups();
                    tokio::select! {
                        () = session.wind_down() => {}
                        exit = signals.next() => ending = Ending::Over(exit),
                    }
                }
                _ => {}
            }
            if let Some(listener) = listener {
                listener.close().await;
            }
            Ok(ending)
        })
        .await?;
        match ending {
            Ending::Over(exit) | Ending::TerminalLost(exit) => return Ok(exit),
            Ending::Background => return background::hand_over(place, terms).await,
            // The engine was another command's. This one takes over.
            Ending::EngineGone => {}
        }
    }
}

pub fn need_terminal() -> Outcome<()> {
    if std::io::stdin().is_terminal() && std::io::stdout().is_terminal() {
        return Ok(());
    }
    Err(Failure::usage("the console needs a terminal; without one, use `run`, `resume` or `demo --headless`"))
}

#[derive(Clone, Copy)]
pub enum Ending {
    Over(Exit),
    TerminalLost(Exit),
    Background,
    EngineGone,
}

/// Holds the terminal until the operator quits, a signal comes or the engine goes.
pub async fn show(client: &Client, signals: &mut Signals) -> Outcome<Ending> {
    let hang_up = Exit::Signal(rustix::process::Signal::HUP.as_raw() as u8);
    let mut caught = hang_up;
    let exit = console::run(client.clone(), async { caught = signals.next().await }).await?;
    Ok(match exit {
        console::Exit::Quit => Ending::Over(Exit::Done),
        console::Exit::Background => Ending::Background,
        console::Exit::Stopped if caught != hang_up => Ending::Over(caught),
        console::Exit::Stopped | console::Exit::TerminalLost => Ending::TerminalLost(hang_up),
        console::Exit::EngineGone => Ending::EngineGone,
    })
}
