//! Writes whose caller left the gateway before their result. To that caller the outcome is unknown, and it may try again.

use std::collections::VecDeque;

use super::Engine;
use crate::{protocol::*, state::Call};

const REMEMBERED: usize = 1000;

/// Oldest first.
#[derive(Default)]
pub struct Unheard(VecDeque<Sent>);

struct Sent {
    id: CallId,
    caller: Text,
    tool: Text,
    arguments: Payload,
}

impl Sent {
    fn is_repeated_by(&self, caller: &str, call: &Call) -> bool {
        *self.caller == *caller && self.tool == call.tool && self.arguments == call.arguments
    }
}

impl Engine {
    pub(super) fn note_unheard(&mut self, task: TaskId) {
        let task = &self.state.tasks[&task];
        let Some(call) = self.sole_call(task).filter(|call| call.writes && call.started.is_some()) else { return };
        // The caller would send again what it proposed, not what the operator made of it.
        let arguments = call.proposed.clone().unwrap_or_else(|| call.arguments.clone());
        let sent = Sent { id: call.id, caller: task.agent.clone(), tool: call.tool.clone(), arguments };
        let Unheard(all) = &mut self.gateway.unheard;
        all.drain(..(all.len() + 1).saturating_sub(REMEMBERED));
        all.push_back(sent);
    }

    /// Why a call that could run needs a person first. Once one has let it through, the earlier write is forgotten.
    pub(super) fn repeats_unheard(&mut self, id: CallId) -> Option<String> {
        let (call, Unheard(all)) = (&self.state.calls[&id], &mut self.gateway.unheard);
        let caller = &self.state.tasks.get(&call.task).filter(|task| task.is_callers_call())?.agent;
        if call.approval.as_ref().is_some_and(|approval| approval.by_person) {
            all.retain(|sent| !sent.is_repeated_by(caller, call));
        }
        let first = all.iter().find(|sent| sent.is_repeated_by(caller, call))?;
        Some(format!("it repeats {}, which was sent, and whose result its caller never heard", first.id))
    }
}
