//! Takes a call through the gate: refuses it, puts it in the inbox, or commits its start and sends it.

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use tokio::task::AbortHandle;

use super::{Engine, Input, Result, commit::Effect, outfit::Outfit};
use crate::{
    executor::{AuthorizedCall, CallOutcome, CallTarget, ToolOutput, execute},
    fleet::wire::{GrantedCall, ToWorker, WorkerId},
    gate::{GateDecision, Preflight, ToolKind},
    mcp::McpCaller,
    protocol::*,
    state::{Call, CallPhase},
    workspace::CallGrant,
};

/// A call that has really been sent.
pub enum Flight {
    Here(AbortHandle),
    Away(WorkerId),
}

impl Engine {
    pub(super) fn pass_gate(&mut self, id: CallId) -> Result {
        let call = &self.state.calls[&id];
        // An earlier call of the same step may have ended the task, or paused it.
        if call.phase != CallPhase::Ready || !self.state.tasks[&call.task].may_start_calls_of(call.step) {
            return Ok(());
        }
        let Some(outfit) = self.outfit_for(call) else {
            self.finish_call(id, ToolOutput::error("Not run: its agent is no longer in the cluster."));
            return Ok(());
        };
        if let Some(refusal) = self.over_cap(call, &outfit.agent) {
            self.finish_call(id, ToolOutput::error(refusal));
            return Ok(());
        }
        let arguments = self.journal.json(&call.arguments)?;
        let definition = outfit
            .kit
            .get(&call.tool)
            .and_then(|tool| if let ToolKind::Mcp(tool) = &tool.kind { Some(tool.definition) } else { None });
        definition.into_iter().for_each(|definition| self.hold_rules_to(id, definition));
        let call = &self.state.calls[&id];
        let Ok(inspection) = self.inspect(call, &arguments) else {
            self.wake(call.task);
            return Ok(());
        };
        let script_guard =
            || self.post_for(call).map_or_else(|| self.site.script_guard(), |post| post.gear.script_guard.clone());
        let findings = Preflight { inspection, script_guard: outfit.kit.skills.as_ref().and_then(|_| script_guard()) };
        let verdict = match self.gate.authorize(&self.state, call, &arguments, &outfit.kit, findings) {
            refused @ GateDecision::Refuse(..) => refused,
            verdict => {
                let schema = outfit.kit.get(&call.tool).map_or(&Value::Null, |tool| &tool.kind.spec().parameters);
                self.repeated_write(id, schema)?
                    .map_or(verdict, |reason| GateDecision::Ask { reason, needs_person: true })
            }
        };
        match verdict {
            GateDecision::Refuse(state, reason) => self.end_call(id, state, &reason),
            GateDecision::Ask { reason, needs_person } => self.ask_approval(
                id,
                &arguments,
                InboxRequest { needs_person, definition, ..InboxRequest::human_only(ItemKind::Approval, &reason) },
            ),
            GateDecision::Run(ToolKind::Builtin(tool, _)) => self.run_builtin(id, tool, arguments)?,
            GateDecision::Run(ToolKind::Mcp(tool)) => self.start_call(id, CallTarget::Mcp(tool), arguments, &outfit),
            GateDecision::Run(ToolKind::Skill { .. }) => self.run_skill_tool(id, &outfit, arguments),
        }
        Ok(())
    }

    /// The tools that a call may use.
    pub(super) fn outfit_for(&self, call: &Call) -> Option<Arc<Outfit>> {
        self.seats.get(&call.task)?.outfit(&self.author_of(call).agent).cloned()
    }

    fn ask_approval(&mut self, id: CallId, arguments: &Value, ask: InboxRequest) {
        let change = match self.preview(&self.state.calls[&id], arguments) {
            Err(error) => return self.finish_call(id, ToolOutput::error(self.secrets.redact(&error))),
            Ok(preview) => preview.map(|preview| FileChange {
                path: preview.path,
                diff: self.take_in(&preview.diff),
                added: preview.added,
                removed: preview.removed,
                base: preview.base,
            }),
        };
        self.raise(id, self.state.calls[&id].task, InboxRequest { change, ..ask });
    }

    pub(super) fn raise(&mut self, id: CallId, task: TaskId, ask: InboxRequest) {
        self.commits.hurry();
        self.emit(task, EventKind::InboxItemRaised { id, task, ask: Box::new(ask) });
    }

    pub(super) fn raise_unknown(&mut self, id: CallId, reason: &str) {
        self.raise(id, self.state.calls[&id].task, InboxRequest::human_only(ItemKind::UnknownOutcome, reason));
    }

    pub(super) fn start_call(&mut self, id: CallId, target: CallTarget, arguments: Value, outfit: &Outfit) {
        let call = &self.state.calls[&id];
        let (task, worker) = (call.task, self.post_for(call).map(|post| post.worker));
        let (by_person, mut base) =
            call.approval.as_ref().map(|approval| (approval.by_person, approval.base.clone())).unwrap_or_default();
        // An edit may name another file. It may be created unseen, but not overwritten.
        let edited = call.proposed.as_ref().and_then(|_| self.preview(call, &arguments).ok()?);
        edited
            .into_iter()
            .flat_map(|preview| preview.base.into_keys())
            .for_each(|path| _ = base.entry(path).or_insert(None));
        let holder = self.gateway.holder_for(task);
        let (root, search_rules) =
            (self.state.own_workspace(task).map(Into::into), self.gate.search_rules(&self.state, call));
        let grant = CallGrant { by_person, base, task: holder, root, search_rules };
        let trace = self.state.runs[&self.state.tasks[&task].run].trace;
        let trace = TraceParent { trace, span: self.state.calls[&id].span() };
        let caller = McpCaller {
            task: holder,
            call: id,
            agent: outfit.agent.name.clone(),
            trace,
            meta: Default::default(),
            lease: Default::default(),
        };
        self.emit(task, EventKind::CallStarted { call: id, writes: target.writes() });
        if target.writes() {
            self.journal.require_sync();
        }
        let arguments = if let Value::Object(fields) = arguments { fields } else { Default::default() };
        self.after_commit(Effect::Send(
            id,
            Box::new(AuthorizedCall { target, grant, arguments, caller, retries: outfit.agent.tool_retry_policy }),
            worker,
        ));
    }

    pub(super) fn send(&mut self, call: CallId, permit: AuthorizedCall, worker: Option<WorkerId>) {
        // It may have been canceled while its start was being committed.
        let Some(started) = self.state.calls.get(&call).filter(|call| call.phase == CallPhase::Running) else { return };
        if let Some(worker) = worker {
            let AuthorizedCall { target, grant, arguments, caller, .. } = permit;
            let (task, tool) = (started.task, started.tool.clone());
            let granted = GrantedCall { tool, writes: target.writes(), arguments, grant, caller };
            if self.fleet.order(worker, ToWorker::Run(Box::new(granted))) {
                self.flights.insert(call, Flight::Away(worker));
            } else {
                self.interrupt(task, "its worker left");
                self.leave_worker(task);
            }
            return;
        }
        let (host, secrets, inputs) = (self.site.host.clone(), self.secrets.clone(), self.inputs.clone());
        let flight = tokio::spawn(async move {
            let retrying = |error, wait| _ = inputs.send(Input::Retrying { call, error, wait });
            let outcome = execute(&host, &secrets, permit, retrying).await;
            let _ = inputs.send(Input::Finished { call, outcome });
        });
        self.flights.insert(call, Flight::Here(flight.abort_handle()));
    }

    /// Cancels a call at its server. False if it is not in flight.
    pub(super) fn ground(&mut self, call: CallId) -> bool {
        match self.flights.remove(&call) {
            Some(Flight::Here(flight)) => flight.abort(),
            Some(Flight::Away(worker)) => _ = self.fleet.order(worker, ToWorker::Abort(call)),
            None => return false,
        }
        true
    }

    pub(super) fn has_writes_in_flight(&self) -> bool {
        self.commits.holds_calls()
            || self.remotes.is_unsettled()
            || self
                .flights
                .keys()
                .map(|call| &self.state.calls[call])
                .any(|call| call.writes && call.phase == CallPhase::Running)
    }

    pub(super) fn on_call_retry(&mut self, id: CallId, error: &str, wait: Duration) {
        if self.flights.contains_key(&id) {
            let task = self.state.calls[&id].task;
            self.emit(
                task,
                EventKind::Retried { task, call: Some(id), error: error.into(), wait_ms: wait.as_millis() as u64 },
            );
        }
    }

    pub(super) fn on_outcome(&mut self, id: CallId, outcome: CallOutcome) {
        if self.flights.remove(&id).is_none() {
            return;
        }
        if self.state.calls[&id].writes {
            // Until its result is committed, a crash would make it an unknown outcome.
            self.commits.hurry();
        }
        match outcome {
            CallOutcome::Returned(returned) => self.finish_call(id, returned),
            CallOutcome::Unknown(reason) => self.raise_unknown(id, &reason),
            CallOutcome::Stale => {
                let call = &self.state.calls[&id];
                let Ok(arguments) = self.journal.json(&call.arguments) else { return };
                let protected = self.inspect(call, &arguments).ok().flatten().and_then(|seen| seen.protected);
                let ask = InboxRequest::human_only(ItemKind::Approval, "the file has changed since its diff was shown");
                self.ask_approval(id, &arguments, InboxRequest { needs_person: protected.is_some(), ..ask });
            }
        }
    }
}
