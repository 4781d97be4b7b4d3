//! The sandbox of an external agent's process, and what policy sees of the calls that it asks about.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{
    ShellRequest,
    agent_settings::{SettingsGuard, create_missing},
    command_guard::CommandGuard,
    git,
    guarded::GuardedPaths,
};
use crate::{
    config::ExternalAgentConfig,
    journal::create_private_folder,
    protocol::escape_control_line,
    sandbox::{self, FileCheck, NetworkAccess, SandboxPolicy},
    workspace::{CallInspection, SearchRules, Workspace, protection::filter::PathFilter, tools::SHELL},
};

pub struct AgentSandbox {
    pub program: PathBuf,
    pub policy: SandboxPolicy,
    pub check: Option<FileCheck>,
    pub settings_guard: SettingsGuard,
}

impl Workspace {
    /// The agent may write this workspace only if that is a private copy. It blocks.
    pub fn external_agent_sandbox(
        &self,
        config: &ExternalAgentConfig,
        rules: Option<&SearchRules>,
    ) -> Result<AgentSandbox, String> {
        let root = &self.root;
        let program = sandbox::find_program(&config.command).ok_or_else(|| match config.preset {
            Some(preset) => {
                format!("`{}` was not found; run `npm install -g {}`", config.command, preset.settings().package)
            }
            None => format!("`{}` was not found, or is not executable", config.command),
        })?;
        // It gets what a Git command would, since it may run one at any time without asking.
        let request = ShellRequest { command: "git".into(), read_only: root.view.is_none(), ..ShellRequest::default() };
        let mut policy = request.unchecked_policy(self);
        (policy.network, policy.allow_unconfined) = (NetworkAccess::Any, config.allow_unconfined);
        let arguments = json!({"command": request.command, "read_only": request.read_only});
        let mut filter = PathFilter::new(root, rules, SHELL, &arguments);
        let guarded = GuardedPaths::find_hiding(root, &mut |path| filter.hides(path, false));
        guarded.apply_to(root, &mut policy)?;
        let git = git::prepare(self, &request, &guarded, &mut filter, &mut policy)?;
        let guard = CommandGuard::new(root.clone(), guarded.git_paths, git, filter, request.read_only);
        // Without mounts, the check would also keep it from setting the modes of its own settings.
        let check = sandbox::supports_mount_masks().then(|| guard.check());

        let scripts = config.args.iter().map(PathBuf::from).filter(|path| path.is_absolute() && path.is_file());
        let installed = scripts.chain([program.clone()]).flat_map(|file| installation(&file));
        // Our own program is the bridge to the gateway.
        let readable = installed.chain(config.readable.iter().cloned()).chain(std::env::current_exe());
        policy.readable.extend(readable.filter(|path| !path.starts_with(root.shown_path())));
        policy.variables.extend(variables(config));
        let settings_guard = self.add_settings(config, &mut policy)?;
        let hint = "to run it without one, add `allow_unconfined: true` under `acp`";
        // Without mounts, it could change the mode and times of any file.
        if !config.allow_unconfined && !sandbox::supports_mount_masks() {
            return Err(format!("its sandbox needs Linux with user namespaces; {hint}"));
        }
        policy.check().map_err(|cause| format!("it cannot be given a sandbox: {cause}; {hint}"))?;
        Ok(AgentSandbox { program, policy, check, settings_guard })
    }

    /// Its home folder is a temporary one, with links to its settings. We never open those.
    fn add_settings(&self, config: &ExternalAgentConfig, policy: &mut SandboxPolicy) -> Result<SettingsGuard, String> {
        let (preset, home) = (config.preset_settings(), std::env::home_dir().unwrap_or_default());
        let moved = policy.variables.iter().rfind(|(name, _)| Some(name.as_str()) == preset.folder_variable);
        let mut folders = match moved {
            Some((_, folder)) => vec![PathBuf::from(folder)],
            None => preset.folders.iter().map(|folder| home.join(folder)).collect(),
        };
        if let Some(variable) = preset.folder_variable.filter(|_| preset.needs_real_path) {
            policy.variables.push((variable.into(), folders[0].to_string_lossy().into()));
        }
        folders.extend(config.writable.iter().cloned());
        let protection = &self.root.protection;
        let mut guard = SettingsGuard::default();
        for (index, folder) in folders.iter().enumerate() {
            let real = create_private_folder(folder).and_then(|()| folder.canonicalize());
            let real = real.map_err(|error| format!("its folder {} cannot be made: {error}", folder.display()))?;
            let overlaps = |other: &Path| other.starts_with(&real) || real.starts_with(other);
            if overlaps(self.root.shown_path()) || overlaps(&protection.state_dir) {
                let folder = folder.display();
                return Err(format!("it must not write {folder}, which overlaps the workspace or the state folder"));
            }
            for path in protection.paths().filter(|path| overlaps(path)) {
                policy.read_only.push(if path.starts_with(&real) { path.clone() } else { real.clone() });
                policy.pinned.extend(path.ancestors().skip(1).filter(|above| above.starts_with(&real)).map(Into::into));
            }
            if sandbox::supports_mount_masks() {
                if index == 0 {
                    create_missing(&real, preset.startup_files)
                        .map_err(|error| format!("the settings in {} cannot be guarded: {error}", folder.display()))?;
                }
                policy.read_only.extend(guard.add_folder(&real));
            }
            policy.writable.push(real);
        }
        let files: Vec<_> = preset.files.iter().map(|file| home.join(file)).filter(|file| file.exists()).collect();
        for path in folders.iter().chain(&files).chain(&config.readable) {
            if let Ok(name) = path.strip_prefix(&home)
                && name.file_name().is_some()
                && !policy.home_links.iter().any(|(other, _)| other.starts_with(name) || name.starts_with(other))
            {
                policy.home_links.push((name.into(), path.clone()));
            }
        }
        policy.readable.extend(files);
        if let Some((variable, content)) = preset.settings_file {
            policy.add_settings_file(variable, "flightdeck-settings.json", content.into());
        }
        Ok(guard)
    }

    /// What policy should see of a call that an external agent runs itself. Its `path` may be a list.
    pub fn inspect_external(&self, tool: &str, arguments: &Value) -> CallInspection {
        let mut inspection = CallInspection { arguments: arguments.clone(), protected: None, read_only: false };
        let given = arguments["path"].as_array().map_or(std::slice::from_ref(&arguments["path"]), Vec::as_slice);
        let mut paths = Vec::new();
        for path in given.iter().filter_map(Value::as_str) {
            let mut one = self.inspect(tool, &json!({"path": path}));
            if self.root.resolve(path, true).is_err() {
                one.protected = Some(format!("{} is outside its private copy", escape_control_line(path)));
            }
            inspection.protected = inspection.protected.or(one.protected);
            paths.push(one.arguments["path"].take());
        }
        match paths.len() {
            0 => {}
            1 => inspection.arguments["path"] = paths.remove(0),
            _ => inspection.arguments["path"] = paths.into(),
        }
        inspection
    }
}

/// A program, and what it was installed with: its npm packages, or the libraries beside its `bin`.
fn installation(program: &Path) -> Vec<PathBuf> {
    let Ok(real) = program.canonicalize() else { return Vec::new() };
    let packages = real.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
    let mut paths = vec![packages.unwrap_or(&real).to_owned()];
    for bin in [program, &real].into_iter().filter_map(Path::parent).filter(|folder| folder.ends_with("bin")) {
        paths.extend(["bin", "lib", "pyvenv.cfg"].map(|name| bin.with_file_name(name)));
    }
    paths
}

/// Later ones win.
fn variables(config: &ExternalAgentConfig) -> Vec<(String, String)> {
    let preset = config.preset_settings();
    let mut variables = Vec::new();
    for (name, value) in std::env::vars_os() {
        if let (Ok(name), Ok(value)) = (name.into_string(), value.into_string())
            && preset.inherits.iter().any(|prefix| name.starts_with(prefix))
        {
            variables.push((name, value));
        }
    }
    // It reaches our tools at a loopback address, which a proxy could not.
    let direct = std::env::var("no_proxy").or_else(|_| std::env::var("NO_PROXY")).unwrap_or_default();
    let direct = if direct == "*" { direct } else { format!("127.0.0.1,{direct}").trim_end_matches(',').into() };
    variables.extend(["NO_PROXY", "no_proxy"].map(|name| (name.to_owned(), direct.clone())));
    variables.extend(config.env.clone());
    variables.extend(preset.variables.iter().map(|(name, value)| (name.to_string(), value.to_string())));
    variables
}
