//! `shell`: a confined command, in the foreground or kept until its task ends.

mod agent_settings;
mod command_guard;
mod external_agent;
pub mod git;
mod guarded;
pub mod guarded_cache;
mod hints;
pub mod monitor;
mod script;
mod start;

use std::{fmt::Write, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::external_agent::AgentSandbox;
use self::{hints::Restrictions, monitor::MonitorReport};
use crate::{
    sandbox::{self, ProcessExit, ProcessOutput},
    workspace::{CallGrant, ToolOutcome, Workspace, server::structured_result},
};

const MAX_BACKGROUND: usize = 8;
const MAX_TIMEOUT_SECONDS: u64 = 24 * 60 * 60;
/// How often the end of a running command's output is reported, and how much of it.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);
const PROGRESS_BYTES: usize = 2000;
/// How long a background command is watched, so that an immediate failure is reported.
const STARTUP_WAIT: Duration = Duration::from_secs(1);

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ShellRequest {
    command: String,
    #[serde(default)]
    background: bool,
    /// A job to end first.
    stop: Option<u32>,
    /// Lifts the guard on protected files.
    #[serde(default)]
    unlock: bool,
    /// Nothing is writable but the temporary folder, and there is no network.
    #[serde(default)]
    read_only: bool,
    /// Lets it change Git repositories, apart from their settings and hooks.
    #[serde(default)]
    git: bool,
    #[serde(default)]
    network: bool,
    /// 0 stands for the usual limit.
    timeout_seconds: Option<u64>,
}

/// Dropping it stops the command.
pub struct RunningCommand {
    pub number: u32,
    output: ProcessOutput,
    stop: DropGuard,
    exit: JoinHandle<(ProcessExit, MonitorReport)>,
    restrictions: Restrictions,
    /// Lines to add to its result.
    notes: String,
}

/// Why a command needs a person, whatever policy says.
pub fn needs_person(workspace: &Workspace, unlock: bool, git: bool) -> Option<&'static str> {
    if unlock {
        Some("the command may change protected files and read private ones")
    } else if git {
        Some("the command may change the Git repository, but not its settings or hooks")
    } else if workspace.root.view.is_some() && sandbox::can_confine() {
        // A person reviews any change to a protected file before it leaves the private copy.
        None
    } else if !workspace.shell.allow_unconfined && !sandbox::supports_mount_masks() {
        Some(crate::system::WHY_COMMANDS_ASK)
    } else {
        None
    }
}

/// Whether a shell call with these arguments can have no effect, so that policy may treat it as a read.
pub fn is_read(arguments: &Value) -> bool {
    let only_reads = |shell: ShellRequest| shell.read_only && shell.validate().is_ok();
    ShellRequest::deserialize(arguments).is_ok_and(only_reads) && sandbox::can_enforce_read_only()
}

impl ShellRequest {
    /// Some models fill in every argument, so 0 stands for none.
    fn job_to_stop(&self) -> Option<u32> {
        self.stop.filter(|number| *number > 0)
    }

    /// Refuses arguments that contradict each other.
    fn validate(&self) -> Result<(), String> {
        if self.read_only && (self.unlock || self.git || self.network || self.job_to_stop().is_some()) {
            return Err("`read_only` cannot be combined with `unlock`, `git`, `network` or `stop`".into());
        }
        if self.timeout_seconds > Some(MAX_TIMEOUT_SECONDS) {
            return Err(format!("`timeout_seconds` is at most {MAX_TIMEOUT_SECONDS}; use `background` for longer"));
        }
        Ok(())
    }

    /// While it runs, `on_output` gets the number of lines so far and the last of them.
    pub async fn run(
        self,
        workspace: Workspace,
        grant: CallGrant,
        cancel: CancellationToken,
        on_output: impl Fn(usize, String),
    ) -> ToolOutcome {
        let (task, background) = (grant.task, self.background);
        let mut text = String::new();
        self.validate()?;
        if let Some(number) = self.job_to_stop() {
            let job = workspace.tasks.take_jobs(task, |job| job.number == number).pop();
            let job = job.ok_or_else(|| format!("this task has no job {number}"))?;
            job.stop.token().cancel();
            text += &job.final_report().await;
        }
        if background && workspace.tasks.with_jobs(task, |jobs| jobs.running.len()) >= MAX_BACKGROUND {
            return Err(format!("a task can keep {MAX_BACKGROUND} jobs; end one with `stop`"));
        }
        let (released, environment) =
            workspace.tasks.with_jobs(task, |jobs| (jobs.released.clone(), jobs.environment.clone()));
        let (starter, stop) = (workspace.clone(), released.child_token());
        let unfinished = workspace.tasks.commands.subscribe();
        let started = tokio::task::spawn_blocking(move || self.start(starter, &grant, environment, stop, unfinished));
        let mut job = started.await.map_err(|error| error.to_string())??;
        let ended = tokio::select! {
            ended = &mut job.exit => Some(ended.map_err(|error| error.to_string())?),
            () = tokio::time::sleep(STARTUP_WAIT), if background => None,
            () = cancel.cancelled() => return Err("canceled".into()),
            () = report_output(&job.output, on_output) => None,
        };

        if released.is_cancelled() {
            return Err("stopped, because its task has ended".into());
        }
        let output = job.output.take();
        text += &as_lines(output.clone());
        let (number, code) = (job.number, ended.as_ref().and_then(|(exit, _)| exit.code()));
        let failed = ended.as_ref().is_some_and(|(_, report)| code != Some(0) || report.made_by_command);
        match &ended {
            Some((exit, report)) => text += &exit_report("", *exit, report),
            None => _ = writeln!(text, "[job {number} runs until this task ends; later shell calls show its output]"),
        }
        text += &job.notes;
        if let Some((exit, _)) = &ended {
            text += &job.restrictions.hints(&output, *exit);
        }
        for earlier in workspace.tasks.take_jobs(task, |job| job.exit.is_finished()) {
            text += &earlier.final_report().await;
        }
        workspace.tasks.with_jobs(task, |jobs| {
            text.extend(jobs.running.iter().map(RunningCommand::new_output));
            if ended.is_none() {
                jobs.running.push(job);
            }
        });
        let data = json!({"output": output, "exit_code": code, "job": ended.is_none().then_some(number)});
        let mut result = structured_result(text.trim_end().into(), data);
        result.is_error = Some(failed);
        Ok(result)
    }
}

/// It never ends.
async fn report_output(output: &ProcessOutput, on_output: impl Fn(usize, String)) {
    let mut reported = (0, String::new());
    loop {
        tokio::time::sleep(PROGRESS_INTERVAL).await;
        let latest = (output.lines(), output.tail(PROGRESS_BYTES));
        if latest != reported {
            on_output(latest.0, latest.1.clone());
            reported = latest;
        }
    }
}

impl RunningCommand {
    fn new_output(&self) -> String {
        let output = as_lines(self.output.take());
        if output.is_empty() { output } else { format!("[job {} printed:]\n{output}", self.number) }
    }

    async fn final_report(mut self) -> String {
        let (exit, report) = (&mut self.exit).await.unwrap_or((ProcessExit::Stopped, MonitorReport::default()));
        self.new_output() + &exit_report(&format!("job {}: ", self.number), exit, &report)
    }
}

fn exit_report(subject: &str, exit: ProcessExit, report: &MonitorReport) -> String {
    report.lines.iter().chain([&exit.to_string()]).map(|line| format!("[{subject}{line}]\n")).collect()
}

fn as_lines(text: String) -> String {
    if text.is_empty() || text.ends_with('\n') { text } else { text + "\n" }
}
