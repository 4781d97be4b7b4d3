//! Anthropic's Messages, as Anthropic, Bedrock and Vertex serve it.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};

use super::{
    api::{
        Api, CallIds, Dialect, Input, NO_TEXT, PastCall, PastReply, ReadState, ReplyReader, RequestSettings,
        cached_prompt, count, items_mut, text_block, thinking_tokens, with_fields,
    },
    failure::{Repair, RequestFailure},
    reply::{Block, OldThought, RawReply},
};
use crate::{
    config::{Effort, ModelConfig, Provider},
    protocol::{Image, ProposedCall, json},
};

const MIN_THINKING_BUDGET: u32 = 1024;
/// Up to version 4.5, a model is given a number of tokens to think in. Later ones are given the effort.
const BUDGET_MODELS: [&str; 6] = ["claude-3", "-4-0", "-4-1", "-4-5", "-4-2025", "-4@2025"];

pub struct Anthropic;

impl Api for Anthropic {
    fn dialect(&self, _: &ModelConfig) -> Dialect {
        Dialect { cache_marks: true, binds_reasoning: true, call_ids: CallIds::Unique, ..Dialect::default() }
    }

    fn start(&self, settings: &RequestSettings, _: Dialect) -> Value {
        let (config, parameters) = (settings.config, settings.parameters);
        let max_tokens = parameters.max_tokens.map_or(config.required_max_tokens(), u32::from);
        let mut request = json!({
            "model": config.name,
            "stream": true,
            "max_tokens": max_tokens,
            "temperature": parameters.temperature,
            "top_p": parameters.top_p,
            "stop_sequences": parameters.stop,
            "system": settings.prompt().map(cached_prompt),
        });
        let tools = settings
            .tools(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters}));
        request["tools"] = tools.into();
        if config.provider == Provider::VertexAnthropic {
            // Vertex has the model in the address, and the version in the body.
            request["model"] = Value::Null;
            request["anthropic_version"] = "vertex-2023-10-16".into();
        }
        match parameters.reasoning_effort {
            None => {}
            Some(Effort::None) => request["thinking"] = json!({"type": "disabled"}),
            Some(effort) if BUDGET_MODELS.iter().any(|version| config.name.contains(version)) => {
                // Thinking counts toward `max_tokens`, so a quarter is left for the answer.
                let budget = thinking_tokens(effort).min(max_tokens / 4 * 3).max(MIN_THINKING_BUDGET);
                request["thinking"] = json!({"type": "enabled", "budget_tokens": budget});
            }
            Some(effort) => {
                request["thinking"] = json!({"type": "adaptive"});
                request["output_config"] =
                    json!({"effort": if effort == Effort::Minimal { Effort::Low } else { effort }});
            }
        }
        request
    }

    fn input_messages(&self, input: &Input, _: Dialect) -> Vec<Value> {
        let mut blocks = Vec::new();
        for result in &input.results {
            let mut block = json!({"type": "tool_result", "tool_use_id": result.id, "content": result.text});
            if result.failed {
                block["is_error"] = true.into();
            }
            blocks.push(block);
        }
        blocks.extend(input.image_parts(text_block, image_block));
        blocks.extend(input.texts.iter().map(|text| text_block(text)));
        if blocks.is_empty() { Vec::new() } else { vec![message("user", blocks)] }
    }

    fn reply_messages(&self, reply: PastReply, _: Dialect) -> Vec<Value> {
        let old = old_reasoning(&reply.stored.thoughts);
        let text = |mut block: Value, text: &str| {
            (block["type"], block["text"]) = ("text".into(), text.into());
            block
        };
        let call = |fields, call: &PastCall| {
            let mut block = json!({"type": "tool_use", "id": call.id, "name": call.tool});
            block["input"] = call.arguments_object();
            with_fields(block, fields)
        };
        vec![message("assistant", reply.blocks(old, text, call))]
    }

    fn repair(&self, repair: Repair, request: &mut Value, _: &mut Dialect) -> bool {
        match repair {
            Repair::RemoveReasoning => {}
            Repair::DisableThinking => _ = request.as_object_mut().map(|fields| fields.shift_remove("thinking")),
            _ => return false,
        }
        for message in items_mut(request.get_mut("messages")) {
            if let Some(blocks) = message["content"].as_array_mut() {
                blocks.retain(|block| !is_thinking(block));
                if blocks.is_empty() {
                    blocks.push(text_block(NO_TEXT));
                }
            }
        }
        true
    }

    fn reader(&self) -> Box<dyn ReplyReader> {
        Box::<MessageReader>::default()
    }
}

fn message(role: &str, blocks: Vec<Value>) -> Value {
    Value::from_iter([("role", Value::from(role)), ("content", blocks.into())])
}

fn image_block(image: &Image) -> Value {
    json!({"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.data}})
}

fn is_thinking(block: &Value) -> bool {
    block["type"] == "thinking" || block["type"] == "redacted_thinking"
}

/// Older journals list the texts and the signatures apart, each in order.
fn old_reasoning(thoughts: &[OldThought]) -> Vec<Value> {
    let mut texts = thoughts.iter().filter_map(|thought| match thought {
        OldThought::Text(text) => Some(text.as_str()),
        _ => None,
    });
    let mut blocks = Vec::new();
    for thought in thoughts {
        match thought {
            OldThought::Signature(signature) => {
                blocks.push(json!({"type": "thinking", "thinking": texts.next().unwrap_or(""), "signature": signature}))
            }
            OldThought::Block(block) => blocks.push(block.clone()),
            OldThought::Text(_) => {}
        }
    }
    blocks
}

#[derive(Default)]
struct MessageReader {
    answer: RawReply,
    blocks: Vec<OpenBlock>,
    usage: Map<String, Value>,
}

struct OpenBlock {
    index: usize,
    fields: Map<String, Value>,
    /// A call's `input` as it came at the block's start, and as it came in pieces after that.
    first_input: String,
    streamed_input: String,
}

/// An event, or a whole message that was not streamed.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(default, borrow)]
    r#type: Cow<'a, str>,
    #[serde(default)]
    index: usize,
    delta: Option<Delta>,
    #[serde(borrow)]
    content_block: Option<&'a RawValue>,
    content: Option<Vec<&'a RawValue>>,
    stop_reason: Option<String>,
    message: Option<Value>,
    usage: Option<Value>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Delta {
    text: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    partial_json: Option<String>,
    stop_reason: Option<String>,
}

#[derive(Deserialize)]
struct BlockInput<'a> {
    #[serde(borrow)]
    input: Option<&'a RawValue>,
}

impl ReplyReader for MessageReader {
    fn push(&mut self, data: &str, show: &mut dyn FnMut(&str)) -> Result<ReadState, RequestFailure> {
        let data = json::repair(data);
        let event: Event = serde_json::from_str(&data)?;
        RequestFailure::check_error(event.error.as_ref())?;
        // The counts at the end replace those at the start, where they are given.
        let usage = event.usage.as_ref().or(event.message.as_ref().map(|message| &message["usage"]));
        for (name, value) in usage.and_then(Value::as_object).into_iter().flatten() {
            if count(value) > 0 {
                self.usage.insert(name.clone(), value.clone());
            }
        }
        if let Some(block) = event.content_block {
            self.start_block(event.index, block, show)?;
        }
        for (index, block) in event.content.into_iter().flatten().enumerate() {
            self.start_block(index, block, show)?;
        }
        let mut reason = event.stop_reason;
        if let Some(mut delta) = event.delta {
            reason = delta.stop_reason.take();
            self.add_delta(event.index, delta, show)?;
        }
        if let Some(reason) = reason {
            self.answer.reply.cut_off = RequestFailure::check_stop_reason(&reason)?;
        }
        Ok(if matches!(&*event.r#type, "message_stop" | "message") { ReadState::Done } else { ReadState::Partial })
    }

    fn finish(self: Box<Self>) -> Result<RawReply, RequestFailure> {
        let Self { mut answer, blocks, usage } = *self;
        for OpenBlock { mut fields, first_input, streamed_input, .. } in blocks {
            if fields.get("type").is_some_and(|kind| kind == "tool_use") {
                let mut take = |name| fields.shift_remove(name).and_then(|value| value.as_str().map(str::to_owned));
                let [wire_id, tool, _, _] = ["id", "name", "type", "input"].map(|name| take(name).unwrap_or_default());
                let arguments = if streamed_input.is_empty() { first_input } else { streamed_input };
                answer.add_call_block(ProposedCall { wire_id, tool, arguments }, fields)?;
                continue;
            }
            let block = Value::Object(fields);
            if is_thinking(&block) {
                answer.stored.blocks.push(Block::Reasoning(block));
            } else if block["type"] != "text" {
                answer.stored.blocks.push(Block::Other(block));
            } else if block["text"].as_str().is_some_and(|text| !text.trim().is_empty()) {
                // A blank text block is left out, since a request that has one is refused.
                answer.add_text_block(block, "/text");
            }
        }
        let tokens = |name: &str| usage.get(name).map_or(0, count);
        let (cached, written) = (tokens("cache_read_input_tokens"), tokens("cache_creation_input_tokens"));
        let input = tokens("input_tokens").saturating_add(cached).saturating_add(written);
        answer.set_usage(input, tokens("output_tokens"), cached);
        answer.cache_written = written;
        Ok(answer)
    }
}

impl MessageReader {
    fn start_block(&mut self, index: usize, raw: &RawValue, show: &mut dyn FnMut(&str)) -> Result<(), RequestFailure> {
        let mut fields: Map<String, Value> = serde_json::from_str(raw.get())?;
        fields.retain(|_, value| !value.is_null());
        let input = serde_json::from_str::<BlockInput>(raw.get())?.input;
        match fields.get("text").and_then(Value::as_str) {
            Some(text) => self.answer.add_text(text, show)?,
            None => self.answer.grow(raw.get().len())?,
        }
        let first_input = input.map_or("", RawValue::get).to_owned();
        self.blocks.push(OpenBlock { index, fields, first_input, streamed_input: String::new() });
        Ok(())
    }

    fn add_delta(&mut self, index: usize, delta: Delta, show: &mut dyn FnMut(&str)) -> Result<(), RequestFailure> {
        if let Some(text) = &delta.text {
            self.answer.add_text(text, show)?;
        }
        let Some(block) = self.blocks.iter_mut().rfind(|block| block.index == index) else { return Ok(()) };
        if let Some(piece) = delta.partial_json {
            block.streamed_input.push_str(&piece);
            self.answer.grow(piece.len())?;
        }
        for (name, piece) in [("text", delta.text), ("thinking", delta.thinking), ("signature", delta.signature)] {
            let Some(piece) = piece else { continue };
            if name != "text" {
                self.answer.grow(piece.len())?;
            }
            match block.fields.get_mut(name) {
                Some(Value::String(text)) => text.push_str(&piece),
                _ => _ = block.fields.insert(name.into(), piece.into()),
            }
        }
        Ok(())
    }
}
