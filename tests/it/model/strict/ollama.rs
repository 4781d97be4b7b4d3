//! Ollama. The fields are those of `ChatRequest` and `Message` in the `ollama` package's `_types.py`.
//!
//! The real server refuses little, and loses things silently instead. The stand-in refuses in those cases too.

use super::*;

pub fn check(received: &Received) -> Checked {
    let body = received.body;
    require(received.path == "/api/chat", "404 page not found")?;
    only_fields(body, "model messages tools stream think options format keep_alive")?;
    let window = body["options"]["num_ctx"].as_u64().ok_or("without `num_ctx`, the prompt is cut to 4,096 tokens")?;
    require(window > 4096, "the window is Ollama's default, and not the model's")?;
    let mut open_calls = VecDeque::new();
    for message in list(&body["messages"]) {
        only_fields(message, "role content thinking images tool_name tool_calls")?;
        require(message["content"].is_string(), "cannot unmarshal into messages.content of type string")?;
        for image in list(&message["images"]) {
            longest_side(text(image))?;
        }
        if message["role"] == "tool" {
            require(open_calls.pop_front() == Some(&message["tool_name"]), "a result does not name its tool")?;
        }
        for call in list(&message["tool_calls"]) {
            require(call["function"]["arguments"].is_object(), "cannot unmarshal string into tool_calls.arguments")?;
            open_calls.push_back(&call["function"]["name"]);
        }
    }
    require(open_calls.is_empty(), "a call has no result")
}

pub fn respond(received: &mut Received, said: &str, calls: &[(&str, Value)]) -> String {
    let mut messages = vec![json!({"content": "", "thinking": format!("signed{}x", received.number)})];
    messages.extend(halves(said).map(|piece| json!({"content": piece})));
    for (name, arguments) in calls {
        messages.push(json!({"content": "", "tool_calls": [{"function": {"name": name, "arguments": arguments}}]}));
    }
    let mut stream = String::new();
    for mut message in messages {
        message["role"] = "assistant".into();
        stream += &format!("{}\n", json!({"model": "m", "message": message, "done": false}));
    }
    let end = json!({
        "model": "m", "message": {"role": "assistant", "content": ""},
        "done": true, "done_reason": "stop", "prompt_eval_count": 100, "eval_count": 20,
    });
    format!("{stream}{end}\n")
}
