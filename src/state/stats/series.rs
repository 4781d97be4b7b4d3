//! A run's figures over time, for charts.

use std::{collections::BTreeMap, time::Duration};

use crate::{protocol::*, state::*};

/// Sums for each slice of the run's time.
#[derive(Clone, Copy, Default, derive_more::AddAssign)]
pub struct TimeSlice {
    /// The change in the number of working and of queued tasks. In a cumulative slice, their number at its end.
    pub working: f64,
    pub queued: f64,
    /// Tasks that completed or failed.
    pub ended: f64,
    pub completed: f64,
    pub task_seconds: f64,
    pub replies: f64,
    pub reply_seconds: f64,
    pub usage: Usage,
    /// Calls of servers' tools that succeeded or failed.
    pub calls: f64,
    pub calls_ok: f64,
}

#[derive(Default)]
pub struct AgentTotals {
    pub live: usize,
    pub tasks: usize,
    pub failed: usize,
    pub usage: Usage,
}

#[derive(Default)]
pub struct RunSeries {
    pub slices: Vec<TimeSlice>,
    /// The sums of each slice and all before it.
    pub cumulative: Vec<TimeSlice>,
    /// Most tokens first.
    pub agents: Vec<(Text, AgentTotals)>,
}

impl RunSeries {
    pub fn new(run: &Run, len: usize, state: &State, now: Time) -> Self {
        let (len, mut agents) = (len.max(1), BTreeMap::<Text, AgentTotals>::new());
        let length = run.ended.unwrap_or(now).since(run.began).max(Duration::from_micros(1));
        let index = |at: Time| ((at.since(run.began).div_duration_f64(length) * len as f64) as usize).min(len - 1);
        let mut slices = vec![TimeSlice::default(); len];
        for task in state.get_tasks(&run.tasks) {
            let own = task.steps.get(task.kept_steps()..).unwrap_or_default();
            let began = own.first().map(|step| step.began);
            slices[index(task.created)].queued += 1.0;
            if let Some(left) = began.or(task.end.as_ref().map(|end| end.at)) {
                slices[index(left)].queued -= 1.0;
                slices[index(left)].working += 1.0;
            }
            if let Some(end) = &task.end {
                let slice = &mut slices[index(end.at)];
                slice.working -= 1.0;
                if end.state != TaskState::Canceled {
                    slice.ended += 1.0;
                    slice.completed += f64::from(end.state == TaskState::Completed);
                    slice.task_seconds += task.age(now).as_secs_f64();
                }
            }
            for (step, reply) in own.iter().filter_map(|step| Some((step, step.reply.as_ref()?))) {
                let slice = &mut slices[index(reply.at)];
                slice.replies += 1.0;
                slice.reply_seconds += reply.at.since(step.began).as_secs_f64();
                slice.usage += reply.usage;
            }
            let agent = agents.entry(task.agent.clone()).or_default();
            agent.tasks += 1;
            agent.live += usize::from(task.is_live());
            agent.failed += usize::from(task.has_failed());
            agent.usage += task.usage;
        }
        for call in state.get_calls(&run.calls).filter(|call| call.server().is_some()) {
            if let (Some(at), CallState::Ok | CallState::Error) = (call.started.and(call.ended), call.state()) {
                slices[index(at)].calls += 1.0;
                slices[index(at)].calls_ok += f64::from(call.succeeded());
            }
        }
        let (mut cumulative, mut sum) = (Vec::new(), TimeSlice::default());
        for slice in &slices {
            sum += *slice;
            cumulative.push(sum);
        }
        let mut agents = agents.into_iter().collect::<Vec<_>>();
        agents.sort_by_key(|(_, agent)| std::cmp::Reverse((agent.usage.tokens(), agent.tasks)));
        Self { slices, cumulative, agents }
    }
}
