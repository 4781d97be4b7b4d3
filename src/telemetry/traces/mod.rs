//! Exports a span over OTLP for each task, model request and call, as it ends.

mod otlp;
mod settings;
mod spans;

use std::collections::HashMap;

use otlp::{AttributeValue, Span, attribute, check_response, encode};
use serde_json::json;
use settings::TraceSettings;
use spans::{SpanContent, SpanDraft};

use super::{
    exporter::{ExportQueue, Exporter},
    monitor::MonitorContext,
};
use crate::{
    client::Client,
    config::{Cluster, TracesConfig},
    protocol::*,
    state::{State, Task},
};

const MAX_CONTENT_BYTES: u64 = 8 << 10;

pub struct Tracer {
    pub queue: ExportQueue<Span>,
    sample_ratio: f64,
    follows_parent: bool,
    /// Reads content, if spans are to have it.
    reader: Option<Client>,
    /// For each live task, the span of the call or the caller that started it. The state keeps only the latest to wait for it.
    pub parent_spans: HashMap<TaskId, SpanId>,
}

impl Tracer {
    pub fn open(file: Option<&TracesConfig>, cluster: &str, context: &MonitorContext) -> Option<Self> {
        let settings = TraceSettings::read(file, cluster, context);
        let settings = settings.map_err(|cause| context.notice(format!("No traces are sent: {cause}."))).ok()??;
        let TraceSettings { json, resource, batch_size, delay, sample_ratio, follows_parent, .. } = settings;
        let (queue, mut queued, exporter) = Exporter::open(settings.target, context);
        let closing = context.closing.clone();
        context.senders.spawn(async move {
            while let Some(first) = queued.recv().await {
                let mut spans = vec![first];
                let gather = async {
                    while spans.len() < batch_size
                        && let Some(span) = queued.recv().await
                    {
                        spans.push(span);
                    }
                };
                closing.run_until_cancelled(tokio::time::timeout(delay, gather)).await;
                let room = batch_size - spans.len();
                spans.extend(std::iter::from_fn(|| queued.try_recv().ok()).take(room));
                let count = spans.len() as u64;
                exporter.deliver(encode(&resource, spans, json), count, |answer| check_response(answer, json)).await;
            }
        });
        let reader = settings.content.then(|| context.client.clone());
        Some(Self { queue, sample_ratio, follows_parent, reader, parent_spans: HashMap::new() })
    }

    /// A model request that gets no reply leaves the state with the event that ends it.
    pub async fn before_event(&self, state: &State, event: &Event, cluster: &Cluster) {
        let (task, failure) = match &event.kind {
            EventKind::Interrupted { task } => (task, "interrupted"),
            EventKind::TaskEnded { task, code: Some(FailureCode::Model), .. }
            | EventKind::BlockedByOutage { task, .. } => (task, "model"),
            EventKind::TaskEnded { task, .. } => (task, "interrupted"),
            _ => return,
        };
        let task = state.tasks.get(task).filter(|task| task.awaits_model() && self.is_sampled(state, event));
        self.send(task.and_then(|task| spans::request(state, task, event.at, failure, cluster))).await;
    }

    /// `state` has the event in it.
    pub async fn after_event(&mut self, state: &State, event: &Event, cluster: &Cluster, is_new: bool) {
        let draft = match &event.kind {
            _ if !self.is_sampled(state, event) => None,
            EventKind::TaskCreated(new) => {
                self.parent_spans.extend(new.called_from.map(|caller| (new.task, caller)));
                None
            }
            EventKind::Delegated { call, child } if state.tasks[child].is_live() => {
                self.parent_spans.entry(*child).or_insert_with(|| state.calls[call].span());
                None
            }
            EventKind::TaskEnded { task, .. } => {
                let (starter, task) = (self.parent_spans.remove(task), &state.tasks[task]);
                is_new.then(|| spans::task(state, task, starter.or_else(|| parent(state, task)), cluster)).flatten()
            }
            _ if !is_new => None,
            EventKind::Replied { .. } => spans::reply(state, event, cluster),
            EventKind::CallEnded { call, .. } => spans::call(state, &state.calls[call]),
            _ => None,
        };
        self.send(draft).await;
    }

    /// As the caller says, or else by the random end of the trace id, so every process decides alike for a whole run.
    fn is_sampled(&self, state: &State, event: &Event) -> bool {
        const RANGE: u128 = 1 << 52;
        if self.follows_parent
            && let Some(sampled) = event.run.and_then(|run| state.runs.get(&run)?.caller_sampled)
        {
            return sampled;
        }
        event
            .trace
            .is_some_and(|trace| ((u128::from_be_bytes(trace.0) % RANGE) as f64) < self.sample_ratio * RANGE as f64)
    }

    async fn send(&self, draft: Option<SpanDraft>) {
        let Some(SpanDraft { mut span, content }) = draft else { return };
        if let Some(reader) = &self.reader {
            for (kind, payload) in content {
                let start =
                    reader.bytes(&payload, 0, MAX_CONTENT_BYTES).await.unwrap_or_else(|_| payload.preview().into());
                let ellipsis = if (start.len() as u64) < payload.bytes() { "…" } else { "" };
                attach(&mut span, kind, String::from_utf8_lossy(&start).into_owned() + ellipsis);
            }
        }
        self.queue.push(span);
    }
}

/// Forks, undos and reactions at the top of a run hang below its first task, so that a run is one tree.
fn parent(state: &State, task: &Task) -> Option<SpanId> {
    if task.id == task.run {
        return None;
    }
    state.tasks.get(&task.parent.unwrap_or(task.run)).map(Task::span)
}

fn attach(span: &mut Span, kind: SpanContent, text: String) {
    let parts = || json!([{"type": "text", "content": text}]);
    let (key, value) = match kind {
        SpanContent::Instructions => ("gen_ai.system_instructions", parts().to_string()),
        SpanContent::Input => ("gen_ai.input.messages", json!([{"role": "user", "parts": parts()}]).to_string()),
        SpanContent::Output(reason) => {
            let message = json!([{"role": "assistant", "parts": parts(), "finish_reason": reason}]);
            ("gen_ai.output.messages", message.to_string())
        }
        SpanContent::Arguments => ("gen_ai.tool.call.arguments", text),
        SpanContent::Result => ("gen_ai.tool.call.result", text),
        SpanContent::Error => return span.status.get_or_insert_default().message = text,
    };
    span.attributes.push(attribute(key, AttributeValue::StringValue(value)));
}
