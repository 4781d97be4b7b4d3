//! Tools and turns as the JSON of Anthropic's Messages, OpenAI's Responses and Gemini.

use genai::adapter::AdapterKind;
use serde_json::{Value, json};

use super::reply::{ReasoningData, Thought};
use crate::protocol::{Image, Text, ToolSpec};

const CACHE_MARK: &str = "cache_control";
/// What Gemini takes for the signature of a call that it did not make.
const UNSIGNED: &str = "skip_thought_signature_validator";

#[derive(Clone, Copy, PartialEq)]
pub enum HistoryFormat {
    Anthropic,
    Responses,
    Gemini { needs_signatures: bool },
}

pub struct HistoryCall<'a> {
    pub id: String,
    pub tool: &'a str,
    pub arguments: Value,
}

pub struct NativeHistory<'a> {
    pub form: HistoryFormat,
    pub messages: &'a mut Vec<Value>,
}

impl HistoryFormat {
    pub fn for_adapter(adapter: AdapterKind, model: &str) -> Option<Self> {
        match adapter {
            AdapterKind::Anthropic => Some(Self::Anthropic),
            AdapterKind::OpenAIResp => Some(Self::Responses),
            AdapterKind::Gemini => Some(Self::Gemini { needs_signatures: model.contains("gemini-3") }),
            _ => None,
        }
    }

    /// Where a request has its history.
    pub fn field(self) -> &'static str {
        match self {
            Self::Anthropic => "messages",
            Self::Responses => "input",
            Self::Gemini { .. } => "contents",
        }
    }

    pub fn tools(self, tools: &[ToolSpec]) -> Value {
        let tool = |ToolSpec { name, description, parameters }: &ToolSpec| match self {
            Self::Anthropic => json!({"name": name, "description": description, "input_schema": parameters}),
            // Left to itself, Responses makes every optional argument a required one.
            Self::Responses => {
                json!({"type": "function", "name": name, "description": description, "parameters": parameters, "strict": false})
            }
            Self::Gemini { .. } => {
                json!({"name": name, "description": description, "parametersJsonSchema": parameters})
            }
        };
        let tools = tools.iter().map(tool).collect();
        if matches!(self, Self::Gemini { .. }) { json!([{"functionDeclarations": tools}]) } else { tools }
    }

    fn parts_field(self) -> &'static str {
        if matches!(self, Self::Gemini { .. }) { "parts" } else { "content" }
    }

    fn text(self, text: &str) -> Value {
        match self {
            Self::Anthropic => json!({"type": "text", "text": text}),
            Self::Responses => json!({"type": "input_text", "text": text}),
            Self::Gemini { .. } => json!({"text": text}),
        }
    }

    fn image(self, Image { media_type, data }: &Image) -> Value {
        match self {
            Self::Anthropic => {
                json!({"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}})
            }
            Self::Responses => {
                json!({"type": "input_image", "detail": "auto", "image_url": format!("data:{media_type};base64,{data}")})
            }
            Self::Gemini { .. } => json!({"inline_data": {"mime_type": media_type, "data": data}}),
        }
    }
}

impl NativeHistory<'_> {
    pub fn user(self, text: &str) {
        let content = if self.form == HistoryFormat::Responses { text.into() } else { json!([self.form.text(text)]) };
        self.add("user", content);
    }

    /// Each comes after its caption.
    pub fn images(self, images: &[(Text, Image)]) {
        let parts =
            images.iter().flat_map(|(caption, image)| [self.form.text(caption), self.form.image(image)]).collect();
        self.add("user", parts);
    }

    pub fn reply(self, attached: ReasoningData, text: Option<&str>, calls: Vec<HistoryCall>) {
        match self.form {
            HistoryFormat::Anthropic => self.add("assistant", anthropic_blocks(attached.thoughts, text, calls)),
            HistoryFormat::Responses => self.messages.extend(responses_items(&attached.thoughts, text, calls)),
            HistoryFormat::Gemini { needs_signatures } => {
                self.add("model", gemini_parts(&attached, needs_signatures, text, calls))
            }
        }
    }

    pub fn result(self, id: &str, tool: &str, text: &str) {
        let (part, sign) = match self.form {
            HistoryFormat::Responses => {
                return self.messages.push(json!({"type": "function_call_output", "call_id": id, "output": text}));
            }
            HistoryFormat::Anthropic => {
                (json!({"type": "tool_result", "tool_use_id": id, "content": text}), "tool_use_id")
            }
            HistoryFormat::Gemini { .. } => {
                let response = json!({"id": id, "name": tool, "response": {"name": tool, "content": text}});
                (json!({"functionResponse": response}), "functionResponse")
            }
        };
        // A step's results share a message.
        match self.messages.last_mut().and_then(|last| last[self.form.parts_field()].as_array_mut()) {
            Some(parts) if parts.first().is_some_and(|first| first.get(sign).is_some()) => parts.push(part),
            _ => self.add("user", vec![part].into()),
        }
    }

    /// Gives the messages that have one now. One mark stores this request; the other finds the last, which a wide step
    /// puts beyond the cache's look-back.
    pub fn move_cache_marks(self, from: &[usize]) -> Vec<usize> {
        if self.form != HistoryFormat::Anthropic {
            return Vec::new();
        }
        let last_reply = self.messages.iter().rposition(|message| message["role"] == "assistant");
        let to =
            Vec::from_iter(last_reply.into_iter().chain([self.messages.len()]).filter_map(|end| end.checked_sub(1)));
        for place in from.iter().chain(&to) {
            let Some(blocks) = self.messages[*place]["content"].as_array_mut() else { continue };
            blocks.iter_mut().filter_map(Value::as_object_mut).for_each(|block| _ = block.remove(CACHE_MARK));
            if let Some(last) = blocks.last_mut().filter(|_| to.contains(place)) {
                last[CACHE_MARK] = json!({"type": "ephemeral"});
            }
        }
        to
    }

    fn add(self, role: &str, content: Value) {
        self.messages.push(Value::from_iter([("role", role.into()), (self.form.parts_field(), content)]));
    }
}

fn signatures(thoughts: &[Thought]) -> impl DoubleEndedIterator<Item = &str> {
    thoughts
        .iter()
        .filter_map(|thought| if let Thought::Signature(signature) = thought { Some(&**signature) } else { None })
}

fn anthropic_blocks(thoughts: Vec<Thought>, text: Option<&str>, calls: Vec<HistoryCall>) -> Value {
    let mut thinking =
        thoughts.iter().filter_map(|thought| if let Thought::Text(text) = thought { Some(text) } else { None });
    let thoughts = thoughts.iter().filter_map(|thought| match thought {
        Thought::Signature(signature) => {
            Some(json!({"type": "thinking", "thinking": thinking.next()?, "signature": signature}))
        }
        Thought::Block(block) => Some(block.clone()),
        Thought::Text(_) => None,
    });
    let call =
        |call: HistoryCall| json!({"type": "tool_use", "id": call.id, "name": call.tool, "input": call.arguments});
    thoughts.chain(text.map(|text| HistoryFormat::Anthropic.text(text))).chain(calls.into_iter().map(call)).collect()
}

fn responses_items(thoughts: &[Thought], text: Option<&str>, calls: Vec<HistoryCall>) -> impl Iterator<Item = Value> {
    let reasoning = |sealed| json!({"type": "reasoning", "encrypted_content": sealed, "summary": []});
    let message =
        |text| json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]});
    let call = |call: HistoryCall| json!({"type": "function_call", "call_id": call.id, "name": call.tool, "arguments": call.arguments.to_string()});
    signatures(thoughts).map(reasoning).chain(text.map(message)).chain(calls.into_iter().map(call))
}

/// A signature goes back on its call, and one that came on no call goes on the first part.
fn gemini_parts(
    attached: &ReasoningData,
    needs_signatures: bool,
    text: Option<&str>,
    calls: Vec<HistoryCall>,
) -> Value {
    let of_call = |place: usize| Some(attached.signatures.get(place)?.as_ref()?.first()?.as_str());
    let is_a_calls = |signature: &str| attached.signatures.iter().flatten().flatten().any(|own| own == signature);
    let mut loose = signatures(&attached.thoughts).rfind(|signature| !is_a_calls(signature));
    let signed = |mut part: Value, signature: Option<&str>| {
        signature.into_iter().for_each(|signature| part["thoughtSignature"] = signature.into());
        part
    };
    let text = text.map(|text| signed(json!({"text": text}), loose.take()));
    let call = |(place, call): (usize, HistoryCall)| {
        let signature =
            of_call(place).or_else(|| loose.take()).or((needs_signatures && place == 0).then_some(UNSIGNED));
        signed(json!({"functionCall": {"id": call.id, "name": call.tool, "args": call.arguments}}), signature)
    };
    text.into_iter().chain(calls.into_iter().enumerate().map(call)).collect()
}
