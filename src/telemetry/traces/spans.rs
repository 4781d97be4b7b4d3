//! Tasks, model requests and calls as spans, named by OpenTelemetry's GenAI and MCP conventions.

use super::otlp::{self, AttributeValue, Span, SpanKind, attribute};
use crate::{
    config::{Cluster, ModelConfig, Provider},
    protocol::*,
    state::{Call, State, Task},
};

/// A model can ask for a tool by any name.
const MAX_NAME_BYTES: usize = 128;

/// A span, and apart from it the content that it has only on request.
pub struct SpanDraft {
    pub span: Span,
    pub content: Vec<(SpanContent, Payload)>,
}

pub enum SpanContent {
    Instructions,
    Input,
    /// With its finish reason.
    Output(&'static str),
    Arguments,
    Result,
    Error,
}

impl SpanDraft {
    fn new(state: &State, task: &Task, (operation, target): (&str, &str), id: SpanId, times: (Time, Time)) -> Self {
        let nanos = |time: Time| u64::try_from(time.0).unwrap_or(0).saturating_mul(1000);
        let span = Span {
            trace_id: state.runs[&task.run].trace.0.into(),
            span_id: id.0.into(),
            parent_span_id: task.span().0.into(),
            name: format!("{operation} {target}"),
            kind: SpanKind::Internal.into(),
            start_time_unix_nano: nanos(times.0),
            end_time_unix_nano: nanos(times.1.max(times.0)),
            status: Some(Default::default()),
            ..Span::default()
        };
        let mut draft = Self { span, content: Vec::new() };
        draft.text("gen_ai.operation.name", operation);
        draft.text("gen_ai.agent.name", &task.agent);
        let run = &state.runs[&task.run];
        draft.text("gen_ai.conversation.id", run.context.as_ref().map_or_else(|| run.id.to_string(), Text::to_string));
        draft.text("flightdeck.run", task.run);
        draft.text("flightdeck.task", task.id);
        draft
    }

    fn set(&mut self, key: &str, value: Option<AttributeValue>) {
        self.span.attributes.extend(value.map(|value| attribute(key, value)));
    }

    fn text(&mut self, key: &str, value: impl ToString) {
        self.set(key, Some(AttributeValue::StringValue(value.to_string())));
    }

    fn count(&mut self, key: &str, count: u64) {
        self.set(key, Some(AttributeValue::IntValue(count.try_into().unwrap_or(i64::MAX))));
    }

    fn fail(&mut self, kind: impl ToString, message: Option<Payload>) {
        self.span.status.get_or_insert_default().set_code(otlp::StatusCode::Error);
        self.text("error.type", kind);
        self.content.extend(message.map(|message| (SpanContent::Error, message)));
    }

    fn usage(&mut self, usage: Usage) {
        self.count("gen_ai.usage.input_tokens", usage.input);
        self.count("gen_ai.usage.output_tokens", usage.output);
        self.count("gen_ai.usage.cache_read.input_tokens", usage.cached);
        self.set("flightdeck.cost", (usage.cost > 0.0).then_some(AttributeValue::DoubleValue(usage.cost)));
    }

    fn model(&mut self, model: Option<&ModelConfig>) {
        let provider = model.map_or("flightdeck", |model| match model.provider {
            Provider::Gemini => "gcp.gemini",
            Provider::Xai => "x_ai",
            other => other.name(),
        });
        self.text("gen_ai.provider.name", provider);
        self.set("gen_ai.request.model", model.map(|model| AttributeValue::StringValue(model.name.clone())));
    }
}

fn model_of<'a>(task: &Task, cluster: &'a Cluster) -> Option<&'a ModelConfig> {
    cluster.models.get(&*task.prompt.as_ref()?.model)
}

pub fn task(state: &State, task: &Task, parent: Option<SpanId>, cluster: &Cluster) -> Option<SpanDraft> {
    let end = task.end.as_ref()?;
    let (is_flow, kind) = match task.driver {
        DriverKind::Flow => (true, SpanKind::Internal),
        DriverKind::Remote => (false, SpanKind::Client),
        DriverKind::Model | DriverKind::External | DriverKind::Undo | DriverKind::Direct => (false, SpanKind::Internal),
    };
    let operation = if is_flow { "invoke_workflow" } else { "invoke_agent" };
    let mut draft = SpanDraft::new(state, task, (operation, &task.agent), task.span(), (task.created, end.at));
    draft.span.parent_span_id = parent.map(|parent| parent.0.into()).unwrap_or_default();
    draft.span.set_kind(kind);
    draft.text("flightdeck.state", end.state);
    draft.set(
        "flightdeck.forked_from",
        task.fork.as_ref().map(|fork| AttributeValue::StringValue(fork.from.to_string())),
    );
    if is_flow {
        draft.text("gen_ai.workflow.name", &task.agent);
    } else {
        draft.model(model_of(task, cluster));
    }
    if let Some(brief) = &task.prompt {
        draft.usage(task.usage);
        draft.content.push((SpanContent::Instructions, brief.prompt.clone()));
    }
    draft.content.push((SpanContent::Input, task.description.clone()));
    match end.state {
        TaskState::Completed => {
            draft.content.extend(end.result.clone().map(|text| (SpanContent::Output("stop"), text)))
        }
        TaskState::Canceled => {}
        other => {
            let kind = end.code.map_or_else(|| other.to_string(), |code| code.to_string());
            draft.fail(kind, end.error.clone().map(Payload::Inline));
        }
    }
    Some(draft)
}

/// The model request of the task's last step; with no reply, `failure` is what became of it.
pub fn request(state: &State, task: &Task, at: Time, failure: &str, cluster: &Cluster) -> Option<SpanDraft> {
    let (step, number, model) = (task.steps.last()?, task.steps.len(), model_of(task, cluster));
    let name = model.map_or(&*task.prompt.as_ref()?.model, |model| &model.name);
    let id = SpanId::new(format_args!("{}.{number}", task.id), step.began);
    let mut draft = SpanDraft::new(state, task, ("chat", name), id, (step.began, at));
    draft.span.set_kind(SpanKind::Client);
    draft.model(model);
    draft.set("gen_ai.request.stream", Some(AttributeValue::BoolValue(true)));
    draft.count("flightdeck.step", number as u64);
    draft.count("flightdeck.retries", step.retries.len() as u64);
    if let Some(url) = model.and_then(|model| model.url().ok()) {
        draft.set("server.address", url.host_str().map(|host| AttributeValue::StringValue(host.into())));
        draft.set("server.port", url.port_or_known_default().map(|port| AttributeValue::IntValue(port.into())));
    }
    match &step.reply {
        Some(reply) => draft.usage(reply.usage),
        None => draft.fail(failure, None),
    }
    Some(draft)
}

/// The model request that a `Replied` event ends.
pub fn reply(state: &State, event: &Event, cluster: &Cluster) -> Option<SpanDraft> {
    let EventKind::Replied { task, text, calls, model, cut_off, .. } = &event.kind else { return None };
    let mut draft = request(state, &state.tasks[task], event.at, "", cluster)?;
    let reason = match (cut_off, calls.is_empty()) {
        (true, _) => "length",
        (false, true) => "stop",
        (false, false) => "tool_call",
    };
    let values = vec![otlp::AnyValue { value: Some(AttributeValue::StringValue(reason.into())) }];
    draft.set("gen_ai.response.finish_reasons", Some(AttributeValue::ArrayValue(otlp::ArrayValue { values })));
    draft.set("gen_ai.response.model", model.as_ref().map(|name| AttributeValue::StringValue(name.to_string())));
    draft.content.push((SpanContent::Output(reason), text.clone()));
    Some(draft)
}

pub fn call(state: &State, call: &Call) -> Option<SpanDraft> {
    let (task, tool, ended) = (state.tasks.get(&call.task)?, truncate(&call.tool, MAX_NAME_BYTES), call.ended?);
    match task.driver {
        // Its calls are its messages, which the task's own span already covers.
        DriverKind::Remote => return None,
        DriverKind::Model | DriverKind::Flow | DriverKind::External | DriverKind::Undo | DriverKind::Direct => {}
    }
    let mut draft = SpanDraft::new(state, task, ("execute_tool", tool), call.span(), (call.opened, ended));
    draft.text("gen_ai.tool.name", tool);
    draft.text("gen_ai.tool.type", "function");
    draft.text("gen_ai.tool.call.id", call.id);
    draft.text("flightdeck.state", call.state());
    draft.count("flightdeck.step", call.step.into());
    let waited = call.started.map(|at| at.since(call.opened).as_secs_f64());
    draft.set("flightdeck.wait_seconds", waited.map(AttributeValue::DoubleValue));
    if let Some(server) = call.server().filter(|_| call.started.is_some() || call.was_unknown) {
        draft.span.set_kind(SpanKind::Client);
        draft.text("mcp.method.name", "tools/call");
        draft.text("flightdeck.server", server);
    }
    draft.content.push((SpanContent::Arguments, call.arguments.clone()));
    let text = call.output.as_ref().map(|output| output.text.clone());
    match call.state() {
        CallState::Ok => draft.content.extend(text.map(|text| (SpanContent::Result, text))),
        CallState::Canceled => {}
        CallState::Error => draft.fail("tool_error", text),
        other => draft.fail(other, text),
    }
    Some(draft)
}
