//! The daily and monthly budgets over all runs. At a limit, tasks that need a model wait behind one inbox item.

use jiff::tz::TimeZone;

use super::{Result, context::Context, refuse, task::end};
use crate::protocol::*;

/// Holds the task if a budget is used up. True if it did.
pub fn hold_if_spent(cx: &mut Context, id: TaskId) -> Result<bool> {
    for period in [BudgetPeriod::Monthly, BudgetPeriod::Daily] {
        let Some(reason) = overrun(cx, period)? else { continue };
        let open = cx.state.outages.values().map(|(outage, _)| outage).find(|outage| outage.budget == Some(period));
        let outage = open.cloned().unwrap_or_else(|| Outage {
            id: cx.ids().call.advance(),
            raised: cx.journal.last() + 1,
            at: Time::now(),
            model: Text::default(),
            reason: reason.into(),
            budget: Some(period),
            transient: false,
        });
        cx.commit_soon();
        cx.emit(id, EventKind::BlockedByOutage { task: id, outage: Box::new(outage) });
        return Ok(true);
    }
    Ok(false)
}

pub fn holds_tasks(cx: &Context) -> bool {
    cx.state.outages.values().any(|(outage, _)| outage.budget.is_some())
}

/// Lets the held tasks of the runs that are driven go on, if a new period has begun or the limit was raised.
pub fn release_if_free(cx: &mut Context, drives: impl Fn(RunId) -> bool) {
    let held: Vec<_> = cx.state.outages.values().filter_map(|(outage, _)| Some((outage.id, outage.budget?))).collect();
    for (item, period) in held {
        if !matches!(overrun(cx, period), Ok(None)) {
            continue;
        }
        for task in cx.state.outages[&item].1.clone() {
            if drives(cx.state.tasks[&task].run) {
                cx.emit(task, EventKind::OutageEnded { task });
            }
        }
    }
}

/// Approving grants the budget once more, so that work which runs away is stopped again.
pub fn resolve(
    cx: &mut Context,
    item: CallId,
    period: BudgetPeriod,
    decision: &InboxDecision,
) -> Result<CommandOutput> {
    let (Outage { reason, .. }, tasks) = cx.state.outages[&item].clone();
    let (name, held) = (period.name(), pluralize(tasks.len(), "task"));
    let message = match decision {
        InboxDecision::Approve { arguments: None } => {
            // An item that is left from an earlier period must not add to this period's budget.
            if overrun(cx, period)?.is_some() {
                let start = period.start(Time::now(), &TimeZone::system());
                let spent = cx.journal.usage_since(start)?;
                cx.record(None, EventKind::BudgetRenewed(BudgetRenewal { period, start, spent }));
            }
            for task in tasks {
                cx.emit(task, EventKind::OutageEnded { task });
            }
            format!("Released {held}. Work is held again when another {name} budget has been used.")
        }
        InboxDecision::Deny { .. } => {
            // Children go first, since failing a parent would cancel them.
            for task in tasks.iter().rev() {
                if cx.state.tasks[task].is_live() {
                    end::fail(cx, *task, FailureCode::Budget, &reason);
                }
            }
            format!("Failed {held} that the {name} budget held.")
        }
        _ => {
            return refuse(format!(
                "{item} is about the {name} budget: approve to spend it again, or deny to fail its tasks"
            ));
        }
    };
    Ok(CommandOutput { task: None, message })
}

/// Says how the period's budget is used up, if it is.
fn overrun(cx: &mut Context, period: BudgetPeriod) -> Result<Option<String>> {
    let Some(limit) = cx.cluster.budget.limit(period) else { return Ok(None) };
    let start = period.start(Time::now(), &TimeZone::system());
    let spent = cx.journal.usage_since(start)?;
    let renewal = cx.state.budget_renewals.get(&period).filter(|renewal| renewal.start == start);
    let base = renewal.map(|renewal| renewal.spent).unwrap_or_default();
    let (key, currency) = (period.name(), &cx.cluster.currency);
    let when = if period == BudgetPeriod::Daily { "today" } else { "this month" };
    Ok(match (limit.max_cost, limit.max_tokens) {
        (Some(max), _) if spent.cost - base.cost >= max => {
            Some(format!("{currency}{:.2} was spent {when}, and budget.{key}.max_cost is {max}", spent.cost))
        }
        (_, Some(max)) if spent.tokens().saturating_sub(base.tokens()) >= max => {
            Some(format!("{} tokens were used {when}, and budget.{key}.max_tokens is {max}", spent.tokens()))
        }
        _ => None,
    })
}
