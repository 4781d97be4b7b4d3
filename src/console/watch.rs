//! What the console knows beside the folded state: how servers are doing, how far calls have got, who loaded a skill.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use super::prelude::*;

/// The least time between two looks at the servers.
const LOOK_GAP: Duration = Duration::from_millis(900);

#[derive(Default)]
pub struct Watch {
    /// `None` before the first look.
    pub servers: Option<Result<Vec<ServerView>, Refusal>>,
    /// Asked after with the servers.
    pub fleet: Option<Result<FleetView, Refusal>>,
    /// Something has happened that may have changed a server's state.
    pub servers_in_doubt: bool,
    looked: Time,
    looking: bool,
    pub progress: HashMap<CallId, Progress>,
    pub skill_loads: BTreeSet<CallId>,
    /// When each call first came into the inbox, and when it last left.
    pub inbox_stays: HashMap<CallId, (Time, Option<Time>)>,
    /// When each task's model last wrote.
    pub streamed: HashMap<TaskId, Time>,
}

pub struct Progress {
    pub at: Time,
    pub done: f64,
    pub total: Option<f64>,
    pub message: Option<String>,
}

impl Progress {
    pub fn share(&self) -> Option<f64> {
        self.total.filter(|total| *total > 0.0).map(|total| (self.done / total).clamp(0.0, 1.0))
    }

    /// `40% Indexing`, or without a total `12 Indexing`.
    pub fn words(&self) -> String {
        let figure = self.share().map_or_else(|| self.done.to_string(), percent);
        format!("{figure} {}", self.message.as_deref().unwrap_or_default()).trim_end().to_owned()
    }
}

impl Watch {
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

    pub fn follow(&mut self, event: &Event) {
        match &event.kind {
            EventKind::Asked { id, .. } => self.inbox_stays.entry(*id).or_insert((event.at, None)).1 = None,
            EventKind::Approved { call, .. }
            | EventKind::FormAnswered { call, .. }
            | EventKind::CallStarted { call, .. }
            | EventKind::Delegated { call, .. }
            | EventKind::CallEnded { call, .. } => {
                self.inbox_stays.entry(*call).and_modify(|(_, left)| _ = left.get_or_insert(event.at));
            }
            EventKind::Replied { task, .. } | EventKind::TaskEnded { task, .. } => _ = self.streamed.remove(task),
            _ => {}
        }
        match &event.kind {
            EventKind::SkillLoaded { call, .. } => _ = self.skill_loads.insert(*call),
            EventKind::CallEnded { call, state, .. } => {
                self.progress.remove(call);
                self.servers_in_doubt |= *state == CallState::Error || self.servers_down().next().is_some();
            }
            EventKind::Placed { .. } | EventKind::TaskEnded { code: None, .. } => {
                self.servers_in_doubt |=
                    self.fleet().is_some_and(|fleet| fleet.agents.iter().any(|it| it.workers == 0));
            }
            EventKind::Asked { ask, .. } => self.servers_in_doubt |= ask.kind == ItemKind::UnknownOutcome,
            EventKind::TaskEnded { code: Some(FailureCode::Setup), .. }
            | EventKind::Reloaded { .. }
            | EventKind::Noticed { .. } => self.servers_in_doubt = true,
            _ => {}
        }
    }
}

impl Context {
    /// Asks how the servers are doing, if they are `on_view` or in doubt. So a console at rest asks nothing.
    pub fn look_at_servers(&mut self, on_view: bool) {
        let watch = &mut self.watch;
        if !(on_view || watch.servers_in_doubt) || watch.looking || self.now.since(watch.looked) < LOOK_GAP {
            return;
        }
        (watch.looked, watch.looking, watch.servers_in_doubt) = (self.now, true, false);
        self.ask(
            async |client| (client.servers().await, client.fleet().await),
            |cx, (servers, mut fleet)| {
                let watch = &mut cx.watch;
                fleet.iter_mut().for_each(|fleet| fleet.workers.sort_by(|a, b| a.name.cmp(&b.name)));
                watch.fleet = Some(fleet);
                // The first look may come before they have begun to start.
                let first = watch.servers.replace(servers).is_none();
                let starting = watch.servers().iter().any(|server| server.status.state == ServerState::Starting);
                watch.servers_in_doubt |= first || starting;
                watch.looking = false;
            },
        );
    }

    pub fn streamed_at(&self, task: &Task) -> Option<Time> {
        self.watch.streamed.get(&task.id).copied().max(task.steps.last().map(|step| step.began))
    }

    pub fn progress_of(&self, call: &Call) -> Option<&Progress> {
        self.watch.progress.get(&call.id).filter(|_| call.state() == CallState::Running)
    }
}
