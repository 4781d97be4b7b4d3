//! Does the work on a worker's mirrors of private copies, on one thread, so that the engine hears of it in order.

use std::{
    io,
    sync::{Arc, mpsc},
    thread::JoinHandle,
};

use tokio::sync::oneshot;

use super::{Worker, session::WorkerSession};
use crate::{
    fleet::wire::FromWorker,
    protocol::{CallId, TaskId},
    secrets::Secrets,
    workspace::copies::{CopyStore, Mirrors, SyncRequest},
};

type MirrorJob = Box<dyn FnOnce(&mut Mirrors) + Send>;

#[derive(Clone)]
pub struct MirrorQueue(mpsc::Sender<MirrorJob>);

impl MirrorQueue {
    /// The thread removes the mirrors and ends when the last handle is dropped.
    pub fn start(store: Arc<CopyStore>) -> (Self, JoinHandle<()>) {
        let (jobs, queued) = mpsc::channel::<MirrorJob>();
        let thread = std::thread::spawn(move || {
            let mut mirrors = Mirrors::new(store);
            for job in queued {
                job(&mut mirrors);
            }
        });
        (Self(jobs), thread)
    }

    fn push(&self, job: impl FnOnce(&mut Mirrors) + Send + 'static) {
        _ = self.0.send(Box::new(job));
    }

    /// `None` removes them all.
    pub fn remove(&self, owner: Option<TaskId>) {
        self.push(move |mirrors| {
            let removed = match owner {
                Some(owner) => mirrors.remove(&[owner]),
                None => mirrors.remove_all(),
            };
            if let Err(error) = removed {
                tracing::warn!(%error, "a private copy cannot be removed");
            }
        });
    }

    /// Sends the engine what has changed in a mirror. The error is text for the model.
    pub async fn send_patch(
        &self,
        owner: TaskId,
        call: CallId,
        secrets: Secrets,
        send: impl Fn(FromWorker) + Send + 'static,
    ) -> Result<(), String> {
        let (done, outcome) = oneshot::channel();
        self.push(move |mirrors| {
            let collected = mirrors.collect(owner, &secrets).map(|patch| {
                if let Some(patch) = patch {
                    send(FromWorker::CopyChanged { owner, call, patch });
                }
            });
            let describe = |error| secrets.redact_owned(format!("Its changes cannot be sent to the engine: {error}."));
            _ = done.send(collected.map_err(describe));
        });
        outcome.await.map_err(|error| error.to_string())?
    }
}

impl Worker<'_> {
    pub(super) fn sync_mirror(&self, session: &WorkerSession, request: SyncRequest) {
        let (send, secrets, own) =
            (session.channel.weak_sender(), self.options.secrets.clone(), self.executor.workspace.clone());
        self.mirrors.push(move |mirrors| {
            let own = own.ok_or_else(|| "the workspace cannot be opened".to_owned());
            let workspace =
                CopyStore::requested_mechanism().and(own).and_then(|own| own.with_root(request.workspace.as_deref()));
            let owner = request.owner;
            let reply =
                workspace.map_err(io::Error::other).and_then(|workspace| mirrors.sync(request, workspace.path()));
            let reply = reply.map_err(|error| secrets.redact_owned(error.to_string()));
            send(FromWorker::CopySynced { owner, reply });
        });
    }
}
