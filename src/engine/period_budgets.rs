//! The daily and monthly budgets over all runs. At a limit, tasks that need a model wait behind one inbox item.

use jiff::tz::TimeZone;

use super::{Context, Result, inbox::outage};
use crate::protocol::*;

/// Holds the task if a budget is used up. True if it did.
pub fn hold_if_spent(cx: &mut Context, id: TaskId) -> Result<bool> {
    for period in [BudgetPeriod::Monthly, BudgetPeriod::Daily] {
        if let Some(reason) = overrun(cx, period)? {
            outage::block_on_budget(cx, id, period, &reason);
            return Ok(true);
        }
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

/// Grants the budget once more, and no more than that, so that work which runs away is stopped again.
pub fn renew(cx: &mut Context, period: BudgetPeriod) -> Result {
    // An item that is left from an earlier period must not add to this period's budget.
    if overrun(cx, period)?.is_some() {
        let start = period.start(Time::now(), &TimeZone::system());
        let spent = cx.journal.usage_since(start)?;
        cx.record(None, EventKind::BudgetRenewed(BudgetRenewal { period, start, spent }));
    }
    Ok(())
}

/// Says how the period's budget is used up, if it is.
fn overrun(cx: &mut Context, period: BudgetPeriod) -> Result<Option<String>> {
    let Some(limit) = cx.cluster.budget.limit(period) else { return Ok(None) };
    let start = period.start(Time::now(), &TimeZone::system());
    let spent = cx.journal.usage_since(start)?;
    let renewal = cx.state.budget_renewals.get(&period).filter(|renewal| renewal.start == start);
    let base = renewal.map(|renewal| renewal.spent).unwrap_or_default();
    let currency = &cx.cluster.currency;
    let when = if period == BudgetPeriod::Daily { "today" } else { "this month" };
    Ok(match (limit.max_cost, limit.max_tokens) {
        (Some(max), _) if spent.cost - base.cost >= max => {
            Some(format!("{currency}{:.2} was spent {when}, and budget.{period}.max_cost is {max}", spent.cost))
        }
        (_, Some(max)) if spent.tokens().saturating_sub(base.tokens()) >= max => {
            Some(format!("{} tokens were used {when}, and budget.{period}.max_tokens is {max}", spent.tokens()))
        }
        _ => None,
    })
}
