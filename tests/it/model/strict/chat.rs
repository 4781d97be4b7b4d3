//! Chat completions, with the further rules of DeepSeek, Moonshot and Mistral.

use super::*;

pub fn check(received: &Received) -> Checked {
    let (body, provider) = (received.body, received.provider);
    require(received.path.ends_with("/chat/completions") && received.has_bearer_token(), "wrong path or key")?;
    if provider == "moonshot" {
        // The API's error message.
        require(
            !has_untyped_enum(&body["tools"]),
            "tools.function.parameters is not a valid moonshot flavored json schema",
        )?;
    }
    if provider == "mistral" {
        // `chatcompletionstreamrequest.py` in the `mistralai` package has no such field.
        require(body["stream_options"].is_null(), "stream_options: Extra inputs are not permitted")?;
    }
    let (mut open_calls, mut last_role) = (VecDeque::new(), "");
    for message in list(&body["messages"]) {
        let role = text(&message["role"]);
        // OpenAI's error messages, and `chat_completion_tool_message_param.py` in the `openai` package.
        if role == "tool" {
            require(open_calls.pop_front() == Some(&message["tool_call_id"]), "a 'tool' message answers no call")?;
            require(list(&message["content"]).iter().all(|part| part["type"] == "text"), "a result holds only text")?;
        } else {
            require(open_calls.is_empty(), "'tool_calls' must be followed by tool messages")?;
            open_calls = list(&message["tool_calls"]).iter().map(|call| &call["id"]).collect();
        }
        if role == "assistant" && ["deepseek", "moonshot"].contains(&provider) {
            // `litellm/llms/deepseek/chat/transformation.py`, and the same file for Moonshot.
            let has_reasoning = !text(&message["reasoning_content"]).is_empty();
            require(has_reasoning, "The reasoning_content in the thinking mode must be passed back to the API.")?;
        }
        if provider == "mistral" {
            // `litellm/llms/mistral/chat/transformation.py`
            only_fields(message, "role content tool_calls prefix tool_call_id name")?;
            // The error messages of the API and of the models' template.
            require((last_role, role) != ("tool", "user"), "Unexpected role 'user' after role 'tool'")?;
            require((last_role, role) != ("user", "user"), "conversation roles must alternate user/assistant")?;
            let is_valid = |id: &str| id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric());
            let message = "Tool call id must be a-z, A-Z, 0-9, with a length of 9.";
            require(open_calls.iter().all(|id| is_valid(text(id))), message)?;
        }
        last_role = role;
    }
    require(open_calls.is_empty(), "'tool_calls' must be followed by tool messages")
}

fn has_untyped_enum(value: &Value) -> bool {
    match value {
        Value::Object(fields) => {
            (value["enum"].is_array() && value["type"].is_null()) || fields.values().any(has_untyped_enum)
        }
        other => list(other).iter().any(has_untyped_enum),
    }
}

pub fn respond(received: &mut Received, said: &str, calls: &[(&str, Value)]) -> String {
    let mut deltas = vec![json!({"role": "assistant"})];
    if received.provider != "mistral" {
        deltas.push(json!({"reasoning_content": format!("signed{}x", received.number)}));
    }
    deltas.extend(halves(said).map(|piece| json!({"content": piece})));
    for (index, (name, arguments)) in calls.iter().enumerate() {
        let id = match received.provider {
            "mistral" => format!("m{:04}{index:04}", received.number),
            _ => format!("functions.{name}:{index}"),
        };
        let function = json!({"name": name, "arguments": ""});
        deltas.push(json!({"tool_calls": [{"index": index, "id": id, "type": "function", "function": function}]}));
        for piece in halves(&arguments.to_string()) {
            deltas.push(json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]}));
        }
    }
    let chunk = |delta: Value, reason: Option<&str>| {
        let choice = json!({"index": 0, "delta": delta, "finish_reason": reason});
        json!({"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]})
    };
    let mut last = chunk(json!({}), Some(if calls.is_empty() { "stop" } else { "tool_calls" }));
    last["usage"] = json!({"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120});
    deltas.into_iter().map(|delta| event(chunk(delta, None))).collect::<String>() + &event(last) + "data: [DONE]\n\n"
}
