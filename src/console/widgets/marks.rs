//! How a state is shown: by a shape and a word as well as a colour.

use crate::console::prelude::*;

pub struct StatusMark {
    pub shape: &'static str,
    pub tone: Tone,
    pub word: String,
}

impl StatusMark {
    fn new((shape, tone): (&'static str, Tone), word: impl ToString) -> Self {
        Self { shape, tone, word: word.to_string() }
    }

    pub fn span(&self) -> Span<'static> {
        self.tone.on(format!("{} {}", self.shape, self.word))
    }
}

const WORKING: (&str, Tone) = ("●", Tone::Working);
const QUEUED: (&str, Tone) = ("○", Tone::Dim);
const NEEDS_YOU: (&str, Tone) = ("◆", Tone::Attention);
const PAUSED: (&str, Tone) = ("‖", Tone::Paused);
const DONE: (&str, Tone) = ("✓", Tone::Good);
const FAILED: (&str, Tone) = ("✕", Tone::Bad);
const CANCELED: (&str, Tone) = ("■", Tone::Dim);

pub fn state_mark(state: TaskState) -> (&'static str, Tone) {
    match state {
        TaskState::Submitted => QUEUED,
        TaskState::Working => WORKING,
        TaskState::InputRequired | TaskState::AuthRequired => NEEDS_YOU,
        TaskState::Completed => DONE,
        TaskState::Failed | TaskState::Rejected => FAILED,
        TaskState::Canceled => CANCELED,
    }
}

/// What a live task waits on, or how an ended one ended.
pub fn task_mark(task: &Task, state: &State) -> StatusMark {
    let held = task.call.and_then(|call| state.inbox.get(&call)).is_some_and(|item| item.task == task.id);
    match task.waiting_on() {
        _ if held => StatusMark::new((FAILED.0, Tone::Attention), "held"),
        _ if !task.is_live() => StatusMark::new(state_mark(task.state()), task.state()),
        Some(WaitingOn::Operator) => StatusMark::new(NEEDS_YOU, "needs you"),
        _ if task.is_pausing() => StatusMark::new((WORKING.0, Tone::Paused), "pausing"),
        Some(WaitingOn::Pause) => StatusMark::new(PAUSED, "paused"),
        Some(WaitingOn::Queue) if task.awaits_worker => StatusMark::new(QUEUED, "worker"),
        Some(WaitingOn::Queue) => StatusMark::new(QUEUED, "queue"),
        Some(WaitingOn::Model) if task.steps.last().is_some_and(|step| !step.retries.is_empty()) => {
            StatusMark::new((WORKING.0, Tone::Bad), "retrying")
        }
        Some(WaitingOn::Children) => StatusMark::new(WORKING, "waiting"),
        Some(other) => StatusMark::new(WORKING, other),
        None => StatusMark::new(QUEUED, "parent"),
    }
}

pub fn call_mark(call: &Call, state: &State) -> StatusMark {
    let look = match call.state() {
        _ if state.inbox.contains_key(&call.id) => NEEDS_YOU,
        CallState::Waiting => QUEUED,
        CallState::Running => WORKING,
        CallState::Ok => DONE,
        CallState::Error => FAILED,
        CallState::Denied => ("⊘", Tone::Bad),
        CallState::Canceled => CANCELED,
        CallState::Unknown => ("?", Tone::Bad),
    };
    StatusMark::new(look, state.call_status(call))
}

/// The word for a message in a list.
pub fn message_label(message: &Message, state: &State) -> String {
    match (message.kind, state.tasks.get(&message.task)) {
        (MessageKind::Steer, _) => "message".into(),
        (MessageKind::Task, Some(task)) if state.is_follow_up(task) => "reopen".into(),
        (MessageKind::Task, Some(task)) if task.fork.is_some() => "retry".into(),
        (kind, _) => kind.to_string(),
    }
}

pub fn message_tone(kind: MessageKind) -> Tone {
    match kind {
        MessageKind::Task | MessageKind::Answer => Tone::Working,
        MessageKind::Steer => Tone::Paused,
        MessageKind::Question => Tone::Attention,
        MessageKind::Done => Tone::Good,
        MessageKind::Failed => Tone::Bad,
        MessageKind::Canceled => Tone::Dim,
    }
}

/// `lead t1 › writer t6`.
pub fn task_path(task: TaskId, state: &State) -> String {
    let mut links: Vec<_> = state.ancestors(task).map(|task| format!("{} {}", task.agent, task.id)).collect();
    links.reverse();
    links.join(&shapes(" › "))
}

/// Why it failed or was canceled, after the code if there is one.
pub fn failure_cause(task: &Task) -> Option<String> {
    let TaskEnd { error, code, .. } = task.end.as_ref()?;
    let error = error.as_ref()?;
    // The error of a failed call names that call.
    let code = code
        .filter(|code| *code != FailureCode::Call)
        .map(|code| code.to_string())
        .filter(|code| error.split(' ').next() != Some(code));
    Some(code.map_or(error.to_string(), |code| format!("{code}: {error}")))
}

/// How the task came about, unless it is ordinary work that its parent waits for. The text starts with a space.
pub fn origin(task: &Task, state: &State) -> String {
    let call = task.call.and_then(|call| state.calls.get(&call));
    let asking_step = call.and_then(|call| state.tasks.get(&call.task)?.step(call.step));
    // A call also ends early when the child asks a question, but that takes a step.
    let left_at_once =
        |call: &Call| !call.took_result && task.steps.first().is_none_or(|step| call.ended <= Some(step.began));
    match (&task.undo, &task.fork) {
        (Some(undo), _) => format!(" undo {}", undo.of),
        (_, Some(_)) if state.is_follow_up(task) => {
            format!(" {} turns", 1 + state.attempts(task.id).filter(|turn| state.is_follow_up(turn)).count())
        }
        (_, Some(_)) => {
            let retries = state.attempts(task.id).take_while(|it| it.fork.is_some() && !state.is_follow_up(it));
            format!(" attempt {}", 1 + retries.count())
        }
        _ if asking_step.is_some_and(|step| step.reviewed) => " review".into(),
        _ if call.is_some_and(|call| call.succeeded() && left_at_once(call)) => " background".into(),
        _ => String::new(),
    }
}
