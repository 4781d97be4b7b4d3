//! Stops a call that repeats an earlier write, if the engine or that write's gateway caller does not know its outcome.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::Dispatcher;
use crate::{
    engine::{Context, Result, ingress::gateway::note_unacknowledged},
    executor::Executor,
    gate::{GateDecision, bundled_tool, call_fingerprint},
    protocol::*,
    state::{COPY_REASON, Call, CallPhase, State},
};

/// A write of the same tool that a call may be repeating.
struct EarlierWrite {
    call: CallId,
    arguments: Payload,
    /// Its gateway caller has not heard its result. Otherwise it is the engine that does not know its outcome.
    is_unacknowledged: bool,
}

/// The gateway's writes that have come to the gate and have not ended, by the fingerprint of their arguments.
#[derive(Default)]
pub struct OpenGatewayWrites {
    calls: HashMap<Hash, BTreeSet<CallId>>,
    fingerprints: HashMap<CallId, Hash>,
}

impl OpenGatewayWrites {
    /// Returns the calls that have this fingerprint.
    fn insert(&mut self, call: CallId, fingerprint: Hash) -> &BTreeSet<CallId> {
        self.remove(call);
        self.fingerprints.insert(call, fingerprint);
        let same = self.calls.entry(fingerprint).or_default();
        same.insert(call);
        same
    }

    pub fn remove(&mut self, call: CallId) {
        if let Some(fingerprint) = self.fingerprints.remove(&call)
            && let Some(same) = self.calls.get_mut(&fingerprint)
            && same.remove(&call)
            && same.is_empty()
        {
            self.calls.remove(&fingerprint);
        }
    }
}

impl Dispatcher {
    /// Makes a call wait for a person if it may repeat an earlier write. `schema` describes its tool's arguments.
    pub(super) fn ask_if_repeated<T>(
        &mut self,
        cx: &mut Context,
        executor: &Executor,
        id: CallId,
        schema: &Value,
        may_write: bool,
        mut decision: GateDecision<T>,
    ) -> Result<GateDecision<T>> {
        if matches!(decision, GateDecision::Refuse(..)) {
            return Ok(decision);
        }
        if let Some(reason) = self.repeated_write(cx, executor, id, schema, may_write)? {
            decision = GateDecision::Ask { reason, needs_person: true };
        }
        if may_write && cx.state.may_repeat_original(&cx.state.calls[&id]) {
            decision = decision.require_person(COPY_REASON);
        }
        Ok(decision)
    }

    /// Why the call needs a person first, if it does.
    fn repeated_write(
        &mut self,
        cx: &mut Context,
        executor: &Executor,
        id: CallId,
        schema: &Value,
        may_write: bool,
    ) -> Result<Option<String>> {
        let call = &cx.state.calls[&id];
        let is_gateway_call = cx.state.tasks[&call.task].is_gateway_call();
        let is_gateway_write = is_gateway_call && may_write;
        let mut earlier = writes_with_unknown_outcome(&cx.state, executor, call);
        if is_gateway_call {
            earlier.extend(unacknowledged_writes(cx, call));
        }
        if earlier.is_empty() && !is_gateway_write {
            return Ok(None);
        }
        let fingerprint = |arguments: &Payload| fingerprint(cx, executor, call, schema, arguments);
        let own = fingerprint(call.proposed.as_ref().unwrap_or(&call.arguments))?;
        let mut repeated = Vec::new();
        for write in earlier {
            if fingerprint(&write.arguments)? == own {
                repeated.push(write);
            }
        }
        if is_gateway_write {
            repeated.extend(running_writes(&cx.state, call, self.gateway_writes.insert(id, own)));
        }
        Ok(settle(cx, id, &repeated))
    }
}

/// Records what the call means for the writes that it repeats, and says why it must ask if it must.
fn settle(cx: &mut Context, id: CallId, repeated: &[EarlierWrite]) -> Option<String> {
    let unacknowledged = repeated.iter().filter(|write| write.is_unacknowledged);
    // A person has allowed the repeat, so those writes hold up no later call.
    if cx.state.calls[&id].approval.as_ref().is_some_and(|approval| approval.by_person) {
        for write in unacknowledged {
            cx.record(None, EventKind::WriteAcknowledged { call: write.call });
        }
        return None;
    }
    // A write that is still running may not have been journalled as unacknowledged yet.
    for write in unacknowledged {
        if let Some(task) = cx.state.calls.get(&write.call).map(|other| other.task) {
            note_unacknowledged(cx, task);
        }
    }
    repeated.first().map(reason_to_ask)
}

/// The writes of the call's tool that may have taken effect where the call would.
fn writes_with_unknown_outcome(state: &State, executor: &Executor, call: &Call) -> Vec<EarlierWrite> {
    let unsettled = state.unknowns.iter().map(|id| &state.calls[id]);
    // The first attempt may have taken effect, even if the operator chose not to try again or the second attempt failed.
    let in_run = state.runs[&state.tasks[&call.task].run].unknown_outcomes.iter().map(|id| &state.calls[id]);
    let given_up =
        in_run.filter(|other| matches!(other.state(), CallState::Denied | CallState::Error | CallState::Canceled));
    let mut writes = Vec::new();
    for other in unsettled.chain(given_up) {
        if is_same_tool(&other.tool, &call.tool) && is_same_place(state, executor, other, call) {
            for arguments in std::iter::once(&other.arguments).chain(&other.proposed) {
                writes.push(EarlierWrite { call: other.id, arguments: arguments.clone(), is_unacknowledged: false });
            }
        }
    }
    writes
}

/// The writes of the call's tool whose results its gateway caller has not heard.
fn unacknowledged_writes(cx: &Context, call: &Call) -> Vec<EarlierWrite> {
    let (state, caller) = (&cx.state, &cx.state.tasks[&call.task].agent);
    let mut writes = Vec::new();
    for write in state.unacknowledged.values() {
        // A caller that is not under `serve.tokens` may have been given another name since.
        let may_be_own = write.caller == *caller || !cx.cluster.serve.tokens.contains_key(&*write.caller);
        if may_be_own && is_same_tool(&write.tool, &call.tool) {
            writes.push(EarlierWrite { call: write.call, arguments: write.arguments.clone(), is_unacknowledged: true });
        }
    }
    writes
}

/// Those of `candidates` that the call's caller has running with the same tool. Some clients time out and send a call
/// again without saying that they have given up on the first.
fn running_writes(state: &State, call: &Call, candidates: &BTreeSet<CallId>) -> Vec<EarlierWrite> {
    let mut writes = Vec::new();
    for other in candidates.iter().filter_map(|id| state.calls.get(id)) {
        let is_own = state.tasks[&other.task].agent == state.tasks[&call.task].agent;
        if is_own && other.phase == CallPhase::Running && is_same_tool(&other.tool, &call.tool) {
            writes.push(EarlierWrite { call: other.id, arguments: other.arguments.clone(), is_unacknowledged: true });
        }
    }
    writes
}

/// What `arguments` would mean if they were the call's.
fn fingerprint(cx: &Context, executor: &Executor, call: &Call, schema: &Value, arguments: &Payload) -> Result<Hash> {
    let arguments = cx.journal.json(arguments)?;
    // A workspace path counts by where it leads.
    let inspection = executor.inspect(executor.root_for(&cx.state, call).as_deref(), &call.tool, &arguments);
    let resolved = inspection.map_or(arguments, |inspection| inspection.arguments);
    Ok(call_fingerprint(&call.tool, &resolved, schema))
}

fn reason_to_ask(write: &EarlierWrite) -> String {
    if write.is_unacknowledged {
        format!("it repeats {}, which was sent, and whose result its caller may not have heard", write.call)
    } else {
        format!("it repeats {}, which may have taken effect already", write.call)
    }
}

/// The same path means another file under another root. But a fork's copy is made from an earlier one, and an approved
/// command may have reached beyond its copy.
fn is_same_place(state: &State, executor: &Executor, earlier: &Call, call: &Call) -> bool {
    let may_share_effect = state.tasks[&call.task].fork.is_some() || !earlier.stays_in_workspace();
    bundled_tool(&call.tool).is_none()
        || executor.root_for(state, earlier) == executor.root_for(state, call)
        || (may_share_effect && state.own_workspace(earlier.task) == state.own_workspace(call.task))
}

/// The server's name does not count, since it may have been renamed.
fn is_same_tool(one: &str, other: &str) -> bool {
    match (one.split_once("__"), other.split_once("__")) {
        (Some((_, one)), Some((_, other))) => one == other,
        _ => one == other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gateway_write_is_compared_only_with_open_writes_of_the_same_arguments() {
        let mut writes = OpenGatewayWrites::default();
        let fingerprint = |number: u32| Hash::of(&number.to_le_bytes());
        for number in 0..1000 {
            assert_eq!(writes.insert(CallId(number), fingerprint(number)).len(), 1);
        }
        assert_eq!(*writes.insert(CallId(1000), fingerprint(7)), [CallId(7), CallId(1000)].into());
        for number in 0..=1000 {
            writes.remove(CallId(number));
        }
        assert!(writes.calls.is_empty() && writes.fingerprints.is_empty());
    }
}
