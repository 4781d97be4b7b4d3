//! Runs cases on an engine of their own, whose journal is thrown away afterwards.

use std::{io, path::Path, sync::Arc};

use serde::Serialize;

use super::{Case, expect::FinishedRun};
use crate::{
    client::Client,
    config::{Cluster, Isolation, Provider},
    engine::{self, EngineHandle, EngineSetup},
    journal::{self, JournalReader, StateFolder},
    protocol::*,
    recording::{CallKey, Playback, Playbacks},
    secrets::Secrets,
    state::{InboxItem, State},
};

pub struct TestEngine {
    client: Client,
    handle: EngineHandle,
    playbacks: Playbacks,
    folder: StateFolder,
    _scratch: tempfile::TempDir,
}

/// One run of a case.
#[derive(Serialize)]
pub struct Attempt {
    #[serde(skip)]
    pub run: RunId,
    /// Empty if it passed.
    pub failures: Vec<String>,
    /// The first step at which the run left its recording.
    pub first_difference: Option<String>,
    pub steps: usize,
    pub tokens: u64,
    pub cost: f64,
}

impl TestEngine {
    pub fn start(mut cluster: Cluster, secrets: Secrets, is_offline: bool) -> Result<Self, EngineError> {
        cluster.fleet = None;
        // No write is made, so a private copy would stay empty. Without one, nothing can be applied either.
        for agent in cluster.agents.values_mut() {
            Arc::make_mut(agent).isolation = Isolation::None;
        }
        if is_offline {
            // No request is sent, so no model needs its key.
            for model in cluster.models.values_mut() {
                model.context_window = model.window().try_into().ok();
                (model.provider, model.api_key_env, model.api_key_command) = (Provider::OpenaiCompatible, None, None);
                model.base_url = Some("http://offline.invalid".into());
            }
        }
        let refused = |error: io::Error| EngineError::Refused(format!("cannot make a temporary folder: {error}"));
        let scratch = tempfile::tempdir().map_err(refused)?;
        let folder = StateFolder::open(&scratch.path().join("state")).map_err(refused)?;
        let ((client, server), playbacks) = (Client::new("test"), Playbacks::new(is_offline));
        let setup = EngineSetup { folder: folder.clone(), cluster, secrets };
        let handle = engine::start_with(setup, server, Some(playbacks.clone()))?;
        Ok(Self { client, handle, playbacks, folder, _scratch: scratch })
    }

    pub fn stop(self) -> Result<(), EngineError> {
        self.handle.stop()?;
        Ok(())
    }

    pub async fn run(&self, case: &Case) -> Result<Attempt, EngineError> {
        let command = Command::Run { prompt: case.file.prompt.clone(), agent: Some(case.file.agent.clone()) };
        let run = self.client.submit(command).await?.task.ok_or(EngineError::Stopped)?;
        let playback = Arc::new(Playback::new(case.recording.clone(), case.file.live_reads));
        self.playbacks.insert(run, playback.clone());
        let state = self.run_to_end(run, &playback).await?;
        self.playbacks.remove(run);

        let mut calls = Vec::new();
        for call in state.calls.values() {
            calls.push((call, self.arguments(&call.arguments).await?));
        }
        let result = match state.tasks[&state.runs[&run].root].end.as_ref().and_then(|end| end.result.as_ref()) {
            Some(result) => self.client.text(result).await?,
            None => String::new(),
        };
        let workspace = self.handle.cluster.borrow().workspace.clone();
        let finished = FinishedRun { state: &state, run, result, calls, workspace: &workspace };

        let (mut failures, mut first_difference) = (Vec::new(), None);
        for departure in playback.departures() {
            let text = format!("{}, step {}: {}", state.tasks[&departure.task].agent, departure.step, departure.what);
            first_difference.get_or_insert_with(|| text.clone());
            if departure.fails && failures.is_empty() {
                failures.push(text);
            }
        }
        // Offline, all that follows a difference is its consequence.
        if failures.is_empty() || !self.playbacks.is_offline {
            failures.extend(case.file.expect.unmet(&finished, &case.recording.writes));
        }
        let usage = state.runs[&run].usage;
        Ok(Attempt {
            run,
            failures,
            first_difference,
            steps: finished.steps(),
            tokens: usage.tokens(),
            cost: usage.cost,
        })
    }

    async fn run_to_end(&self, run: RunId, playback: &Playback) -> Result<State, EngineError> {
        let (mut state, mut seen) = (State::default(), 0);
        loop {
            let idle_at = self.client.wait_idle(Some(vec![run])).await?;
            for event in self.client.events_after(EventScope::Run(run), seen, idle_at).await? {
                state.apply(&event).map_err(|error| EngineError::Refused(error.to_string()))?;
            }
            seen = idle_at;
            if state.inbox.is_empty() {
                return Ok(state);
            }
            for item in state.inbox.values() {
                let decision = self.decide(&state, item, playback).await?;
                let resolve = Command::Resolve { item: item.id, raised: item.raised, decision, by_person: false };
                // An earlier answer may have settled this item too.
                if self.client.submit(resolve).await.is_err() && state.inbox.len() == 1 {
                    return Ok(state);
                }
            }
        }
    }

    /// A question gets the answer that it had in the recording. Everything else is refused.
    async fn decide(&self, state: &State, item: &InboxItem, playback: &Playback) -> Result<InboxDecision, EngineError> {
        if let Some(call) = state.calls.get(&item.id).filter(|_| item.ask.kind == ItemKind::Question) {
            let key = CallKey::new(&call.tool, self.arguments(&call.arguments).await?);
            if let Some(answer) = playback.recorded_result(call.task, &key).filter(|answer| !answer.failed) {
                return Ok(InboxDecision::Answer { text: answer.text });
            }
        }
        Ok(InboxDecision::Deny { reason: None })
    }

    async fn arguments(&self, payload: &Payload) -> Result<serde_json::Value, EngineError> {
        Ok(serde_json::from_str(&self.client.text(payload).await?).unwrap_or_default())
    }

    /// Writes a run as `export` does, in place of any file at `path`.
    pub async fn export(&self, run: RunId, path: &Path) -> io::Result<()> {
        let overview = self.client.overview().await.map_err(io::Error::other)?;
        let reader = JournalReader::open(&self.folder.journal()).map_err(io::Error::other)?;
        journal::export_beside(&reader, &overview, run, path).await?.persist(path)?;
        Ok(())
    }
}
