//! What every transition is given: the state to read, and the means to emit events and queue effects.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use futures_util::FutureExt;
use tokio::task::AbortHandle;

use super::{Effect, Input, InputSender, Result, refuse};
use crate::{
    config::{Agent, Cluster},
    drivers::TaskView,
    journal::EventStore,
    protocol::*,
    recording::Playbacks,
    secrets::Secrets,
    state::{Call, CallPhase, LastIds, State, Task},
};

pub struct Context<J: ?Sized = dyn EventStore> {
    pub state: ReadOnlyState,
    pub cluster: Arc<Cluster>,
    pub secrets: Secrets,
    /// Whose command is being applied.
    pub actor: Option<Text>,
    /// How often history has been dropped. A payload that is kept outside the open runs may not outlast a round.
    pub retention_rounds: u64,
    pub outbox: Outbox,
    /// Work in the background reports to the event loop through this.
    pub inputs: InputSender,
    /// Set in a test's engine.
    pub playbacks: Option<Playbacks>,
    pub journal: J,
}

/// The state changes only by [`Context::record`].
#[derive(derive_more::Deref)]
pub struct ReadOnlyState(State);

impl ReadOnlyState {
    pub fn into_inner(self) -> State {
        self.0
    }
}

/// What transitions leave for the event loop.
#[derive(Default)]
pub struct Outbox {
    /// Events that the parts of the engine have not been shown yet.
    pub events: VecDeque<Arc<Event>>,
    /// Inputs to handle before any from outside.
    pub inputs: VecDeque<Input>,
    /// Tasks that may be able to go on.
    pub woken: VecDeque<TaskId>,
    /// Each with the event whose commit it waits for.
    pub effects: VecDeque<(Seq, Effect)>,
    /// Someone waits for the next commit, so it should not be delayed.
    pub is_urgent: bool,
    /// Closed runs, each with the event after whose commit it can leave memory.
    closed_runs: HashMap<RunId, Seq>,
}

impl<J> Context<J> {
    pub fn new(state: State, cluster: Arc<Cluster>, secrets: Secrets, inputs: InputSender, journal: J) -> Self {
        Self {
            state: ReadOnlyState(state),
            cluster,
            secrets,
            actor: None,
            retention_rounds: 0,
            outbox: Outbox::default(),
            inputs,
            playbacks: None,
            journal,
        }
    }
}

impl<J: EventStore + ?Sized> Context<J> {
    /// Records something that happened in a task's run, and wakes the task.
    pub fn emit(&mut self, task: TaskId, kind: EventKind) {
        self.record(Some(self.state.tasks[&task].run), kind);
        self.wake(task);
    }

    /// Records an event of a run that exists, or of the whole cluster.
    pub fn record(&mut self, run: Option<RunId>, kind: EventKind) {
        self.append(run.map(|run| (run, self.state.runs[&run].trace)), kind);
    }

    /// Records the first event of a run. The run joins the trace of an outside caller, if there is one.
    pub fn record_new_run(&mut self, mut root: NewTask, caller: Option<TraceParent>) {
        let trace = caller.map_or_else(|| TraceId(uuid::Uuid::new_v4().into_bytes()), |caller| caller.trace);
        root.called_from = caller.map(|caller| caller.span);
        root.caller_sampled = caller.map(|caller| caller.sampled);
        self.append(Some((root.task, trace)), EventKind::TaskCreated(Box::new(root)));
    }

    fn append(&mut self, run: Option<(RunId, TraceId)>, mut kind: EventKind) {
        if let EventKind::TaskCreated(new) = &mut kind {
            new.is_isolated |= self.needs_private_copy(new);
        }
        let (run, trace) = run.unzip();
        let seq = self.journal.last() + 1;
        let event = Arc::new(Event { seq, at: Time::now(), run, trace, actor: self.actor.clone(), kind });
        let was_open = run.and_then(|run| self.state.runs.get(&run)).is_some_and(|run| run.is_open());
        // It is applied first, so that the journal never holds an event that cannot be folded.
        if self.state.0.apply(&event).is_err() {
            panic!("the engine emitted an event that does not follow from its state: {event:?}");
        }
        self.update_run_index(&event, was_open);
        if let Some(mut entry) = self.state.usage_entry(&event) {
            if let Some(model) = self.cluster.models.get(&*entry.model) {
                // A price of zero is a price.
                entry.is_unpriced = entry.is_unpriced && !self.cluster.is_priced(&entry.model);
                if entry.model_name.is_empty() {
                    entry.model_name = self.secrets.redact(&model.name).into();
                }
            }
            self.journal.index_usage(entry);
        }
        self.journal.append(event.clone());
        self.outbox.events.push_back(event);
    }

    /// A fork of a task with a private copy has one too, whichever agent it goes to, because its files follow it.
    fn needs_private_copy(&self, new: &NewTask) -> bool {
        let is_agents_own = new.driver.capabilities().is_agents_own && new.skill.is_none();
        (is_agents_own && self.cluster.agents.get(&*new.agent).is_some_and(|agent| agent.is_isolated()))
            || new.fork.as_ref().is_some_and(|fork| self.state.tasks[&fork.from].is_isolated)
            || self.playbacks.as_ref().and_then(|all| all.get(new.task)).is_some_and(|run| run.starting_copy.is_some())
    }

    pub fn is_offline_test(&self) -> bool {
        self.playbacks.as_ref().is_some_and(|playbacks| playbacks.is_offline)
    }

    fn update_run_index(&mut self, event: &Event, was_open: bool) {
        let Some(run) = event.run.map(|run| &self.state.runs[&run]) else { return };
        let changes_root = match &event.kind {
            EventKind::TaskCreated(new) => new.parent.is_none(),
            EventKind::TaskEnded { task, .. } => *task == run.root,
            _ => false,
        };
        if changes_root || !was_open || !run.is_open() {
            self.journal.index_run(self.state.run_summary(run), self.state.last_ids);
        }
        if was_open && !run.is_open() && run.is_long() {
            self.journal.index_outline(self.state.outline_entry(run));
        }
        self.outbox.is_urgent |= changes_root && run.caller.is_some();
        if !run.is_open() {
            self.outbox.closed_runs.insert(run.id, event.seq);
        }
    }

    pub fn agent(&self, name: &str) -> Result<Arc<Agent>> {
        self.cluster.agent(name).cloned().map_err(EngineError::Invalid)
    }

    /// The call that the event `started` started, unless it was canceled or interrupted while that was being committed.
    pub fn running_call(&self, id: CallId, started: Seq) -> Option<&Call> {
        self.state.calls.get(&id).filter(|call| call.phase == CallPhase::Running && call.started_seq == started)
    }

    /// The counters from which new ids are taken.
    pub fn ids(&mut self) -> &mut LastIds {
        &mut self.state.0.last_ids
    }

    pub fn wake(&mut self, task: TaskId) {
        if self.outbox.woken.back() != Some(&task) {
            self.outbox.woken.push_back(task);
        }
    }

    pub fn send(&mut self, input: Input) {
        self.outbox.inputs.push_back(input);
    }

    /// Runs work in the background, and gives the event loop the input that it ends with.
    pub fn spawn(&self, work: impl Future<Output = Input> + Send + 'static) -> AbortHandle {
        let inputs = self.inputs.clone();
        tokio::spawn(work.map(move |input| _ = inputs.send(input))).abort_handle()
    }

    pub fn after_commit(&mut self, effect: Effect) {
        self.commit_soon();
        self.outbox.effects.push_back((self.journal.last(), effect));
    }

    pub fn commit_soon(&mut self) {
        self.outbox.is_urgent = true;
    }

    pub fn store_redacted(&mut self, text: &str) -> Payload {
        self.journal.store(&self.secrets.redact(text))
    }

    pub fn send_message(&mut self, task: TaskId, message: MessageKind, from: Participant, to: Participant, text: &str) {
        let text = self.store_redacted(text);
        self.emit(task, EventKind::MessageSent { task, message, from, to, text, notice: None });
    }

    /// Gives a task a message that its next step will carry.
    pub fn steer(&mut self, task: TaskId, from: Participant, text: &str) {
        self.send_message(task, MessageKind::Steer, from, Participant::Task(task), text);
    }

    pub fn warn(&mut self, task: TaskId, text: &str) {
        self.emit(task, EventKind::Warning { task: Some(task), text: self.secrets.redact(text).into() });
    }

    pub fn warn_cluster(&mut self, text: &str) {
        self.record(None, EventKind::Warning { task: None, text: self.secrets.redact(text).into() });
    }

    /// Finds a task that the operator named, and brings its run back into memory if it has ended.
    pub fn load_task(&mut self, id: TaskId) -> Result<&Task> {
        if !self.state.tasks.contains_key(&id) {
            let (run, mut loaded) = (self.run_of(id)?, State::default());
            self.journal.load_run(run, &mut loaded)?;
            self.add_closed_run(run, loaded);
        }
        Ok(&self.state.tasks[&id])
    }

    pub fn load_live_task(&mut self, id: TaskId) -> Result<&Task> {
        let task = self.load_task(id)?;
        match task.replaced_by {
            _ if task.is_live() => Ok(task),
            Some(fork) => refuse(format!("{id} has ended; its fork {fork} took its place")),
            None => refuse(format!("{id} has ended ({}); `flightdeck fork {id}` goes on from it", task.state())),
        }
    }

    pub fn run_of(&self, id: TaskId) -> Result<RunId> {
        if let Some(task) = self.state.tasks.get(&id) {
            return Ok(task.run);
        }
        match self.journal.run_of(id)? {
            Some(run) => Ok(run),
            None => refuse(format!("there is no task {id}; `flightdeck tasks` lists them")),
        }
    }

    /// Adds a run that was read from the journal. It leaves memory again unless something reopens it.
    pub fn add_closed_run(&mut self, run: RunId, loaded: State) {
        if !self.state.runs.contains_key(&run) {
            self.state.0.merge(loaded);
            self.outbox.closed_runs.insert(run, self.journal.committed());
        }
    }

    /// Drops from memory the closed runs whose events are all on disk, and returns them.
    pub fn unload_closed_runs(&mut self) -> Vec<RunId> {
        let committed = self.journal.committed();
        let mut unloaded = Vec::new();
        for (run, _) in self.outbox.closed_runs.extract_if(|_, after| *after <= committed) {
            if self.state.runs.get(&run).is_some_and(|run| !run.is_open()) {
                self.state.0.unload(run);
                unloaded.push(run);
            }
        }
        unloaded
    }
}

impl Context {
    /// What a driver may read about a task.
    pub fn task_view(&self, id: TaskId) -> TaskView<'_> {
        TaskView { task: &self.state.tasks[&id], state: &self.state, cluster: &self.cluster, payloads: &self.journal }
    }
}
