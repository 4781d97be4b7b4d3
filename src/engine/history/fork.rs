//! Carries a fork's plan out, in one commit: the old tasks end, and the new ones take their places.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    fork_plan::{PlannedFork, confirmed_plan},
    undo,
};
use crate::{
    engine::{
        Context, Result, inbox,
        task::{
            create::create_task,
            end::{TaskOutcome, end_subtree},
            propagate::notify_parent,
            summary::summary,
        },
    },
    protocol::*,
    state::{CallPhase, State},
};

const UNKNOWN_RESULT: &str = "Its outcome is unknown: it may have taken effect. The operator has been asked.";

/// With `undo`, the writes that the fork drops are taken back before it starts.
pub fn fork(cx: &mut Context, spec: &ForkSpec, confirmed: &[CallId], undo: bool) -> Result<CommandOutput> {
    let note = spec.note.clone().map(|note| cx.cluster.expand_command(note)).transpose();
    let spec = ForkSpec { note: note.map_err(EngineError::Invalid)?, ..spec.clone() };
    fork_for(cx, Participant::Operator, &spec, confirmed, undo)
}

/// Like [`fork`], with the note as a message from `sender`.
pub fn fork_for(
    cx: &mut Context,
    sender: Participant,
    spec: &ForkSpec,
    confirmed: &[CallId],
    undo: bool,
) -> Result<CommandOutput> {
    let plan = confirmed_plan(cx, spec, confirmed)?;
    let first = &plan.forks[0];
    let first_description = description_for(cx, first, spec)?;
    // Ending a task closes its delegations, so those that the forks take over are noted first.
    let open_delegations = |fork: &PlannedFork| -> Vec<(CallId, TaskId)> {
        let open = fork.kept_calls(&cx.state).filter(|call| call.phase == CallPhase::Delegated);
        open.filter_map(|call| Some((call.id, call.child?))).collect()
    };
    let delegations: Vec<_> = plan.forks.iter().map(open_delegations).collect();
    for fork in &plan.forks {
        if cx.state.tasks[&fork.replaces].is_live() {
            let outcome =
                TaskOutcome { cause: Some(EndCause::Forked), ..TaskOutcome::canceled("a fork took its place") };
            end_subtree(cx, fork.replaces, outcome, &fork.adopts);
        }
        inbox::release_held_failure(cx, fork.replaces);
    }
    let dropped = undo::writes_among(cx, plan.dropped_writes.iter().map(|write| write.call));
    let after = if undo { undo::start_undo(cx, first.replaces, &dropped, false) } else { None };
    let ask_again: BTreeSet<Text> = plan.dropped_writes.iter().map(|write| write.tool.clone()).collect();

    // They are made from the top down, so that each fork's parent exists before it does.
    let mut waiting_call = plan.waiting_call.map(|(task, call)| reopen_call(cx, task, call));
    let mut task = TaskId::default();
    for (planned, delegations) in plan.forks.iter().zip(delegations).rev() {
        let mut fork = fork_record(&cx.state, planned, &ask_again);
        let mut description = cx.state.tasks[&planned.source].description.clone();
        if planned.source == spec.task {
            description = first_description.clone();
            fork.model = spec.model.as_deref().map(Text::from).or(fork.model);
            for (call, text) in &spec.results {
                fork.corrections.insert(*call, Correction { text: cx.store_redacted(text), failed: false });
            }
        }
        task = cx.ids().task.advance();
        let replaced = &cx.state.tasks[&planned.replaces];
        let (run, parent) = (replaced.run, replaced.parent.map(|parent| cx.state.latest_fork(parent)));
        let skill = if planned.carries_steps { cx.state.tasks[&planned.source].skill.clone() } else { None };
        let new = NewTask::new(task, parent, planned.agent.name.clone(), planned.driver, description);
        create_task(cx, run, NewTask { fork: Some(fork), after, skill, ..new });
        if let Some(call) = waiting_call {
            cx.emit(task, EventKind::Delegated { call, child: task });
        }
        for (old, child) in delegations {
            let call = reopen_call(cx, task, old);
            cx.emit(task, EventKind::Delegated { call, child });
            if !cx.state.tasks[&child].is_live() {
                notify_parent(cx, child);
            }
        }
        waiting_call = planned.call.map(|call| reopen_call(cx, task, call));
        undo::report_undone_writes(cx, task);
    }
    if let Some(note) = &spec.note
        && first.driver.capabilities().takes_messages
    {
        cx.steer(task, sender, note);
    }
    let (replaced, agent) = (first.replaces, &first.agent.name);
    let mut message = match first.keep.len() {
        _ if cx.state.is_follow_up(&cx.state.tasks[&task]) => format!("Sent to {agent}."),
        0 => format!("{agent} starts again as {task}, which replaces {replaced}."),
        kept => format!("{agent} goes on as {task}, which replaces {replaced} and keeps {}.", pluralize(kept, "step")),
    };
    if plan.forks.len() > 1 {
        message += &format!(" {} above it will run again to use its result.", pluralize(plan.forks.len() - 1, "task"));
    }
    Ok(CommandOutput { task: Some(task), message })
}

fn fork_record(state: &State, planned: &PlannedFork, ask_again: &BTreeSet<Text>) -> Fork {
    let source = &state.tasks[&planned.source];
    let earlier = source.fork.as_deref();
    let mut corrections = BTreeMap::new();
    for call in planned.kept_calls(state) {
        if let Some(correction) = earlier.and_then(|fork| fork.corrections.get(&call.id)) {
            corrections.insert(call.id, correction.clone());
        } else if call.output.is_none() {
            corrections.insert(call.id, Correction { text: Payload::Inline(UNKNOWN_RESULT.into()), failed: true });
        }
    }
    let mut ask_again = ask_again.clone();
    ask_again.extend(state.tasks[&planned.replaces].fork.iter().flat_map(|fork| fork.ask_again.clone()));
    Fork {
        from: planned.source,
        replaces: planned.replaces,
        keep: planned.keep.clone(),
        adopts: planned.adopts.clone(),
        model: if planned.agent.name == source.agent { earlier.and_then(|fork| fork.model.clone()) } else { None },
        corrections,
        ask_again: ask_again.into_iter().collect(),
    }
}

/// If no steps carry over, the new agent is told what was done, unless it is a flow. A note that cannot be a message
/// goes in the description too.
fn description_for(cx: &mut Context, planned: &PlannedFork, spec: &ForkSpec) -> Result<Payload> {
    let source = &cx.state.tasks[&planned.source];
    let mut additions = Vec::new();
    if !planned.carries_steps
        && planned.agent.flow.is_none()
        && let Some(summary) = summary(cx, planned.source)
    {
        additions.push(format!("{} began this task. What it did:\n{summary}", source.agent));
    }
    if !planned.driver.capabilities().takes_messages {
        additions.extend(spec.note.clone());
    }
    if additions.is_empty() {
        return Ok(source.description.clone());
    }
    let description = format!("{}\n\n{}", cx.journal.text(&source.description)?, additions.join("\n\n"));
    Ok(cx.store_redacted(&description))
}

/// A call of `task` that can take a result in place of `old`: itself if it still waits, and otherwise a copy.
fn reopen_call(cx: &mut Context, task: TaskId, old: CallId) -> CallId {
    if cx.state.calls[&old].phase == CallPhase::Delegated {
        return old;
    }
    let new = cx.ids().call.advance();
    cx.emit(task, EventKind::CallReplaced { task, old, new });
    new
}
