//! What a client with no operator at hand does when a call needs approval: the `--on-ask` option.

use std::collections::HashSet;

use super::Client;
use crate::{
    protocol::*,
    state::{InboxItem, State},
};

#[derive(clap::ValueEnum, Clone, Copy, Default, PartialEq)]
pub enum OnAsk {
    /// Save and exit with 3 once nothing else can go on
    #[default]
    Park,
    /// Stay up until someone answers from another terminal
    Wait,
    /// Refuse the call
    Deny,
    /// Approve the call, unless a rule denies it or it needs a person
    Allow,
}

impl OnAsk {
    /// The option as it is typed, if it answers this item with no operator.
    pub fn answers(self, item: &InboxItem) -> Option<&'static str> {
        match self {
            _ if item.ask.kind != ItemKind::Approval => None,
            OnAsk::Allow if !item.ask.needs_person => Some("--on-ask allow"),
            OnAsk::Deny => Some("--on-ask deny"),
            OnAsk::Allow | OnAsk::Park | OnAsk::Wait => None,
        }
    }

    /// Answers the approvals of `runs` that are not among `handled`. True if there were any.
    pub async fn answer_approvals(
        self,
        client: &Client,
        state: &State,
        runs: &[RunId],
        handled: &mut HashSet<Seq>,
    ) -> bool {
        let decision = match self {
            OnAsk::Allow => InboxDecision::Approve { arguments: None },
            OnAsk::Deny => InboxDecision::Deny { reason: Some("this run takes no calls that need approval.".into()) },
            OnAsk::Park | OnAsk::Wait => return false,
        };
        let mut answers = Vec::new();
        for item in state.inbox.values().filter(|item| runs.contains(&item.run)) {
            if let Some(option) = self.answers(item)
                && handled.insert(item.raised)
            {
                let decision = decision.clone();
                let resolve = Command::Resolve { item: item.id, raised: item.raised, decision, by_person: false };
                answers.push(client.acting_as(option).submit(resolve));
            }
        }
        // A refusal means that someone else got there first.
        !futures_util::future::join_all(answers).await.is_empty()
    }
}
