//! Judges the calls of past runs by today's policy. It starts the servers to learn their tools, and makes no call.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde::Serialize;
use serde_json::Value;

use crate::{
    client::Client,
    config::Cluster,
    executor::Executor,
    gate::{Gate, GateDecision, Preflight, ToolRegistry, bundled_tool, tool_lists},
    journal::{JournalReader, StateFolder},
    protocol::*,
    secrets::Secrets,
    state::{Call, State},
    workspace::Workspace,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Ruling {
    Allowed,
    Asked,
    Denied,
}

#[derive(Serialize)]
pub struct ChangedCall {
    pub call: CallId,
    pub agent: Text,
    pub tool: Text,
    pub arguments: Value,
    pub was: Ruling,
    pub now: Ruling,
    pub reason: String,
}

#[derive(Default, Serialize)]
pub struct PolicyReport {
    pub runs: usize,
    /// How many calls would now be allowed, asked and denied.
    pub allowed: usize,
    pub asked: usize,
    pub denied: usize,
    pub changed: Vec<ChangedCall>,
}

pub struct PolicyCheck {
    cluster: Arc<Cluster>,
    executor: Executor,
    gate: Gate,
    tools: HashMap<Text, ToolRegistry>,
    report: PolicyReport,
}

impl PolicyCheck {
    pub fn new(cluster: Cluster, folder: &StateFolder, secrets: &Secrets) -> Self {
        let cluster = Arc::new(cluster);
        let (executor, gate) = (Executor::new(cluster.clone(), folder, secrets), Gate::new(cluster.clone()));
        Self { cluster, executor, gate, tools: HashMap::new(), report: PolicyReport::default() }
    }

    pub async fn finish(self) -> PolicyReport {
        self.executor.shutdown().await;
        self.report
    }

    /// Each call is judged in the state that its run had then, with today's saved rules. `client` reads the same journal.
    pub async fn check_journal(&mut self, reader: &JournalReader, client: &Client) -> EngineResult<()> {
        let mut saved = State::default();
        reader.fold(EventScope::Cluster, &mut saved)?;
        let mut last = RunId::default();
        while let Some((run, _)) = reader.run_after(last)? {
            let (mut state, mut judged) = (State { rules: saved.rules.clone(), ..State::default() }, HashSet::new());
            for page in reader.pages(EventScope::Run(run), Seq::MAX) {
                for event in page? {
                    if let Some((call, was)) = ruling_in(&state, &event.kind)
                        && judged.insert(call.id)
                    {
                        self.check_call(&state, call, client.json(&call.arguments).await?, was).await?;
                    }
                    state.apply(&event)?;
                }
            }
            self.report.runs += 1;
            last = run;
        }
        Ok(())
    }

    async fn check_call(&mut self, state: &State, call: &Call, arguments: Value, was: Ruling) -> EngineResult<()> {
        let (now, reason) = self.judge_call(state, call, &arguments).await?;
        match now {
            Ruling::Allowed => self.report.allowed += 1,
            Ruling::Asked => self.report.asked += 1,
            Ruling::Denied => self.report.denied += 1,
        }
        if now != was {
            let (agent, tool) = (state.tasks[&call.task].agent.clone(), call.tool.clone());
            self.report.changed.push(ChangedCall { call: call.id, agent, tool, arguments, was, now, reason });
        }
        Ok(())
    }

    async fn judge_call(&mut self, state: &State, call: &Call, arguments: &Value) -> EngineResult<(Ruling, String)> {
        if let Some(changes) = &call.changes {
            return Ok(ruling_of(self.gate.authorize_changes(state, call, changes), String::new()));
        }
        let name = &state.tasks[&call.task].agent;
        let Some(agent) = self.cluster.agents.get(&**name) else {
            return Ok((Ruling::Denied, "its agent is no longer in the cluster".into()));
        };
        if call.external.is_some() {
            let inspect = |(workspace, tool): (&Workspace, &str)| workspace.inspect_external(tool, arguments);
            let inspection = self.executor.workspace.as_ref().zip(bundled_tool(&call.tool)).map(inspect);
            return Ok(ruling_of(
                self.gate.authorize_external(state, call, agent, arguments, inspection),
                String::new(),
            ));
        }
        if !self.tools.contains_key(name) {
            let lists = tool_lists(&self.executor.host, agent).await.map_err(EngineError::Refused)?;
            let tools = ToolRegistry::new(&self.cluster, agent, &lists, self.executor.skill_offer(agent));
            self.tools.insert(name.clone(), tools);
        }
        let inspection = self.executor.inspect(None, &call.tool, arguments);
        let rule = self.gate.matching_rule(state, call, arguments, inspection.as_ref());
        let preflight = Preflight { inspection, script_guard: self.executor.script_guard() };
        let decision = self.gate.authorize(state, call, arguments, &self.tools[name], preflight);
        Ok(ruling_of(decision, rule.map_or("it needs no rule".into(), |rule| rule.reason)))
    }
}

fn ruling_of<T>(decision: GateDecision<T>, why_allowed: String) -> (Ruling, String) {
    match decision {
        GateDecision::Refuse(_, reason) => (Ruling::Denied, reason),
        GateDecision::Ask { reason, .. } => (Ruling::Asked, reason),
        GateDecision::Run(_) => (Ruling::Allowed, why_allowed),
    }
}

/// The call that this event shows to have passed the gate, waited at it or been denied by it.
///
/// It leaves out the calls that no agent's tools cover: undos, calls by hand or through the gateway, and what an outside
/// agent is sent or does.
fn ruling_in<'a>(state: &'a State, event: &EventKind) -> Option<(&'a Call, Ruling)> {
    let (id, ruling) = match event {
        EventKind::InboxItemRaised { id, ask, .. } if ask.kind == ItemKind::Approval => (id, Ruling::Asked),
        EventKind::CallEnded { call, state: CallState::Denied, .. } => (call, Ruling::Denied),
        EventKind::CallStarted { call, .. } | EventKind::Delegated { call, .. } => (call, Ruling::Allowed),
        _ => return None,
    };
    let call = state.calls.get(id)?;
    let driver = state.tasks[&call.task].driver.capabilities();
    // A call of `apply_changes` first starts in order to find its changes, and the gate judges it after that.
    let is_covered =
        if call.applies_changes() { call.changes.is_some() } else { driver.is_agents_own && !driver.is_external };
    (is_covered && call.undoes.is_none() && call.external != Some(ExternalCall::Observed)).then_some((call, ruling))
}
