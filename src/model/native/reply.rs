//! Turns the end of a genai stream into a reply or a failure. What genai leaves out is read from the last raw frame.

use std::{
    borrow::Cow,
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use genai::{
    Error,
    adapter::AdapterKind,
    chat::{ChatFrameSink, ContentPart, FrameCtx, RawFrameRef, StreamEnd, ToolCall},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    model::{
        endpoint::ModelEndpoint,
        failure::{FailureClass, MAX_REPLY_BYTES, MAX_STREAM_BYTES, RequestFailure},
        usage::RawReply,
    },
    protocol::{ProposedCall, Usage, json, json::Exact},
};

#[derive(Default, Serialize, Deserialize)]
pub struct ReasoningData {
    /// Signed, redacted or encrypted thinking, which leads the reply.
    pub thoughts: Vec<Thought>,
    /// Gemini's, for each call.
    pub signatures: Vec<Option<Vec<String>>>,
}

/// Ours, not genai's, since it is journalled.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Thought {
    Text(String),
    Signature(String),
    Block(Value),
}

pub struct StreamObserver(Mutex<Seen>);

#[derive(Default)]
struct Seen {
    bytes: usize,
    last: String,
    /// The frames so far, repaired, as they would be on the wire. Past `LARGEST_REPLY` no more are kept.
    stream: String,
    is_json_lines: bool,
    needs_repair: bool,
    /// By call id, the arguments that came as text. genai rounds long numbers when it parses them.
    streamed_arguments: HashMap<String, String>,
    /// The arguments that came as JSON within a frame, if that frame has a long number.
    whole_arguments: Vec<String>,
}

impl ChatFrameSink for StreamObserver {
    fn on_frame(&self, _: &FrameCtx, frame: RawFrameRef<'_>) {
        let mut seen = self.seen();
        seen.bytes += frame.data.len();
        if !frame.data.trim().is_empty() {
            frame.data.clone_into(&mut seen.last);
        }
        if seen.stream.len() <= MAX_REPLY_BYTES {
            let data = json::repair(frame.data);
            seen.needs_repair |= matches!(data, Cow::Owned(_));
            if seen.is_json_lines {
                seen.stream.extend([&*data, "\n"]);
            } else {
                let event = frame.event.unwrap_or("message");
                seen.stream.extend(["event: ", event, "\ndata: ", &data.replace('\n', " "), "\n\n"]);
            }
        }
        if json::has_long_number(frame.data)
            && let Ok(frame) = Exact::parse(frame.data)
        {
            collect_arguments(&frame, &mut seen.whole_arguments);
        }
    }
}

/// Gemini has a call's arguments under `args`, and Ollama under `arguments`.
fn collect_arguments(frame: &Exact, found: &mut Vec<String>) {
    match frame {
        Exact::Array(items) => items.iter().for_each(|item| collect_arguments(item, found)),
        Exact::Object(fields) => match fields.get("args").or(fields.get("arguments")) {
            Some(arguments) => found.push(arguments.to_string()),
            None => fields.values().for_each(|field| collect_arguments(field, found)),
        },
        _ => {}
    }
}

impl StreamObserver {
    pub fn new(adapter: AdapterKind) -> Self {
        Self(Mutex::new(Seen { is_json_lines: adapter == AdapterKind::Ollama, ..Seen::default() }))
    }

    pub fn needs_repair(&self) -> bool {
        self.seen().needs_repair
    }

    pub fn take_stream(&self) -> String {
        std::mem::take(&mut self.seen().stream)
    }

    /// Each chunk has all of its call's arguments so far.
    pub fn keep_arguments(&self, call: ToolCall) {
        if let Value::String(text) = call.fn_arguments {
            self.seen().streamed_arguments.insert(call.call_id, text);
        }
    }

    /// The arguments as text, with any long number as the model wrote it.
    fn written_arguments(&self, call_id: &str, parsed: &Value) -> String {
        let seen = self.seen();
        let mut written = seen.streamed_arguments.get(call_id).into_iter().chain(&seen.whole_arguments);
        let is_it =
            |text: &&String| json::has_long_number(text) && json::parse::<Value>(text).is_ok_and(|it| it == *parsed);
        written.find(is_it).cloned().unwrap_or_else(|| parsed.to_string())
    }

    pub fn check_size(&self, text: usize) -> Result<(), RequestFailure> {
        if text > MAX_REPLY_BYTES || self.seen().bytes > MAX_STREAM_BYTES {
            Err(RequestFailure::too_large())
        } else {
            Ok(())
        }
    }

    pub fn explain(&self, error: Error) -> RequestFailure {
        match error {
            Error::WebStream { error, .. } => match (error.downcast_ref(), error.downcast_ref()) {
                (Some(Error::HttpError { status, headers, body, .. }), _) => {
                    RequestFailure::from_status(status.as_u16(), headers, body)
                }
                (_, Some(error)) => RequestFailure::from_transport(error),
                _ => RequestFailure::closed_early(),
            },
            Error::ChatResponse { body, .. } => self.reported().unwrap_or_else(|| RequestFailure::from_event(&body)),
            Error::StreamParse { .. } | Error::JsonValueExt(_) => {
                self.reported().unwrap_or_else(RequestFailure::closed_early)
            }
            other => RequestFailure::new(FailureClass::Refused, other.to_string()),
        }
    }

    pub fn answer(
        &self,
        end: StreamEnd,
        adapter: AdapterKind,
        endpoint: &ModelEndpoint,
    ) -> Result<RawReply, RequestFailure> {
        let last = self.last();
        let reason = end.captured_stop_reason.as_ref();
        // For most protocols genai also ends a stream that was cut; only a whole one has a reason, or says it is done.
        if reason.is_none() && last["done"] != true && last["type"] != "message_stop" {
            return Err(self.reported().unwrap_or_else(RequestFailure::closed_early));
        }
        let detail = last["response"]["incomplete_details"]["reason"].as_str();
        if let Some(failure) = detail.or(reason.map(|reason| reason.raw())).and_then(RequestFailure::from_stop_reason) {
            return Err(failure);
        }
        let (mut answer, mut attached) = (RawReply::default(), ReasoningData::default());
        let reply = &mut answer.reply;
        reply.cut_off = reason.is_some_and(|reason| reason.is_max_tokens());
        for part in end.captured_content.into_iter().flatten() {
            match part {
                ContentPart::Text(text) => reply.text.push_str(&text),
                ContentPart::ToolCall(call) => {
                    attached.signatures.extend((adapter == AdapterKind::Gemini).then_some(call.thought_signatures));
                    let arguments = match call.fn_arguments {
                        Value::String(unparsed) => unparsed,
                        Value::Null => String::new(),
                        arguments => self.written_arguments(&call.call_id, &arguments),
                    };
                    reply.calls.push(ProposedCall { wire_id: call.call_id, tool: call.fn_name, arguments });
                }
                ContentPart::ReasoningContent(text) => attached.thoughts.push(Thought::Text(text)),
                ContentPart::ThoughtSignature(signature) => attached.thoughts.push(Thought::Signature(signature)),
                ContentPart::Custom(block) => attached.thoughts.push(Thought::Block(block.data)),
                ContentPart::Binary(_) | ContentPart::ToolResponse(_) => {}
            }
        }
        self.check_size(reply.calls.iter().map(|call| call.arguments.len()).sum())?;
        if !attached.thoughts.is_empty() {
            reply.extra = endpoint.wrap_provider_data(&attached);
        }
        let tokens = |count: Option<i32>| count.and_then(|count| u64::try_from(count).ok()).unwrap_or(0);
        let usage = end.captured_usage.unwrap_or_default();
        let cache = usage.prompt_tokens_details.unwrap_or_default();
        let (input, output) = (tokens(usage.prompt_tokens), tokens(usage.completion_tokens));
        reply.usage = Usage { input, output, cached: tokens(cache.cached_tokens), cost: 0.0 };
        answer.cache_written = tokens(cache.cache_creation_tokens);
        Ok(answer)
    }

    /// The failure that the server's last frame tells of.
    fn reported(&self) -> Option<RequestFailure> {
        let last = self.last();
        let error = [&last["error"], &last["response"]["error"]].into_iter().find(|error| !error.is_null());
        let blocked = last["promptFeedback"]["blockReason"].as_str();
        (error.map(RequestFailure::from_event)).or_else(|| {
            blocked.map(|reason| {
                RequestFailure::new(FailureClass::Refused, format!("the provider blocked the request: {reason}"))
            })
        })
    }

    fn last(&self) -> Value {
        json::parse(&self.seen().last).unwrap_or_default()
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
