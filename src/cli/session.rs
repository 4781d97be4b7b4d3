//! Connects a command to the running engine over the control socket, or else starts an engine inside the command.

use std::{
    cell::OnceCell,
    time::{Duration, Instant},
};

use super::{CliResult, GlobalArgs, ShutdownSignals, output};
use crate::{
    client::Client,
    config::{Cluster, OnTerminalLost},
    engine::{self, EngineHandle, EngineSetup},
    journal::{JournalReader, StateFolder, StateLock},
    protocol::*,
    secrets::Secrets,
    serve::{
        control::{ControlListener, dial, live_original},
        http,
    },
    state::State,
    telemetry::{self, Monitor},
};

/// How long to wait for a folder whose owner is starting, stopping or only there for one command.
const BUSY_FOLDER_TIMEOUT: Duration = Duration::from_secs(30);
/// How long other commands get to finish when this one's engine stops.
const CONNECTION_GRACE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq)]
pub enum SessionMode {
    /// Needs no cluster file, so a faulty one does not hide the journal.
    Read,
    /// With no engine running, its effects wait for the next `resume`.
    Control,
    /// Runs tasks, and accepts connections from other commands.
    Run,
}

pub struct EngineSession {
    pub client: Client,
    global: GlobalArgs,
    embedded: Option<EmbeddedEngine>,
}

struct EmbeddedEngine {
    handle: EngineHandle,
    control: Option<ControlListener>,
    http: OnceCell<http::HttpListener>,
    monitor: OnceCell<Monitor>,
    secrets: Secrets,
    folder: StateFolder,
    _lock: StateLock,
}

impl EmbeddedEngine {
    /// Starts on first use: when the cluster file asks for it, or a listener or a console opens.
    fn monitor(&self, client: &Client, after: Seq) -> &Monitor {
        self.monitor.get_or_init(|| Monitor::start(self.access(client), after))
    }

    fn access(&self, client: &Client) -> http::EngineAccess {
        let (cluster, secrets, folder) = (self.handle.cluster.clone(), self.secrets.clone(), self.folder.clone());
        http::EngineAccess { client: client.clone(), cluster, secrets, folder }
    }
}

impl EngineSession {
    /// Opens a session for `work`. An embedded engine saves and releases the state folder even if `work` fails.
    pub async fn with<T>(
        global: &GlobalArgs,
        mode: SessionMode,
        work: impl AsyncFnOnce(&Self) -> CliResult<T>,
    ) -> CliResult<T> {
        let session = Self::open(global, mode).await?;
        let outcome = tokio::select! {
            outcome = work(&session) => outcome,
            never = session.monitor_after_reload() => match never {},
        };
        let closed = session.close().await;
        outcome.and_then(|value| closed.map(|()| value))
    }

    async fn open(global: &GlobalArgs, mode: SessionMode) -> CliResult<Self> {
        let (folder, began) = (global.state_folder()?, Instant::now());
        let may_wait = || began.elapsed() < BUSY_FOLDER_TIMEOUT;
        loop {
            if let Some(lock) = folder.try_lock()? {
                return Self::embedded(global, folder, lock, mode);
            }
            match dial(&folder, &actor(), false).await {
                Ok(client) => match check_cluster_file(&client, global, mode).await {
                    Ok(()) => return Ok(Self { client, global: global.clone(), embedded: None }),
                    // The engine stopped just now, so the folder is about to be free.
                    Err(EngineError::Stopped) if may_wait() => {}
                    Err(error) => return Err(error),
                },
                Err(error) if error.kind() == std::io::ErrorKind::Unsupported => return Err(error.into()),
                Err(_) if may_wait() => {}
                Err(error) => {
                    let path = folder.path().display();
                    return Err(EngineError::refused(format!(
                        "another engine has {path}, and does not answer: {error}"
                    )));
                }
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    fn embedded(global: &GlobalArgs, folder: StateFolder, lock: StateLock, mode: SessionMode) -> CliResult<Self> {
        if mode == SessionMode::Run {
            refuse_copy_of_live_work(&folder)?;
        }
        let quarantined = crate::workspace::end_left_over_monitors(folder.path());
        output::eprint_lines(&quarantined);
        let secrets = Secrets::default();
        let cluster = if mode == SessionMode::Read { Cluster::default() } else { global.load_cluster(&secrets)? };
        let actor = actor();
        let (client, server_end) = Client::new(&actor);
        let in_folder = |error| {
            EngineError::refused(format!("cannot write in the state folder {}: {error}", folder.path().display()))
        };
        let mut control = None;
        if mode == SessionMode::Run {
            if cluster.retention.drops_history() {
                crate::journal::release_reserve(&folder.journal());
            }
            telemetry::logs::start(&folder.logs(), secrets.clone()).map_err(in_folder)?;
            tracing::info!(version = env!("CARGO_PKG_VERSION"), cluster = %cluster.file.display(), actor, "the engine starts");
            control = Some(ControlListener::bind(&folder, client.clone()).map_err(in_folder)?);
        }
        let handle =
            engine::start(EngineSetup { folder: folder.clone(), cluster, secrets: secrets.clone() }, server_end)?;
        let (http, monitor) = (OnceCell::new(), OnceCell::new());
        let own = EmbeddedEngine { handle, control, http, monitor, secrets, folder, _lock: lock };
        for text in quarantined {
            drop(client.submit(Command::Notice { text }));
        }
        if own.handle.cluster.borrow().monitoring.is_some() {
            own.monitor(&client, own.handle.opened_at);
        }
        Ok(Self { client, global: global.clone(), embedded: Some(own) })
    }

    /// Starts monitoring if a reload adds a `monitoring` block. It never returns.
    async fn monitor_after_reload(&self) -> std::convert::Infallible {
        if let Some(own) = &self.embedded
            && own.monitor.get().is_none()
            && own.handle.cluster.clone().wait_for(|cluster| cluster.monitoring.is_some()).await.is_ok()
            && let Ok(overview) = self.client.overview().await
        {
            own.monitor(&self.client, overview.seq);
        }
        std::future::pending().await
    }

    async fn close(self) -> CliResult<()> {
        let Some(EmbeddedEngine { handle, control, http, monitor, _lock, .. }) = self.embedded else { return Ok(()) };
        if let Some(listener) = http.into_inner() {
            listener.close().await;
        }
        if let Some(listener) = control {
            listener.close(CONNECTION_GRACE).await;
        }
        if let Some(monitor) = monitor.into_inner() {
            output::eprint_lines(&monitor.close().await);
        }
        handle.stop()?;
        Ok(())
    }

    /// Opens the HTTP listener of this command's own engine. It closes with the session.
    pub async fn listen(&self, options: &http::ListenOptions) -> CliResult<&http::HttpListener> {
        let Some(own @ EmbeddedEngine { handle, .. }) = &self.embedded else {
            return Err(EngineError::refused(
                "an engine is already running on this state folder; stop it before listening",
            ));
        };
        let monitor = own.monitor(&self.client, handle.opened_at);
        let bound = http::HttpListener::bind(options, own.access(&self.client), monitor.routes());
        let listener = bound.await.map_err(|error| match error {
            http::ListenError::Settings(_) => EngineError::invalid(error),
            _ => EngineError::refused(error),
        })?;
        monitor.set_listener_url(&listener.url);
        handle.reload_check.get_or_init(|| Box::new(listener.reload_check()));
        Ok(own.http.get_or_init(|| listener))
    }

    /// Applies the default alert rules, for a console whose cluster file has no `monitoring`.
    pub fn enable_alerts(&self) {
        if let Some(own) = &self.embedded {
            own.monitor(&self.client, own.handle.opened_at);
        }
    }

    /// Makes the HTTP listener, if there is one, refuse new requests.
    pub fn stop_accepting(&self) {
        if let Some(listener) = self.embedded.as_ref().and_then(|own| own.http.get()) {
            listener.stop_accepting();
        }
    }

    /// Takes no new HTTP requests, and gives the work in flight a while to finish.
    pub async fn drain(&self, signals: &mut ShutdownSignals) {
        self.stop_accepting();
        output::eprintln("Draining. Nothing is canceled; another signal stops at once.");
        let Some(own) = &self.embedded else { return };
        let limit = own.handle.cluster.borrow().serve.limits.drain_seconds.0;
        let _ = signals.run_until_signal(tokio::time::timeout(limit, self.client.wait_idle(None))).await;
    }

    /// Stops this command's engine without cutting a write short, however long that takes.
    pub async fn wind_down(&self) {
        if let Some(own) = &self.embedded {
            own.handle.wind_down().await;
        }
    }

    /// Whether this command's engine listens for HTTP, or another command is connected to it.
    pub fn has_callers(&self) -> bool {
        let Some(own) = &self.embedded else { return false };
        own.http.get().is_some() || own.control.as_ref().is_some_and(ControlListener::has_connections)
    }

    pub fn outlives_terminal(&self) -> bool {
        self.embedded
            .as_ref()
            .is_some_and(|own| own.handle.cluster.borrow().on_terminal_lost == OnTerminalLost::Background)
    }

    pub fn owns_engine(&self) -> bool {
        self.embedded.is_some()
    }

    /// Sends a command and prints what it did.
    pub async fn submit(&self, command: Command) -> CliResult<()> {
        output::println(&self.client.submit(command).await?.message)?;
        if self.owns_engine() && !self.client.overview().await?.open_runs.is_empty() {
            output::eprintln(&format!("No engine is running. Carry on with: {} resume", self.global.command_prefix()));
        }
        Ok(())
    }

    /// The cluster's own settings, and the run of `task`.
    pub async fn state(&self, task: TaskId) -> CliResult<State> {
        self.client.state([self.client.run_of(task).await?].into()).await
    }
}

/// For a request that only another command's engine can answer. `refusal` is the error when there is none.
pub async fn with_running_engine<T>(
    global: &GlobalArgs,
    refusal: &str,
    work: impl AsyncFnOnce(&Client) -> CliResult<T>,
) -> CliResult<T> {
    let request = async |session: &EngineSession| {
        if session.owns_engine() { Err(EngineError::refused(refusal)) } else { work(&session.client).await }
    };
    EngineSession::with(global, SessionMode::Read, request).await
}

/// A running engine works by its own cluster file, as it was loaded. That must be the one that the user means.
async fn check_cluster_file(client: &Client, global: &GlobalArgs, mode: SessionMode) -> CliResult<()> {
    if mode == SessionMode::Read {
        return Ok(());
    }
    let (running, meant) = (client.cluster_file(false).await?, global.cluster_file());
    // With only `--state-dir`, and no cluster file here, the user means whichever is running.
    if global.config.is_some() || meant.exists() {
        let meant = meant.canonicalize().unwrap_or(meant);
        if meant.to_string_lossy() != running {
            return Err(EngineError::invalid(format!(
                "the engine on this state folder runs another cluster file, {running}, not {}. \
                 Stop that engine, or name another state folder with --state-dir",
                meant.display()
            )));
        }
    }
    if mode == SessionMode::Run {
        client.cluster_file(true).await?;
    }
    Ok(())
}

/// Two engines that carry on the same runs would each make their writes.
fn refuse_copy_of_live_work(folder: &StateFolder) -> CliResult<()> {
    let Some(original) = live_original(folder) else { return Ok(()) };
    if !folder.journal().exists() || JournalReader::open(&folder.journal())?.open_runs()?.is_empty() {
        return Ok(());
    }
    Err(EngineError::refused(format!(
        "{} is a copy of {}, whose engine is still running. Carrying on its unfinished runs here too would repeat \
         their writes. Use the original, or stop its engine first",
        folder.path().display(),
        original.display()
    )))
}

/// Who is journalled as having given a command.
pub fn actor() -> String {
    let named = ["FLIGHTDECK_ACTOR", "USER", "LOGNAME"]
        .into_iter()
        .find_map(|variable| std::env::var(variable).ok().filter(|name| !name.is_empty()));
    named.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
}
