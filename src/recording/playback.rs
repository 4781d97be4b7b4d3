//! One use of a recording: answers a run's calls and model requests, and notes where the run leaves it.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use serde_json::Value;
use tokio::sync::watch;

use super::{
    CallKey, Recording, Result,
    compare::{compare, without_ids},
};
use crate::{executor::ToolOutput, protocol::*, state::Task};

/// The playback of each run in a test's engine.
#[derive(Clone)]
pub struct Playbacks {
    /// The models' replies come from the recordings too.
    pub is_offline: bool,
    by_run: watch::Sender<HashMap<RunId, Arc<Playback>>>,
}

impl Playbacks {
    pub fn new(is_offline: bool) -> Self {
        Self { is_offline, by_run: watch::Sender::default() }
    }

    pub fn insert(&self, run: RunId, playback: Arc<Playback>) {
        self.by_run.send_modify(|runs| _ = runs.insert(run, playback));
    }

    pub fn remove(&self, run: RunId) {
        self.by_run.send_modify(|runs| _ = runs.remove(&run));
    }

    /// A run begins before the test has learnt its id, so this waits.
    pub async fn get(&self, run: RunId) -> Arc<Playback> {
        let mut runs = self.by_run.subscribe();
        let runs = runs.wait_for(|runs| runs.contains_key(&run)).await.expect("the sender is held here");
        runs[&run].clone()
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

pub struct Playback {
    pub recording: Arc<Recording>,
    allows_live_reads: bool,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The recorded task that each task of the run stands for.
    tasks: HashMap<TaskId, TaskId>,
    used_calls: HashSet<CallId>,
    /// What each recorded id has become.
    ids: HashMap<String, String>,
    departures: Vec<Departure>,
}

impl Playback {
    pub fn new(recording: Arc<Recording>, allows_live_reads: bool) -> Self {
        Self { recording, allows_live_reads, progress: Mutex::default() }
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn departures(&self) -> Vec<Departure> {
        self.progress().departures.clone()
    }

    pub fn fail(&self, task: TaskId, step: u32, what: String) {
        self.progress().departures.push(Departure { task, step, what, fails: true });
    }

    /// The result of a call. `None` only for a read that may be made for real.
    pub fn result(
        &self,
        task: TaskId,
        step: u32,
        key: &CallKey,
        is_read: bool,
        needs_approval: bool,
    ) -> Option<ToolOutput> {
        if let Some(output) = self.recorded_result(task, key) {
            return Some(output);
        }
        let may_be_live = self.allows_live_reads && !needs_approval;
        let (kind, output) = match (is_read, may_be_live) {
            (false, _) => ("write", Some(ToolOutput::ok("Done."))),
            (true, true) => ("read", None),
            (true, false) => ("read", Some(ToolOutput::error("Not run: this test has no result for the call."))),
        };
        let what = format!("the recording does not have this {kind}: {key}");
        self.progress().departures.push(Departure { task, step, what, fails: is_read && !may_be_live });
        output
    }

    /// Equal calls get their results in the recorded order, those of the same task first. The last one repeats.
    pub fn recorded_result(&self, task: TaskId, key: &CallKey) -> Option<ToolOutput> {
        let (state, mut progress) = (self.recording.state(), self.progress());
        let equal = self.recording.calls.get(key)?;
        let unused = || equal.iter().filter(|id| !progress.used_calls.contains(id));
        let own = unused().find(|id| progress.tasks.get(&task) == Some(&state.calls[id].task));
        let id = *own.or_else(|| unused().next()).or(equal.last())?;
        progress.used_calls.insert(id);
        Some(self.recording.output(&state.calls[&id]).unwrap_or_else(|error| ToolOutput::error(error.to_string())))
    }

    /// Finds the recorded task that `task` stands for: one of the same agent, if possible with the same description.
    pub fn find_task(&self, task: TaskId, agent: &str, description: &str) -> Option<&Task> {
        let mut progress = self.progress();
        let taken: HashSet<TaskId> = progress.tasks.values().copied().collect();
        let free = || self.recording.tasks().filter(|other| *other.agent == *agent && !taken.contains(&other.id));
        let text = |other: &Task| self.recording.text(&other.description).unwrap_or_default();
        let found = free()
            .find(|other| text(other) == description)
            .or_else(|| free().find(|other| without_ids(&text(other)) == without_ids(description)))
            .or_else(|| free().next())?;
        progress.tasks.insert(task, found.id);
        Some(found)
    }

    /// The error shows how the system prompt or the tools differ from the recorded ones.
    pub fn check_prompt(&self, recorded: &Task, prompt: &str, tools: &Value) -> std::result::Result<(), String> {
        let Some(snapshot) = &recorded.prompt else { return Err("the recorded task had no model".into()) };
        let old_prompt = self.recording.text(&snapshot.prompt).map_err(|error| error.to_string())?;
        let old_tools = self.recording.json(&snapshot.tools).map_err(|error| error.to_string())?;
        let ids = &mut HashMap::new();
        compare(split_environment(&old_prompt).0, split_environment(prompt).0, ids)
            .map_err(|diff| format!("its prompt has changed:\n{diff}"))?;
        if old_tools == *tools {
            return Ok(());
        }
        compare(&format!("{old_tools:#}"), &format!("{tools:#}"), ids)
            .map_err(|diff| format!("its tools have changed:\n{diff}"))
    }

    /// The recorded reply to a step whose request has these new turns, or all of its turns if `is_whole`.
    pub fn reply(
        &self,
        recorded: &Task,
        step: u32,
        turns: &[Turn],
        is_whole: bool,
    ) -> std::result::Result<Reply, String> {
        let state = self.recording.state();
        let reply = recorded.step(step).map(|step| self.recording.reply(step)).transpose();
        let Some(mut reply) = reply.map_err(|error| error.to_string())?.flatten() else {
            return Err("the recording has no reply for this step".into());
        };
        let old = if is_whole { state.transcript(recorded, step) } else { state.turns_added_at(recorded, step) };
        let old: Result<Vec<String>> =
            old.iter().filter_map(input_text).map(|text| self.recording.text(text)).collect();
        let now: Vec<&str> = turns.iter().filter_map(input_text).map(|text| &**text).collect();
        let ids = &mut self.progress().ids;
        compare(&old.map_err(|error| error.to_string())?.join("\n"), &now.join("\n"), ids)
            .map_err(|diff| format!("its request has changed:\n{diff}"))?;

        // Only built-in tools take our ids as arguments.
        for call in reply.calls.iter_mut().filter(|call| !call.tool.contains("__")) {
            let Ok(Value::Object(mut fields)) = serde_json::from_str(&call.arguments) else { continue };
            for value in fields.values_mut() {
                if let Some(id) = value.as_str().and_then(|old| ids.get(old)) {
                    *value = id.as_str().into();
                }
            }
            call.arguments = Value::Object(fields).to_string();
        }
        Ok(reply)
    }
}

/// The text of a turn that is not the model's own.
fn input_text<T>(turn: &Turn<T>) -> Option<&T> {
    match turn {
        Turn::User(text) | Turn::Result { text, .. } => Some(text),
        Turn::Assistant { .. } => None,
    }
}
