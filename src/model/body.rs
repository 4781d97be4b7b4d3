//! The body of a request, which only grows: each turn is encoded once, and sending it copies nothing.

use std::collections::{HashSet, VecDeque};

use bytes::Bytes;
use serde_json::{Map, Value, json};

use super::{
    api::{self, Api, CallIds, CallResult, Dialect, Input, NO_TEXT, PastCall, PastReply, RequestSettings},
    endpoint::ModelEndpoint,
    failure::Repair,
    reply::StoredReply,
};
use crate::protocol::{Image, Text, Turn, TurnCall};

/// Closes the history, and then the request.
const END: &[u8] = b"]}";
/// How a message ends if its last field is a list of blocks.
const LAST_BLOCK_END: &[u8] = b"}]}";
const CACHE_MARK: &[u8] = br#","cache_control":{"type":"ephemeral"}"#;
/// One mark stores this request. The other finds the one before, which a wide step puts beyond the cache's look-back.
const MOVING_MARKS: usize = 2;
const MAX_ID_BYTES: usize = 64;
const USUAL_MESSAGE_BYTES: usize = 4096;
/// `extra_body` adds to these groups of settings, and replaces any other field.
const MERGED_FIELDS: [&str; 2] = ["options", "generationConfig"];

#[derive(Clone)]
pub struct RequestBody {
    pub api: &'static dyn Api,
    dialect: Dialect,
    /// Complete JSON, with the history last. It is shared with the prefix at first, and later with a request in flight.
    json: Bytes,
    /// What has come since the last reply. It is written as a whole, since most protocols group it.
    input: Input,
    /// The length and the hash from before `input` was written, if it has been.
    before_input: Option<(usize, blake3::Hash)>,
    /// Of the prompt, the tools and the messages. It is kept up only if the dialect binds reasoning.
    hash: blake3::Hash,
    /// Where the cache marks in the history start.
    marks: VecDeque<usize>,
    used_ids: HashSet<Text>,
    /// The calls that have no result yet: the id that was sent, and the provider's own.
    open_calls: VecDeque<(Text, Option<Text>)>,
}

impl RequestBody {
    pub fn new(settings: &RequestSettings) -> Self {
        let api = api::for_format(settings.config.provider.api_format());
        let dialect = api.dialect(settings.config);
        let mut fields = match api.start(settings, dialect) {
            Value::Object(fields) => fields,
            _ => Map::new(),
        };
        for (name, value) in settings.extra_body {
            match (fields.get_mut(name), value) {
                (Some(Value::Object(ours)), Value::Object(more)) if MERGED_FIELDS.contains(&name.as_str()) => {
                    ours.extend(more.clone());
                    ours.retain(|_, value| !value.is_null());
                }
                _ => _ = fields.insert(name.clone(), value.clone()),
            }
        }
        fields.retain(|_, value| !value.is_null());
        let history = fields.shift_remove(api.history_field()).unwrap_or_else(|| json!([]));
        fields.insert(api.history_field().into(), history);
        let bound = if dialect.binds_reasoning { json!([settings.prompt, settings.tools]) } else { Value::Null };
        Self {
            api,
            dialect,
            json: Value::from(fields).to_string().into(),
            input: Input::default(),
            before_input: None,
            hash: blake3::hash(bound.to_string().as_bytes()),
            marks: VecDeque::new(),
            used_ids: HashSet::new(),
            open_calls: VecDeque::new(),
        }
    }

    pub fn push(&mut self, turn: &Turn, endpoint: &ModelEndpoint) {
        match turn {
            Turn::User(text) => {
                self.unwrite_input();
                self.input.texts.push(if text.trim().is_empty() { NO_TEXT.into() } else { text.clone() });
            }
            Turn::Assistant { text, extra, calls } => {
                self.write_input();
                (self.input, self.before_input) = (Input::default(), None);
                self.push_reply(text, calls, endpoint.unwrap_provider_data(extra.as_deref()).unwrap_or_default());
            }
            Turn::Result { wire_id, tool, text, failed, images } => {
                self.unwrite_input();
                let (id, provider_id) = self.open_calls.pop_front().unwrap_or_else(|| (wire_id.clone(), None));
                let text = result_text(text, *failed, images, endpoint);
                self.input.results.push(CallResult { id, provider_id, tool: tool.clone(), text, failed: *failed });
                if endpoint.config.takes_images() {
                    let captioned = |image: &Image| (format!("An image from {tool}:"), image.clone());
                    self.input.images.extend(images.iter().map(captioned));
                }
            }
        }
    }

    /// The request as it is sent.
    pub fn bytes(&mut self) -> Bytes {
        self.write_input();
        self.json.clone()
    }

    /// Identifies what the next reply follows, if its reasoning will be bound to that.
    pub fn prefix_id(&self) -> Option<String> {
        self.dialect.binds_reasoning.then(|| self.hash.to_hex()[..16].to_owned())
    }

    /// Rewrites the whole request after the server has refused it. False if there is no such repair.
    pub fn repair(&mut self, repair: Repair) -> bool {
        self.unwrite_input();
        self.keep_marks(0);
        let Ok(mut request) = serde_json::from_slice::<Value>(&self.json) else { return false };
        let is_repaired = self.api.repair(repair, &mut request, &mut self.dialect);
        if is_repaired {
            self.json = request.to_string().into();
        }
        is_repaired
    }

    fn push_reply(&mut self, text: &str, calls: &[TurnCall], mut stored: StoredReply) {
        if stored.prefix.is_some() && stored.prefix != self.prefix_id() {
            stored.remove_reasoning();
        }
        let mut past_calls = Vec::with_capacity(calls.len());
        for call in calls {
            past_calls.push(PastCall { id: self.id_for(&call.wire_id), tool: &call.tool, arguments: &call.arguments });
        }
        let mut provider_ids = stored.provider_call_ids().into_iter();
        self.open_calls = past_calls.iter().map(|call| (call.id.clone(), provider_ids.next().flatten())).collect();
        let text = std::mem::take(&mut stored.inline_reasoning) + text;
        for message in self.api.reply_messages(PastReply { text: &text, calls: past_calls, stored }, self.dialect) {
            self.append(&message);
        }
    }

    /// Another provider's ids may have odd characters, or be the same in every step.
    fn id_for(&mut self, wire_id: &Text) -> Text {
        let is_plain = |also: &[u8]| wire_id.bytes().all(|byte| byte.is_ascii_alphanumeric() || also.contains(&byte));
        let is_valid = match self.dialect.call_ids {
            CallIds::Any => return wire_id.clone(),
            CallIds::Unique => is_plain(b"_-") && (1..=MAX_ID_BYTES).contains(&wire_id.len()),
            CallIds::NineCharacters => is_plain(b"") && wire_id.len() == 9,
        };
        let mut number = self.used_ids.len();
        let mut id = if is_valid { wire_id.clone() } else { format!("c{number:08}").into() };
        while !self.used_ids.insert(id.clone()) {
            number += 1;
            id = format!("c{number:08}").into();
        }
        id
    }

    fn write_input(&mut self) {
        if self.before_input.is_some() {
            return;
        }
        self.keep_marks(MOVING_MARKS - 1);
        self.before_input = Some((self.json.len(), self.hash));
        let messages = self.api.input_messages(&self.input, self.dialect);
        for message in &messages {
            self.append(message);
        }
        let at = self.json.len().saturating_sub(END.len() + LAST_BLOCK_END.len());
        if self.dialect.cache_marks && !messages.is_empty() && self.json[at..].starts_with(LAST_BLOCK_END) {
            self.edit(CACHE_MARK.len(), |json| drop(json.splice(at..at, CACHE_MARK.iter().copied())));
            self.marks.push_back(at);
        }
    }

    /// Takes the input back out of the JSON, so that more can join it.
    fn unwrite_input(&mut self) {
        let Some((length, hash)) = self.before_input.take() else { return };
        self.edit(0, |json| json.truncate(length - END.len()));
        self.marks.retain(|at| *at < length - END.len());
        self.hash = hash;
    }

    /// Removes all but the newest cache marks. They are near the end, so little has to move.
    fn keep_marks(&mut self, count: usize) {
        while self.marks.len() > count
            && let Some(at) = self.marks.pop_front()
        {
            self.edit(0, |json| drop(json.drain(at..at + CACHE_MARK.len())));
            for later in &mut self.marks {
                *later -= CACHE_MARK.len();
            }
        }
    }

    fn append(&mut self, message: &Value) {
        let mut encoded = Vec::with_capacity(USUAL_MESSAGE_BYTES);
        serde_json::to_writer(&mut encoded, message).expect("a JSON value has only text keys");
        if self.dialect.binds_reasoning {
            self.hash = blake3::Hasher::new().update(self.hash.as_bytes()).update(&encoded).finalize();
        }
        self.edit(encoded.len() + 1, |json| {
            if json.last() != Some(&b'[') {
                json.push(b',');
            }
            json.extend_from_slice(&encoded);
        });
    }

    /// Runs `change` on the JSON without its end, with room for `growth` more bytes.
    fn edit(&mut self, growth: usize, change: impl FnOnce(&mut Vec<u8>)) {
        // This takes over the buffer, and copies only if it is still shared.
        let mut json = Vec::from(std::mem::take(&mut self.json));
        // Each task at work has such a buffer, so it grows by a quarter rather than doubling.
        if json.capacity() - json.len() < growth {
            json.reserve_exact(growth.max(json.len() / 4));
        }
        json.truncate(json.len() - END.len());
        change(&mut json);
        json.extend_from_slice(END);
        self.json = json.into();
    }
}

/// A result as the model reads it. Few protocols have a flag for failure, so it is said in words.
fn result_text(text: &Text, failed: bool, images: &[Image], endpoint: &ModelEndpoint) -> Text {
    let mut text = text.clone();
    if failed && !text.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("error")) {
        text = format!("Error: {text}").into();
    }
    if !images.is_empty() && !endpoint.config.takes_images() {
        text = format!("{text}\n[The result's images are left out: this model is not set to take images.]").into();
    }
    if text.trim().is_empty() { NO_TEXT.into() } else { text }
}
