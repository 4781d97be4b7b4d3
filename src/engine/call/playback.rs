//! In a test's engine, answers calls from the run's recording. No write is ever sent from here.

use super::{Dispatcher, in_flight::InFlightCall};
use crate::{
    engine::{
        backends::Backends,
        context::Context,
        input::{Input, OutgoingCall},
    },
    executor::{CallOutcome, execute},
    recording::{CallKey, Playbacks},
    state::Call,
};

impl Dispatcher {
    pub(super) fn play_back(
        &mut self,
        cx: &Context,
        backends: &Backends,
        playbacks: Playbacks,
        call: &Call,
        outgoing: OutgoingCall,
    ) -> InFlightCall {
        let key = CallKey::new(&call.tool, cx.journal.json(&call.arguments).unwrap_or_default());
        let read = match outgoing {
            OutgoingCall::Local(authorized) if !authorized.target.writes() => Some(authorized),
            _ => None,
        };
        let needs_approval = self.unapproved.remove(&call.id);
        let (id, task, step, run) = (call.id, call.task, call.step, cx.state.tasks[&call.task].run);
        let (host, secrets, inputs) = (backends.executor.host.clone(), cx.secrets.clone(), self.inputs.clone());
        let running = tokio::spawn(async move {
            let outcome =
                match (playbacks.get(run).await.result(task, step, &key, read.is_some(), needs_approval), read) {
                    (None, Some(read)) => execute(&host, &secrets, read, |_, _| {}).await,
                    (output, _) => CallOutcome::Returned(output.unwrap_or_default()),
                };
            let _ = inputs.send(Input::CallFinished { call: id, outcome });
        });
        InFlightCall::Local(running.abort_handle())
    }
}
