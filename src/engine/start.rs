//! Starts an engine on a thread of its own.

use std::{collections::HashMap, sync::Arc, thread::JoinHandle, time::Duration};

use tokio::sync::mpsc;

use super::{Engine, recover::RESTARTED, turn::Inlets};
use crate::{
    client::ServerEnd,
    config::Cluster,
    executor::Executor,
    gate::Gate,
    journal::{Journal, JournalError, StateFolder},
    protocol::{EventScope, Seq},
    secrets::Secrets,
    state::State,
};

pub struct EngineSetup {
    /// The caller holds its lock.
    pub folder: StateFolder,
    pub cluster: Cluster,
    pub secrets: Secrets,
}

pub struct EngineHandle {
    /// The journal's last event before this engine wrote any.
    pub opened_at: Seq,
    /// Takes how long writes in flight may still take.
    stop: mpsc::UnboundedSender<Duration>,
    thread: JoinHandle<Result<State, JournalError>>,
}

/// The engine drives no run until it is told to, so until then commands only change the journal.
pub fn start(setup: EngineSetup, port: ServerEnd) -> Result<EngineHandle, JournalError> {
    let EngineSetup { folder, cluster, secrets } = setup;
    let cluster = Arc::new(cluster);
    let (inputs, input_inlet) = mpsc::unbounded_channel();
    let (driver_requests, driver_inlet) = mpsc::unbounded_channel();
    let (stop, stop_inlet) = mpsc::unbounded_channel();
    let mut engine = Engine {
        state: State::default(),
        journal: Journal::open(&folder.journal())?,
        gate: Gate::new(cluster.clone()),
        site: Executor::new(cluster.clone(), &folder, &secrets),
        fleet: Default::default(),
        cluster,
        definitions_journalled: false,
        forms: HashMap::new(),
        folder,
        secrets,
        signals: port.live_updates,
        inputs,
        driver_requests,
        actor: None,
        awake: Default::default(),
        halted: Default::default(),
        seats: HashMap::new(),
        last_epoch: 0,
        outfits: HashMap::new(),
        slots: Default::default(),
        offers_changed: false,
        reactions: Default::default(),
        flights: HashMap::new(),
        gateway: Default::default(),
        activity: Default::default(),
        commits: Default::default(),
        readers: Default::default(),
        commands: Default::default(),
        remotes: Default::default(),
        arrivals: Default::default(),
    };
    engine.state.last_ids = engine.journal.read(|reader| reader.last_ids())?.unwrap_or_default();
    engine.journal.read(|reader| reader.fold(EventScope::Cluster, &mut engine.state, |_| Ok(())))?;
    for run in engine.journal.read(|reader| reader.open_runs())? {
        engine.load(run)?;
    }
    if let Some(workspace) = &engine.site.workspace {
        workspace.resume_history(|id| engine.state.tasks.get(&id).is_some_and(|task| task.is_live()));
    }
    let opened_at = engine.journal.last();
    engine.recover();
    Vec::from_iter(engine.state.tasks.keys().copied())
        .into_iter()
        .for_each(|id| engine.tell_of_ended_jobs(id, RESTARTED));

    let inlets = Inlets {
        clients: port.requests,
        drivers: driver_inlet,
        inputs: input_inlet,
        notices: engine.site.host.notices(),
        stop: stop_inlet,
    };
    let thread = std::thread::spawn(move || {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime can be made");
        // As a task, not the runtime's main future, waking the engine costs no system call.
        let outcome = runtime.block_on(runtime.spawn(engine.run(inlets)));
        runtime.shutdown_background();
        outcome.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    });
    Ok(EngineHandle { opened_at, stop, thread })
}

impl EngineHandle {
    /// Starts nothing more, and stops once every write in flight has its result. `stop` still has to be called.
    pub async fn wind_down(&self) {
        const DAY: Duration = Duration::from_secs(86_400);
        let _ = self.stop.send(DAY);
        self.stop.closed().await;
    }

    /// Saves without cancelling, ends the servers, and returns the state of the runs still open.
    pub fn stop(self) -> Result<State, JournalError> {
        drop(self.stop);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
