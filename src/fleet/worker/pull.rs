//! Pulls an agent's tickets from the work queue, one whenever this worker has room.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures_util::TryStreamExt;
use tokio::sync::{mpsc, watch};

use super::session::SessionInput;
use crate::{
    config::Agent,
    fleet::{HEARTBEAT_INTERVAL, NatsBus},
    gate::tool_lists,
    mcp::McpHost,
};

/// A pull that a frozen worker left behind takes no ticket after this.
const PULL_TIMEOUT: Duration = Duration::from_secs(5);
/// No work is taken for this long after the model could not be used from here.
const MODEL_ERROR_PAUSE: Duration = Duration::from_secs(10);

pub struct TicketPuller {
    pub bus: NatsBus,
    pub host: McpHost,
    pub agent: Arc<Agent>,
    /// Its tasks at work here, and its open claims.
    pub load: watch::Sender<usize>,
    pub inputs: mpsc::UnboundedSender<SessionInput>,
}

impl TicketPuller {
    pub async fn run(self, mut model_error: watch::Receiver<Option<String>>) {
        let mut reported = None;
        loop {
            self.bus.wait_connected().await;
            let error = tokio::select! {
                Err(error) = self.pull(&mut reported) => error,
                () = self.bus.connection_changed() => continue,
                Ok(()) = model_error.changed() => {
                    tokio::time::sleep(MODEL_ERROR_PAUSE).await;
                    reported.clone_from(&model_error.borrow_and_update());
                    continue;
                }
            };
            self.report(&mut reported, Some(error));
            tokio::time::sleep(HEARTBEAT_INTERVAL).await;
        }
    }

    async fn pull(&self, reported: &mut Option<String>) -> Result<Infallible, String> {
        let consumer = self.bus.ticket_consumer(&self.agent.name).await?;
        let (capacity, mut load) = (self.agent.max_concurrency.get() as usize, self.load.subscribe());
        loop {
            let _ = load.wait_for(|load| *load < capacity).await;
            // A worker whose servers do not start must not take, and fail, the tasks that others could do.
            tool_lists(&self.host, &self.agent).await?;
            self.report(reported, None);
            let batch = consumer.batch().max_messages(1).expires(PULL_TIMEOUT).messages().await;
            let ticket = batch.map_err(|error| error.to_string())?.try_next().await;
            if let Some(ticket) = ticket.map_err(|error| format!("no ticket can be pulled ({error})"))? {
                let tools = tool_lists(&self.host, &self.agent).await?;
                self.load.send_modify(|load| *load += 1);
                let ack = ticket.split().1.into();
                let _ = self.inputs.send(SessionInput::Ticket { agent: self.agent.clone(), tools, ack });
            }
        }
    }

    fn report(&self, reported: &mut Option<String>, error: Option<String>) {
        if *reported != error {
            let is_new = std::mem::replace(reported, error.clone()).is_none();
            let _ = self.inputs.send(SessionInput::AgentError { agent: self.agent.name.clone(), error, is_new });
        }
    }
}
