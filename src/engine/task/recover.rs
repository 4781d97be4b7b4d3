//! Settles what a task had in flight when the engine stopped or its host was lost. No write is repeated without a person.

use crate::{
    engine::{Backends, Context, call::Dispatcher, inbox},
    protocol::*,
    shell::SHELL_TOOL,
    state::{Call, PendingMessage},
};

pub const RESTARTED: &str =
    "Flightdeck was restarted, which ended your background commands. Start again any that you need.";
pub const MOVED: &str =
    "Your task has moved to another worker, without your background commands. Start again any that you need.";

/// Gives up what a task has under way, because of `cause`. Its reads and its model's request are made again.
pub fn interrupt(cx: &mut Context, dispatcher: &mut Dispatcher, backends: &mut Backends, id: TaskId, cause: &str) {
    for call in cx.state.tasks[&id].open.questions.clone() {
        dispatcher.abort(backends, call);
        // A read can wait with its server's question, since it can be made again.
        if cx.state.calls[&call].writes && cx.state.inbox.get(&call).is_some_and(|item| item.ask.form.is_some()) {
            inbox::raise_unknown(cx, call, &format!("{cause} while its server waited for an answer"));
        }
    }
    let task = &cx.state.tasks[&id];
    let was_working = task.is_live() && (!task.open.running.is_empty() || task.awaits_model());
    for call in task.open.running.clone() {
        dispatcher.abort(backends, call);
        let (task, running) = (&cx.state.tasks[&id], &cx.state.calls[&call]);
        // `apply_changes` keeps a record of its own, so running it again cannot apply anything twice.
        if !backends.drivers.get(task.driver).can_recover(task, running) && running.changes.is_none() {
            inbox::raise_unknown(cx, call, &format!("{cause} while it was running"));
        }
    }
    if was_working {
        cx.emit(id, EventKind::Interrupted { task: id });
    }
}

/// Background commands end with their process. A model that has started one since it was last told so is told again.
pub fn report_ended_jobs(cx: &mut Context, id: TaskId, text: &str) {
    let task = &cx.state.tasks[&id];
    let was_told =
        |messages: &[PendingMessage]| messages.iter().any(|message| message.notice == Some(TaskNotice::JobsEnded));
    if !task.is_live() || !task.driver.capabilities().takes_messages || was_told(&task.pending_messages) {
        return;
    }
    let starts_job = |call: &Call| {
        &*call.tool == SHELL_TOOL
            && call.succeeded()
            && cx.journal.json(&call.arguments).is_ok_and(|arguments| arguments["background"] == true)
    };
    let last_told = task.steps.iter().rposition(|step| was_told(&step.messages)).unwrap_or(0);
    if task.steps[last_told..].iter().flat_map(|step| &step.calls).any(|call| starts_job(&cx.state.calls[call])) {
        let (text, notice) = (cx.journal.store(text), Some(TaskNotice::JobsEnded));
        let (from, to) = (Participant::Engine, Participant::Task(id));
        cx.emit(id, EventKind::MessageSent { task: id, message: MessageKind::Steer, from, to, text, notice });
    }
}
