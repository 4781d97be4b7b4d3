//! Events folded into tasks, calls, messages and the inbox. The engine and every client use this same fold.

mod call;
mod conversation;
mod copies;
mod effects;
mod file_changes;
mod fold;
mod id_map;
mod inbox;
mod outline;
mod rule_proposal;
mod run;
pub mod stats;
mod task;
mod transcript;

use std::collections::{BTreeMap, BTreeSet};

pub use call::*;
pub use conversation::{Conversation, ConversationEntry};
pub use fold::Inconsistent;
pub use id_map::IdMap;
pub use inbox::ItemAnswer;
pub use outline::{EventParts, LONG_RUN_EVENTS, OutlineEntry};
pub use rule_proposal::RuleProposal;
pub use run::*;
pub use stats::UsageEntry;
pub use task::*;

use crate::protocol::*;

/// The cluster's own settings and the runs that have been loaded. Long text is held by reference.
#[derive(Debug, Default, PartialEq)]
pub struct State {
    pub runs: BTreeMap<RunId, Run>,
    pub tasks: IdMap<TaskId, Task>,
    pub calls: IdMap<CallId, Call>,
    pub artifacts: BTreeMap<ArtifactId, Artifact>,
    pub inbox: BTreeMap<CallId, InboxItem>,
    /// The calls with a work item that wait for an agent, or for the task that they gave one.
    pub work_queue: BTreeSet<CallId>,
    /// The calls whose outcome is unknown, and not yet settled. Every call is compared with them.
    pub unknowns: BTreeSet<CallId>,
    /// The writes whose gateway caller left before their result, and may send them again.
    pub unacknowledged: BTreeMap<CallId, UnacknowledgedWrite>,
    /// By the id of its item, each model outage and the tasks held behind it.
    pub outages: BTreeMap<CallId, (Outage, BTreeSet<TaskId>)>,
    /// The latest approval to go over each budget.
    pub budget_renewals: BTreeMap<BudgetPeriod, BudgetRenewal>,
    pub rules: BTreeMap<RuleId, StandingRule>,
    pub breakpoints: Vec<Breakpoint>,
    pub schedules: BTreeMap<Text, ScheduleState>,
    /// New runs start paused.
    pub paused: bool,
    /// Of the cluster's definitions, as last journalled.
    pub fingerprint: Option<Payload>,
    pub last_ids: LastIds,
}

/// The highest id of each kind in the events folded so far.
#[derive(Debug, Clone, Copy, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct LastIds {
    pub task: TaskId,
    pub call: CallId,
    pub artifact: ArtifactId,
    pub rule: RuleId,
}

#[derive(Debug, Clone, PartialEq)]
pub struct InboxItem {
    pub id: CallId,
    pub run: RunId,
    /// The task that waits, or for a held failure the one that failed.
    pub task: TaskId,
    /// The event that raised it, which an answer must name.
    pub raised: Seq,
    pub at: Time,
    pub ask: InboxRequest,
}

#[derive(Debug, Clone, PartialEq)]
pub struct StandingRule {
    pub rule: Rule,
    /// `None` for a saved rule.
    pub run: Option<RunId>,
    pub actor: Option<Text>,
    /// The event that made it.
    pub seq: Seq,
    /// The definitions of the tools that it allows. It lapses when one changes.
    pub pins: BTreeMap<Text, Hash>,
}

impl StandingRule {
    pub fn covers(&self, run: RunId) -> bool {
        self.run.is_none_or(|own| own == run)
    }
}

impl State {
    /// Looks up each id, and skips those that are not loaded.
    pub fn get_tasks<'a>(&self, ids: impl IntoIterator<Item = &'a TaskId>) -> impl Iterator<Item = &Task> {
        ids.into_iter().filter_map(|id| self.tasks.get(id))
    }

    /// Looks up each id, and skips those that are not loaded.
    pub fn get_calls<'a>(&self, ids: impl IntoIterator<Item = &'a CallId>) -> impl Iterator<Item = &Call> {
        ids.into_iter().filter_map(|id| self.calls.get(id))
    }

    /// The task, then its parent, and so on up.
    pub fn ancestors(&self, task: TaskId) -> impl Iterator<Item = &Task> {
        std::iter::successors(self.tasks.get(&task), |task| self.tasks.get(&task.parent?))
    }

    /// The task and all below it, each parent before its children.
    pub fn subtree(&self, task: TaskId) -> Vec<TaskId> {
        let mut found = vec![task];
        let mut next = 0;
        while let Some(id) = found.get(next) {
            found.extend(self.tasks.get(id).into_iter().flat_map(|task| &task.children));
            next += 1;
        }
        found
    }

    /// The task, then the one whose place it took, and so on back.
    pub fn attempts(&self, task: TaskId) -> impl Iterator<Item = &Task> {
        std::iter::successors(self.tasks.get(&task), |task| self.tasks.get(&task.fork.as_ref()?.replaces))
    }

    /// The task, the earlier attempts that it replaced, and every task below any of them.
    pub fn fork_family(&self, task: TaskId) -> BTreeSet<TaskId> {
        self.attempts(task).flat_map(|attempt| self.subtree(attempt.id)).collect()
    }

    /// The task that now stands in this one's place: itself, or its newest fork.
    pub fn latest_fork(&self, task: TaskId) -> TaskId {
        std::iter::successors(Some(task), |id| self.tasks.get(id)?.replaced_by).last().unwrap_or(task)
    }

    /// The step to show first: the last, or in a failed flow the last node that failed.
    pub fn default_step(&self, task: &Task) -> u32 {
        let is_failed_node = |step: &Step| step.node.is_some() && self.get_calls(&step.calls).any(Call::has_failed);
        if task.has_failed()
            && let Some(index) = task.steps.iter().rposition(|step| is_failed_node(step))
        {
            return index as u32 + 1;
        }
        task.steps.len() as u32
    }

    /// The item that has waited longest comes first.
    pub fn inbox_by_age(&self) -> Vec<&InboxItem> {
        let mut items: Vec<&InboxItem> = self.inbox.values().collect();
        items.sort_by_key(|item| item.raised);
        items
    }

    /// The runs that wait for the item. A run may come more than once.
    pub fn blocked_runs(&self, item: &InboxItem) -> impl Iterator<Item = RunId> {
        let held = self.outages.get(&item.id).into_iter().flat_map(|(_, tasks)| tasks);
        std::iter::once(item.run).chain(held.map(|task| self.tasks[task].run))
    }

    /// Whether any of these runs waits for the item.
    pub fn blocks_any(&self, item: &InboxItem, runs: &[RunId]) -> bool {
        self.blocked_runs(item).any(|run| runs.contains(&run))
    }

    /// The task whose tools a call uses: its own, or that of the write which it takes back.
    pub fn author_of(&self, call: &Call) -> &Task {
        &self.tasks[&call.undoes.map_or(call.task, |undone| self.calls[&undone].task)]
    }

    /// Adds closed runs that were folded apart from this state.
    pub fn merge(&mut self, closed: State) {
        self.runs.extend(closed.runs);
        self.tasks.extend(closed.tasks);
        self.calls.extend(closed.calls);
        self.artifacts.extend(closed.artifacts);
        self.rules.extend(closed.rules);
    }

    /// Drops a run from memory. Folding its events again brings it back.
    pub fn unload(&mut self, id: RunId) {
        let Some(run) = self.runs.remove(&id) else { return };
        let held: Vec<CallId> = run.tasks.iter().filter_map(|task| self.tasks.remove(task)?.held_failure).collect();
        for call in run.calls.iter().chain(&held).chain(self.outages.keys()) {
            self.calls.remove(call);
            if self.inbox.get(call).is_some_and(|item| item.run == id) {
                self.inbox.remove(call);
                self.unknowns.remove(call);
            }
        }
        for artifact in &run.artifacts {
            self.artifacts.remove(artifact);
        }
        self.rules.retain(|_, rule| rule.run != Some(id));
    }
}

/// Puts the value in the set or takes it out.
pub fn set_membership<T: Ord>(set: &mut BTreeSet<T>, value: T, is_member: bool) {
    if is_member {
        set.insert(value);
    } else if set.remove(&value) && set.is_empty() {
        // An emptied set keeps its node, and every task has five sets.
        *set = BTreeSet::new();
    }
}
