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
        let (decision, role) = match self {
            OnAsk::Allow => (InboxDecision::Approve { arguments: None }, "--on-ask allow"),
            OnAsk::Deny => (
                InboxDecision::Deny { reason: Some("this run takes no calls that need approval.".into()) },
                "--on-ask deny",
            ),
            OnAsk::Park | OnAsk::Wait => return false,
        };
        let client = client.acting_as(role);
        let open = state.inbox.values().filter(|item| runs.contains(&item.run));
        let ours = open.filter(|item| self.answers(item).is_some() && handled.insert(item.raised));
        let settle = |item: &InboxItem| Command::Resolve {
            item: item.id,
            raised: item.raised,
            decision: decision.clone(),
            by_person: false,
        };
        // A refusal means that someone else got there first.
        let answers = futures_util::future::join_all(ours.map(|item| client.submit(settle(item)))).await;
        !answers.is_empty()
    }
}
