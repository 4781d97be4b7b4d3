//! The command line: one file for each command, and the only place where the layers are wired together.

mod archive;
mod args;
mod attach;
mod background;
mod batch;
mod check;
mod console;
mod demo;
mod describe;
mod drive;
mod entries;
mod example;
mod exit;
mod export;
mod fork;
mod init;
mod inspect;
mod list;
mod mcp;
mod output;
mod place;
mod printer;
mod progress;
mod prune;
mod recording;
mod records;
mod replay;
mod rules;
mod run;
mod serve;
mod session;
mod settle;
mod signals;
mod skills;
mod skills_add;
mod trust;
mod worker;

use std::process::ExitCode;

use args::{Args, Verb};
use clap::Parser;
use entries::Listing;
use exit::{Exit, Failure};
use place::Place;
use session::{Purpose, Session};

use crate::protocol::Command;

type Outcome<T = Exit> = Result<T, Failure>;

pub fn main() -> ExitCode {
    if std::env::args_os().skip(1).eq([crate::config::SUBPROCESS_ARGUMENT]) {
        return crate::config::serve_subprocess();
    }
    let args = Args::parse();
    let outcome =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Failure::from).and_then(|runtime| {
            let outcome = runtime.block_on(dispatch(args));
            runtime.shutdown_background();
            outcome
        });
    outcome.unwrap_or_else(Failure::report).into()
}

/// Why these words, which start with the program's name, are not a command line. Nothing is run.
pub fn usage_fault<'a>(words: impl IntoIterator<Item = &'a String>) -> Option<clap::Error> {
    Args::try_parse_from(words).err()
}

async fn dispatch(Args { place, listen, verb }: Args) -> Outcome {
    let file = place.clone();
    crate::console::set_editor_path(move || {
        // An attached console may have no cluster file, and then the current folder is the likeliest workspace.
        let cluster = crate::config::Cluster::load(&file.file(), &Default::default());
        crate::sandbox::path_outside(
            &cluster.map_or_else(|_| std::env::current_dir().unwrap_or_default(), |it| it.workspace),
        )
    });
    let Some(verb) = verb else { return console::start(place, listen).await };
    if listen.is_given() {
        return Err(Failure::usage("--listen, --no-auth and --plain-http are for the console, or come after `serve`"));
    }
    let starts_servers = matches!(verb, Verb::Mcp(mcp::Mcp::Tools { .. } | mcp::Mcp::Call(_) | mcp::Mcp::Login { .. }));
    if starts_servers
        || matches!(verb, Verb::Run(_) | Verb::Resume(_) | Verb::Serve(_) | Verb::Worker(_) | Verb::Reload)
    {
        trust::ask(&place)?;
    }
    match verb {
        Verb::Demo(demo) => demo.execute(place).await,
        Verb::Init(init) => init.execute(&place),
        Verb::Check(check) => check.execute(&place).await,
        Verb::Trust(trust) => trust.execute(&place),
        Verb::Run(run) => run.execute(&place).await,
        Verb::Resume(options) => run::resume(&place, options).await,
        Verb::Serve(serve) => serve.execute(&place).await,
        Verb::Attach(attach) => attach.execute(&place).await,
        Verb::Worker(worker) => worker.execute(&place).await,
        Verb::Fleet(fleet) => fleet.execute(&place).await,
        Verb::Tasks(options) => options.execute(&place, Listing::Tasks).await,
        Verb::Calls(options) => options.execute(&place, Listing::Calls).await,
        Verb::Messages(options) => options.execute(&place, Listing::Messages).await,
        Verb::Artifacts(options) => options.execute(&place, Listing::Artifacts).await,
        Verb::Notes(options) => options.execute(&place, Listing::Notes).await,
        Verb::Inbox(options) => options.execute(&place, Listing::Inbox).await,
        Verb::Events(options) => options.execute(&place, Listing::Events).await,
        Verb::Artifact { id } => list::artifact(&place, id).await,
        Verb::Export(export) => export.execute(&place).await,
        Verb::Replay { file } => replay::execute(&file).await,
        Verb::Prune(prune) => prune.execute(&place),
        Verb::Inspect(inspect) => inspect.execute(&place).await,
        Verb::Approve(approve) => approve.execute(&place).await,
        Verb::Deny(deny) => deny.execute(&place).await,
        Verb::Answer(answer) => answer.execute(&place).await,
        Verb::Pause { task } => submit(&place, Command::Pause { task }).await,
        Verb::Continue { task } => submit(&place, Command::Continue { task }).await,
        Verb::Step { task } => submit(&place, Command::Step { task }).await,
        Verb::Steer { task, text } => submit(&place, Command::Steer { task, text }).await,
        Verb::Priority { what, priority } => submit(&place, Command::Prioritise { what, priority }).await,
        Verb::Cancel { task } => submit(&place, Command::Cancel { task }).await,
        Verb::Stop { task } => submit(&place, Command::Stop { task }).await,
        Verb::Fork(fork) => fork.execute(&place).await,
        Verb::Reassign(reassign) => reassign.execute(&place).await,
        Verb::Undo(undo) => undo.execute(&place).await,
        Verb::Rules(rules) => rules.execute(&place).await,
        Verb::Break(breakpoint) => breakpoint.execute(&place).await,
        Verb::Skills(skills) => skills.execute(&place).await,
        Verb::Mcp(mcp) => mcp.execute(&place).await,
        Verb::Reload => submit(&place, Command::Reload).await,
        Verb::Completions { shell } => describe::completions(shell),
        Verb::Man => describe::man(),
        Verb::Schema { of } => describe::schema(of),
    }
}

/// For a command that is nothing but a request to the engine.
async fn submit(place: &Place, command: Command) -> Outcome {
    Session::with(place, Purpose::Steer, async |session| session.submit(command).await).await
}
