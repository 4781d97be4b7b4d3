//! Stops a call that repeats a write whose outcome is unknown, to the engine or to the gateway caller that sent it.

use serde_json::Value;

use super::{Engine, Result};
use crate::{
    gate::{bundled_tool, call_fingerprint},
    protocol::*,
    state::Call,
};

impl Engine {
    /// Records that the caller of this gateway task has gone without the result of its write, and may send it again.
    pub(super) fn note_unacknowledged(&mut self, task: TaskId) {
        let task = &self.state.tasks[&task];
        let Some(call) = self.sole_call(task).filter(|call| call.writes && call.started.is_some()) else { return };
        if self.state.unacknowledged.contains_key(&call.id) {
            return;
        }
        let write = UnacknowledgedWrite {
            call: call.id,
            caller: task.agent.clone(),
            tool: call.tool.clone(),
            // The caller would send again what it proposed, not what the operator made of it.
            arguments: call.proposed.as_ref().unwrap_or(&call.arguments).clone(),
        };
        self.record(None, EventKind::WriteUnacknowledged(Box::new(write)));
    }

    /// Why a call that could run needs a person first, if it does. `schema` is its tool's.
    pub(super) fn repeated_write(&mut self, id: CallId, schema: &Value) -> Result<Option<String>> {
        if self.state.unknowns.is_empty() && self.state.unacknowledged.is_empty() {
            return Ok(None);
        }
        let call = &self.state.calls[&id];
        let unacknowledged = self.unacknowledged_like(call, schema)?;
        if call.approval.as_ref().is_some_and(|approval| approval.by_person) {
            for earlier in unacknowledged {
                self.record(None, EventKind::WriteAcknowledged { call: earlier });
            }
            return Ok(None);
        }
        if let Some(earlier) = self.unknown_like(call, schema)? {
            return Ok(Some(format!("it repeats {earlier}, which may have taken effect already")));
        }
        let reason = |earlier| format!("it repeats {earlier}, which was sent, and whose result its caller never heard");
        Ok(unacknowledged.first().map(reason))
    }

    /// A call in any run that has the same meaning, and whose outcome nobody has settled.
    fn unknown_like(&self, call: &Call, schema: &Value) -> Result<Option<CallId>> {
        let root = self.state.own_workspace(call.task);
        let mut own = None;
        for other in self.state.unknowns.iter().map(|id| &self.state.calls[id]) {
            // The same path means another file under another root.
            let other_root = bundled_tool(&call.tool).is_some() && self.state.own_workspace(other.task) != root;
            if other.tool != call.tool || other_root {
                continue;
            }
            if own.is_none() {
                own = Some(self.fingerprint(call, &call.arguments, schema)?);
            }
            for arguments in std::iter::once(&other.arguments).chain(&other.proposed) {
                if own == Some(self.fingerprint(call, arguments, schema)?) {
                    return Ok(Some(other.id));
                }
            }
        }
        Ok(None)
    }

    /// The earlier writes of the same gateway caller that have the same meaning.
    fn unacknowledged_like(&self, call: &Call, schema: &Value) -> Result<Vec<CallId>> {
        let (task, mut found) = (&self.state.tasks[&call.task], Vec::new());
        if !task.is_gateway_call() {
            return Ok(found);
        }
        let proposed = call.proposed.as_ref().unwrap_or(&call.arguments);
        for write in self.state.unacknowledged.values() {
            if (&write.caller, &write.tool) == (&task.agent, &call.tool)
                && self.fingerprint(call, &write.arguments, schema)? == self.fingerprint(call, proposed, schema)?
            {
                found.push(write.call);
            }
        }
        Ok(found)
    }

    /// The fingerprint that `call` would have with these arguments. A workspace path counts by where it leads.
    fn fingerprint(&self, call: &Call, arguments: &Payload, schema: &Value) -> Result<Hash> {
        let arguments = self.journal.json(arguments)?;
        let inspection = self.site.inspect(self.state.own_workspace(call.task), &call.tool, &arguments);
        let resolved = inspection.as_ref().map_or(&arguments, |inspection| &inspection.arguments);
        Ok(call_fingerprint(&call.tool, resolved, schema))
    }
}
