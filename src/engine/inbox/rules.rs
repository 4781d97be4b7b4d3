//! Adds, saves and removes standing rules, and applies a change of rules to the approvals that wait.

use std::collections::BTreeMap;

use crate::{
    config::RuleMatcher,
    engine::{Backends, Context, Result, call::results::end_call, refuse},
    gate::{Gate, denial, unknown_argument},
    protocol::*,
    state::InboxItem,
};

/// With no `run`, the rule is saved for every run.
pub fn add_rule(cx: &mut Context, backends: &mut Backends, rule: Rule, run: Option<RunId>) -> Result<String> {
    let matcher = RuleMatcher::new(rule).map_err(EngineError::Invalid)?;
    if let Some(error) = unknown_argument(&matcher, &cx.cluster, Some(&backends.executor.host)) {
        return Err(EngineError::Invalid(error));
    }
    let rule = matcher.rule;
    cx.cluster.check_rule(&rule).map_err(|(cause, hint)| EngineError::Invalid(format!("{cause}; {hint}")))?;
    if cx.secrets.found_in(rule.to_string().as_bytes()) {
        return refuse("the rule holds a secret");
    }
    let run = run.map(|task| cx.load_task(task).map(|task| task.run)).transpose()?;
    if let Some(ended) = run.filter(|run| !cx.state.runs[run].is_open()) {
        return refuse(format!("the run {ended} has ended"));
    }
    let id = cx.ids().rule.advance();
    let scope = run.map_or_else(|| "saved".into(), |run| format!("for the run {run}"));
    let message = format!("Rule {id}, {scope}: {rule}.");
    cx.record(run, EventKind::RuleAdded { id, rule: Box::new(rule) });
    // The operator made the rule about the tools as they were defined when their calls asked.
    let asked: BTreeMap<Text, Hash> =
        cx.state.calls.values().filter_map(|call| Some((call.tool.clone(), call.definition?))).collect();
    for (tool, definition) in asked {
        if backends.gate.standing_allow_rules(&cx.state, run.unwrap_or_default(), &tool).contains(&id) {
            cx.record(run, EventKind::RulePinned { id, tool, definition });
        }
    }
    apply_rules(cx, backends, |_| true)?;
    Ok(message)
}

pub fn remove_rule(cx: &mut Context, id: RuleId) -> Result<String> {
    let Some(standing) = cx.state.rules.get(&id) else {
        return refuse(format!("there is no rule {id}; `flightdeck rules` lists them"));
    };
    let message = format!("Removed rule {id}: {}.", standing.rule);
    cx.record(standing.run, EventKind::RuleRemoved { id });
    Ok(message)
}

/// A rule that allows a tool is tied to the first definition of it that it meets, and lapses when that changes.
pub fn pin_rules(cx: &mut Context, gate: &mut Gate, call: CallId, definition: Hash) {
    let (task, tool) = (cx.state.calls[&call].task, cx.state.calls[&call].tool.clone());
    for id in gate.standing_allow_rules(&cx.state, cx.state.tasks[&task].run, &tool) {
        let standing = &cx.state.rules[&id];
        match standing.pins.get(&tool) {
            None => cx.record(standing.run, EventKind::RulePinned { id, tool: tool.clone(), definition }),
            Some(pinned) if *pinned == definition => {}
            Some(_) => {
                let rule = &standing.rule;
                let text = format!("The standing rule {id} ({rule}) has lapsed: the definition of {tool} has changed.");
                cx.record(standing.run, EventKind::RuleRemoved { id });
                cx.warn(task, &text);
            }
        }
    }
}

/// Settles those of the chosen approvals that a rule now decides.
pub fn apply_rules(cx: &mut Context, backends: &mut Backends, is_chosen: impl Fn(&InboxItem) -> bool) -> Result {
    let chosen: Vec<CallId> = cx.state.inbox.values().filter(|item| is_chosen(item)).map(|item| item.id).collect();
    chosen.into_iter().try_for_each(|id| apply_rules_to(cx, backends, id))
}

pub fn apply_rules_to(cx: &mut Context, backends: &mut Backends, id: CallId) -> Result {
    let Some(item) = cx.state.inbox.get(&id).filter(|item| item.ask.kind == ItemKind::Approval) else { return Ok(()) };
    let call = &cx.state.calls[&id];
    let arguments = cx.journal.json(&call.arguments)?;
    // A path that its host has not resolved can match the wrong rule. The gate judges the call before it starts.
    let Ok(inspection) = backends.inspect(cx, call, &arguments) else { return Ok(()) };
    let Some(rule) = backends.gate.matching_rule(&cx.state, call, &arguments, inspection.as_ref()) else {
        return Ok(());
    };
    // A call that has started before is back because its file changed, and nobody has seen its new diff.
    let may_pass = !item.ask.needs_person && call.started.is_none();
    match rule.action {
        Action::Deny => end_call(cx, id, CallState::Denied, &denial(&rule.reason)),
        Action::Allow if may_pass => {
            cx.emit(item.task, EventKind::Approved { call: id, arguments: None, by_person: false })
        }
        Action::Allow | Action::Ask => {}
    }
    Ok(())
}
