//! Holds the tasks of a model that has gone down or run out of balance behind one inbox item.

use super::{Engine, Result, refuse};
use crate::protocol::*;

impl Engine {
    pub(super) fn hold_for_model(&mut self, id: TaskId, error: &str) {
        let model = self.state.tasks[&id].prompt.as_ref().map(|brief| brief.model.clone()).unwrap_or_default();
        let open = self.state.outages.values().map(|(outage, _)| outage).find(|outage| outage.model == model).cloned();
        let outage = open.unwrap_or_else(|| Outage {
            id: self.state.last_ids.call.advance(),
            raised: self.journal.last() + 1,
            at: Time::now(),
            model,
            reason: self.secrets.redact(error).into(),
        });
        self.commits.hurry();
        self.emit(id, EventKind::BlockedByOutage { task: id, outage: Box::new(outage) });
        self.unseat(id);
    }

    pub(super) fn settle_outage(&mut self, item: CallId, decision: &InboxDecision) -> Result<CommandOutput> {
        let (outage, tasks) = self.state.outages[&item].clone();
        let fate = match decision {
            InboxDecision::Approve { arguments: None } => {
                tasks.iter().for_each(|task| self.emit(*task, EventKind::OutageEnded { task: *task }));
                "go on"
            }
            InboxDecision::Deny { .. } => {
                // Children first: failing a parent would cancel them.
                for task in tasks.iter().rev() {
                    if self.state.tasks[task].is_live() {
                        self.fail(*task, FailureCode::Model, &outage.reason);
                    }
                }
                "have failed"
            }
            _ => {
                return refuse(format!(
                    "{item} holds the tasks of the model `{}`: approve to try again, or deny to fail them",
                    outage.model
                ));
            }
        };
        Ok(CommandOutput {
            task: None,
            message: format!("The {} task(s) held for the model `{}` {fate}.", tasks.len(), outage.model),
        })
    }
}
