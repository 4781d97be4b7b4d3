//! Takes a call through the gate: refuses it, puts it in the inbox, or commits its start and sends it.

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use tokio::task::AbortHandle;

use super::{Engine, Input, Result, commit::Effect, outfit::Outfit};
use crate::{
    fleet::wire::{Granted, Order, WorkerId},
    gate::{Findings, Outcome, Permit, Returned, Route, Target, Verdict, execute},
    mcp::Caller,
    protocol::*,
    state::{Call, Phase},
    toolbox::Grant,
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
        if call.phase != Phase::Ready || !self.state.tasks[&call.task].may_start_calls_of(call.step) {
            return Ok(());
        }
        let Some(outfit) = self.outfit_for(call) else {
            self.finish_call(id, Returned::error("Not run: its agent is no longer in the cluster."));
            return Ok(());
        };
        if let Some(refusal) = self.over_cap(call, &outfit.agent) {
            self.finish_call(id, Returned::error(refusal));
            return Ok(());
        }
        let arguments = self.journal.json(&call.arguments)?;
        let definition = outfit
            .kit
            .get(&call.tool)
            .and_then(|tool| if let Route::Mcp(tool) = &tool.route { Some(tool.definition) } else { None });
        definition.into_iter().for_each(|definition| self.hold_rules_to(id, definition));
        let call = &self.state.calls[&id];
        let Ok(inspection) = self.inspect(call, &arguments) else {
            self.wake(call.task);
            return Ok(());
        };
        let script_guard =
            || self.post_for(call).map_or_else(|| self.site.script_guard(), |post| post.gear.script_guard.clone());
        let findings = Findings { inspection, script_guard: outfit.kit.skills.as_ref().and_then(|_| script_guard()) };
        let verdict = match self.gate.judge(&self.state, call, &arguments, &outfit.kit, findings) {
            refused @ Verdict::Refuse(..) => refused,
            verdict => {
                let schema = outfit.kit.get(&call.tool).map_or(&Value::Null, |tool| &tool.route.spec().parameters);
                self.repeated_write(id, schema)?.map_or(verdict, |reason| Verdict::Ask { reason, needs_person: true })
            }
        };
        match verdict {
            Verdict::Refuse(state, reason) => self.end_call(id, state, &reason),
            Verdict::Ask { reason, needs_person } => self.ask_approval(
                id,
                &arguments,
                Ask { needs_person, definition, ..Ask::of_person(ItemKind::Approval, &reason) },
            ),
            Verdict::Run(Route::Builtin(tool, _)) => self.run_builtin(id, tool, arguments)?,
            Verdict::Run(Route::Mcp(tool)) => self.start_call(id, Target::Mcp(tool), arguments, &outfit),
            Verdict::Run(Route::Skill { .. }) => self.run_skill_tool(id, &outfit, arguments),
        }
        Ok(())
    }

    /// The tools that a call may use.
    pub(super) fn outfit_for(&self, call: &Call) -> Option<Arc<Outfit>> {
        self.seats.get(&call.task)?.outfit(&self.author_of(call).agent).cloned()
    }

    fn ask_approval(&mut self, id: CallId, arguments: &Value, ask: Ask) {
        let change = match self.preview(&self.state.calls[&id], arguments) {
            Err(error) => return self.finish_call(id, Returned::error(self.secrets.redact(&error))),
            Ok(preview) => preview.map(|preview| Change {
                path: preview.path,
                diff: self.take_in(&preview.diff),
                added: preview.added,
                removed: preview.removed,
                base: preview.base,
            }),
        };
        self.raise(id, self.state.calls[&id].task, Ask { change, ..ask });
    }

    pub(super) fn raise(&mut self, id: CallId, task: TaskId, ask: Ask) {
        self.commits.hurry();
        self.emit(task, EventKind::Asked { id, task, ask: Box::new(ask) });
    }

    pub(super) fn raise_unknown(&mut self, id: CallId, reason: &str) {
        self.raise(id, self.state.calls[&id].task, Ask::of_person(ItemKind::UnknownOutcome, reason));
    }

    pub(super) fn start_call(&mut self, id: CallId, target: Target, arguments: Value, outfit: &Outfit) {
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
        let grant = Grant { by_person, base, task: holder, root, search_rules };
        let trace = self.state.runs[&self.state.tasks[&task].run].trace;
        let trace = TraceParent { trace, span: self.state.calls[&id].span() };
        let caller = Caller {
            task: holder,
            call: id,
            agent: outfit.agent.name.clone(),
            trace,
            meta: Default::default(),
            warrant: Default::default(),
        };
        self.emit(task, EventKind::CallStarted { call: id, writes: target.writes() });
        if target.writes() {
            self.journal.require_sync();
        }
        let arguments = if let Value::Object(fields) = arguments { fields } else { Default::default() };
        self.after_commit(Effect::Send(
            id,
            Box::new(Permit { target, grant, arguments, caller, retries: outfit.agent.tool_retry_policy }),
            worker,
        ));
    }

    pub(super) fn send(&mut self, call: CallId, permit: Permit, worker: Option<WorkerId>) {
        // It may have been canceled while its start was being committed.
        let Some(started) = self.state.calls.get(&call).filter(|call| call.phase == Phase::Running) else { return };
        if let Some(worker) = worker {
            let Permit { target, grant, arguments, caller, .. } = permit;
            let (task, tool) = (started.task, started.tool.clone());
            let granted = Granted { tool, writes: target.writes(), arguments, grant, caller };
            if self.fleet.order(worker, Order::Run(Box::new(granted))) {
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
            Some(Flight::Away(worker)) => _ = self.fleet.order(worker, Order::Abort(call)),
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
                .any(|call| call.writes && call.phase == Phase::Running)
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

    pub(super) fn on_outcome(&mut self, id: CallId, outcome: Outcome) {
        if self.flights.remove(&id).is_none() {
            return;
        }
        if self.state.calls[&id].writes {
            // Until its result is committed, a crash would make it an unknown outcome.
            self.commits.hurry();
        }
        match outcome {
            Outcome::Returned(returned) => self.finish_call(id, returned),
            Outcome::Unknown(reason) => self.raise_unknown(id, &reason),
            Outcome::Stale => {
                let call = &self.state.calls[&id];
                let Ok(arguments) = self.journal.json(&call.arguments) else { return };
                let protected = self.inspect(call, &arguments).ok().flatten().and_then(|seen| seen.protected);
                let ask = Ask::of_person(ItemKind::Approval, "the file has changed since its diff was shown");
                self.ask_approval(id, &arguments, Ask { needs_person: protected.is_some(), ..ask });
            }
        }
    }
}
