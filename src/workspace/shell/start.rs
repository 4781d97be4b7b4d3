//! Builds a command's sandbox and starts the command in it.

use std::{path::Path, sync::Arc, time::Duration};

use serde_json::json;
use tokio::{process::Command, sync::watch};
use tokio_util::sync::CancellationToken;

use super::{
    RunningCommand, ShellRequest,
    command_guard::CommandGuard,
    git,
    guarded::{GuardedPaths, pin},
    hints::Restrictions,
    monitor::{MonitorReport, ProtectedPathMonitor},
    needs_person,
};
use crate::{
    sandbox::{self, NetworkAccess, ProcessExit, ResourceLimits, SandboxPolicy, SandboxedProcess},
    workspace::{CallGrant, Workspace, protection::filter::PathFilter, tasks::TaskEnvironment, tools::SHELL},
};

/// The longest argument that Linux accepts.
const MAX_COMMAND_BYTES: usize = 128 * 1024 - 1;

const GIT_VARIABLES: [(&str, &str); 6] = [
    // A private copy is a mount, and its repository may begin above it.
    ("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1"),
    // Makes Git compare only sizes and times, which a hidden file shares with its stand-in.
    ("GIT_CONFIG_COUNT", "2"),
    ("GIT_CONFIG_KEY_0", "core.checkStat"),
    ("GIT_CONFIG_VALUE_0", "minimal"),
    ("GIT_CONFIG_KEY_1", "core.trustCtime"),
    ("GIT_CONFIG_VALUE_1", "false"),
];

impl ShellRequest {
    /// The policy without the masks on protected files, since finding those takes a search.
    pub fn sandbox_policy(&self, workspace: &Workspace) -> Result<SandboxPolicy, String> {
        self.validate()?;
        if self.command.len() > MAX_COMMAND_BYTES || self.command.contains('\0') {
            return Err(format!("a command has at most {MAX_COMMAND_BYTES} bytes, and no NUL"));
        }
        let policy = self.unchecked_policy(workspace);
        let hint = "the operator can accept the risk with `shell: { allow_unconfined: true }` in the cluster file";
        policy.check().map_err(|cause| format!("the shell cannot be confined: {cause}; {hint}"))?;
        Ok(policy)
    }

    pub(super) fn unchecked_policy(&self, workspace: &Workspace) -> SandboxPolicy {
        let (root, config) = (&workspace.root, &workspace.shell);
        let mut variables = Vec::from(GIT_VARIABLES.map(|(name, value)| (name.to_owned(), value.to_owned())));
        if !root.protection.programs.module_folders.is_empty() {
            // A server would load the cache, so it is protected.
            variables.push(("PYTHONDONTWRITEBYTECODE".into(), "1".into()));
        }
        variables.extend(config.env.clone());
        let memory_mib = config.max_memory_mib.map(Into::into);
        let mut policy = SandboxPolicy {
            folder: root.path.clone(),
            view: root.view.clone(),
            readable: config.readable.clone(),
            hidden: vec![root.protection.state_dir.clone()],
            variables,
            uses_toolchains: true,
            limits: Some(ResourceLimits { processes: config.max_processes.get(), memory_mib }),
            allow_unconfined: config.allow_unconfined,
            ..SandboxPolicy::default()
        };
        if self.read_only {
            policy.readable.push(root.path.clone());
        } else {
            policy.writable.push(root.path.clone());
            policy.network = if self.network { NetworkAccess::Any } else { config.granted_network() };
        }
        for path in root.protection.paths().filter(|_| !self.unlock).chain([&root.protection.state_dir]) {
            pin(root, path.parent().unwrap_or(path), &mut policy);
        }
        policy
    }

    pub(super) fn start(
        self,
        workspace: Workspace,
        grant: &CallGrant,
        environment: Arc<TaskEnvironment>,
        stop: CancellationToken,
        unfinished: watch::Receiver<()>,
    ) -> Result<RunningCommand, String> {
        let (root, mut policy) = (&workspace.root, self.sandbox_policy(&workspace)?);
        if !grant.by_person
            && let Some(reason) = needs_person(&workspace, self.unlock, self.git)
        {
            return Err(format!("{reason}, so a person must approve this call"));
        }
        environment.apply_to(root.shown_path(), self.read_only, &mut policy);
        let since = workspace.tasks.history().now();
        // A read-only command, or one in a private copy, runs unasked. So it must not read what policy keeps from `read_file`.
        let rules = if self.read_only || root.view.is_some() { grant.search_rules.as_deref() } else { None };
        let mut filter = PathFilter::new(root, rules, SHELL, &json!({"command": self.command}));
        let mut guarded = GuardedPaths::default();
        if !self.unlock {
            let mut has_hidden = false;
            guarded = if filter.is_empty() {
                workspace.guarded.find(root)
            } else {
                GuardedPaths::find_hiding(root, &mut |path| {
                    let is_hidden = filter.hides(path, false);
                    has_hidden |= is_hidden;
                    is_hidden
                })
            };
            if sandbox::can_guard_paths() {
                guarded.apply_to(root, &mut policy)?;
            } else if has_hidden && !grant.by_person && !workspace.shell.allow_unconfined {
                return Err("user namespaces are off here, so a command cannot be kept from the files that a rule \
                            hides, and a person must approve it: set `unlock`"
                    .into());
            }
        }
        let git = git::prepare(&workspace, &self, &guarded, &mut filter, &mut policy)?;
        let notes = git.notes.clone();
        skip_hidden_files_in_ripgrep(&root.path, &mut policy);

        let (mut check, mut monitor) = (None, None);
        let start_error = |error| format!("cannot start the command: {error}");
        if !self.unlock {
            let guard = CommandGuard::new(root.clone(), guarded.git_paths.clone(), git, filter, self.read_only);
            check = Some(guard.check());
            if !grant.by_person && !self.read_only {
                monitor = Some(ProtectedPathMonitor::begin(&workspace, &guarded, guard, since).map_err(start_error)?);
            }
        }
        // Models write Bash.
        let mut command = Command::new(if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" });
        command.args(["-c", "--", &self.command]);
        let job = policy.spawn(command, workspace.shell.max_output_bytes, &workspace.secrets, check, None);
        if job.is_err()
            && let Some(monitor) = &monitor
        {
            monitor.end();
        }
        let job = job.map_err(start_error)?;
        let limit = match self.timeout_seconds {
            _ if self.background => None,
            None | Some(0) => Some(workspace.shell.timeout_seconds.0),
            Some(seconds) => Some(Duration::from_secs(seconds)),
        };
        let number = if self.background { workspace.tasks.next_job(grant.task) } else { 0 };
        let output = job.output.clone();
        let exit = tokio::spawn(supervise(job, limit, stop.clone(), monitor, (unfinished, environment)));
        let (is_in_copy, hides_history) = (root.view.is_some(), policy.hides_history);
        let restrictions = Restrictions { request: self, is_in_copy, hides_history, network: policy.network };
        Ok(RunningCommand { number, output, stop: stop.drop_guard(), exit, restrictions, notes })
    }
}

/// Otherwise one unreadable file makes every search end with an error, even if it found what it looked for.
fn skip_hidden_files_in_ripgrep(root: &Path, policy: &mut SandboxPolicy) {
    let mut patterns = String::new();
    for path in policy.hidden.iter().filter_map(|path| path.strip_prefix(root).ok()?.to_str()) {
        if !path.contains('\n') {
            patterns += &format!("--glob=!/{}\n", globset::escape(path));
        }
    }
    if !patterns.is_empty() {
        policy.add_settings_file("RIPGREP_CONFIG_PATH", ".config/ripgrep", patterns.into_bytes());
    }
}

/// A task of its own, so that the search for new protected names is made even if the call is canceled.
async fn supervise(
    job: SandboxedProcess,
    limit: Option<Duration>,
    stop: CancellationToken,
    monitor: Option<Arc<ProtectedPathMonitor>>,
    _held_until_it_ends: (watch::Receiver<()>, Arc<TaskEnvironment>),
) -> (ProcessExit, MonitorReport) {
    let exit = job.finish(limit, &stop).await;
    let Some(monitor) = monitor else { return (exit, MonitorReport::default()) };
    let report = tokio::task::spawn_blocking(move || monitor.end()).await.unwrap_or_default();
    for line in &report.lines {
        tracing::warn!("shell: {line}");
    }
    (exit, report)
}
