//! What one process has for running agents: its models, servers, workspace and skills. The engine has one, as has each worker.

mod execute;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::Value;

use crate::{
    config::{Agent, Cluster, ShellConfig, UNAPPROVED, WORKSPACE, read_memory},
    gate::bundled_tool,
    journal::StateFolder,
    mcp::McpHost,
    model::Models,
    protocol::TaskId,
    secrets::Secrets,
    skills::{AgentSkills, SkillDirs, SkillLibrary},
    workspace::{CallInspection, ChangePreview, ProtectedPaths, Workspace},
};
pub use execute::*;

/// A burst of new tasks shares one look at the skills' files.
const SKILLS_FRESH_FOR: Duration = Duration::from_millis(50);

pub struct Executor {
    pub models: Models,
    pub host: McpHost,
    pub workspace: Option<Workspace>,
    /// What the workspace was opened with.
    workspace_settings: Option<WorkspaceSettings>,
    /// With when its files were last looked at. `None` if no agent has any, so that such a cluster reads no skill.
    skills: Option<(SkillLibrary, Instant)>,
    cluster: Arc<Cluster>,
    state_dir: PathBuf,
    secrets: Secrets,
}

#[derive(PartialEq)]
struct WorkspaceSettings {
    root: PathBuf,
    fence: ProtectedPaths,
    shell: ShellConfig,
}

impl Executor {
    /// Starts nothing.
    pub fn new(cluster: Arc<Cluster>, folder: &StateFolder, secrets: &Secrets) -> Self {
        let mut site = Self {
            models: Models::new(&cluster.models, secrets.clone()),
            host: McpHost::new(&cluster.servers, secrets.clone()),
            workspace: None,
            workspace_settings: None,
            skills: None,
            cluster,
            state_dir: folder.path().into(),
            secrets: secrets.clone(),
        };
        site.host.set_login_folder(folder.logins());
        site.set_skills(scan(&site.cluster));
        site
    }

    /// What has not changed stays as it is.
    pub fn reconfigure(&mut self, cluster: Arc<Cluster>) {
        if cluster.models != self.cluster.models {
            self.models = Models::new(&cluster.models, self.secrets.clone());
        }
        self.host.reconfigure(&cluster.servers);
        self.cluster = cluster;
        self.set_skills(scan(&self.cluster));
    }

    /// True if the skills on disk have changed.
    pub fn refresh_skills(&mut self) -> bool {
        let due = self.skills.as_mut().filter(|(_, checked)| checked.elapsed() > SKILLS_FRESH_FOR);
        let stale = due.is_some_and(|(library, checked)| {
            *checked = Instant::now();
            library.is_stale()
        });
        let library = stale.then(|| scan(&self.cluster)).flatten();
        let Some(library) = library.filter(|library| self.unapproved_skill(library).is_none()) else { return false };
        self.set_skills(Some(library));
        true
    }

    /// Why these definitions must not be put to work now.
    pub fn check_reload(&self, cluster: &Cluster) -> Option<String> {
        let source = self.unapproved(cluster.sources.iter().map(PathBuf::as_path));
        let file = source.or_else(|| self.unapproved_skill(&scan(&cluster.clone().into())?))?;
        Some(format!("{} is not loaded: {UNAPPROVED}", file.display()))
    }

    /// The agent's memory files as they are now, and a line on each that was left out.
    pub fn memory(&self, agent: &Agent) -> (String, Vec<String>) {
        read_memory(&self.cluster, agent, |file| self.unapproved([file].into_iter()).is_some())
    }

    pub fn skill_offer(&self, agent: &Agent) -> Option<AgentSkills> {
        Some(self.skills.as_ref()?.0.for_agent(agent))
    }

    /// What policy should see of a call of the bundled server. `root` is its run's own workspace.
    pub fn inspect(&self, root: Option<&Path>, tool: &str, arguments: &Value) -> Option<CallInspection> {
        self.bundled(root, tool).ok()?.map(|(workspace, tool)| workspace.inspect(tool, arguments))
    }

    /// What a workspace write would change. An error means that it could not succeed.
    pub fn preview(&self, root: Option<&Path>, tool: &str, arguments: &Value) -> Result<Option<ChangePreview>, String> {
        self.bundled(root, tool)?.map_or(Ok(None), |(workspace, tool)| workspace.preview(tool, arguments))
    }

    /// Why a person must approve any script on this system.
    pub fn script_guard(&self) -> Option<String> {
        self.workspace.as_ref()?.script_needs_person().map(String::from)
    }

    /// Notes that a task begins here.
    pub fn begin_task(&self, task: TaskId) {
        self.workspace.iter().for_each(|workspace| workspace.register_task(task));
    }

    /// Ends the servers and commands that a task had to itself.
    pub fn release(&self, task: TaskId) {
        self.host.release(task);
        self.workspace.iter().for_each(|workspace| workspace.release(task));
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

    fn set_skills(&mut self, library: Option<SkillLibrary>) {
        self.skills = library.map(|library| (library, Instant::now()));
        self.open_workspace();
        if let (Some((library, _)), Some(workspace)) = (&mut self.skills, &self.workspace) {
            library.leave_out(|file| workspace.unapproved([file].into_iter()).is_some());
        }
    }

    /// It stays as it is if its terms do, since it knows what each task has read and started.
    fn open_workspace(&mut self) {
        let cluster = &self.cluster;
        let unused = || {
            let folders = cluster.skill_dirs.clone().unwrap_or_else(|| vec!["skills".into()]);
            folders.iter().map(|folder| cluster.resolve_path(folder)).collect()
        };
        let mut protected: Vec<PathBuf> =
            self.skills.as_ref().map_or_else(unused, |(library, _)| library.protected_paths());
        protected.extend(cluster.sources.iter().cloned().chain(crate::trust::folder()));
        let fence = ProtectedPaths::new(cluster, self.state_dir.clone(), protected);
        let terms = WorkspaceSettings { root: cluster.workspace.clone(), fence, shell: cluster.shell.clone() };
        // A command that only reads has no cluster, and so no root.
        if self.workspace_settings.as_ref() != Some(&terms) && terms.root.is_absolute() {
            let opened = Workspace::open(&terms.root, terms.fence.clone(), self.secrets.clone())
                .map(|open| open.with_shell(terms.shell.clone()).inherit_from(self.workspace.as_ref()));
            self.workspace = opened.inspect_err(|error| tracing::error!(%error, "the workspace cannot be opened")).ok();
            if let Some(workspace) = self.workspace.clone() {
                mount_workspace(&self.host, workspace);
            }
            self.workspace_settings = Some(terms);
        }
    }
}

/// Serves the workspace, and keeps the other servers from running what an agent has put in it.
pub fn mount_workspace(host: &McpHost, workspace: Workspace) {
    let checker = workspace.clone();
    host.set_start_check(Arc::new(move |server| checker.check_server(server)));
    host.mount(WORKSPACE, move || workspace.serve());
}

fn scan(cluster: &Arc<Cluster>) -> Option<SkillLibrary> {
    let used = cluster.agents.values().any(|agent| !agent.skills.is_empty() || !agent.skill_dirs.is_empty());
    used.then(|| SkillLibrary::scan(cluster.clone(), SkillDirs::for_user()))
}
