//! OpenAI's Responses. Paths in comments are those of the `openai` package.

use super::*;

/// `types/responses/response_create_params.py`
const FIELDS: &str = "model input instructions tools tool_choice stream store include reasoning temperature top_p \
                      max_output_tokens text metadata parallel_tool_calls prompt_cache_key truncation";

pub fn check(received: &Received) -> Checked {
    let is_addressed = match received.provider {
        // `lib/azure.py`
        "azure" => {
            received.path == "/openai/v1/responses"
                && (received.has_header("api-key", KEY) || received.has_bearer_token())
        }
        _ => received.path == "/v1/responses" && received.has_bearer_token(),
    };
    require(is_addressed, "wrong path or key")?;
    only_fields(received.body, FIELDS)?;
    let (items, mut open_calls) = (list(&received.body["input"]), Vec::new());
    for (position, item) in items.iter().enumerate() {
        if let Some(id) = item["id"].as_str() {
            // The API's error messages.
            let issued =
                received.issued.get(id).ok_or("Item not found. Items are not persisted when `store` is false")?;
            let output = list(issued);
            let start = position.checked_sub(output.iter().position(|own| own["id"] == id).unwrap());
            let sent = start.and_then(|start| items.get(start..start + output.len()));
            let sent = sent.filter(|sent| sent[0]["id"] == output[0]["id"]);
            let sent = sent.ok_or("Item was provided without its required 'reasoning' item")?;
            // `types/responses/response_reasoning_item_param.py`, and `response_output_message_param.py` for `phase`.
            require(sent == output, "the output items did not come back as they were sent")?;
        } else if item["role"] == "assistant" {
            // `types/responses/easy_input_message_param.py`: only this form needs no id.
            require(item["content"].is_string(), "Missing required parameter: 'id'")?;
        }
        // The API's error messages.
        match text(&item["type"]) {
            "function_call" => {
                require(text(&item["call_id"]).len() <= 64, "Invalid 'call_id': string too long")?;
                open_calls.push(&item["call_id"]);
            }
            "function_call_output" => {
                let call = open_calls.iter().position(|id| **id == item["call_id"]);
                open_calls.remove(call.ok_or("No tool call found for function call output")?);
            }
            "reasoning" => require(!item["id"].is_null(), "invalid_encrypted_content")?,
            _ => {}
        }
    }
    require(open_calls.is_empty(), "No tool output found for function call")
}

pub fn respond(received: &mut Received, said: &str, calls: &[(&str, Value)]) -> String {
    let number = received.number;
    let message = |phase: &str, said: &str| {
        json!({
            "type": "message", "id": format!("msg_{number}_{phase}"), "role": "assistant", "status": "completed",
            "phase": phase, "content": [{"type": "output_text", "text": said, "annotations": []}],
        })
    };
    let mut output = vec![
        json!({"type": "reasoning", "id": format!("rs_{number}"), "summary": [], "encrypted_content": format!("signed{number}x")}),
        message("commentary", if calls.is_empty() { "I will sum up." } else { said }),
    ];
    output.extend(calls.is_empty().then(|| message("final_answer", said)));
    for (n, (name, arguments)) in calls.iter().enumerate() {
        output.push(json!({
            "type": "function_call", "id": format!("fc_{number}_{n}"), "call_id": format!("call_{number}_{n}"),
            "name": name, "arguments": arguments.to_string(), "status": "completed",
        }));
    }
    let response = |status, output: &[Value]| {
        json!({
            "id": "resp_1", "object": "response", "created_at": 1, "model": "m", "status": status, "output": output,
            "parallel_tool_calls": true, "tool_choice": "auto", "tools": [], "error": null,
        })
    };
    let mut events = vec![json!({"type": "response.created", "response": response("in_progress", &[])})];
    for (index, item) in output.iter().enumerate() {
        received.issued.insert(text(&item["id"]).into(), output.clone().into());
        events.push(json!({"type": "response.output_item.added", "output_index": index, "item": item}));
        for piece in item["content"][0]["text"].as_str().into_iter().flat_map(halves) {
            events.push(json!({
                "type": "response.output_text.delta", "item_id": item["id"], "output_index": index,
                "content_index": 0, "delta": piece, "logprobs": [],
            }));
        }
        events.push(json!({"type": "response.output_item.done", "output_index": index, "item": item}));
    }
    let mut whole = response("completed", &output);
    whole["usage"] = json!({
        "input_tokens": 100, "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": 20, "output_tokens_details": {"reasoning_tokens": 5}, "total_tokens": 120,
    });
    events.push(json!({"type": "response.completed", "response": whole}));
    let numbered = |(position, mut data): (usize, Value)| {
        data["sequence_number"] = position.into();
        event(data)
    };
    events.into_iter().enumerate().map(numbered).collect()
}
