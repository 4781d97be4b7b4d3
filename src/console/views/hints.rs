//! Warnings about a live task that may be about to fail.

use crate::console::prelude::*;

/// A model or a tool that has given no sign for this long is called stuck.
const STUCK_AFTER: Duration = Duration::from_secs(60);
/// This is one fewer than the repeats that the engine allows by default.
const LOOP_STEPS: usize = 3;
/// This is a little below the share at which the history is compacted.
const WINDOW_WARNING_SHARE: f64 = 0.7;

/// The most serious hint about a task, as a word and a sentence.
pub fn hint_for(task: &Task, cx: &Context) -> Option<(&'static str, String)> {
    if !task.is_live() {
        return None;
    }
    let step = task.steps.last()?;
    let running = cx.store.get_calls(&task.open.running);
    let mut silences = running.filter_map(|call| {
        Some((&*call.tool, cx.live.progress_of(call).map(|progress| progress.at).or(call.started)?))
    });
    let model = task.awaits_model().then(|| ("its model", cx.live.streamed_at(task).unwrap_or(step.began)));
    let is_stuck = |(_, since): &(&str, Time)| cx.now.since(*since) >= STUCK_AFTER;
    if let Some((what, since)) = silences.find(is_stuck).or(model.filter(is_stuck)) {
        return Some(("stuck", format!("no response from {what} for {}", clock(cx.now.since(since)))));
    }
    let asked =
        |step: &Step| cx.store.get_calls(&step.calls).map(|call| (&call.tool, &call.arguments)).collect::<Vec<_>>();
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
    Some(("window", format!("its conversation fills {} of the model's context window", percent(share))))
}
