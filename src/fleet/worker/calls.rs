//! Runs the calls that the engine has granted, and keeps each write's result until the engine has committed it.

use std::{collections::HashMap, path::Path};

use serde_json::{Map, Value};
use tokio::sync::oneshot;

use super::{Worker, stay::Stay};
use crate::{
    fleet::{Line, wire::*},
    gate::{Outcome, Permit, Returned, Target, execute},
    mcp::Notice,
    protocol::*,
    skills::Action,
};

/// How much of a result is kept for the case that the engine never hears of it.
const LATE_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Calls {
    /// Whether each writes, and what cancels it.
    running: HashMap<CallId, (bool, oneshot::Sender<()>)>,
    forms: HashMap<CallId, oneshot::Sender<Option<Map<String, Value>>>>,
    unconfirmed: HashMap<CallId, Late>,
}

pub struct Landed {
    /// In which the call was granted.
    stay: WorkerId,
    task: TaskId,
    call: CallId,
    trace: TraceId,
    writes: bool,
    /// What to look at again, should its file have changed since its diff was approved.
    approved: Option<(Option<std::path::PathBuf>, Looked)>,
    /// `None` if it was canceled.
    outcome: Option<Outcome>,
}

impl Calls {
    pub fn abort(&mut self, call: CallId, line: &Line<Word>) {
        self.running.remove(&call).into_iter().for_each(|(_, cancel)| _ = cancel.send(()));
        // Its result and the order have crossed.
        self.unconfirmed.get(&call).into_iter().for_each(|late| line.send(Word::Late(late.clone())));
    }

    pub fn forget(&mut self, call: CallId) {
        self.unconfirmed.remove(&call);
    }

    pub fn fill(&mut self, call: CallId, fields: Option<Map<String, Value>>) {
        self.forms.remove(&call).into_iter().for_each(|responder| _ = responder.send(fields.clone()));
    }

    pub fn tell_late(&mut self, late: Late, line: &Line<Word>) {
        line.send(Word::Late(late.clone()));
        self.unconfirmed.insert(late.call, late);
    }

    /// Cancels the reads, lets the writes finish, and returns the results that the engine may not have.
    pub fn abandon(self) -> impl Iterator<Item = Late> {
        self.running.into_values().filter(|(writes, _)| !writes).for_each(|(_, cancel)| _ = cancel.send(()));
        self.unconfirmed.into_values()
    }
}

impl Stay {
    pub fn pass_on(&mut self, notice: Notice) {
        self.line.send(match notice {
            Notice::Progress { .. } if !self.is_confirmed() => return,
            Notice::Progress { call, done, total, message } => {
                Word::Signal(Signal::Progress { call, done, total, message })
            }
            Notice::ToolsChanged { server } => Word::ToolsChanged(server),
            Notice::Skipped { server, reason } => Word::Notice(format!("server {server}: {reason}")),
            Notice::Question(question) if !self.calls.running.contains_key(&question.call) => return,
            Notice::Question(question) => {
                self.calls.forms.retain(|_, responder| !responder.is_closed());
                self.calls.forms.insert(question.call, question.answer);
                Word::Question { call: question.call, message: question.message, schema: question.schema }
            }
        });
    }
}

impl Worker<'_> {
    pub(super) fn sight(&self, root: Option<&Path>, Looked { tool, arguments, .. }: &Looked) -> Sight {
        let secrets = &self.terms.secrets;
        let mut inspection = self.site.inspect(root, tool, arguments);
        if let Some(inspection) = &mut inspection {
            secrets.redact_value(&mut inspection.arguments);
        }
        Sight { inspection, preview: self.site.preview(root, tool, arguments).map_err(|it| secrets.redact_owned(it)) }
    }

    pub(super) fn run(&mut self, stay: &mut Stay, granted: Granted) {
        let (task, call, trace, writes) =
            (granted.caller.task, granted.caller.call, granted.caller.trace.trace, granted.writes);
        let approved = (!granted.grant.base.is_empty()).then(|| {
            (
                granted.grant.root.clone(),
                Looked { call, tool: granted.tool.clone(), arguments: granted.arguments.clone().into() },
            )
        });
        let permit = self.permit(stay, granted);
        let (host, secrets, say) = (self.site.host.clone(), self.terms.secrets.clone(), stay.line.later());
        let (cancel, canceled) = oneshot::channel();
        let landed = Landed { stay: stay.id, task, call, trace, writes, approved, outcome: None };
        stay.calls.running.insert(call, (writes, cancel));
        self.hold(task);
        self.flights.spawn(async move {
            let retrying = |error, wait| say(Word::Retrying { call, error, wait });
            let outcome = match permit {
                Err(fault) => Some(Outcome::Returned(Returned::error(secrets.redact(&format!("Not run: {fault}."))))),
                Ok(permit) => tokio::select! {
                    biased;
                    outcome = execute(&host, &secrets, permit, retrying) => Some(outcome),
                    Ok(()) = canceled => None,
                },
            };
            Landed { outcome, ..landed }
        });
    }

    /// Checks what only this side can: that the tool is still as the engine judged it, and that no secret of ours is sent.
    fn permit(&mut self, stay: &Stay, granted: Granted) -> Result<Permit, String> {
        let Granted { tool, writes, arguments, grant, mut caller } = granted;
        caller.warrant = stay.warrant();
        let duty = stay.duties.get(&caller.agent).ok_or("its worker does not run this agent")?;
        let mut arguments = Value::Object(arguments);
        if self.terms.secrets.redact_value(&mut arguments) {
            return Err("the arguments hold a secret. Leave it out".into());
        }
        let mut served = duty.gear.iter().flat_map(|gear| &gear.catalogues).flat_map(|tools| tools.iter());
        let target = match served.find(|served| *served.spec.name == *tool) {
            Some(served) => {
                let seen = self.site.inspect(grant.root.as_deref(), &tool, &arguments);
                Target::Mcp(crate::gate::tool_for_call(served, seen.as_ref()))
            }
            None => {
                self.site.refresh_skills();
                let action = self.site.skill_offer(&duty.agent).map(|offer| offer.resolve(&tool, &arguments));
                match action.transpose()?.zip(self.site.workspace.clone()) {
                    Some((Action::Script(script), workspace)) => Target::Script(Box::new(script), workspace),
                    _ => return Err(format!("its worker no longer has `{tool}`")),
                }
            }
        };
        if target.writes() && !writes {
            return Err(format!("`{tool}` is no longer read-only"));
        }
        let arguments = if let Value::Object(fields) = arguments { fields } else { Map::new() };
        Ok(Permit { target, grant, arguments, caller, retries: duty.agent.tool_retry_policy })
    }

    pub(super) fn land(&mut self, landed: Landed, stay: Option<&mut Stay>) {
        let Landed { stay: granted_in, task, call, trace, writes, approved, outcome } = landed;
        self.let_go(task);
        let Some(outcome) = outcome else { return };
        let late = match &outcome {
            Outcome::Returned(Returned { text, failed, .. }) => Some((*failed, head(text, LATE_BYTES))),
            Outcome::Stale => Some((true, "Nothing was written: the file had changed since its diff was shown.")),
            Outcome::Unknown(_) => None,
        };
        let late = late.filter(|_| writes).map(|(failed, text)| Late { task, call, trace, failed, text: text.into() });
        let Some(stay) = stay else { return self.late.extend(late) };
        if granted_in != stay.id || stay.calls.running.remove(&call).is_none() {
            return late.into_iter().for_each(|late| stay.calls.tell_late(late, &stay.line));
        }
        if let (Outcome::Stale, Some((root, looked))) = (&outcome, approved) {
            stay.line.send(Word::Seen { task, sights: vec![(call, self.sight(root.as_deref(), &looked))] });
        }
        stay.calls.unconfirmed.extend(late.map(|late| (call, late)));
        stay.line.send(Word::Finished { call, outcome });
    }
}
