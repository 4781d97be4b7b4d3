//! What a call of the bundled server would touch and change. For a task on a worker, the worker has to look.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{Engine, Result};
use crate::{
    fleet::wire::{PreflightCall, ToWorker, WorkerId, WorkerPreflight},
    gate::bundled_tool,
    protocol::*,
    state::Call,
    workspace::{CallInspection, ChangePreview},
};

#[derive(Default)]
pub struct Sights {
    latest: HashMap<CallId, WorkerPreflight>,
    /// Those that the gate has not judged by yet. A call is looked at afresh each time that it could start.
    fresh: HashSet<CallId>,
    awaited: bool,
}

impl Sights {
    pub fn expire(&mut self) {
        self.fresh.clear();
    }

    pub fn forget(&mut self, call: CallId) {
        self.latest.remove(&call);
    }
}

/// No worker has looked at the call, so where its paths lead is not known.
pub struct Unseen;

impl Engine {
    /// `None` for a call that policy judges by its arguments as they are.
    pub(super) fn inspect(&self, call: &Call, arguments: &Value) -> Result<Option<CallInspection>, Unseen> {
        Ok(match self.sight(call)? {
            Some(sight) => sight.inspection.clone(),
            None => self.site.inspect(self.state.own_workspace(call.task), &call.tool, arguments),
        })
    }

    /// What a workspace write would change. An error means that it could not succeed.
    pub(super) fn preview(&self, call: &Call, arguments: &Value) -> Result<Option<ChangePreview>, String> {
        match self.sight(call) {
            Ok(Some(sight)) => sight.preview.clone(),
            Ok(None) => self.site.preview(self.state.own_workspace(call.task), &call.tool, arguments),
            Err(Unseen) => Err("Not run: its file has changed, and its worker has left. Read it again.".into()),
        }
    }

    /// Whether the call is for the bundled server of a worker.
    pub(super) fn is_out_of_sight(&self, call: &Call) -> bool {
        let agent = &self.author_of(call).agent;
        let seated = self.seats.get(&call.task).filter(|seat| seat.is_equipped());
        bundled_tool(&call.tool).is_some()
            && seated.map_or_else(|| self.cluster.runs_on_workers(agent), |seat| seat.post(agent).is_some())
    }

    fn sight(&self, call: &Call) -> Result<Option<&WorkerPreflight>, Unseen> {
        let latest = || self.seats.get(&call.task)?.sights.latest.get(&call.id);
        self.is_out_of_sight(call).then(|| latest().ok_or(Unseen)).transpose()
    }

    /// True while the worker looks. All of a task's calls wait for that, so that they start in their order.
    pub(super) fn await_sights(&mut self, id: TaskId, calls: &[CallId]) -> Result<bool> {
        let Some(seat) = self.seats.get(&id).filter(|seat| !seat.posts.is_empty()) else { return Ok(false) };
        let calls = calls.iter().map(|call| &self.state.calls[call]);
        let unseen =
            Vec::from_iter(calls.filter(|call| !seat.sights.fresh.contains(&call.id) && self.is_out_of_sight(call)));
        let worker = unseen.first().and_then(|call| self.post_for(call)).map(|post| post.worker);
        if let Some(worker) = worker.filter(|_| !seat.sights.awaited) {
            let looked = |call: &Call| {
                Ok(PreflightCall {
                    call: call.id,
                    tool: call.tool.clone(),
                    arguments: self.journal.json(&call.arguments)?,
                })
            };
            let calls = unseen.into_iter().map(looked).collect::<Result<_>>()?;
            self.fleet.order(
                worker,
                ToWorker::Preflight { task: id, root: self.state.own_workspace(id).map(Into::into), calls },
            );
        }
        if let Some(seat) = self.seats.get_mut(&id) {
            seat.sights.awaited = worker.is_some();
            if worker.is_none() {
                seat.sights.expire();
            }
        }
        Ok(worker.is_some())
    }

    pub(super) fn on_seen(&mut self, worker: WorkerId, id: TaskId, sights: Vec<(CallId, WorkerPreflight)>) {
        let Some(seat) = self.seats.get_mut(&id).filter(|seat| seat.posts.iter().any(|post| post.worker == worker))
        else {
            return;
        };
        seat.sights.awaited = false;
        let ready = &self.state.tasks[&id].open.ready;
        seat.sights.fresh.extend(sights.iter().map(|(call, _)| *call).filter(|call| ready.contains(call)));
        seat.sights.latest.extend(sights);
        self.wake(id);
    }
}
