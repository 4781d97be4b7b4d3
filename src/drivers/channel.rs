//! A driver's end of its conversation with the engine.

use tokio::sync::{mpsc, oneshot};

use crate::protocol::{TaskId, driver::*};

pub type PendingRequest = (DriverRequest, oneshot::Sender<DriverInstruction>);

pub struct DriverChannel {
    pub task: TaskId,
    epoch: u64,
    sent: u64,
    engine: mpsc::UnboundedSender<PendingRequest>,
}

impl DriverChannel {
    pub fn new(task: TaskId, epoch: u64, engine: mpsc::UnboundedSender<PendingRequest>) -> Self {
        Self { task, epoch, sent: 0, engine }
    }

    /// Sent when called. The answer need not be awaited.
    pub fn report(&mut self, report: DriverReport) -> impl Future<Output = DriverInstruction> + use<> {
        self.sent += 1;
        let (responder, answer) = oneshot::channel();
        let _ =
            self.engine.send((DriverRequest { task: self.task, epoch: self.epoch, id: self.sent, report }, responder));
        async { answer.await.unwrap_or(DriverInstruction::Stop) }
    }

    /// Asks for one call, and waits for its result. `None` if the driver has been stopped.
    pub async fn call(&mut self, node: NodeCall) -> Option<NodeResult> {
        let DriverInstruction::Results(mut results) = self.report(DriverReport::Nodes(vec![node])).await else {
            return None;
        };
        results.pop()
    }

    pub async fn finish(mut self, outcome: Result<String, String>) {
        let report = match outcome {
            Ok(result) => DriverReport::Finished { result },
            Err(error) => DriverReport::Failed { error, class: None },
        };
        self.report(report).await;
    }
}
