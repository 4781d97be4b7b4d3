//! A worker: it finds its cluster's engine, joins it, and runs the tasks that it claims until it is told to drain.

mod calls;
mod heartbeat;
mod mirrors;
mod pull;
mod session;
mod tasks;

use std::sync::Arc;

use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use super::{HEARTBEAT_INTERVAL, NatsBus, wire::*};
use crate::{
    config::{Agent, Cluster},
    executor::Executor,
    mcp::McpNotice,
    protocol::{TaskId, Text, summary_line},
    secrets::Secrets,
};

pub struct WorkerOptions {
    pub name: Text,
    pub cluster: Arc<Cluster>,
    pub agents: Vec<Arc<Agent>>,
    pub secrets: Secrets,
    /// Once it is canceled, the worker takes no more work, hands its tasks on, and returns.
    pub drain: CancellationToken,
    /// Prints a line for the person who runs the worker.
    pub print: fn(&str),
}

pub enum WorkerExit {
    Drained,
    /// By the engine, for this reason.
    Refused(String),
}

struct Worker<'a> {
    options: &'a WorkerOptions,
    bus: &'a NatsBus,
    executor: &'a mut Executor,
    notices: mpsc::UnboundedReceiver<McpNotice>,
    /// Calls outlive a session, so that the result of a write is not lost with it.
    running_calls: JoinSet<calls::FinishedCall>,
    /// Results of writes that no engine has confirmed. They go to the next one.
    late_results: Vec<LateResult>,
    mirrors: mirrors::MirrorQueue,
}

pub async fn run_worker(options: &WorkerOptions, bus: &NatsBus, executor: &mut Executor) -> WorkerExit {
    let (announce, mut engine) = watch::channel(None);
    let notices = executor.host.notices();
    let (mirrors, mirror_thread) = mirrors::MirrorQueue::start(executor.copies.clone());
    let mut worker =
        Worker { mirrors, options, bus, executor, notices, running_calls: JoinSet::new(), late_results: Vec::new() };
    let exit = tokio::select! {
        exit = worker.serve(&mut engine) => exit,
        never = heartbeat::follow_engine(bus, announce) => match never {},
    };
    while let Some(finished) = worker.running_calls.join_next().await {
        if let Ok(finished) = finished {
            worker.finish_call(finished, None);
        }
    }
    for LateResult { call, failed, text, .. } in worker.late_results {
        let ending = if failed { "failed" } else { "succeeded" };
        options.report(&format!("No engine has taken note that {call} {ending}: {}", summary_line(&text, 300)));
    }
    drop(worker.mirrors);
    _ = tokio::task::spawn_blocking(|| mirror_thread.join()).await;
    exit
}

impl WorkerOptions {
    fn report(&self, text: &str) {
        (self.print)(&self.secrets.redact(text));
    }
}

impl Worker<'_> {
    async fn serve(&mut self, engine: &mut watch::Receiver<Option<EngineSessionId>>) -> WorkerExit {
        while !self.options.drain.is_cancelled() {
            let announced = *engine.borrow_and_update();
            if let Some(session) = announced {
                let (bus, name) = (self.bus.clone(), self.options.name.clone());
                let heartbeats = heartbeat::HeartbeatSender { bus, engine: session, id: new_id(), name };
                match heartbeats.send(true).await {
                    Some(HeartbeatAck::Accepted) => match self.run_session(heartbeats, engine).await {
                        Some(exit) => return exit,
                        None => continue,
                    },
                    Some(HeartbeatAck::Refused(reason)) => return WorkerExit::Refused(reason),
                    Some(HeartbeatAck::Fenced) | None => {}
                }
            }
            tokio::select! {
                _ = engine.changed() => {}
                () = tokio::time::sleep(HEARTBEAT_INTERVAL), if announced.is_some() => {}
                () = self.options.drain.cancelled() => {}
                Some(Ok(finished)) = self.running_calls.join_next() => self.finish_call(finished, None),
            }
        }
        WorkerExit::Drained
    }

    /// Each assignment and each call of a task retains it. After the last, its servers and commands end.
    fn retain_task(&mut self, task: TaskId) {
        self.executor.begin_task(task);
        self.executor.retain(task);
    }
}
