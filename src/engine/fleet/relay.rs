//! Passes on what workers say, and what their drivers and calls are told, as if they ran in this process.

use std::sync::Arc;

use tokio::sync::oneshot;

use crate::{
    engine::{Engine, calls::Flight, commit::Effect},
    fleet::wire::*,
    mcp::{ElicitationRequest, McpNotice},
    model::may_be_local,
    protocol::{driver::*, *},
    state::CallPhase,
};

const LATE_GIST: usize = 500;

impl Engine {
    pub(super) fn on_worker_word(&mut self, worker: WorkerId, word: FromWorker) {
        let others_serve = match &word {
            FromWorker::Request(DriverRequest { task, report: DriverReport::Failed { .. }, .. }) => {
                self.state.tasks.get(task).is_some_and(|task| self.fleet.workers_of(&task.agent) > 0)
            }
            _ => false,
        };
        let Some(member) = self.fleet.members.get_mut(&worker) else { return };
        let name = member.name.clone();
        let flies = |call| matches!(self.flights.get(call), Some(Flight::Away(on)) if *on == worker);
        match word {
            FromWorker::Hello(definitions) => self.on_hello(worker, definitions),
            FromWorker::AgentError { agent, fault } => {
                let fault = fault.map(|fault| self.secrets.redact_owned(fault));
                let known =
                    member.duties.get_mut(&agent).and_then(|duty| std::mem::replace(&mut duty.fault, fault.clone()));
                if let (None, Some(fault)) = (known, fault) {
                    self.notice_all(&format!("The worker {name} cannot run {agent}: {fault}"));
                }
            }
            FromWorker::Claim { agent, gear } => self.on_claim(worker, agent, gear),
            FromWorker::Request(DriverRequest { task, report: DriverReport::Failed { error }, .. })
                if may_be_local(&error) && member.tasks.contains_key(&task) && others_serve =>
            {
                self.interrupt(task, &format!("its worker {name} could not use the model"));
                self.leave_worker(task);
            }
            FromWorker::Request(request) => {
                let (responder, answer) = oneshot::channel();
                let (DriverRequest { task, epoch, id, .. }, order) = (&request, member.line.weak_sender());
                let (task, epoch, id, signals) = (*task, *epoch, *id, self.signals.clone());
                self.on_report(request, responder);
                tokio::spawn(async move {
                    if let Ok(instruction) = answer.await {
                        order(ToWorker::Instruct {
                            task,
                            epoch,
                            id,
                            instruction,
                            watched: signals.receiver_count() > 0,
                        });
                    }
                });
            }
            FromWorker::Signal(mut signal) => {
                if let LiveUpdate::Delta { text, .. } | LiveUpdate::Progress { message: Some(text), .. } = &mut signal {
                    *text = self.secrets.redact_owned(std::mem::take(text));
                }
                let _ = self.signals.send(signal);
            }
            FromWorker::Preflighted { task, sights } => self.on_seen(worker, task, sights),
            FromWorker::Retrying { call, error, wait } if flies(&call) => {
                self.on_call_retry(call, &self.secrets.redact_owned(error), wait)
            }
            FromWorker::Question { call, message, mut schema } if flies(&call) => {
                let ((answer, fields), order) = (oneshot::channel(), member.line.weak_sender());
                self.secrets.redact_value(&mut schema);
                self.on_server_question(ElicitationRequest {
                    call,
                    message: self.secrets.redact_owned(message),
                    schema,
                    answer,
                });
                tokio::spawn(async move { fields.await.map(|fields| order(ToWorker::AnswerForm { call, fields })) });
            }
            FromWorker::Finished { call, outcome } if flies(&call) => {
                let writes = self.state.calls[&call].writes;
                self.forms.remove(&call);
                self.on_outcome(call, outcome.redacted(&self.secrets));
                if writes {
                    self.after_commit(Effect::Order(worker, ToWorker::Forget(call)));
                }
            }
            // The call has been given up, and its worker told so.
            FromWorker::Retrying { .. } | FromWorker::Question { .. } | FromWorker::Finished { .. } => {}
            FromWorker::LateResult(late) => {
                // One from another journal is kept for its own engine.
                let run = self.recall(late.task).map(|task| task.run);
                if run.is_ok_and(|run| self.state.runs[&run].trace == late.trace) {
                    let forget = ToWorker::Forget(late.call);
                    self.on_late(&name, late);
                    self.after_commit(Effect::Order(worker, forget));
                }
            }
            FromWorker::ToolsChanged(server) => self.on_notice(McpNotice::ToolsChanged { server }),
            FromWorker::Notice(text) => self.notice_all(&format!("The worker {name}, {text}")),
            FromWorker::Draining => self.on_draining(worker),
            FromWorker::Goodbye => self.lose(worker, "has left"),
        }
    }

    /// Starts a task's model driver on its worker.
    pub(in crate::engine) fn drive_away(
        &mut self,
        id: TaskId,
        epoch: u64,
        brief: &Arc<PromptSnapshot>,
    ) -> Result<(), String> {
        let post = self.seats.get(&id).and_then(|seat| seat.posts.first());
        let Some((agent, member)) =
            post.and_then(|post| Some((&post.agent, self.fleet.members.get_mut(&post.worker)?)))
        else {
            return Err("its worker has gone".into());
        };
        let model = brief.model.clone();
        if let Some(duty) = member.duties.get_mut(agent).filter(|duty| duty.briefs.get(&model) != Some(brief)) {
            let text = |payload| self.journal.text(payload).map_err(|error| error.to_string());
            let (prompt, tools) = (text(&brief.prompt)?, text(&brief.tools)?);
            member.line.send(ToWorker::SetPrompt { agent: agent.clone(), model: model.clone(), prompt, tools });
            duty.briefs.insert(model.clone(), brief.clone());
        }
        member.line.send(ToWorker::Drive { task: id, epoch, model });
        Ok(())
    }

    /// A late result settles nothing by itself: the operator may have acted on the call meanwhile.
    fn on_late(&mut self, worker: &str, LateResult { task, call, failed, text, .. }: LateResult) {
        let given_up = self.state.calls.get(&call).filter(|call| call.task == task && call.was_unknown);
        let Some(phase) = given_up.map(|call| call.phase) else { return };
        let (text, ending) = (self.secrets.redact_owned(text), if failed { "failed" } else { "succeeded" });
        let mut news =
            format!("its worker {worker} has since reported that it {ending}: {}", summary_line(&text, LATE_GIST));
        if summary_line(&text, LATE_GIST) != text.trim() && self.state.tasks[&task].is_live() {
            let content = (self.journal.store(&text), true);
            let whole = self.publish(call, &format!("late-{call}.txt"), "text/plain", "A late result", content);
            news += &format!(" (all of it is in {whole})");
        }
        match phase {
            // Approved to run again, but not started: the person decided without knowing this.
            CallPhase::Unknown | CallPhase::Ready | CallPhase::AwaitingApproval => self.raise_unknown(call, &news),
            _ => self.notice(task, &format!("{call} was an unknown outcome, and {news}")),
        }
    }
}
