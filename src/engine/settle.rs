//! Settles an inbox item. What each decision means for each kind is in [`InboxDecision`].

use serde_json::Value;

use super::{Engine, Result, refuse};
use crate::{config::CompiledSchema, executor::ToolOutput, gate::sanitize_arguments, protocol::*, state::Call};

impl Engine {
    pub(super) fn settle(
        &mut self,
        id: CallId,
        raised: Seq,
        decision: InboxDecision,
        by_person: bool,
    ) -> Result<CommandOutput> {
        let Some(item) = self.state.inbox.get(&id).cloned() else {
            let by = self.state.calls.get(&id).and_then(|call| call.decided_by.as_ref());
            return refuse(by.map_or_else(
                || format!("{id} is not in the inbox"),
                |actor| format!("{id} was already settled by {actor}"),
            ));
        };
        if item.raised != raised {
            return refuse(format!("{id} has changed since it was shown; look at it again"));
        }
        let refuses_approval = item.ask.kind == ItemKind::Approval && matches!(decision, InboxDecision::Deny { .. });
        if item.ask.needs_person && !by_person && !refuses_approval {
            return refuse(format!("{id} needs a person: {}", item.ask.reason));
        }
        if self.state.outages.contains_key(&id) {
            return self.settle_outage(id, &decision);
        }
        let because = |reason: Option<String>| {
            reason.filter(|text| !text.trim().is_empty()).map(|text| format!(" Reason: {text}")).unwrap_or_default()
        };
        let message = match (item.ask.kind, decision) {
            (ItemKind::Approval | ItemKind::UnknownOutcome, InboxDecision::Approve { arguments }) => {
                let arguments = arguments.map(|edited| self.admit_edit(id, edited)).transpose()?.flatten();
                self.emit(item.task, EventKind::Approved { call: id, arguments, by_person });
                format!("Approved {id}.")
            }
            (ItemKind::Approval, InboxDecision::Deny { reason }) => {
                self.end_call(
                    id,
                    CallState::Denied,
                    &format!("The operator denied this call. It was not run.{}", because(reason)),
                );
                format!("Denied {id}.")
            }
            (ItemKind::UnknownOutcome, InboxDecision::Deny { reason }) => {
                let text = "Its outcome is unknown: it may have taken effect. The operator chose not to run it again.";
                self.end_call(id, CallState::Denied, &format!("{text}{}", because(reason)));
                format!("Going on without {id}.")
            }
            (ItemKind::UnknownOutcome | ItemKind::HeldFailure, InboxDecision::Answer { text }) => {
                self.finish_call(id, ToolOutput::ok(self.secrets.redact(&text)));
                format!("That is now the result of {id}.")
            }
            (ItemKind::Question, InboxDecision::Answer { text }) if let Some(form) = &item.ask.form => {
                self.fill_form(id, form, Some(&text))?
            }
            (ItemKind::Question, InboxDecision::Deny { .. }) if let Some(form) = &item.ask.form => {
                self.fill_form(id, form, None)?
            }
            (ItemKind::Question, InboxDecision::Answer { text }) => {
                self.answer_question(id, Participant::Operator, &text);
                format!("Answered {id}.")
            }
            (ItemKind::Question, InboxDecision::Deny { reason }) => {
                self.end_call(id, CallState::Denied, &format!("The operator declined to answer.{}", because(reason)));
                format!("Declined {id}.")
            }
            (ItemKind::HeldFailure, InboxDecision::Approve { arguments: None }) => {
                return self.fork(&ForkSpec { task: item.task, ..ForkSpec::default() }, &[], false);
            }
            (ItemKind::HeldFailure, InboxDecision::Deny { .. }) => {
                self.deliver(item.task, id);
                format!("The failure of {} goes to its parent.", item.task)
            }
            (ItemKind::HeldFailure, InboxDecision::Approve { .. }) => {
                return refuse(format!("{id} is a held failure, with no arguments to edit"));
            }
            (ItemKind::Approval, InboxDecision::Answer { .. }) => {
                return refuse(format!("{id} waits for approval: approve or deny it"));
            }
            (ItemKind::Question, InboxDecision::Approve { .. }) => {
                return refuse(format!("{id} is a question: answer it, or deny to decline"));
            }
        };
        Ok(CommandOutput { task: None, message })
    }

    /// With no server running, the schema that the model was given.
    fn journalled_schema(&self, call: &Call) -> Option<CompiledSchema> {
        let brief = self.state.tasks[&call.task].step(call.step)?.prompt.as_ref()?;
        let tools: Vec<ToolSpec> = serde_json::from_value(self.journal.json(&brief.tools).ok()?).ok()?;
        tools.into_iter().find(|tool| *tool.name == *call.tool)?.parameters.try_into().ok()
    }

    /// Refuses an edit that could not run, so that the item stays. The gate checks it again when it starts.
    fn admit_edit(&mut self, id: CallId, edited: Value) -> Result<Option<Payload>> {
        let call = &self.state.calls[&id];
        if edited == self.journal.json(&call.arguments)? {
            return Ok(None);
        }
        let admitted = sanitize_arguments(edited.clone(), &self.secrets);
        let invalid = || match self.outfit_for(call) {
            Some(outfit) => outfit.kit.get(&call.tool)?.validate(&edited).err(),
            None => self.journalled_schema(call)?.check(&edited).err(),
        };
        // A worker looks at the edit when the call could start.
        let root = self.state.own_workspace(call.task);
        let (seen, is_seen) = (self.site.inspect(root, &call.tool, &edited), !self.is_out_of_sight(call));
        let fault = admitted.error.or_else(invalid).or_else(|| {
            let ruling = self.gate.matching_rule(&self.state, call, &edited, seen.as_ref());
            let ruling = ruling.filter(|ruling| is_seen && ruling.action == Action::Deny)?;
            Some(format!("it is denied by {}", ruling.reason))
        });
        match fault {
            Some(fault) => refuse(format!("the edit cannot run: {fault}. {id} still waits")),
            None => Ok(Some(self.journal.store(&admitted.arguments))),
        }
    }
}
