//! `shell`: a confined command, in the foreground or kept until its task ends.

mod command_guard;
mod guarded;
pub mod monitor;
mod script;

use std::{fmt::Write, path::Path, sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{process::Command, sync::watch, task::JoinHandle};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::{
    command_guard::CommandGuard,
    guarded::{GuardedPaths, pin},
    monitor::{MonitorReport, ProtectedPathMonitor},
};
use crate::{
    sandbox::{self, NetworkAccess, ProcessExit, ProcessOutput, SandboxPolicy, SandboxedProcess},
    workspace::{
        CallGrant, ToolOutcome, Workspace, protection::filter::PathFilter, server::structured_result, tools::SHELL,
    },
};

const MAX_BACKGROUND: usize = 8;
/// The longest argument that Linux accepts.
const MAX_COMMAND_BYTES: usize = 128 * 1024 - 1;
/// How long a background command is watched, so that an immediate failure is reported.
const STARTUP_WAIT: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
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
}

/// Dropping it stops the command.
pub struct RunningCommand {
    pub number: u32,
    output: ProcessOutput,
    stop: DropGuard,
    exit: JoinHandle<(ProcessExit, MonitorReport)>,
}

/// Why a command needs a person, whatever policy says.
pub fn needs_person(workspace: &Workspace, unlock: bool) -> Option<&'static str> {
    if unlock {
        Some("the command may change protected files and read private ones")
    } else if !workspace.shell.allow_unconfined && !sandbox::supports_mount_masks() {
        Some("user namespaces are off here, so a command cannot be kept from protected files")
    } else {
        None
    }
}

/// Whether a shell call with these arguments can have no effect, so that policy may treat it as a read.
pub fn is_read(arguments: &Value) -> bool {
    let only_reads = |shell: ShellRequest| shell.read_only && !shell.unlock && shell.job_to_stop().is_none();
    ShellRequest::deserialize(arguments).is_ok_and(only_reads) && sandbox::can_enforce_read_only()
}

/// Makes Git compare only sizes and times, which a hidden file shares with its stand-in.
const GIT_VARIABLES: [(&str, &str); 5] = [
    ("GIT_CONFIG_COUNT", "2"),
    ("GIT_CONFIG_KEY_0", "core.checkStat"),
    ("GIT_CONFIG_VALUE_0", "minimal"),
    ("GIT_CONFIG_KEY_1", "core.trustCtime"),
    ("GIT_CONFIG_VALUE_1", "false"),
];

impl ShellRequest {
    /// Some models fill in every argument, so 0 stands for none.
    fn job_to_stop(&self) -> Option<u32> {
        self.stop.filter(|number| *number > 0)
    }

    /// Refuses arguments that contradict each other.
    fn validate(&self) -> Result<(), String> {
        if self.read_only && (self.unlock || self.job_to_stop().is_some()) {
            return Err("`read_only` cannot be combined with `unlock` or `stop`".into());
        }
        Ok(())
    }

    /// The policy without the masks on protected files, since finding those takes a search.
    pub fn sandbox_policy(&self, workspace: &Workspace) -> Result<SandboxPolicy, String> {
        self.validate()?;
        if self.command.len() > MAX_COMMAND_BYTES || self.command.contains('\0') {
            return Err(format!("a command has at most {MAX_COMMAND_BYTES} bytes, and no NUL"));
        }
        let (root, config) = (&workspace.root, &workspace.shell);
        let mut variables = Vec::from(GIT_VARIABLES.map(|(name, value)| (name.to_owned(), value.to_owned())));
        if !root.protection.programs.module_folders.is_empty() {
            // A server would load the cache, so it is protected.
            variables.push(("PYTHONDONTWRITEBYTECODE".into(), "1".into()));
        }
        variables.extend(config.env.clone());
        let mut policy = SandboxPolicy {
            folder: root.path.clone(),
            readable: config.readable.clone(),
            hidden: vec![root.protection.state_dir.clone()],
            variables,
            allow_unconfined: config.allow_unconfined,
            ..SandboxPolicy::default()
        };
        if self.read_only {
            policy.readable.push(root.path.clone());
        } else {
            policy.writable.push(root.path.clone());
            policy.network = config.granted_network();
        }
        for path in root.protection.paths().filter(|_| !self.unlock).chain([&root.protection.state_dir]) {
            pin(root, path.parent().unwrap_or(path), &mut policy);
        }
        let hint = "the operator can accept the risk with `shell: { allow_unconfined: true }` in the cluster file";
        policy.check().map_err(|cause| format!("the shell cannot be confined: {cause}; {hint}"))?;
        Ok(policy)
    }

    pub async fn run(self, workspace: Workspace, grant: CallGrant, cancel: CancellationToken) -> ToolOutcome {
        let (task, background, read_only) = (grant.task, self.background, self.read_only);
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
        let released = workspace.tasks.with_jobs(task, |jobs| jobs.released.clone());
        let (starter, stop) = (workspace.clone(), released.child_token());
        let unfinished = workspace.tasks.commands.subscribe();
        let started = tokio::task::spawn_blocking(move || self.start(starter, &grant, stop, unfinished));
        let mut job = started.await.map_err(|error| error.to_string())??;
        let ended = tokio::select! {
            ended = &mut job.exit => Some(ended.map_err(|error| error.to_string())?),
            () = tokio::time::sleep(STARTUP_WAIT), if background => None,
            () = cancel.cancelled() => return Err("canceled".into()),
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
        if failed && was_denied(&output) {
            text += &sandbox_hint(&workspace, read_only);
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

    fn start(
        self,
        workspace: Workspace,
        grant: &CallGrant,
        stop: CancellationToken,
        unfinished: watch::Receiver<()>,
    ) -> Result<RunningCommand, String> {
        let mut policy = self.sandbox_policy(&workspace)?;
        if !grant.by_person
            && let Some(reason) = needs_person(&workspace, self.unlock)
        {
            return Err(format!("{reason}, so a person must approve this call"));
        }
        let since = workspace.tasks.history().now();
        // A read-only command runs unasked, so it must not read what policy keeps from `read_file`.
        let mut filter = match &grant.search_rules {
            Some(rules) if self.read_only => {
                PathFilter::new(&workspace.root, rules, SHELL, &json!({"command": self.command}))
            }
            _ => PathFilter::default(),
        };
        let (mut check, mut monitor) = (None, None);
        let start_error = |error| format!("cannot start the command: {error}");
        if !self.unlock {
            let guarded = GuardedPaths::find_hiding(&workspace.root, &mut |path| filter.hides(path, false));
            if sandbox::supports_mount_masks() {
                guarded.apply_to(&workspace.root, &mut policy)?;
            }
            let guard = CommandGuard::new(workspace.root.clone(), guarded.git_paths.clone(), self.read_only);
            check = Some(guard.check());
            if !grant.by_person && !self.read_only {
                monitor = Some(ProtectedPathMonitor::begin(&workspace, &guarded, guard, since).map_err(start_error)?);
            }
        }
        // Models write Bash.
        let mut command = Command::new(if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" });
        command.args(["-c", "--", &self.command]);
        let job = policy.spawn_checked(command, workspace.shell.max_output_bytes, &workspace.secrets, check);
        if job.is_err()
            && let Some(monitor) = &monitor
        {
            monitor.end();
        }
        let job = job.map_err(start_error)?;
        let limit = (!self.background).then_some(workspace.shell.timeout_seconds.0);
        let number = if self.background { workspace.tasks.next_job(grant.task) } else { 0 };
        let output = job.output.clone();
        let exit = tokio::spawn(supervise(job, limit, stop.clone(), monitor, unfinished));
        Ok(RunningCommand { number, output, stop: stop.drop_guard(), exit })
    }
}

/// A task of its own, so that the search for new protected names is made even if the call is canceled.
async fn supervise(
    job: SandboxedProcess,
    limit: Option<Duration>,
    stop: CancellationToken,
    monitor: Option<Arc<ProtectedPathMonitor>>,
    _unfinished: watch::Receiver<()>,
) -> (ProcessExit, MonitorReport) {
    let exit = job.finish(limit, &stop).await;
    let Some(monitor) = monitor else { return (exit, MonitorReport::default()) };
    let report = tokio::task::spawn_blocking(move || monitor.end()).await.unwrap_or_default();
    for line in &report.lines {
        tracing::warn!("shell: {line}");
    }
    (exit, report)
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

fn was_denied(output: &str) -> bool {
    ["Permission denied", "Read-only file system", "resource busy", "EACCES", "resolve host", "name resolution"]
        .iter()
        .any(|sign| output.contains(sign))
}

/// Explains the sandbox. It is added to a denied command's result, which is cheaper than adding it to every request.
fn sandbox_hint(workspace: &Workspace, read_only: bool) -> String {
    if read_only {
        return "[With read_only, a command can write only in $TMPDIR and has no network. It cannot read private files \
                such as .env.]\n".into();
    }
    let network = match workspace.shell.granted_network() {
        NetworkAccess::None => " It has no network, not even to listen.".into(),
        NetworkAccess::Ports(ports) => format!(" Its only network is TCP ports {ports:?}."),
        NetworkAccess::Any => String::new(),
    };
    format!(
        "[The shell is confined to the workspace and $TMPDIR.{network} To change a protected file, such as .git, agents' \
         instructions or a server's code, or to read a private one, such as .env or a key, set unlock: a person is then asked.]\n"
    )
}
