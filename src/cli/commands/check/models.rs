//! The part of `check` that is about models: the settings that they would refuse, and a short task for each.

use futures_util::future::join_all;
use itertools::Itertools;

use super::CheckResult;
use crate::{
    config::{Agent, Cluster, ExtraBody, ModelConfig, ModelParameters, ProcessRole},
    executor::Executor,
    model::ProbeResult,
    protocol::ToolSpec,
};

/// The agents whose requests may go to a model. A fallback gets an agent's `parameters`, but not its `extra_body`.
fn users(cluster: &Cluster, model: &str) -> Vec<Agent> {
    let mut users = Vec::new();
    for agent in cluster.agents.values().filter(|agent| agent.driver().capabilities().uses_cluster_model()) {
        if agent.model == model {
            users.push(Agent::clone(agent));
        } else if cluster.models.get(&agent.model).is_some_and(|first| first.fallbacks.iter().any(|name| name == model))
        {
            users.push(Agent { extra_body: ExtraBody::default(), ..Agent::clone(agent) });
        }
    }
    users
}

/// What can be said without calling a model.
pub(super) fn settings(cluster: &Cluster) -> Vec<CheckResult> {
    let mut findings = Vec::new();
    for (name, model) in &cluster.models {
        if let Some(known) = &model.known
            && let Some(day) = &known.retires
        {
            let verb = if known.is_retired() { "was retired" } else { "will be retired" };
            let note = format!("model {name}: {} {verb} on {day}", model.name);
            findings.push(CheckResult::Note(note));
        }
        let own = model.refused_settings(&ModelParameters::default(), &ExtraBody::default());
        let (users, mut errors) = (users(cluster, name), Vec::new());
        if users.is_empty() {
            errors.extend(own.iter().map(|cause| format!("model {name}: {cause}")));
        }
        for agent in users {
            for cause in model.refused_settings(&agent.parameters, &agent.extra_body) {
                let user = if own.contains(&cause) { String::new() } else { format!(", for agent {}", agent.name) };
                errors.push(format!("model {name}{user}: {cause}"));
            }
        }
        findings.extend(errors.into_iter().unique().map(CheckResult::Error));
    }
    findings
}

/// Tries each model with the tools and settings of the agents that use it. The servers must have been started.
pub(super) async fn probe(cluster: &Cluster, role: ProcessRole<'_>, executor: &Executor) -> Vec<CheckResult> {
    let names = cluster.models.keys().filter(|name| cluster.needs_setting(role, &["models", name]));
    join_all(names.map(|name| probe_model(cluster, executor, name))).await.into_iter().flatten().collect()
}

async fn probe_model(cluster: &Cluster, executor: &Executor, name: &str) -> Vec<CheckResult> {
    let (models, users) = (&executor.models, distinct_users(cluster, executor, name));
    if cluster.asks_window(name) {
        models.ask_window(name).await;
    }
    let mut trials: Vec<(Option<&Agent>, &[ToolSpec])> =
        users.iter().map(|(agent, tools)| (Some(agent), tools.as_slice())).collect();
    if trials.is_empty() {
        trials.push((None, &[]));
    }
    let mut findings = Vec::new();
    for (agent, tools) in trials {
        let with = agent.map(|agent| format!(" with the tools of {}", agent.name)).unwrap_or_default();
        match models.probe_as(name, agent, tools).await {
            Ok(ProbeResult { latency, calls, .. }) => {
                let results =
                    if calls > 1 { format!("the results of {calls} parallel calls") } else { "its result".into() };
                let milliseconds = latency.as_millis();
                let text = format!("model {name}: made a tool call in {milliseconds} ms{with}, and took {results}");
                findings.push(CheckResult::Ok(text));
            }
            Err(error) => {
                let user = agent.map(|agent| format!(" (tried as agent {})", agent.name)).unwrap_or_default();
                findings.push(CheckResult::Error(error.message + &user));
                return findings;
            }
        }
    }
    if cluster.asks_window(name) {
        // Some servers tell only once the model is loaded.
        models.ask_window(name).await;
    }
    findings.push(window(name, &cluster.models[name]));
    findings
}

fn window(name: &str, model: &ModelConfig) -> CheckResult {
    let text = format!("model {name}: a window of {} tokens", model.window());
    if model.context_window.is_some() {
        CheckResult::Ok(format!("{text}, from `context_window`"))
    } else if model.served_window.tokens().is_some() {
        CheckResult::Ok(format!("{text}, from its server"))
    } else if model.known.is_some() {
        CheckResult::Ok(format!("{text}, from the catalogue"))
    } else {
        CheckResult::Note(format!("{text} is assumed; set `context_window` if that is wrong"))
    }
}

/// The agents that use a model, with their tools, less each whose settings and tools another of them covers.
fn distinct_users(cluster: &Cluster, executor: &Executor, model: &str) -> Vec<(Agent, Vec<ToolSpec>)> {
    let with_tools = |agent: Agent| {
        let tools: Vec<ToolSpec> = executor.known_tools(&agent).listed().cloned().collect();
        (agent, tools)
    };
    let mut all: Vec<_> = users(cluster, model).into_iter().map(with_tools).collect();
    all.sort_by_key(|(_, tools)| std::cmp::Reverse(tools.len()));
    let mut distinct: Vec<(Agent, Vec<ToolSpec>)> = Vec::new();
    for (agent, tools) in all {
        let is_covered = distinct.iter().any(|(other, others)| {
            (&other.parameters, &other.extra_body) == (&agent.parameters, &agent.extra_body)
                && tools.iter().all(|tool| others.iter().any(|known| known.name == tool.name))
        });
        if !is_covered {
            distinct.push((agent, tools));
        }
    }
    distinct
}
