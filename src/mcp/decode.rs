//! Turns what a server wrote into rmcp's messages, leniently and without trying each of rmcp's result types in turn.

use std::{borrow::Cow, sync::LazyLock};

use memchr::memmem;
use regex::bytes::Regex;
use rmcp::model::{
    CallToolResult, ClientJsonRpcMessage, ClientRequest, ContentBlock, CustomResult, ErrorCode, ErrorData,
    JsonRpcMessage, RequestId, ServerJsonRpcMessage, ServerResult,
};
use serde::Deserialize;
use serde_json::{Value, from_value};

use crate::protocol::json;

/// The longest message that is read.
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;
/// The code of the error that stands in for a reply that could not be read. It is outside JSON-RPC's own range.
pub const UNREADABLE: ErrorCode = ErrorCode(-1_000_001);

#[derive(Default)]
pub struct MessageDecoder {
    /// rmcp reads the results of its handshake itself; all others reach us as plain JSON.
    handshake: Option<RequestId>,
}

impl MessageDecoder {
    pub fn note_sent(&mut self, message: &ClientJsonRpcMessage) {
        if let JsonRpcMessage::Request(sent) = message
            && matches!(sent.request, ClientRequest::InitializeRequest(_) | ClientRequest::DiscoverRequest(_))
        {
            self.handshake = Some(sent.id.clone());
        }
    }

    pub fn is_in_handshake(&self) -> bool {
        self.handshake.is_some()
    }

    /// None if it is no JSON-RPC message.
    pub fn decode(&mut self, text: &str) -> Option<ServerJsonRpcMessage> {
        let mut message: Value = match serde_json::from_str(&repair(text)) {
            Ok(message) => message,
            Err(error) => {
                return unreadable_reply(text.as_bytes(), text.as_bytes(), format!("is not valid JSON ({error})"));
            }
        };
        // A line of a JSON log can have an `id` and an `error` too.
        message.get("jsonrpc")?;
        if message.get("method").is_some() {
            return from_value(message).ok();
        }
        let id = match message.get("id")? {
            Value::String(text) => text.parse().map_or_else(|_| RequestId::String(text[..].into()), RequestId::Number),
            // A server that could not read a request at all answers with no id; at the start it can only be the probe.
            Value::Null if message.get("error").is_some() => self.handshake.clone()?,
            id => RequestId::Number(id.as_i64()?),
        };
        let ends_handshake = self.handshake.take_if(|own| *own == id).is_some();
        if let Some(error) = message.get("error").filter(|error| !error.is_null()) {
            let error =
                ErrorData::deserialize(error).unwrap_or_else(|_| ErrorData::internal_error(error.to_string(), None));
            return Some(JsonRpcMessage::error(error, Some(id)));
        }
        let result = message.get_mut("result")?.take();
        let result =
            if ends_handshake { from_value(result).ok()? } else { ServerResult::CustomResult(CustomResult(result)) };
        Some(JsonRpcMessage::response(result, id))
    }
}

/// Replaces lone surrogates, and keeps the digits of the long numbers in a structured result, as strings.
pub fn repair(text: &str) -> Cow<'_, str> {
    let text = json::repair(text);
    match json::quote_long_numbers(text.as_bytes(), Some("structuredContent")) {
        Cow::Owned(quoted) => String::from_utf8_lossy(&quoted).into_owned().into(),
        Cow::Borrowed(_) => text,
    }
}

/// An error for the request that an unreadable reply was meant for. Servers write the id first or last.
pub fn unreadable_reply(start: &[u8], end: &[u8], cause: String) -> Option<ServerJsonRpcMessage> {
    static ID_PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [
            r#"(?-u)^\s*\{\s*(?:"jsonrpc"\s*:\s*"2.0"\s*,\s*)?"id"\s*:\s*(\d+)\s*,\s*"(?:jsonrpc|result|error)""#,
            r#"(?-u)"id"\s*:\s*(\d+)\s*(?:,\s*"jsonrpc"\s*:\s*"2.0"\s*)?\}\s*$"#,
        ]
        .map(|pattern| Regex::new(pattern).expect("the patterns are valid"))
    });
    if !start.trim_ascii_start().starts_with(b"{") {
        return None;
    }
    let opening = &start[..start.len().min(64)];
    if memmem::find(opening, b"\"result\"").is_none() && memmem::find(opening, b"\"error\"").is_none() {
        return None;
    }
    let found = ID_PATTERNS[0].captures(start).or_else(|| ID_PATTERNS[1].captures(end))?;
    let id = RequestId::Number(str::from_utf8(&found[1]).ok()?.parse().ok()?);
    Some(JsonRpcMessage::error(ErrorData::new(UNREADABLE, cause, None), Some(id)))
}

pub fn too_long() -> String {
    format!("is longer than {} MiB", MAX_MESSAGE_BYTES >> 20)
}

/// Content of a kind or shape that MCP does not have is kept as text.
pub fn call_result(result: Value) -> CallToolResult {
    let as_text = |value: Value| match value {
        Value::String(text) => ContentBlock::text(text),
        other => ContentBlock::text(other.to_string()),
    };
    let block = |mut block: Value| {
        if block["type"] == "text" && block["text"].is_string() {
            return as_text(block["text"].take());
        }
        ContentBlock::deserialize(&block).unwrap_or_else(|_| as_text(block))
    };
    let mut decoded = CallToolResult::default();
    let Value::Object(mut fields) = result else {
        decoded.content.extend((!result.is_null()).then(|| as_text(result)));
        return decoded;
    };
    let mut take = |key| fields.swap_remove(key).filter(|value| !value.is_null());
    take("resultType");
    decoded.is_error = take("isError").map(|flag| flag == true || flag == "true");
    decoded.meta = take("_meta").and_then(|meta| from_value(meta).ok());
    decoded.structured_content = take("structuredContent");
    decoded.content = match take("content") {
        Some(Value::Array(blocks)) => blocks.into_iter().map(block).collect(),
        Some(one) => vec![block(one)],
        None if fields.is_empty() => Vec::new(),
        None => vec![as_text(fields.into())],
    };
    decoded
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::any, test_runner::TestRunner};

    use super::*;

    #[test]
    fn a_reply_reaches_its_own_request_even_if_it_is_not_valid_json() {
        let holds = |(id, text, id_is_last, is_broken): (u32, String, bool, bool)| {
            let (quoted, own) = (Value::from(format!(r#"{text}"id": 0}}"#)), format!(r#""id": {id}"#));
            let result = format!(r#""result": {{"content": {quoted}, "id": {}}}"#, if is_broken { "NaN" } else { "1" });
            let [first, last] = if id_is_last { [result, own] } else { [own, result] };
            let (to, content) =
                match MessageDecoder::default().decode(&format!(r#"{{"jsonrpc": "2.0", {first}, {last}}}"#)) {
                    Some(JsonRpcMessage::Response(reply)) => {
                        (Some(reply.id), Some(call_result(serde_json::json!(reply.result)).content))
                    }
                    Some(JsonRpcMessage::Error(reply)) => (reply.id, None),
                    _ => (None, None),
                };
            assert_eq!(to, Some(RequestId::Number(id.into())));
            assert_eq!(content, (!is_broken).then(|| vec![ContentBlock::text(quoted.as_str().unwrap())]));
            assert!(MessageDecoder::default().decode(&text).is_none());
            Ok(())
        };
        TestRunner::deterministic()
            .run(&(any::<u32>(), "(.|[{}\":]){0,20}", any::<bool>(), any::<bool>()), holds)
            .unwrap();
    }
}
