//! Puts a reply together from its chunks, in each of the ways that servers cut one up.

use std::borrow::Cow;

use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Map, Value, value::RawValue};

use crate::{
    model::{
        ModelProgress,
        endpoint::ModelEndpoint,
        failure::{FailureClass, MAX_REPLY_BYTES, RequestFailure},
        usage::RawReply,
    },
    protocol::{ProposedCall, Usage, json},
};

const MAX_CALLS: usize = 10_000;
/// These describe the stream, not the reply, and servers refuse them in a request.
const NOT_SENT_BACK: [&str; 7] = ["index", "name", "channel", "token_id", "token_ids", "annotations", "function_call"];

/// The fields that the server added to its message and to each call, such as `reasoning_content`.
#[derive(Default, Serialize, Deserialize)]
pub struct ProviderFields {
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub message: Map<String, Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Map<String, Value>>,
}

#[derive(Default)]
pub struct StreamAccumulator {
    answer: RawReply,
    provider_fields: ProviderFields,
    /// The `index` under which each call came.
    indexes: Vec<Option<i64>>,
    highest_index: Option<i64>,
    bytes: usize,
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
}

#[derive(Default, Deserialize)]
struct CacheCounts {
    cached_tokens: Option<f64>,
    cache_write_tokens: Option<f64>,
}

impl StreamAccumulator {
    /// Takes one event's data, or a whole reply that was not streamed.
    pub fn push(
        &mut self,
        data: &str,
        progress: &mut (dyn FnMut(ModelProgress<'_>) + Send),
    ) -> Result<(), RequestFailure> {
        if data.trim() == "[DONE]" {
            self.done = true;
            return Ok(());
        }
        let joined = self.join_split_character(data);
        let data = &*json::repair(&joined);
        let chunk: ChatChunk = serde_json::from_str(data).map_err(unreadable)?;
        if let Some(error) = &chunk.error {
            return Err(RequestFailure::from_event(error));
        }
        if chunk.choices.is_none() && chunk.usage.is_none() {
            // Either a keep-alive, or an error without the usual wrapper.
            let other: Value = serde_json::from_str(data).map_err(unreadable)?;
            if other["type"] != "ping" && ["message", "msg", "detail"].iter().any(|key| other[key].is_string()) {
                return Err(RequestFailure::from_event(&other));
            }
        }
        if let Some(counts) = chunk.usage {
            self.set_usage(counts);
        }
        let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
        if let Some(error) = &choice.error {
            return Err(RequestFailure::from_event(error));
        }
        let whole = choice.delta.is_none() && choice.message.is_some();
        // A stream may end by repeating all that it has said as one message.
        if (!whole || self.bytes == 0)
            && let Some(delta) = choice.delta.or(choice.message)
        {
            self.add_delta(delta, whole, progress)?;
        }
        let reason = text_of(choice.finish_reason)?;
        if let Some(failure) = RequestFailure::from_stop_reason(&reason) {
            return Err(failure);
        }
        self.answer.reply.cut_off |= matches!(&*reason, "length" | "max_tokens" | "model_length");
        self.finished |= whole || !matches!(&*reason, "" | "null");
        Ok(())
    }

    /// Whether the server has said that the reply is all there.
    pub fn is_complete(&self) -> bool {
        self.finished || (self.done && self.bytes > 0)
    }

    pub fn is_done(&self) -> bool {
        self.done
    }

    pub fn finish(mut self, endpoint: &ModelEndpoint) -> Result<RawReply, RequestFailure> {
        if !self.is_complete() {
            return Err(RequestFailure::new(FailureClass::NotFound, "its answer is not a chat completion"));
        }
        if self.provider_fields.calls.iter().all(Map::is_empty) {
            self.provider_fields.calls.clear();
        }
        if !self.provider_fields.message.is_empty() || !self.provider_fields.calls.is_empty() {
            self.answer.reply.extra = endpoint.wrap_provider_data(&self.provider_fields);
        }
        Ok(self.answer)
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
            self.answer.reply.usage = Usage { input, output, cached, cost: 0.0 };
            self.answer.cache_written = tokens(cache.cache_write_tokens);
        }
    }

    fn add_delta(
        &mut self,
        delta: Delta,
        whole: bool,
        progress: &mut (dyn FnMut(ModelProgress<'_>) + Send),
    ) -> Result<(), RequestFailure> {
        for text in [content_of(delta.content)?, text_of(delta.refusal)?].iter().filter(|text| !text.is_empty()) {
            self.bytes += text.len();
            self.answer.reply.text.push_str(text);
            progress(ModelProgress::Text(text));
        }
        self.bytes += add_provider_fields(&mut self.provider_fields.message, delta.attached);
        for call in delta.tool_calls.into_iter().flatten() {
            self.add_to_call(call, whole)?;
        }
        if self.bytes > MAX_REPLY_BYTES { Err(RequestFailure::too_large()) } else { Ok(()) }
    }

    fn add_to_call(&mut self, delta: CallDelta, whole: bool) -> Result<(), RequestFailure> {
        let function = delta.function.unwrap_or_default();
        let (id, name, arguments) = (text_of(delta.id)?, text_of(function.name)?, text_of(function.arguments)?);
        let open = if whole { None } else { self.call_continued_by(delta.index, &id, &name, &arguments) };
        let calls = &mut self.answer.reply.calls;
        if open.is_none() {
            if id.is_empty() && name.is_empty() && arguments.is_empty() {
                return Ok(());
            } else if calls.len() == MAX_CALLS {
                return Err(RequestFailure::too_large());
            }
            calls.push(ProposedCall::default());
            self.indexes.push(delta.index);
            self.highest_index = self.highest_index.max(delta.index);
            self.provider_fields.calls.push(Map::new());
        }
        let position = open.unwrap_or(calls.len() - 1);
        let call = &mut calls[position];
        if call.wire_id.is_empty() {
            call.wire_id.push_str(&id);
            self.bytes += id.len();
        }
        if call.tool != name {
            call.tool.push_str(&name);
            self.bytes += name.len();
        }
        call.arguments.push_str(&arguments);
        self.bytes += arguments.len() + add_provider_fields(&mut self.provider_fields.calls[position], delta.attached);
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

fn unreadable(error: serde_json::Error) -> RequestFailure {
    if error.is_eof() {
        return RequestFailure::closed_early();
    }
    RequestFailure::new(FailureClass::Transient, format!("its reply is not a chat completion: {error}"))
}

/// A string's text, and any other value as it was written: some servers send `arguments` as an object.
fn text_of(value: Option<&RawValue>) -> Result<Cow<'_, str>, RequestFailure> {
    let json = value.map_or("", RawValue::get);
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(text) if text.contains('\\') => serde_json::from_str(json).map(Cow::Owned).map_err(unreadable),
        text => Ok(text.unwrap_or(json).into()),
    }
}

/// Content is text, or a list of parts.
fn content_of(value: Option<&RawValue>) -> Result<Cow<'_, str>, RequestFailure> {
    let Some(list) = value.filter(|value| value.get().starts_with('[')) else { return text_of(value) };
    let parts: Vec<Value> = serde_json::from_str(list.get()).map_err(unreadable)?;
    Ok(parts.iter().filter_map(|part| part["text"].as_str()).collect())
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
            (_, value) => {
                fields.insert(key, value);
            }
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
