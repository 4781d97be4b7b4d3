//! Runs the calls that the engine has granted, and keeps each write's result until the engine has committed it.

use std::{collections::HashMap, path::Path};

use serde_json::{Map, Value};
use tokio::sync::oneshot;

use super::{Worker, session::WorkerSession};
use crate::{
    executor::{AuthorizedCall, CallOutcome, CallTarget, ToolOutput, execute},
    fleet::{ReliableChannel, wire::*},
    mcp::{McpCaller, McpNotice, WorkerLease},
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
    pub unconfirmed: HashMap<CallId, LateResult>,
}

pub struct FinishedCall {
    /// Identifies the session in which the call was granted.
    worker_id: WorkerId,
    task: TaskId,
    call: CallId,
    /// The result of a write, in case the engine never takes note of it.
    late: Option<LateResult>,
    /// What to look at again, should its file have changed since its diff was approved.
    approved: Option<(Option<std::path::PathBuf>, PreflightCall)>,
    /// `None` if it was canceled.
    outcome: Option<CallOutcome>,
}

impl WorkerCalls {
    pub fn abort(&mut self, call: CallId, channel: &ReliableChannel<FromWorker>) {
        if let Some((_, cancel)) = self.running.remove(&call) {
            let _ = cancel.send(());
        }
        // The call may have finished while the abort was on its way.
        if let Some(late) = self.unconfirmed.get(&call) {
            channel.send(FromWorker::LateResult(late.clone()));
        }
    }

    pub fn answer_form(&mut self, call: CallId, fields: Option<Map<String, Value>>) {
        if let Some(responder) = self.forms.remove(&call) {
            let _ = responder.send(fields);
        }
    }

    pub fn send_late_result(&mut self, late: LateResult, channel: &ReliableChannel<FromWorker>) {
        channel.send(FromWorker::LateResult(late.clone()));
        self.unconfirmed.insert(late.call, late);
    }

    /// Cancels the reads, lets the writes finish, and returns the results that the engine may not have.
    pub fn abandon(self) -> impl Iterator<Item = LateResult> {
        for (_, cancel) in self.running.into_values().filter(|(writes, _)| !writes) {
            let _ = cancel.send(());
        }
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
    pub(super) fn preflight(&self, root: Option<&Path>, call: &PreflightCall) -> WorkerPreflight {
        let PreflightCall { tool, arguments, copy, .. } = call;
        let mirror = copy.map(|owner| self.executor.copies.folder_of(owner));
        let root = mirror.as_deref().or(root);
        let secrets = &self.options.secrets;
        let mut inspection = self.executor.inspect(root, tool, arguments);
        if let Some(inspection) = &mut inspection {
            secrets.redact_value(&mut inspection.arguments);
            // The engine lets a command in a copy run unasked, and knows only its own system.
            if copy.is_some() && &**tool == crate::shell::SHELL_TOOL && !crate::sandbox::can_confine() {
                inspection.protected.get_or_insert("its worker cannot keep a command in the private copy".into());
            }
        }
        let preview =
            self.executor.preview(root, tool, arguments.clone()).make().map_err(|error| secrets.redact_owned(error));
        WorkerPreflight { inspection, preview }
    }

    pub(super) fn start_call(&mut self, session: &mut WorkerSession, mut granted: GrantedCall) {
        let (copy, writes, worker_id) = (granted.copy, granted.writes, session.id);
        if let Some(owner) = copy {
            granted.grant.root = Some(self.executor.copies.folder_of(owner));
        }
        let McpCaller { task, call, trace, .. } = granted.caller;
        let approved = (!granted.grant.base.is_empty()).then(|| {
            let arguments = granted.arguments.clone().into();
            (granted.grant.root.clone(), PreflightCall { call, copy, tool: granted.tool.clone(), arguments })
        });
        let authorized = self.authorize(session, granted);
        let (host, secrets, mirrors) = (self.executor.host.clone(), self.options.secrets.clone(), self.mirrors.clone());
        let send = session.channel.weak_sender();
        let (cancel, canceled) = oneshot::channel();
        session.calls.running.insert(call, (writes, cancel));
        self.retain_task(task);
        self.running_calls.spawn(async move {
            let retrying = |error, wait| send(FromWorker::Retrying { call, error, wait });
            let mut outcome = match authorized {
                Err(error) => Some(CallOutcome::error(&format!("Not run: {error}."), &secrets)),
                Ok(authorized) => tokio::select! {
                    biased;
                    outcome = execute(&host, &secrets, authorized, retrying) => Some(outcome),
                    Ok(()) = canceled => None,
                },
            };
            if let (Some(owner), true) = (copy, writes)
                && let Err(error) = mirrors.send_patch(owner, call, secrets, send).await
                && outcome.is_some()
            {
                outcome = Some(CallOutcome::Returned(ToolOutput::error(error)));
            }
            // A mirror ends with the session, so a write in one means nothing to a later session.
            let late = if writes && copy.is_none() { outcome.as_ref().and_then(late_text) } else { None };
            let late = late.map(|(failed, text)| LateResult { task, call, trace: trace.trace, failed, text });
            FinishedCall { worker_id, task, call, late, approved, outcome }
        });
    }

    /// Checks what only this side can: that the tool is still as the engine judged it, and that no secret of ours is sent.
    fn authorize(&mut self, session: &WorkerSession, granted: GrantedCall) -> Result<AuthorizedCall, String> {
        let GrantedCall { tool, writes, arguments, grant, mut caller, .. } = granted;
        caller.lease = WorkerLease::renewed_by(session.confirmed.subscribe());
        let hosted = session.agents.get(&caller.agent).ok_or("its worker does not run this agent")?;
        let mut arguments = Value::Object(arguments);
        if self.options.secrets.redact_value(&mut arguments) {
            return Err("the arguments hold a secret. Leave it out".into());
        }
        let mut served =
            hosted.capabilities.iter().flat_map(|capabilities| &capabilities.tool_lists).flat_map(|tools| tools.iter());
        let target = match served.find(|served| *served.spec.name == *tool) {
            Some(served) => {
                let seen = self.executor.inspect(grant.root.as_deref(), &tool, &arguments);
                CallTarget::Mcp(crate::gate::tool_for_call(served, seen.as_ref()))
            }
            None => {
                self.executor.refresh_skills();
                let action = self.executor.skill_offer(&hosted.agent).map(|offer| offer.resolve(&tool, &arguments));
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
        Ok(AuthorizedCall { target, grant, arguments, caller, retries: hosted.agent.tool_retry_policy })
    }

    pub(super) fn finish_call(&mut self, finished: FinishedCall, session: Option<&mut WorkerSession>) {
        let FinishedCall { worker_id: granted_in, task, call, late, approved, outcome } = finished;
        self.executor.release(task);
        let Some(outcome) = outcome else { return };
        let Some(session) = session else { return self.late_results.extend(late) };
        if granted_in != session.id || session.calls.running.remove(&call).is_none() {
            if let Some(late) = late {
                session.calls.send_late_result(late, &session.channel);
            }
            return;
        }
        if let (CallOutcome::Stale, Some((root, request))) = (&outcome, approved) {
            let preflights = vec![(call, self.preflight(root.as_deref(), &request))];
            session.channel.send(FromWorker::Preflighted { task, preflights });
        }
        session.calls.unconfirmed.extend(late.map(|late| (call, late)));
        session.channel.send(FromWorker::Finished { call, outcome });
    }
}

/// Whether a write failed, and the start of its result. `None` if that is not known.
fn late_text(outcome: &CallOutcome) -> Option<(bool, String)> {
    match outcome {
        CallOutcome::Returned(output) => Some((output.failed, truncate(&output.text, MAX_LATE_RESULT_BYTES).into())),
        CallOutcome::Stale => {
            Some((true, "Nothing was written: the file had changed since its diff was shown.".into()))
        }
        CallOutcome::Unknown(_) => None,
    }
}
