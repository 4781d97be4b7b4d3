//! Parses the command line: the commands, and their help, which lists them by purpose.

use clap::{
    Parser, Subcommand,
    error::{ContextKind, ContextValue, ErrorKind},
};

use super::*;
use crate::protocol::{ArtifactId, TaskId};

/// A terminal operations console for clusters of AI agents.
///
/// With no command, it opens the console and resumes unfinished runs.
#[derive(Parser)]
#[command(
    name = "flightdeck",
    version,
    after_help = "Exit codes: 0 done, 1 failed or refused, 2 bad usage or cluster file, 3 parked and waiting for you (see `inbox`)."
)]
pub struct CliArgs {
    #[command(flatten)]
    pub global: GlobalArgs,
    #[command(flatten)]
    pub listen: serve::ListenArgs,
    #[command(subcommand)]
    pub command: Option<CliCommand>,
}

#[derive(Subcommand)]
pub enum CliCommand {
    /// Survey a folder with the bundled cluster; needs no key, network or other program
    Demo(demo::DemoArgs),
    /// Write a starter cluster
    Init(init::InitArgs),
    /// Check the cluster file, its models and its servers, and say how to fix each error
    Check(check::CheckArgs),
    /// List the models that run on this machine, and the hosted ones with their windows and prices
    Models(models::ModelsArgs),
    /// Show the commands, hosts, variables and paths that the cluster file reaches, and agree to them
    Trust(trust::TrustArgs),
    /// Run one task without the console: the result on stdout, progress on stderr
    Run(run::RunArgs),
    /// Carry on all unfinished runs without the console
    Resume(headless::HeadlessOptions),
    /// Run the engine without a terminal, for A2A callers, the MCP gateway and `attach`
    Serve(serve::ServeArgs),
    /// Open the console on an engine that is running, here or at a URL
    Attach(attach::AttachArgs),
    /// Run the agents under `fleet` for an engine, over NATS
    Worker(worker::WorkerArgs),
    /// List the running engine's workers, their load and their tasks
    Fleet(worker::FleetArgs),
    /// List runs, with their state, tokens and cost
    Runs(usage::RunsArgs),
    /// Show tokens and cost by agent, model, day or trigger
    #[command(alias = "cost")]
    Usage(usage::UsageArgs),
    /// List tasks
    Tasks(list::ListArgs),
    /// List tool calls
    Calls(list::ListArgs),
    /// List the messages between agents
    Messages(list::ListArgs),
    /// List artifacts
    Artifacts(list::ListArgs),
    /// List the notes that a run's agents share
    Notes(list::ListArgs),
    /// List what waits for you: approvals, unknown outcomes, questions and held failures
    Inbox(list::ListArgs),
    /// List the journal's events
    Events(list::ListArgs),
    /// Write an artifact's content to stdout
    Artifact {
        /// The artifact's id, such as a1
        id: ArtifactId,
    },
    /// Write one run, with its artifacts, as one file
    Export(export::ExportArgs),
    /// Run the tests that were made from runs, or add one
    Test(test::TestArgs),
    /// Open an exported run in the console, read-only, to wind through it
    Replay {
        /// A file that `export` wrote
        file: std::path::PathBuf,
    },
    /// Copy the state folder, even while an engine is running
    Backup {
        /// A new or empty folder for the copy
        folder: std::path::PathBuf,
    },
    /// Print a systemd unit or a launchd file that keeps the cluster running
    Service(service::ServiceArgs),
    /// Drop old finished runs from the journal, with their artifacts
    Prune(prune::PruneArgs),
    /// Print a task's conversation as Markdown
    Show(show::ShowArgs),
    /// Show one step of a task: what the model was sent, its reply, calls, results, retries and timings
    Inspect(inspect::InspectArgs),
    /// Print a task's changes to files, as a patch that `git apply` accepts
    Diff(diff::DiffArgs),
    #[command(flatten)]
    Resolve(inbox::ResolveCommand),
    /// Pause a task and all below it, or the whole cluster, at the next safe point
    Pause {
        /// The task's id, such as t3 [default: the whole cluster]
        task: Option<TaskId>,
    },
    /// Let a paused task and all below it, or the whole cluster, go on
    Continue {
        /// The task's id, such as t3 [default: the whole cluster]
        task: Option<TaskId>,
    },
    /// Let a task take one step, and pause it
    Step {
        /// The task's id, such as t3
        task: TaskId,
    },
    /// Give a task a message that its model sees before its next step
    Steer {
        /// The task's id, such as t3
        task: TaskId,
        /// The message
        text: String,
    },
    /// Move a task and all below it, or an item that waits for a free agent, up or down its queue
    Priority {
        /// A task, or the call of an item that no agent has taken yet
        #[arg(value_name = "TASK|CALL")]
        what: crate::protocol::QueueEntry,
        /// Higher goes first; the default is 0
        #[arg(allow_negative_numbers = true)]
        priority: i32,
    },
    /// Cancel a task and all below it
    Cancel {
        /// The task's id, such as t3
        task: TaskId,
    },
    /// End a task and all below it, and give its parent what it has so far
    Stop {
        /// The task's id, such as t3
        task: TaskId,
    },
    /// Retry or rewind: a new task begins with this one's steps and takes its place
    #[command(alias = "retry")]
    Fork(fork::ForkArgs),
    /// Give a task to another agent, or list the agents that could take it
    Reassign(fork::ReassignArgs),
    /// Take back the writes of a task and all below it, newest first
    Undo(fork::UndoArgs),
    /// List the schedules with their next and last firings, pause one, or run one now
    Schedules(schedules::SchedulesArgs),
    /// List, add or remove standing rules
    Rules(rules::RulesArgs),
    /// List, set or clear breakpoints
    Break(rules::BreakArgs),
    /// List, add, check or set up skills
    #[command(subcommand)]
    Skills(skills::SkillsCommand),
    /// List the tools of the MCP servers, or log in to one
    #[command(subcommand)]
    Mcp(mcp::McpCommand),
    /// Read the cluster file again, and show what changed
    Reload,
    /// Print the completion script for a shell
    Completions {
        /// The shell to print the script for
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Print the man page
    Man,
    /// Print the JSON Schema of the cluster file or of a flow, for editors
    Schema {
        /// The kind of file
        #[arg(default_value = "cluster", ignore_case = true)]
        of: docs::SchemaKind,
    },
}

impl CliCommand {
    /// Whether to ask for trust before the command starts. `check` and `skills` decide that by their options.
    pub fn needs_trust(&self) -> bool {
        match self {
            Self::Test(test) => test.needs_trust(),
            Self::Mcp(command) => !matches!(command, mcp::McpCommand::Status { .. } | mcp::McpCommand::Restart { .. }),
            _ => matches!(self, Self::Run(_) | Self::Resume(_) | Self::Serve(_) | Self::Worker(_) | Self::Reload),
        }
    }

    /// Whether it only prints what has run.
    pub fn reads_history(&self) -> bool {
        use CliCommand::*;
        matches!(self, Runs(_) | Usage(_) | Show(_) | Inspect(_) | Diff(_) | Export(_) | Artifact { .. })
            || matches!(self, Tasks(_) | Calls(_) | Messages(_) | Artifacts(_) | Notes(_) | Inbox(_) | Events(_))
    }
}

/// A command that is in no group is listed under the last heading.
const GROUPS: [(&str, &str); 8] = [
    ("Get started", "demo init check trust"),
    ("Run agents", "run resume serve attach schedules worker fleet test"),
    ("Answer what waits for you", "inbox approve deny answer"),
    ("See what happened", "runs usage show diff tasks calls messages artifacts artifact notes events inspect"),
    ("Control and repair tasks", "pause continue step steer priority stop cancel fork reassign undo break"),
    ("Configure the cluster", "reload rules models skills mcp service"),
    ("Keep history", "export replay backup prune"),
    ("Other commands", ""),
];

/// Exits after printing help or a usage error.
pub fn parse_args() -> CliArgs {
    CliArgs::try_parse().unwrap_or_else(|mut error| {
        // The groups are laid out only when they may be shown, so that no other command starts slower.
        if error.kind() == ErrorKind::DisplayHelp {
            grouped_command().get_matches();
        }
        if let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidSubcommand)
            && word.contains(' ')
        {
            let tip = "to give an agent this task, put `run` before it";
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
        }
        error.exit()
    })
}

fn grouped_command() -> clap::Command {
    let command = CliArgs::command();
    let mut rest: Vec<clap::Command> = command.get_subcommands().cloned().collect();
    let mut sections = Vec::new();
    for (heading, names) in GROUPS {
        let mut members = Vec::new();
        for name in names.split_whitespace() {
            members.extend(rest.extract_if(.., |member| member.get_name() == name));
        }
        if names.is_empty() {
            members.append(&mut rest);
        }
        let members = members.into_iter().enumerate().map(|(index, member)| member.display_order(index));
        let mut group = clap::Command::new("group")
            .subcommands(members)
            .disable_help_subcommand(true)
            .help_template("{subcommands}");
        let style = command.get_styles().get_header();
        sections.push(format!("{style}{heading}:{style:#}\n{}", group.render_help().ansi().to_string().trim_end()));
    }
    let style = *command.get_styles().get_header();
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{{before-help}}{style}Options:{style:#}\n{{options}}{{after-help}}"
    );
    command.before_help(sections.join("\n\n")).help_template(template)
}
