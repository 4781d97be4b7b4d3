//! `flightdeck.yaml`: its keys, and how it is read into a [`Cluster`].

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    agent::AgentEntry,
    connection::{EnvExpander, SettingError, expand_home},
    source::YamlSource,
    *,
};
use crate::{
    protocol::{AgentInfo, ClusterInfo, Rule},
    secrets::Secrets,
};

#[derive(Debug, Clone, Default)]
pub struct Cluster {
    /// Canonical, as is `workspace`.
    pub file: PathBuf,
    pub name: String,
    pub models: IndexMap<String, ModelConfig>,
    /// What the models' prices are in.
    pub currency: String,
    pub servers: IndexMap<String, ServerConfig>,
    pub workspace: PathBuf,
    pub shell: ShellConfig,
    pub private_files: PrivateFiles,
    pub skill_dirs: Option<Vec<PathBuf>>,
    pub skill_grants: IndexMap<String, SkillGrant>,
    pub limits: RunLimits,
    /// Without it, agents have no notes table.
    pub notes: Option<NotesConfig>,
    pub entry: String,
    pub agents: IndexMap<String, Arc<Agent>>,
    pub policy: Vec<RuleMatcher>,
    /// By the tool whose calls they take back.
    pub undo: IndexMap<String, Compensation>,
    pub serve: ServeConfig,
    pub fleet: Option<FleetConfig>,
    pub monitoring: Option<MonitoringConfig>,
    pub on_terminal_lost: OnTerminalLost,
    /// The cluster file and every file that it loads.
    pub sources: Vec<PathBuf>,
    /// Of `sources`, when they were loaded.
    pub stamps: Vec<Option<FileStamp>>,
    /// Each variable that its settings refer to, after the keys that lead to the setting.
    pub variables: BTreeSet<(Vec<String>, String)>,
    /// What was left out of agent files, and why.
    pub warnings: Vec<String>,
}

/// A file's inode, its length, and the seconds and nanoseconds of its last change.
pub type FileStamp = (u64, u64, i64, i64);

/// For each run.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct RunLimits {
    /// How far below the root a task may be.
    pub max_depth: usize,
    /// Tasks in one run.
    pub max_tasks: usize,
    /// Reactions in a row, each set off by the one before.
    pub max_cascade: u32,
    /// Tokens of all its tasks.
    pub max_tokens: u64,
    /// In the cluster's currency. Every model in use needs a `price`.
    pub max_cost: Option<f64>,
}

impl Default for RunLimits {
    fn default() -> Self {
        Self { max_depth: 3, max_tasks: 200, max_cascade: 5, max_tokens: 5_000_000, max_cost: None }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Compensation {
    /// The tool that takes the call back.
    pub tool: String,
    /// Templates over the first call's `arguments` and `result`.
    #[serde(default)]
    pub arguments: Map<String, Value>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(super) struct ClusterFile {
    /// Shown in the console; by default the folder's name.
    name: Option<String>,
    /// By name. Agents use `default` unless they name another.
    #[schemars(with = "BTreeMap<String, ModelConfig>")]
    models: IndexMap<String, ModelConfig>,
    /// Written before costs; by default `$`.
    currency: Option<String>,
    /// By name. An agent gets a server by listing it.
    #[schemars(with = "BTreeMap<String, ServerConfig>")]
    mcp_servers: IndexMap<String, ServerConfig>,
    /// Other tools' files that list more servers, such as `.mcp.json`.
    mcp_config: Vec<String>,
    /// The root of the bundled `workspace` server; by default this file's folder.
    workspace: PathBuf,
    /// What the bundled server's commands may reach.
    shell: ShellConfig,
    /// Globs for more files that, like `.env`, only a person may let an agent read.
    private_files: PrivateFiles,
    /// Folders of skills; by default `skills`.
    skill_dirs: Option<Vec<PathBuf>>,
    /// By skill: what its scripts get beyond the workspace.
    #[schemars(with = "BTreeMap<String, SkillGrant>")]
    skill_grants: IndexMap<String, SkillGrant>,
    /// Folders of agents written as Markdown files.
    agent_dirs: Vec<PathBuf>,
    /// Any key of an agent but `flow`, `route` and `a2a`, for the agents that do not set it.
    agent_defaults: AgentEntry,
    /// Limits for each run.
    limits: RunLimits,
    /// Gives each run a table of notes that its agents share.
    notes: Option<NotesConfig>,
    /// The agent that gets a new run; by default the first.
    entry: Option<String>,
    /// By name: letters, digits, `-`, `_` and `.`.
    #[schemars(with = "BTreeMap<String, AgentEntry>")]
    agents: IndexMap<String, AgentEntry>,
    /// Rules for calls. With no match, a read-only tool runs and any other asks.
    policy: Vec<Rule>,
    /// By tool: the call that takes its calls back.
    #[schemars(with = "BTreeMap<String, Compensation>")]
    undo: IndexMap<String, Compensation>,
    /// Callers, tokens, TLS and limits of the HTTP listener.
    serve: ServeConfig,
    /// Moves some agents to `flightdeck worker` processes.
    fleet: Option<FleetConfig>,
    /// Alerts, webhooks and traces.
    #[serde(deserialize_with = "monitoring::default_if_empty")]
    monitoring: Option<MonitoringConfig>,
    /// What the console's engine does when its terminal goes away.
    on_terminal_lost: OnTerminalLost,
}

impl Cluster {
    /// Reports every fault that it finds, and teaches `secrets` the credentials that the file refers to.
    pub fn load(path: &Path, secrets: &Secrets) -> Result<Self, Diagnostics> {
        Self::load_for(ProcessRole::Engine, path, secrets)
    }

    pub fn load_for(role: ProcessRole, path: &Path, secrets: &Secrets) -> Result<Self, Diagnostics> {
        let unreadable = |error| Diagnostic::unreadable_cluster(path, &error);
        let canonical = path.canonicalize().map_err(unreadable)?;
        let source = YamlSource::read(path).map_err(unreadable)?;
        let cluster = Self::build(role, canonical, source.parse()?, &source, secrets);
        source.finish(cluster)
    }

    /// What `text` would define at the canonical `path`, without imported servers or agent files, faulty or not.
    pub fn from_text_alone(path: &Path, text: &str, secrets: &Secrets) -> Option<Self> {
        let source = YamlSource::new(path, text.into());
        let file = ClusterFile { mcp_config: Vec::new(), agent_dirs: Vec::new(), ..source.parse().ok()? };
        Some(Self::build(ProcessRole::Engine, path.into(), file, &source, secrets))
    }

    /// Records its faults in `source`.
    fn build(
        role: ProcessRole,
        canonical: PathBuf,
        mut file: ClusterFile,
        source: &YamlSource,
        secrets: &Secrets,
    ) -> Self {
        let folder = canonical.parent().unwrap_or(&canonical).to_owned();

        secrets.register_from_environment();
        let written = file.fleet.is_some().then(|| RawConfig {
            models: file.models.clone(),
            servers: file.mcp_servers.clone(),
            shell: file.shell.clone(),
        });
        let expander = EnvExpander { source, secrets, missing: written.as_ref().map(|_| Default::default()) };
        file.fleet.iter_mut().for_each(|fleet| fleet.resolve(file.name.as_deref(), &folder, &expander));
        file.models.iter_mut().for_each(|(name, model)| model.resolve(name, &expander));
        model::check_fallbacks(&file.models, source);
        let imported = import::load_servers(&mut file.mcp_servers, file.mcp_config, &folder, &expander);
        file.shell.resolve(&folder, &expander);
        file.serve.resolve(&expander);
        file.monitoring.iter_mut().for_each(|monitoring| monitoring.resolve(&expander));
        let mut cluster = Self {
            name: file.name.unwrap_or_else(|| folder.file_name().unwrap_or_default().to_string_lossy().into_owned()),
            models: file.models,
            currency: file.currency.unwrap_or_else(|| "$".into()),
            servers: file.mcp_servers,
            workspace: workspace_root(&expander, &folder.join(expand_home(file.workspace))),
            shell: file.shell,
            private_files: file.private_files,
            skill_dirs: file.skill_dirs,
            skill_grants: file.skill_grants,
            limits: file.limits,
            entry: String::new(),
            notes: file.notes,
            agents: IndexMap::new(),
            policy: compile_policy(source, file.policy),
            undo: file.undo,
            serve: file.serve,
            fleet: file.fleet,
            monitoring: file.monitoring,
            on_terminal_lost: file.on_terminal_lost,
            sources: [vec![canonical.clone()], imported].concat(),
            stamps: Vec::new(),
            variables: BTreeSet::new(),
            warnings: Vec::new(),
            file: canonical,
        };
        cluster.skill_grants.values().for_each(|grant| grant.register_secrets(secrets));
        agent_file::add_agent_files(&mut cluster, source, &file.agent_dirs, &mut file.agents);
        remote::resolve_remotes(&mut file.agents, &file.agent_defaults, &expander);
        cluster.entry = file.entry.or_else(|| file.agents.keys().next().cloned()).unwrap_or_default();
        for (name, entry) in &mut file.agents {
            let mut flow =
                entry.flow.as_ref().and_then(|flow| cluster.load_flow(source, name, &folder.join(expand_home(flow))));
            if let Some(route) = &entry.route {
                if entry.flow.is_some() || entry.subagents.is_some() {
                    source.report(
                        &["agents", name, "route"],
                        "a router has no `flow` or `subagents` of its own",
                        "its route names its agents",
                    );
                }
                (flow, entry.subagents) = (Some(Arc::new(route.flow(name, source))), Some(route.members()));
                entry.input_schema = route.input_schema().map(Some).or(entry.input_schema.take());
            }
            cluster.agents.insert(name.clone(), Arc::new(Agent::merge(name, flow, entry, &file.agent_defaults)));
        }
        for (key, _) in [("flow", file.agent_defaults.flow.is_some()), ("route", file.agent_defaults.route.is_some())]
            .iter()
            .filter(|(_, set)| *set)
        {
            source.report(
                &["agent_defaults", key],
                format!("`{key}` cannot have a default"),
                "set it on each agent that it drives",
            );
        }
        file.agents.iter().for_each(|(name, entry)| cluster.check_agent(source, name, entry));
        cluster.check_names(source);
        cluster.check_undo(source);
        cluster.check_guardrails(&expander);
        cluster.check_serve(source);
        cluster.check_alerts(source);
        cluster.register_tls_key(secrets);
        written.into_iter().for_each(|written| cluster.resolve_fleet_agents(written, source));
        cluster.check_missing(role, &expander);
        let memories = cluster.agents.values().flat_map(|agent| agent.memory.iter().flatten());
        let memories: Vec<PathBuf> =
            memories.filter_map(|file| cluster.resolve_path(file).canonicalize().ok()).collect();
        cluster.sources.extend(memories);
        cluster.stamps = cluster.stamp_sources();
        cluster.variables = source.variables.take();
        cluster
    }

    /// A quick way to tell that none of the files has been touched.
    pub fn stamp_sources(&self) -> Vec<Option<FileStamp>> {
        use std::os::unix::fs::MetadataExt;
        let stamp = |file: std::fs::Metadata| (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
        self.sources.iter().map(|path| path.metadata().ok().map(stamp)).collect()
    }

    /// Whether a memory file is outside the cluster file's folder, or is a hidden one such as `.env` or `.git/config`.
    pub fn needs_trust_for_prompt(&self, file: &Path) -> bool {
        let Ok(inner) = file.strip_prefix(self.file.with_file_name("")) else { return true };
        let is_hidden = inner.iter().any(|part| part.as_encoded_bytes().starts_with(b"."));
        inner.iter().any(|part| part == "..") || (is_hidden && file.extension().is_none_or(|ending| ending != "md"))
    }

    /// A path as the cluster file writes it: from the file's folder, or from `~`.
    pub fn resolve_path(&self, path: &Path) -> PathBuf {
        self.file.with_file_name("").join(expand_home(path))
    }

    pub fn agent(&self, name: &str) -> Result<&Arc<Agent>, String> {
        self.agents
            .get(name)
            .ok_or_else(|| format!("the cluster has no agent `{name}`; {}", suggest(name, self.agents.keys())))
    }

    pub fn info(&self) -> ClusterInfo {
        let agents = self.agents.values().map(|agent| agent_info(agent)).collect();
        ClusterInfo {
            name: self.name.clone(),
            entry: self.entry.clone(),
            agents,
            models: self.models.keys().cloned().collect(),
            currency: self.currency.clone(),
            replay: false,
            thresholds: self.monitoring.as_ref().map(MonitoringConfig::thresholds).unwrap_or_default(),
            budget: crate::protocol::Budget { tokens: Some(self.limits.max_tokens), cost: self.limits.max_cost },
        }
    }

    fn load_flow(&mut self, source: &YamlSource, agent: &str, path: &Path) -> Option<Arc<Flow>> {
        self.sources.push(path.canonicalize().unwrap_or_else(|_| path.into()));
        let unreadable = |error| {
            source.report(
                &["agents", agent, "flow"],
                format!("cannot read {}: {error}", path.display()),
                "paths start at the cluster file's folder",
            );
        };
        let file = YamlSource::read(path).map_err(unreadable).ok()?;
        Flow::load(file).map(Arc::new).map_err(|faults| source.report_all(faults)).ok()
    }
}

pub fn agent_info(agent: &Agent) -> AgentInfo {
    let budget = crate::protocol::Budget { tokens: agent.max_tokens, cost: agent.max_cost };
    AgentInfo { name: agent.name.to_string(), description: agent.description.clone(), driver: agent.driver(), budget }
}

fn workspace_root(expander: &EnvExpander, path: &Path) -> PathBuf {
    path.canonicalize().ok().filter(|root| root.is_dir()).unwrap_or_else(|| {
        let hint = "create it; paths start at the cluster file's folder";
        expander.report_missing(&["workspace"], SettingError::new(format!("{} is not a folder", path.display()), hint));
        path.into()
    })
}

fn compile_policy(source: &YamlSource, rules: Vec<Rule>) -> Vec<RuleMatcher> {
    let compile = |(index, rule): (usize, Rule)| {
        let blame =
            |error| source.report(&["policy", &index.to_string()], error, "mend the glob or the regular expression");
        RuleMatcher::new(rule).map_err(blame).ok()
    };
    rules.into_iter().enumerate().filter_map(compile).collect()
}
