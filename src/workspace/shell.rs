//! `shell`: a confined command, in the foreground or kept until its task ends.

use std::{fmt::Write, path::Path, sync::Arc, time::Duration};

use rmcp::model::CallToolResult;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{process::Command, sync::watch, task::JoinHandle};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    CallGrant, Workspace,
    command_guard::CommandGuard,
    filter::PathFilter,
    guarded::{GuardedPaths, pin},
    server::structured_result,
    tools::SHELL,
    vigil::{MonitorReport, ProtectedPathMonitor},
};
use crate::sandbox::{self, NetworkAccess, ProcessExit, ProcessOutput, SandboxPolicy, SandboxedProcess};

const MAX_BACKGROUND: usize = 8;
/// Linux takes no longer argument.
const MAX_COMMAND_BYTES: usize = 128 * 1024 - 1;
/// How long a background command is watched, so that one that fails at once is seen to.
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

    /// All but the guard on protected files, which takes a search.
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
        let mut confinement = SandboxPolicy {
            folder: root.path.clone(),
            readable: config.readable.clone(),
            hidden: vec![root.protection.state_dir.clone()],
            variables,
            allow_unconfined: config.allow_unconfined,
            ..SandboxPolicy::default()
        };
        if self.read_only {
            confinement.readable.push(root.path.clone());
        } else {
            confinement.writable.push(root.path.clone());
            confinement.network = config.granted_network();
        }
        for path in root.protection.paths().filter(|_| !self.unlock).chain([&root.protection.state_dir]) {
            pin(root, path.parent().unwrap_or(path), &mut confinement);
        }
        let hint = "the operator can accept the risk with `shell: { allow_unconfined: true }` in the cluster file";
        confinement.check().map_err(|cause| format!("the shell cannot be confined: {cause}; {hint}"))?;
        Ok(confinement)
    }

    pub async fn run(
        self,
        workspace: Workspace,
        grant: CallGrant,
        cancel: CancellationToken,
    ) -> Result<CallToolResult, String> {
        let (task, background, read_only) = (grant.task, self.background, self.read_only);
        let mut text = String::new();
        self.validate()?;
        if let Some(number) = self.job_to_stop() {
            let job = workspace.tasks.take_jobs(task, |job| job.number == number).pop();
            let job = job.ok_or_else(|| format!("this task has no job {number}"))?;
            job.stop.token().cancel();
            text += &job.final_report().await;
        }
        if background && workspace.tasks.with_jobs(task, |jobs| jobs.len()) >= MAX_BACKGROUND {
            return Err(format!("a task can keep {MAX_BACKGROUND} jobs; end one with `stop`"));
        }
        let released = workspace.tasks.released(task);
        let (starter, stop) = (workspace.clone(), released.child_token());
        let unfinished = workspace.tasks.command_token();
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
        let (number, code) = (job.number, ended.as_ref().and_then(|(ending, _)| ending.code()));
        let failed = ended.as_ref().is_some_and(|(_, findings)| code != Some(0) || findings.made_by_command);
        match &ended {
            Some((ending, findings)) => text += &exit_report("", *ending, findings),
            None => _ = writeln!(text, "[job {number} runs until this task ends; later shell calls show its output]"),
        }
        if failed && was_denied(&output) {
            text += &sandbox_hint(&workspace, read_only);
        }
        for earlier in workspace.tasks.take_jobs(task, |job| job.exit.is_finished()) {
            text += &earlier.final_report().await;
        }
        workspace.tasks.with_jobs(task, |jobs| {
            text.extend(jobs.iter().map(RunningCommand::new_output));
            jobs.extend(ended.is_none().then_some(job));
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
        let mut confinement = self.sandbox_policy(&workspace)?;
        if let Some(reason) = needs_person(&workspace, self.unlock).filter(|_| !grant.by_person) {
            return Err(format!("{reason}, so a person must approve this call"));
        }
        let since = workspace.tasks.now();
        // A read-only command runs unasked, so it must not read what policy keeps from `read_file`.
        let mut filter = match grant.search_rules.as_ref().filter(|_| self.read_only) {
            Some(rules) => PathFilter::new(&workspace.root, rules, SHELL, &json!({"command": self.command})),
            None => PathFilter::default(),
        };
        let guarded =
            (!self.unlock).then(|| GuardedPaths::find_hiding(&workspace.root, &mut |path| filter.hides(path, false)));
        if let Some(guarded) = guarded.as_ref().filter(|_| sandbox::supports_mount_masks()) {
            guarded.apply_to(&workspace.root, &mut confinement)?;
        }
        let guard =
            guarded.as_ref().map(|it| CommandGuard::new(workspace.root.clone(), it.git_paths.clone(), self.read_only));
        // Models write Bash.
        let mut command = Command::new(if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" });
        command.args(["-c", "--", &self.command]);
        let unstarted = |error| format!("cannot start the command: {error}");
        let vigil = match (&guarded, &guard) {
            (Some(guarded), Some(guard)) if !grant.by_person && !self.read_only => {
                Some(ProtectedPathMonitor::begin(&workspace, guarded, guard.clone(), since).map_err(unstarted)?)
            }
            _ => None,
        };
        let check = guard.as_ref().map(CommandGuard::check);
        let job = confinement.spawn_checked(command, workspace.shell.max_output_bytes, &workspace.secrets, check);
        let job = job.inspect_err(|_| drop(vigil.as_deref().map(ProtectedPathMonitor::end))).map_err(unstarted)?;
        let limit = (!self.background).then_some(workspace.shell.timeout_seconds.0);
        let number = if self.background { workspace.tasks.next_job(grant.task) } else { 0 };
        let output = job.output.clone();
        let ending = tokio::spawn(supervise(job, limit, stop.clone(), vigil, unfinished));
        Ok(RunningCommand { number, output, stop: stop.drop_guard(), exit: ending })
    }
}

/// A task of its own, so that the search for new protected names is made even if the call is canceled.
async fn supervise(
    job: SandboxedProcess,
    limit: Option<Duration>,
    stop: CancellationToken,
    vigil: Option<Arc<ProtectedPathMonitor>>,
    _unfinished: watch::Receiver<()>,
) -> (ProcessExit, MonitorReport) {
    let ending = job.finish(limit, &stop).await;
    let Some(vigil) = vigil else { return (ending, MonitorReport::default()) };
    let findings = tokio::task::spawn_blocking(move || vigil.end()).await.unwrap_or_default();
    findings.lines.iter().for_each(|line| tracing::warn!("shell: {line}"));
    (ending, findings)
}

impl RunningCommand {
    fn new_output(&self) -> String {
        let output = as_lines(self.output.take());
        if output.is_empty() { output } else { format!("[job {} printed:]\n{output}", self.number) }
    }

    async fn final_report(mut self) -> String {
        let (ending, findings) = (&mut self.exit).await.unwrap_or((ProcessExit::Stopped, MonitorReport::default()));
        self.new_output() + &exit_report(&format!("job {}: ", self.number), ending, &findings)
    }
}

fn exit_report(subject: &str, ending: ProcessExit, findings: &MonitorReport) -> String {
    findings.lines.iter().chain([&ending.to_string()]).map(|line| format!("[{subject}{line}]\n")).collect()
}

fn as_lines(text: String) -> String {
    if text.is_empty() || text.ends_with('\n') { text } else { text + "\n" }
}

fn was_denied(output: &str) -> bool {
    ["Permission denied", "Read-only file system", "resource busy", "EACCES", "resolve host", "name resolution"]
        .iter()
        .any(|sign| output.contains(sign))
}

/// Said only when it matters, instead of in every request.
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
