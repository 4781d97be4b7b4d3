//! The task lifecycle. One thread owns the state; each input makes a transition, and each transition has a file.
//!
//! A transition emits events and wakes the tasks it touched. `advance` then does for each whatever the state now
//! allows, so starting, resuming, approving and continuing are the same code. What touches the world is an effect,
//! held back until the events before it are committed.

mod advance;
mod answer;
mod batch;
mod calls;
mod claims;
mod commands;
mod commit;
mod context;
mod end;
mod fleet;
mod fork;
mod forms;
mod gateway;
mod hand;
mod inbound;
mod insight;
mod limits;
mod nodes;
mod outage;
mod outfit;
mod pause;
mod progress;
mod prompt;
mod queries;
mod reactions;
mod recover;
mod reload;
mod remote;
mod repeats;
mod report;
mod rest;
mod results;
mod rules;
mod seat;
mod servers;
mod sessions;
mod settle;
mod sight;
mod skills;
mod slots;
mod start;
mod steps;
mod tools;
mod turn;
mod undo;
mod watch;

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
};

pub use results::EDIT_NOTE;
pub use start::{EngineHandle, EngineSetup, start};
use tokio::sync::{broadcast, mpsc};

use crate::{
    config::Cluster,
    drivers::PendingRequest,
    executor::{CallOutcome, Executor},
    gate::Gate,
    journal::{Journal, StateFolder},
    protocol::*,
    secrets::Secrets,
    state::{State, Task},
};

type Result<T = (), E = EngineError> = std::result::Result<T, E>;

fn refuse<T>(reason: impl Into<String>) -> Result<T> {
    Err(EngineError::Refused(reason.into()))
}

struct Engine {
    state: State,
    journal: Journal,
    folder: StateFolder,
    cluster: Arc<Cluster>,
    definitions_journalled: bool,
    secrets: Secrets,
    gate: Gate,
    site: Executor,
    fleet: fleet::Fleet,

    signals: broadcast::Sender<LiveUpdate>,
    inputs: mpsc::UnboundedSender<Input>,
    driver_requests: mpsc::UnboundedSender<PendingRequest>,

    /// Whose command is being applied.
    actor: Option<Text>,
    /// Tasks for `advance` to look at, in order.
    awake: VecDeque<TaskId>,
    /// Tasks that start nothing new, because a fork is about to replace them.
    halted: HashSet<TaskId>,
    seats: HashMap<TaskId, seat::Seat>,
    last_epoch: u64,
    outfits: HashMap<Text, Arc<outfit::Outfit>>,
    slots: slots::Slots,
    /// Something has happened that may let a free agent take work that is on offer.
    offers_changed: bool,
    reactions: reactions::Reactions,
    flights: HashMap<CallId, calls::Flight>,
    /// The servers that wait for an answer to their question.
    forms: HashMap<CallId, commit::FormResponder>,
    gateway: gateway::Gateway,
    activity: rest::Activity,
    commits: commit::Commits,
    readers: queries::Readers,
    commands: commands::Commands,
    remotes: remote::Remotes,
    arrivals: inbound::Arrivals,
}

/// News from work that the engine has set going.
enum Input {
    FileChanged(String),
    Equipped { task: TaskId, epoch: u64, catalogues: Result<Vec<crate::gate::ToolLists>, String> },
    Retrying { call: CallId, error: String, wait: std::time::Duration },
    Finished { call: CallId, outcome: CallOutcome },
    Remote(remote::RemoteNews),
    Fleet(crate::fleet::FleetEvent),
}

impl Engine {
    /// Records something that happened in a task's run, and wakes the task.
    fn emit(&mut self, task: TaskId, kind: EventKind) {
        self.record(Some(self.state.tasks[&task].run), kind);
        self.wake(task);
    }

    /// The only way that the state changes.
    fn record(&mut self, run: Option<RunId>, kind: EventKind) {
        let joined = self.arrivals.trace.map(|parent| parent.trace);
        let new_trace = || joined.unwrap_or_else(|| TraceId(uuid::Uuid::new_v4().into_bytes()));
        let trace = run.map(|run| self.state.runs.get(&run).map_or_else(new_trace, |run| run.trace));
        let event =
            Event { seq: self.journal.last() + 1, at: Time::now(), run, trace, actor: self.actor.clone(), kind };
        // Applied first, so that a journal never holds an event that cannot be folded.
        self.state.apply(&event).expect("the engine only emits events that follow from its state");
        use EventKind::{Continued, Reloaded, Stepped, TaskEnded, WorkQueued};
        self.offers_changed |= matches!(
            event.kind,
            WorkQueued { .. } | TaskEnded { .. } | Continued { .. } | Stepped { .. } | Reloaded { .. }
        );
        self.index(&event);
        self.journal.append(event);
    }

    fn wake(&mut self, task: TaskId) {
        if self.awake.back() != Some(&task) {
            self.awake.push_back(task);
        }
    }

    /// Redacts and stores text as it enters.
    fn take_in(&mut self, text: &str) -> Payload {
        self.journal.store(&self.secrets.redact(text))
    }

    fn send_message(&mut self, task: TaskId, message: MessageKind, (from, to): (Participant, Participant), text: &str) {
        let text = self.take_in(text);
        self.emit(task, EventKind::MessageSent { task, message, from, to, text });
    }

    /// Gives a task a message that its next step will carry.
    fn tell(&mut self, task: TaskId, from: Participant, text: &str) {
        self.send_message(task, MessageKind::Steer, (from, Participant::Task(task)), text);
    }

    fn notice(&mut self, task: TaskId, text: &str) {
        self.emit(task, EventKind::Warning { task: Some(task), text: self.secrets.redact(text).into() });
    }

    /// A notice about the whole cluster.
    fn notice_all(&mut self, text: &str) {
        self.record(None, EventKind::Warning { task: None, text: self.secrets.redact(text).into() });
    }

    /// Finds a task that the operator named, and brings its run back into memory if it has ended.
    fn recall(&mut self, id: TaskId) -> Result<&Task> {
        if !self.state.tasks.contains_key(&id) {
            let run = self.run_of(id)?;
            self.load(run)?;
            self.commits.forget_later(run, self.journal.committed());
        }
        Ok(&self.state.tasks[&id])
    }

    /// Without loading it.
    fn run_of(&self, id: TaskId) -> Result<RunId> {
        if let Some(task) = self.state.tasks.get(&id) {
            return Ok(task.run);
        }
        let run = self.journal.read(|reader| reader.run_of(id))?;
        run.map_or_else(|| refuse(format!("there is no task {id}; `flightdeck tasks` lists them")), Ok)
    }

    fn recall_live(&mut self, id: TaskId) -> Result<&Task> {
        let task = self.recall(id)?;
        match task.replaced_by {
            _ if task.is_live() => Ok(task),
            Some(fork) => refuse(format!("{id} has ended; its fork {fork} took its place")),
            None => refuse(format!("{id} has ended ({}); `flightdeck fork {id}` goes on from it", task.state())),
        }
    }

    fn load(&mut self, run: RunId) -> Result<(), crate::journal::JournalError> {
        let loaded = self.journal.read(|reader| reader.fold(EventScope::Run(run), &mut self.state, |_| Ok(())));
        loaded.inspect_err(|_| self.state.unload(run))
    }
}
