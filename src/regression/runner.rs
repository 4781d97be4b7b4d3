//! Runs cases on an engine of their own, whose journal is thrown away afterwards.

use std::{collections::BTreeSet, io, path::Path, sync::Arc};

use serde::Serialize;

use super::{Case, Judge, OriginalFiles, copies::TestCopies, expect::FinishedRun, rubric::Verdict};
use crate::{
    client::Client,
    config::{Cluster, Provider},
    engine::{self, EngineHandle, EngineSetup},
    journal::{self, JournalReader, StateFolder},
    protocol::*,
    recording::{CallKey, Playback, Playbacks, Recording},
    report::records,
    secrets::Secrets,
    state::{InboxItem, State},
};

pub struct TestEngine<'a> {
    client: Client,
    handle: EngineHandle,
    playbacks: Playbacks,
    copies: TestCopies,
    judge: &'a Judge,
    folder: StateFolder,
    secrets: Secrets,
    _scratch: tempfile::TempDir,
}

/// One run of a case.
#[derive(Clone, Default, Serialize)]
pub struct Attempt {
    #[serde(skip)]
    pub run: RunId,
    /// Empty if it passed.
    pub failures: Vec<String>,
    /// The first step at which the run left its recording.
    pub first_difference: Option<String>,
    /// The task and the step to look at first.
    #[serde(skip)]
    pub place: (TaskId, Option<u32>),
    /// The verdict on the case's rubric.
    pub model_judged: Option<Verdict>,
    /// The expectations that need a live run.
    pub not_judged: Vec<&'static str>,
    pub steps: usize,
    pub tokens: u64,
    pub cost: f64,
}

impl<'a> TestEngine<'a> {
    pub fn start(mut cluster: Cluster, secrets: Secrets, judge: &'a Judge, is_offline: bool) -> EngineResult<Self> {
        cluster.fleet = None;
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
        let setup = EngineSetup { folder: folder.clone(), cluster, secrets: secrets.clone() };
        let handle = engine::start_with(setup, server, Some(playbacks.clone()))?;
        let copies = TestCopies::new(handle.cluster.borrow().clone(), &folder, &secrets, handle.copies.clone());
        Ok(Self { client, handle, playbacks, copies, judge, folder, secrets, _scratch: scratch })
    }

    pub async fn stop(self) -> EngineResult<()> {
        self.copies.shutdown().await;
        let copies = self.handle.copies.clone();
        self.handle.stop()?;
        // A run that was interrupted still has its copies, whose folders need more than a plain removal.
        let removed = copies.remove(&copies.stored());
        removed.map_err(|error| EngineError::Refused(format!("cannot remove a copy of the workspace: {error}")))
    }

    /// The files that a run of this case begins with. `None` if the run as a whole needs no copy of the workspace.
    pub async fn starting_copy(&self, case: &Case) -> EngineResult<Option<CopyState>> {
        if self.playbacks.is_offline || (!case.recording.changes_files() && case.file.expect.check.is_none()) {
            return Ok(None);
        }
        let failed = |error| EngineError::Refused(format!("cannot copy the workspace for `{}`: {error}", case.name));
        self.copies.snapshot_with(case.original_files.clone()).await.map(Some).map_err(failed)
    }

    /// The files that a run of this engine changed, as they were before it.
    pub fn original_files(&self, recording: &Recording) -> io::Result<OriginalFiles> {
        OriginalFiles::of_run(recording, &self.handle.copies, &self.handle.cluster.borrow().workspace, &self.secrets)
    }

    pub async fn run(&self, case: &Case, starting_copy: Option<CopyState>) -> EngineResult<Attempt> {
        let invalid = |error| EngineError::Invalid(format!("case `{}`: {error}", case.name));
        if let Some(rubric) = &case.file.expect.rubric {
            self.judge.check_model(rubric).map_err(invalid)?;
        }
        let playback = Arc::new(Playback::new(case.recording.clone(), case.file.live_reads, starting_copy));
        let (prompt, agent) = (case.file.prompt.clone(), case.file.agent.clone());
        let command = Command::RunTest { playback: self.playbacks.prepare(playback.clone()), prompt, agent };
        let run = match self.client.submit(command).await {
            Err(EngineError::Invalid(error)) => return Err(invalid(error)),
            started => started?.task.ok_or(EngineError::Stopped)?,
        };
        let state = self.run_to_end(run, &playback).await?;
        self.playbacks.remove(run);

        let mut calls = Vec::new();
        for call in state.calls.values() {
            calls.push((call, self.client.json(&call.arguments).await?));
        }
        let end = state.tasks[&state.runs[&run].root].end.as_ref();
        let result = records::text(&self.client, end.and_then(|end| end.result.as_ref())).await?.unwrap_or_default();
        let cluster = self.handle.cluster.borrow().clone();
        let tools = if case.file.expect.forbids_calls() { self.tool_names(&state).await? } else { BTreeSet::new() };
        let (workspace, servers) = (&cluster.workspace, cluster.servers.keys().cloned().collect());
        let finished = FinishedRun { state: &state, run, result, calls, workspace, tools, servers };

        let usage = state.runs[&run].usage;
        let mut attempt = Attempt {
            run,
            place: (finished.root().id, None),
            steps: finished.steps(),
            tokens: usage.tokens(),
            cost: usage.cost,
            ..Attempt::default()
        };
        for departure in playback.departures() {
            let text = format!("{}, step {}: {}", state.tasks[&departure.task].agent, departure.step, departure.what);
            if attempt.first_difference.is_none() {
                attempt.first_difference = Some(text.clone());
                attempt.place = (departure.task, Some(departure.step));
            }
            if departure.fails && attempt.failures.is_empty() {
                attempt.failures.push(text);
            }
        }
        self.check_expectations(case, &finished, &mut attempt).await?;
        Ok(attempt)
    }

    async fn check_expectations(&self, case: &Case, run: &FinishedRun<'_>, attempt: &mut Attempt) -> EngineResult<()> {
        let (expect, is_offline) = (&case.file.expect, self.playbacks.is_offline);
        // Offline, all that follows a difference is its consequence.
        if attempt.failures.is_empty() || !is_offline {
            attempt.failures.extend(expect.unmet(run, &case.recording.writes));
        }
        if is_offline {
            attempt.not_judged.extend(expect.check.as_ref().map(|_| "check"));
            attempt.not_judged.extend(expect.rubric.as_ref().map(|_| "rubric"));
            return Ok(());
        }
        if let Some(command) = &expect.check
            && let Err(failure) = self.copies.run_check(command, run.root().copy).await
        {
            attempt.failures.push(self.secrets.redact_owned(failure));
        }
        if let Some(rubric) = &expect.rubric {
            let task = self.client.text(&run.root().description).await?;
            match self.judge.judge(rubric, &task, run).await {
                Ok(verdict) => {
                    if !verdict.passed {
                        let Verdict { model, reason, .. } = &verdict;
                        attempt.failures.push(format!("the rubric is not met (model-judged by {model}): {reason}"));
                    }
                    attempt.model_judged = Some(verdict);
                }
                Err(error) => attempt.failures.push(format!("the rubric could not be judged: {error}")),
            }
        }
        Ok(())
    }

    async fn run_to_end(&self, run: RunId, playback: &Playback) -> EngineResult<State> {
        let (mut state, mut seen) = (State::default(), 0);
        loop {
            let idle_at = self.client.wait_idle(Some(vec![run])).await?;
            for event in self.client.events_after(EventScope::Run(run), seen, idle_at).await? {
                state.apply(&event)?;
            }
            seen = idle_at;
            let mut has_answered = false;
            for item in state.inbox.values() {
                let (decision, by_person) = (self.decide(&state, item, playback).await?, item.ask.needs_person);
                let resolve = Command::Resolve { item: item.id, raised: item.raised, decision, by_person };
                // An earlier answer may have settled this item too.
                has_answered |= self.client.submit(resolve).await.is_ok();
            }
            if !has_answered {
                return Ok(state);
            }
        }
    }

    /// A question gets the answer that it had in the recording. A call is approved, since the engine of a test sends
    /// nothing on such an approval but a write to a throwaway copy. Everything else is refused.
    async fn decide(&self, state: &State, item: &InboxItem, playback: &Playback) -> EngineResult<InboxDecision> {
        if item.ask.kind == ItemKind::Approval {
            return Ok(InboxDecision::Approve { arguments: None });
        }
        if let Some(call) = state.calls.get(&item.id).filter(|_| item.ask.kind == ItemKind::Question) {
            let key = CallKey::new(&call.tool, self.client.json(&call.arguments).await?);
            if let Some(answer) = playback.recorded_result(call.task, &key).filter(|answer| !answer.failed) {
                return Ok(InboxDecision::Answer { text: answer.text });
            }
        }
        Ok(InboxDecision::Deny { reason: None })
    }

    async fn tool_names(&self, state: &State) -> EngineResult<BTreeSet<String>> {
        let mut names: BTreeSet<String> = crate::workspace::tool_schemas().map(|(name, _)| name).collect();
        names.extend(crate::gate::builtin_names().chain([APPLY_CHANGES.into()]));
        for prompt in state.tasks.values().filter_map(|task| task.prompt.as_ref()) {
            let tools: Vec<ToolSpec> =
                serde_json::from_value(self.client.json(&prompt.tools).await?).unwrap_or_default();
            names.extend(tools.into_iter().map(|tool| tool.name));
        }
        Ok(names)
    }

    /// Writes a run as `export` does, in place of any file at `path`.
    pub async fn export(&self, run: RunId, path: &Path) -> EngineResult<()> {
        let overview = self.client.overview().await?;
        let reader = JournalReader::open(&self.folder.journal())?;
        journal::export_beside(&reader, &overview, run, path).await?.persist(path).map_err(|error| error.error)?;
        Ok(())
    }
}
