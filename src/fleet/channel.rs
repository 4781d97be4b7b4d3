//! Messages between an engine and one worker: each arrives once and in order, also across a restart of NATS.
//!
//! Queued messages are sent together as one numbered request, which is repeated until it is acknowledged.

use std::time::Duration;

use async_nats::{HeaderMap, Message, jetstream::object_store::ObjectMetadata};
use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use futures_util::StreamExt;
use serde::{Serialize, de::DeserializeOwned};
use tokio::{io::AsyncReadExt, sync::mpsc, task::JoinSet};

use super::{NatsBus, bus::jetstream_error, wire::new_id};

const SEQUENCE_HEADER: &str = "Flightdeck-Number";
/// Names the object that stands in for the payload.
const OBJECT_HEADER: &str = "Flightdeck-Object";
const HEADER_BYTES: usize = 256;
/// No more is added to a batch of this size.
const MAX_BATCH_BYTES: usize = 256 << 10;
const ACK: &[u8] = b"taken";
const MAX_RETRY_DELAY: Duration = Duration::from_millis(250);
const RETRY_BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(1)).with_max_delay(MAX_RETRY_DELAY);

/// Dropping it closes both directions.
pub struct ReliableChannel<T> {
    outbox: mpsc::UnboundedSender<T>,
    sending: JoinSet<()>,
    _receiving: JoinSet<()>,
}

impl<T: Serialize + Send + 'static> ReliableChannel<T> {
    /// `deliver` gets an error for a batch that cannot be read, after which the channel is unusable.
    pub(super) fn open<U: DeserializeOwned + Send + 'static>(
        bus: &NatsBus,
        [own, other]: [String; 2],
        deliver: impl Fn(Result<Vec<U>, String>) + Send + 'static,
    ) -> Self {
        let (outbox, queued) = mpsc::unbounded_channel();
        let (mut sending, mut receiving) = (JoinSet::new(), JoinSet::new());
        receiving.spawn(receive(bus.clone(), own, deliver));
        sending.spawn(send(bus.clone(), other, queued));
        Self { outbox, sending, _receiving: receiving }
    }

    pub fn send(&self, message: T) {
        let _ = self.outbox.send(message);
    }

    /// A sender for later use, which does not keep the channel open.
    pub fn weak_sender(&self) -> impl Fn(T) + use<T> {
        let outbox = self.outbox.downgrade();
        move |message| _ = outbox.upgrade().map(|outbox| outbox.send(message))
    }

    /// Waits until the other end has all that was sent.
    pub(super) async fn close(mut self) {
        drop(self.outbox);
        self.sending.join_next().await;
    }
}

async fn send<T: Serialize>(bus: NatsBus, subject: String, mut queued: mpsc::UnboundedReceiver<T>) {
    let mut number = 0u64;
    while let Some(first) = queued.recv().await {
        let (mut batch, mut next) = (Vec::new(), Some(first));
        while let Some(message) = next {
            serde_json::to_writer(&mut batch, &message).expect("the wire's types are all JSON");
            batch.push(b'\n');
            next = if batch.len() < MAX_BATCH_BYTES { queued.try_recv().ok() } else { None };
        }
        let (batch, room) = (Bytes::from(batch), max_payload(&bus));
        number += 1;
        if !send_batch(&bus, &subject, number, &batch).await {
            // The store is full or forbidden, and everything else on this channel waits behind the batch.
            for piece in batch.chunks(room) {
                number += 1;
                while !send_batch(&bus, &subject, number, &batch.slice_ref(piece)).await {}
            }
        }
    }
}

fn max_payload(bus: &NatsBus) -> usize {
    bus.client.max_payload().saturating_sub(HEADER_BYTES).max(1)
}

/// False if it is too large for a message, and cannot be stored.
async fn send_batch(bus: &NatsBus, subject: &str, number: u64, batch: &Bytes) -> bool {
    let mut object: Option<String> = None;
    let mut delays = RETRY_BACKOFF.without_max_times().build();
    loop {
        bus.wait_connected().await;
        if object.is_none() && batch.len() > max_payload(bus) {
            match upload(bus, batch).await {
                Ok(name) => object = Some(name),
                Err(error) => {
                    tracing::warn!(error, "a large message cannot be stored, and goes in pieces");
                    return false;
                }
            }
        }
        let mut headers = HeaderMap::new();
        headers.insert(SEQUENCE_HEADER, number.to_string());
        let mut payload = batch.clone();
        if let Some(name) = &object {
            headers.insert(OBJECT_HEADER, name.as_str());
            payload = Bytes::new();
        }
        let answer = tokio::select! {
            answer = bus.client.request_with_headers(subject.to_owned(), headers, payload) => answer,
            () = bus.connection_changed() => continue,
        };
        match answer {
            Ok(answer) if answer.payload == ACK => return true,
            Ok(_) => object = None,
            Err(error) => tracing::debug!(subject, number, %error, "a batch is sent again"),
        }
        tokio::time::sleep(delays.next().unwrap_or(MAX_RETRY_DELAY)).await;
    }
}

async fn receive<U: DeserializeOwned>(bus: NatsBus, subject: String, deliver: impl Fn(Result<Vec<U>, String>)) {
    let mut messages = match bus.client.subscribe(subject).await {
        Ok(messages) => messages,
        Err(error) => return deliver(Err(error.to_string())),
    };
    let (mut last, mut lines) = (0, Vec::new());
    while let Some(message) = messages.next().await {
        let number = header(&message, SEQUENCE_HEADER).and_then(|number| number.parse().ok()).unwrap_or(0u64);
        let batch = match header(&message, OBJECT_HEADER) {
            _ if number <= last => Ok(None),
            Some(name) => download(&bus, name).await.map(Some),
            None => Ok(Some(message.payload.clone())),
        };
        if let Some(reply) = message.reply {
            let _ = bus.client.publish(reply, if batch.is_ok() { ACK.into() } else { Bytes::new() }).await;
        }
        match batch {
            Ok(Some(batch)) => {
                last = number;
                lines.extend_from_slice(&batch);
                if lines.ends_with(b"\n") {
                    let lines = std::mem::take(&mut lines);
                    let read = serde_json::Deserializer::from_slice(&lines).into_iter().collect::<Result<_, _>>();
                    deliver(read.map_err(|error| format!("a message cannot be read ({error})")));
                }
            }
            Ok(None) => {}
            Err(error) => tracing::warn!(error, "a large message is asked for again"),
        }
    }
}

fn header<'a>(message: &'a Message, name: &str) -> Option<&'a str> {
    Some(message.headers.as_ref()?.get(name)?.as_str())
}

async fn upload(bus: &NatsBus, mut batch: &[u8]) -> Result<String, String> {
    let name = new_id().to_string();
    let chunk_size = Some(max_payload(bus).min(1 << 20));
    let metadata = ObjectMetadata { name: name.clone(), chunk_size, ..Default::default() };
    bus.object_store().await?.put(metadata, &mut batch).await.map_err(jetstream_error)?;
    Ok(name)
}

async fn download(bus: &NatsBus, name: &str) -> Result<Bytes, String> {
    let read = async {
        let store = bus.object_store().await?;
        let mut object = store.get(name).await.map_err(|error| error.to_string())?;
        let mut batch = Vec::new();
        object.read_to_end(&mut batch).await.map_err(|error| error.to_string())?;
        // One that stays behind expires.
        let _ = store.delete(name).await;
        Ok(batch.into())
    };
    tokio::select! {
        batch = read => batch,
        () = bus.connection_changed() => Err("the connection to NATS was cut".into()),
    }
}
