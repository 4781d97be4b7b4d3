//! Splits a run's events into an outline and the steps of single tasks, so that a long run can be read in parts.
//!
//! A task's steps are left out of the outline only if no other event depends on them. Folding the outline and then
//! those steps gives the same tasks and calls as folding the whole run in order.

use std::collections::BTreeMap;

use super::{Run, State};
use crate::protocol::*;

/// A run with more events gets an outline when it closes. A shorter one is read whole in about a tenth of a second.
pub const LONG_RUN_EVENTS: u64 = 40_000;

/// The numbers of a run's events, each in one part.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct EventParts {
    count: u64,
    /// Not in order.
    outline: Vec<Seq>,
    /// Has an entry for each task whose steps can still be left out of the outline.
    steps: BTreeMap<TaskId, Vec<Seq>>,
}

/// What the journal stores about a closed run.
pub struct OutlineEntry {
    pub run: RunId,
    pub outline: RunOutline,
    /// The events that the outline leaves out.
    pub steps: BTreeMap<TaskId, Vec<Seq>>,
}

enum EventPart {
    /// It changes only the steps and calls of this task.
    Steps(TaskId),
    /// It belongs in the outline, and so do the steps of these tasks, which it depends on.
    Outline(Vec<TaskId>),
}

impl Run {
    pub fn is_long(&self) -> bool {
        self.parts.count > LONG_RUN_EVENTS
    }
}

impl State {
    /// The run must be closed.
    pub fn outline_entry(&self, run: &Run) -> OutlineEntry {
        let EventParts { outline: mut events, mut steps, .. } = run.parts.clone();
        events.sort_unstable();
        steps.retain(|_, events| !events.is_empty());
        let mut left_out = Vec::with_capacity(steps.len());
        for (id, events) in &steps {
            let task = &self.tasks[id];
            left_out.push(StepsSummary {
                task: *id,
                steps_taken: task.steps_taken(),
                last_event: events[events.len() - 1],
                todos: task.todos.clone(),
                changed_files: self.changed_files(task),
            });
        }
        OutlineEntry { run: run.id, outline: RunOutline { events, left_out, usage: run.usage }, steps }
    }

    /// The event must already be applied.
    pub(super) fn add_to_part(&mut self, event: &Event) -> Option<()> {
        let Some(run) = event.run else { return Some(()) };
        let part = match self.part_of(&event.kind)? {
            // An event that comes after its task's end, such as a late result, may be the one that closes the run.
            EventPart::Steps(task) if !self.tasks.get(&task)?.is_live() => EventPart::Outline(vec![task]),
            part => part,
        };
        let Some(Run { parts, .. }) = self.runs.get_mut(&run) else { return Some(()) };
        parts.count += 1;
        match part {
            EventPart::Steps(task) => parts.steps.get_mut(&task).unwrap_or(&mut parts.outline).push(event.seq),
            EventPart::Outline(needed) => {
                for task in needed {
                    parts.outline.extend(parts.steps.remove(&task).unwrap_or_default());
                }
                parts.outline.push(event.seq);
            }
        }
        if let EventKind::TaskCreated(new) = &event.kind
            && new.parent.is_some()
            && new.fork.is_none()
            && new.undo.is_none()
        {
            parts.steps.insert(new.task, Vec::new());
        }
        Some(())
    }

    /// The match names every kind, so a new one does not compile until it is given its part here.
    fn part_of(&self, kind: &EventKind) -> Option<EventPart> {
        use EventKind::*;
        use EventPart::{Outline, Steps};
        let task_of = |call: &CallId| self.calls.get(call).map(|call| call.task);
        Some(match kind {
            TaskCreated(new) => {
                let forked = new.fork.iter().flat_map(|fork| [fork.from, fork.replaces]);
                let writers = new.undo.iter().flat_map(|job| &job.calls).filter_map(task_of);
                Outline(new.parent.into_iter().chain(forked).chain(writers).collect())
            }
            NodeBegun { task, call: NewCall { undoes: Some(write), .. }, .. } => {
                Outline(task_of(write).into_iter().chain([*task]).collect())
            }
            InboxItemRaised { ask, .. } if ask.kind == ItemKind::HeldFailure => Outline(Vec::new()),
            InboxItemRaised { id, ask, .. } if ask.kind == ItemKind::UnknownOutcome => Outline(vec![task_of(id)?]),
            CallEnded { call, .. } => {
                let call = self.calls.get(call)?;
                match call.child {
                    // Whether that child worked in the background is told from its first step.
                    Some(child) if !call.took_result => Outline(vec![call.task, child]),
                    _ => Steps(call.task),
                }
            }

            PromptRecorded { task, .. }
            | Queued { task }
            | WorkerAssigned { task, .. }
            | StepBegun { task, .. }
            | Compacted { task, .. }
            | Retried { task, .. }
            | Replied { task, .. }
            | CallAdded { task, .. }
            | NodeBegun { task, .. }
            | Interrupted { task } => Steps(*task),
            TodosUpdated { call, .. }
            | SkillLoaded { call, .. }
            | CallStarted { call, .. }
            | InboxItemRaised { id: call, .. }
            | FormAnswered { call, .. }
            | Approved { call, .. }
            | RemoteAccepted { call, .. } => Steps(task_of(call)?),

            ReviewBegun { task, .. }
            | CopyRecorded { task, .. }
            | ApplyBegun { task, .. }
            | BlockedByOutage { task, .. }
            | OutageEnded { task }
            | MessageSent { task, message: MessageKind::Steer, .. } => Outline(vec![*task]),
            CallReplaced { task, old, .. } => Outline(vec![*task, task_of(old)?]),
            ChangesProposed { call, .. }
            | Delegated { call, .. }
            | WorkQueued { call, .. }
            | Delayed { by: Some(call), .. }
            | ParentAsked { call }
            | CallerAsked { call, .. } => Outline(Vec::from_iter(task_of(call))),

            BatchLineAssigned { .. }
            | WebhookReceived { .. }
            | RunCopied
            | LimitReached { .. }
            | NoteSaved { .. }
            | TaskEnded { .. }
            | FailureReleased { .. }
            | Prioritised { .. }
            | Delayed { by: None, .. }
            | InboxReminderSent { .. }
            | MessageSent { .. }
            | ArtifactPublished(_)
            | A2aMessageReceived { .. }
            | Paused { .. }
            | Continued { .. }
            | Stepped { .. }
            | ClusterPaused { .. }
            | ScheduleFired { .. }
            | ScheduleChanged { .. }
            | ScheduleRemoved { .. }
            | BreakpointSet { .. }
            | BreakpointCleared { .. }
            | RuleAdded { .. }
            | RulePinned { .. }
            | RuleRemoved { .. }
            | WriteUnacknowledged(_)
            | WriteAcknowledged { .. }
            | BudgetRenewed(_)
            | Reloaded { .. }
            | Warning { .. } => Outline(Vec::new()),
        })
    }
}
