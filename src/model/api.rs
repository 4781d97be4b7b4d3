//! What each protocol supplies: how a request is written, and how a reply is read. The rest of the path is shared.

use itertools::Itertools;
use jsonschema::JsonType;
use serde_json::{Map, Value, json};

use super::{
    anthropic::Anthropic,
    chat::ChatCompletions,
    failure::{Repair, RequestFailure},
    gemini::Gemini,
    ollama::Ollama,
    reply::{Block, RawReply, StoredReply},
    responses::Responses,
};
use crate::{
    config::{ApiFormat, Effort, ModelConfig, ModelParameters},
    protocol::{Image, Text, ToolSpec, json, split_environment},
};

/// Stands in for an empty message, which some providers refuse.
pub const NO_TEXT: &str = "(no text)";

pub trait Api: Sync {
    fn dialect(&self, _config: &ModelConfig) -> Dialect {
        Dialect::default()
    }

    /// The name of the request's field that holds the history.
    fn history_field(&self) -> &'static str {
        "messages"
    }

    /// A request before its first turn, as a JSON object. Null fields are left out.
    fn start(&self, settings: &RequestSettings, dialect: Dialect) -> Value;

    /// The messages for all that came between two replies.
    fn input_messages(&self, input: &Input, dialect: Dialect) -> Vec<Value>;

    /// The messages for an earlier reply, which may be another model's.
    fn reply_messages(&self, reply: PastReply, dialect: Dialect) -> Vec<Value>;

    /// Changes a request that the server has refused. False if this protocol has no such repair.
    fn repair(&self, _repair: Repair, _request: &mut Value, _dialect: &mut Dialect) -> bool {
        false
    }

    fn reader(&self) -> Box<dyn ReplyReader>;

    /// Whether a stream has one JSON value on each line, and no server-sent events.
    fn streams_lines(&self) -> bool {
        false
    }
}

pub fn for_format(format: ApiFormat) -> &'static dyn Api {
    match format {
        ApiFormat::ChatCompletions => &ChatCompletions,
        ApiFormat::Anthropic => &Anthropic,
        ApiFormat::Responses => &Responses,
        ApiFormat::Gemini => &Gemini,
        ApiFormat::Ollama => &Ollama,
    }
}

/// Puts one reply together.
pub trait ReplyReader: Send {
    /// Takes one event's data, or a whole reply that was not streamed. New text is passed to `show`.
    fn push(&mut self, data: &str, show: &mut dyn FnMut(&str)) -> Result<ReadState, RequestFailure>;

    fn finish(self: Box<Self>) -> Result<RawReply, RequestFailure>;
}

/// How much of a reply has arrived.
#[derive(PartialEq)]
pub enum ReadState {
    Partial,
    /// The server has said that the reply is all there, but its usage may follow.
    Complete,
    Done,
}

/// How one model's requests differ from others of the same protocol.
#[derive(Clone, Copy, Default)]
pub struct Dialect {
    /// The provider caches only up to a `cache_control` mark.
    pub cache_marks: bool,
    /// Signed reasoning is valid only after the very prompt, tools and messages that it first followed.
    pub binds_reasoning: bool,
    pub call_ids: CallIds,
    /// A user message may follow neither another one nor a result.
    pub alternates_roles: bool,
    /// Every earlier reply must have `reasoning_content`.
    pub needs_reasoning: bool,
}

/// What the provider accepts as the id of a call.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum CallIds {
    #[default]
    Any,
    /// Letters, digits, `_` and `-`, and never the same id twice.
    Unique,
    /// As `Unique`, but exactly nine letters or digits.
    NineCharacters,
}

pub struct RequestSettings<'a> {
    pub config: &'a ModelConfig,
    pub parameters: &'a ModelParameters,
    pub extra_body: &'a Map<String, Value>,
    pub prompt: &'a str,
    pub tools: &'a [ToolSpec],
}

impl RequestSettings<'_> {
    pub fn prompt(&self) -> Option<&str> {
        (!self.prompt.trim().is_empty()).then_some(self.prompt)
    }

    /// None if there are no tools, since providers refuse an empty list.
    pub fn tools(&self, encode: impl Fn(&ToolSpec) -> Value) -> Option<Vec<Value>> {
        (!self.tools.is_empty()).then(|| self.tools.iter().map(encode).collect())
    }
}

/// What came between two replies, in the order in which it is sent.
#[derive(Clone, Default)]
pub struct Input {
    pub results: Vec<CallResult>,
    /// The results' images, each with a caption. Most protocols take none inside a result.
    pub images: Vec<(String, Image)>,
    pub texts: Vec<Text>,
}

#[derive(Clone)]
pub struct CallResult {
    pub id: Text,
    /// The id that Gemini itself gave the call, if it gave one.
    pub provider_id: Option<Text>,
    pub tool: Text,
    pub text: Text,
    pub failed: bool,
}

impl Input {
    /// Each image after its caption.
    pub fn image_parts(&self, text: impl Fn(&str) -> Value, image: impl Fn(&Image) -> Value) -> Vec<Value> {
        self.images.iter().flat_map(|(caption, picture)| [text(caption), image(picture)]).collect()
    }
}

pub fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.data)
}

pub struct PastReply<'a> {
    pub text: &'a str,
    pub calls: Vec<PastCall<'a>>,
    /// Empty if another model wrote the reply.
    pub stored: StoredReply,
}

pub struct PastCall<'a> {
    pub id: Text,
    pub tool: &'a str,
    pub arguments: &'a str,
}

impl PastCall<'_> {
    /// The arguments as an object, which is all that providers accept. The result says if the model wrote none.
    pub fn arguments_object(&self) -> Value {
        json::parse_keeping_digits(self.arguments).ok().filter(Value::is_object).unwrap_or_else(|| Map::new().into())
    }
}

impl PastReply<'_> {
    /// The reply's blocks in the provider's order, with the text and the calls put back in.
    ///
    /// `text` is given the stored block (null if there is none) and the text that belongs in it. `call` is given the
    /// call's stored fields. `old_reasoning` is from an older journal, which has no blocks and puts all reasoning first.
    pub fn blocks(
        self,
        old_reasoning: Vec<Value>,
        text: impl Fn(Value, &str) -> Value,
        call: impl Fn(Map<String, Value>, &PastCall) -> Value,
    ) -> Vec<Value> {
        let mut blocks = self.stored.blocks;
        let stored_calls = blocks.iter().filter(|block| matches!(block, Block::Call(_))).count();
        let has_text = !self.text.trim().is_empty();
        let is_blank = !has_text && self.calls.is_empty();
        if blocks.is_empty() || is_blank || stored_calls != self.calls.len() {
            blocks = Vec::from_iter((has_text || is_blank).then_some(Block::MainText(Value::Null)));
            blocks.extend(self.calls.iter().map(|_| Block::Call(Map::new())));
        }
        let mut calls = self.calls.iter();
        let mut encoded = if is_blank { Vec::new() } else { old_reasoning };
        for block in blocks {
            match block {
                Block::Reasoning(block) | Block::Other(block) => encoded.push(block),
                Block::MainText(block) => encoded.push(text(block, if is_blank { NO_TEXT } else { self.text })),
                Block::Call(fields) => encoded.extend(calls.next().map(|past| call(fields, past))),
            }
        }
        encoded
    }
}

pub fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

/// The prompt as text blocks. The cache mark is before its section on the environment, which changes more often.
pub fn cached_prompt(prompt: &str) -> Value {
    let (stable, environment) = split_environment(prompt);
    let parts = [stable, environment].into_iter().filter(|part| !part.trim().is_empty());
    let mut blocks = Vec::from_iter(parts.map(text_block));
    if let Some(first) = blocks.first_mut() {
        first["cache_control"] = json!({"type": "ephemeral"});
    }
    blocks.into()
}

/// For a model that takes a number of tokens to think in, and no level.
pub fn thinking_tokens(effort: Effort) -> u32 {
    match effort {
        Effort::None => 0,
        Effort::Minimal | Effort::Low => 1024,
        Effort::Medium => 8000,
        Effort::High | Effort::Xhigh | Effort::Max => 24_000,
    }
}

/// The object without its null fields.
pub fn without_nulls(mut fields: Value) -> Value {
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    fields
}

/// Adds a provider's own fields to an object of ours.
pub fn with_fields(mut object: Value, fields: Map<String, Value>) -> Value {
    if let Some(object) = object.as_object_mut() {
        object.extend(fields);
    }
    object
}

/// The items of a value that should be an array.
pub fn items_mut(array: Option<&mut Value>) -> impl Iterator<Item = &mut Value> {
    array.and_then(Value::as_array_mut).into_iter().flatten()
}

/// A count of tokens, which some servers write as a float.
pub fn count(value: &Value) -> u64 {
    value.as_f64().unwrap_or_default() as u64
}

/// Gives each `enum` that has no `type` the type of its values. Moonshot refuses a schema without it.
pub fn add_enum_types(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    if !fields.contains_key("type")
        && let Some(values) = fields.get("enum").and_then(Value::as_array)
    {
        let types: Vec<_> = values.iter().map(type_name).sorted().dedup().collect();
        match types[..] {
            [] => {}
            [only] => _ = fields.insert("type".into(), only.into()),
            _ => _ = fields.insert("type".into(), types.into()),
        }
    }
    for (key, value) in fields {
        match (key.as_str(), value) {
            ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(add_enum_types)
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems" | "items", Value::Array(all)) => {
                all.iter_mut().for_each(add_enum_types)
            }
            ("items" | "additionalProperties" | "propertyNames", inner) => add_enum_types(inner),
            _ => {}
        }
    }
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Number(number) if !number.is_f64() => "integer",
        other => JsonType::from(other).as_str(),
    }
}
