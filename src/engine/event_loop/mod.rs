//! The event loop: take every input that is ready, advance the tasks that woke, and commit.
//!
//! This is the only module that can reach all the parts of the engine. It passes things on, and decides little itself.

mod commands;
mod commit;
mod queries;
mod reload;
mod requests;
mod retention;
mod servers;
mod start;
mod timers;

use std::time::Duration;

pub use start::{EngineHandle, EngineSetup, start, start_with};
use tokio::{
    sync::{broadcast, mpsc::UnboundedReceiver},
    task::JoinHandle,
    time::Instant,
};

use super::{
    Backends, Context, Input,
    backends::RemoteHosts,
    call::Dispatcher,
    inbox::{self, Inbox},
    ingress::{gateway::Gateway, triggers::Triggers},
    scheduler::Scheduler,
    task::{self, Runtimes, advance::Advance, copies::Copies},
    workers::Workers,
};
use crate::{
    client::{ClientRequest, Responder},
    drivers::PendingRequest,
    journal::{Journal, JournalError, StateFolder},
    mcp::McpNotice,
    protocol::*,
    state::State,
};

/// How long writes in flight may take to finish when the engine stops, before they become unknown outcomes.
const STOP_GRACE: Duration = Duration::from_secs(3);

struct Engine {
    cx: Context<Journal>,
    backends: Backends<Workers>,
    scheduler: Scheduler,
    runtimes: Runtimes,
    dispatcher: Dispatcher,
    copies: Copies,
    inbox: Inbox,
    gateway: Gateway,
    triggers: Triggers,
    folder: StateFolder,
    timers: timers::Timers,
    commands: commands::Commands,
    queries: queries::Queries,
    definitions: reload::Definitions,
    retention: retention::Retention,
    /// Requests keep their order, so none is taken while one waits for this work on another thread.
    preparing: Option<JoinHandle<requests::PreparedRequest>>,
    /// When the events that have gathered must be committed.
    commit_due: Option<Instant>,
    live_updates: broadcast::Sender<LiveUpdate>,
}

struct Receivers {
    clients: UnboundedReceiver<(ClientRequest, Responder)>,
    drivers: UnboundedReceiver<PendingRequest>,
    inputs: UnboundedReceiver<Input>,
    servers: UnboundedReceiver<McpNotice>,
    /// Takes how long writes in flight may still take.
    stop: UnboundedReceiver<Duration>,
}

impl Engine {
    async fn run(mut self, mut receivers: Receivers) -> Result<State, JournalError> {
        let mut alarm = std::pin::pin!(tokio::time::sleep(Duration::ZERO));
        let mut is_armed = false;
        let mut stop_by = None;
        let mut is_stop_open = true;
        loop {
            if self.preparing.is_none() && stop_by.is_none() {
                self.keep_retention();
            }
            self.end_tick(self.preparing.is_none() && !receivers.clients.is_empty());
            if stop_by.is_some_and(|deadline| Instant::now() >= deadline || !self.has_writes_in_flight()) {
                break;
            }
            // An alarm that rings too early costs less than setting it anew on every tick.
            let upkeep = self.next_upkeep().filter(|_| self.preparing.is_none() && stop_by.is_none());
            let (tasks, forks) = (self.scheduler.next_deadline(), self.commands.next_deadline());
            let deadlines = [self.commit_due, tasks, forks, self.timers.wake_at, stop_by, upkeep];
            if let Some(due) = deadlines.into_iter().flatten().min()
                && (!is_armed || due < alarm.deadline())
            {
                alarm.as_mut().reset(due);
                is_armed = true;
            }
            tokio::select! {
                biased;
                () = self.cx.journal.wait_for_commit() => self.on_commit(),
                grace = receivers.stop.recv(), if is_stop_open => {
                    is_stop_open = grace.is_some();
                    self.scheduler.runs.is_stopping = true;
                    self.backends.remote.is_stopping = true;
                    stop_by = Some(Instant::now() + grace.unwrap_or(STOP_GRACE));
                }
                prepared = requests::next_prepared(&mut self.preparing) => self.on_prepared(prepared),
                Some((request, responder)) = receivers.clients.recv(), if stop_by.is_none() && self.preparing.is_none() => {
                    self.on_request(request, responder);
                }
                () = &mut alarm, if is_armed => {
                    is_armed = false;
                    self.on_alarm();
                }
                Some(notice) = receivers.servers.recv() => self.handle(Input::Server(notice)),
                Some(input) = receivers.inputs.recv() => self.handle(input),
                Some(request) = receivers.drivers.recv() => self.handle(Input::DriverRequest(request)),
            }
            while let Ok(input) = receivers.inputs.try_recv() {
                self.handle(input);
            }
            while let Ok(request) = receivers.drivers.try_recv() {
                self.handle(Input::DriverRequest(request));
            }
        }
        self.recover();
        drop(self.runtimes);
        // The last connection to close folds the write-ahead log into the journal, which only the writer's can do.
        self.queries.close();
        let closed = self.cx.journal.close();
        tokio::join!(self.backends.executor.shutdown(), self.backends.remote.close());
        closed.map(|()| self.cx.state.into_inner())
    }

    fn handle(&mut self, input: Input) {
        self.cx.send(input);
        self.propagate();
    }

    /// Shows each new event to the parts that keep data of their own, and handles the inputs that transitions have sent.
    fn propagate(&mut self) {
        loop {
            if let Some(event) = self.cx.outbox.events.pop_front() {
                self.scheduler.on_event(&mut self.cx, &event);
                self.dispatcher.on_event(&mut self.backends, &event);
                self.runtimes.on_event(&mut self.cx, &mut self.backends, &event);
                self.copies.on_event(&mut self.cx, &self.backends, &event);
                self.backends.remote.on_event(&self.cx, &event);
                self.triggers.on_event(&mut self.cx, &self.runtimes, &event);
                self.timers.on_event(&mut self.cx, &event);
            } else if let Some(input) = self.cx.outbox.inputs.pop_front() {
                self.on_input(input);
            } else {
                return;
            }
        }
    }

    fn on_input(&mut self, input: Input) {
        let cx: &mut Context = &mut self.cx;
        match input {
            Input::DriverRequest(request) => self.runtimes.on_request(cx, request),
            Input::SkillsChecked(library) => self.runtimes.on_skills_checked(cx, &mut self.backends, library),
            Input::ToolsLoaded(loaded) => self.runtimes.on_tools_loaded(cx, &mut self.backends, loaded),
            Input::PreviewReady(call, preview) => {
                self.dispatcher.on_preview(cx, call, preview);
                // A rule may have been added while the diff was made. An error here has stopped the journal already.
                _ = inbox::rules::apply_rules_to(cx, &mut self.backends, call);
            }
            Input::Call(event) => self.dispatcher.on_call_event(cx, &self.backends, event),
            Input::Server(McpNotice::Question(question)) => self.inbox.on_elicitation(cx, question),
            Input::Server(McpNotice::ToolsChanged { server }) => self.runtimes.mark_outdated(&server),
            Input::Server(McpNotice::Progress { call, done, total, message }) => {
                _ = self.live_updates.send(LiveUpdate::Progress { call, done, total, message })
            }
            Input::Server(McpNotice::Skipped { server, reason }) => {
                let text = format!("server {server}: {reason}");
                match self.runtimes.user_of(&server) {
                    Some(task) => cx.warn(task, &text),
                    None => cx.warn_cluster(&text),
                }
            }
            Input::HostLost { task, cause } if cx.state.tasks.contains_key(&task) => {
                task::recover::interrupt(cx, &mut self.dispatcher, &mut self.backends, task, &cause);
                self.runtimes.move_to_another_host(cx, &mut self.backends, task);
            }
            Input::HostLost { .. } => {}
            Input::Fleet(event) => self.backends.remote.on_fleet_event(cx, &mut self.scheduler, event),
            Input::SendToWorker(worker, message) => _ = self.backends.remote.send(worker, *message),
            Input::Copies(event) => self.copies.on_input(cx, &self.backends, event),
            Input::FileChanged(path) => self.triggers.on_file_change(cx, &self.runtimes, &path),
            Input::Announced(call, announcement) => self.triggers.on_topic(cx, &self.runtimes, call, announcement),
            Input::Warning(text) => cx.warn_cluster(&text),
            Input::AfterCommit(effect) => cx.after_commit(effect),
        }
    }

    fn on_alarm(&mut self) {
        for id in self.scheduler.take_overdue(&mut self.cx) {
            if let Some(runtime) = self.runtimes.get(id) {
                task::limits::time_out(&mut self.cx, &runtime.agent, id);
            }
            self.propagate();
        }
    }

    fn end_tick(&mut self, clients_wait: bool) {
        super::period_budgets::release_if_free(&mut self.cx, |run| self.scheduler.runs.drives(run));
        self.run_timers();
        loop {
            self.advance_all();
            let remote = &self.backends.remote;
            let has_assigned = self.scheduler.assign_queued_work(&mut self.cx, &|agent| remote.host_count(agent));
            if !has_assigned && !self.retry_deferred_fork() {
                break;
            }
        }
        self.scheduler.answer_idle_waiters(&mut self.cx);
        self.commit_if_due(clients_wait);
        self.queries.answer_followers(&self.cx.journal);
    }

    fn advance_all(&mut self) {
        self.propagate();
        while let Some(id) = self.cx.outbox.woken.pop_front() {
            if !self.cx.state.tasks.contains_key(&id) {
                continue;
            }
            let Self { cx, backends, scheduler, runtimes, dispatcher, copies, .. } = self;
            Advance { scheduler, runtimes, dispatcher, copies, backends }.run(cx, id);
            self.gateway.attend(&mut self.cx, &mut self.backends, id);
            self.propagate();
        }
    }

    /// Settles what was in flight when an engine stopped, cleanly or not.
    fn recover(&mut self) {
        for id in self.cx.state.tasks.keys().copied().collect::<Vec<_>>() {
            task::recover::interrupt(&mut self.cx, &mut self.dispatcher, &mut self.backends, id, "the engine stopped");
        }
        Gateway::withdraw_all(&mut self.cx);
        self.propagate();
    }

    fn has_writes_in_flight(&self) -> bool {
        self.holds_calls()
            || self.copies.has_jobs()
            || self.backends.drivers.is_busy()
            || self.dispatcher.has_writes_in_flight(&self.cx)
    }
}
