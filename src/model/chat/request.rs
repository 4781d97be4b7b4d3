//! The body of a request, which only grows: each turn is encoded once, and sending it copies nothing.

use bytes::Bytes;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::reply::ProviderFields;
use crate::{
    config::{ModelConfig, ModelParameters},
    model::{conversation::result_text, endpoint::ModelEndpoint},
    protocol::{Image, Text, ToolSpec, Turn},
};

const END: &[u8] = b"]}";

#[derive(Clone)]
pub struct ChatBody {
    /// Complete JSON, with `messages` last. It is shared with the prefix at first, and later with a request in flight.
    body: Bytes,
    /// A `tool` message cannot hold images, and nothing may come between a step's results, so they wait for the last.
    images: Vec<(Text, Image)>,
}

#[derive(Default, Serialize)]
struct RequestMessage<'a> {
    role: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
    content: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<RequestToolCall<'a>>,
    #[serde(flatten)]
    attached: Option<&'a Map<String, Value>>,
}

#[derive(Serialize)]
struct RequestToolCall<'a> {
    id: &'a str,
    r#type: &'a str,
    function: RequestFunction<'a>,
    #[serde(flatten)]
    attached: Option<&'a Map<String, Value>>,
}

#[derive(Serialize)]
struct RequestFunction<'a> {
    name: &'a str,
    arguments: &'a str,
}

impl ChatBody {
    pub fn new(
        config: &ModelConfig,
        parameters: &ModelParameters,
        extra: Map<String, Value>,
        prompt: &str,
        tools: &[ToolSpec],
    ) -> Self {
        let own = json!({"model": config.name, "stream": true, "stream_options": {"include_usage": true}});
        let mut body = Map::new();
        for fields in [own, json!(parameters), extra.into()] {
            body.extend(fields.as_object().cloned().unwrap_or_default());
        }
        body.retain(|_, value| !value.is_null());
        if !tools.is_empty() {
            let tools = tools.iter().map(|tool| json!({"type": "function", "function": tool}));
            body.insert("tools".into(), tools.collect());
        }
        body.insert("messages".into(), json!([]));
        let mut request = Self { body: Value::from(body).to_string().into(), images: Vec::new() };
        if !prompt.is_empty() {
            request.append(&RequestMessage { role: "system", content: Some(prompt), ..RequestMessage::default() });
        }
        request
    }

    pub fn push(&mut self, turn: &Turn, endpoint: &ModelEndpoint) {
        match turn {
            Turn::User(text) => {
                self.append_images();
                self.append(&RequestMessage { role: "user", content: Some(text), ..RequestMessage::default() });
            }
            Turn::Assistant { text, extra, calls } => {
                self.append_images();
                let attached: Option<ProviderFields> = endpoint.unwrap_provider_data(extra.as_deref());
                let calls = calls.iter().enumerate().map(|(position, call)| RequestToolCall {
                    id: &call.wire_id,
                    r#type: "function",
                    function: RequestFunction { name: &call.tool, arguments: &call.arguments },
                    attached: attached.as_ref().and_then(|attached| attached.calls.get(position)),
                });
                self.append(&RequestMessage {
                    role: "assistant",
                    tool_call_id: None,
                    content: (!text.is_empty() || calls.len() == 0).then_some(text),
                    tool_calls: calls.collect(),
                    attached: attached.as_ref().map(|attached| &attached.message),
                });
            }
            Turn::Result { wire_id, tool, text, failed, images } => {
                let text = result_text(text, *failed, images, endpoint);
                self.append(&RequestMessage {
                    role: "tool",
                    tool_call_id: Some(wire_id),
                    content: Some(&text),
                    ..RequestMessage::default()
                });
                if endpoint.takes_images() {
                    self.images.extend(images.iter().map(|image| (tool.clone(), image.clone())));
                }
            }
        }
    }

    pub fn body(&mut self) -> Bytes {
        self.append_images();
        self.body.clone()
    }

    fn append_images(&mut self) {
        if self.images.is_empty() {
            return;
        }
        let parts = self.images.drain(..).flat_map(|(tool, image)| {
            let url = format!("data:{};base64,{}", image.media_type, image.data);
            [
                json!({"type": "text", "text": format!("An image from {tool}:")}),
                json!({"type": "image_url", "image_url": {"url": url}}),
            ]
        });
        let message = json!({"role": "user", "content": parts.collect::<Vec<_>>()});
        self.append(&message);
    }

    fn append(&mut self, message: &impl Serialize) {
        // This takes over the buffer, and copies only if it is still shared.
        let mut body = Vec::from(std::mem::take(&mut self.body));
        body.truncate(body.len() - END.len());
        if body.last() != Some(&b'[') {
            body.push(b',');
        }
        let message = serde_json::to_vec(message).expect("a message has only text keys");
        // Each task at work has such a buffer, so it grows by a quarter rather than doubling.
        let needed = message.len() + END.len() + 1;
        if body.capacity() - body.len() < needed {
            body.reserve_exact(needed.max(body.len() / 4));
        }
        body.extend_from_slice(&message);
        body.extend_from_slice(END);
        self.body = body.into();
    }
}
