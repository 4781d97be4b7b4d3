//! What one process has for running agents: its models, servers, workspace and skills. The engine has one, as has each worker.

mod execute;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::Value;

use crate::{
    config::{Agent, Cluster, ProcessRole, ShellConfig, UNAPPROVED, WORKSPACE, read_memory},
    gate::{ToolRegistry, bundled_tool},
    journal::StateFolder,
    mcp::McpHost,
    model::Models,
    protocol::TaskId,
    secrets::Secrets,
    skills::{AgentSkills, SkillDirs, SkillLibrary},
    state::{Call, State},
    workspace::{CallInspection, ChangePreview, ProtectedPaths, Workspace, copies::CopyStore},
};
pub use execute::*;

/// A burst of new tasks shares one look at the skills' files.
const SKILLS_FRESH_FOR: Duration = Duration::from_millis(50);

pub struct Executor {
    pub models: Models,
    pub host: McpHost,
    pub workspace: Option<Workspace>,
    pub copies: Arc<CopyStore>,
    /// What the workspace was opened with.
    workspace_settings: Option<WorkspaceSettings>,
    /// With when its files were last looked at. `None` if no agent has any, so that such a cluster reads no skill.
    skills: Option<(Arc<SkillLibrary>, Instant)>,
    /// For each task, how many calls to [`Self::retain`] have not been released yet.
    task_users: HashMap<TaskId, usize>,
    cluster: Arc<Cluster>,
    state_dir: PathBuf,
    secrets: Secrets,
}

#[derive(PartialEq)]
struct WorkspaceSettings {
    root: PathBuf,
    protection: ProtectedPaths,
    shell: ShellConfig,
}

pub enum PreviewJob {
    Done(Result<Option<ChangePreview>, String>),
    /// It reads files and compares them, which can take long.
    Pending {
        workspace: Workspace,
        tool: String,
        arguments: Value,
    },
}

impl PreviewJob {
    /// An error means that the call could not succeed.
    pub fn make(self) -> Result<Option<ChangePreview>, String> {
        match self {
            Self::Done(preview) => preview,
            Self::Pending { workspace, tool, arguments } => workspace.preview(&tool, &arguments),
        }
    }
}

impl Executor {
    /// Starts nothing.
    pub fn new(cluster: Arc<Cluster>, folder: &StateFolder, secrets: &Secrets) -> Self {
        // A bad value fails the first task that needs a copy.
        let copies = CopyStore::new(folder.path(), CopyStore::requested_mechanism().unwrap_or_default());
        Self::with_copies(cluster, folder, secrets, copies)
    }

    /// The same, with private copies apart from an engine's.
    pub fn for_worker(cluster: Arc<Cluster>, folder: &StateFolder, secrets: &Secrets) -> Self {
        let copies = CopyStore::for_worker(folder.path(), CopyStore::requested_mechanism().unwrap_or_default());
        Self::with_copies(cluster, folder, secrets, copies)
    }

    fn with_copies(cluster: Arc<Cluster>, folder: &StateFolder, secrets: &Secrets, copies: CopyStore) -> Self {
        let mut executor = Self {
            models: Models::new(&cluster.models, secrets.clone()),
            host: McpHost::new(&cluster.servers, secrets.clone()),
            workspace: None,
            copies: Arc::new(copies),
            workspace_settings: None,
            skills: None,
            task_users: HashMap::new(),
            cluster,
            state_dir: folder.path().into(),
            secrets: secrets.clone(),
        };
        executor.host.set_login_folder(folder.logins());
        executor.set_skills(scan_skills(&executor.cluster));
        executor
    }

    /// What has not changed stays as it is. `skills` is what [`scan_skills`] found for the new cluster.
    pub fn reconfigure(&mut self, cluster: Arc<Cluster>, skills: Option<SkillLibrary>) {
        if cluster.models != self.cluster.models || cluster.currency != self.cluster.currency {
            self.models = Models::new(&cluster.models, self.secrets.clone());
        }
        self.host.reconfigure(&cluster.servers);
        self.cluster = cluster;
        self.set_skills(skills);
    }

    /// The work of looking at the skills' files, unless that was just done. It returns a new library if they have changed.
    pub fn skills_check(&self) -> Option<impl FnOnce() -> Option<SkillLibrary> + use<>> {
        let (library, _) = self.skills.as_ref().filter(|(_, checked)| checked.elapsed() > SKILLS_FRESH_FOR)?;
        let (library, cluster) = (library.clone(), self.cluster.clone());
        Some(move || if library.is_stale() { scan_skills(&cluster) } else { None })
    }

    /// Takes the result of [`Self::skills_check`]. True if the skills have changed.
    pub fn update_skills(&mut self, changed: Option<SkillLibrary>) -> bool {
        if let Some((_, checked)) = &mut self.skills {
            *checked = Instant::now();
        }
        let is_usable =
            |library: &SkillLibrary| library.is_for(&self.cluster) && self.unapproved_skill(library).is_none();
        let Some(library) = changed.filter(is_usable) else { return false };
        self.set_skills(Some(library));
        true
    }

    /// Checks and updates the skills on this thread. True if they have changed.
    pub fn refresh_skills(&mut self) -> bool {
        self.skills_check().is_some_and(|check| self.update_skills(check()))
    }

    /// Why these definitions must not be put to work now.
    pub fn check_reload(&self, cluster: &Cluster, skills: Option<&SkillLibrary>) -> Option<String> {
        let source = self.unapproved(cluster.sources.iter().map(PathBuf::as_path));
        let file = source.or_else(|| self.unapproved_skill(skills?))?;
        Some(format!("{} is not loaded: {UNAPPROVED}", file.display()))
    }

    /// An agent's tools, as far as they are known without starting a server.
    pub fn known_tools(&self, agent: &Agent) -> ToolRegistry {
        let lists = agent.mcp_servers.iter().filter_map(|server| self.host.known_tools(server)).collect();
        ToolRegistry::new(&self.cluster, agent, &lists, self.skill_offer(agent))
    }

    /// The agent's memory files as they are now, and a line on each that was left out.
    pub fn memory(&self, agent: &Agent) -> (String, Vec<String>) {
        read_memory(&self.cluster, agent, |file| self.unapproved([file].into_iter()).is_some())
    }

    pub fn skill_offer(&self, agent: &Agent) -> Option<AgentSkills> {
        Some(self.skills.as_ref()?.0.for_agent(agent))
    }

    /// The root of a workspace call: the private copy that it works in, or its run's own workspace, if there is either.
    pub fn root_for(&self, state: &State, call: &Call) -> Option<PathBuf> {
        match state.copy_for(call) {
            Some(owner) => Some(self.copies.folder_of(owner)),
            None => state.own_workspace(call.task).map(Into::into),
        }
    }

    /// What policy should see of a call of the bundled server. `root` is its run's own workspace.
    pub fn inspect(&self, root: Option<&Path>, tool: &str, arguments: &Value) -> Option<CallInspection> {
        self.bundled(root, tool).ok()?.map(|(workspace, tool)| workspace.inspect(tool, arguments))
    }

    /// The work of finding what a workspace write would change.
    pub fn preview(&self, root: Option<&Path>, tool: &str, arguments: Value) -> PreviewJob {
        match self.bundled(root, tool) {
            Ok(Some((workspace, tool))) => PreviewJob::Pending { workspace, tool: tool.into(), arguments },
            other => PreviewJob::Done(other.map(|_| None)),
        }
    }

    /// Why a person must approve any script on this system.
    pub fn script_guard(&self) -> Option<String> {
        self.workspace.as_ref()?.script_needs_person().map(String::from)
    }

    /// Tells the workspace that a task begins in this process.
    pub fn begin_task(&self, task: TaskId) {
        self.workspace.iter().for_each(|workspace| workspace.register_task(task));
    }

    /// Keeps a task's servers and commands until a matching [`Self::release`].
    pub fn retain(&mut self, task: TaskId) {
        *self.task_users.entry(task).or_default() += 1;
    }

    /// Undoes one [`Self::retain`]. After the last, the task's servers and commands end.
    pub fn release(&mut self, task: TaskId) {
        match self.task_users.remove(&task) {
            Some(users @ 2..) => _ = self.task_users.insert(task, users - 1),
            _ => self.end_if_unused(task),
        }
    }

    /// Ends the servers and commands that a task had to itself, unless they are still retained.
    pub fn end_if_unused(&self, task: TaskId) {
        if !self.task_users.contains_key(&task) {
            self.host.release(task);
            self.workspace.iter().for_each(|workspace| workspace.release(task));
        }
    }

    pub async fn shutdown(self) {
        self.host.shutdown().await;
        if let Some(workspace) = self.workspace {
            workspace.shutdown().await;
        }
    }

    fn bundled<'a>(&self, root: Option<&Path>, tool: &'a str) -> Result<Option<(Workspace, &'a str)>, String> {
        let bundled = self.workspace.as_ref().zip(bundled_tool(tool));
        bundled.map(|(workspace, tool)| Ok((workspace.with_root(root)?, tool))).transpose()
    }

    fn unapproved<'a>(&self, paths: impl Iterator<Item = &'a Path>) -> Option<PathBuf> {
        self.workspace.as_ref()?.unapproved(paths).map(Into::into)
    }

    fn unapproved_skill(&self, library: &SkillLibrary) -> Option<PathBuf> {
        self.unapproved(library.skills().map(|skill| skill.path.as_path()))
    }

    fn set_skills(&mut self, mut library: Option<SkillLibrary>) {
        self.open_workspace(library.as_ref());
        if let (Some(library), Some(workspace)) = (&mut library, &self.workspace) {
            library.leave_out(|file| workspace.unapproved([file].into_iter()).is_some());
        }
        self.skills = library.map(|library| (Arc::new(library), Instant::now()));
    }

    /// It stays as it is if its settings do, since it knows what each task has read and started.
    fn open_workspace(&mut self, skills: Option<&SkillLibrary>) {
        let cluster = &self.cluster;
        let unused = || {
            let folders = cluster.skill_dirs.clone().unwrap_or_else(|| vec!["skills".into()]);
            folders.iter().map(|folder| cluster.resolve_path(folder)).collect()
        };
        let mut protected: Vec<PathBuf> = skills.map_or_else(unused, SkillLibrary::protected_paths);
        protected.extend(cluster.sources.iter().cloned().chain(crate::trust::folder()));
        let protection = ProtectedPaths::new(cluster, self.state_dir.clone(), protected);
        let settings = WorkspaceSettings { root: cluster.workspace.clone(), protection, shell: cluster.shell.clone() };
        // A command that only reads has no cluster, and so no root.
        if self.workspace_settings.as_ref() != Some(&settings) && settings.root.is_absolute() {
            let opened =
                Workspace::open(&settings.root, settings.protection.clone(), self.secrets.clone()).map(|new| {
                    let new = new.with_copies(self.copies.clone()).with_shell(settings.shell.clone());
                    new.inherit_from(self.workspace.as_ref())
                });
            match &opened {
                Ok(workspace) => {
                    // The check keeps the other servers from running what an agent has put in the workspace.
                    let (checker, server) = (workspace.clone(), workspace.clone());
                    self.host.set_start_check(Arc::new(move |other| checker.check_server(other)));
                    self.host.mount(WORKSPACE, move || server.serve());
                }
                // The engine of a fleet may have no workspace, if only its workers use one.
                Err(_) if !cluster.needs_setting(ProcessRole::Engine, &["workspace"]) && !settings.root.exists() => {}
                Err(error) => {
                    let reason = format!("the workspace {} cannot be opened: {error}", settings.root.display());
                    self.host.mount_unavailable(WORKSPACE, reason);
                }
            }
            // After a failure, the next reload tries again.
            self.workspace_settings = opened.is_ok().then_some(settings);
            self.workspace = opened.ok();
        }
    }
}

/// `None` if no agent has any skill, so that such a cluster reads none.
pub fn scan_skills(cluster: &Arc<Cluster>) -> Option<SkillLibrary> {
    let used = cluster.agents.values().any(|agent| !agent.skills.is_empty() || !agent.skill_dirs.is_empty());
    used.then(|| SkillLibrary::scan(cluster.clone(), SkillDirs::for_user()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_workspace_that_cannot_be_opened_gives_its_reason_until_it_can() {
        let (folder, secrets) = (tempfile::tempdir().unwrap(), Secrets::default());
        let [file, root, flow] = ["flightdeck.yaml", "app", "flow.yaml"].map(|name| folder.path().join(name));
        std::fs::write(flow, "nodes: { list: { tool: workspace__list_dir } }").unwrap();
        std::fs::write(&file, "workspace: app\nagents: { a: { flow: flow.yaml, mcp_servers: [workspace] } }").unwrap();
        std::fs::create_dir(&root).unwrap();
        let cluster = Arc::new(Cluster::load(&file, &secrets).unwrap());
        std::fs::remove_dir(&root).unwrap();

        let state = StateFolder::open(&folder.path().join("state")).unwrap();
        let mut executor = Executor::new(cluster.clone(), &state, &secrets);
        let error = executor.host.tools(WORKSPACE).await.err().unwrap();
        assert!(error.contains("app cannot be opened: No such file"), "{error}");

        std::fs::create_dir(&root).unwrap();
        executor.reconfigure(cluster, None);
        assert!(!executor.host.tools(WORKSPACE).await.unwrap().is_empty());
    }
}
