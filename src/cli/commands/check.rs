//! `check`: tries everything that the cluster file names, and says how to fix each error.

mod models;

use std::collections::BTreeSet;

use futures_util::future::join_all;

use super::*;
use crate::{
    config::{Cluster, Globs, ProcessRole, WORKSPACE, suggest},
    executor::Executor,
    fleet::NatsBus,
    gate::{ToolRegistry, unknown_argument},
    journal::{JournalReader, StateFolder},
    mcp::McpHost,
    protocol::{Action, Rule},
    secrets::Secrets,
    skills::{SkillDirs, SkillLibrary},
};

const MANY_TOOLS: usize = 40;

#[derive(clap::Args)]
pub struct CheckArgs {
    /// Check only the files: start no server and call no model
    #[arg(long)]
    offline: bool,
    /// Check what a worker on this machine needs, in place of what the engine does
    #[arg(long)]
    worker: bool,
    /// With --worker: only for this agent; may be repeated
    #[arg(long = "agent", value_name = "AGENT", requires = "worker")]
    agents: Vec<String>,
}

enum CheckResult {
    Ok(String),
    Note(String),
    Error(String),
}

impl CheckArgs {
    pub async fn execute(self, global: &GlobalArgs) -> CliResult {
        let secrets = Secrets::default();
        let role = if self.worker { ProcessRole::Worker(&self.agents) } else { ProcessRole::Engine };
        let cluster = if self.offline {
            global.load_untrusted(role, &secrets)?
        } else {
            trust::ask(global)?;
            global.load_cluster_for(role, &secrets)?
        };
        let folder = global.state_folder()?;
        let mut findings = vec![CheckResult::Ok(format!(
            "{}: {} agent(s), entry {}",
            global.cluster_file().display(),
            cluster.agents.len(),
            cluster.entry
        ))];
        findings.extend(check_journal(&folder));
        let library = SkillLibrary::scan(cluster.clone().into(), SkillDirs::for_user());
        findings.extend(cluster.warnings.iter().cloned().map(CheckResult::Note).chain(check_skills(&library)));
        findings.extend(check_prompts(&cluster));
        findings.extend(check_copies(&cluster));
        findings.extend(models::settings(&cluster));
        if self.offline {
            findings.extend(check_server_entries(&cluster, role));
            findings.extend(rule_arguments(&cluster, None));
        } else {
            let executor = Executor::new(cluster.clone().into(), &folder, &secrets);
            findings.extend(check_servers(&cluster, role, &library, &executor.host).await);
            findings.extend(models::probe(&cluster, role, &executor).await);
            if !self.worker {
                findings.extend(check_external_agents(&cluster, &executor, &secrets).await);
                findings.extend(check_remote_agents(&cluster).await);
            }
            executor.shutdown().await;
            findings.extend(check_fleet(&cluster, role).await);
        }
        for finding in &findings {
            let (label, text) = match finding {
                CheckResult::Ok(text) => ("ok", text),
                CheckResult::Note(text) => ("note", text),
                CheckResult::Error(text) => ("FAULT", text),
            };
            output::println(&format!("{label:6}{}", secrets.redact(text)))?;
        }
        Ok(if has_error(&findings) { CliExit::Failed } else { CliExit::Done })
    }
}

fn has_error(findings: &[CheckResult]) -> bool {
    findings.iter().any(|finding| matches!(finding, CheckResult::Error(_)))
}

fn check_journal(folder: &StateFolder) -> Option<CheckResult> {
    let path = folder.journal();
    if !path.exists() {
        return None;
    }
    Some(match JournalReader::open(&path).and_then(|reader| reader.verify()) {
        Ok(()) => CheckResult::Ok(format!("journal {}", path.display())),
        Err(error) => CheckResult::Error(error.to_string()),
    })
}

/// What is weaker about private copies on this system.
fn check_copies(cluster: &Cluster) -> Vec<CheckResult> {
    use crate::sandbox::{NetworkAccess, can_confine, check_sandbox, confines_signals, supports_mount_masks};

    if !cluster.agents.values().any(|agent| agent.is_isolated()) {
        return Vec::new();
    }
    let mut notes = Vec::new();
    if let Err(cause) = check_sandbox(&NetworkAccess::None) {
        notes.push(format!("commands cannot be confined here, so none runs unasked in a copy: {cause}"));
    } else if !supports_mount_masks() {
        notes.extend(crate::system::FULL_COPY_NOTES.iter().map(|note| note.to_string()));
    }
    if can_confine() && !confines_signals() {
        notes.push("before Linux 6.12, a command that runs unasked can signal your other processes".into());
    }
    let notes = notes.into_iter().map(|note| CheckResult::Note(format!("private copies: {note}")));
    notes.chain(crate::workspace::copies::CopyStore::requested_mechanism().err().map(CheckResult::Error)).collect()
}

/// The commands, and what is left out of the memory files.
fn check_prompts(cluster: &Cluster) -> Vec<CheckResult> {
    let mut findings = Vec::new();
    for (name, command) in &cluster.commands {
        let hint = command.argument_hint.as_ref().map(|hint| format!(" {hint}")).unwrap_or_default();
        let description = command.description.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
        findings
            .push(CheckResult::Ok(crate::protocol::summary_line(&format!("command /{name}{hint}{description}"), 200)));
    }
    let (mut lists, mut left_out) = (BTreeSet::new(), BTreeSet::new());
    for agent in cluster.agents.values().filter(|agent| agent.memory.is_some() && lists.insert(&agent.memory)) {
        left_out.extend(crate::config::read_memory(cluster, agent, |_| false).1);
    }
    findings.extend(left_out.into_iter().map(CheckResult::Note));
    findings
}

/// What can be said of the servers without starting them.
fn check_server_entries(cluster: &Cluster, role: ProcessRole<'_>) -> Vec<CheckResult> {
    let mut findings = Vec::new();
    for (name, server) in cluster.servers.iter().filter(|(name, _)| cluster.needs_setting(role, &["mcp_servers", name]))
    {
        if let Some(why) = server.import_error.as_deref().or(server.disabled.then_some("its entry says so")) {
            let disabled = format!("the server `{name}` is disabled: {why}");
            findings.push(match cluster.agents.values().find(|agent| agent.mcp_servers.contains(name)) {
                Some(agent) => CheckResult::Error(format!("agent {} needs `{name}`, but {disabled}", agent.name)),
                None => CheckResult::Note(disabled),
            });
        }
        findings.extend(server.warnings.iter().map(|warning| CheckResult::Note(format!("server {name}: {warning}"))));
    }
    findings
}

fn check_skills(library: &SkillLibrary) -> impl Iterator<Item = CheckResult> {
    let findings = library.check_cluster();
    findings.into_iter().map(|one| if one.broken { CheckResult::Error(one.text) } else { CheckResult::Note(one.text) })
}

async fn check_remote_agents(cluster: &Cluster) -> Vec<CheckResult> {
    let probe = async |(name, remote)| match crate::a2a::RemotePeer::connect(remote).await {
        Ok(peer) => {
            let (version, at) = (peer.card.version, crate::outbound::display_url(&peer.card.endpoint));
            CheckResult::Ok(format!("remote agent {name}: `{}` speaks A2A {version} at {at}", peer.card.name))
        }
        Err(error) => CheckResult::Error(format!("remote agent {name}: {error}")),
    };
    join_all(cluster.agents.iter().filter_map(|(name, agent)| Some((name, agent.a2a.as_ref()?))).map(probe)).await
}

async fn check_external_agents(cluster: &Cluster, executor: &Executor, secrets: &Secrets) -> Vec<CheckResult> {
    let mut findings = Vec::new();
    for (name, agent) in cluster.agents.iter().filter(|(_, agent)| agent.acp.is_some()) {
        let found = match executor.workspace.clone() {
            Some(workspace) => crate::drivers::acp::probe(agent, workspace, secrets.clone()).await,
            None => Err("the workspace cannot be opened".into()),
        };
        findings.push(match found {
            Ok(text) => CheckResult::Ok(format!("external agent {name}: {text}")),
            Err(error) => CheckResult::Error(format!("external agent {name}: {error}")),
        });
    }
    findings
}

async fn check_fleet(cluster: &Cluster, role: ProcessRole<'_>) -> Option<CheckResult> {
    let config = cluster.fleet.as_ref()?;
    let reached = async {
        let bus = NatsBus::connect(config).await.map_err(|error| error.to_string())?;
        bus.prepare().await?;
        Ok::<_, String>(bus.raise_replicas().await)
    };
    Some(match reached.await {
        // A cluster that is listed with fewer than three servers may have no more.
        Ok(Some(short)) if config.urls().count() < 3 => CheckResult::Note(format!("fleet: {short}")),
        Ok(Some(short)) => CheckResult::Error(format!("fleet: {short}")),
        Ok(None) if matches!(role, ProcessRole::Worker(_)) => {
            CheckResult::Ok(format!("fleet: JetStream at {}", config.url))
        }
        Ok(None) => CheckResult::Ok(format!(
            "fleet: JetStream at {}; `check --worker` tries the models and servers of {}",
            config.url,
            config.agents.join(", ")
        )),
        Err(error) => CheckResult::Error(format!("fleet: {error}")),
    })
}

async fn check_servers(
    cluster: &Cluster,
    role: ProcessRole<'_>,
    library: &SkillLibrary,
    host: &McpHost,
) -> Vec<CheckResult> {
    let is_needed = |name: &&str| match *name {
        WORKSPACE => cluster.workspace.is_dir(),
        _ => cluster.needs_setting(role, &["mcp_servers", name]),
    };
    let names: Vec<&str> = cluster.server_names().filter(is_needed).collect();
    let is_used = |name: &str| cluster.agents.values().any(|agent| agent.mcp_servers.iter().any(|own| own == name));
    let start = async |name: &&str| match host.tools(name).await {
        Ok(tools) => CheckResult::Ok(format!(
            "server {name}: {} tool(s), {} read-only",
            tools.len(),
            tools.iter().filter(|tool| tool.read_only).count()
        )),
        Err(error) if cluster.servers.get(*name).is_some_and(|server| server.disabled) && !is_used(name) => {
            CheckResult::Note(error)
        }
        Err(error) => CheckResult::Error(error),
    };
    let mut findings = join_all(names.iter().map(start)).await;
    for status in host.status() {
        let unused = cluster.servers.get(&status.name).is_some_and(|server| !server.disabled) && !is_used(&status.name);
        let notes =
            status.warnings.iter().map(String::as_str).chain(unused.then_some("no agent lists it under `mcp_servers`"));
        findings.extend(notes.map(|note| CheckResult::Note(format!("server {}: {note}", status.name))));
    }
    if !cluster.servers.is_empty() {
        findings.push(CheckResult::Note(
            "only `workspace` is confined; other servers can do all that you can, including reach the state folder"
                .into(),
        ));
    }
    // Names can be checked only against every server's list.
    if names.len() == cluster.server_names().count() && !has_error(&findings) {
        findings.extend(check_tool_names(cluster, host, library));
    }
    findings.extend(rule_arguments(cluster, Some(host)));
    findings
}

fn rule_arguments(cluster: &Cluster, host: Option<&McpHost>) -> Vec<CheckResult> {
    let errors = cluster.policy.iter().filter_map(|matcher| unknown_argument(matcher, cluster, host));
    errors.map(CheckResult::Error).collect()
}

/// Finds tool patterns that match no tool, because a misspelt rule guards nothing.
fn check_tool_names(cluster: &Cluster, host: &McpHost, library: &SkillLibrary) -> Vec<CheckResult> {
    let (mut findings, mut all) = (Vec::new(), BTreeSet::new());
    for (name, agent) in &cluster.agents {
        let tool_lists = agent.mcp_servers.iter().filter_map(|server| host.known_tools(server)).collect();
        let registry = ToolRegistry::new(cluster, agent, &tool_lists, Some(library.for_agent(agent)));
        let own: Vec<String> = registry.allowed().map(|spec| spec.name.clone()).collect();
        let effect = if registry.searchable().next().is_some() {
            "so it must search for them (max_tools)"
        } else {
            "and models choose worse among so many"
        };
        if own.len() > MANY_TOOLS.min(agent.max_tools) && agent.flow.is_none() {
            let note = format!("agent {name} has {} tools, {effect}; narrow them with `tools`", own.len());
            findings.push(CheckResult::Note(note));
        }
        let served: Vec<&String> =
            tool_lists.iter().flat_map(|tools| tools.iter()).flat_map(|tool| [&tool.spec.name, &tool.name]).collect();
        for pattern in
            agent.tools.patterns().iter().filter(|pattern| !served.is_empty() && !matches_any(pattern, &served))
        {
            let error =
                format!("agent {name}: `{pattern}` under `tools` matches no tool; {}", suggest(pattern, &served));
            findings.push(CheckResult::Error(error));
        }
        for (node, call) in agent.flow.iter().flat_map(|flow| flow.calls()) {
            if !own.contains(&call.tool) {
                let error = format!("node `{node}` calls `{}`, which is not one of its tools", call.tool);
                findings.push(CheckResult::Error(format!("agent {name}: {error}; {}", suggest(&call.tool, &own))));
            }
        }
        if agent.acp.is_some() {
            all.extend(crate::drivers::acp::call_names());
        }
        all.extend(own);
        all.extend(tool_lists.iter().flat_map(|tools| tools.iter()).map(|tool| tool.spec.name.clone()));
    }
    let all: Vec<&String> = all.iter().collect();
    let bare: Vec<&str> = all.iter().filter_map(|name| Some(name.split_once("__")?.1)).collect();
    let is_bare = |rule: &Rule| rule.action != Action::Allow && matches_any(&rule.tool, &bare);
    let rules = cluster.policy.iter().map(|matcher| &matcher.rule).filter(|rule| !is_bare(rule));
    for rule in rules.filter(|rule| !matches_any(&rule.tool, &all)) {
        let text = format!("a policy rule names `{}`, which no agent has; {}", rule.tool, suggest(&rule.tool, &all));
        // A server that is in use has no tool of this exact name, so the rule is misspelt.
        let is_misspelt = !rule.tool.contains(['*', '?', '[', '{'])
            && rule.tool.split_once("__").is_some_and(|(server, _)| matches_any(&format!("{server}__*"), &all));
        let is_error = is_misspelt && rule.action != Action::Allow;
        findings.push(if is_error { CheckResult::Error(text) } else { CheckResult::Note(text) });
    }
    let undo = cluster.undo.iter().flat_map(|(tool, call)| [tool, &call.tool]);
    for tool in undo.filter(|tool| !matches_any(tool, &all)) {
        findings.push(CheckResult::Note(format!("`undo` names `{tool}`, which no agent has; {}", suggest(tool, &all))));
    }
    findings
}

fn matches_any(pattern: &str, names: &[impl AsRef<str>]) -> bool {
    Globs::one(pattern).is_ok_and(|glob| names.iter().any(|name| glob.matches(name.as_ref())))
}
