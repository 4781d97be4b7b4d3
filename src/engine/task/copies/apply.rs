//! The second half of `apply_changes`: the gate judges the proposed changes, and they are applied once that is committed.

use std::io;

use serde_json::{Value, json};

use super::{
    Copies, CopyEvent, JobOutcome,
    completion::{begin_apply, describe},
    propose::{MAX_CONFLICT_ROUNDS, end_in_conflict, failed_rounds, target_of},
    real_workspace,
};
use crate::{
    config::Agent,
    engine::{
        Result,
        backends::Backends,
        call::results::{end_call, record_result},
        context::Context,
        inbox,
        input::{Effect, Input},
    },
    gate::{Gate, PermissionDecision},
    protocol::*,
    state::COPY_REASON,
    workspace::copies::{ApplyOutcome, ApplyRequest},
};

impl Copies {
    /// Takes the next step with a call of `apply_changes` that is ready.
    pub fn dispatch(
        &mut self,
        cx: &mut Context,
        backends: &Backends,
        gate: &mut Gate,
        agent: &Agent,
        id: CallId,
    ) -> Result {
        let call = &cx.state.calls[&id];
        let Some(changes) = call.changes.clone() else { return self.propose(cx, backends, agent, id) };
        let mut decision = gate.authorize_changes(&cx.state, call, &changes);
        if cx.state.may_repeat_original(call) {
            decision = decision.require_person(COPY_REASON);
        }
        match decision {
            PermissionDecision::Refuse(reason) => end_call(cx, id, CallState::Denied, &reason),
            PermissionDecision::Ask { reason, needs_person } => ask(cx, id, &reason, needs_person),
            PermissionDecision::Run => {
                cx.emit(call.task, EventKind::CallStarted { call: id, writes: true });
                cx.journal.require_sync();
                let (inputs, committed) = (self.inputs.clone(), CopyEvent::StartCommitted(id, cx.journal.last()));
                cx.after_commit(Effect::Run(Box::new(move || _ = inputs.send(Input::Copies(committed)))));
            }
        }
        Ok(())
    }

    pub(super) fn apply(&mut self, cx: &mut Context, backends: &Backends, id: CallId, started: Seq) {
        let Some(call) = cx.running_call(id, started) else { return };
        let (Some(changes), Ok(mut arguments)) = (&call.changes, cx.journal.json(&call.arguments)) else { return };
        if call.undoes.is_some()
            && let Value::Object(fields) = &mut arguments
        {
            fields.shift_remove("undo");
        }
        let choice = match serde_json::from_value(arguments) {
            Ok(choice) => choice,
            Err(error) => return self.on_applied(cx, id, Ok(ApplyOutcome::BadChoice(error.to_string()))),
        };
        // A test never changes the real workspace.
        if cx.playbacks.is_some() && cx.state.copy_for(call).is_none() {
            let undo = CopyState { files: changes.state.base, ..changes.state };
            return self.on_applied(cx, id, Ok(ApplyOutcome::Applied { undo }));
        }
        let target = match real_workspace(cx, backends, call.task) {
            Ok(workspace) => target_of(&cx.state, call, &workspace),
            Err(error) => return self.on_applied(cx, id, Err(io::Error::other(error))),
        };
        let message = summary_line(cx.state.tasks[&call.task].description.preview(), 72);
        let (request, secrets) =
            (ApplyRequest { call: id, state: changes.state, target, choice, message }, cx.secrets.clone());
        self.spawn(move |store| JobOutcome::Applied(id, store.apply(&request, &secrets)));
    }

    /// Gives their results to the calls that had applied all their changes when the last engine stopped.
    pub(super) fn finish_applied_calls(&mut self, cx: &mut Context) {
        let open = cx.state.calls.values().filter(|call| call.changes.is_some() && call.output.is_none());
        let applied: Vec<_> = open.filter_map(|call| Some((call.id, self.store.undo_of(call.id)?))).collect();
        for (call, undo) in applied {
            self.on_applied(cx, call, Ok(ApplyOutcome::Applied { undo }));
        }
    }

    /// Its task may have been canceled meanwhile. The outcome is then no longer unknown.
    pub(super) fn on_applied(&mut self, cx: &mut Context, id: CallId, outcome: io::Result<ApplyOutcome>) {
        let Some(call) = cx.state.calls.get(&id).filter(|call| call.output.is_none()) else { return };
        let (task, is_undo) = (call.task, call.undoes.is_some());
        let has_choice = |choice: Value| choice.get("files").or(choice.get("hunks")).is_some();
        let is_part = call.proposed.is_some() && cx.journal.json(&call.arguments).is_ok_and(has_choice);
        let all = call.changes.as_deref().map(describe).unwrap_or_default();
        let what = if is_part {
            format!("only the operator's choice from the proposed changes, which were to {all}")
        } else {
            format!("the changes to {all}")
        };
        match outcome {
            Ok(ApplyOutcome::Applied { undo }) => {
                let text = cx.journal.store(&format!("Applied {what}."));
                let restore = Some(cx.journal.store(&json!({"undo": undo}).to_string()));
                record_result(cx, id, CallState::Ok, CallOutput { text, restore, ..CallOutput::default() });
                cx.journal.require_sync();
                let store = self.store.clone();
                cx.after_commit(Effect::Run(Box::new(move || store.forget(id))));
            }
            Ok(ApplyOutcome::Committed { branch }) => {
                let text = format!("Committed {what} to the new branch {branch}. The working tree is as it was.");
                end_call(cx, id, CallState::Ok, &text);
            }
            Ok(ApplyOutcome::BadChoice(error)) if cx.state.tasks[&task].is_live() => {
                ask(cx, id, &format!("nothing was applied, because {error}"), true);
            }
            Ok(ApplyOutcome::BadChoice(error)) => {
                end_call(cx, id, CallState::Error, &format!("Nothing was applied: {error}."))
            }
            Ok(ApplyOutcome::Conflict(paths)) => {
                end_in_conflict(cx, id, &paths);
                // A new call merges those edits into the copy, and so takes the conflict to the agent.
                let owner = &cx.state.tasks[&task];
                let may_retry =
                    !is_undo && owner.is_live() && failed_rounds(&cx.state, task).conflicts <= MAX_CONFLICT_ROUNDS;
                if may_retry && let Some((_, result)) = owner.applying.as_deref().cloned() {
                    begin_apply(cx, task, &result);
                }
            }
            Err(error) => end_call(cx, id, CallState::Error, &format!("They cannot be written: {error}.")),
        }
        cx.commit_soon();
    }
}

fn ask(cx: &mut Context, id: CallId, reason: &str, needs_person: bool) {
    let call = &cx.state.calls[&id];
    let Some(changes) = &call.changes else { return };
    let path = match changes.paths.as_slice() {
        [only] => only.clone(),
        paths => pluralize(paths.len(), "file"),
    };
    let ProposedChanges { patch, added, removed, check, .. } = &**changes;
    let change = FileChange { path, diff: patch.clone(), added: *added, removed: *removed, base: BaseHashes::new() };
    let reason = match check {
        Some(check) => {
            format!("{reason}; the check `{}` {}", check.command, if check.passed { "passed" } else { "failed" })
        }
        None => reason.into(),
    };
    let request = inbox::approval(&cx.secrets.redact(&reason), needs_person);
    let task = call.task;
    inbox::enqueue(cx, id, task, InboxRequest { change: Some(change), ..request });
}
