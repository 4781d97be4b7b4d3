//! One use of a recording: answers a run's calls, and notes where the run leaves it.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use super::{CallKey, Recording};
use crate::{executor::ToolOutput, protocol::*};

/// The playback of each run in a test's engine.
#[derive(Clone)]
pub struct Playbacks {
    /// The models' replies come from the recordings too, and no file is touched.
    pub is_offline: bool,
    known: Arc<Mutex<KnownPlaybacks>>,
}

#[derive(Default)]
struct KnownPlaybacks {
    /// A key is a position here. Its playback is taken out when the run begins.
    prepared: Vec<Option<Arc<Playback>>>,
    by_run: HashMap<RunId, Arc<Playback>>,
}

impl Playbacks {
    pub fn new(is_offline: bool) -> Self {
        Self { is_offline, known: Arc::default() }
    }

    /// Returns the key for [`Command::RunTest`].
    pub fn prepare(&self, playback: Arc<Playback>) -> u64 {
        let mut known = locked(&self.known);
        known.prepared.push(Some(playback));
        known.prepared.len() as u64 - 1
    }

    pub fn assign(&self, key: u64, run: RunId) -> Option<Arc<Playback>> {
        let mut known = locked(&self.known);
        let playback = known.prepared.get_mut(key as usize)?.take()?;
        known.by_run.insert(run, playback.clone());
        Some(playback)
    }

    pub fn remove(&self, run: RunId) {
        locked(&self.known).by_run.remove(&run);
    }

    pub fn get(&self, run: RunId) -> Option<Arc<Playback>> {
        locked(&self.known).by_run.get(&run).cloned()
    }
}

/// A point at which the run did something that the recording does not have.
#[derive(Debug, Clone)]
pub struct Departure {
    pub task: TaskId,
    pub step: u32,
    pub what: String,
    /// The run could not go on as it would have in real life.
    pub fails: bool,
}

pub struct PlayedCall {
    pub task: TaskId,
    pub step: u32,
    pub key: CallKey,
    pub is_read: bool,
    pub needed_approval: bool,
    /// It can reach nothing but a throwaway copy of the workspace.
    pub stays_in_copy: bool,
}

pub struct Playback {
    pub recording: Arc<Recording>,
    /// With this, the whole run works in a throwaway copy of the workspace that begins with these files.
    pub starting_copy: Option<CopyState>,
    allows_live_reads: bool,
    pub(super) progress: Mutex<Progress>,
}

#[derive(Default)]
pub(super) struct Progress {
    /// The recorded task that each task of the run stands for.
    pub tasks: HashMap<TaskId, TaskId>,
    /// What each recorded id has become.
    pub ids: HashMap<String, String>,
    /// For each task, the first recorded step whose messages from the operator it has not been sent.
    pub first_unsent_messages: HashMap<TaskId, u32>,
    used_calls: HashSet<CallId>,
    has_written_to_copy: bool,
    departures: Vec<Departure>,
}

impl Playback {
    pub fn new(recording: Arc<Recording>, allows_live_reads: bool, starting_copy: Option<CopyState>) -> Self {
        Self { recording, allows_live_reads, starting_copy, progress: Mutex::default() }
    }

    pub fn departures(&self) -> Vec<Departure> {
        locked(&self.progress).departures.clone()
    }

    pub fn fail(&self, task: TaskId, step: u32, what: String) {
        locked(&self.progress).departures.push(Departure { task, step, what, fails: true });
    }

    /// The result of a call. `None` if it is to be made for real.
    pub fn result(&self, call: &PlayedCall) -> Option<ToolOutput> {
        if call.stays_in_copy {
            return self.result_in_copy(call);
        }
        if let Some(output) = self.recorded_result(call.task, &call.key) {
            return Some(output);
        }
        let fails = call.is_read && (call.needed_approval || !self.allows_live_reads);
        self.note_new_call(call, fails);
        if fails {
            Some(ToolOutput::error("Not run: this test has no result for the call."))
        } else if call.is_read {
            None
        } else {
            Some(ToolOutput::ok("Done."))
        }
    }

    /// Until something is written, reads see the workspace as it was recorded, however it has changed since.
    fn result_in_copy(&self, call: &PlayedCall) -> Option<ToolOutput> {
        let recording = &self.recording;
        let Some(equal) = recording.calls.get(&call.key) else {
            self.note_new_call(call, false);
            locked(&self.progress).has_written_to_copy |= !call.is_read;
            return None;
        };
        let mut equal = equal.iter().map(|id| &recording.state().calls[id]);
        let mut progress = locked(&self.progress);
        let recorded = if !call.is_read {
            progress.has_written_to_copy = true;
            // The test has approved it, so the operator's refusal is repeated here.
            equal.next_back().filter(|old| call.needed_approval && old.state() == CallState::Denied)
        } else if progress.has_written_to_copy {
            None
        } else {
            equal
                .find(|old| old.started.is_some() && recording.first_file_write.is_none_or(|seq| old.started_seq < seq))
        };
        Some(recording.output(recorded?))
    }

    fn note_new_call(&self, call: &PlayedCall, fails: bool) {
        let kind = if call.is_read { "read" } else { "write" };
        let mut what = format!("the recording does not have this {kind}: {}", call.key);
        if let Some(step) = self.recorded_task(call.task).and_then(|task| task.step(call.step)) {
            what += &format!("\nIn the recording, this step {}", self.recording.describe_step(step));
        }
        locked(&self.progress).departures.push(Departure { task: call.task, step: call.step, what, fails });
    }

    /// Equal calls get their results in the recorded order, those of the same task first. The last one repeats.
    pub fn recorded_result(&self, task: TaskId, key: &CallKey) -> Option<ToolOutput> {
        let (state, mut progress) = (self.recording.state(), locked(&self.progress));
        let equal = self.recording.calls.get(key)?;
        let unused = || equal.iter().filter(|id| !progress.used_calls.contains(id));
        let own = unused().find(|id| progress.tasks.get(&task) == Some(&state.calls[id].task));
        let id = *own.or_else(|| unused().next()).or(equal.last())?;
        progress.used_calls.insert(id);
        Some(self.recording.output(&state.calls[&id]))
    }
}
