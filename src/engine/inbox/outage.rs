//! Holds tasks behind one inbox item: those of a model that is down or out of balance, or those that a budget stops.

use crate::{
    engine::{Context, Result, period_budgets, refuse, task::end},
    protocol::*,
};

pub fn block(cx: &mut Context, id: TaskId, error: &str, transient: bool) {
    let model = cx.state.tasks[&id].prompt.as_ref().map(|prompt| prompt.model.clone()).unwrap_or_default();
    let reason = cx.secrets.redact(error).into();
    hold(cx, id, model, None, reason, transient);
}

pub fn block_on_budget(cx: &mut Context, id: TaskId, period: BudgetPeriod, reason: &str) {
    hold(cx, id, Text::default(), Some(period), reason.into(), false);
}

/// The task joins the open outage of this model or budget. If there is none, its event raises one.
fn hold(cx: &mut Context, task: TaskId, model: Text, budget: Option<BudgetPeriod>, reason: Text, transient: bool) {
    let open = cx.state.outages.values().find(|(outage, _)| outage.model == model && outage.budget == budget);
    let outage = open.map(|(outage, _)| outage.clone()).unwrap_or_else(|| {
        let (id, raised) = (cx.ids().call.advance(), cx.journal.last() + 1);
        Outage { id, raised, at: Time::now(), model, reason, budget, transient }
    });
    cx.commit_soon();
    cx.emit(task, EventKind::BlockedByOutage { task, outage: Box::new(outage) });
}

pub(super) fn resolve(cx: &mut Context, item: CallId, decision: &InboxDecision) -> Result<String> {
    let (Outage { model, reason, budget, transient, .. }, tasks) = cx.state.outages[&item].clone();
    let (count, held) = (tasks.len(), pluralize(tasks.len(), "task"));
    match decision {
        InboxDecision::Approve { arguments: None } => {
            if let Some(period) = budget {
                period_budgets::renew(cx, period)?;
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
