//! Chat completions, which most self-hosted and many hosted models speak.

mod reply;

use serde_json::{Map, Value, json};

use super::{
    api::{
        Api, CallIds, Dialect, Input, NO_TEXT, PastReply, ReplyReader, RequestSettings, cached_prompt, data_url,
        items_mut, text_block, with_fields,
    },
    failure::Repair,
    reply::{Block, SIGNED_CHAT_FIELDS},
};
use crate::config::{ModelConfig, Provider};

/// Mistral's models have the same strict template wherever they are served.
const MISTRAL_FAMILIES: [&str; 6] = ["mistral", "mixtral", "ministral", "magistral", "codestral", "devstral"];
/// Stands between a result and a user message where roles must alternate.
const ACKNOWLEDGEMENT: &str = "I have the results.";

pub struct ChatCompletions;

impl Api for ChatCompletions {
    fn dialect(&self, config: &ModelConfig) -> Dialect {
        let name = config.name.to_lowercase();
        let is_routed_to = |maker| config.provider == Provider::Openrouter && name.contains(maker);
        let is_claude = is_routed_to("anthropic/");
        let is_mistral =
            config.provider == Provider::Mistral || MISTRAL_FAMILIES.iter().any(|family| name.contains(family));
        let call_ids = if is_mistral {
            CallIds::NineCharacters
        } else if is_claude {
            CallIds::Unique
        } else {
            CallIds::Any
        };
        Dialect {
            cache_marks: is_claude || is_routed_to("qwen/"),
            binds_reasoning: is_claude,
            call_ids,
            alternates_roles: is_mistral,
            needs_reasoning: matches!(config.provider, Provider::Deepseek | Provider::Moonshot),
        }
    }

    fn start(&self, settings: &RequestSettings, dialect: Dialect) -> Value {
        let mut request = json!({"model": settings.config.name, "stream": true});
        // Mistral refuses the option, and reports usage without it.
        if settings.config.provider != Provider::Mistral {
            request["stream_options"] = json!({"include_usage": true});
        }
        request = with_fields(request, json!(settings.parameters).as_object().cloned().unwrap_or_default());
        request["tools"] = settings.tools(|tool| json!({"type": "function", "function": tool})).into();
        if let Some(prompt) = settings.prompt() {
            let content = if dialect.cache_marks { cached_prompt(prompt) } else { prompt.into() };
            request["messages"] = json!([{"role": "system", "content": content}]);
        }
        request
    }

    fn input_messages(&self, input: &Input, dialect: Dialect) -> Vec<Value> {
        let mut messages = Vec::new();
        for result in &input.results {
            let mut message = json!({"role": "tool", "tool_call_id": result.id});
            message["content"] = content(&result.text, dialect);
            messages.push(message);
        }
        let images =
            input.image_parts(text_block, |image| json!({"type": "image_url", "image_url": {"url": data_url(image)}}));
        if !images.is_empty() {
            messages.push(json!({"role": "user", "content": images}));
        }
        messages.extend(input.texts.iter().map(|text| json!({"role": "user", "content": content(text, dialect)})));
        if dialect.alternates_roles { alternate_roles(messages) } else { messages }
    }

    fn reply_messages(&self, reply: PastReply, dialect: Dialect) -> Vec<Value> {
        let content = match reply.text {
            "" if reply.calls.is_empty() => Some(NO_TEXT),
            "" => None,
            text => Some(text),
        };
        let mut message = json!({"role": "assistant", "content": content});
        let mut parts = Vec::new();
        for block in reply.stored.blocks {
            if let Block::Reasoning(part) = block {
                parts.push(part);
            }
        }
        if !parts.is_empty() {
            message["content"] = parts.into_iter().chain(content.map(text_block)).collect();
        }
        if !reply.calls.is_empty() {
            let fields = reply.stored.calls.into_iter().chain(std::iter::repeat_with(Map::new));
            let calls = reply.calls.iter().zip(fields).map(|(call, fields)| {
                let encoded = json!({
                    "id": call.id, "type": "function", "function": {"name": call.tool, "arguments": call.arguments},
                });
                with_fields(encoded, fields)
            });
            message["tool_calls"] = calls.collect();
        }
        message = with_fields(message, reply.stored.message);
        if dialect.needs_reasoning {
            fill_reasoning(&mut message);
        }
        vec![message]
    }

    fn repair(&self, repair: Repair, request: &mut Value, dialect: &mut Dialect) -> bool {
        let Some(messages) = request["messages"].as_array_mut() else { return false };
        match repair {
            Repair::AlternateRoles => {
                dialect.alternates_roles = true;
                *messages = alternate_roles(std::mem::take(messages));
            }
            Repair::FillReasoning => {
                dialect.needs_reasoning = true;
                messages.iter_mut().for_each(fill_reasoning);
            }
            Repair::RemoveReasoning => {
                for message in messages.iter_mut().filter_map(Value::as_object_mut) {
                    message.retain(|field, _| !SIGNED_CHAT_FIELDS.contains(&field.as_str()));
                }
            }
            Repair::SkipSignatures => {
                for message in messages {
                    if let Some(call) = items_mut(message.get_mut("tool_calls")).next() {
                        call["extra_content"] = json!({"google": {"thought_signature": super::gemini::UNSIGNED}});
                    }
                }
            }
            Repair::DisableThinking => return false,
        }
        true
    }

    fn reader(&self) -> Box<dyn ReplyReader> {
        Box::<reply::StreamAccumulator>::default()
    }
}

/// A cache mark can only be put on a part, and not every server takes parts.
fn content(text: &str, dialect: Dialect) -> Value {
    if dialect.cache_marks { Value::Array(vec![text_block(text)]) } else { text.into() }
}

/// A reply from another model has no reasoning. One space is the least that is accepted in its place.
fn fill_reasoning(message: &mut Value) {
    if message["role"] == "assistant" && message["reasoning_content"].as_str().is_none_or(str::is_empty) {
        message["reasoning_content"] = " ".into();
    }
}

/// Joins user messages that follow each other, and puts a short reply between a result and a user message.
fn alternate_roles(messages: Vec<Value>) -> Vec<Value> {
    let mut ordered: Vec<Value> = Vec::with_capacity(messages.len());
    for mut message in messages {
        if message["role"] == "user"
            && let Some(last) = ordered.last_mut()
        {
            if last["role"] == "user" {
                last["content"] = join_content(last["content"].take(), message["content"].take());
                continue;
            } else if last["role"] == "tool" {
                ordered.push(json!({"role": "assistant", "content": ACKNOWLEDGEMENT}));
            }
        }
        ordered.push(message);
    }
    ordered
}

fn join_content(first: Value, second: Value) -> Value {
    let parts = |content: Value| match content {
        Value::Array(parts) => parts,
        text => vec![text_block(text.as_str().unwrap_or_default())],
    };
    match (first, second) {
        (Value::String(first), Value::String(second)) => (first + "\n\n" + &second).into(),
        (first, second) => parts(first).into_iter().chain(parts(second)).collect(),
    }
}
