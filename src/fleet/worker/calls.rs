//! Runs the calls that the engine has granted, and keeps each write's result until the engine has committed it.

use std::{collections::HashMap, path::Path};

use serde_json::{Map, Value};
use tokio::sync::oneshot;

use super::{Worker, session::WorkerSession};
use crate::{
    executor::{AuthorizedCall, CallOutcome, CallTarget, ToolOutput, execute},
    fleet::{ReliableChannel, wire::*},
    mcp::McpNotice,
    protocol::*,
    skills::SkillAction,
};

/// How much of a result is kept for the case that the engine never hears of it.
const MAX_LATE_RESULT_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct WorkerCalls {
    /// Whether each writes, and what cancels it.
    running: HashMap<CallId, (bool, oneshot::Sender<()>)>,
    forms: HashMap<CallId, oneshot::Sender<Option<Map<String, Value>>>>,
    unconfirmed: HashMap<CallId, LateResult>,
}

pub struct FinishedCall {
    /// In which the call was granted.
    worker_id: WorkerId,
    task: TaskId,
    call: CallId,
    trace: TraceId,
    writes: bool,
    /// What to look at again, should its file have changed since its diff was approved.
    approved: Option<(Option<std::path::PathBuf>, PreflightCall)>,
    /// `None` if it was canceled.
    outcome: Option<CallOutcome>,
}

impl WorkerCalls {
    pub fn abort(&mut self, call: CallId, line: &ReliableChannel<FromWorker>) {
        self.running.remove(&call).into_iter().for_each(|(_, cancel)| _ = cancel.send(()));
        // Its result and the order have crossed.
        self.unconfirmed.get(&call).into_iter().for_each(|late| line.send(FromWorker::LateResult(late.clone())));
    }

    pub fn forget(&mut self, call: CallId) {
        self.unconfirmed.remove(&call);
    }

    pub fn answer_form(&mut self, call: CallId, fields: Option<Map<String, Value>>) {
        self.forms.remove(&call).into_iter().for_each(|responder| _ = responder.send(fields.clone()));
    }

    pub fn send_late_result(&mut self, late: LateResult, line: &ReliableChannel<FromWorker>) {
        line.send(FromWorker::LateResult(late.clone()));
        self.unconfirmed.insert(late.call, late);
    }

    /// Cancels the reads, lets the writes finish, and returns the results that the engine may not have.
    pub fn abandon(self) -> impl Iterator<Item = LateResult> {
        self.running.into_values().filter(|(writes, _)| !writes).for_each(|(_, cancel)| _ = cancel.send(()));
        self.unconfirmed.into_values()
    }
}

impl WorkerSession {
    pub fn forward_notice(&mut self, notice: McpNotice) {
        self.channel.send(match notice {
            McpNotice::Progress { .. } if !self.is_confirmed() => return,
            McpNotice::Progress { call, done, total, message } => {
                FromWorker::Signal(LiveUpdate::Progress { call, done, total, message })
            }
            McpNotice::ToolsChanged { server } => FromWorker::ToolsChanged(server),
            McpNotice::Skipped { server, reason } => FromWorker::Notice(format!("server {server}: {reason}")),
            McpNotice::Question(question) if !self.calls.running.contains_key(&question.call) => return,
            McpNotice::Question(question) => {
                self.calls.forms.retain(|_, responder| !responder.is_closed());
                self.calls.forms.insert(question.call, question.answer);
                FromWorker::Question { call: question.call, message: question.message, schema: question.schema }
            }
        });
    }
}

impl Worker<'_> {
    pub(super) fn preflight(
        &self,
        root: Option<&Path>,
        PreflightCall { tool, arguments, .. }: &PreflightCall,
    ) -> WorkerPreflight {
        let secrets = &self.options.secrets;
        let mut inspection = self.executor.inspect(root, tool, arguments);
        if let Some(inspection) = &mut inspection {
            secrets.redact_value(&mut inspection.arguments);
        }
        WorkerPreflight {
            inspection,
            preview: self.executor.preview(root, tool, arguments).map_err(|it| secrets.redact_owned(it)),
        }
    }

    pub(super) fn start_call(&mut self, stay: &mut WorkerSession, granted: GrantedCall) {
        let (task, call, trace, writes) =
            (granted.caller.task, granted.caller.call, granted.caller.trace.trace, granted.writes);
        let approved = (!granted.grant.base.is_empty()).then(|| {
            (
                granted.grant.root.clone(),
                PreflightCall { call, tool: granted.tool.clone(), arguments: granted.arguments.clone().into() },
            )
        });
        let permit = self.authorize(stay, granted);
        let (host, secrets, say) =
            (self.executor.host.clone(), self.options.secrets.clone(), stay.channel.weak_sender());
        let (cancel, canceled) = oneshot::channel();
        let landed = FinishedCall { worker_id: stay.id, task, call, trace, writes, approved, outcome: None };
        stay.calls.running.insert(call, (writes, cancel));
        self.retain_task(task);
        self.running_calls.spawn(async move {
            let retrying = |error, wait| say(FromWorker::Retrying { call, error, wait });
            let outcome = match permit {
                Err(fault) => {
                    Some(CallOutcome::Returned(ToolOutput::error(secrets.redact(&format!("Not run: {fault}.")))))
                }
                Ok(permit) => tokio::select! {
                    biased;
                    outcome = execute(&host, &secrets, permit, retrying) => Some(outcome),
                    Ok(()) = canceled => None,
                },
            };
            FinishedCall { outcome, ..landed }
        });
    }

    /// Checks what only this side can: that the tool is still as the engine judged it, and that no secret of ours is sent.
    fn authorize(&mut self, stay: &WorkerSession, granted: GrantedCall) -> Result<AuthorizedCall, String> {
        let GrantedCall { tool, writes, arguments, grant, mut caller } = granted;
        caller.lease = stay.lease();
        let duty = stay.agents.get(&caller.agent).ok_or("its worker does not run this agent")?;
        let mut arguments = Value::Object(arguments);
        if self.options.secrets.redact_value(&mut arguments) {
            return Err("the arguments hold a secret. Leave it out".into());
        }
        let mut served = duty.capabilities.iter().flat_map(|gear| &gear.tool_lists).flat_map(|tools| tools.iter());
        let target = match served.find(|served| *served.spec.name == *tool) {
            Some(served) => {
                let seen = self.executor.inspect(grant.root.as_deref(), &tool, &arguments);
                CallTarget::Mcp(crate::gate::tool_for_call(served, seen.as_ref()))
            }
            None => {
                self.executor.refresh_skills();
                let action = self.executor.skill_offer(&duty.agent).map(|offer| offer.resolve(&tool, &arguments));
                match action.transpose()?.zip(self.executor.workspace.clone()) {
                    Some((SkillAction::Script(script), workspace)) => CallTarget::Script(Box::new(script), workspace),
                    _ => return Err(format!("its worker no longer has `{tool}`")),
                }
            }
        };
        if target.writes() && !writes {
            return Err(format!("`{tool}` is no longer read-only"));
        }
        let arguments = if let Value::Object(fields) = arguments { fields } else { Map::new() };
        Ok(AuthorizedCall { target, grant, arguments, caller, retries: duty.agent.tool_retry_policy })
    }

    pub(super) fn finish_call(&mut self, landed: FinishedCall, stay: Option<&mut WorkerSession>) {
        let FinishedCall { worker_id: granted_in, task, call, trace, writes, approved, outcome } = landed;
        self.release_task(task);
        let Some(outcome) = outcome else { return };
        let late = match &outcome {
            CallOutcome::Returned(ToolOutput { text, failed, .. }) => {
                Some((*failed, truncate(text, MAX_LATE_RESULT_BYTES)))
            }
            CallOutcome::Stale => Some((true, "Nothing was written: the file had changed since its diff was shown.")),
            CallOutcome::Unknown(_) => None,
        };
        let late =
            late.filter(|_| writes).map(|(failed, text)| LateResult { task, call, trace, failed, text: text.into() });
        let Some(stay) = stay else { return self.late_results.extend(late) };
        if granted_in != stay.id || stay.calls.running.remove(&call).is_none() {
            return late.into_iter().for_each(|late| stay.calls.send_late_result(late, &stay.channel));
        }
        if let (CallOutcome::Stale, Some((root, looked))) = (&outcome, approved) {
            stay.channel
                .send(FromWorker::Preflighted { task, sights: vec![(call, self.preflight(root.as_deref(), &looked))] });
        }
        stay.calls.unconfirmed.extend(late.map(|late| (call, late)));
        stay.channel.send(FromWorker::Finished { call, outcome });
    }
}
