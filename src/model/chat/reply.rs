//! Puts a reply together from its chunks, in each of the ways that servers cut one up.

use std::borrow::Cow;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value, value::RawValue};

use crate::{
    model::{
        api::{ReadState, ReplyReader, without_nulls},
        failure::RequestFailure,
        reply::{Block, RawReply},
    },
    protocol::{ProposedCall, json},
};

/// These describe the stream, not the reply, and servers refuse them in a request.
const NOT_SENT_BACK: [&str; 7] = ["index", "name", "channel", "token_id", "token_ids", "annotations", "function_call"];

#[derive(Default)]
pub struct StreamAccumulator {
    answer: RawReply,
    /// The `index` under which each call came.
    indexes: Vec<Option<i64>>,
    highest_index: Option<i64>,
    finished: bool,
    done: bool,
    /// The high surrogate that the last chunk's text ended with.
    split_character: Option<u16>,
}

#[derive(Deserialize)]
struct ChatChunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<TokenCounts>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    message: Option<Delta<'a>>,
    finish_reason: Option<&'a RawValue>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    #[serde(rename = "role")]
    _role: Option<IgnoredAny>,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    refusal: Option<&'a RawValue>,
    tool_calls: Option<Vec<CallDelta<'a>>>,
    #[serde(flatten)]
    attached: Map<String, Value>,
}

#[derive(Deserialize)]
struct CallDelta<'a> {
    index: Option<i64>,
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    #[serde(rename = "type")]
    _type: Option<IgnoredAny>,
    function: Option<FunctionDelta<'a>>,
    #[serde(flatten)]
    attached: Map<String, Value>,
}

#[derive(Default, Deserialize)]
struct FunctionDelta<'a> {
    #[serde(borrow)]
    name: Option<&'a RawValue>,
    arguments: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct TokenCounts {
    prompt_tokens: Option<f64>,
    completion_tokens: Option<f64>,
    total_tokens: Option<f64>,
    prompt_tokens_details: Option<CacheCounts>,
    prompt_cache_hit_tokens: Option<f64>,
    /// These three are OpenRouter's.
    cost: Option<Value>,
    cost_details: Option<Value>,
    is_byok: Option<bool>,
}

#[derive(Default, Deserialize)]
struct CacheCounts {
    cached_tokens: Option<f64>,
    cache_write_tokens: Option<f64>,
}

impl ReplyReader for StreamAccumulator {
    fn push(&mut self, data: &str, show: &mut dyn FnMut(&str)) -> Result<ReadState, RequestFailure> {
        if data.trim() == "[DONE]" {
            self.done = true;
        } else {
            self.add_chunk(data, show)?;
        }
        if self.done && (self.finished || self.answer.bytes > 0) {
            return Ok(ReadState::Done);
        }
        Ok(if self.finished { ReadState::Complete } else { ReadState::Partial })
    }

    fn finish(self: Box<Self>) -> Result<RawReply, RequestFailure> {
        let mut answer = self.answer;
        if answer.stored.calls.iter().all(Map::is_empty) {
            answer.stored.calls.clear();
        }
        Ok(answer)
    }
}

impl StreamAccumulator {
    fn add_chunk(&mut self, data: &str, show: &mut dyn FnMut(&str)) -> Result<(), RequestFailure> {
        let joined = self.join_split_character(data);
        let data = &*json::repair(&joined);
        let chunk: ChatChunk = serde_json::from_str(data)?;
        RequestFailure::check_error(chunk.error.as_ref())?;
        if chunk.choices.is_none() && chunk.usage.is_none() {
            // Either a keep-alive, or an error without the usual wrapper.
            let other: Value = serde_json::from_str(data)?;
            if other["type"] != "ping" && ["message", "msg", "detail"].iter().any(|key| other[key].is_string()) {
                return Err(RequestFailure::from_event(&other));
            }
        }
        if let Some(counts) = chunk.usage {
            self.set_usage(counts);
        }
        let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
        RequestFailure::check_error(choice.error.as_ref())?;
        let whole = choice.delta.is_none() && choice.message.is_some();
        // A stream may end by repeating all that it has said as one message.
        if (!whole || self.answer.bytes == 0)
            && let Some(delta) = choice.delta.or(choice.message)
        {
            self.add_delta(delta, whole, show)?;
        }
        let reason = text_of(choice.finish_reason)?;
        let has_reason = !matches!(&*reason, "" | "null");
        if has_reason {
            self.answer.reply.cut_off |= RequestFailure::check_stop_reason(&reason)?;
        }
        self.finished |= whole || has_reason;
        Ok(())
    }

    /// A server that counts in UTF-16 may cut an emoji between two chunks. The first half has become U+FFFD by now,
    /// so that is taken back, and the half is put before the second.
    fn join_split_character<'a>(&mut self, data: &'a str) -> Cow<'a, str> {
        let (mut joined, mut earlier) = (Cow::Borrowed(data), self.split_character.take());
        for (position, unit) in json::lone_surrogates(data.as_bytes()) {
            if json::HIGH_SURROGATES.contains(&unit) {
                self.split_character = data[position.end..].starts_with('"').then_some(unit);
            } else if data[..position.start].ends_with('"')
                && let Some(high) = earlier.take()
            {
                let reply = &mut self.answer.reply;
                let text = reply.calls.last_mut().map_or(&mut reply.text, |call| &mut call.arguments);
                if text.ends_with(char::REPLACEMENT_CHARACTER) {
                    text.pop();
                    joined.to_mut().insert_str(position.start, &format!("\\u{high:04x}"));
                }
            }
        }
        joined
    }

    fn set_usage(&mut self, counts: TokenCounts) {
        let tokens = |count: Option<f64>| count.unwrap_or_default() as u64;
        let cache = counts.prompt_tokens_details.unwrap_or_default();
        let input = tokens(counts.prompt_tokens);
        // Some leave reasoning out of the completion's count, but not out of the total.
        let rest = tokens(counts.prompt_tokens.and(counts.total_tokens)).saturating_sub(input);
        let output = tokens(counts.completion_tokens).max(rest);
        if input > 0 || output > 0 {
            let cached = tokens(cache.cached_tokens.or(counts.prompt_cache_hit_tokens));
            self.answer.set_usage(input, output, cached);
            self.answer.cache_written = tokens(cache.cache_write_tokens);
        }
        if let Some(cost) = counts.cost.as_ref().and_then(Value::as_f64) {
            // With the user's own key, `cost` is only OpenRouter's fee.
            let upstream = counts.cost_details.as_ref().and_then(|details| details["upstream_inference_cost"].as_f64());
            let total = cost + if counts.is_byok == Some(true) { upstream.unwrap_or(0.0) } else { 0.0 };
            self.answer.reported_cost = (total >= 0.0).then_some(total);
        }
    }

    fn add_delta(&mut self, delta: Delta, whole: bool, show: &mut dyn FnMut(&str)) -> Result<(), RequestFailure> {
        self.add_content(delta.content, show)?;
        let refusal = text_of(delta.refusal)?;
        self.answer.refusal.push_str(&refusal);
        let attached = add_provider_fields(&mut self.answer.stored.message, delta.attached);
        for call in delta.tool_calls.into_iter().flatten() {
            self.add_to_call(call, whole)?;
        }
        self.answer.grow(refusal.len() + attached)
    }

    /// Content is text, or a list of parts.
    fn add_content(&mut self, content: Option<&RawValue>, show: &mut dyn FnMut(&str)) -> Result<(), RequestFailure> {
        let Some(list) = content.filter(|content| content.get().starts_with('[')) else {
            return self.answer.add_text(&text_of(content)?, show);
        };
        for part in serde_json::from_str::<Vec<Value>>(list.get())? {
            if part["thinking"].is_array() {
                self.answer.grow(part["thinking"].to_string().len())?;
                add_thinking(&mut self.answer.stored.blocks, part);
            } else {
                self.answer.add_text(part["text"].as_str().unwrap_or_default(), show)?;
            }
        }
        Ok(())
    }

    fn add_to_call(&mut self, delta: CallDelta, whole: bool) -> Result<(), RequestFailure> {
        let function = delta.function.unwrap_or_default();
        let (id, name, arguments) = (text_of(delta.id)?, text_of(function.name)?, text_of(function.arguments)?);
        let open = if whole { None } else { self.call_continued_by(delta.index, &id, &name, &arguments) };
        if open.is_none() {
            if id.is_empty() && name.is_empty() && arguments.is_empty() {
                return Ok(());
            }
            self.answer.add_call(ProposedCall::default())?;
            self.indexes.push(delta.index);
            self.highest_index = self.highest_index.max(delta.index);
            self.answer.stored.calls.push(Map::new());
        }
        let position = open.unwrap_or(self.answer.reply.calls.len() - 1);
        let call = &mut self.answer.reply.calls[position];
        if call.wire_id.is_empty() {
            call.wire_id.push_str(&id);
            self.answer.bytes += id.len();
        }
        if call.tool != name {
            call.tool.push_str(&name);
            self.answer.bytes += name.len();
        }
        call.arguments.push_str(&arguments);
        self.answer.bytes +=
            arguments.len() + add_provider_fields(&mut self.answer.stored.calls[position], delta.attached);
        Ok(())
    }

    /// Finds the call that a chunk continues. No single field says which: servers leave out `index`, give all calls
    /// the same one, and repeat or renew ids and names.
    fn call_continued_by(&self, index: Option<i64>, id: &str, name: &str, arguments: &str) -> Option<usize> {
        let calls = &self.answer.reply.calls;
        // A reply may have thousands of calls, so the usual pieces search none of them.
        let searched = if index > self.highest_index { 0 } else { calls.len() };
        let mut alike = (0..searched).rev().filter(|position| index.is_none() || self.indexes[*position] == index);
        let with_id = if id.is_empty() { None } else { alike.clone().find(|position| calls[*position].wire_id == id) };
        let Some(position) = with_id.or_else(|| alike.next()) else {
            let last = calls.len().checked_sub(1)?;
            return (id.is_empty() && name.is_empty() && self.indexes[last].is_none()).then_some(last);
        };
        let open = &calls[position];
        let has_its_arguments =
            || open.arguments.trim_end().ends_with('}') && serde_json::from_str::<IgnoredAny>(&open.arguments).is_ok();
        let other_id = !id.is_empty() && !open.wire_id.is_empty() && open.wire_id != id;
        let starts_over = open.tool != name || arguments.trim_start().starts_with('{');
        let another = !name.is_empty() && !open.tool.is_empty() && (other_id || (starts_over && has_its_arguments()));
        (!another).then_some(position)
    }
}

/// A string's text, and any other value as it was written: some servers send `arguments` as an object.
fn text_of(value: Option<&RawValue>) -> Result<Cow<'_, str>, RequestFailure> {
    let json = value.map_or("", RawValue::get);
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(text) if text.contains('\\') => serde_json::from_str(json).map(Cow::Owned).map_err(RequestFailure::from),
        text => Ok(text.unwrap_or(json).into()),
    }
}

/// Mistral streams its reasoning as `thinking` parts, each with a list of texts.
fn add_thinking(blocks: &mut Vec<Block>, mut part: Value) {
    let texts = |part: &Value| -> String {
        part["thinking"].as_array().into_iter().flatten().filter_map(|text| text["text"].as_str()).collect()
    };
    let piece = texts(&part);
    if let Some(Block::Reasoning(open)) = blocks.last_mut()
        && open["signature"].is_null()
        && let Some(Value::String(text)) = open.pointer_mut("/thinking/0/text")
    {
        text.push_str(&piece);
        if part["signature"].is_string() {
            open["signature"] = part["signature"].take();
        }
    } else {
        let block = serde_json::json!({
            "type": "thinking", "thinking": [{"type": "text", "text": piece}], "signature": part["signature"],
        });
        blocks.push(Block::Reasoning(without_nulls(block)));
    }
}

/// Adds a chunk's share of attached fields, and returns about how many bytes that is.
fn add_provider_fields(fields: &mut Map<String, Value>, mut more: Map<String, Value>) -> usize {
    more.retain(|key, value| !NOT_SENT_BACK.contains(&key.as_str()) && !value.is_null());
    let bytes = more.values().map(|value| value.as_str().map_or_else(|| value.to_string().len(), str::len)).sum();
    merge_fields(fields, more);
    bytes
}

fn merge_fields(fields: &mut Map<String, Value>, more: Map<String, Value>) {
    for (key, value) in more {
        let is_prose = ["reasoning", "thinking", "text", "summary", "content"].iter().any(|word| key.contains(word));
        match (fields.get_mut(&key), value) {
            (Some(_), Value::Null) => {}
            // Labels such as `type` come again with every piece.
            (Some(Value::String(text)), Value::String(piece)) if is_prose || *text != piece => text.push_str(&piece),
            (Some(Value::Object(inner)), Value::Object(piece)) => merge_fields(inner, piece),
            (Some(Value::Array(items)), Value::Array(pieces)) => {
                for piece in pieces {
                    merge_item(items, piece);
                }
            }
            (_, value) => _ = fields.insert(key, value),
        }
    }
}

/// The pieces of one item of `reasoning_details` share its `index`, `type` and `id`.
fn merge_item(items: &mut Vec<Value>, piece: Value) {
    let continues = |last: &&mut Value| {
        piece["index"].is_number()
            && piece["data"].is_null()
            && ["index", "type", "id"].iter().all(|key| last[key] == piece[key])
    };
    match (items.last_mut().filter(continues), piece) {
        (Some(Value::Object(last)), Value::Object(piece)) => merge_fields(last, piece),
        (_, piece) => items.push(piece),
    }
}
