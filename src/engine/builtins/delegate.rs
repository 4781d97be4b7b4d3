//! `task`, `subtask` and `review`: give work to another agent, and act on work already given.

use serde::Deserialize;

use super::{
    BuiltinResult,
    question::{answer_question, question_for_parent, relayed_question},
};
use crate::{
    config::Agent,
    engine::{
        Context,
        history::fork::fork_for,
        refuse,
        task::{
            create, end,
            propagate::{has_escalated, notify_parent, waiting_call},
            summary::status_line,
        },
    },
    protocol::*,
    state::{State, Task},
};

#[derive(Deserialize)]
pub struct Delegation {
    agent: String,
    description: String,
    input: Option<serde_json::Value>,
    #[serde(default)]
    background: bool,
}

#[derive(Deserialize)]
pub struct SubtaskRequest {
    /// A task's id, or the name of an agent for the latest task that it was given.
    id: String,
    action: SubtaskAction,
    #[serde(default)]
    text: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum SubtaskAction {
    Check,
    Wait,
    Message,
    Cancel,
}

pub fn task(cx: &mut Context, parent: &Agent, call: CallId, delegation: Delegation) -> BuiltinResult {
    let child = create::start_child(cx, parent, call, &delegation.agent, &delegation.description, delegation.input)?;
    Ok(delegation.background.then(|| format!("Started {child}. It is canceled if you finish first.")))
}

/// A review may go one level deeper than other work, or the deepest tasks could never pass theirs.
pub fn review(cx: &mut Context, call: CallId, review: Delegation) -> BuiltinResult {
    let reviewer = cx.agent(&review.agent)?;
    let parent = cx.state.calls[&call].task;
    let new = create::new_task(cx, &reviewer, &review.description, Some(parent));
    create::create_child(cx, call, new);
    Ok(None)
}

pub fn subtask(cx: &mut Context, call: CallId, SubtaskRequest { id, action, text }: SubtaskRequest) -> BuiltinResult {
    let parent = cx.state.calls[&call].task;
    let Some(child) = id.parse().ok().or_else(|| latest_child_on(&cx.state, parent, &id)) else {
        return refuse(format!("Not run: you did not start {id}. Give a task's id, such as t12, or its agent's name."));
    };
    let child = cx.state.latest_fork(child);
    let is_own = |task: &&Task| task.parent.is_some_and(|own| cx.state.latest_fork(own) == parent);
    let Some(task) = cx.state.tasks.get(&child).filter(is_own) else {
        return refuse(format!("Not run: you did not start {id}."));
    };
    match action {
        SubtaskAction::Check => Ok(Some(status_line(&cx.state, child))),
        SubtaskAction::Wait => wait_for(cx, call, child),
        SubtaskAction::Message if has_escalated(cx, task) && waiting_call(&cx.state, task).is_none() => {
            resume_child(cx, call, child, None, &text)
        }
        SubtaskAction::Message if text.trim().is_empty() && (task.is_live() || can_continue(&cx.state, task)) => {
            refuse("Not run: a message needs `text`.")
        }
        SubtaskAction::Message if can_continue(&cx.state, task) => {
            let last = task.steps_taken();
            resume_child(cx, call, child, Some(last), &text)
        }
        SubtaskAction::Message | SubtaskAction::Cancel if !task.is_live() => {
            refuse(format!("Not run. {}", status_line(&cx.state, child)))
        }
        SubtaskAction::Cancel => {
            end::cancel(cx, child, "its parent canceled it");
            Ok(Some(format!("Canceled {child}.")))
        }
        SubtaskAction::Message if let Some(question) = question_for_parent(&cx.state, child) => {
            answer_question(cx, question, Participant::Task(parent), &text);
            wait_for(cx, call, child)
        }
        SubtaskAction::Message if task.driver.capabilities().takes_messages => {
            cx.steer(child, Participant::Task(parent), &text);
            Ok(Some(format!("{child} will see it before its next step.")))
        }
        SubtaskAction::Message => {
            refuse(format!("Not run: no model of ours drives {child}, and it has asked you nothing."))
        }
    }
}

fn latest_child_on(state: &State, parent: TaskId, agent: &str) -> Option<TaskId> {
    let mut children = state.tasks[&parent].calls().filter_map(|call| state.calls[&call].child);
    children.rfind(|child| &*state.tasks[child].agent == agent)
}

fn can_continue(state: &State, task: &Task) -> bool {
    task.state() == TaskState::Completed
        && task.driver.capabilities().takes_messages
        && waiting_call(state, task).is_none()
}

/// Has a child that has ended go on, as a fork whose result this call takes. It keeps the steps up to `at`.
fn resume_child(cx: &mut Context, call: CallId, child: TaskId, at: Option<u32>, note: &str) -> BuiltinResult {
    let parent = cx.state.calls[&call].task;
    create::check_room_for_child(cx, parent)?;
    let takes_note = !note.trim().is_empty() && cx.state.tasks[&child].driver.capabilities().takes_messages;
    let spec = ForkSpec { task: child, at, note: takes_note.then(|| note.into()), ..ForkSpec::default() };
    cx.emit(parent, EventKind::Delegated { call, child });
    fork_for(cx, Participant::Task(parent), &spec, &[], false)?;
    Ok(None)
}

fn wait_for(cx: &mut Context, call: CallId, child: TaskId) -> BuiltinResult {
    if let Some(question) = question_for_parent(&cx.state, child) {
        return relayed_question(cx, question).map(Some);
    }
    if let Some(other) = waiting_call(&cx.state, &cx.state.tasks[&child]) {
        return refuse(format!("Not run: your call {other} already waits for {child}."));
    }
    cx.emit(cx.state.calls[&call].task, EventKind::Delegated { call, child });
    if !cx.state.tasks[&child].is_live() {
        notify_parent(cx, child);
    }
    Ok(None)
}
