//! What every view shares: the folded state, the operator's place in it, and the status line.

use std::{
    cell::{Cell, LazyCell},
    collections::{BTreeSet, HashMap, VecDeque},
    sync::Arc,
};

use jiff::tz::TimeZone;
use tokio::sync::mpsc;

use super::{
    external::TerminalAction,
    feed::{FeedRequest, FeedUpdate},
    graphics::PlacedImage,
    live_status::{CallProgress, LiveStatus},
    panes::order::CallOrder,
    prelude::*,
    requests::Requests,
    run_load::RunLoad,
    scrubber::Scrubber,
};

const MAX_NOTICES: usize = 500;
/// Of a reply that is being written, the end is kept.
const MAX_STREAM_BYTES: usize = 16 * 1024;

/// In follow mode, the least time for which a live task stays selected.
const MIN_FOLLOW_INTERVAL: std::time::Duration = std::time::Duration::from_secs(2);

/// A change to the stack of views, made once the current action is over.
pub enum Navigation {
    Open(Box<dyn View>),
    Close,
    /// Back to the panes.
    Home,
    /// Back to the panes, on the calls that match this filter.
    ListCalls(String),
    /// As if its key were pressed.
    Act(Action),
    Quit(super::ConsoleExit),
}

pub struct Context {
    pub state: State,
    pub cluster: ClusterInfo,
    /// Why the journal cannot be written.
    pub journal_error: Option<String>,
    pub connection: ConnectionState,
    /// The run on view.
    pub run: Option<RunId>,
    pub loading: Option<RunLoad>,
    /// The newest run and the number of its events, if the console opened without it.
    pub unread: Option<(RunSummary, u64)>,
    /// The task that narrows the panes; `None` stands for the run's root.
    pub selected: Option<TaskId>,
    /// When the frame is drawn, or the key was read.
    pub now: Time,
    pub zone: LazyCell<TimeZone>,
    /// Shown until the next key.
    pub status: Option<(Tone, String)>,
    /// Those that belong to no run, and refusals. Oldest first.
    pub notices: VecDeque<Notice>,
    /// A new task that was typed but not started.
    pub draft: String,
    /// The top view has been on the screen, so a key can be an answer to it.
    pub view_drawn: bool,
    /// The key is part of a text that was meant for somewhere else.
    pub typing: bool,
    /// Tasks with a model request or a call under way.
    pub busy: BTreeSet<TaskId>,
    pub failed: BTreeSet<TaskId>,
    pub queued: BTreeSet<(RunId, TaskId)>,
    /// Count the events folded, and those among them that moved tasks within the tree.
    pub revision: u64,
    pub tree_revision: u64,
    pub requests: Requests,
    pub watch: LiveStatus,
    pub terminal_actions: Vec<TerminalAction>,
    /// `Some` in a replay.
    pub scrubber: Option<Scrubber>,
    pub sort: CallOrder,
    pub failures_only: bool,
    /// In follow mode, when the selection last moved by itself.
    pub following: Option<Time>,
    /// The frame showed figures that were out of date, so another must follow.
    pub needs_redraw: Cell<bool>,
    /// What the terminal itself is to draw over this frame.
    pub picture: Cell<Option<PlacedImage>>,
    pub navigation: Vec<Navigation>,
    pub bell: bool,
    pub feed: Option<mpsc::UnboundedSender<FeedRequest>>,
    /// The newest event seen; `None` before the snapshot.
    pub seq: Option<Seq>,
    /// The operator chose the run on view, so a newer one does not replace it.
    pinned: bool,
    forgetting: BTreeSet<RunId>,
    streams: HashMap<TaskId, (u32, String)>,
}

impl Context {
    pub fn new(client: Client, zone: fn() -> TimeZone) -> Self {
        let connection = client.connection().borrow().clone();
        Self {
            state: State::default(),
            cluster: ClusterInfo::default(),
            journal_error: None,
            connection,
            run: None,
            loading: None,
            unread: None,
            selected: None,
            now: Time::default(),
            zone: LazyCell::new(zone),
            status: None,
            notices: VecDeque::new(),
            draft: String::new(),
            view_drawn: false,
            typing: false,
            busy: BTreeSet::new(),
            failed: BTreeSet::new(),
            queued: BTreeSet::new(),
            revision: 0,
            tree_revision: 0,
            requests: Requests::new(client),
            watch: LiveStatus::default(),
            terminal_actions: Vec::new(),
            scrubber: None,
            sort: CallOrder::default(),
            failures_only: false,
            following: None,
            needs_redraw: Cell::new(false),
            picture: Cell::new(None),
            navigation: Vec::new(),
            bell: false,
            feed: None,
            seq: None,
            pinned: false,
            forgetting: BTreeSet::new(),
            streams: HashMap::new(),
        }
    }

    pub fn open(&mut self, view: impl View + 'static) {
        self.navigation.push(Navigation::Open(Box::new(view)));
    }

    pub fn close(&mut self) {
        self.navigation.push(Navigation::Close);
    }

    pub fn show_status(&mut self, text: impl Into<String>) {
        self.status = Some((Tone::Plain, text.into()));
    }

    pub fn show_error(&mut self, text: impl Into<String>) {
        self.status = Some((Tone::Bad, text.into()));
    }

    pub fn add_notice(&mut self, at: Time, text: Text) {
        if self.notices.len() == MAX_NOTICES {
            self.notices.pop_front();
        }
        self.notices.push_back(Notice { at, task: None, text });
    }

    /// In a replay, time is that of the moment on view.
    pub fn set_clock(&mut self, now: Time) {
        self.now = self.scrubber.as_ref().map_or(now, |scrubber| scrubber.now);
    }

    pub fn viewed_run(&self) -> Option<&Run> {
        self.state.runs.get(&self.run.filter(|run| !self.is_loading(*run))?)
    }

    fn is_loading(&self, run: RunId) -> bool {
        self.loading.as_ref().is_some_and(|reading| reading.run == run)
    }

    pub fn selected_task(&self) -> Option<TaskId> {
        self.selected.filter(|task| self.state.tasks.contains_key(task)).or(self.viewed_run().map(|run| run.root))
    }

    /// Puts a run on view, loading it if need be.
    pub fn show_run(&mut self, run: RunId, task: Option<TaskId>) {
        (self.run, self.selected, self.pinned, self.unread) = (Some(run), task, true, None);
        if !self.state.runs.contains_key(&run) {
            self.send_to_feed(FeedRequest::Load(run));
        }
        self.forget_ended_runs();
    }

    pub fn agent_of(&self, task: TaskId) -> &str {
        self.state.name_of(Participant::Task(task))
    }

    /// Failed tasks of the run on view that no fork has replaced.
    pub fn open_failures(&self) -> usize {
        let tasks = self.failed.iter().filter_map(|id| self.state.tasks.get(id));
        tasks.filter(|task| Some(task.run) == self.run && task.replaced_by.is_none()).count()
    }

    pub fn queued_in(&self, run: RunId) -> usize {
        self.queued.range((run, TaskId(0))..=(run, TaskId(u32::MAX))).count()
    }

    /// What the task's model has written so far of its reply.
    pub fn stream(&self, task: &Task) -> Option<&str> {
        let (step, text) = self.streams.get(&task.id)?;
        (task.awaits_model() && *step as usize == task.steps.len()).then_some(text)
    }

    /// Returns whether the screen may have changed.
    pub fn signal(&mut self, signal: LiveUpdate) -> bool {
        let (task, step, text) = match signal {
            LiveUpdate::Delta { task, step, text } => (task, step, text),
            LiveUpdate::Progress { call, done, total, message } => {
                let open = self.state.calls.get(&call).is_none_or(|call| call.output.is_none());
                if open {
                    self.watch.progress.insert(call, CallProgress { at: self.now, done, total, message });
                }
                return open;
            }
        };
        // Signals overtake events, and fall behind them.
        let known = self.state.tasks.get(&task);
        if known.is_some_and(|task| !task.is_live() || step <= task.steps_taken()) {
            return false;
        }
        self.watch.streamed.insert(task, self.now);
        let (streamed_step, stream) = self.streams.entry(task).or_default();
        if std::mem::replace(streamed_step, step) != step {
            stream.clear();
        }
        stream.push_str(&text);
        if stream.len() > 2 * MAX_STREAM_BYTES {
            stream.replace_range(..stream.floor_char_boundary(stream.len() - MAX_STREAM_BYTES), &shapes("…"));
        }
        known.is_some_and(|task| Some(task.run) == self.run)
    }

    pub fn mark_gaps_in_streams(&mut self) {
        self.streams.values_mut().for_each(|(_, stream)| stream.push_str(&shapes("…")));
    }

    /// Returns whether it should be drawn at once.
    pub fn update(&mut self, update: FeedUpdate, may_switch_run: bool) -> bool {
        let mut urgent = true;
        match update {
            FeedUpdate::Snapshot(overview, events) => {
                (self.cluster, self.run, self.seq) = (overview.cluster, overview.newest_run, Some(overview.seq));
                events.iter().for_each(|event| self.apply_event(event));
                self.watch.servers_stale = true;
                self.scrubber = self.cluster.replay.then(|| Scrubber::new(&events)).flatten();
            }
            FeedUpdate::Events(news) => {
                urgent =
                    self.apply_live_events(&news.events, may_switch_run) || self.journal_error != news.journal_error;
                self.journal_error = news.journal_error;
            }
            FeedUpdate::TooLarge(head, events) => (urgent, self.unread) = (false, Some((head, events))),
            FeedUpdate::Page(run, events, page) => {
                self.apply_page(run, events, &page);
                return false;
            }
            FeedUpdate::Loaded(outcome) => self.finish_loading(outcome),
            FeedUpdate::Forgotten(run) => {
                urgent = false;
                self.forget(run);
            }
        }
        self.forget_ended_runs();
        urgent
    }

    /// Returns whether something has started to wait.
    fn apply_live_events(&mut self, events: &[Arc<Event>], may_switch_run: bool) -> bool {
        let mut raised = Vec::new();
        for event in events {
            self.apply_event(event);
            // An older event is the past of a run that has come back to life.
            if self.seq >= Some(event.seq) {
                continue;
            }
            self.seq = Some(event.seq);
            match &event.kind {
                EventKind::InboxItemRaised { id, .. } => raised.push(*id),
                EventKind::BlockedByOutage { outage, .. } if outage.raised == event.seq => raised.push(outage.id),
                EventKind::Warning { text, .. } => self.status = Some((Tone::Attention, excerpt(text, 400))),
                EventKind::StepBegun { task, .. } | EventKind::NodeBegun { task, .. } if may_switch_run => {
                    let at_work = self.selected.is_some_and(|selected| self.busy.contains(&selected));
                    if self.following.is_some_and(|moved| !at_work || event.at.since(moved) >= MIN_FOLLOW_INTERVAL) {
                        (self.run, self.selected, self.following) = (event.run, Some(*task), Some(event.at));
                    }
                }
                EventKind::Reloaded { .. } => self.refresh_cluster(),
                EventKind::TaskCreated(new) if event.run == Some(new.task) => {
                    let ended = self.viewed_run().map_or(self.unread_run().is_some(), |run| !run.is_open());
                    let idle = may_switch_run && !self.pinned && ended;
                    if idle || self.run.is_none() {
                        (self.run, self.selected) = (event.run, None);
                    }
                }
                _ => {}
            }
        }
        let waits = raised.iter().any(|id| self.state.inbox.contains_key(id));
        self.bell |= waits;
        waits
    }

    pub fn apply_event(&mut self, event: &Event) {
        self.revision += 1;
        if let Err(fault) = self.state.apply(event) {
            self.add_notice(event.at, fault.to_string().into());
            return self.show_error(fault.to_string());
        }
        self.watch.apply(event);
        match &event.kind {
            EventKind::TaskCreated(new) => self.tree_revision += u64::from(new.fork.is_some()),
            EventKind::Queued { task }
            | EventKind::WorkerAssigned { task, .. }
            | EventKind::StepBegun { task, .. }
            | EventKind::NodeBegun { task, .. } => {
                self.index_task(*task);
            }
            EventKind::Retried { task, call: None, .. } => _ = self.streams.remove(task),
            EventKind::Replied { task, .. }
            | EventKind::Interrupted { task }
            | EventKind::BlockedByOutage { task, .. }
            | EventKind::TaskEnded { task, .. } => {
                self.streams.remove(task);
                self.index_task(*task);
            }
            EventKind::CallStarted { call, .. }
            | EventKind::CallEnded { call, .. }
            | EventKind::InboxItemRaised { id: call, .. } => {
                if let Some(call) = self.state.calls.get(call) {
                    self.index_task(call.task);
                }
            }
            EventKind::Warning { text, .. } if event.run.is_none() => self.add_notice(event.at, text.clone()),
            EventKind::Reloaded { changes, .. } if !changes.is_empty() => {
                self.add_notice(event.at, format!("The cluster file changed.\n{}", changes.join("\n")).into());
            }
            _ => {}
        }
    }

    fn index_task(&mut self, id: TaskId) {
        let Some(task) = self.state.tasks.get(&id) else { return };
        if task.is_live() && (task.awaits_model() || !task.open.running.is_empty()) {
            self.busy.insert(id);
        } else {
            self.busy.remove(&id);
        }
        if task.is_live() && (task.queued || task.awaits_worker) {
            self.queued.insert((task.run, id));
        } else {
            self.queued.remove(&(task.run, id));
        }
        if has_failed(task) {
            self.failed.insert(id);
        }
    }

    fn forget_ended_runs(&mut self) {
        for run in self.state.runs.values().filter(|run| !run.is_open() && Some(run.id) != self.run) {
            if !self.is_loading(run.id) && self.forgetting.insert(run.id) {
                self.send_to_feed(FeedRequest::Forget(run.id));
            }
        }
    }

    fn forget(&mut self, id: RunId) {
        self.forgetting.remove(&id);
        let Some(run) = self.state.runs.get(&id) else { return };
        // It was opened, or came back to life, while the order was on its way.
        if run.is_open() || self.run == Some(id) {
            self.send_to_feed(FeedRequest::Load(id));
        }
        self.drop_run(id);
    }

    pub fn drop_run(&mut self, id: RunId) {
        for task in self.state.runs.get(&id).into_iter().flat_map(|run| &run.tasks) {
            self.busy.remove(task);
            self.failed.remove(task);
            self.queued.remove(&(id, *task));
            self.streams.remove(task);
        }
        self.state.unload(id);
        self.watch.inbox_waits.retain(|call, _| self.state.calls.contains_key(call));
        self.watch.skill_loads.retain(|call| self.state.calls.contains_key(call));
        self.tree_revision += u64::from(self.run == Some(id));
    }

    fn send_to_feed(&self, order: FeedRequest) {
        if let Some(orders) = &self.feed {
            // The feed ends only with the engine, which ends the console too.
            let _ = orders.send(order);
        }
    }
}
