//! One task, its steps, and what it waits on.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use super::{CallPhase, set_membership};
use crate::protocol::*;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Task {
    pub id: TaskId,
    pub run: RunId,
    pub parent: Option<TaskId>,
    /// The parent's latest call that waited for it.
    pub call: Option<CallId>,
    pub children: Vec<TaskId>,
    pub agent: Text,
    pub driver: DriverKind,
    pub description: Payload,
    pub fork: Option<Box<Fork>>,
    pub replaced_by: Option<TaskId>,
    pub undo: Option<Box<UndoJob>>,
    pub after: Option<TaskId>,
    pub prompt: Option<Arc<PromptSnapshot>>,
    /// Step N is `steps[N - 1]`. A fork's begin with those it kept, which it shares with their task.
    pub steps: Vec<Arc<Step>>,
    /// Messages that its next step will carry.
    pub pending_messages: Vec<PendingMessage>,
    /// Made since its last step began.
    pub compaction: Option<Arc<Compaction>>,
    pub todos: Arc<[Todo]>,
    /// The limit that it has reached, if it is to complete with what it has.
    pub limit: Option<Text>,
    /// The item of the model outage that it waits behind.
    pub outage: Option<CallId>,
    /// Its inbox item, if it has failed and is held while no call waits for it.
    pub held_failure: Option<CallId>,
    pub skill: Option<Text>,
    /// The last call whose message its remote agent took, and that agent's task.
    pub remote: Option<Box<(CallId, RemoteTask)>>,
    /// It works in a private copy of the workspace.
    pub is_isolated: bool,
    /// What that copy holds, once it has been made.
    pub copy: Option<CopyState>,
    /// Its latest call of `apply_changes`, and the result that it completes with after that call.
    pub applying: Option<Box<(CallId, Payload)>>,
    pub open: OpenCalls,
    pub pause: Option<Pause>,
    pub queued: bool,
    /// The one that it last ran on.
    pub worker: Option<Text>,
    pub awaits_worker: bool,
    pub priority: i32,
    /// Above zero for a reaction.
    pub trigger_depth: u32,
    pub not_before: Option<Time>,
    pub artifacts: Vec<ArtifactId>,
    /// Of its own steps, not of kept ones.
    pub usage: Usage,
    pub created: Time,
    /// The event that created it. Order comes from this, because the clock can be set back.
    pub created_seq: Seq,
    pub end: Option<TaskEnd>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Step {
    pub began: Time,
    /// What the model was sent besides the history; `None` in a flow.
    pub prompt: Option<Arc<PromptSnapshot>>,
    /// Messages that came in since the step before.
    pub messages: Vec<PendingMessage>,
    /// The one in force.
    pub compaction: Option<Arc<Compaction>>,
    /// About how large the request was, and how large the model takes them. Zero in a flow.
    pub context_tokens: u64,
    pub window: u64,
    /// Its reply was an answer, and its calls are the engine's: the review of that, and `apply_changes`.
    pub reviewed: bool,
    /// The to-do list, if this step wrote it.
    pub todos: Option<Arc<[Todo]>>,
    /// `None` in a flow, and while the model has not answered.
    pub reply: Option<StepReply>,
    pub node: Option<Box<StepNode>>,
    /// What its task's private copy held when it began.
    pub copy: Option<CopyState>,
    pub calls: Vec<CallId>,
    pub retries: Vec<Retry>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct PendingMessage {
    pub from: Participant,
    pub text: Payload,
    pub notice: Option<TaskNotice>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct StepReply {
    pub at: Time,
    pub text: Payload,
    pub reasoning: Option<Payload>,
    pub extra: Option<Payload>,
    pub usage: Usage,
}

#[derive(Debug, Clone, PartialEq)]
pub struct StepNode {
    pub name: Text,
    pub needs: Vec<Text>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Retry {
    pub at: Time,
    /// `None` for the model request.
    pub call: Option<CallId>,
    pub error: Text,
    pub wait_ms: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct TaskEnd {
    pub at: Time,
    pub state: TaskState,
    /// For a task that did not complete, what it had so far.
    pub result: Option<Payload>,
    pub error: Option<Text>,
    pub code: Option<FailureCode>,
    pub cause: Option<EndCause>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pause {
    /// The breakpoint or the error, if one paused it.
    pub reason: Option<Text>,
    /// Single-stepping lets steps up to this one begin,
    pub steps_through: u32,
    /// and the calls of steps up to this one start.
    pub calls_through: u32,
}

/// A task's calls that have no result yet, by phase.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct OpenCalls {
    pub ready: BTreeSet<CallId>,
    pub in_inbox: BTreeSet<CallId>,
    pub running: BTreeSet<CallId>,
    pub delegated: BTreeSet<CallId>,
    /// Those for the operator are in `in_inbox` too.
    pub questions: BTreeSet<CallId>,
}

impl OpenCalls {
    pub(super) fn set_phase(&mut self, call: CallId, phase: CallPhase) {
        use CallPhase::{AwaitingApproval, Delegated, Question, Ready, Running, Unknown};
        let is_in_inbox = matches!(phase, AwaitingApproval | Unknown | Question { to_parent: false });
        set_membership(&mut self.ready, call, phase == Ready);
        set_membership(&mut self.in_inbox, call, is_in_inbox);
        set_membership(&mut self.running, call, phase == Running);
        set_membership(&mut self.delegated, call, phase == Delegated);
        set_membership(&mut self.questions, call, matches!(phase, Question { .. }));
    }

    pub fn all(&self) -> BTreeSet<CallId> {
        self.sets().into_iter().flatten().copied().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.sets().into_iter().all(BTreeSet::is_empty)
    }

    fn sets(&self) -> [&BTreeSet<CallId>; 5] {
        [&self.ready, &self.in_inbox, &self.running, &self.delegated, &self.questions]
    }
}

impl StepNode {
    /// Its name without an item's index: what other nodes' `needs` call it.
    pub fn stem(&self) -> &str {
        self.name.split('[').next().unwrap_or_default()
    }
}

impl Step {
    /// The model asked for no call.
    pub fn is_answer(&self) -> bool {
        self.reply.is_some() && (self.calls.is_empty() || self.reviewed)
    }

    pub fn awaits_model(&self) -> bool {
        self.node.is_none() && self.reply.is_none()
    }
}

impl Task {
    /// It came through the gateway. A fork of such a task is the operator's own.
    pub fn is_gateway_call(&self) -> bool {
        self.driver == DriverKind::Direct && &*self.agent != OPERATOR && self.fork.is_none()
    }

    pub fn is_live(&self) -> bool {
        self.end.is_none()
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.state(), TaskState::Failed | TaskState::Rejected)
    }

    /// When it ended, or `now` if it is live.
    pub fn end_or(&self, now: Time) -> Time {
        self.end.as_ref().map_or(now, |end| end.at)
    }

    pub fn age(&self, now: Time) -> Duration {
        self.end_or(now).since(self.created)
    }

    pub fn span(&self) -> SpanId {
        SpanId::new(self.id, self.created)
    }

    pub fn state(&self) -> TaskState {
        match &self.end {
            Some(end) => end.state,
            None if !self.open.questions.is_empty() => TaskState::InputRequired,
            None if self.steps.len() == self.kept_steps() && self.open.is_empty() => TaskState::Submitted,
            None => TaskState::Working,
        }
    }

    /// `None` for an ended task, and for one that waits for its parent's answer.
    pub fn waiting_on(&self) -> Option<WaitingOn> {
        let open = &self.open;
        Some(match () {
            () if !self.is_live() => return None,
            () if !open.in_inbox.is_empty() || self.outage.is_some() => WaitingOn::Operator,
            () if !open.running.is_empty() => WaitingOn::Tool,
            () if self.awaits_model() => WaitingOn::Model,
            () if !self.may_begin_step() => WaitingOn::Pause,
            () if !open.delegated.is_empty() => WaitingOn::Children,
            () if !open.questions.is_empty() => return None,
            () => WaitingOn::Queue,
        })
    }

    /// Asked to pause, but a model request or a call is still under way.
    pub fn is_pausing(&self) -> bool {
        self.is_live() && self.pause.is_some() && (self.awaits_model() || !self.open.running.is_empty())
    }

    pub fn awaits_model(&self) -> bool {
        self.last_step().is_some_and(Step::awaits_model)
    }

    /// Steps that have a reply, or are a flow's nodes.
    pub fn steps_taken(&self) -> u32 {
        self.steps.len() as u32 - u32::from(self.awaits_model())
    }

    pub fn step(&self, number: u32) -> Option<&Step> {
        self.steps.get((number as usize).checked_sub(1)?).map(Arc::as_ref)
    }

    pub fn last_step(&self) -> Option<&Step> {
        self.steps.last().map(Arc::as_ref)
    }

    pub(super) fn last_step_mut(&mut self) -> Option<&mut Step> {
        self.steps.last_mut().map(Arc::make_mut)
    }

    /// The calls of its steps, kept ones included.
    pub fn calls(&self) -> impl DoubleEndedIterator<Item = CallId> {
        self.steps.iter().flat_map(|step| step.calls.iter().copied())
    }

    /// The messages that a step carried, or that the step to come will carry.
    pub(super) fn messages_at(&self, number: u32) -> &[PendingMessage] {
        self.step(number).map_or(&self.pending_messages, |step| &step.messages)
    }

    pub fn message_turns(&self, number: u32) -> impl Iterator<Item = Turn<Payload>> {
        self.messages_at(number).iter().map(|message| Turn::User(message.text.clone()))
    }

    /// The result that this fork was given in place of the call's own.
    pub fn correction(&self, call: CallId) -> Option<&Correction> {
        self.fork.as_ref()?.corrections.get(&call)
    }

    pub fn latest_compaction(&self) -> Option<&Arc<Compaction>> {
        self.compaction.as_ref().or_else(|| self.steps.last()?.compaction.as_ref())
    }

    pub fn first_step_in_context(&self) -> u32 {
        self.latest_compaction().map_or(1, |compaction| compaction.keep_from)
    }

    pub fn kept_steps(&self) -> usize {
        self.fork.as_ref().map_or(0, |fork| fork.keep.len())
    }

    pub fn may_begin_step(&self) -> bool {
        self.pause.as_ref().is_none_or(|pause| (self.steps.len() as u32) < pause.steps_through)
    }

    pub fn may_start_calls_of(&self, step: u32) -> bool {
        self.pause.as_ref().is_none_or(|pause| step <= pause.calls_through)
    }
}
