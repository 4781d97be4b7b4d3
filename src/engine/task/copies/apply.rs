//! The second half of `apply_changes`: the gate judges the proposed changes, and they are applied once that is committed.

use std::{io, sync::Arc};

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
        Backends, Context, Effect, Input, Result,
        call::results::{NewArtifact, end_call, publish, record_result},
        inbox,
    },
    gate::GateDecision,
    protocol::*,
    state::COPY_REASON,
    workspace::copies::{ApplyOutcome, ApplyRequest, PartialChanges, Patch},
};

impl Copies {
    /// Takes the next step with a call of `apply_changes` that is ready.
    pub fn dispatch(&mut self, cx: &mut Context, backends: &mut Backends, agent: &Agent, id: CallId) -> Result {
        let call = &cx.state.calls[&id];
        let Some(changes) = call.changes.clone() else { return self.propose(cx, backends, agent, id) };
        let mut decision = backends.gate.authorize_changes(&cx.state, call, &changes);
        if cx.state.may_repeat_original(call) {
            decision = decision.require_person(COPY_REASON);
        }
        match decision {
            GateDecision::Refuse(_, reason) => end_call(cx, id, CallState::Denied, &reason),
            GateDecision::Ask { reason, needs_person } => ask(cx, id, &reason, needs_person),
            GateDecision::Run(()) => {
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
            Err(error) => return self.on_applied(cx, id, Ok(ApplyOutcome::BadChoice(error.to_string())), None),
        };
        // A test never changes the real workspace.
        if cx.playbacks.is_some() && cx.state.copy_for(call).is_none() {
            let undo = CopyState { files: changes.state.base, ..changes.state };
            return self.on_applied(cx, id, Ok(ApplyOutcome::Applied { undo }), None);
        }
        let target = match real_workspace(cx, backends, call.task) {
            Ok(workspace) => target_of(&cx.state, call, &workspace),
            Err(error) => return self.on_applied(cx, id, Err(io::Error::other(error)), None),
        };
        let message = summary_line(cx.state.tasks[&call.task].description.preview(), 72);
        let (request, secrets) =
            (ApplyRequest { call: id, state: changes.state, target, choice, message }, cx.secrets.clone());
        self.spawn(move |store| match store.divide(request.state, &request.choice, &secrets) {
            Ok(part) => JobOutcome::Applied(id, store.apply(&request, &secrets), part.map(Box::new)),
            Err(error) => JobOutcome::Applied(id, Err(error), None),
        });
    }

    /// Gives their results to the calls that had applied all their changes when the last engine stopped.
    pub(super) fn finish_applied_calls(&mut self, cx: &mut Context) {
        let open = cx.state.calls.values().filter(|call| call.changes.is_some() && call.output.is_none());
        let applied: Vec<_> = open.filter_map(|call| Some((call.id, self.store.undo_of(call.id)?))).collect();
        for (id, undo) in applied {
            let call = &cx.state.calls[&id];
            let choice = cx.journal.json(&call.arguments).ok().and_then(|choice| serde_json::from_value(choice).ok());
            let divide = |(changes, choice): (&ProposedChanges, ApplyChoice)| {
                self.store.divide(changes.state, &choice, &cx.secrets).ok()?.map(Box::new)
            };
            let part = call.changes.as_deref().zip(choice).and_then(divide);
            self.on_applied(cx, id, Ok(ApplyOutcome::Applied { undo }), part);
        }
    }

    /// Its task may have been canceled meanwhile. The outcome is then no longer unknown.
    pub(super) fn on_applied(
        &mut self,
        cx: &mut Context,
        id: CallId,
        outcome: io::Result<ApplyOutcome>,
        part: Option<Box<PartialChanges>>,
    ) {
        let Some(call) = cx.state.calls.get(&id).filter(|call| call.output.is_none()) else { return };
        let (task, is_undo) = (call.task, call.undoes.is_some());
        match outcome {
            Ok(ApplyOutcome::Applied { undo }) => {
                let output = success(cx, id, part, |what| format!("Applied {what}."));
                let restore = Some(cx.journal.store(&json!({"undo": undo}).to_string()));
                record_result(cx, id, CallState::Ok, CallOutput { restore, ..output });
                cx.journal.require_sync();
                let store = self.store.clone();
                cx.after_commit(Effect::Run(Box::new(move || store.forget(id))));
            }
            Ok(ApplyOutcome::Committed { branch }) => {
                let text =
                    |what: &str| format!("Committed {what} to the new branch {branch}. The working tree is as it was.");
                let output = success(cx, id, part, text);
                record_result(cx, id, CallState::Ok, output);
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

/// The call's result. `sentence` is given the words for what was applied. What was left out becomes an artifact.
fn success(
    cx: &mut Context,
    id: CallId,
    part: Option<Box<PartialChanges>>,
    sentence: impl Fn(&str) -> String,
) -> CallOutput {
    let call = &cx.state.calls[&id];
    let (task, Some(proposed)) = (call.task, call.changes.clone()) else { return CallOutput::default() };
    let Some(part) = part.filter(|_| call.undoes.is_none()) else {
        let text = cx.store_redacted(&sentence(&format!("the changes to {}", describe(&proposed))));
        return CallOutput { text, ..CallOutput::default() };
    };
    let PartialChanges { state, chosen, left_out } = *part;
    let [applied, left_out] = [chosen, left_out].map(|Patch { text, paths, added, removed }| {
        let paths = paths.into_iter().map(|path| cx.secrets.redact_owned(path)).collect();
        ProposedChanges { state, patch: cx.journal.store(&text), paths, added, removed, ..(*proposed).clone() }
    });
    let (name, summary) = (&format!("left-out-{task}.patch"), &format!("Not applied: {}", describe(&left_out)));
    let content = left_out.patch.clone();
    let artifact = publish(cx, id, NewArtifact { name, media_type: "text/x-diff", summary, content, auxiliary: false });
    let text = format!(
        "{} The changes that were left out, to {}, are in the artifact {artifact}.",
        sentence(&format!("only the operator's choice of the changes, to {}", describe(&applied))),
        describe(&left_out)
    );
    CallOutput { text: cx.store_redacted(&text), applied: Some(Arc::new(applied)), ..CallOutput::default() }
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
