//! Takes a client's request. What would hold up the engine, such as reading a long run, is first done on another thread.

use tokio::task::JoinHandle;

use super::{Engine, reload::LoadedCluster};
use crate::{
    client::{ClientRequest, Responder},
    engine::Result,
    journal::JournalReader,
    protocol::*,
    state::State,
};

/// A run with no more events than this is read sooner than another thread could open the journal.
const SHORT_RUN: u64 = 1024;

pub(super) struct PreparedRequest {
    request: ClientRequest,
    responder: Responder,
    preparation: Result<Preparation>,
}

enum Preparation {
    Run(RunId, Box<State>),
    Cluster(Box<LoadedCluster>),
}

/// Never ends while nothing is being prepared.
pub(super) async fn next_prepared(preparing: &mut Option<JoinHandle<PreparedRequest>>) -> PreparedRequest {
    let Some(handle) = preparing else { return std::future::pending().await };
    let prepared = handle.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
    *preparing = None;
    prepared
}

impl Engine {
    pub(super) fn on_request(&mut self, request: ClientRequest, responder: Responder) {
        let is_reload = matches!(request, ClientRequest::Submit(Submission { command: Command::Reload, .. }));
        let prepare: Box<dyn FnOnce() -> Result<Preparation> + Send> = if is_reload {
            let load = self.cluster_loader();
            Box::new(move || Ok(Preparation::Cluster(Box::new(load()?))))
        } else if let Some(run) = self.long_unloaded_run(&request) {
            let path = self.queries.journal_path.clone();
            Box::new(move || {
                let mut state = State::default();
                JournalReader::open(&path)?.fold(EventScope::Run(run), &mut state)?;
                Ok(Preparation::Run(run, Box::new(state)))
            })
        } else {
            return self.dispatch_request(request, responder);
        };
        let work = move || PreparedRequest { request, responder, preparation: prepare() };
        self.preparing = Some(tokio::task::spawn_blocking(work));
    }

    pub(super) fn on_prepared(&mut self, PreparedRequest { request, responder, preparation }: PreparedRequest) {
        match preparation {
            Ok(Preparation::Run(run, state)) => self.cx.add_closed_run(run, *state),
            Ok(Preparation::Cluster(loaded)) => self.definitions.loaded = Some(*loaded),
            Err(error) => return drop(responder.send(Err(self.redacted(error)))),
        }
        self.dispatch_request(request, responder);
    }

    fn dispatch_request(&mut self, request: ClientRequest, responder: Responder) {
        match request {
            ClientRequest::Submit(submission) => self.on_command(submission, responder),
            ClientRequest::Query(query) => self.on_query(query, responder),
        }
        self.propagate();
    }

    /// The run that the request needs, if it is not in memory and is long.
    fn long_unloaded_run(&self, request: &ClientRequest) -> Option<RunId> {
        let task = match request {
            ClientRequest::Submit(submission) => submission.command.task(),
            ClientRequest::Query(query) => query.task(),
        };
        let run = self.cx.run_of(task.filter(|task| !self.cx.state.tasks.contains_key(task))?).ok()?;
        (self.cx.journal.read(|reader| reader.event_count(run)).ok()? > SHORT_RUN).then_some(run)
    }
}
