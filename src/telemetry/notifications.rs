//! What a webhook can be told besides alerts: a waiting inbox item, a run's end, and a budget that is mostly spent.

use serde_json::json;

use super::webhook::Notification;
use crate::{
    config::{Cluster, WebhookTopic},
    journal::DiskSpace,
    protocol::*,
    state::{InboxItem, Run, State},
};

const BUDGET_PERCENT: f64 = 80.0;
/// The limit on each piece of outside text.
const MAX_QUOTE_BYTES: usize = 300;

/// It names the tool, and never its arguments.
pub fn item_waiting(state: &State, item: &InboxItem) -> Notification {
    let InboxItem { id, run, task, ask, .. } = item;
    let (agent, tool) = (state.name_of(Participant::Task(*task)), state.calls.get(id).map(|call| &*call.tool));
    let what = match (ask.kind, tool) {
        (ItemKind::Approval | ItemKind::UnknownOutcome, Some(tool)) => summary_line(tool, MAX_QUOTE_BYTES),
        _ => summary_line(&ask.reason, MAX_QUOTE_BYTES),
    };
    Notification {
        topic: WebhookTopic::Inbox,
        text: format!("{task} {agent} needs you: {id} ({}) {what}", ask.kind),
        fields: json!({"run": run, "task": task, "agent": agent, "item": id, "kind": ask.kind, "tool": tool}),
    }
}

pub fn reminder(state: &State, item: &InboxItem, deadline: Time) -> Notification {
    let mut notification = item_waiting(state, item);
    let when = deadline.timestamp().strftime("%Y-%m-%d %H:%M:%S UTC");
    notification.text = format!("Reminder: {} (it will be denied at {when})", notification.text);
    notification.fields["reminder"] = true.into();
    notification.fields["deadline"] = deadline.timestamp().to_string().into();
    notification
}

pub fn disk_low(disk: DiskSpace) -> Notification {
    let fields = json!({"rule": "disk", "state": "firing"});
    Notification { topic: WebhookTopic::Alert, text: disk.warning(), fields }
}

pub fn run_ended(state: &State, run: &Run) -> Option<Notification> {
    let (head, seconds) = (state.run_summary(run), run.ended?.since(run.began).as_secs_f64());
    let root = &state.tasks[&run.root];
    let error = root.end.as_ref()?.error.as_ref().map(|error| summary_line(error, MAX_QUOTE_BYTES));
    // A single call has its arguments for a prompt, and its error may quote them.
    let (title, error) = match root.driver {
        DriverKind::Direct => (
            root.calls().next().map_or("a call".into(), |call| summary_line(&state.calls[&call].tool, MAX_QUOTE_BYTES)),
            None,
        ),
        DriverKind::Model | DriverKind::Flow | DriverKind::Remote | DriverKind::External | DriverKind::Undo => {
            (head.title, error)
        }
    };
    let mut text = format!("Run {} of {} {} after {seconds:.1} s: {title}", run.id, head.agent, head.state);
    text.extend(error.iter().map(|error| format!(" ({error})")));
    let fields = json!({
        "run": run.id, "trace": run.trace, "agent": head.agent, "state": head.state, "error": error,
        "seconds": seconds, "tokens": run.usage.tokens(), "cost": run.usage.cost,
    });
    Some(Notification { topic: WebhookTopic::RunEnd, text, fields })
}

/// The budgets whose mark this event's spending has passed.
pub fn budgets(state: &State, event: &Event, cluster: &Cluster) -> Vec<Notification> {
    let Some((task, spent)) = state.spending(event) else { return Vec::new() };
    let (run, limits, agent) = (&state.runs[&task.run], cluster.limits, cluster.agents.get(&*task.agent));
    let tokens =
        |used: Usage, max: Option<u64>| Some((used.budget_tokens() as f64, spent.budget_tokens() as f64, max? as f64));
    let cost = |used: Usage, max: Option<f64>| Some((used.cost, spent.cost, max?));
    let budgets = [
        ("limits.max_tokens", None, tokens(run.usage, Some(limits.max_tokens))),
        ("limits.max_cost", None, cost(run.usage, limits.max_cost)),
        ("max_tokens", Some(task.id), tokens(task.usage, agent.and_then(|agent| agent.max_tokens))),
        ("max_cost", Some(task.id), cost(task.usage, agent.and_then(|agent| agent.max_cost))),
    ];
    let mut passed = Vec::new();
    for (budget, own, figures) in budgets {
        let Some((used, just_now, limit)) = figures else { continue };
        let threshold = limit * BUDGET_PERCENT / 100.0;
        if used >= threshold && used - just_now < threshold {
            let who = own.map_or_else(|| format!("Run {}", run.id), |id| format!("{id} {}", task.agent));
            let text = format!("{who} has used {:.0}% of its budget ({budget}: {limit}).", used / limit * 100.0);
            let fields = json!({"run": run.id, "task": own, "budget": budget, "used": used, "limit": limit});
            passed.push(Notification { topic: WebhookTopic::Budget, text, fields });
        }
    }
    passed
}
