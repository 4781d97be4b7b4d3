//! Sends a call whose start is committed, and takes in its retries and its outcome.

use tokio::task::AbortHandle;

use super::{Dispatcher, results::finish_call};
use crate::{
    drivers::{CallEvent, DriverCall},
    engine::{Backends, Context, Input, OutgoingCall, inbox, playback, task::Runtimes},
    executor::{CallOutcome, execute},
    protocol::*,
    state::CallPhase,
};

pub enum InFlightCall {
    Local(AbortHandle),
    Remote,
    /// Its driver stops it when its task ends.
    Driver,
}

impl Dispatcher {
    pub fn send(
        &mut self,
        cx: &Context,
        backends: &mut Backends,
        runtimes: &Runtimes,
        id: CallId,
        started: Seq,
        outgoing: OutgoingCall,
    ) {
        let Some(call) = cx.running_call(id, started) else { return };
        let in_flight = match outgoing {
            _ if cx.playbacks.is_some() => InFlightCall::Local(playback::answer_call(cx, backends, call, outgoing)),
            OutgoingCall::Tool(authorized, None) => {
                let (host, secrets, inputs) = (backends.executor.host.clone(), cx.secrets.clone(), cx.inputs.clone());
                let on_retry =
                    move |error, wait| _ = inputs.send(Input::Call(CallEvent::Retrying { call: id, error, wait }));
                InFlightCall::Local(cx.spawn(async move {
                    let outcome = execute(&host, &secrets, authorized, on_retry).await;
                    Input::Call(CallEvent::Finished { call: id, outcome })
                }))
            }
            OutgoingCall::Tool(authorized, Some(host)) => {
                if !backends.remote.send_call(host, call, authorized) {
                    let _ = cx.inputs.send(Input::HostLost { task: call.task, cause: "its worker left".into() });
                }
                InFlightCall::Remote
            }
            OutgoingCall::Driver { arguments, is_resent } => {
                let Some(runtime) = runtimes.get(call.task) else { return };
                let (view, call) = (cx.task_view(call.task), DriverCall { call, arguments, is_resent });
                backends.drivers.get(view.task.driver).execute(view, &runtime.agent, call);
                InFlightCall::Driver
            }
        };
        self.in_flight.insert(id, in_flight);
    }

    /// A call that has been given a result, or has become an unknown outcome, is no longer waited for.
    pub fn on_event(&mut self, backends: &mut Backends, event: &Event) {
        match &event.kind {
            EventKind::CallEnded { call, .. } => {
                self.gateway_writes.remove(*call);
                self.abort(backends, *call)
            }
            EventKind::InboxItemRaised { id, ask, .. } if ask.kind == ItemKind::UnknownOutcome => {
                self.abort(backends, *id)
            }
            _ => {}
        }
    }

    /// Cancels a call at its server, if it is in flight.
    pub fn abort(&mut self, backends: &mut Backends, call: CallId) {
        self.previewing.remove(&call);
        match self.in_flight.remove(&call) {
            Some(InFlightCall::Local(running)) => running.abort(),
            Some(InFlightCall::Remote) => backends.remote.abort_call(call),
            Some(InFlightCall::Driver) | None => {}
        }
    }

    pub fn is_in_flight(&self, call: CallId) -> bool {
        self.in_flight.contains_key(&call)
    }

    pub fn has_writes_in_flight(&self, cx: &Context) -> bool {
        let mut calls = self.in_flight.keys().chain(self.previewing.keys()).map(|call| &cx.state.calls[call]);
        calls.any(|call| call.writes && call.phase == CallPhase::Running)
    }

    pub fn on_call_event(&mut self, cx: &mut Context, backends: &Backends, event: CallEvent) {
        match event {
            CallEvent::Retrying { call, error, wait } if self.is_in_flight(call) => {
                let (task, error) = (cx.state.calls[&call].task, cx.secrets.redact(&error).into());
                cx.emit(task, EventKind::Retried { task, call: Some(call), error, wait_ms: wait.as_millis() as u64 });
            }
            // An outside agent has its own names for the work that it has taken.
            CallEvent::Accepted { call, remote } if self.is_in_flight(call) => {
                let [id, context] = [remote.id, remote.context].map(|name| cx.secrets.redact_owned(name));
                let remote = RemoteTask { id, context };
                cx.emit(cx.state.calls[&call].task, EventKind::RemoteAccepted { call, remote });
                cx.commit_soon();
            }
            CallEvent::Finished { call, outcome } => self.on_outcome(cx, backends, call, outcome),
            CallEvent::Warning { task, text } if cx.load_task(task).is_ok() => cx.warn(task, &text),
            CallEvent::Retrying { .. } | CallEvent::Accepted { .. } | CallEvent::Warning { .. } | CallEvent::Idle => {}
        }
    }

    fn on_outcome(&mut self, cx: &mut Context, backends: &Backends, id: CallId, outcome: CallOutcome) {
        if self.in_flight.remove(&id).is_none() {
            return;
        }
        if cx.state.calls[&id].writes {
            // Until its result is committed, a crash would make it an unknown outcome.
            cx.commit_soon();
        }
        match outcome {
            CallOutcome::Returned(output) => finish_call(cx, id, output),
            CallOutcome::Unknown(reason) => inbox::raise_unknown(cx, id, &reason),
            CallOutcome::Stale => {
                let call = &cx.state.calls[&id];
                let Ok(arguments) = cx.journal.json(&call.arguments) else { return };
                let inspection = backends.inspect(cx, call, &arguments).ok().flatten();
                let needs_person = inspection.is_some_and(|inspection| inspection.protected.is_some());
                let request = inbox::approval("the file has changed since its diff was shown", needs_person);
                let preview = backends.preview(cx, call, arguments, None);
                self.request_approval(cx, id, request, preview);
            }
        }
    }
}
