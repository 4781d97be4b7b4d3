//! What the journal does not hold: the health of servers and workers, the progress of calls, and streamed replies.

use std::collections::HashMap;

use crate::console::prelude::*;

/// The shortest time between two polls of the servers.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(900);

/// Only the end of a longer streamed reply is kept.
const MAX_STREAM_BYTES: usize = 16 * 1024;

#[derive(Default)]
pub struct LiveStatus {
    /// `None` before the first poll.
    pub servers: Option<Result<Vec<ServerView>, EngineError>>,
    /// Polled together with the servers.
    pub fleet: Option<Result<FleetView, EngineError>>,
    /// Something has happened that may have changed a server's state.
    pub servers_stale: bool,
    last_poll: Time,
    polling: bool,
    /// Why the journal cannot be written.
    pub journal_error: Option<String>,
    progress: HashMap<CallId, CallProgress>,
    /// The step that each task's model is answering, and the text so far.
    streams: HashMap<TaskId, (u32, String)>,
    last_streamed: HashMap<TaskId, Time>,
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
        format!("{figure} {}", self.last_lines(1).concat().trim()).trim_end().to_owned()
    }

    /// The end of the message, which for a shell command is its latest output.
    pub fn last_lines(&self, count: usize) -> Vec<&str> {
        let lines: Vec<_> = self.message.as_deref().unwrap_or_default().trim_end().lines().collect();
        lines[lines.len().saturating_sub(count)..].to_vec()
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

    /// The reply that the task's model has written so far.
    pub fn stream(&self, task: &Task) -> Option<&str> {
        let (step, text) = self.streams.get(&task.id)?;
        (task.awaits_model() && *step as usize == task.steps.len()).then_some(text)
    }

    pub fn streamed_at(&self, task: &Task) -> Option<Time> {
        self.last_streamed.get(&task.id).copied().max(task.steps.last().map(|step| step.began))
    }

    fn append_to_stream(&mut self, task: TaskId, step: u32, text: &str, now: Time) {
        self.last_streamed.insert(task, now);
        let (streamed_step, stream) = self.streams.entry(task).or_default();
        if std::mem::replace(streamed_step, step) != step {
            stream.clear();
        }
        stream.push_str(text);
        if stream.len() > 2 * MAX_STREAM_BYTES {
            stream.replace_range(..stream.floor_char_boundary(stream.len() - MAX_STREAM_BYTES), &shapes("…"));
        }
    }

    pub fn mark_gaps_in_streams(&mut self) {
        for (_, stream) in self.streams.values_mut() {
            stream.push_str(&shapes("…"));
        }
    }

    pub fn remove_streams(&mut self, tasks: &[TaskId]) {
        for task in tasks {
            self.streams.remove(task);
        }
    }

    pub fn progress_of(&self, call: &Call) -> Option<&CallProgress> {
        if call.state() == CallState::Running { self.progress.get(&call.id) } else { None }
    }

    pub fn apply(&mut self, event: &Event) {
        match &event.kind {
            EventKind::Retried { task, call: None, .. }
            | EventKind::Interrupted { task }
            | EventKind::BlockedByOutage { task, .. } => {
                self.streams.remove(task);
            }
            EventKind::Replied { task, .. } | EventKind::TaskEnded { task, .. } => {
                self.streams.remove(task);
                self.last_streamed.remove(task);
            }
            _ => {}
        }
        match &event.kind {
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
    /// Returns whether the screen may have changed.
    pub fn signal(&mut self, signal: LiveUpdate) -> bool {
        match signal {
            LiveUpdate::Progress { call, done, total, message } => {
                let open = self.store.calls.get(&call).is_none_or(|call| call.output.is_none());
                if open {
                    self.live.progress.insert(call, CallProgress { at: self.now, done, total, message });
                }
                open
            }
            LiveUpdate::Delta { task, step, text } => {
                // Live updates are not ordered with events: the task may be unknown yet, or past this step.
                let known = self.store.tasks.get(&task);
                if known.is_some_and(|task| !task.is_live() || step <= task.steps_taken()) {
                    return false;
                }
                self.live.append_to_stream(task, step, &text, self.now);
                known.is_some_and(|task| Some(task.run) == self.run_id())
            }
        }
    }

    /// Polls the servers if they are `on_view` or their status may be stale. An idle console sends no requests.
    pub fn poll_servers(&mut self, on_view: bool) {
        let live = &mut self.live;
        if !(on_view || live.servers_stale) || live.polling || self.now.since(live.last_poll) < MIN_POLL_INTERVAL {
            return;
        }
        live.last_poll = self.now;
        live.polling = true;
        live.servers_stale = false;
        self.query(
            async |client| (client.servers().await, client.fleet().await),
            |cx, (servers, mut fleet)| {
                let live = &mut cx.live;
                if let Ok(fleet) = &mut fleet {
                    fleet.workers.sort_by(|a, b| a.name.cmp(&b.name));
                }
                live.fleet = Some(fleet);
                // The first poll may come before the servers have begun to start.
                let first = live.servers.replace(servers).is_none();
                let starting = live.servers().iter().any(|server| server.status.state == ServerState::Starting);
                live.servers_stale |= first || starting;
                live.polling = false;
            },
        );
    }
}
