//! Resolves an inbox item. What each decision means for each kind of item is in [`InboxDecision`].

use serde_json::Value;

use super::{Inbox, outage, release_held_failure};
use crate::{
    engine::{
        Context, Result,
        builtins::answer_question,
        call::results::{end_call, finish_call},
        history::fork,
        refuse,
        task::{copies::completion, propagate},
    },
    executor::ToolOutput,
    gate::sanitize_arguments,
    protocol::*,
    state::{Call, InboxItem},
};

pub struct Resolution {
    pub item: CallId,
    /// The event that raised the item as it was shown.
    pub raised: Seq,
    pub decision: InboxDecision,
    pub by_person: bool,
    /// Whether the item's call is still with its server.
    pub is_in_flight: bool,
}

/// Says why a call could not run with edited arguments, if that is known.
pub type EditCheck<'a> = &'a mut dyn FnMut(&Context, &Call, &Value) -> Option<String>;

impl Inbox {
    pub fn resolve(
        &mut self,
        cx: &mut Context,
        resolution: Resolution,
        check_edit: EditCheck,
    ) -> Result<CommandOutput> {
        let item = current_item(cx, &resolution)?;
        let Resolution { item: id, decision, by_person, is_in_flight, .. } = resolution;
        let agent = cx.state.tasks[&item.task].agent.clone();
        let action = cx.state.requested_action(&item, |text| summary_line(text, 200));
        let message = match (item.ask.kind, decision) {
            (_, decision) if cx.state.outages.contains_key(&id) => outage::resolve(cx, id, &decision)?,
            (ItemKind::HeldFailure, decision) => return resolve_held_failure(cx, &item, decision),
            (ItemKind::Approval | ItemKind::UnknownOutcome, InboxDecision::Approve { arguments }) => {
                // A review comes back if the last choice could not be carried out. With no new choice, all is applied.
                let call = &cx.state.calls[&id];
                let is_review = call.changes.is_some() && call.undoes.is_none() && item.ask.kind == ItemKind::Approval;
                let message = match arguments {
                    Some(_) if is_review => format!("Approved {id}: the changes of {agent} that you chose"),
                    Some(_) => format!("Approved {id} with your arguments: {agent} may call {}", call.tool),
                    None => format!("Approved {id}: {agent} may {action}"),
                };
                let arguments = arguments.or_else(|| is_review.then(|| serde_json::json!({})));
                let arguments = arguments.map(|edited| store_edit(cx, id, edited, check_edit)).transpose()?.flatten();
                cx.emit(item.task, EventKind::Approved { call: id, arguments, by_person });
                message
            }
            (ItemKind::Approval, InboxDecision::Deny { reason }) => {
                deny(cx, id, "The operator denied this call. It was not run.", reason);
                format!("Denied {id}: {agent} may not {action}")
            }
            (ItemKind::Approval, InboxDecision::Answer { text })
                if cx.state.calls[&id].changes.is_some() && completion::can_send_back(&cx.state.tasks[&item.task]) =>
            {
                let text = format!(
                    "The operator sent your changes back. Revise them, then give your whole result again.\n\n{text}"
                );
                completion::send_back(cx, id, CallState::Denied, Participant::Operator, &text);
                format!("Sent the changes back to {}.", item.task)
            }
            (ItemKind::Approval, InboxDecision::Answer { .. }) => {
                return refuse(format!("{id} waits for approval: approve or deny it"));
            }
            (ItemKind::UnknownOutcome, InboxDecision::Deny { reason }) => {
                let text = "Its outcome is unknown: it may have taken effect. The operator chose not to run it again.";
                deny(cx, id, text, reason);
                format!("Going on without {id}.")
            }
            (ItemKind::UnknownOutcome, InboxDecision::Answer { text }) => supply_result(cx, id, &text),
            (ItemKind::Question, InboxDecision::Answer { text }) if let Some(form) = &item.ask.form => {
                self.answer_form(cx, id, form, Some(&text), is_in_flight)?
            }
            (ItemKind::Question, InboxDecision::Deny { .. }) if let Some(form) = &item.ask.form => {
                self.answer_form(cx, id, form, None, is_in_flight)?
            }
            (ItemKind::Question, InboxDecision::Answer { text }) => {
                answer_question(cx, id, Participant::Operator, &text);
                format!("Answered {id}.")
            }
            (ItemKind::Question, InboxDecision::Deny { reason }) => {
                deny(cx, id, "The operator declined to answer.", reason);
                format!("Declined {id}.")
            }
            (ItemKind::Question, InboxDecision::Approve { .. }) => {
                return refuse(format!("{id} is a question: answer it, or deny to decline"));
            }
        };
        Ok(CommandOutput { task: None, message })
    }
}

/// The item, if it is still as it was shown and this decision may settle it.
fn current_item(cx: &Context, resolution: &Resolution) -> Result<InboxItem> {
    let id = resolution.item;
    let Some(item) = cx.state.inbox.get(&id) else {
        return match cx.state.calls.get(&id).and_then(|call| call.decided_by.as_ref()) {
            Some(actor) => refuse(format!("{id} was already settled by {actor}")),
            None => refuse(format!("{id} is not in the inbox")),
        };
    };
    if item.raised != resolution.raised {
        return refuse(format!("{id} has changed since it was shown; look at it again"));
    }
    let denies_approval =
        item.ask.kind == ItemKind::Approval && matches!(resolution.decision, InboxDecision::Deny { .. });
    if item.ask.needs_person && !resolution.by_person && !denies_approval {
        return refuse(format!("{id} needs a person: {}", item.ask.reason));
    }
    Ok(item.clone())
}

fn resolve_held_failure(cx: &mut Context, item: &InboxItem, decision: InboxDecision) -> Result<CommandOutput> {
    let (id, task) = (item.id, item.task);
    let has_call = cx.state.calls.contains_key(&id);
    let message = match decision {
        InboxDecision::Approve { arguments: None } => {
            return fork::fork(cx, &ForkSpec { task, ..ForkSpec::default() }, &[], false);
        }
        InboxDecision::Approve { .. } => return refuse(format!("{id} is a held failure, with no arguments to edit")),
        InboxDecision::Answer { text } if has_call => supply_result(cx, id, &text),
        InboxDecision::Answer { .. } => {
            return refuse(format!(
                "no call waits for the result of {task}: approve {id} to retry it, or deny to accept its failure"
            ));
        }
        InboxDecision::Deny { .. } if has_call => {
            propagate::complete_delegation(cx, task, id);
            format!("The failure of {task} goes to its parent.")
        }
        InboxDecision::Deny { .. } => {
            release_held_failure(cx, task);
            propagate::notify_parent_of_background_task(cx, task);
            format!("{task} stays failed.")
        }
    };
    Ok(CommandOutput { task: None, message })
}

fn deny(cx: &mut Context, call: CallId, text: &str, reason: Option<String>) {
    let reason = reason.filter(|reason| !reason.trim().is_empty()).map(|reason| format!(" Reason: {reason}"));
    end_call(cx, call, CallState::Denied, &format!("{text}{}", reason.unwrap_or_default()));
}

fn supply_result(cx: &mut Context, call: CallId, text: &str) -> String {
    let text = cx.secrets.redact(text);
    finish_call(cx, call, ToolOutput::ok(text));
    format!("That is now the result of {call}.")
}

/// `None` if nothing was changed. An edit that could not run is refused, so that the item stays.
fn store_edit(cx: &mut Context, id: CallId, edited: Value, check_edit: EditCheck) -> Result<Option<Payload>> {
    let call = &cx.state.calls[&id];
    if edited == cx.journal.json(&call.arguments)? {
        return Ok(None);
    }
    let sanitized = sanitize_arguments(edited.clone(), &cx.secrets);
    match sanitized.error.or_else(|| check_edit(cx, call, &edited)) {
        Some(error) => refuse(format!("the edit cannot run: {error}. {id} still waits")),
        None => Ok(Some(cx.journal.store(&sanitized.arguments))),
    }
}
