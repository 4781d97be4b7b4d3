//! Applies what the engine sends to the parts of the context, and decides which runs stay loaded.

use std::{collections::BTreeSet, sync::Arc};

use tokio::sync::mpsc;

use super::scrubber::Scrubber;
use crate::console::{
    prelude::*,
    store::feed::{FeedRequest, FeedUpdate},
};

/// In follow mode, a busy task stays selected for at least this long.
const MIN_FOLLOW_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct FeedState {
    requests: Option<mpsc::UnboundedSender<FeedRequest>>,
    /// The newest event seen; `None` before the snapshot.
    seq: Option<Seq>,
    /// The runs that the feed has been asked to forget, until it confirms.
    forgetting: BTreeSet<RunId>,
}

impl FeedState {
    pub fn connect(&mut self) -> mpsc::UnboundedReceiver<FeedRequest> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.requests = Some(sender);
        receiver
    }

    pub fn has_snapshot(&self) -> bool {
        self.seq.is_some()
    }

    fn send(&self, request: FeedRequest) {
        if let Some(requests) = &self.requests {
            // The feed ends only with the engine, which ends the console too.
            let _ = requests.send(request);
        }
    }
}

impl Context {
    /// Selects a run, and loads it if necessary.
    pub fn show_run(&mut self, run: RunId, task: Option<TaskId>) {
        self.selection.run = Some(run);
        self.selection.task = task;
        self.selection.pinned = true;
        if !self.store.runs.contains_key(&run) {
            self.feed.send(FeedRequest::Load(run));
        }
        self.forget_ended_runs();
    }

    /// Says why there is no run to show yet. It is `None` if nothing has run.
    pub fn loading_message(&self) -> Option<String> {
        match self.store.load_progress() {
            Some((run, share)) => Some(format!("Reading {run}… {}", percent(share))),
            None => (!self.feed.has_snapshot() || self.run_id().is_some()).then(|| "Loading…".into()),
        }
    }

    pub fn no_run_message(&self) -> String {
        self.loading_message().unwrap_or_else(nothing_has_run)
    }

    /// Returns whether it should be drawn at once.
    pub fn update(&mut self, update: FeedUpdate, may_switch_run: bool) -> bool {
        let mut urgent = false;
        match update {
            FeedUpdate::Snapshot(overview, events) => {
                self.cluster = overview.cluster;
                self.selection.run = overview.newest_run;
                self.feed.seq = Some(overview.seq);
                self.apply_events(&events);
                self.live.servers_stale = true;
                self.scrubber = if self.cluster.replay { Scrubber::new(&events) } else { None };
                urgent = true;
            }
            FeedUpdate::Events(batch) => {
                urgent = self.apply_live_events(&batch.events, may_switch_run);
                urgent |= self.live.journal_error != batch.journal_error;
                self.live.journal_error = batch.journal_error;
            }
            FeedUpdate::Outlined(run, outline) => self.store.set_outline(run, outline),
            FeedUpdate::Page(run, total, page) => {
                let loaded = self.store.take_load();
                self.apply_events(&page);
                self.store.set_load(run, loaded + page.len() as u64, total);
                return false;
            }
            FeedUpdate::Loaded(outcome) => {
                let progress = self.store.load_progress();
                self.store.take_load();
                if let Err(error) = outcome {
                    if let Some((run, _)) = progress {
                        self.unload_run(run);
                    }
                    self.show_error(error.to_string());
                }
                urgent = true;
            }
            FeedUpdate::Forgotten(run) => self.on_forgotten(run),
        }
        self.forget_ended_runs();
        urgent
    }

    /// Returns whether a new item waits in the inbox.
    fn apply_live_events(&mut self, events: &[Arc<Event>], may_switch_run: bool) -> bool {
        let mut raised = Vec::new();
        for event in events {
            // The run has a new event, so its whole history comes in place of the outline.
            if let Some(run) = event.run.filter(|run| self.store.is_outlined(*run)) {
                self.unload_run(run);
            }
            self.apply_events(std::slice::from_ref(event));
            // An older event is part of the history of an ended run that has been reopened.
            if self.feed.seq >= Some(event.seq) {
                continue;
            }
            self.feed.seq = Some(event.seq);
            match &event.kind {
                EventKind::InboxItemRaised { id, .. } => raised.push(*id),
                EventKind::BlockedByOutage { outage, .. } if outage.raised == event.seq => raised.push(outage.id),
                EventKind::Warning { text, .. } => self.status.show(Tone::Attention, excerpt(text, 400)),
                EventKind::StepBegun { task, .. } | EventKind::NodeBegun { task, .. } if may_switch_run => {
                    let selection = &mut self.selection;
                    let busy = selection.task.is_some_and(|selected| self.store.index.busy().contains(&selected));
                    if selection.following.is_some_and(|moved| !busy || event.at.since(moved) >= MIN_FOLLOW_INTERVAL) {
                        selection.run = event.run;
                        selection.task = Some(*task);
                        selection.following = Some(event.at);
                    }
                }
                // A retry or follow mode moved the selection, so it goes back to the root, whose answer is then shown.
                EventKind::TaskEnded { task, state: TaskState::Completed, .. }
                    if may_switch_run && self.viewed_run().is_some_and(|run| run.root == *task) =>
                {
                    let selected = self.selection.task.and_then(|id| self.store.tasks.get(&id));
                    if self.selection.following.is_some() || selected.is_some_and(|task| task.fork.is_some()) {
                        self.selection.task = None;
                    }
                }
                // The status line still says that it has started.
                EventKind::TaskEnded { task, state: TaskState::Failed, .. }
                    if let Some(task) = self.store.tasks.get(task)
                        && task.fork.is_some()
                        && Some(task.run) == self.run_id() =>
                {
                    let key = key_for(Action::NextFailure);
                    let text = format!("The new attempt, {} {}, failed. Press {key} to see why.", task.agent, task.id);
                    self.show_error(text);
                }
                EventKind::Reloaded { .. } => {
                    self.query_or_report(async |client| client.overview().await, |cx, new| cx.cluster = new.cluster);
                }
                EventKind::TaskCreated(new) if event.run == Some(new.task) => {
                    let ended = self.viewed_run().is_some_and(|run| !run.is_open());
                    if (may_switch_run && !self.selection.pinned && ended) || self.run_id().is_none() {
                        self.selection.run = event.run;
                        self.selection.task = None;
                    }
                }
                _ => {}
            }
        }
        let waits = raised.iter().any(|id| self.store.inbox.contains_key(id));
        self.effects.bell |= waits;
        waits
    }

    pub(super) fn apply_events(&mut self, events: &[Arc<Event>]) {
        for event in events {
            if let Err(error) = self.store.apply(event) {
                self.status.add_notice(event.at, error.to_string().into());
                self.show_error(error.to_string());
                continue;
            }
            self.live.apply(event);
            let notice = match &event.kind {
                EventKind::Warning { text, .. } if event.run.is_none() => text.clone(),
                EventKind::Reloaded { changes, .. } if !changes.is_empty() => {
                    format!("The cluster file changed.\n{}", changes.join("\n")).into()
                }
                _ => continue,
            };
            self.status.add_notice(event.at, notice);
        }
    }

    fn forget_ended_runs(&mut self) {
        for run in self.store.runs.values().filter(|run| !run.is_open() && Some(run.id) != self.selection.run) {
            if !self.store.is_loading(run.id) && self.feed.forgetting.insert(run.id) {
                self.feed.send(FeedRequest::Forget(run.id));
            }
        }
    }

    fn on_forgotten(&mut self, id: RunId) {
        self.feed.forgetting.remove(&id);
        let Some(run) = self.store.runs.get(&id) else { return };
        // The run may have been selected or reopened while the request was on its way.
        if run.is_open() || self.run_id() == Some(id) {
            self.feed.send(FeedRequest::Load(id));
        }
        self.unload_run(id);
    }

    fn unload_run(&mut self, id: RunId) {
        self.live.remove_streams(self.store.runs.get(&id).map_or(&[], |run| &run.tasks));
        self.store.unload_run(id);
        if self.run_id() == Some(id) {
            self.store.mark_tree_changed();
        }
    }
}
