//! The limits on a task's steps, time, budget, loops and calls, and what `on_limit` does when one is reached.

use super::{end, summary::summary};
use crate::{
    config::{Agent, Globs, OnLimit},
    engine::{Context, Result},
    protocol::*,
    state::{Call, CallPhase, State, Step, Task},
};

/// A call counts as a repeat if the same one was made within this many steps before it, which catches short cycles too.
const LOOP_MEMORY: usize = 8;
const LAST_STEP: &str = include_str!("../../../assets/prompts/last-step.md");
const LOOPING: &str = include_str!("../../../assets/prompts/looping.md");

/// Checked before each step of a model. True if the task may take it.
pub fn check_step(cx: &mut Context, agent: &Agent, id: TaskId) -> bool {
    let (task, limits) = (&cx.state.tasks[&id], cx.cluster.limits);
    if let Some(spent) = spent(cx, cx.state.runs[&task.run].usage, Some(limits.max_tokens), limits.max_cost, "limits.")
    {
        stop_at_limit(cx, agent, id, FailureCode::Budget, &format!("the run {spent}"));
        return false;
    }
    if task.limit.is_some() {
        return true;
    }
    let repeats = repeated_steps(&cx.state, task, agent.max_repeats);
    let Some((code, reason)) = own_limit_reached(cx, task, agent, repeats) else {
        if repeats > 0 && repeats == agent.max_repeats / 2 && task.pending_messages.is_empty() {
            cx.steer(id, Participant::Engine, LOOPING.trim());
        }
        return true;
    };
    if agent.on_limit != OnLimit::Finish {
        end::fail(cx, id, code, &reason);
        return false;
    }
    cx.emit(id, EventKind::LimitReached { task: id, reason: reason.as_str().into() });
    cx.steer(id, Participant::Engine, &LAST_STEP.trim().replace("{reason}", &reason));
    true
}

fn own_limit_reached(cx: &Context, task: &Task, agent: &Agent, repeats: usize) -> Option<(FailureCode, String)> {
    let own_steps = &task.steps[task.kept_steps()..];
    let was_over_cap = |step: &Step| {
        let mut results = step.calls.iter().filter_map(|call| cx.state.calls[call].output.as_ref());
        !agent.max_calls.is_empty() && results.any(|output| output.is_over_cap)
    };
    let max_steps = agent.max_iterations.get() as usize;
    if own_steps.len() >= max_steps {
        Some((
            FailureCode::StepLimit,
            format!("reached its limit of {} (max_iterations)", pluralize(max_steps, "step")),
        ))
    } else if own_steps.last_chunk::<2>().is_some_and(|steps| steps.iter().all(|step| was_over_cap(step))) {
        Some((FailureCode::CallCap, "keeps calling a tool past its cap (max_calls)".into()))
    } else if let Some(spent) = spent(cx, task.usage, agent.max_tokens, agent.max_cost, "") {
        Some((FailureCode::Budget, spent))
    } else if agent.max_repeats > 0 && repeats >= agent.max_repeats {
        let tool = task.calls().next_back().map(|call| &*cx.state.calls[&call].tool).unwrap_or_default();
        let detail = format!("{repeats} steps in a row repeated earlier calls ({tool}) with the same results");
        Some((FailureCode::Loop, format!("is in a loop: {detail} (max_repeats)")))
    } else {
        None
    }
}

/// Says which budget is used up, if one is. `prefix` goes before the name of its key.
fn spent(cx: &Context, used: Usage, max_tokens: Option<u64>, max_cost: Option<f64>, prefix: &str) -> Option<String> {
    match (max_tokens, max_cost) {
        (Some(max), _) if used.budget_tokens() >= max => {
            Some(format!("has used its {max} tokens ({prefix}max_tokens)"))
        }
        (_, Some(max)) if used.cost >= max => {
            Some(format!("has spent its {max} {} ({prefix}max_cost)", cx.cluster.currency))
        }
        _ => None,
    }
}

/// How many of the latest steps, up to `max`, learnt nothing new.
fn repeated_steps(state: &State, task: &Task, max: usize) -> usize {
    let steps = &task.steps[task.kept_steps()..];
    let is_same = |a: &Call, b: &Call| {
        let results = a.output.as_ref().zip(b.output.as_ref());
        a.tool == b.tool
            && a.arguments == b.arguments
            && results.is_some_and(|(a, b)| state.whole_result(a) == state.whole_result(b))
    };
    let is_repeat = |index: &usize| {
        let earlier = || steps[index.saturating_sub(LOOP_MEMORY)..*index].iter().flat_map(|step| &step.calls);
        let was_made = |call: &CallId| earlier().any(|other| is_same(&state.calls[call], &state.calls[other]));
        !steps[*index].is_answer() && steps[*index].calls.iter().all(was_made)
    };
    (0..steps.len()).rev().take(max).take_while(is_repeat).count()
}

/// Why a call must not run, if its tool has been called as often as the agent may. `is_asking` picks the calls that
/// are on their way to the inbox.
pub fn check_call_cap(state: &State, call: &Call, agent: &Agent, is_asking: impl Fn(CallId) -> bool) -> Option<String> {
    if call.undoes.is_some() {
        return None;
    }
    let task = &state.tasks[&call.task];
    let counts = |other: &Call| {
        let is_asked = matches!(other.phase, CallPhase::AwaitingApproval | CallPhase::Unknown) || is_asking(other.id);
        other.id != call.id && (other.started.is_some() || other.approval.is_some() || is_asked)
    };
    for (glob, cap) in &agent.max_calls {
        let Some(tools) = Globs::one(glob).ok().filter(|tools| tools.matches(&call.tool)) else { continue };
        let others = task.steps[task.kept_steps()..].iter().flat_map(|step| state.get_calls(&step.calls));
        if others.filter(|other| tools.matches(&other.tool) && counts(other)).count() >= *cap {
            return Some(format!(
                "Not run: this task has made all the calls that `max_calls` allows it of `{glob}` ({cap}). Go on without."
            ));
        }
    }
    None
}

pub fn time_out(cx: &mut Context, agent: &Agent, id: TaskId) {
    if cx.state.tasks[&id].is_live() {
        let reason =
            format!("timed out after {} s of working time (timeout_seconds)", agent.timeout_seconds.0.as_secs_f64());
        stop_at_limit(cx, agent, id, FailureCode::TimeLimit, &reason);
    }
}

/// Ends a task as `on_limit` says, at a limit that leaves no room for a last step.
pub fn stop_at_limit(cx: &mut Context, agent: &Agent, id: TaskId, code: FailureCode, reason: &str) {
    if agent.on_limit != OnLimit::Finish {
        return end::fail(cx, id, code, reason);
    }
    cx.emit(id, EventKind::LimitReached { task: id, reason: reason.into() });
    // An error here is a damaged journal, which has stopped everything already.
    let _ = finish_early(cx, id);
}

/// Completes a task that has reached a limit, with its last answer or else what it has done.
pub fn finish_early(cx: &mut Context, id: TaskId) -> Result {
    let task = &cx.state.tasks[&id];
    let so_far = match task.steps.last().filter(|step| step.is_answer()).and_then(|step| step.reply.as_ref()) {
        Some(answer) => cx.journal.text(&answer.text)?.to_string(),
        None => summary(cx, id).unwrap_or_default(),
    };
    let result = format!("{so_far}\n\n[Warning: unfinished; it {}.]", task.limit.as_deref().unwrap_or_default());
    let result = cx.store_redacted(result.trim_start());
    end::complete(cx, id, result);
    Ok(())
}
