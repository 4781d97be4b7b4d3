//! A reply as the provider sent it, and the part of it that is kept in the journal to be sent back.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::failure::{MAX_CALLS, MAX_REPLY_BYTES, RequestFailure};
use crate::protocol::{ProposedCall, Reply, Text, Usage};

/// A whole reply, with the usage that its server reported.
#[derive(Default)]
pub struct RawReply {
    pub reply: Reply,
    /// Those of the input tokens that were written to the provider's cache.
    pub cache_written: u64,
    /// What the provider says that it charged.
    pub reported_cost: Option<f64>,
    pub stored: StoredReply,
    /// The model's words, if it declined to answer.
    pub refusal: String,
    /// The bytes of text, calls and reasoning so far.
    pub bytes: usize,
}

impl RawReply {
    pub fn grow(&mut self, bytes: usize) -> Result<(), RequestFailure> {
        self.bytes += bytes;
        if self.bytes > MAX_REPLY_BYTES { Err(RequestFailure::too_large()) } else { Ok(()) }
    }

    pub fn set_usage(&mut self, input: u64, output: u64, cached: u64) {
        self.reply.usage = Usage { input, output, cached, ..Usage::default() };
    }

    pub fn add_text(&mut self, text: &str, show: &mut dyn FnMut(&str)) -> Result<(), RequestFailure> {
        if !text.is_empty() {
            self.reply.text.push_str(text);
            show(text);
        }
        self.grow(text.len())
    }

    pub fn add_call(&mut self, call: ProposedCall) -> Result<(), RequestFailure> {
        if self.reply.calls.len() == MAX_CALLS {
            return Err(RequestFailure::too_large());
        }
        self.reply.calls.push(call);
        Ok(())
    }

    /// Adds a call that came in a block of its own. `fields` are those of the block that go back with it.
    pub fn add_call_block(&mut self, call: ProposedCall, fields: Map<String, Value>) -> Result<(), RequestFailure> {
        self.stored.blocks.push(Block::Call(fields));
        self.add_call(call)
    }

    /// Keeps a block that has text at the JSON pointer `at`. If that is all of the reply's text, it is not kept twice.
    pub fn add_text_block(&mut self, mut block: Value, at: &str) {
        match block.pointer_mut(at) {
            Some(text) if !self.reply.text.trim().is_empty() && *text == *self.reply.text => {
                *text = Value::Null;
                self.stored.blocks.push(Block::MainText(block));
            }
            _ => self.stored.blocks.push(Block::Other(block)),
        }
    }
}

/// What a reply had besides its text and its calls. It is journalled, so released fields must stay readable.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredReply {
    /// The reply's blocks, in order. In chat completions, only Mistral's reasoning is here.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub blocks: Vec<Block>,
    /// What a chat-completions server added to its message, such as `reasoning_content`.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub message: Map<String, Value>,
    /// What it added to each call.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Map<String, Value>>,
    /// The `<think>` element that the text started with.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub inline_reasoning: String,
    /// Identifies the request that signed reasoning is bound to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefix: Option<String>,
    /// Journals of formats 1 and 2 have reasoning in this form.
    #[serde(skip_serializing)]
    pub thoughts: Vec<OldThought>,
    /// They have Gemini's signatures here, for each call.
    #[serde(skip_serializing)]
    pub signatures: Vec<Option<Vec<String>>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Block {
    Reasoning(Value),
    /// The block that holds the reply's text, with null in place of that text.
    MainText(Value),
    /// The fields of a call's block other than its name and arguments.
    Call(Map<String, Value>),
    Other(Value),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OldThought {
    Text(String),
    Signature(String),
    Block(Value),
}

/// Where OpenRouter has a model's signed reasoning, and its copy as plain text.
pub const SIGNED_CHAT_FIELDS: [&str; 2] = ["reasoning_details", "reasoning"];

impl StoredReply {
    pub fn has_reasoning(&self) -> bool {
        self.blocks.iter().any(|block| matches!(block, Block::Reasoning(_)))
            || SIGNED_CHAT_FIELDS.iter().any(|field| self.message.contains_key(*field))
    }

    /// The reasoning that a person can read, without signatures and encrypted parts.
    pub fn reasoning_text(&self) -> Option<String> {
        let inline = self.inline_reasoning.trim().trim_start_matches("<think>").trim_end_matches("</think>");
        let mut parts = vec![inline];
        // Some servers send the same text under two of these names.
        let fields = ["reasoning_content", "reasoning", "thinking"].map(|name| self.message.get(name));
        parts.extend(fields.into_iter().flatten().filter_map(Value::as_str).find(|text| !text.is_empty()));
        for block in &self.blocks {
            if let Block::Reasoning(block) = block {
                parts.extend(block["thinking"].as_str().or(block["text"].as_str()));
                let pieces =
                    ["summary", "content", "thinking"].into_iter().filter_map(|name| block[name].as_array()).flatten();
                parts.extend(pieces.filter_map(|piece| piece["text"].as_str()));
            }
        }
        let parts: Vec<_> = parts.into_iter().map(str::trim).filter(|part| !part.is_empty()).collect();
        if parts.is_empty() { None } else { Some(parts.join("\n\n")) }
    }

    pub fn remove_reasoning(&mut self) {
        self.blocks.retain(|block| !matches!(block, Block::Reasoning(_)));
        self.message.retain(|field, _| !SIGNED_CHAT_FIELDS.contains(&field.as_str()));
    }

    /// Whether the reply's text and calls say it all: the text comes first, and no block has a field of its own.
    pub fn is_plain(&self) -> bool {
        let is_plain = |(position, block): (usize, &Block)| match block {
            Block::MainText(Value::Object(fields)) => {
                position == 0 && fields.iter().all(|(name, value)| name == "type" || value.is_null())
            }
            Block::MainText(_) => position == 0,
            Block::Call(fields) => fields.is_empty(),
            Block::Reasoning(_) | Block::Other(_) => false,
        };
        self.message.is_empty()
            && self.calls.is_empty()
            && self.inline_reasoning.is_empty()
            && self.blocks.iter().enumerate().all(is_plain)
    }

    /// For each call, the id that Gemini gave it. Its older models give none, and refuse one.
    pub fn provider_call_ids(&self) -> Vec<Option<Text>> {
        let mut ids = Vec::new();
        for block in &self.blocks {
            if let Block::Call(fields) = block {
                ids.push(fields.get("functionCall").and_then(|call| call["id"].as_str()).map(Text::from));
            }
        }
        ids
    }

    pub fn old_signatures(&self) -> impl Iterator<Item = &str> {
        self.thoughts.iter().filter_map(|thought| match thought {
            OldThought::Signature(signature) => Some(signature.as_str()),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::StoredReply;

    #[test]
    fn each_protocol_s_reasoning_is_read_without_its_signatures() {
        let text = |stored| serde_json::from_value::<StoredReply>(stored).expect("it is valid").reasoning_text();
        for stored in [
            json!({"inline_reasoning": "<think>\nHm.\n</think>\n\n"}),
            json!({"message": {"reasoning_content": "Hm.", "reasoning": "Hm."}}),
            json!({"message": {"thinking": "Hm."}}),
            json!({"blocks": [{"reasoning": {"type": "thinking", "thinking": "Hm.", "signature": "x"}}]}),
            json!({"blocks": [{"reasoning": {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}}]}),
            json!({"blocks": [{"reasoning": {"text": "Hm.", "thought": true, "thoughtSignature": "x"}}]}),
            json!({"blocks": [{"reasoning": {"summary": [{"text": "Hm."}], "encrypted_content": "x"}}]}),
        ] {
            assert_eq!(text(stored).as_deref(), Some("Hm."));
        }
        assert_eq!(text(json!({"blocks": [{"reasoning": {"type": "redacted_thinking", "data": "x"}}]})), None);
    }
}
