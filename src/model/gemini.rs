//! Gemini's `streamGenerateContent`, as Google's own API and Vertex serve it.

use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};

use super::{
    api::{
        Api, Dialect, Input, PastCall, PastReply, ReadState, ReplyReader, RequestSettings, count, items_mut,
        thinking_tokens, without_nulls,
    },
    failure::{FailureClass, Repair, RequestFailure},
    reply::{Block, RawReply},
};
use crate::{
    config::Effort,
    protocol::{ProposedCall, json},
};

/// What Gemini accepts as the signature of a call that it did not make.
pub const UNSIGNED: &str = "skip_thought_signature_validator";
const SIGNATURE: &str = "thoughtSignature";
const CALL: &str = "functionCall";

pub struct Gemini;

impl Api for Gemini {
    fn history_field(&self) -> &'static str {
        "contents"
    }

    fn start(&self, settings: &RequestSettings, _: Dialect) -> Value {
        let parameters = settings.parameters;
        // Version 2 takes only a number of tokens. Later ones take that too, but are meant to be given a level.
        let thinking = parameters.reasoning_effort.map(|effort| match effort {
            _ if settings.config.name.contains("gemini-2") => json!({"thinkingBudget": thinking_tokens(effort)}),
            Effort::None => json!({"thinkingBudget": 0}),
            Effort::Minimal => json!({"thinkingLevel": "MINIMAL"}),
            Effort::Low => json!({"thinkingLevel": "LOW"}),
            Effort::Medium => json!({"thinkingLevel": "MEDIUM"}),
            Effort::High | Effort::Xhigh | Effort::Max => json!({"thinkingLevel": "HIGH"}),
        });
        let tools = settings.tools(
            |tool| json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}),
        );
        json!({
            "systemInstruction": settings.prompt().map(|prompt| json!({"parts": [{"text": prompt}]})),
            "generationConfig": without_nulls(json!({
                "temperature": parameters.temperature,
                "topP": parameters.top_p,
                "maxOutputTokens": parameters.max_tokens,
                "stopSequences": parameters.stop,
                "thinkingConfig": thinking,
            })),
            "tools": tools.map(|tools| json!([{"functionDeclarations": tools}])),
        })
    }

    fn input_messages(&self, input: &Input, _: Dialect) -> Vec<Value> {
        let mut results = Vec::new();
        for result in &input.results {
            let mut response = without_nulls(json!({"id": result.provider_id, "name": result.tool}));
            response["response"][if result.failed { "error" } else { "output" }] = json!(result.text);
            results.push(Value::from_iter([("functionResponse", response)]));
        }
        let mut parts = input.image_parts(
            |text| json!({"text": text}),
            |image| json!({"inlineData": {"mimeType": image.media_type, "data": image.data}}),
        );
        parts.extend(input.texts.iter().map(|text| json!({"text": text})));
        [results, parts].into_iter().filter(|parts| !parts.is_empty()).map(|parts| content("user", parts)).collect()
    }

    fn reply_messages(&self, reply: PastReply, _: Dialect) -> Vec<Value> {
        // An older journal has a call's signature beside it, or else among the reply's thoughts.
        let old_signatures = reply.stored.signatures.clone();
        let loose_signature = reply.stored.old_signatures().last().map(str::to_owned);
        let text = |mut part: Value, text: &str| {
            part["text"] = text.into();
            part
        };
        let call = |fields: Map<String, Value>, call: &PastCall| {
            let mut part = Value::Object(fields);
            (part[CALL]["name"], part[CALL]["args"]) = (call.tool.into(), call.arguments_object());
            part
        };
        let mut parts = reply.blocks(Vec::new(), text, call);
        let calls = parts.iter_mut().filter(|part| part.get(CALL).is_some());
        for (position, part) in calls.enumerate() {
            if let Some(signature) = old_signatures.get(position).and_then(|all| all.as_ref()?.first()) {
                part[SIGNATURE] = signature.as_str().into();
            } else if position == 0 && part.get(SIGNATURE).is_none() {
                part[SIGNATURE] = loose_signature.as_deref().unwrap_or(UNSIGNED).into();
            }
        }
        vec![content("model", parts)]
    }

    fn repair(&self, repair: Repair, request: &mut Value, _: &mut Dialect) -> bool {
        if repair != Repair::SkipSignatures {
            return false;
        }
        for content in items_mut(request.get_mut("contents")) {
            for signature in items_mut(content.get_mut("parts")).filter_map(|part| part.get_mut(SIGNATURE)) {
                *signature = UNSIGNED.into();
            }
        }
        true
    }

    fn reader(&self) -> Box<dyn ReplyReader> {
        Box::<ContentReader>::default()
    }
}

fn content(role: &str, parts: Vec<Value>) -> Value {
    Value::from_iter([("role", Value::from(role)), ("parts", parts.into())])
}

#[derive(Default)]
struct ContentReader {
    answer: RawReply,
    parts: Vec<Part>,
    is_complete: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Chunk {
    #[serde(default)]
    candidates: Vec<Candidate>,
    usage_metadata: Option<Value>,
    prompt_feedback: Option<Value>,
    error: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Candidate {
    content: Option<Content>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Content {
    #[serde(default)]
    parts: Vec<Part>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part {
    text: Option<String>,
    function_call: Option<FunctionCall>,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

#[derive(Deserialize)]
struct FunctionCall {
    id: Option<String>,
    #[serde(default)]
    name: String,
    args: Option<Box<RawValue>>,
}

impl Part {
    fn is_thought(&self) -> bool {
        self.fields.get("thought").is_some_and(|thought| thought == true)
    }
}

impl ReplyReader for ContentReader {
    fn push(&mut self, data: &str, show: &mut dyn FnMut(&str)) -> Result<ReadState, RequestFailure> {
        let chunk: Chunk = json::parse(data)?;
        RequestFailure::check_error(chunk.error.as_ref())?;
        if let Some(reason) = chunk.prompt_feedback.as_ref().and_then(|feedback| feedback["blockReason"].as_str()) {
            let cause = format!("the provider blocked the request: {reason}");
            return Err(RequestFailure::new(FailureClass::Blocked, cause));
        }
        if let Some(candidate) = chunk.candidates.into_iter().next() {
            for part in candidate.content.into_iter().flat_map(|content| content.parts) {
                self.add_part(part, show)?;
            }
            if let Some(reason) = candidate.finish_reason {
                self.answer.reply.cut_off = RequestFailure::check_stop_reason(&reason)?;
                self.is_complete = true;
            }
        }
        if let Some(usage) = chunk.usage_metadata {
            let output = count(&usage["candidatesTokenCount"]).saturating_add(count(&usage["thoughtsTokenCount"]));
            self.answer.set_usage(count(&usage["promptTokenCount"]), output, count(&usage["cachedContentTokenCount"]));
            if self.is_complete {
                return Ok(ReadState::Done);
            }
        }
        Ok(if self.is_complete { ReadState::Complete } else { ReadState::Partial })
    }

    fn finish(self: Box<Self>) -> Result<RawReply, RequestFailure> {
        let Self { mut answer, parts, .. } = *self;
        for part in parts {
            let is_thought = part.is_thought();
            let Part { text, function_call, mut fields } = part;
            if let Some(FunctionCall { id, name, args }) = function_call {
                fields.extend(id.as_ref().map(|id| (CALL.to_owned(), json!({"id": id}))));
                let arguments = args.as_deref().map_or("{}", RawValue::get).to_owned();
                answer
                    .add_call_block(ProposedCall { wire_id: id.unwrap_or_default(), tool: name, arguments }, fields)?;
                continue;
            }
            fields.extend(text.map(|text| ("text".to_owned(), Value::from(text))));
            if is_thought {
                answer.stored.blocks.push(Block::Reasoning(fields.into()));
            } else {
                answer.add_text_block(fields.into(), "/text");
            }
        }
        Ok(answer)
    }
}

impl ContentReader {
    fn add_part(&mut self, part: Part, show: &mut dyn FnMut(&str)) -> Result<(), RequestFailure> {
        match &part.text {
            Some(text) if !part.is_thought() => self.answer.add_text(text, show)?,
            text => self.answer.grow(text.as_ref().map_or(0, String::len))?,
        }
        let arguments = part.function_call.as_ref().and_then(|call| call.args.as_deref()).map_or("", RawValue::get);
        self.answer
            .grow(arguments.len() + part.fields.values().filter_map(Value::as_str).map(str::len).sum::<usize>())?;
        // Pieces of text are joined, but a part that has a signature must stay as it came.
        if let Some(piece) = &part.text
            && part.function_call.is_none()
            && !part.fields.contains_key(SIGNATURE)
        {
            if piece.is_empty() {
                return Ok(());
            }
            if let Some(Part { text: Some(text), fields, function_call: None }) = self.parts.last_mut()
                && *fields == part.fields
            {
                text.push_str(piece);
                return Ok(());
            }
        }
        self.parts.push(part);
        Ok(())
    }
}
