//! Standing rules, and what a change of rules means for the approvals that wait.

use super::{Engine, Result, refuse};
use crate::{
    config::RuleMatcher,
    gate::{denial, unknown_argument},
    protocol::*,
    state::InboxItem,
};

impl Engine {
    pub(super) fn add_rule(&mut self, rule: Rule, run: Option<RunId>) -> Result<String> {
        let matcher = RuleMatcher::new(rule).map_err(EngineError::Invalid)?;
        if let Some(error) = unknown_argument(&matcher, &self.cluster, Some(&self.site.host)) {
            return Err(EngineError::Invalid(error));
        }
        let rule = matcher.rule;
        self.cluster.check_rule(&rule).map_err(|(cause, hint)| EngineError::Invalid(format!("{cause}; {hint}")))?;
        if self.secrets.found_in(rule.to_string().as_bytes()) {
            return refuse("the rule holds a secret");
        }
        let run = run.map(|task| self.recall(task).map(|task| task.run)).transpose()?;
        if let Some(ended) = run.filter(|run| !self.state.runs[run].is_open()) {
            return refuse(format!("the run {ended} has ended"));
        }
        let id = self.state.last_ids.rule.advance();
        let scope = run.map_or_else(|| "saved".into(), |run| format!("for the run {run}"));
        let message = format!("Rule {id}, {scope}: {rule}.");
        self.record(run, EventKind::RuleAdded { id, rule: Box::new(rule) });
        // The operator made it about the tools as they were when they asked.
        let asked = self.state.calls.values().filter_map(|call| Some((call.tool.clone(), call.definition?)));
        for (tool, definition) in asked.collect::<std::collections::BTreeMap<_, _>>() {
            if self.gate.standing_allow_rules(&self.state, run.unwrap_or_default(), &tool).contains(&id) {
                self.record(run, EventKind::RulePinned { id, tool, definition });
            }
        }
        self.review_inbox(|_| true)?;
        Ok(message)
    }

    pub(super) fn remove_rule(&mut self, id: RuleId) -> Result<String> {
        let Some(standing) = self.state.rules.get(&id) else {
            return refuse(format!("there is no rule {id}; `flightdeck rules` lists them"));
        };
        let message = format!("Removed rule {id}: {}.", standing.rule);
        self.record(standing.run, EventKind::RuleRemoved { id });
        Ok(message)
    }

    /// A rule that allows a tool is tied to the first definition of it that it meets, and lapses with that.
    pub(super) fn hold_rules_to(&mut self, call: CallId, definition: Hash) {
        let (task, tool) = (self.state.calls[&call].task, self.state.calls[&call].tool.clone());
        for id in self.gate.standing_allow_rules(&self.state, self.state.tasks[&task].run, &tool) {
            let standing = &self.state.rules[&id];
            match standing.pins.get(&tool) {
                None => self.record(standing.run, EventKind::RulePinned { id, tool: tool.clone(), definition }),
                Some(pinned) if *pinned == definition => {}
                Some(_) => {
                    let lapse = format!(
                        "The standing rule {id} ({}) has lapsed: the definition of {tool} has changed.",
                        standing.rule
                    );
                    self.record(standing.run, EventKind::RuleRemoved { id });
                    self.notice(task, &lapse);
                }
            }
        }
    }

    /// Settles the waiting approvals that a rule now decides.
    pub(super) fn review_inbox(&mut self, wanted: impl Fn(&InboxItem) -> bool) -> Result {
        let waiting = self.state.inbox.values().filter(|item| item.ask.kind == ItemKind::Approval && wanted(item));
        for (id, task, needs_person) in
            waiting.map(|item| (item.id, item.task, item.ask.needs_person)).collect::<Vec<_>>()
        {
            let call = &self.state.calls[&id];
            let arguments = self.journal.json(&call.arguments)?;
            // A path that no worker has resolved can match the wrong rule. The gate judges it before it starts.
            let Ok(seen) = self.inspect(call, &arguments) else { continue };
            let Some(ruling) = self.gate.matching_rule(&self.state, call, &arguments, seen.as_ref()) else { continue };
            // A call that has started before is back because its file changed, and its new diff is still unseen.
            let may_pass = !needs_person && call.started.is_none();
            match ruling.action {
                Action::Deny => self.end_call(id, CallState::Denied, &denial(&ruling.reason)),
                Action::Allow if may_pass => {
                    self.emit(task, EventKind::Approved { call: id, arguments: None, by_person: false })
                }
                Action::Allow | Action::Ask => {}
            }
        }
        Ok(())
    }
}
