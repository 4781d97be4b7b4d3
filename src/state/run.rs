//! A run: a root task and all below it, with their messages and statistics.

use std::{collections::BTreeMap, time::Duration};

use hdrhistogram::Histogram;

use super::{Call, EventParts, State, Task};
use crate::protocol::*;

/// Why a call of a copied run needs a person.
pub const COPY_REASON: &str = "this state folder is a copy, so the original may have made this call already";

#[derive(Debug, Default, PartialEq)]
pub struct Run {
    pub id: RunId,
    pub trace: TraceId,
    /// The A2A caller that started it.
    pub caller: Option<Text>,
    /// That caller's context.
    pub context: Option<Text>,
    /// Whether the outside caller whose trace it joins records that trace.
    pub caller_sampled: Option<bool>,
    /// The trigger that started it, such as `webhook:deploys`.
    pub trigger: Option<Text>,
    /// The first task, or the fork that has taken its place.
    pub root: TaskId,
    pub line: Option<std::sync::Arc<BatchLine>>,
    /// It may have gone on in the state folder that this one is a copy of.
    pub is_copy: bool,
    pub began: Time,
    /// When its last live task ended.
    pub ended: Option<Time>,
    /// Each oldest first.
    pub tasks: Vec<TaskId>,
    /// Those of the tasks that undo writes.
    pub undos: Vec<TaskId>,
    /// The calls that have had an unknown outcome, whether or not the operator has answered since.
    pub unknown_outcomes: Vec<CallId>,
    pub calls: Vec<CallId>,
    pub artifacts: Vec<ArtifactId>,
    pub messages: Vec<Message>,
    pub notices: Vec<Notice>,
    /// The events that raised the inbox items whose reminder has been sent.
    pub reminders: Vec<Seq>,
    pub notes: BTreeMap<Text, Note>,
    pub live_tasks: usize,
    /// Those without a result. One whose outcome is unknown can outlive its task.
    pub open_calls: usize,
    pub usage: Usage,
    /// Of calls that ran a tool; delegations, questions and the engine's own tools are left out.
    pub latencies: Latencies,
    pub parts: EventParts,
}

impl Run {
    pub fn is_open(&self) -> bool {
        self.live_tasks > 0 || self.open_calls > 0
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Message {
    pub seq: Seq,
    pub at: Time,
    /// The task that it is about.
    pub task: TaskId,
    pub kind: MessageKind,
    pub from: Participant,
    pub to: Participant,
    pub text: Payload,
    pub artifacts: Vec<ArtifactId>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Notice {
    pub at: Time,
    pub task: Option<TaskId>,
    pub text: Text,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Note {
    pub at: Time,
    pub task: TaskId,
    pub text: Payload,
}

#[derive(Debug, Default, PartialEq)]
pub struct Latencies(Option<Histogram<u32>>);

impl Latencies {
    pub fn record(&mut self, latency: Duration) {
        let histogram = self.0.get_or_insert_with(|| Histogram::new(2).expect("it can keep two significant figures"));
        // It resizes itself, so no value is out of range.
        let _ = histogram.record(latency.as_micros() as u64);
    }

    pub fn merge(&mut self, other: &Self) {
        match (&mut self.0, &other.0) {
            // It resizes itself here too.
            (Some(own), Some(other)) => _ = own.add(other),
            (None, other) => self.0.clone_from(other),
            (_, None) => {}
        }
    }

    /// Within 1% of the true value; `None` before the first call ends.
    pub fn quantile(&self, quantile: f64) -> Option<Duration> {
        self.0.as_ref().map(|histogram| Duration::from_micros(histogram.value_at_quantile(quantile)))
    }
}

impl State {
    /// Whether the call is in a copied run, and no person has approved it since the copy was made.
    pub fn may_repeat_original(&self, call: &Call) -> bool {
        self.runs[&self.tasks[&call.task].run].is_copy
            && !call.approval.as_ref().is_some_and(|approval| approval.by_person)
    }

    /// The root of the bundled server for a task whose run has its own.
    pub fn own_workspace(&self, task: TaskId) -> Option<&std::path::Path> {
        self.runs.get(&self.tasks.get(&task)?.run)?.line.as_ref()?.workspace.as_deref()
    }

    /// For work that the task has another process do. The exported spans have the same ids.
    pub fn trace_parent(&self, task: &Task) -> TraceParent {
        let run = &self.runs[&task.run];
        TraceParent { trace: run.trace, span: task.span(), sampled: run.caller_sampled != Some(false) }
    }

    pub fn run_summary(&self, run: &Run) -> RunSummary {
        let root = &self.tasks[&run.root];
        RunSummary {
            id: run.id,
            agent: root.agent.clone(),
            title: summary_line(root.description.preview(), 120),
            began: run.began,
            state: if root.is_live() { TaskState::Working } else { root.state() },
            open: run.is_open(),
            trigger: self.trigger_of(run).to_string(),
            usage: run.usage,
        }
    }

    /// What started a run: a schedule or a webhook by its name, or else the kind of thing.
    pub fn trigger_of(&self, run: &Run) -> Text {
        if let Some(trigger) = &run.trigger {
            return trigger.clone();
        }
        let first = &self.tasks[&run.id];
        let kind = if run.line.is_some() {
            "batch"
        } else if run.caller.is_some() {
            "a2a"
        } else if first.is_gateway_call() {
            "gateway"
        } else if first.trigger_depth > 0 {
            "file"
        } else {
            "operator"
        };
        kind.into()
    }

    /// The state of the schedule's last run: `working` while it is open.
    pub fn schedule_outcome(&self, schedule: &ScheduleState) -> Option<TaskState> {
        let is_open = schedule.last_run.and_then(|run| self.runs.get(&run)).is_some_and(|run| run.is_open());
        if is_open { Some(TaskState::Working) } else { schedule.last_outcome }
    }

    /// A schedule's last firing, such as `t4 completed` or `skipped; t4 needs you`.
    pub fn describe_last_firing(&self, schedule: &ScheduleState) -> String {
        let Some(firing) = schedule.last_firing else { return "has not fired".into() };
        let Some(run) = schedule.last_run else { return "could not start; see the notices".into() };
        let outcome = if self.inbox.values().any(|item| item.run == run) {
            "needs you".into()
        } else {
            self.schedule_outcome(schedule).unwrap_or(TaskState::Working).to_string()
        };
        format!("{}{run} {outcome}", if firing.skipped { "skipped; " } else { "" })
    }

    /// An agent's name, `operator` or `flightdeck`.
    pub fn name_of(&self, party: Participant) -> &str {
        match party {
            Participant::Operator => "operator",
            Participant::Engine => "flightdeck",
            Participant::Caller(run) => self.runs.get(&run).and_then(|run| run.caller.as_deref()).unwrap_or("caller"),
            Participant::Task(id) => self.tasks.get(&id).map_or("?", |task| &task.agent),
        }
    }
}
