//! Turns what workers say into the inputs that drivers and calls in this process would give.

use tokio::sync::oneshot;

use super::Workers;
use crate::{
    drivers::CallEvent,
    engine::{
        Context, Effect, Input,
        backends::RemoteHosts,
        call::results::{NewArtifact, publish},
        inbox,
        scheduler::Scheduler,
        task::copies::{CopyEvent, FromMirror},
    },
    fleet::wire::*,
    mcp::{ElicitationRequest, McpNotice},
    protocol::{driver::*, *},
    state::CallPhase,
};

const LATE_SUMMARY_BYTES: usize = 500;

impl Workers {
    pub(super) fn on_message(
        &mut self,
        cx: &mut Context,
        scheduler: &mut Scheduler,
        id: WorkerId,
        message: FromWorker,
    ) {
        let Some(worker) = self.workers.get_mut(&id) else { return };
        let (name, send) = (worker.name.clone(), worker.channel.weak_sender());
        let has_call = |call| self.calls.get(call).is_some_and(|(host, _)| *host == id);
        match message {
            FromWorker::Hello(definitions) => {
                self.on_hello(cx, id, definitions);
                scheduler.on_capacity_change(cx);
            }
            FromWorker::AgentError { agent, error } => {
                let Some(known) = worker.agents.get_mut(&agent) else { return };
                if let (None, Some(error)) = (&known.error, &error) {
                    cx.warn_cluster(&format!("The worker {name} cannot run {agent}: {error}"));
                }
                known.error = error.map(|error| cx.secrets.redact_owned(error));
            }
            FromWorker::Claim { agent, capabilities } => self.on_claim(cx, id, agent, capabilities),
            FromWorker::Request(request) => self.on_driver_request(cx, id, request),
            FromWorker::Signal(mut update) => {
                if let LiveUpdate::Delta { text, .. } | LiveUpdate::Progress { message: Some(text), .. } = &mut update {
                    *text = cx.secrets.redact_owned(std::mem::take(text));
                }
                let _ = self.live_updates.send(update);
            }
            FromWorker::Preflighted { task, preflights } => {
                let Some(placement) = self.placements.get_mut(&task) else { return };
                if placement.hosts.iter().any(|host| host.id == id) {
                    let ready = &cx.state.tasks[&task].open.ready;
                    placement.awaits_preflight = false;
                    let calls = preflights.iter().map(|(call, _)| *call);
                    placement.fresh_preflights.extend(calls.filter(|call| ready.contains(call)));
                    placement.preflights.extend(preflights);
                    cx.wake(task);
                }
            }
            FromWorker::Retrying { call, error, wait } if has_call(&call) => {
                cx.send(Input::Call(CallEvent::Retrying { call, error, wait }))
            }
            FromWorker::Question { call, message, mut schema } if has_call(&call) => {
                let (answer, fields) = oneshot::channel();
                cx.secrets.redact_value(&mut schema);
                let message = cx.secrets.redact_owned(message);
                cx.send(Input::Server(McpNotice::Question(ElicitationRequest { call, message, schema, answer })));
                tokio::spawn(async move { fields.await.map(|fields| send(ToWorker::AnswerForm { call, fields })) });
            }
            FromWorker::Finished { call, outcome } if has_call(&call) => {
                self.calls.remove(&call);
                let (outcome, finished) = (outcome.redacted(&cx.secrets), &cx.state.calls[&call]);
                cx.send(match cx.state.copy_for(finished) {
                    Some(owner) if finished.writes => {
                        Input::Copies(CopyEvent::FromMirror(owner, FromMirror::Finished(call, Box::new(outcome))))
                    }
                    _ => Input::Call(CallEvent::Finished { call, outcome }),
                });
                if cx.state.calls[&call].writes {
                    cx.send(Input::AfterCommit(Effect::Run(Box::new(move || send(ToWorker::Forget(call))))));
                }
            }
            FromWorker::CopySynced { owner, reply } => {
                let reply = reply.map_err(|error| cx.secrets.redact_owned(error));
                cx.send(Input::Copies(CopyEvent::Synced((id, owner), reply)));
            }
            FromWorker::CopyChanged { owner, call, patch } => {
                cx.send(Input::Copies(CopyEvent::FromMirror(owner, FromMirror::Patch(id, call, patch))));
            }
            // The call has been given up, and its worker has been told so.
            FromWorker::Retrying { .. } | FromWorker::Question { .. } | FromWorker::Finished { .. } => {}
            FromWorker::LateResult(late) => {
                // A result from another journal is kept for its own engine.
                let run = cx.load_task(late.task).map(|task| task.run);
                if run.is_ok_and(|run| cx.state.runs[&run].trace == late.trace) {
                    let call = late.call;
                    on_late_result(cx, &name, late);
                    cx.after_commit(Effect::Run(Box::new(move || send(ToWorker::Forget(call)))));
                }
            }
            FromWorker::ToolsChanged(server) => cx.send(Input::Server(McpNotice::ToolsChanged { server })),
            FromWorker::Notice(text) => cx.warn_cluster(&format!("The worker {name}, {text}")),
            FromWorker::Draining => self.drain(cx, id),
            FromWorker::Goodbye => self.evict(cx, id, "has left"),
        }
    }

    fn on_driver_request(&mut self, cx: &mut Context, worker: WorkerId, request: DriverRequest) {
        let DriverRequest { task, epoch, id, .. } = request;
        let worker = &self.workers[&worker];
        // If only this worker could not use the model, another gets the task.
        if let DriverReport::Failed { class: Some(class), .. } = &request.report
            && class.local
            && worker.tasks.contains_key(&task)
            && self.host_count(&cx.state.tasks[&task].agent) > 0
        {
            let cause = format!("its worker {} could not use the model", worker.name);
            return cx.send(Input::HostLost { task, cause });
        }
        let (responder, answer) = oneshot::channel();
        let (send, live_updates) = (worker.channel.weak_sender(), self.live_updates.clone());
        cx.send(Input::DriverRequest((request, responder)));
        tokio::spawn(async move {
            if let Ok(instruction) = answer.await {
                send(ToWorker::Instruct { task, epoch, id, instruction, watched: live_updates.receiver_count() > 0 });
            }
        });
    }
}

/// A late result settles nothing by itself, since the operator may have acted on the call meanwhile.
fn on_late_result(cx: &mut Context, worker: &str, LateResult { task, call, failed, text, .. }: LateResult) {
    let Some(late) = cx.state.calls.get(&call).filter(|call| call.task == task && call.was_unknown) else { return };
    let phase = late.phase;
    let (text, fate) = (cx.secrets.redact_owned(text), if failed { "failed" } else { "succeeded" });
    let summary = summary_line(&text, LATE_SUMMARY_BYTES);
    let mut report = format!("its worker {worker} has since reported that it {fate}: {summary}");
    if summary != text.trim() && cx.state.tasks[&task].is_live() {
        let (name, content) = (&format!("late-{call}.txt"), cx.journal.store(&text));
        let whole = NewArtifact { name, media_type: "text/plain", summary: "A late result", content, auxiliary: true };
        report += &format!(" (all of it is in {})", publish(cx, call, whole));
    }
    match phase {
        // If it was approved to run again and has not started, the person decided without knowing this.
        CallPhase::Unknown | CallPhase::Ready | CallPhase::AwaitingApproval => inbox::raise_unknown(cx, call, &report),
        _ => cx.warn(task, &format!("{call} was an unknown outcome, and {report}")),
    }
}
