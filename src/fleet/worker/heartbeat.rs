//! Finds the engine, and tells it that this worker is still there.

use std::convert::Infallible;

use futures_util::TryStreamExt;
use tokio::{
    sync::{mpsc, watch},
    time::Instant,
};

use super::session::SessionInput;
use crate::{
    fleet::{HEARTBEAT_INTERVAL, LEASE_DURATION, NatsBus, bus::ENGINE_KEY, wire::*},
    mcp::LeaseExpiry,
    protocol::Text,
};

/// An engine that answers none of this many heartbeats, with NATS in reach, has died.
const MAX_UNANSWERED_HEARTBEATS: u32 = 30;

/// Keeps `engine` at the session that the bucket names.
pub async fn follow_engine(bus: &NatsBus, engine: watch::Sender<Option<EngineSessionId>>) -> Infallible {
    let follow = async || -> Result<(), async_nats::Error> {
        let mut entries = bus.bucket().await?.watch_with_history(ENGINE_KEY).await?;
        while let Some(entry) = entries.try_next().await? {
            let session = serde_json::from_slice(&entry.value).ok().map(|EngineAnnouncement { session, .. }| session);
            engine.send_if_modified(|known| std::mem::replace(known, session) != session);
        }
        Ok(())
    };
    loop {
        bus.wait_connected().await;
        tokio::select! {
            ended = follow() => {
                if let Err(error) = ended {
                    tracing::warn!(%error, "the engine is looked for again");
                }
                tokio::time::sleep(HEARTBEAT_INTERVAL / 4).await;
            }
            () = bus.connection_changed() => {}
        }
    }
}

/// Sends one worker's heartbeats to one start of an engine.
pub struct HeartbeatSender {
    pub bus: NatsBus,
    pub engine: EngineSessionId,
    pub id: WorkerId,
    pub name: Text,
}

impl HeartbeatSender {
    /// `None` if the engine does not answer.
    pub async fn send(&self, joins: bool) -> Option<HeartbeatAck> {
        let heartbeat = WorkerHeartbeat { id: self.id, name: self.name.clone(), version: VERSION.into(), joins };
        let payload = serde_json::to_vec(&heartbeat).ok()?;
        let reply = self.bus.client.request(self.bus.heartbeat_subject(self.engine), payload.into()).await.ok()?;
        serde_json::from_slice(&reply.payload).ok()
    }

    pub async fn run(self, inputs: mpsc::UnboundedSender<SessionInput>) {
        let mut unanswered = 0;
        let reason = loop {
            self.bus.wait_connected().await;
            let (next, expiry) = (Instant::now() + HEARTBEAT_INTERVAL, LeaseExpiry::after(LEASE_DURATION));
            match self.send(false).await {
                Some(HeartbeatAck::Accepted) => {
                    unanswered = 0;
                    let _ = inputs.send(SessionInput::Confirmed(expiry));
                }
                Some(_) => break "it has fenced this worker, and given its tasks to others",
                None if unanswered == MAX_UNANSWERED_HEARTBEATS => break "it does not answer",
                None => unanswered += 1,
            }
            tokio::time::sleep_until(next).await;
        };
        let _ = inputs.send(SessionInput::Ended(reason.into()));
    }
}
