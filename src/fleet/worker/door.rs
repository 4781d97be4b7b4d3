//! Finds the engine, and tells it that this worker is still there.

use std::convert::Infallible;

use futures_util::TryStreamExt;
use tokio::{
    sync::{mpsc, watch},
    time::Instant,
};

use super::stay::Input;
use crate::{
    fleet::{BEAT, Bus, TRUSTED_FOR, bus::ENGINE_KEY, wire::*},
    mcp::Expiry,
    protocol::Text,
};

/// An engine that answers none of this many heartbeats, with NATS in reach, has died.
const UNANSWERED_BEATS: u32 = 30;

/// Keeps `engine` at the session that the bucket names.
pub async fn follow_engine(bus: &Bus, engine: watch::Sender<Option<Session>>) -> Infallible {
    let follow = async || -> Result<(), async_nats::Error> {
        let mut entries = bus.bucket().await?.watch_with_history(ENGINE_KEY).await?;
        while let Some(entry) = entries.try_next().await? {
            let session = serde_json::from_slice(&entry.value).ok().map(|Announcement { session, .. }| session);
            engine.send_if_modified(|known| std::mem::replace(known, session) != session);
        }
        Ok(())
    };
    loop {
        bus.connection().await;
        tokio::select! {
            ended = follow() => {
                ended.err().iter().for_each(|error| tracing::warn!(%error, "the engine is looked for again"));
                tokio::time::sleep(BEAT / 4).await;
            }
            () = bus.interruption() => {}
        }
    }
}

/// `None` if the engine does not answer.
pub async fn knock(bus: &Bus, session: Session, id: WorkerId, name: &Text, joins: bool) -> Option<Receipt> {
    let knock = serde_json::to_vec(&Knock { id, name: name.clone(), version: VERSION.into(), joins }).ok()?;
    serde_json::from_slice(&bus.client.request(bus.door_subject(session), knock.into()).await.ok()?.payload).ok()
}

pub async fn beat(bus: Bus, session: Session, id: WorkerId, name: Text, inputs: mpsc::UnboundedSender<Input>) {
    let mut unanswered = 0;
    let reason = loop {
        bus.connection().await;
        let (next, expiry) = (Instant::now() + BEAT, Expiry::after(TRUSTED_FOR));
        match knock(&bus, session, id, &name, false).await {
            Some(Receipt::Taken) => {
                unanswered = 0;
                let _ = inputs.send(Input::Confirmed(expiry));
            }
            Some(_) => break "it has fenced this worker, and given its tasks to others",
            None if unanswered == UNANSWERED_BEATS => break "it does not answer",
            None => unanswered += 1,
        }
        tokio::time::sleep_until(next).await;
    };
    let _ = inputs.send(Input::Over(reason.into()));
}
