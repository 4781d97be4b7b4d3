//! A reply as each protocol streams it: one event for each token.

use memchr::memmem::find;
use serde_json::{Value, json};

pub const TOKEN: &str = "word ";
/// Shorter arguments come in one piece.
const LONG_ARGUMENTS: usize = 200;

pub struct Reply {
    pub text_tokens: usize,
    pub calls: Vec<(&'static str, Value)>,
}

struct Call<'a> {
    index: usize,
    id: String,
    name: &'a str,
    arguments: &'a Value,
}

impl Call<'_> {
    /// Its arguments, each piece as the event that `event` makes of it.
    fn streamed(&self, event: impl Fn(&str) -> String) -> String {
        let whole = self.arguments.to_string();
        match whole.split_once(TOKEN).filter(|_| whole.len() > LONG_ARGUMENTS) {
            Some((start, rest)) => {
                let end = rest.trim_start_matches(TOKEN);
                event(start) + &event(TOKEN).repeat((rest.len() - end.len()) / TOKEN.len() + 1) + &event(end)
            }
            None => event(&whole),
        }
    }
}

fn event(data: Value) -> String {
    let name = data["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
    format!("{name}data: {data}\n\n")
}

impl Reply {
    /// The content type and the body, for request number `number`.
    pub fn encode(&self, path: &str, request: &[u8], number: usize) -> (&'static str, String) {
        let calls = self.calls.iter().enumerate();
        let calls = calls.map(|(index, (name, arguments))| Call {
            index,
            id: format!("call_{number}_{index}"),
            name,
            arguments,
        });
        let (calls, text, input) = (&calls.collect::<Vec<_>>(), self.text_tokens, request.len() / 4);
        let stream = match path.rsplit(['/', ':']).next().unwrap() {
            "completions" if find(request, br#""stream":true"#).is_none() => {
                return ("application/json", whole_completion(text, calls, input, number));
            }
            "completions" => completion(text, calls, input),
            "messages" => anthropic(text, calls, input),
            "responses" => responses(text, calls, input),
            "streamGenerateContent" => gemini(text, calls, input),
            "chat" => return ("application/x-ndjson", ollama(text, calls, input)),
            _ => panic!("no protocol has the path {path}"),
        };
        ("text/event-stream", stream)
    }
}

fn ending(calls: &[Call]) -> &'static str {
    if calls.is_empty() { "stop" } else { "tool_calls" }
}

fn chat_usage(input: usize) -> Value {
    json!({"prompt_tokens": input, "completion_tokens": 10, "total_tokens": input + 10})
}

fn chat_call(call: &Call, arguments: &str) -> Value {
    json!({"index": call.index, "id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}})
}

fn whole_completion(text: usize, calls: &[Call], input: usize, number: usize) -> String {
    let mut message = json!({"role": "assistant", "content": (text > 0).then(|| TOKEN.repeat(text))});
    if !calls.is_empty() {
        message["tool_calls"] = calls.iter().map(|call| chat_call(call, &call.arguments.to_string())).collect();
    }
    let choice = json!({"index": 0, "message": message, "finish_reason": ending(calls)});
    let id = format!("reply-{number}");
    json!({"id": id, "object": "chat.completion", "created": 0, "model": "scripted", "choices": [choice], "usage": chat_usage(input)})
        .to_string()
}

fn completion(text: usize, calls: &[Call], input: usize) -> String {
    let delta = |delta| event(json!({"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": delta}]}));
    let mut events = delta(json!({"content": TOKEN})).repeat(text);
    for call in calls {
        events += &delta(json!({"tool_calls": [chat_call(call, "")]}));
        events += &call
            .streamed(|piece| delta(json!({"tool_calls": [{"index": call.index, "function": {"arguments": piece}}]})));
    }
    let end =
        json!({"choices": [{"index": 0, "delta": {}, "finish_reason": ending(calls)}], "usage": chat_usage(input)});
    events + &event(end) + "data: [DONE]\n\n"
}

fn anthropic(text: usize, calls: &[Call], input: usize) -> String {
    let block = |index: usize, start: Value, deltas: String| {
        event(json!({"type": "content_block_start", "index": index, "content_block": start}))
            + &deltas
            + &event(json!({"type": "content_block_stop", "index": index}))
    };
    let delta = |index: usize, delta| event(json!({"type": "content_block_delta", "index": index, "delta": delta}));
    let mut events = event(json!({"type": "message_start", "message": {"usage": {"input_tokens": input}}}));
    let words = delta(0, json!({"type": "text_delta", "text": TOKEN})).repeat(text);
    events += &block(0, json!({"type": "text", "text": ""}), words);
    for call in calls {
        let pieces =
            call.streamed(|piece| delta(call.index + 1, json!({"type": "input_json_delta", "partial_json": piece})));
        events +=
            &block(call.index + 1, json!({"type": "tool_use", "id": call.id, "name": call.name, "input": {}}), pieces);
    }
    let reason = if calls.is_empty() { "end_turn" } else { "tool_use" };
    events +=
        &event(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 10}}));
    events + &event(json!({"type": "message_stop"}))
}

fn responses(text: usize, calls: &[Call], input: usize) -> String {
    let mut events =
        event(json!({"type": "response.output_text.delta", "output_index": 0, "delta": TOKEN})).repeat(text);
    for call in calls {
        let index = call.index + 1;
        let item = |kind: &str, arguments: String| {
            let item = json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments});
            event(json!({"type": kind, "output_index": index, "item": item}))
        };
        events += &item("response.output_item.added", String::new());
        events += &call.streamed(|piece| {
            event(json!({"type": "response.function_call_arguments.delta", "output_index": index, "delta": piece}))
        });
        events += &item("response.output_item.done", call.arguments.to_string());
    }
    let usage = json!({"input_tokens": input, "output_tokens": 10, "total_tokens": input + 10});
    let response = json!({"id": "reply", "status": "completed", "model": "scripted", "output": [], "usage": usage});
    events + &event(json!({"type": "response.completed", "response": response}))
}

/// It sends a call whole, as Ollama does.
fn gemini(text: usize, calls: &[Call], input: usize) -> String {
    let part = |part| event(json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]}));
    let call = |call: &Call| part(json!({"functionCall": {"id": call.id, "name": call.name, "args": call.arguments}}));
    let usage = json!({"promptTokenCount": input, "candidatesTokenCount": 10});
    part(json!({"text": TOKEN})).repeat(text)
        + &calls.iter().map(call).collect::<String>()
        + &event(json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage}))
}

fn ollama(text: usize, calls: &[Call], input: usize) -> String {
    let line = |message: Value| format!("{}\n", json!({"message": message, "done": false}));
    let call = |call: &Call| {
        line(json!({"tool_calls": [{"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}]}))
    };
    let end = json!({"done": true, "done_reason": "stop", "prompt_eval_count": input, "eval_count": 10});
    line(json!({"content": TOKEN})).repeat(text) + &calls.iter().map(call).collect::<String>() + &format!("{end}\n")
}
