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
mod snapshot;

use std::process::ExitCode;

use args::{CliArgs, CliCommand};
use clap::CommandFactory;
use commands::*;
use exit::{CliExit, ShutdownSignals, report_error};
use global_args::GlobalArgs;
use headless::HeadlessWork;
use output::entries::Listing;
use session::{EngineSession, SessionMode};

use crate::protocol::{Command, EngineError, EngineResult};

type CliResult<T = CliExit> = EngineResult<T>;

pub fn main() -> ExitCode {
    if std::env::args_os().skip(1).eq([crate::config::SUBPROCESS_ARGUMENT]) {
        return crate::config::serve_subprocess();
    }
    if std::env::args_os().skip(1).eq([crate::drivers::acp::BRIDGE_ARGUMENT]) {
        return crate::drivers::acp::serve_bridge();
    }
    let args = args::parse_args();
    let outcome = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            let outcome = runtime.block_on(dispatch(args));
            runtime.shutdown_background();
            outcome
        }
        Err(error) => Err(error.into()),
    };
    outcome.unwrap_or_else(report_error).into()
}

/// The definition of the command line, from which the manual is generated and checked.
pub fn command() -> clap::Command {
    CliArgs::command()
}

async fn dispatch(CliArgs { mut global, listen, command }: CliArgs) -> CliResult {
    let file = global.clone();
    crate::console::set_editor_path(move || {
        // An attached console may have no cluster file, and then the current folder is the likeliest workspace.
        let cluster = crate::config::Cluster::load(&file.cluster_file(), &Default::default());
        crate::sandbox::path_outside(
            &cluster.map_or_else(|_| std::env::current_dir().unwrap_or_default(), |it| it.workspace),
        )
    });
    let Some(command) = command else { return console::start(global, listen).await };
    if listen.is_given() {
        return Err(EngineError::invalid(
            "--listen, --no-auth and --plain-http are for the console, or come after `serve`",
        ));
    }
    if command.reads_history()
        && let Some(demo) = global.demo_here()
    {
        output::eprintln("There is no flightdeck.yaml here, so this is from the demo's runs.");
        global = demo;
    }
    if command.needs_trust() {
        trust::ask(&global)?;
    }
    let outcome = match command {
        // These commands choose their own exit codes.
        CliCommand::Demo(demo) => return demo.execute(global).await,
        CliCommand::Check(check) => return check.execute(&global).await,
        CliCommand::Run(run) => return run.execute(&global).await,
        CliCommand::Resume(options) => return run::carry_on(&global, HeadlessWork::Unfinished, options).await,
        CliCommand::Serve(serve) => return serve.execute(&global).await,
        CliCommand::Attach(attach) => return attach.execute(&global).await,
        CliCommand::Worker(worker) => return worker.execute(&global).await,
        CliCommand::Test(test) => return test.execute(&global).await,
        CliCommand::Replay { file } => return export::replay(&file, None).await,
        CliCommand::Resolve(resolve) => return resolve.execute(&global).await,
        CliCommand::Skills(skills) => return skills.execute(&global).await,
        CliCommand::Mcp(mcp) => return mcp.execute(&global).await,

        // These are done unless they fail.
        CliCommand::Init(init) => init.execute(&global).await,
        CliCommand::Models(models) => models.execute().await,
        CliCommand::Trust(trust) => trust.execute(&global),
        CliCommand::Fleet(fleet) => fleet.execute(&global).await,
        CliCommand::Runs(runs) => runs.execute(&global).await,
        CliCommand::Usage(usage) => usage.execute(&global).await,
        CliCommand::Tasks(options) => options.execute(&global, Listing::Tasks).await,
        CliCommand::Calls(options) => options.execute(&global, Listing::Calls).await,
        CliCommand::Messages(options) => options.execute(&global, Listing::Messages).await,
        CliCommand::Artifacts(options) => options.execute(&global, Listing::Artifacts).await,
        CliCommand::Notes(options) => options.execute(&global, Listing::Notes).await,
        CliCommand::Inbox(options) => options.execute(&global, Listing::Inbox).await,
        CliCommand::Events(options) => options.execute(&global, Listing::Events).await,
        CliCommand::Artifact { id } => list::artifact(&global, id).await,
        CliCommand::Export(export) => export.execute(&global).await,
        CliCommand::Backup { folder } => backup::execute(&global, &folder),
        CliCommand::Service(service) => service.execute(&global),
        CliCommand::Prune(prune) => prune.execute(&global),
        CliCommand::Show(show) => show.execute(&global).await,
        CliCommand::Inspect(inspect) => inspect.execute(&global).await,
        CliCommand::Diff(diff) => diff.execute(&global).await,
        CliCommand::Pause { task } => submit(&global, Command::Pause { task }).await,
        CliCommand::Continue { task } => submit(&global, Command::Continue { task }).await,
        CliCommand::Step { task } => submit(&global, Command::Step { task }).await,
        CliCommand::Steer { task, text } => submit(&global, Command::Steer { task, text }).await,
        CliCommand::Priority { what, priority } => submit(&global, Command::Prioritise { what, priority }).await,
        CliCommand::Cancel { task } => submit(&global, Command::Cancel { task }).await,
        CliCommand::Stop { task } => submit(&global, Command::Stop { task }).await,
        CliCommand::Fork(fork) => fork.execute(&global).await,
        CliCommand::Reassign(reassign) => reassign.execute(&global).await,
        CliCommand::Undo(undo) => undo.execute(&global).await,
        CliCommand::Schedules(schedules) => schedules.execute(&global).await,
        CliCommand::Rules(rules) => rules.execute(&global).await,
        CliCommand::Break(breakpoint) => breakpoint.execute(&global).await,
        CliCommand::Reload => submit(&global, Command::Reload).await,
        CliCommand::Completions { shell } => docs::completions(shell),
        CliCommand::Man => docs::man(),
        CliCommand::Schema { of } => docs::schema(of),
    };
    outcome.map(|()| CliExit::Done)
}

/// For a command that is nothing but a request to the engine.
async fn submit(global: &GlobalArgs, command: Command) -> CliResult<()> {
    EngineSession::with(global, SessionMode::Control, async |session| session.submit(command).await).await
}
