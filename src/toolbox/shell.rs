//! `shell`: a confined command, in the foreground or kept until its task ends.

use std::{
    fmt::Write,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use rmcp::model::CallToolResult;
use serde::Deserialize;
use serde_json::json;
use tokio::{process::Command, sync::watch, task::JoinHandle};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    Grant, Workspace,
    guarded::Guarded,
    server::answer,
    vigil::{Findings, Vigil},
};
use crate::sandbox::{self, Confinement, Ending, Job, Network, Output};

const MAX_BACKGROUND: usize = 8;
/// Linux takes no longer argument.
const MAX_COMMAND_BYTES: usize = 128 * 1024 - 1;
/// How long a background command is watched, so that one that fails at once is seen to.
const START_UP: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shell {
    command: String,
    #[serde(default)]
    background: bool,
    /// A job to end first.
    stop: Option<u32>,
    /// Lifts the guard on protected files.
    #[serde(default)]
    unlock: bool,
}

/// Dropping it stops the command.
pub struct Running {
    pub number: u32,
    output: Output,
    stop: DropGuard,
    ending: JoinHandle<(Ending, Findings)>,
}

/// Why a command needs a person, whatever policy says.
pub fn needs_person(workspace: &Workspace, unlock: bool) -> Option<&'static str> {
    if unlock {
        Some("the command may change protected files and read .env*")
    } else if !workspace.shell.allow_unconfined && !sandbox::can_cover() {
        Some("user namespaces are off here, so a command cannot be kept from protected files")
    } else {
        None
    }
}

impl Shell {
    /// All but the guard on protected files, which takes a search.
    pub fn confinement(&self, workspace: &Workspace) -> Result<Confinement, String> {
        if self.command.len() > MAX_COMMAND_BYTES || self.command.contains('\0') {
            return Err(format!("a command has at most {MAX_COMMAND_BYTES} bytes, and no NUL"));
        }
        let (root, config) = (&workspace.root, &workspace.shell);
        let guarded = root.fence.protected.iter().filter(|_| !self.unlock).chain([&root.fence.state_dir]);
        let above = guarded.flat_map(|path| path.ancestors().skip(1));
        let mut pinned: Vec<PathBuf> =
            above.filter(|path| path.starts_with(&root.path) && *path != root.path).map(Into::into).collect();
        pinned.sort();
        pinned.dedup();
        let confinement = Confinement {
            folder: root.path.clone(),
            writable: vec![root.path.clone()],
            readable: config.readable.clone(),
            read_only: Vec::new(),
            hidden: vec![root.fence.state_dir.clone()],
            pinned,
            network: config.granted_network(),
            variables: config.env.clone().into_iter().collect(),
            allow_unconfined: config.allow_unconfined,
        };
        let hint = "the operator can accept the risk with `shell: { allow_unconfined: true }` in the cluster file";
        confinement.check().map_err(|cause| format!("the shell cannot be confined: {cause}; {hint}"))?;
        Ok(confinement)
    }

    pub async fn run(
        self,
        workspace: Workspace,
        grant: Grant,
        cancel: CancellationToken,
    ) -> Result<CallToolResult, String> {
        let (task, background, mut text) = (grant.task, self.background, String::new());
        if let Some(number) = self.stop.filter(|number| *number > 0) {
            let job = workspace.tasks.take_jobs(task, |job| job.number == number).pop();
            let job = job.ok_or_else(|| format!("this task has no job {number}"))?;
            job.stop.token().cancel();
            text += &job.last_report().await;
        }
        if background && workspace.tasks.with_jobs(task, |jobs| jobs.len()) >= MAX_BACKGROUND {
            return Err(format!("a task can keep {MAX_BACKGROUND} jobs; end one with `stop`"));
        }
        let released = workspace.tasks.released(task);
        let (starter, stop) = (workspace.clone(), released.child_token());
        let unfinished = workspace.tasks.note_command();
        let started = tokio::task::spawn_blocking(move || self.start(starter, &grant, stop, unfinished));
        let mut job = started.await.map_err(|error| error.to_string())??;
        let ended = tokio::select! {
            ended = &mut job.ending => Some(ended.map_err(|error| error.to_string())?),
            () = tokio::time::sleep(START_UP), if background => None,
            () = cancel.cancelled() => return Err("canceled".into()),
        };

        if released.is_cancelled() {
            return Err("stopped, because its task has ended".into());
        }
        let output = job.output.take();
        text += &as_lines(output.clone());
        let (number, code) = (job.number, ended.as_ref().and_then(|(ending, _)| ending.code()));
        let failed = ended.as_ref().is_some_and(|(_, findings)| code != Some(0) || findings.are_its_own);
        match &ended {
            Some((ending, findings)) => text += &verdict("", *ending, findings),
            None => _ = writeln!(text, "[job {number} runs until this task ends; later shell calls show its output]"),
        }
        if failed && hit_a_wall(&output) {
            text += &walls(&workspace);
        }
        for earlier in workspace.tasks.take_jobs(task, |job| job.ending.is_finished()) {
            text += &earlier.last_report().await;
        }
        workspace.tasks.with_jobs(task, |jobs| {
            text.extend(jobs.iter().map(Running::news));
            jobs.extend(ended.is_none().then_some(job));
        });
        let data = json!({"output": output, "exit_code": code, "job": ended.is_none().then_some(number)});
        let mut result = answer(text.trim_end().into(), data);
        result.is_error = Some(failed);
        Ok(result)
    }

    fn start(
        self,
        workspace: Workspace,
        grant: &Grant,
        stop: CancellationToken,
        unfinished: watch::Receiver<()>,
    ) -> Result<Running, String> {
        let mut confinement = self.confinement(&workspace)?;
        if let Some(reason) = needs_person(&workspace, self.unlock).filter(|_| !grant.by_person) {
            return Err(format!("{reason}, so a person must approve this call"));
        }
        let since = workspace.tasks.now();
        let guarded = (!self.unlock).then(|| Guarded::find(&workspace.root));
        if let Some(guarded) = guarded.as_ref().filter(|_| sandbox::can_cover()) {
            let [read_only, hidden] = guarded.covers(&workspace.root)?;
            confinement.read_only = read_only;
            confinement.hidden.extend(hidden);
        }
        // Models write Bash.
        let mut command = Command::new(if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" });
        command.args(["-c", "--", &self.command]);
        let unstarted = |error| format!("cannot start the command: {error}");
        let vigil = guarded.filter(|_| !grant.by_person).map(|guarded| Vigil::begin(&workspace, &guarded, since));
        let vigil = vigil.transpose().map_err(unstarted)?;
        let job = confinement.spawn(command, workspace.shell.max_output_bytes, &workspace.secrets);
        let job = job.inspect_err(|_| drop(vigil.as_deref().map(Vigil::end))).map_err(unstarted)?;
        let limit = (!self.background).then_some(workspace.shell.timeout_seconds.0);
        let number = if self.background { workspace.tasks.next_job(grant.task) } else { 0 };
        let output = job.output.clone();
        let ending = tokio::spawn(supervise(job, limit, stop.clone(), vigil, unfinished));
        Ok(Running { number, output, stop: stop.drop_guard(), ending })
    }
}

/// A task of its own, so that the search for new protected names is made even if the call is canceled.
async fn supervise(
    job: Job,
    limit: Option<Duration>,
    stop: CancellationToken,
    vigil: Option<Arc<Vigil>>,
    _unfinished: watch::Receiver<()>,
) -> (Ending, Findings) {
    let ending = job.finish(limit, &stop).await;
    let Some(vigil) = vigil else { return (ending, Findings::default()) };
    let findings = tokio::task::spawn_blocking(move || vigil.end()).await.unwrap_or_default();
    findings.lines.iter().for_each(|line| tracing::warn!("shell: {line}"));
    (ending, findings)
}

impl Running {
    fn news(&self) -> String {
        let output = as_lines(self.output.take());
        if output.is_empty() { output } else { format!("[job {} printed:]\n{output}", self.number) }
    }

    async fn last_report(mut self) -> String {
        let (ending, findings) = (&mut self.ending).await.unwrap_or((Ending::Stopped, Findings::default()));
        self.news() + &verdict(&format!("job {}: ", self.number), ending, &findings)
    }
}

fn verdict(subject: &str, ending: Ending, findings: &Findings) -> String {
    findings.lines.iter().chain([&ending.to_string()]).map(|line| format!("[{subject}{line}]\n")).collect()
}

fn as_lines(text: String) -> String {
    if text.is_empty() || text.ends_with('\n') { text } else { text + "\n" }
}

fn hit_a_wall(output: &str) -> bool {
    ["Permission denied", "Read-only file system", "resource busy", "EACCES", "resolve host", "name resolution"]
        .iter()
        .any(|sign| output.contains(sign))
}

/// Said only when it matters, instead of in every request.
fn walls(workspace: &Workspace) -> String {
    let network = match workspace.shell.granted_network() {
        Network::None => " It has no network, not even to listen.".into(),
        Network::Ports(ports) => format!(" Its only network is TCP ports {ports:?}."),
        Network::Any => String::new(),
    };
    format!(
        "[The shell is confined to the workspace and $TMPDIR.{network} To change .git, AGENTS.md, skills or the \
         cluster's files, or to read .env*, set unlock: a person is then asked.]\n"
    )
}
