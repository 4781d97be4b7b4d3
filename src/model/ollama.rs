//! Ollama's own `/api/chat`, which unlike its chat completions lets a request set the window.

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    api::{Api, Dialect, Input, PastReply, ReadState, ReplyReader, RequestSettings, with_fields, without_nulls},
    failure::RequestFailure,
    reply::RawReply,
};
use crate::{
    config::Effort,
    protocol::{ProposedCall, json},
};

pub struct Ollama;

impl Api for Ollama {
    fn start(&self, settings: &RequestSettings, _: Dialect) -> Value {
        let (config, parameters) = (settings.config, settings.parameters);
        // Only gpt-oss takes a level. Other models think or do not.
        let think = parameters.reasoning_effort.map(|effort| match effort {
            Effort::None => json!(false),
            _ if !config.name.contains("gpt-oss") => json!(true),
            Effort::Minimal | Effort::Low => json!("low"),
            Effort::Medium => json!("medium"),
            Effort::High | Effort::Xhigh | Effort::Max => json!("high"),
        });
        let mut request = json!({
            "model": config.name,
            "stream": true,
            "think": think,
            "options": without_nulls(json!({
                // Without it, Ollama uses a small window and silently drops the start of the conversation.
                "num_ctx": config.window(),
                "num_predict": parameters.max_tokens,
                "temperature": parameters.temperature,
                "top_p": parameters.top_p,
                "stop": parameters.stop,
            })),
            "messages": settings.prompt().map(|prompt| json!([{"role": "system", "content": prompt}])),
        });
        request["tools"] = settings.tools(|tool| json!({"type": "function", "function": tool})).into();
        request
    }

    fn input_messages(&self, input: &Input, _: Dialect) -> Vec<Value> {
        let mut messages = Vec::new();
        for result in &input.results {
            messages.push(json!({"role": "tool", "tool_name": result.tool, "content": result.text}));
        }
        for (caption, image) in &input.images {
            messages.push(json!({"role": "user", "content": caption, "images": [image.data]}));
        }
        messages.extend(input.texts.iter().map(|text| json!({"role": "user", "content": text})));
        messages
    }

    fn reply_messages(&self, reply: PastReply, _: Dialect) -> Vec<Value> {
        let mut message = json!({"role": "assistant", "content": reply.text});
        if !reply.calls.is_empty() {
            let calls = reply.calls.iter();
            message["tool_calls"] = calls
                .map(|call| json!({"function": {"name": call.tool, "arguments": call.arguments_object()}}))
                .collect();
        }
        vec![with_fields(message, reply.stored.message)]
    }

    fn reader(&self) -> Box<dyn ReplyReader> {
        Box::<LineReader>::default()
    }

    fn streams_lines(&self) -> bool {
        true
    }
}

#[derive(Default)]
struct LineReader {
    answer: RawReply,
    thinking: String,
}

#[derive(Deserialize)]
struct Line {
    message: Option<Message>,
    #[serde(default)]
    done: bool,
    done_reason: Option<String>,
    prompt_eval_count: Option<u64>,
    prompt_eval_cached_count: Option<u64>,
    eval_count: Option<u64>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Message {
    content: Option<String>,
    thinking: Option<String>,
    tool_calls: Option<Vec<ToolCall>>,
}

#[derive(Deserialize)]
struct ToolCall {
    id: Option<String>,
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    arguments: Option<Box<RawValue>>,
}

impl ReplyReader for LineReader {
    fn push(&mut self, data: &str, show: &mut dyn FnMut(&str)) -> Result<ReadState, RequestFailure> {
        let line: Line = json::parse(data)?;
        RequestFailure::check_error(line.error.as_ref())?;
        if let Some(message) = line.message {
            self.answer.add_text(&message.content.unwrap_or_default(), show)?;
            let thinking = message.thinking.unwrap_or_default();
            self.thinking.push_str(&thinking);
            self.answer.grow(thinking.len())?;
            for ToolCall { id, function } in message.tool_calls.into_iter().flatten() {
                let arguments = function.arguments.as_deref().map_or("{}", RawValue::get).to_owned();
                self.answer.grow(function.name.len() + arguments.len())?;
                let call = ProposedCall { wire_id: id.unwrap_or_default(), tool: function.name, arguments };
                self.answer.add_call(call)?;
            }
        }
        if !line.done {
            return Ok(ReadState::Partial);
        }
        self.answer.reply.cut_off = RequestFailure::check_stop_reason(line.done_reason.as_deref().unwrap_or("stop"))?;
        let (input, cached) = (line.prompt_eval_count.unwrap_or(0), line.prompt_eval_cached_count.unwrap_or(0));
        self.answer.set_usage(input, line.eval_count.unwrap_or(0), cached);
        Ok(ReadState::Done)
    }

    fn finish(self: Box<Self>) -> Result<RawReply, RequestFailure> {
        let Self { mut answer, thinking } = *self;
        if !thinking.is_empty() {
            answer.stored.message.insert("thinking".into(), thinking.into());
        }
        Ok(answer)
    }
}
