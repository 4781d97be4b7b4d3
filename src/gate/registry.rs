//! The tools that one agent has.

use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use serde_json::Value;

use super::{BuiltinTool, builtin};
use crate::{
    config::{Agent, Cluster, CompiledSchema, WORKSPACE},
    mcp::{McpHost, ToolDef},
    protocol::ToolSpec,
    shell::{CommandLine, CommandPattern, SHELL_TOOL},
    skills::{AgentSkills, SkillAction},
    workspace::RESTORE,
};

/// The tool lists of an agent's servers.
pub type ToolLists = Vec<Arc<[Arc<ToolDef>]>>;

pub struct ToolRegistry {
    tools: IndexMap<String, RegisteredTool>,
    pub skills: Option<AgentSkills>,
}

pub struct RegisteredTool {
    pub kind: ToolKind,
    pub visibility: Visibility,
    /// For the shell, the only commands that the agent may run.
    commands: Option<Vec<String>>,
    schema: OnceLock<Option<CompiledSchema>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Visibility {
    /// Its schema is in every request.
    Listed,
    Searchable,
    /// Only for calls that the engine makes: a review, or taking a write back.
    Hidden,
}

#[derive(Clone)]
pub enum ToolKind {
    Builtin(BuiltinTool, Arc<ToolSpec>),
    Skill {
        spec: Arc<ToolSpec>,
        runs_script: bool,
    },
    Mcp(Arc<ToolDef>),
    /// The task's driver runs it.
    Driver(Arc<ToolSpec>),
}

/// Starts the agent's servers side by side, if they are not running.
pub async fn tool_lists(host: &McpHost, agent: &Agent) -> Result<ToolLists, String> {
    futures_util::future::try_join_all(agent.mcp_servers.iter().map(|server| host.tools(server))).await
}

impl ToolRegistry {
    pub fn new(cluster: &Cluster, agent: &Agent, catalogues: &ToolLists, skills: Option<AgentSkills>) -> Self {
        // The tools that do the work come first, because weak models favour the start of the list.
        let mut registry = Self::of_servers(agent, catalogues);
        if let Some(shell) = registry.tools.get_mut(SHELL_TOOL) {
            shell.commands = cluster.shell_commands.get(&*agent.name).cloned();
        }
        let mut searched = None;
        if registry.listed().count() > agent.max_tools {
            searched = Some(agent.mcp_servers.join(", "));
            for tool in registry.tools.values_mut().filter(|tool| tool.visibility == Visibility::Listed) {
                tool.visibility = Visibility::Searchable;
            }
        }
        if let Some(skills) = &skills {
            for spec in skills.tools().into_iter().filter(|spec| !agent.deny_tools.matches(&spec.name)) {
                let is_flow = || matches!(skills.resolve(&spec.name, &Value::Null), Ok(SkillAction::Flow { .. }));
                let runs_script = !AgentSkills::is_read_only_tool(&spec.name) && !is_flow();
                registry.add(ToolKind::Skill { spec: spec.into(), runs_script }, Visibility::Listed);
            }
        }
        for (builtin, spec) in builtin::useful_to(cluster, agent, searched.as_deref()) {
            if builtin == BuiltinTool::Review {
                registry.add(ToolKind::Builtin(builtin, spec.into()), Visibility::Hidden);
            } else if !agent.deny_tools.matches(&spec.name) {
                registry.add(ToolKind::Builtin(builtin, spec.into()), Visibility::Listed);
            }
        }
        Self { skills, ..registry }
    }

    /// Only the tools of its servers.
    pub fn of_servers(agent: &Agent, catalogues: &ToolLists) -> Self {
        let mut registry = Self { tools: IndexMap::new(), skills: None };
        for tool in catalogues.iter().flat_map(|tools| tools.iter()) {
            if agent.deny_tools.matches(&tool.name) || agent.deny_tools.matches(&tool.spec.name) {
                continue;
            }
            let restores = &*tool.server == WORKSPACE && tool.name == RESTORE;
            let is_listed = may_use(agent, &tool.spec.name, &tool.name) && !restores;
            registry.add(ToolKind::Mcp(tool.clone()), if is_listed { Visibility::Listed } else { Visibility::Hidden });
        }
        registry
    }

    pub fn with_driver_tools(mut self, specs: Vec<ToolSpec>) -> Self {
        for spec in specs {
            self.add(ToolKind::Driver(spec.into()), Visibility::Listed);
        }
        self
    }

    fn add(&mut self, kind: ToolKind, visibility: Visibility) {
        let name = kind.spec().name.clone();
        self.tools.insert(name, RegisteredTool { kind, visibility, commands: None, schema: OnceLock::new() });
    }

    /// The name that agents see for a tool, given its server's own name for it.
    pub fn offered_name(&self, own_name: &str) -> Option<String> {
        let is_named = |tool: &RegisteredTool| matches!(&tool.kind, ToolKind::Mcp(tool) if tool.name == own_name);
        self.tools.iter().find(|(_, tool)| is_named(tool)).map(|(name, _)| name.clone())
    }

    /// For the prompt: what the servers of its tools say about using them.
    pub fn server_instructions(&self) -> String {
        let mut by_server = IndexMap::new();
        for registered in self.tools.values().filter(|tool| tool.visibility != Visibility::Hidden) {
            if let ToolKind::Mcp(tool) = &registered.kind
                && let Some(instructions) = &tool.server_instructions
            {
                by_server.insert(&tool.server, instructions);
            }
        }
        let section = |(server, text)| format!("## What the server {server} says about its tools\n{text}\n\n");
        by_server.into_iter().map(section).collect()
    }

    pub fn get(&self, name: &str) -> Option<&RegisteredTool> {
        self.tools.get(name)
    }

    pub fn allows(&self, name: &str) -> bool {
        self.get(name).is_some_and(|tool| tool.visibility != Visibility::Hidden)
    }

    /// All that the agent may call.
    pub fn allowed(&self) -> impl Iterator<Item = &ToolSpec> {
        self.listed().chain(self.searchable())
    }

    pub fn listed(&self) -> impl Iterator<Item = &ToolSpec> {
        self.within(Visibility::Listed)
    }

    pub fn searchable(&self) -> impl Iterator<Item = &ToolSpec> {
        self.within(Visibility::Searchable)
    }

    fn within(&self, visibility: Visibility) -> impl Iterator<Item = &ToolSpec> {
        self.tools.values().filter(move |tool| tool.visibility == visibility).map(|tool| tool.kind.spec())
    }
}

/// The full names of the bundled tools that the agent may use, if it has that server. No server is started for this.
pub fn bundled_tools_of(agent: &Agent) -> impl Iterator<Item = String> {
    let names = crate::workspace::tool_schemas().map(|(name, _)| name).filter(|name| *name != super::restore_tool());
    names.filter(|name| may_use(agent, name, super::bundled_tool(name).unwrap_or(name)))
}

/// Whether `tools` and `deny_tools` let the agent use a server's tool, which is named with and without its server.
fn may_use(agent: &Agent, full_name: &str, own_name: &str) -> bool {
    let lists = |globs: &crate::config::Globs| globs.matches(full_name) || globs.matches(own_name);
    lists(&agent.tools) && !lists(&agent.deny_tools)
}

/// Refuses a shell line unless each of its commands fits one of the patterns.
fn check_commands(listed: &[String], line: &str) -> Result<(), String> {
    let line = CommandLine::parse(line);
    let patterns: Vec<_> = listed.iter().filter_map(|pattern| CommandPattern::new(pattern).ok()).collect();
    let fits = line.commands.iter().all(|command| patterns.iter().any(|pattern| pattern.matches_strictly(command)));
    let only = format!("this agent may run only these commands: {}", listed.join(", "));
    match line.hazard {
        Some(hazard) => Err(format!("{hazard}, and {only}")),
        None if fits => Ok(()),
        None => Err(only),
    }
}

impl ToolKind {
    pub fn spec(&self) -> &ToolSpec {
        match self {
            Self::Builtin(_, spec) | Self::Skill { spec, .. } | Self::Driver(spec) => spec,
            Self::Mcp(tool) => &tool.spec,
        }
    }

    /// The schema that arguments must fit. A model may have been shown a simpler one.
    pub fn schema(&self) -> &Value {
        if let Self::Mcp(tool) = self { &tool.schema } else { &self.spec().parameters }
    }
}

impl RegisteredTool {
    /// A schema that cannot be compiled checks nothing; its server still does.
    pub fn validate(&self, arguments: &Value) -> Result<(), String> {
        if let (Some(commands), Some(line)) = (&self.commands, arguments["command"].as_str()) {
            check_commands(commands, line)?;
        }
        let compile = || {
            let unchecked =
                |error: &String| tracing::warn!(tool = self.kind.spec().name, error, "its schema is not checked");
            CompiledSchema::try_from(self.kind.schema().clone()).inspect_err(unchecked).ok()
        };
        self.schema.get_or_init(compile).as_ref().map_or(Ok(()), |schema| schema.check(arguments))
    }
}
