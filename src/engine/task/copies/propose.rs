//! The first half of `apply_changes`: merges what has changed meanwhile into the copy, runs the agent's check there, and
//! journals what would be applied. It changes nothing outside the copy.

use std::{io, path::PathBuf, sync::Arc};

use itertools::Itertools;
use serde::Deserialize;
use tokio::sync::oneshot;

use super::{
    Copies, CopyEvent,
    completion::{can_send_back, send_back},
    real_workspace, record_state,
};
use crate::{
    config::Agent,
    engine::{Backends, Context, Effect, Input, Result, call::results::end_call},
    protocol::*,
    state::{Call, CallPhase, State},
    workspace::{
        CallGrant, Workspace,
        copies::{ApplyTarget, Patch, Rebased},
    },
};

/// How often conflicts go back to an agent before its task fails.
pub(super) const MAX_CONFLICT_ROUNDS: usize = 3;
const MAX_NAMED_PATHS: usize = 20;
const CONFLICT: &str = include_str!("../../../../assets/prompts/conflict.md");

pub struct Proposal {
    rebased: Rebased,
    patch: Patch,
    protected: Option<String>,
    check: Option<CheckRun>,
}

struct CheckRun {
    command: String,
    max_retries: usize,
    passed: bool,
    output: String,
}

pub(super) fn target_of(state: &State, call: &Call, workspace: &Workspace) -> ApplyTarget {
    state.copy_for(call).map_or_else(|| ApplyTarget::Workspace(workspace.path().into()), ApplyTarget::Copy)
}

impl Copies {
    pub(super) fn propose(&mut self, cx: &mut Context, backends: &Backends, agent: &Agent, id: CallId) -> Result {
        let call = &cx.state.calls[&id];
        let (task, is_undo) = (call.task, call.undoes.is_some());
        let state = if is_undo {
            CopyState::deserialize(&cx.journal.json(&call.arguments)?["undo"]).ok()
        } else {
            cx.state.tasks[&task].copy
        };
        let found = match state {
            Some(state) => real_workspace(cx, backends, task).map(|workspace| (state, workspace)),
            None => Err("it has no changes".into()),
        };
        let (state, workspace) = match found {
            Ok(found) => found,
            Err(error) => {
                end_call(cx, id, CallState::Error, &format!("{error}."));
                return Ok(());
            }
        };
        // A test keeps to the files that it began with, since the real workspace may hold the recorded changes by now.
        let merges = !is_undo && (cx.playbacks.is_none() || cx.state.copy_for(call).is_some());
        let target = target_of(&cx.state, call, &workspace);
        let (store, real, secrets) = (self.store.clone(), workspace.clone(), cx.secrets.clone());
        let merge = move || -> io::Result<Proposal> {
            let rebased =
                if merges { store.rebase(task, state, &target)? } else { Rebased { state, conflicts: Vec::new() } };
            let protected = match target {
                ApplyTarget::Workspace(_) => store.protection(rebased.state, &real)?,
                ApplyTarget::Copy(_) => None,
            };
            Ok(Proposal { patch: store.patch(rebased.state, &secrets)?, rebased, protected, check: None })
        };
        let (check, max_retries) = (agent.check.clone().filter(|_| !is_undo), agent.max_check_retries);
        let grant = CallGrant { task, root: Some(self.store.folder_of(task)), ..CallGrant::default() };
        let (on_commit, committed) = oneshot::channel();
        let proposal = async move {
            // After a crash, the merge is taken back only if the journal has the state that it began from.
            committed.await.map_err(|_| "the engine has stopped")?;
            let merged = tokio::task::spawn_blocking(merge).await.map_err(io::Error::other).flatten();
            let mut proposal = merged.map_err(|error| error.to_string())?;
            if let Some(command) = check
                && proposal.rebased.conflicts.is_empty()
                && !proposal.patch.paths.is_empty()
            {
                let (passed, output) = workspace.run_check(&command, grant).await;
                proposal.check = Some(CheckRun { command, max_retries, passed, output });
            }
            Ok::<_, String>(proposal)
        };
        let report = async move { Input::Copies(CopyEvent::Proposed(id, Box::new(proposal.await))) };
        self.proposing.insert(id, cx.spawn(report));
        cx.emit(task, EventKind::CallStarted { call: id, writes: false });
        cx.after_commit(Effect::Run(Box::new(move || _ = on_commit.send(()))));
        Ok(())
    }

    pub(super) fn on_proposal(&mut self, cx: &mut Context, id: CallId, proposal: Result<Proposal, String>) {
        if self.proposing.remove(&id).is_none() || cx.state.calls[&id].phase != CallPhase::Running {
            return;
        }
        let Proposal { rebased: Rebased { state, conflicts }, patch, protected, check } = match proposal {
            Ok(proposal) => proposal,
            Err(error) => return end_call(cx, id, CallState::Error, &format!("They cannot be merged: {error}.")),
        };
        let task = cx.state.calls[&id].task;
        if cx.state.calls[&id].undoes.is_none() {
            record_state(cx, task, state);
        }
        if conflicts.is_empty() && patch.paths.is_empty() {
            return end_call(cx, id, CallState::Ok, "There are no changes to apply.");
        }
        let outcome = check.as_ref().map(|check| CheckOutcome {
            command: cx.secrets.redact(&check.command).into(),
            passed: check.passed,
            output: cx.store_redacted(&check.output),
        });
        let Patch { text, paths, added, removed } = patch;
        let paths = paths.into_iter().map(|path| cx.secrets.redact_owned(path)).collect();
        let protected = protected.map(|reason| cx.secrets.redact_owned(reason));
        let changes =
            ProposedChanges { state, patch: cx.journal.store(&text), paths, added, removed, protected, check: outcome };
        cx.emit(task, EventKind::ChangesProposed { call: id, changes: Arc::new(changes) });

        let (may_retry, rounds) = (can_send_back(&cx.state.tasks[&task]), failed_rounds(&cx.state, task));
        if !conflicts.is_empty() {
            if !may_retry || rounds.conflicts >= MAX_CONFLICT_ROUNDS {
                return end_in_conflict(cx, id, &conflicts);
            }
            let text = format!("{CONFLICT}\nThe files: {}", list_paths(&conflicts));
            send_back(cx, id, CallState::Error, Participant::Engine, &text);
        } else if let Some(check) =
            check.filter(|check| !check.passed && may_retry && rounds.checks < check.max_retries)
        {
            let CheckRun { command, output, .. } = check;
            let text = format!(
                "The check `{command}` failed on your changes. Fix them, then give your whole result again.\n\n{output}"
            );
            send_back(cx, id, CallState::Error, Participant::Engine, &text);
        }
    }
}

#[derive(Default)]
pub(super) struct FailedRounds {
    pub conflicts: usize,
    checks: usize,
}

/// How often the engine has sent a task's changes back to it.
pub(super) fn failed_rounds(state: &State, task: TaskId) -> FailedRounds {
    let (task, mut rounds) = (&state.tasks[&task], FailedRounds::default());
    for call in task.steps[task.kept_steps()..].iter().flat_map(|step| &step.calls).map(|call| &state.calls[call]) {
        match call.changes.as_ref().filter(|_| call.state() == CallState::Error) {
            Some(changes) if changes.check.as_ref().is_some_and(|check| !check.passed) && !call.writes => {
                rounds.checks += 1
            }
            Some(_) => rounds.conflicts += 1,
            None => {}
        }
    }
    rounds
}

pub(super) fn end_in_conflict(cx: &mut Context, call: CallId, paths: &[PathBuf]) {
    end_call(cx, call, CallState::Error, &format!("They conflict with other edits in {}.", list_paths(paths)));
}

pub(super) fn list_paths(paths: &[PathBuf]) -> String {
    let names = paths.iter().take(MAX_NAMED_PATHS).map(|path| escape_control_line(&path.to_string_lossy()));
    let rest = (paths.len() > MAX_NAMED_PATHS).then(|| format!("and {} more", paths.len() - MAX_NAMED_PATHS));
    names.chain(rest).join(", ")
}
