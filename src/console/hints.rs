//! What may be going wrong in a live task, before it fails.

use std::time::Duration;

use super::prelude::*;

/// A model or a tool that has given no sign for this long is called stuck.
const STUCK_AFTER: Duration = Duration::from_secs(60);
/// One fewer than the engine allows by default.
const LOOP_STEPS: usize = 3;
/// Somewhat short of where the history is compacted.
const WINDOW_WARNING_SHARE: f64 = 0.7;

/// The gravest hint about a task: a word, and a sentence.
pub fn hint_for(task: &Task, cx: &Context) -> Option<(&'static str, String)> {
    let step = task.steps.last().filter(|_| task.is_live())?;
    let calls = |step: &Step| step.calls.iter().filter_map(|id| cx.state.calls.get(id)).collect::<Vec<_>>();
    let running = task.open.running.iter().filter_map(|id| cx.state.calls.get(id));
    let mut silences = running
        .filter_map(|call| Some((&*call.tool, cx.progress_of(call).map(|progress| progress.at).or(call.started)?)));
    let model = task.awaits_model().then(|| ("its model", cx.streamed_at(task).unwrap_or(step.began)));
    let is_stuck = |(_, since): &(&str, Time)| cx.now.since(*since) >= STUCK_AFTER;
    if let Some((what, since)) = silences.find(is_stuck).or(model.filter(is_stuck)) {
        return Some(("stuck", format!("no sign from {what} for {}", clock(cx.now.since(since)))));
    }
    let asked = |step| calls(step).into_iter().map(|call| (&call.tool, &call.arguments)).collect::<Vec<_>>();
    let taken = &task.steps[..task.steps_taken() as usize];
    if let Some([first, rest @ ..]) = taken.last_chunk::<LOOP_STEPS>()
        && let same @ [(tool, _), ..] = asked(first).as_slice()
        && rest.iter().all(|step| asked(step) == same)
    {
        return Some(("looping", format!("the same call of {tool} {LOOP_STEPS} steps in a row")));
    }
    if let Some(share @ NEAR_LIMIT..) = budget_share(task.usage, cx.budget_of(task)) {
        return Some(("budget", format!("{} of its budget is spent", percent(share))));
    }
    let share = context_share(step).filter(|share| *share >= WINDOW_WARNING_SHARE)?;
    Some(("window", format!("its context is {} of its model's window", percent(share))))
}
