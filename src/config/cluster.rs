//! `flightdeck.yaml`: its keys, and how it is read into a [`Cluster`].

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use smart_default::SmartDefault;

use super::*;
use crate::{
    protocol::{AgentInfo, Budget, ClusterInfo, Hash, Rule},
    secrets::Secrets,
};

#[derive(Debug, Clone, Default)]
pub struct Cluster {
    /// This path and `workspace` are canonical.
    pub file: PathBuf,
    pub name: String,
    pub models: IndexMap<String, ModelConfig>,
    /// The currency of the models' prices.
    pub currency: String,
    pub servers: IndexMap<String, ServerConfig>,
    pub workspace: PathBuf,
    pub shell: ShellConfig,
    pub private_files: PrivateFiles,
    pub skill_dirs: Option<Vec<PathBuf>>,
    pub skill_grants: IndexMap<String, SkillGrant>,
    pub limits: RunLimits,
    pub budget: BudgetConfig,
    pub retention: RetentionConfig,
    /// Without it, agents have no notes table.
    pub notes: Option<NotesConfig>,
    pub entry: String,
    pub agents: IndexMap<String, Arc<Agent>>,
    /// By agent: the only commands that its shell runs, where its file lists tools such as `Bash(git:*)`.
    pub shell_commands: BTreeMap<String, Vec<String>>,
    /// By agent, where its file lists tools such as `Edit(docs/**)`: a call of such a tool must match one of these.
    pub path_limits: BTreeMap<String, Vec<RuleMatcher>>,
    /// By name, without the slash.
    pub commands: IndexMap<String, PromptCommand>,
    pub policy: Vec<RuleMatcher>,
    /// By tool name: the call that undoes a call to that tool.
    pub undo: IndexMap<String, Compensation>,
    pub serve: ServeConfig,
    pub fleet: Option<FleetConfig>,
    pub monitoring: Option<MonitoringConfig>,
    pub on_terminal_lost: OnTerminalLost,
    /// The cluster file and every file that it loads.
    pub sources: Vec<PathBuf>,
    /// Further files that would change the cluster if they were edited or made: its `.env`, and other tools' settings.
    pub optional_sources: Vec<PathBuf>,
    /// The stamps that all of those files had when they were loaded.
    pub stamps: Vec<Option<FileStamp>>,
    /// Each variable that its settings refer to, after the keys that lead to the setting.
    pub variables: BTreeSet<(Vec<String>, String)>,
    /// By name, the value that each variable it uses had when it was loaded. These hashes are never stored.
    pub variable_hashes: BTreeMap<String, Hash>,
    /// What was left out of imported files, and why.
    pub warnings: Vec<String>,
}

/// A file's inode, its length, and the seconds and nanoseconds of its last change.
#[derive(Debug, Clone, PartialEq)]
pub struct FileStamp(u64, u64, i64, i64);

impl From<&Metadata> for FileStamp {
    fn from(file: &Metadata) -> Self {
        Self(file.ino(), file.len(), file.ctime(), file.ctime_nsec())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NotesConfig {
    /// Globs over the agents that may write notes. Every agent can read them.
    #[serde(default = "Globs::any")]
    pub writers: Globs,
}

/// Limits for each run.
#[derive(Debug, Clone, Copy, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct RunLimits {
    /// How many levels below the root a task may be.
    #[default(3)]
    pub max_depth: usize,
    /// The most tasks in one run.
    #[default(200)]
    pub max_tasks: usize,
    /// The most tasks in a row that each trigger the next.
    #[default(5)]
    pub max_cascade: u32,
    /// The most tokens that all tasks of one run may use together.
    #[default(5_000_000)]
    pub max_tokens: u64,
    /// The most that one run may cost, in the cluster's currency. Every model in use needs a price.
    pub max_cost: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Compensation {
    /// The tool that takes the call back. In a flow, it must be one of the agent's tools.
    pub tool: String,
    /// Templates that can read the first call's `arguments` and `result`, and in a flow its usual variables too.
    #[serde(default)]
    pub arguments: Map<String, Value>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(super) struct ClusterFile {
    /// The cluster's name, which the console shows. Default: the folder's name.
    name: Option<String>,
    /// The models that agents can use, by name. An agent uses `default` unless it names another.
    #[schemars(with = "BTreeMap<String, ModelConfig>")]
    models: IndexMap<String, ModelConfig>,
    /// The text that is written before costs. Default: `$`.
    currency: Option<String>,
    /// The MCP servers, by name. An agent gets a server's tools by listing it.
    #[schemars(with = "BTreeMap<String, ServerConfig>")]
    mcp_servers: IndexMap<String, ServerConfig>,
    /// Other tools' files that list more servers, such as `.mcp.json`.
    mcp_config: Vec<String>,
    /// The folder that the bundled `workspace` server works in. Default: this file's folder.
    workspace: PathBuf,
    /// The limits and permissions of shell commands.
    shell: ShellConfig,
    /// Globs for more files that, like `.env`, only a person may let an agent read. One that starts with `!`
    /// exempts files, such as test keys, from the built-in names.
    private_files: PrivateFiles,
    /// The folders that hold the project's skills. Default: `[skills]`.
    skill_dirs: Option<Vec<PathBuf>>,
    /// The variables and network access that each skill's scripts get, by the skill's name.
    #[schemars(with = "BTreeMap<String, SkillGrant>")]
    skill_grants: IndexMap<String, SkillGrant>,
    /// Folders of agents written as Markdown files.
    agent_dirs: Vec<PathBuf>,
    /// Folders of prompts that are used as `/name arguments`. Default: `[.claude/commands]`.
    command_dirs: Option<Vec<PathBuf>>,
    /// Values for agents that do not set their own. It takes any agent key but `flow`, `route`, `a2a` and `acp`.
    agent_defaults: AgentEntry,
    /// Limits for each run.
    limits: RunLimits,
    /// What all runs together may use in a day and in a month.
    budget: BudgetConfig,
    /// How much history `serve` and the console keep. By default they keep all of it.
    retention: RetentionConfig,
    /// Gives each run a table of notes that its agents share.
    notes: Option<NotesConfig>,
    /// The agent that gets a new run. Default: the first agent.
    entry: Option<String>,
    /// The agents, by name. A name can have letters, digits, `-`, `_` and `.`.
    #[schemars(with = "BTreeMap<String, AgentEntry>")]
    agents: IndexMap<String, AgentEntry>,
    /// Rules that allow, ask about or deny calls. If none matches, a read-only tool runs and any other asks.
    policy: Vec<Rule>,
    /// For each tool's name, the call that takes back one of its calls.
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
    /// Reports every error that it finds, and registers the credentials that the file refers to with `secrets`.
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

    /// What `text` would define at `path`, whose folder is canonical, with the errors that it would have.
    pub fn from_text(path: &Path, text: &str, secrets: &Secrets) -> (Self, Vec<Diagnostic>) {
        let source = YamlSource::new(path, text.into());
        let cluster = match source.parse() {
            Ok(file) => Self::build(ProcessRole::Engine, path.into(), file, &source, secrets),
            Err(error) => return (Self::default(), vec![error]),
        };
        (cluster, source.finish(()).err().map(|errors| errors.0).unwrap_or_default())
    }

    /// Records its errors in `source`.
    fn build(
        role: ProcessRole,
        canonical: PathBuf,
        mut file: ClusterFile,
        source: &YamlSource,
        secrets: &Secrets,
    ) -> Self {
        let folder = canonical.parent().unwrap_or(&canonical).to_owned();
        secrets.register_from_environment();
        let mut cluster = Self {
            name: file.name.clone().unwrap_or_else(|| folder.file_name().unwrap_or_default().to_string_lossy().into()),
            models: file.models,
            currency: file.currency.unwrap_or_else(|| "$".into()),
            servers: file.mcp_servers,
            shell: file.shell,
            private_files: file.private_files,
            skill_dirs: file.skill_dirs,
            skill_grants: file.skill_grants,
            limits: file.limits,
            budget: file.budget,
            retention: file.retention,
            notes: file.notes,
            undo: file.undo,
            serve: file.serve,
            fleet: file.fleet,
            monitoring: file.monitoring,
            on_terminal_lost: file.on_terminal_lost,
            sources: vec![canonical.clone()],
            optional_sources: vec![folder.join(".env")],
            warnings: env_file::load_env_file(&folder, secrets),
            file: canonical,
            ..Self::default()
        };
        let raw = cluster.fleet.is_some().then(|| cluster.clone());
        let expander = EnvExpander { source, secrets, folder: &folder, missing: raw.is_some().then(Default::default) };
        if let Some(fleet) = &mut cluster.fleet {
            fleet.resolve(file.name.as_deref(), &expander);
        }
        let has_other_currency = !cluster.uses_dollars();
        for (name, model) in &mut cluster.models {
            model.has_other_currency = has_other_currency;
            model.resolve(name, &expander);
        }
        model::check_fallbacks(&cluster.models, source);
        cluster.load_servers(file.mcp_config, &expander);
        cluster.shell.resolve(&expander);
        cluster.serve.resolve(&expander);
        if let Some(monitoring) = &mut cluster.monitoring {
            monitoring.resolve(&expander);
        }
        cluster.workspace = workspace_root(&expander, &folder.join(expand_home(file.workspace)));
        for grant in cluster.skill_grants.values_mut() {
            grant.resolve(secrets);
        }
        add_agent_files(&mut cluster, source, &file.agent_dirs, &mut file.agents, &file.agent_defaults);
        cluster.load_commands(file.command_dirs, source);
        cluster.entry = file.entry.or_else(|| file.agents.keys().next().cloned()).unwrap_or_default();
        file.agent_defaults.check_as_defaults(source);
        for (name, entry) in &mut file.agents {
            cluster.add_agent(name, entry, &file.agent_defaults, &expander);
        }
        cluster.expand_subagents(source);
        for (name, entry) in &file.agents {
            cluster.check_agent(name, entry, &expander);
        }
        cluster.check_names(source);
        cluster.load_policy(file.policy, source);
        cluster.check_undo(source);
        cluster.check_budget(source);
        cluster.check_serve(source);
        cluster.check_triggers(&expander);
        cluster.check_alerts(source);
        cluster.register_tls_key(secrets);
        if let Some(raw) = &raw {
            cluster.resolve_fleet_agents(raw, source);
        }
        cluster.check_missing(role, &expander);
        cluster.load_memory_imports();
        let memories = cluster.agents.values().flat_map(|agent| agent.memory.iter().flatten());
        let memories: Vec<PathBuf> =
            memories.filter_map(|file| cluster.resolve_path(file).canonicalize().ok()).collect();
        cluster.sources.extend(memories);
        cluster.stamps = cluster.stamp_sources();
        cluster.variables = source.variables.take();
        cluster.variable_hashes = env_file::hash_used_variables(secrets);
        cluster
    }

    pub(super) fn add_source(&mut self, path: &Path) {
        self.sources.push(path.canonicalize().unwrap_or_else(|_| path.into()));
    }

    /// Comparing these with `stamps` is a quick way to tell that none of the files has changed.
    pub fn stamp_sources(&self) -> Vec<Option<FileStamp>> {
        let paths = self.sources.iter().chain(&self.optional_sources);
        paths.map(|path| path.metadata().ok().as_ref().map(FileStamp::from)).collect()
    }

    /// Whether a memory file is outside the cluster file's folder, is not Markdown, or is one of the `private_files`.
    pub fn needs_trust_for_prompt(&self, file: &Path) -> bool {
        let Ok(inner) = file.strip_prefix(self.file.with_file_name("")) else { return true };
        let is_private = |path: &Path| path.ancestors().any(|part| self.private_files.matches(part));
        inner.iter().any(|part| part == "..")
            || !is_markdown(file)
            || file.strip_prefix(&self.workspace).is_ok_and(is_private)
    }

    /// Resolves a path from the cluster file, which starts at that file's folder or at `~`.
    pub fn resolve_path(&self, path: &Path) -> PathBuf {
        self.file.with_file_name("").join(expand_home(path))
    }

    pub fn agent(&self, name: &str) -> Result<&Arc<Agent>, String> {
        self.agents
            .get(name)
            .ok_or_else(|| format!("the cluster has no agent `{name}`; {}", suggest(name, self.agents.keys())))
    }

    pub fn info(&self) -> ClusterInfo {
        let describe = |command: &PromptCommand| command.description.clone().unwrap_or_default();
        ClusterInfo {
            name: self.name.clone(),
            entry: self.entry.clone(),
            agents: self.agents.values().map(|agent| agent_info(agent)).collect(),
            models: self.models.keys().cloned().collect(),
            commands: self.commands.iter().map(|(name, command)| (name.clone(), describe(command))).collect(),
            currency: self.currency.clone(),
            replay: false,
            thresholds: self.monitoring.as_ref().map(MonitoringConfig::thresholds).unwrap_or_default(),
            budget: Budget { tokens: Some(self.limits.max_tokens), cost: self.limits.max_cost },
        }
    }

    fn add_agent(&mut self, name: &str, entry: &mut AgentEntry, defaults: &AgentEntry, expander: &EnvExpander) {
        let source = expander.source;
        entry.check_keys(name, source);
        if let Some(Some(remote)) = &mut entry.a2a {
            remote.resolve(name, expander);
        }
        entry.resolve_external(name, defaults, expander);
        let mut flow = entry.flow.as_ref().and_then(|path| self.load_flow(source, name, &self.resolve_path(path)));
        if let Some(route) = &entry.route {
            flow = Some(Flow { definition: serde_json::json!(route), ..route.flow(name, source) });
            entry.subagents = Some(route.members());
            if let Some(schema) = route.input_schema() {
                entry.input_schema = Some(Some(schema));
            }
        }
        self.agents.insert(name.into(), Arc::new(Agent::merge(name, flow.map(Arc::new), entry, defaults)));
    }

    fn load_flow(&mut self, source: &YamlSource, agent: &str, path: &Path) -> Option<Flow> {
        self.add_source(path);
        match YamlSource::read(path).map(Flow::load) {
            Ok(Ok(flow)) => return Some(flow),
            Ok(Err(diagnostics)) => source.report_all(diagnostics),
            Err(error) => {
                source.report(&["agents", agent, "flow"], format!("cannot read {}: {error}", path.display()), PATH_HINT)
            }
        }
        None
    }
}

pub fn agent_info(agent: &Agent) -> AgentInfo {
    AgentInfo {
        name: agent.name.to_string(),
        description: agent.description.clone(),
        driver: agent.driver(),
        budget: Budget { tokens: agent.max_tokens, cost: agent.max_cost },
        inbox_deadline: agent.inbox_deadline_seconds.map(|wait| wait.0),
    }
}

fn workspace_root(expander: &EnvExpander, path: &Path) -> PathBuf {
    path.canonicalize().ok().filter(|root| root.is_dir()).unwrap_or_else(|| {
        let hint = "create it; paths start at the cluster file's folder";
        expander.report_missing(&["workspace"], SettingError::new(format!("{} is not a folder", path.display()), hint));
        path.into()
    })
}
