//! The engine's end on NATS: it announces the engine, publishes tickets and passes heartbeats on to the engine.

use std::{sync::Arc, time::Duration};

use async_nats::jetstream::{kv, message::PublishMessage};
use futures_util::StreamExt;
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
};

use super::{
    HEARTBEAT_INTERVAL, NatsBus, ReliableChannel,
    bus::{ENGINE_KEY, jetstream_error},
    wire::*,
};
use crate::{config::FleetConfig, protocol::Text};

const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
const REPLICA_CHECK_INTERVAL: Duration = Duration::from_secs(5);

pub enum FleetEvent {
    /// A heartbeat interval has passed while NATS was reachable, so a silent worker has missed a heartbeat.
    Tick,
    /// Why no worker can be reached.
    Disconnected(String),
    /// Another engine, named here, has the workers.
    LostLeadership(String),
    Joined {
        id: WorkerId,
        name: Text,
        line: ReliableChannel<ToWorker>,
    },
    /// A worker of another version.
    Refused {
        name: Text,
        reason: String,
    },
    /// A heartbeat. The answer is whether the worker still has its tasks.
    Heartbeat(WorkerId, oneshot::Sender<bool>),
    Received(WorkerId, Result<Vec<FromWorker>, String>),
}

type FleetEventHandler = Arc<dyn Fn(FleetEvent) + Send + Sync>;

pub struct FleetCoordinator {
    pub config: FleetConfig,
    tickets: mpsc::UnboundedSender<Text>,
    task: JoinHandle<()>,
}

impl FleetCoordinator {
    /// Only an engine with the same `owner` may take over from this one while its announcement lasts.
    pub fn open(config: FleetConfig, owner: String, on_event: impl Fn(FleetEvent) + Send + Sync + 'static) -> Self {
        let (tickets, wanted) = mpsc::unbounded_channel();
        let announcement = EngineAnnouncement { session: new_id(), owner };
        Self { task: tokio::spawn(run(config.clone(), announcement, wanted, Arc::new(on_event))), tickets, config }
    }

    pub fn publish_ticket(&self, agent: &Text) {
        let _ = self.tickets.send(agent.clone());
    }

    /// Tells the workers that this engine has gone.
    pub async fn close(self) {
        drop(self.tickets);
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, self.task).await;
    }
}

async fn run(
    config: FleetConfig,
    own: EngineAnnouncement,
    mut wanted: mpsc::UnboundedReceiver<Text>,
    on_event: FleetEventHandler,
) {
    let bus = loop {
        match NatsBus::connect(&config).await {
            Ok(bus) => break bus,
            Err(error) => on_event(FleetEvent::Disconnected(error.to_string())),
        }
        tokio::time::sleep(HEARTBEAT_INTERVAL).await;
        if wanted.is_closed() {
            return;
        }
    };
    let Ok(heartbeats) = bus.client.subscribe(bus.heartbeat_subject(own.session)).await else { return };
    let mut held = None;
    let announcing = async {
        loop {
            let announced = if bus.is_connected() {
                announce(&bus, &own, &mut held).await
            } else {
                Err(format!("the connection to NATS at {} is lost", config.url))
            };
            on_event(announced.unwrap_or_else(FleetEvent::Disconnected));
            tokio::time::sleep(HEARTBEAT_INTERVAL).await;
        }
    };
    let ticketing = async {
        while let Some(agent) = wanted.recv().await {
            // The id makes a second attempt harmless, if it was only the answer that went missing.
            let id = new_id().to_string();
            while !wanted.is_closed() && send_ticket(&bus, &agent, &id).await.is_err() {
                if bus.queue().await.is_err() {
                    tokio::time::sleep(HEARTBEAT_INTERVAL / 4).await;
                }
            }
        }
    };
    let replicating = async {
        loop {
            tokio::time::sleep(REPLICA_CHECK_INTERVAL).await;
            bus.wait_connected().await;
            bus.raise_replicas().await;
        }
    };
    tokio::select! {
        () = replicating => {}
        () = announcing => {}
        () = heartbeats.for_each(|heartbeat| answer_heartbeat(&bus, heartbeat, &on_event)) => {}
        () = ticketing => {}
    }
    if let Some(bucket) = held
        && bus.is_connected()
    {
        let _ = bucket.delete(ENGINE_KEY).await;
    }
}

/// `held` is the bucket, while the key in it is ours.
async fn announce(bus: &NatsBus, own: &EngineAnnouncement, held: &mut Option<kv::Store>) -> Result<FleetEvent, String> {
    let bucket = match held.clone() {
        Some(bucket) => bucket,
        None => bus.prepare().await.and(bus.bucket().await)?,
    };
    let entry = bucket.entry(ENGINE_KEY).await.inspect_err(|_| *held = None).map_err(jetstream_error)?;
    let holder = entry.as_ref().and_then(|entry| serde_json::from_slice::<EngineAnnouncement>(&entry.value).ok());
    if let Some(EngineAnnouncement { owner, .. }) = holder.filter(|holder| holder.owner != own.owner) {
        *held = None;
        return Ok(FleetEvent::LostLeadership(owner));
    }
    *held = Some(bucket.clone());
    let value = serde_json::to_vec(own).map_err(jetstream_error)?.into();
    let updated = bucket.update(ENGINE_KEY, value, entry.map_or(0, |entry| entry.revision)).await;
    updated.map(|_| FleetEvent::Tick).inspect_err(|_| *held = None).map_err(jetstream_error)
}

async fn send_ticket(bus: &NatsBus, agent: &str, id: &str) -> Result<(), async_nats::Error> {
    bus.wait_connected().await;
    bus.jetstream.send_publish(bus.ticket_subject(agent), PublishMessage::build().message_id(id)).await?.await?;
    Ok(())
}

async fn answer_heartbeat(bus: &NatsBus, message: async_nats::Message, on_event: &FleetEventHandler) {
    let (Ok(WorkerHeartbeat { id, name, version, joins }), Some(reply)) =
        (serde_json::from_slice(&message.payload), message.reply)
    else {
        return;
    };
    let ack = if version != VERSION {
        let reason = format!("it is Flightdeck {version} and the engine is {VERSION}; both must be the same");
        on_event(FleetEvent::Refused { name, reason: reason.clone() });
        HeartbeatAck::Refused(reason)
    } else if joins {
        let reported = on_event.clone();
        let line = ReliableChannel::open(bus, bus.channel_subjects(id), move |messages| {
            reported(FleetEvent::Received(id, messages))
        });
        on_event(FleetEvent::Joined { id, name, line });
        HeartbeatAck::Accepted
    } else {
        let (answer, is_member) = oneshot::channel();
        on_event(FleetEvent::Heartbeat(id, answer));
        if is_member.await == Ok(true) { HeartbeatAck::Accepted } else { HeartbeatAck::Fenced }
    };
    let _ = bus.client.publish(reply, serde_json::to_vec(&ack).unwrap_or_default().into()).await;
}
