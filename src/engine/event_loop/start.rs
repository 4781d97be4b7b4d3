//! Starts an engine on a thread of its own.

use std::{
    sync::{Arc, OnceLock},
    thread::JoinHandle,
    time::Duration,
};

use tokio::sync::{mpsc, watch};

use super::{Engine, Receivers, queries::Queries, reload::ReloadCheck};
use crate::{
    client::ServerEnd,
    config::Cluster,
    drivers::{DriverServices, Drivers},
    engine::{
        Backends, Context, Input,
        task::{Runtimes, copies::Copies, recover},
        workers::Workers,
    },
    executor::Executor,
    gate::Gate,
    journal::{EventStore, Journal, JournalError, StateFolder},
    protocol::{EventKind, EventScope, Seq},
    recording::Playbacks,
    secrets::Secrets,
    state::State,
    workspace::copies::CopyStore,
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
    /// The definitions in force. Everything in the process reads them from here, so that `reload` reaches all of it.
    pub cluster: watch::Receiver<Arc<Cluster>>,
    /// Set by the HTTP listener, which knows whether it can use the tokens of a new cluster file.
    pub reload_check: Arc<OnceLock<ReloadCheck>>,
    pub copies: Arc<CopyStore>,
    /// Takes how long writes in flight may still take.
    stop: mpsc::UnboundedSender<Duration>,
    thread: JoinHandle<Result<State, JournalError>>,
}

/// The engine drives no run until it is told to, so until then commands only change the journal.
pub fn start(setup: EngineSetup, server: ServerEnd) -> Result<EngineHandle, JournalError> {
    start_with(setup, server, None)
}

/// With `playbacks` it is a test's engine, whose calls are answered from recordings.
pub fn start_with(
    setup: EngineSetup,
    server: ServerEnd,
    playbacks: Option<Playbacks>,
) -> Result<EngineHandle, JournalError> {
    let EngineSetup { folder, cluster, secrets } = setup;
    let cluster = Arc::new(cluster);
    let (inputs, input_receiver) = mpsc::unbounded_channel();
    let (driver_requests, driver_receiver) = mpsc::unbounded_channel();
    let (stop, stop_receiver) = mpsc::unbounded_channel();

    let mut journal = Journal::open(&folder.journal())?;
    journal.is_temporary = playbacks.is_some();
    let (opened_at, state) = (journal.last(), load_open_runs(&journal)?);
    let copied_runs: Vec<_> = if journal.is_copy { state.runs.keys().copied().collect() } else { Vec::new() };
    let executor = Executor::new(cluster.clone(), &folder, &secrets);
    if let Some(workspace) = &executor.workspace {
        workspace.resume_history(|id| state.tasks.get(&id).is_some_and(|task| task.is_live()));
    }
    let receivers = Receivers {
        clients: server.requests,
        drivers: driver_receiver,
        inputs: input_receiver,
        servers: executor.host.notices(),
        stop: stop_receiver,
    };
    let driver_events = inputs.clone();
    let drivers = Drivers::new(
        DriverServices {
            secrets: secrets.clone(),
            live_updates: server.live_updates.clone(),
            events: Arc::new(move |event| _ = driver_events.send(Input::Call(event))),
        },
        playbacks.as_ref(),
    );
    let workers = Workers::new(folder.path(), server.live_updates.clone());
    let mut engine = Engine {
        copies: Copies::new(executor.copies.clone(), inputs.clone()),
        backends: Backends {
            gate: Gate::new(cluster.clone()),
            executor,
            drivers,
            resource_owners: Default::default(),
            remote: workers,
        },
        scheduler: Default::default(),
        runtimes: Runtimes::new(driver_requests),
        dispatcher: Default::default(),
        inbox: Default::default(),
        gateway: Default::default(),
        triggers: Default::default(),
        timers: Default::default(),
        commands: Default::default(),
        queries: Queries::new(folder.journal()),
        definitions: Default::default(),
        retention: Default::default(),
        folder,
        preparing: None,
        commit_due: None,
        live_updates: server.live_updates,
        cx: Context::new(state, cluster, secrets, inputs, journal),
    };
    engine.cx.playbacks = playbacks;
    engine.timers.wake_now();
    let copies = engine.backends.executor.copies.clone();
    engine.copies.recover(&mut engine.cx, &engine.backends);
    engine.propagate();
    engine.recover();
    for run in copied_runs {
        engine.cx.record(Some(run), EventKind::RunCopied);
    }
    for id in engine.cx.state.tasks.keys().copied().collect::<Vec<_>>() {
        recover::report_ended_jobs(&mut engine.cx, id, recover::RESTARTED);
    }
    engine.definitions.published.send_replace(engine.cx.cluster.clone());
    let cluster = engine.definitions.published.subscribe();
    let reload_check = engine.definitions.check.clone();
    let thread = std::thread::spawn(move || {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime can be made");
        // As a task, and not the runtime's main future, the engine is woken without a system call.
        let outcome = runtime.block_on(runtime.spawn(engine.run(receivers)));
        runtime.shutdown_background();
        outcome.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    });
    Ok(EngineHandle { opened_at, cluster, reload_check, copies, stop, thread })
}

fn load_open_runs(journal: &Journal) -> Result<State, JournalError> {
    let mut state =
        State { last_ids: journal.read(|reader| reader.last_ids())?.unwrap_or_default(), ..State::default() };
    journal.read(|reader| reader.fold(EventScope::Cluster, &mut state))?;
    for run in journal.read(|reader| reader.open_runs())? {
        journal.load_run(run, &mut state)?;
    }
    Ok(state)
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
