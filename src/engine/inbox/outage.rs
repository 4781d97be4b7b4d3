//! Holds tasks behind one inbox item: those of a model that is down or out of balance, or those that a budget stops.

use crate::{
    engine::{Result, budget, context::Context, refuse, task::end},
    protocol::*,
};

pub fn block(cx: &mut Context, id: TaskId, error: &str, transient: bool) {
    let model = cx.state.tasks[&id].prompt.as_ref().map(|prompt| prompt.model.clone()).unwrap_or_default();
    let (open, reason) = (find(cx, |outage| outage.model == model), cx.secrets.redact(error).into());
    let outage = open.unwrap_or_else(|| Outage { model, transient, ..new(cx, reason) });
    hold(cx, id, outage);
}

pub fn block_on_budget(cx: &mut Context, id: TaskId, period: BudgetPeriod, reason: &str) {
    let open = find(cx, |outage| outage.budget == Some(period));
    let outage = open.unwrap_or_else(|| Outage { budget: Some(period), ..new(cx, reason.into()) });
    hold(cx, id, outage);
}

fn find(cx: &Context, is_same: impl Fn(&Outage) -> bool) -> Option<Outage> {
    cx.state.outages.values().map(|(outage, _)| outage).find(|outage| is_same(outage)).cloned()
}

/// An outage that the next event raises.
fn new(cx: &mut Context, reason: Text) -> Outage {
    let (id, raised) = (cx.ids().call.advance(), cx.journal.last() + 1);
    Outage { id, raised, at: Time::now(), model: Text::default(), reason, budget: None, transient: false }
}

fn hold(cx: &mut Context, task: TaskId, outage: Outage) {
    cx.commit_soon();
    cx.emit(task, EventKind::BlockedByOutage { task, outage: Box::new(outage) });
}

pub(super) fn resolve(cx: &mut Context, item: CallId, decision: &InboxDecision) -> Result<String> {
    let (Outage { model, reason, budget, transient, .. }, tasks) = cx.state.outages[&item].clone();
    let (count, held) = (tasks.len(), pluralize(tasks.len(), "task"));
    match decision {
        InboxDecision::Approve { arguments: None } => {
            if let Some(period) = budget {
                budget::renew(cx, period)?;
            }
            for task in tasks {
                cx.emit(task, EventKind::OutageEnded { task });
            }
            Ok(match budget {
                Some(name) => format!("Released {held}. Work is held again when another {name} budget has been used."),
                None => format!("The {count} task(s) held for the model `{model}` go on."),
            })
        }
        InboxDecision::Deny { .. } => {
            let code = if budget.is_some() { FailureCode::Budget } else { FailureCode::Model };
            // Children go first, since failing a parent would cancel them.
            for task in tasks.into_iter().rev() {
                if cx.state.tasks[&task].is_live() {
                    end::fail_with_cause(cx, task, code, &reason, transient.then_some(EndCause::TransientError));
                }
            }
            Ok(match budget {
                Some(name) => format!("Failed {held} that the {name} budget held."),
                None => format!("The {count} task(s) held for the model `{model}` have failed."),
            })
        }
        _ if let Some(name) = budget => {
            refuse(format!("{item} is about the {name} budget: approve to spend it again, or deny to fail its tasks"))
        }
        _ => {
            refuse(format!("{item} holds the tasks of the model `{model}`: approve to try again, or deny to fail them"))
        }
    }
}
