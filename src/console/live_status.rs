//! What the console knows beside the folded state: how servers are doing, how far calls have got, who loaded a skill.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use super::prelude::*;

/// The least time between two looks at the servers.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(900);

#[derive(Default)]
pub struct LiveStatus {
    /// `None` before the first look.
    pub servers: Option<Result<Vec<ServerView>, EngineError>>,
    /// Asked after with the servers.
    pub fleet: Option<Result<FleetView, EngineError>>,
    /// Something has happened that may have changed a server's state.
    pub servers_stale: bool,
    last_poll: Time,
    polling: bool,
    pub progress: HashMap<CallId, CallProgress>,
    pub skill_loads: BTreeSet<CallId>,
    /// When each call first came into the inbox, and when it last left.
    pub inbox_waits: HashMap<CallId, (Time, Option<Time>)>,
    /// When each task's model last wrote.
    pub streamed: HashMap<TaskId, Time>,
}

pub struct CallProgress {
    pub at: Time,
    pub done: f64,
    pub total: Option<f64>,
    pub message: Option<String>,
}

impl CallProgress {
    pub fn share(&self) -> Option<f64> {
        self.total.filter(|total| *total > 0.0).map(|total| (self.done / total).clamp(0.0, 1.0))
    }

    /// `40% Indexing`, or without a total `12 Indexing`.
    pub fn label(&self) -> String {
        let figure = self.share().map_or_else(|| self.done.to_string(), percent);
        format!("{figure} {}", self.message.as_deref().unwrap_or_default()).trim_end().to_owned()
    }
}

impl LiveStatus {
    pub fn servers(&self) -> &[ServerView] {
        self.servers.as_ref().and_then(|servers| servers.as_deref().ok()).unwrap_or_default()
    }

    pub fn fleet(&self) -> Option<&FleetView> {
        self.fleet.as_ref()?.as_ref().ok()
    }

    pub fn servers_down(&self) -> impl Iterator<Item = &ServerStatus> {
        let all = self.servers().iter().map(|server| &server.status);
        all.filter(|status| matches!(status.state, ServerState::Failed | ServerState::NeedsLogin))
    }

    pub fn apply(&mut self, event: &Event) {
        match &event.kind {
            EventKind::InboxItemRaised { id, .. } => self.inbox_waits.entry(*id).or_insert((event.at, None)).1 = None,
            EventKind::Approved { call, .. }
            | EventKind::FormAnswered { call, .. }
            | EventKind::CallStarted { call, .. }
            | EventKind::Delegated { call, .. }
            | EventKind::CallEnded { call, .. } => {
                self.inbox_waits.entry(*call).and_modify(|(_, left)| _ = left.get_or_insert(event.at));
            }
            EventKind::Replied { task, .. } | EventKind::TaskEnded { task, .. } => _ = self.streamed.remove(task),
            _ => {}
        }
        match &event.kind {
            EventKind::SkillLoaded { call, .. } => _ = self.skill_loads.insert(*call),
            EventKind::CallEnded { call, state, .. } => {
                self.progress.remove(call);
                self.servers_stale |= *state == CallState::Error || self.servers_down().next().is_some();
            }
            EventKind::WorkerAssigned { .. } | EventKind::TaskEnded { code: None, .. } => {
                self.servers_stale |= self.fleet().is_some_and(|fleet| fleet.agents.iter().any(|it| it.workers == 0));
            }
            EventKind::InboxItemRaised { ask, .. } => self.servers_stale |= ask.kind == ItemKind::UnknownOutcome,
            EventKind::TaskEnded { code: Some(FailureCode::Setup), .. }
            | EventKind::Reloaded { .. }
            | EventKind::Warning { .. } => self.servers_stale = true,
            _ => {}
        }
    }
}

impl Context {
    /// Asks how the servers are doing, if they are `on_view` or in doubt. So a console at rest asks nothing.
    pub fn poll_servers(&mut self, on_view: bool) {
        let watch = &mut self.watch;
        if !(on_view || watch.servers_stale) || watch.polling || self.now.since(watch.last_poll) < MIN_POLL_INTERVAL {
            return;
        }
        (watch.last_poll, watch.polling, watch.servers_stale) = (self.now, true, false);
        self.query(
            async |client| (client.servers().await, client.fleet().await),
            |cx, (servers, mut fleet)| {
                let watch = &mut cx.watch;
                fleet.iter_mut().for_each(|fleet| fleet.workers.sort_by(|a, b| a.name.cmp(&b.name)));
                watch.fleet = Some(fleet);
                // The first look may come before they have begun to start.
                let first = watch.servers.replace(servers).is_none();
                let starting = watch.servers().iter().any(|server| server.status.state == ServerState::Starting);
                watch.servers_stale |= first || starting;
                watch.polling = false;
            },
        );
    }

    pub fn streamed_at(&self, task: &Task) -> Option<Time> {
        self.watch.streamed.get(&task.id).copied().max(task.steps.last().map(|step| step.began))
    }

    pub fn progress_of(&self, call: &Call) -> Option<&CallProgress> {
        self.watch.progress.get(&call.id).filter(|_| call.state() == CallState::Running)
    }
}
