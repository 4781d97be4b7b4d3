//! The command line: the only place where the layers are wired together.

mod args;
mod background;
mod commands;
mod example;
mod exit;
mod global_args;
mod headless;
mod output;
mod session;
mod signals;
mod snapshot;

use std::process::ExitCode;

use args::{CliArgs, CliCommand};
use clap::Parser;
use commands::*;
use exit::{CliError, CliExit};
use global_args::GlobalArgs;
use output::entries::Listing;
use session::{EngineSession, SessionMode};

use crate::protocol::Command;

type CliResult<T = CliExit> = Result<T, CliError>;

pub fn main() -> ExitCode {
    if std::env::args_os().skip(1).eq([crate::config::SUBPROCESS_ARGUMENT]) {
        return crate::config::serve_subprocess();
    }
    let args = CliArgs::parse();
    let outcome = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(CliError::from).and_then(
        |runtime| {
            let outcome = runtime.block_on(dispatch(args));
            runtime.shutdown_background();
            outcome
        },
    );
    outcome.unwrap_or_else(CliError::report).into()
}

/// Why these words, which start with the program's name, are not a command line. Nothing is run.
pub fn usage_error<'a>(words: impl IntoIterator<Item = &'a String>) -> Option<clap::Error> {
    CliArgs::try_parse_from(words).err()
}

async fn dispatch(CliArgs { place, listen, verb }: CliArgs) -> CliResult {
    let file = place.clone();
    crate::console::set_editor_path(move || {
        // An attached console may have no cluster file, and then the current folder is the likeliest workspace.
        let cluster = crate::config::Cluster::load(&file.cluster_file(), &Default::default());
        crate::sandbox::path_outside(
            &cluster.map_or_else(|_| std::env::current_dir().unwrap_or_default(), |it| it.workspace),
        )
    });
    let Some(verb) = verb else { return console::start(place, listen).await };
    if listen.is_given() {
        return Err(CliError::usage("--listen, --no-auth and --plain-http are for the console, or come after `serve`"));
    }
    let starts_servers = matches!(
        verb,
        CliCommand::Mcp(mcp::McpCommand::Tools { .. } | mcp::McpCommand::Call(_) | mcp::McpCommand::Login { .. })
    );
    if starts_servers
        || matches!(
            verb,
            CliCommand::Run(_)
                | CliCommand::Resume(_)
                | CliCommand::Serve(_)
                | CliCommand::Worker(_)
                | CliCommand::Reload
        )
    {
        trust::ask(&place)?;
    }
    match verb {
        CliCommand::Demo(demo) => demo.execute(place).await,
        CliCommand::Init(init) => init.execute(&place),
        CliCommand::Check(check) => check.execute(&place).await,
        CliCommand::Trust(trust) => trust.execute(&place),
        CliCommand::Run(run) => run.execute(&place).await,
        CliCommand::Resume(options) => run::resume(&place, options).await,
        CliCommand::Serve(serve) => serve.execute(&place).await,
        CliCommand::Attach(attach) => attach.execute(&place).await,
        CliCommand::Worker(worker) => worker.execute(&place).await,
        CliCommand::Fleet(fleet) => fleet.execute(&place).await,
        CliCommand::Tasks(options) => options.execute(&place, Listing::Tasks).await,
        CliCommand::Calls(options) => options.execute(&place, Listing::Calls).await,
        CliCommand::Messages(options) => options.execute(&place, Listing::Messages).await,
        CliCommand::Artifacts(options) => options.execute(&place, Listing::Artifacts).await,
        CliCommand::Notes(options) => options.execute(&place, Listing::Notes).await,
        CliCommand::Inbox(options) => options.execute(&place, Listing::Inbox).await,
        CliCommand::Events(options) => options.execute(&place, Listing::Events).await,
        CliCommand::Artifact { id } => list::artifact(&place, id).await,
        CliCommand::Export(export) => export.execute(&place).await,
        CliCommand::Replay { file } => replay::execute(&file).await,
        CliCommand::Prune(prune) => prune.execute(&place),
        CliCommand::Inspect(inspect) => inspect.execute(&place).await,
        CliCommand::Approve(approve) => approve.execute(&place).await,
        CliCommand::Deny(deny) => deny.execute(&place).await,
        CliCommand::Answer(answer) => answer.execute(&place).await,
        CliCommand::Pause { task } => submit(&place, Command::Pause { task }).await,
        CliCommand::Continue { task } => submit(&place, Command::Continue { task }).await,
        CliCommand::Step { task } => submit(&place, Command::Step { task }).await,
        CliCommand::Steer { task, text } => submit(&place, Command::Steer { task, text }).await,
        CliCommand::Priority { what, priority } => submit(&place, Command::Prioritise { what, priority }).await,
        CliCommand::Cancel { task } => submit(&place, Command::Cancel { task }).await,
        CliCommand::Stop { task } => submit(&place, Command::Stop { task }).await,
        CliCommand::Fork(fork) => fork.execute(&place).await,
        CliCommand::Reassign(reassign) => reassign.execute(&place).await,
        CliCommand::Undo(undo) => undo.execute(&place).await,
        CliCommand::Rules(rules) => rules.execute(&place).await,
        CliCommand::Break(breakpoint) => breakpoint.execute(&place).await,
        CliCommand::Skills(skills) => skills.execute(&place).await,
        CliCommand::Mcp(mcp) => mcp.execute(&place).await,
        CliCommand::Reload => submit(&place, Command::Reload).await,
        CliCommand::Completions { shell } => docs::completions(shell),
        CliCommand::Man => docs::man(),
        CliCommand::Schema { of } => docs::schema(of),
    }
}

/// For a command that is nothing but a request to the engine.
async fn submit(place: &GlobalArgs, command: Command) -> CliResult {
    EngineSession::with(place, SessionMode::Control, async |session| session.submit(command).await).await
}
