//! Holds the tasks of a model that has gone down, or run out of balance, behind one inbox item.

use crate::{
    engine::{Result, budget, context::Context, refuse, task::end},
    protocol::*,
};

pub fn block(cx: &mut Context, id: TaskId, error: &str, transient: bool) {
    let model = cx.state.tasks[&id].prompt.as_ref().map(|prompt| prompt.model.clone()).unwrap_or_default();
    let open = cx.state.outages.values().map(|(outage, _)| outage).find(|outage| outage.model == model).cloned();
    let outage = open.unwrap_or_else(|| Outage {
        id: cx.ids().call.advance(),
        raised: cx.journal.last() + 1,
        at: Time::now(),
        model,
        reason: cx.secrets.redact(error).into(),
        budget: None,
        transient,
    });
    cx.commit_soon();
    cx.emit(id, EventKind::BlockedByOutage { task: id, outage: Box::new(outage) });
}

pub(super) fn resolve(cx: &mut Context, item: CallId, decision: &InboxDecision) -> Result<CommandOutput> {
    if let Some(period) = cx.state.outages[&item].0.budget {
        return budget::resolve(cx, item, period, decision);
    }
    let (Outage { model, reason, transient, .. }, tasks) = cx.state.outages[&item].clone();
    let fate = match decision {
        InboxDecision::Approve { arguments: None } => {
            for task in tasks.iter().copied() {
                cx.emit(task, EventKind::OutageEnded { task });
            }
            "go on"
        }
        InboxDecision::Deny { .. } => {
            // Children go first, since failing a parent would cancel them.
            for task in tasks.iter().rev() {
                if cx.state.tasks[task].is_live() {
                    let outcome = end::TaskOutcome::failed(cx, *task, FailureCode::Model, &reason);
                    let cause = transient.then_some(EndCause::TransientError);
                    end::finish(cx, *task, end::TaskOutcome { cause, ..outcome });
                }
            }
            "have failed"
        }
        _ => {
            return refuse(format!(
                "{item} holds the tasks of the model `{model}`: approve to try again, or deny to fail them"
            ));
        }
    };
    Ok(CommandOutput {
        task: None,
        message: format!("The {} task(s) held for the model `{model}` {fate}.", tasks.len()),
    })
}
