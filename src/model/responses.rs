//! OpenAI's Responses, with nothing stored on the server: every request carries the whole history.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    api::{
        Api, CallIds, Dialect, Input, PastCall, PastReply, ReadState, ReplyReader, RequestSettings, count, data_url,
        with_fields, without_nulls,
    },
    failure::{Repair, RequestFailure},
    reply::{Block, RawReply},
};
use crate::{
    config::ModelConfig,
    protocol::{ProposedCall, json},
};

const MESSAGE_TEXT: &str = "/content/0/text";

pub struct Responses;

impl Api for Responses {
    fn dialect(&self, _: &ModelConfig) -> Dialect {
        Dialect { call_ids: CallIds::Unique, ..Dialect::default() }
    }

    fn history_field(&self) -> &'static str {
        "input"
    }

    fn start(&self, settings: &RequestSettings, _: Dialect) -> Value {
        let parameters = settings.parameters;
        // A model that does not reason refuses to be asked for encrypted reasoning.
        let reasons = parameters.reasoning_effort.is_some()
            || settings.extra_body.contains_key("reasoning")
            || reasons_by_default(&settings.config.name);
        let mut request = json!({
            "model": settings.config.name,
            "stream": true,
            "store": false,
            "instructions": settings.prompt(),
            "temperature": parameters.temperature,
            "top_p": parameters.top_p,
            "max_output_tokens": parameters.max_tokens,
            "reasoning": parameters.reasoning_effort.map(|effort| json!({"effort": effort})),
            "include": reasons.then_some(["reasoning.encrypted_content"]),
        });
        // In strict mode, which is the default, every optional argument becomes a required one.
        let tools = settings.tools(|tool| {
            json!({
                "type": "function", "name": tool.name, "description": tool.description,
                "parameters": tool.parameters, "strict": false,
            })
        });
        request["tools"] = tools.into();
        request
    }

    fn input_messages(&self, input: &Input, _: Dialect) -> Vec<Value> {
        let mut items = Vec::new();
        for result in &input.results {
            items.push(json!({"type": "function_call_output", "call_id": result.id, "output": result.text}));
        }
        let images = input.image_parts(
            |text| json!({"type": "input_text", "text": text}),
            |image| json!({"type": "input_image", "detail": "auto", "image_url": data_url(image)}),
        );
        if !images.is_empty() {
            items.push(json!({"role": "user", "content": images}));
        }
        items.extend(input.texts.iter().map(|text| json!({"role": "user", "content": text})));
        items
    }

    fn reply_messages(&self, reply: PastReply, _: Dialect) -> Vec<Value> {
        let reasoning = |encrypted| json!({"type": "reasoning", "encrypted_content": encrypted, "summary": []});
        let old = reply.stored.old_signatures().map(reasoning).collect();
        let text = |mut item: Value, text: &str| match item.pointer_mut(MESSAGE_TEXT) {
            Some(place) => {
                *place = text.into();
                item
            }
            None => json!({"type": "message", "role": "assistant", "content": text}),
        };
        let call = |fields, call: &PastCall| {
            let item =
                json!({"type": "function_call", "call_id": call.id, "name": call.tool, "arguments": call.arguments});
            with_fields(item, fields)
        };
        let mut items = reply.blocks(old, text, call);
        // Reasoning that has only an id would be looked up on the server, which has stored nothing.
        let is_only_an_id = |item: &Value| !item["encrypted_content"].is_string() && item["content"][0].is_null();
        if items.iter().any(|item| is_reasoning(item) && is_only_an_id(item)) {
            remove_reasoning(&mut items);
        }
        // Reasoning is refused unless the item that it led to follows it.
        while items.last().is_some_and(is_reasoning) {
            items.pop();
        }
        items
    }

    fn repair(&self, repair: Repair, request: &mut Value, _: &mut Dialect) -> bool {
        let (Repair::RemoveReasoning, Some(items)) = (repair, request["input"].as_array_mut()) else { return false };
        remove_reasoning(items);
        true
    }

    fn reader(&self) -> Box<dyn ReplyReader> {
        Box::<ResponseReader>::default()
    }
}

/// The `o` series, and GPT from 5 on.
fn reasons_by_default(model: &str) -> bool {
    let generation =
        |series| model.strip_prefix(series)?.split(|letter: char| !letter.is_ascii_digit()).next()?.parse::<u32>().ok();
    !model.contains("chat") && (generation("o").is_some() || generation("gpt-").is_some_and(|number| number >= 5))
}

fn is_reasoning(item: &Value) -> bool {
    item["type"] == "reasoning"
}

/// The other items lose their ids, since an id ties an item to the reasoning before it.
fn remove_reasoning(items: &mut Vec<Value>) {
    items.retain(|item| !is_reasoning(item));
    for item in items {
        if item["type"] == "message" && item["content"].is_array() {
            let text = parts_of(item, "text");
            *item =
                without_nulls(json!({"type": "message", "role": "assistant", "content": text, "phase": item["phase"]}));
        } else if let Some(fields) = item.as_object_mut() {
            fields.shift_remove("id");
        }
    }
}

/// Joins one field of all the parts of a message.
fn parts_of(message: &Value, field: &str) -> String {
    message["content"].as_array().into_iter().flatten().filter_map(|part| part[field].as_str()).collect()
}

#[derive(Default)]
struct ResponseReader {
    answer: RawReply,
    items: Vec<Value>,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(default, borrow)]
    r#type: Cow<'a, str>,
    delta: Option<Value>,
    item: Option<Value>,
    response: Option<Response>,
}

/// It also repeats the request's prompt and tools, which are skipped.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Response {
    status: Option<String>,
    output: Option<Vec<Value>>,
    usage: Value,
    error: Value,
    incomplete_details: Value,
}

impl ReplyReader for ResponseReader {
    fn push(&mut self, data: &str, show: &mut dyn FnMut(&str)) -> Result<ReadState, RequestFailure> {
        let data = json::repair(data);
        let event: Event = serde_json::from_str(&data)?;
        match (&*event.r#type, event.item, event.response) {
            ("response.output_text.delta", ..) => {
                self.answer.add_text(event.delta.as_ref().and_then(Value::as_str).unwrap_or_default(), show)?
            }
            ("response.output_item.done", Some(item), _) => {
                // A message's text has been counted as it came.
                let bytes = if item["type"] == "message" { 0 } else { data.len() };
                self.items.push(item);
                self.answer.grow(bytes)?;
            }
            ("response.completed" | "response.incomplete" | "response.failed", _, Some(response)) => {
                return self.end(response);
            }
            ("error", ..) => return Err(RequestFailure::from_event(&serde_json::from_str(&data)?)),
            // An error with no type, or a whole response that was not streamed.
            ("", ..) => {
                let response: Response = serde_json::from_str(&data)?;
                if response.output.is_some() || !response.error.is_null() {
                    return self.end(response);
                }
            }
            _ => {}
        }
        Ok(ReadState::Partial)
    }

    fn finish(self: Box<Self>) -> Result<RawReply, RequestFailure> {
        let Self { mut answer, items } = *self;
        let messages = || items.iter().filter(|item| item["type"] == "message");
        if messages().next().is_some() {
            // Commentary may go with calls, but it is no part of a final answer.
            let has_calls = items.iter().any(|item| item["type"] == "function_call");
            let said = messages().filter(|message| has_calls || message["phase"] != "commentary");
            answer.reply.text = said.map(|message| parts_of(message, "text")).collect::<Vec<_>>().join("\n\n");
            answer.refusal = messages().map(|message| parts_of(message, "refusal")).collect();
        } else if !answer.reply.text.trim().is_empty() {
            answer.stored.blocks.push(Block::MainText(Value::Null));
        }
        for item in items {
            match without_nulls(item) {
                Value::Object(fields) if fields.get("type").is_some_and(|kind| kind == "function_call") => {
                    add_call(&mut answer, fields)?
                }
                item if is_reasoning(&item) => answer.stored.blocks.push(Block::Reasoning(item)),
                item => answer.add_text_block(item, MESSAGE_TEXT),
            }
        }
        Ok(answer)
    }
}

impl ResponseReader {
    fn end(&mut self, response: Response) -> Result<ReadState, RequestFailure> {
        if !response.error.is_null() {
            return Err(RequestFailure::from_event(&response.error));
        }
        let reason = response.incomplete_details["reason"].as_str().or(response.status.as_deref());
        self.answer.reply.cut_off = RequestFailure::check_stop_reason(reason.unwrap_or("completed"))?;
        if let Some(output) = response.output.filter(|output| output.len() > self.items.len()) {
            self.items = output;
        }
        let (usage, cache) = (&response.usage, &response.usage["input_tokens_details"]);
        let (input, output) = (count(&usage["input_tokens"]), count(&usage["output_tokens"]));
        self.answer.set_usage(input, output, count(&cache["cached_tokens"]));
        self.answer.cache_written = count(&cache["cache_write_tokens"]);
        Ok(ReadState::Done)
    }
}

fn add_call(answer: &mut RawReply, mut fields: Map<String, Value>) -> Result<(), RequestFailure> {
    let [wire_id, tool, arguments, _] =
        ["call_id", "name", "arguments", "type"].map(|name| match fields.shift_remove(name) {
            Some(Value::String(text)) => text,
            Some(other) => other.to_string(),
            None => String::new(),
        });
    answer.add_call_block(ProposedCall { wire_id, tool, arguments }, fields)
}
