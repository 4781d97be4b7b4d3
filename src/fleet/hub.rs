//! The engine's end on NATS: it announces the engine, puts out tickets and answers the door. The engine decides.

use std::{sync::Arc, time::Duration};

use async_nats::jetstream::{kv, message::PublishMessage};
use futures_util::StreamExt;
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
};

use super::{
    BEAT, Bus, Line,
    bus::{ENGINE_KEY, refused},
    wire::*,
};
use crate::{config::FleetConfig, protocol::Text};

const CLOSING_WAIT: Duration = Duration::from_secs(1);
const REPLICA_CHECK: Duration = Duration::from_secs(5);

pub enum News {
    /// One heartbeat's time has passed with NATS in reach, so a worker's silence is its own.
    Beat,
    /// Why no worker can be reached.
    Cut(String),
    /// Another engine, named here, has the workers.
    Ousted(String),
    Joined {
        id: WorkerId,
        name: Text,
        line: Line<Order>,
    },
    /// A worker of another version.
    Refused {
        name: Text,
        reason: String,
    },
    /// A heartbeat. The answer is whether the worker still has its tasks.
    Alive(WorkerId, oneshot::Sender<bool>),
    Said(WorkerId, Result<Vec<Word>, String>),
}

type Tell = Arc<dyn Fn(News) + Send + Sync>;

pub struct Hub {
    pub config: FleetConfig,
    tickets: mpsc::UnboundedSender<Text>,
    task: JoinHandle<()>,
}

impl Hub {
    /// Only an engine with the same `owner` may take over from this one while its announcement lasts.
    pub fn open(config: FleetConfig, owner: String, tell: impl Fn(News) + Send + Sync + 'static) -> Self {
        let (tickets, wanted) = mpsc::unbounded_channel();
        let announcement = Announcement { session: new_id(), owner };
        Self { task: tokio::spawn(run(config.clone(), announcement, wanted, Arc::new(tell))), tickets, config }
    }

    pub fn put_out_ticket(&self, agent: &Text) {
        let _ = self.tickets.send(agent.clone());
    }

    /// Tells the workers that this engine has gone.
    pub async fn close(self) {
        drop(self.tickets);
        let _ = tokio::time::timeout(CLOSING_WAIT, self.task).await;
    }
}

async fn run(config: FleetConfig, own: Announcement, mut wanted: mpsc::UnboundedReceiver<Text>, tell: Tell) {
    let bus = loop {
        match Bus::connect(&config).await {
            Ok(bus) => break bus,
            Err(error) => tell(News::Cut(error.to_string())),
        }
        tokio::time::sleep(BEAT).await;
        if wanted.is_closed() {
            return;
        }
    };
    let Ok(knocks) = bus.client.subscribe(bus.door_subject(own.session)).await else { return };
    let mut held = None;
    let announcing = async {
        loop {
            let announced = match bus.is_connected() {
                true => announce(&bus, &own, &mut held).await,
                false => Err(format!("the connection to NATS at {} is lost", config.url)),
            };
            tell(announced.unwrap_or_else(News::Cut));
            tokio::time::sleep(BEAT).await;
        }
    };
    let ticketing = async {
        while let Some(agent) = wanted.recv().await {
            // The id makes a second attempt harmless, if it was only the answer that went missing.
            let id = new_id().to_string();
            while !wanted.is_closed() && put_out(&bus, &agent, &id).await.is_err() {
                if bus.queue().await.is_err() {
                    tokio::time::sleep(BEAT / 4).await;
                }
            }
        }
    };
    let replicating = async {
        loop {
            tokio::time::sleep(REPLICA_CHECK).await;
            bus.connection().await;
            bus.raise_replicas().await;
        }
    };
    tokio::select! {
        () = replicating => {}
        () = announcing => {}
        () = knocks.for_each(|knock| answer_door(&bus, knock, &tell)) => {}
        () = ticketing => {}
    }
    if let Some(bucket) = held.filter(|_| bus.is_connected()) {
        let _ = bucket.delete(ENGINE_KEY).await;
    }
}

/// `held` is the bucket, while the key in it is ours.
async fn announce(bus: &Bus, own: &Announcement, held: &mut Option<kv::Store>) -> Result<News, String> {
    let bucket = match held.clone() {
        Some(bucket) => bucket,
        None => bus.prepare().await.and(bus.bucket().await)?,
    };
    let entry = bucket.entry(ENGINE_KEY).await.inspect_err(|_| *held = None).map_err(refused)?;
    let holder = entry.as_ref().and_then(|entry| serde_json::from_slice::<Announcement>(&entry.value).ok());
    if let Some(Announcement { owner, .. }) = holder.filter(|holder| holder.owner != own.owner) {
        *held = None;
        return Ok(News::Ousted(owner));
    }
    *held = Some(bucket.clone());
    let value = serde_json::to_vec(own).map_err(refused)?.into();
    let updated = bucket.update(ENGINE_KEY, value, entry.map_or(0, |entry| entry.revision)).await;
    updated.map(|_| News::Beat).inspect_err(|_| *held = None).map_err(refused)
}

async fn put_out(bus: &Bus, agent: &str, id: &str) -> Result<(), async_nats::Error> {
    bus.connection().await;
    bus.jetstream.send_publish(bus.ticket_subject(agent), PublishMessage::build().message_id(id)).await?.await?;
    Ok(())
}

async fn answer_door(bus: &Bus, message: async_nats::Message, tell: &Tell) {
    let (Ok(Knock { id, name, version, joins }), Some(reply)) =
        (serde_json::from_slice(&message.payload), message.reply)
    else {
        return;
    };
    let receipt = if version != VERSION {
        let reason = format!("it is Flightdeck {version} and the engine is {VERSION}; both must be the same");
        tell(News::Refused { name, reason: reason.clone() });
        Receipt::Refused(reason)
    } else if joins {
        let told = tell.clone();
        let line = Line::open(bus, bus.line_subjects(id), move |words| told(News::Said(id, words)));
        tell(News::Joined { id, name, line });
        Receipt::Taken
    } else {
        let (answer, is_member) = oneshot::channel();
        tell(News::Alive(id, answer));
        if is_member.await == Ok(true) { Receipt::Taken } else { Receipt::Fenced }
    };
    let _ = bus.client.publish(reply, serde_json::to_vec(&receipt).unwrap_or_default().into()).await;
}
