//! Tools and turns as genai's own types, for Ollama.

use genai::chat::{ChatMessage, ContentPart, MessageContent, Tool, ToolCall, ToolResponse};

use super::history::HistoryCall;
use crate::protocol::{Image, Text, ToolSpec};

pub fn tool(spec: &ToolSpec) -> Tool {
    Tool::new(spec.name.as_str()).with_description(&spec.description).with_schema(spec.parameters.clone())
}

pub fn reply(text: Option<&str>, calls: Vec<HistoryCall>) -> ChatMessage {
    let call = |HistoryCall { id, tool, arguments }| {
        let call = ToolCall { call_id: id, fn_name: tool.into(), fn_arguments: arguments, thought_signatures: None };
        ContentPart::ToolCall(call)
    };
    let parts = text.map(ContentPart::from_text).into_iter().chain(calls.into_iter().map(call));
    ChatMessage::assistant(MessageContent::from_parts(Vec::from_iter(parts)))
}

pub fn result(id: String, text: &str) -> ChatMessage {
    ToolResponse::new(id, text).into()
}

pub fn images(images: &[(Text, Image)]) -> ChatMessage {
    let parts = images.iter().flat_map(|(caption, Image { media_type, data })| {
        [ContentPart::from_text(&**caption), ContentPart::from_binary_base64(&**media_type, data.clone(), None)]
    });
    ChatMessage::user(MessageContent::from_parts(Vec::from_iter(parts)))
}
