//! One tool call, and how far along the gate's path it is.

use std::time::Duration;

use crate::protocol::*;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Call {
    pub id: CallId,
    pub task: TaskId,
    /// The number of the step that asked for it.
    pub step: u32,
    pub wire_id: Text,
    pub tool: Text,
    /// A JSON object: what runs.
    pub arguments: Payload,
    /// What the driver asked for, if the operator changed it.
    pub proposed: Option<Payload>,
    pub phase: CallPhase,
    /// Set if an external agent runs it with a tool of its own.
    pub external: Option<ExternalCall>,
    /// Spent by the next start.
    pub approval: Option<Box<Approval>>,
    /// Who last approved, denied or answered it.
    pub decided_by: Option<Text>,
    /// It has been sent to a tool that may write.
    pub writes: bool,
    /// It has been an unknown outcome, so it may have taken effect whatever comes of it now.
    pub was_unknown: bool,
    /// The task that it started or waited for.
    pub child: Option<TaskId>,
    /// It ended after that task, rather than leaving it at work.
    pub took_result: bool,
    /// It is a question that the run's caller may answer.
    pub for_caller: bool,
    pub undoes: Option<CallId>,
    pub undone_by: Option<CallId>,
    /// The tasks that it set off.
    pub triggered: Vec<TaskId>,
    /// While it is delegated and has no child yet, it waits for a free agent.
    pub work_item: Option<std::sync::Arc<WorkItem>>,
    /// The skill that it loaded.
    pub skill: Option<Text>,
    /// Of its tool, when it asked for approval.
    pub definition: Option<Hash>,
    /// Given while it was not running, for when its server asks again.
    pub form_answer: Option<Box<FormAnswer>>,
    /// For a call of `apply_changes`, once its changes have been merged and checked. After a partial apply, that part.
    pub changes: Option<std::sync::Arc<ProposedChanges>>,
    pub opened: Time,
    /// When it first entered the inbox, and when it last left.
    pub inbox_wait: Option<Box<(Time, Option<Time>)>>,
    pub started: Option<Time>,
    /// The event that last started it, which orders writes.
    pub started_seq: Seq,
    pub ended: Option<Time>,
    pub output: Option<CallOutput>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum CallPhase {
    /// The gate will judge it as soon as its task may go on.
    #[default]
    Ready,
    /// In the inbox, for an approval.
    AwaitingApproval,
    /// Waits for an answer: in the inbox, or from the parent.
    Question {
        to_parent: bool,
    },
    Running,
    Delegated,
    /// In the inbox: it may have taken effect.
    Unknown,
    Ended(CallState),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Approval {
    pub by_person: bool,
    /// The files as the operator was shown them.
    pub base: BaseHashes,
}

#[derive(Debug, Clone, PartialEq)]
pub struct FormAnswer {
    pub question: Text,
    /// `None` declines.
    pub fields: Option<Payload>,
}

impl Call {
    pub fn state(&self) -> CallState {
        match self.phase {
            CallPhase::Ready | CallPhase::AwaitingApproval | CallPhase::Question { .. } => CallState::Waiting,
            CallPhase::Running | CallPhase::Delegated => CallState::Running,
            CallPhase::Unknown => CallState::Unknown,
            CallPhase::Ended(state) => state,
        }
    }

    /// The server of a tool that is named `server__tool`. The engine's own tools and delegations have none.
    pub fn server(&self) -> Option<&str> {
        // This runs for every call of a run, and `split_once` is slow to set up for so short a text.
        let end = self.tool.as_bytes().windows(2).position(|pair| pair == b"__")?;
        self.child.is_none().then(|| &self.tool[..end])
    }

    /// For a call of the bundled shell, its command on one line. A long one is cut.
    pub fn shell_command(&self) -> Option<String> {
        if &*self.tool != crate::shell::SHELL_TOOL {
            return None;
        }
        Some(self.arguments.leading_members()?.get("command")?.as_str()?.trim().replace('\n', " ↵ "))
    }

    /// An external agent ran it without asking, so it did not pass the gate.
    pub fn is_observed(&self) -> bool {
        self.external == Some(ExternalCall::Observed)
    }

    pub fn succeeded(&self) -> bool {
        self.phase == CallPhase::Ended(CallState::Ok)
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.state(), CallState::Error | CallState::Denied | CallState::Unknown)
    }

    pub(super) fn end_inbox_wait(&mut self, at: Time) {
        if let Some((_, left)) = self.inbox_wait.as_deref_mut() {
            left.get_or_insert(at);
        }
    }

    pub fn span(&self) -> SpanId {
        SpanId::new(self.id, self.opened)
    }

    /// From its start to its result, so without any wait for approval.
    pub fn latency(&self) -> Option<Duration> {
        Some(self.ended?.since(self.started?))
    }

    /// Its latency, or how long it has run so far.
    pub fn elapsed(&self, now: Time) -> Option<Duration> {
        if self.state() == CallState::Running { Some(now.since(self.started?)) } else { self.latency() }
    }

    /// The time from when it was requested until it started, or ended without starting.
    pub fn waited(&self, now: Time) -> Duration {
        self.started.or(self.ended).unwrap_or(now).since(self.opened)
    }
}
