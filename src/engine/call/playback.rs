//! In a test's engine, answers calls from the run's recording. The only writes sent from here go to a throwaway copy.

use super::{Dispatcher, in_flight::InFlightCall};
use crate::{
    drivers::CallEvent,
    engine::{
        backends::Backends,
        context::Context,
        input::{Input, OutgoingCall},
    },
    executor::{AuthorizedCall, CallOutcome, ToolOutput, execute},
    gate::bundled_tool,
    recording::{CallKey, Playbacks, PlayedCall},
    sandbox::can_enforce_read_only,
    shell::SHELL_TOOL,
    state::Call,
};

impl Dispatcher {
    pub(super) fn play_back(
        &self,
        cx: &Context,
        backends: &Backends,
        playbacks: &Playbacks,
        call: &Call,
        outgoing: OutgoingCall,
    ) -> InFlightCall {
        let local = match outgoing {
            OutgoingCall::Local(authorized) => Some(authorized),
            OutgoingCall::Remote(..) | OutgoingCall::Driver { .. } => None,
        };
        let played = PlayedCall {
            task: call.task,
            step: call.step,
            key: CallKey::new(&call.tool, cx.journal.json(&call.arguments).unwrap_or_default()),
            is_read: local.as_ref().is_some_and(|local| !local.target.writes()),
            needed_approval: call.decided_by.is_some(),
            stays_in_copy: local.as_ref().is_some_and(|local| stays_in_copy(cx, backends, call, local)),
        };
        let output = match playbacks.get(cx.state.tasks[&call.task].run) {
            Some(playback) => playback.result(&played),
            None => Some(ToolOutput::error("Not run: this run has no recording.")),
        };
        let (host, secrets, inputs) = (backends.executor.host.clone(), cx.secrets.clone(), self.inputs.clone());
        let id = call.id;
        let running = tokio::spawn(async move {
            let outcome = match (output, local) {
                (None, Some(authorized)) => execute(&host, &secrets, authorized, |_, _| {}).await,
                (output, _) => CallOutcome::Returned(output.unwrap_or_default()),
            };
            let _ = inputs.send(Input::Call(CallEvent::Finished { call: id, outcome }));
        });
        InFlightCall::Local(running.abort_handle())
    }
}

/// Whether the call can reach nothing but a private copy. No person has seen a call that the test approved, so such a
/// call may change a file there, but may not read one or run a command.
fn stays_in_copy(cx: &Context, backends: &Backends, call: &Call, authorized: &AuthorizedCall) -> bool {
    let root = authorized.grant.root.as_deref();
    let is_in_copy = root.is_some_and(|root| backends.executor.copies.owner_of(root).is_some());
    if !is_in_copy || bundled_tool(&call.tool).is_none() || authorized.grant.by_person {
        return false;
    }
    if *call.tool != *SHELL_TOOL {
        return call.decided_by.is_none() || authorized.target.writes();
    }
    let shell = &cx.cluster.shell;
    let asks_for_network = authorized.arguments.get("network").is_some_and(|network| *network == true);
    let has_network = asks_for_network || shell.network || !shell.ports.is_empty();
    call.decided_by.is_none() && can_enforce_read_only() && !(has_network && authorized.target.writes())
}
