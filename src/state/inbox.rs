//! How an inbox item is described, and what each answer to it does. The console and the CLI share these.

use super::{Call, InboxItem, State, Task};
use crate::protocol::*;

/// One way to answer an item.
pub struct ItemAnswer {
    /// The name of the command that gives this answer: `approve`, `deny` or `answer`.
    pub command: &'static str,
    /// A word or two, for the hint of a key.
    pub label: &'static str,
    pub description: &'static str,
}

impl State {
    /// For example, `writer wants to write report.md (+84 -0)`. Paths and commands are passed through `escape`.
    pub fn headline(&self, item: &InboxItem, escape: fn(&str) -> String) -> String {
        if let Some((outage, tasks)) = self.outages.get(&item.id) {
            let held = pluralize(tasks.len(), "task");
            return match outage.budget {
                Some(period) => format!("the {period} budget is used up, and holds {held}"),
                None => format!("the model {} is unavailable, and holds {held}", outage.model),
            };
        }
        let agent = self.name_of(Participant::Task(item.task));
        let call = self.calls.get(&item.id);
        let tool = call.map_or("a tool", |call| &call.tool);
        let command = call.and_then(|call| call.shell_command()).map(|command| escape(&command));
        let reason = summary_line(&item.ask.reason, 300);
        match (item.ask.kind, command) {
            (ItemKind::Approval, _) => format!("{agent} wants to {}", self.requested_action(item, escape)),
            (ItemKind::UnknownOutcome, Some(command)) => format!("{agent}'s command has an unknown outcome: {command}"),
            (ItemKind::UnknownOutcome, None) => format!("{agent}'s call to {tool} has an unknown outcome"),
            (ItemKind::Question, _) if item.ask.form.is_some() => format!("{tool} asks: {reason}"),
            (ItemKind::Question, _) => format!("{agent} asks: {reason}"),
            (ItemKind::HeldFailure, _) => format!("{agent} failed: {reason}"),
        }
    }

    /// What an approval would let its agent do, such as `write report.md (+84 -0)`.
    pub fn requested_action(&self, item: &InboxItem, escape: impl Fn(&str) -> String) -> String {
        let call = self.calls.get(&item.id);
        match (&item.ask.change, call.and_then(|call| call.shell_command())) {
            (Some(FileChange { path, diff, .. }), _) if diff.bytes() == 0 => {
                format!("write {}, with no change to its text", escape(path))
            }
            (Some(FileChange { path, added, removed, .. }), _) => {
                format!("write {} (+{added} -{removed})", escape(path))
            }
            (None, Some(command)) => format!("run {}", escape(&command)),
            (None, None) => format!("call {}", call.map_or("a tool", |call| &call.tool)),
        }
    }

    /// A call's state for people to read. Changes that were denied so that their agent revises them are `sent back`.
    pub fn call_status(&self, call: &Call) -> String {
        let goes_on = |task: &Task| task.steps_taken() > call.step || !task.pending_messages.is_empty();
        let is_refused_review = call.state() == CallState::Denied && call.applies_changes() && call.undoes.is_none();
        if is_refused_review && self.tasks.get(&call.task).is_some_and(goes_on) {
            "sent back".into()
        } else {
            call.state().to_string()
        }
    }

    /// When the item is denied, if its agent's items may wait for `wait`.
    ///
    /// An unknown outcome has no deadline, since an agent that went on without it might repeat the write. Nor has an item
    /// that holds tasks which have not failed, such as a model's outage.
    pub fn deadline_after(&self, item: &InboxItem, wait: std::time::Duration) -> Option<Time> {
        let can_expire = match item.ask.kind {
            ItemKind::Approval | ItemKind::Question => self.calls.contains_key(&item.id),
            ItemKind::HeldFailure => !self.tasks.get(&item.task)?.is_live(),
            ItemKind::UnknownOutcome => false,
        };
        can_expire.then_some(Time(item.at.0 + wait.as_micros() as i64))
    }

    pub fn deadline(&self, item: &InboxItem, cluster: &ClusterInfo) -> Option<Time> {
        let agent = &self.tasks.get(&item.task)?.agent;
        self.deadline_after(item, cluster.agents.iter().find(|info| *info.name == **agent)?.inbox_deadline?)
    }

    /// The answers that the item accepts, the most usual one first.
    pub fn answers(&self, item: &InboxItem) -> Vec<ItemAnswer> {
        let approve = |label, description| ItemAnswer { command: "approve", label, description };
        let deny = |label, description| ItemAnswer { command: "deny", label, description };
        let answer = |label, description| ItemAnswer { command: "answer", label, description };
        let supply = answer("supply result", "supply its result");
        match item.ask.kind {
            ItemKind::Approval if self.calls.get(&item.id).is_some_and(|call| call.changes.is_some()) => {
                let mut answers = vec![approve("apply", "apply the changes"), deny("deny", "leave them unapplied")];
                if self.tasks[&item.task].driver.capabilities().takes_messages {
                    answers.push(answer("send back", "send them back with a comment"));
                }
                answers
            }
            ItemKind::Approval => vec![approve("approve", "run it"), deny("deny", "refuse it")],
            ItemKind::UnknownOutcome => {
                vec![approve("run again", "run it again"), deny("go on without", "go on without"), supply]
            }
            ItemKind::Question => vec![answer("answer", "answer it"), deny("decline", "decline")],
            ItemKind::HeldFailure if self.outages.get(&item.id).is_some_and(|(outage, _)| outage.budget.is_some()) => {
                vec![approve("spend more", "allow the same amount again"), deny("fail them", "fail the held tasks")]
            }
            ItemKind::HeldFailure if self.outages.contains_key(&item.id) => {
                vec![approve("go on", "let every held task go on"), deny("fail them", "fail them")]
            }
            ItemKind::HeldFailure if !self.calls.contains_key(&item.id) => {
                vec![approve("retry", "retry it"), deny("accept failure", "leave it failed")]
            }
            ItemKind::HeldFailure => vec![approve("retry", "retry it"), deny("tell parent", "tell its parent"), supply],
        }
    }
}
