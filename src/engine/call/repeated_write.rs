//! Stops a call that repeats an earlier write, if the engine or that write's gateway caller does not know its outcome.

use serde_json::Value;

use crate::{
    engine::{Result, context::Context, ingress::gateway::note_unacknowledged},
    executor::Executor,
    gate::{bundled_tool, call_fingerprint},
    protocol::*,
};

/// Why a call that could run needs a person first, if it does. `schema` is its tool's.
pub fn repeated_write(cx: &mut Context, executor: &Executor, id: CallId, schema: &Value) -> Result<Option<String>> {
    let (state, call) = (&cx.state, &cx.state.calls[&id]);
    let (task, root) = (&state.tasks[&call.task], executor.root_for(state, call));
    // Each earlier write of this tool, with whether it is one that the gateway caller did not hear of.
    let mut earlier = Vec::new();
    // The first attempt may have taken effect, even if the operator chose not to try again or the second attempt failed.
    let skipped = state.runs[&task.run].unknown_outcomes.iter().map(|id| &state.calls[id]);
    let skipped =
        skipped.filter(|other| matches!(other.state(), CallState::Denied | CallState::Error | CallState::Canceled));
    for other in state.unknowns.iter().map(|id| &state.calls[id]).chain(skipped) {
        // The same path means another file under another root. But a fork's copy is made from an earlier one, and an
        // approved command may have reached beyond its copy.
        let may_share_effect = task.fork.is_some() || !other.stays_in_workspace();
        let is_same_place = executor.root_for(state, other) == root
            || (may_share_effect && state.own_workspace(other.task) == state.own_workspace(call.task));
        if is_same_tool(&other.tool, &call.tool) && (bundled_tool(&call.tool).is_none() || is_same_place) {
            earlier.extend(
                std::iter::once(&other.arguments).chain(&other.proposed).map(|arguments| (other.id, arguments, false)),
            );
        }
    }
    if task.is_gateway_call() {
        let unacknowledged = state.unacknowledged.values();
        // A caller that is not under `serve.tokens` may have been given another name since.
        let may_be_own = |caller: &str| caller == &*task.agent || !cx.cluster.serve.tokens.contains_key(caller);
        let own = unacknowledged.filter(|write| may_be_own(&write.caller) && is_same_tool(&write.tool, &call.tool));
        earlier.extend(own.map(|write| (write.call, &write.arguments, true)));
        // Some clients time out and send a call again without saying that they have given up on the first.
        let own = state.tasks.values().filter(|other| other.agent == task.agent && other.is_gateway_call());
        for other in own.flat_map(|other| &other.open.running).map(|id| &state.calls[id]) {
            if other.writes && other.id != id && is_same_tool(&other.tool, &call.tool) {
                earlier.push((other.id, other.proposed.as_ref().unwrap_or(&other.arguments), true));
            }
        }
    }
    if earlier.is_empty() {
        return Ok(None);
    }
    let fingerprint = |arguments: &Payload| -> Result<Hash> {
        let arguments = cx.journal.json(arguments)?;
        // A workspace path counts by where it leads.
        let resolved = executor
            .inspect(root.as_deref(), &call.tool, &arguments)
            .map_or(arguments, |inspection| inspection.arguments);
        Ok(call_fingerprint(&call.tool, &resolved, schema))
    };
    let own = fingerprint(call.proposed.as_ref().unwrap_or(&call.arguments))?;
    let mut repeated = Vec::new();
    for (other, arguments, is_unacknowledged) in earlier {
        if fingerprint(arguments)? == own {
            repeated.push((other, is_unacknowledged));
        }
    }
    if call.approval.as_ref().is_some_and(|approval| approval.by_person) {
        for (call, _) in repeated.into_iter().filter(|(_, is_unacknowledged)| *is_unacknowledged) {
            cx.record(None, EventKind::WriteAcknowledged { call });
        }
        return Ok(None);
    }
    for (other, is_unacknowledged) in &repeated {
        if *is_unacknowledged && let Some(task) = cx.state.calls.get(other).map(|other| other.task) {
            note_unacknowledged(cx, task);
        }
    }
    Ok(repeated.first().map(|(other, is_unacknowledged)| {
        let fate = if *is_unacknowledged {
            "was sent, and whose result its caller never heard"
        } else {
            "may have taken effect already"
        };
        format!("it repeats {other}, which {fate}")
    }))
}

/// The server's name does not count, since it may have been renamed.
fn is_same_tool(one: &str, other: &str) -> bool {
    match (one.split_once("__"), other.split_once("__")) {
        (Some((_, one)), Some((_, other))) => one == other,
        _ => one == other,
    }
}
