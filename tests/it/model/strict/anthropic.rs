//! Anthropic's Messages. Paths in comments are those of the `anthropic` package, unless they start with `litellm`.

use std::collections::HashSet;

use super::*;

/// `types/message_create_params.py`, and the sampling settings that older models take.
const FIELDS: &str = "model max_tokens messages system tools tool_choice stream stop_sequences thinking output_config \
                      metadata service_tier cache_control temperature top_p top_k";

pub fn check(received: &Received) -> Checked {
    let mut body = received.body.clone();
    let is_addressed = match received.provider {
        // `_cloud_clients/bedrock/_mantle.py`
        "bedrock" => received.path == "/anthropic/v1/messages" && received.has_bearer_token(),
        // `_cloud_clients/vertex/_client.py`
        "vertex-anthropic" => {
            let version = body.as_object_mut().and_then(|fields| fields.shift_remove("anthropic_version"));
            received.path == "/v1/projects/p/locations/l/publishers/anthropic/models/m:streamRawPredict"
                && received.has_bearer_token()
                && version.is_some_and(|version| version == "vertex-2023-10-16")
                && body["model"].is_null()
        }
        // `_client.py`
        _ => {
            received.path == "/v1/messages"
                && received.has_header("x-api-key", KEY)
                && received.has_header("anthropic-version", "2023-06-01")
        }
    };
    require(is_addressed, "wrong path, key or version")?;
    only_fields(&body, FIELDS)?;
    let max_tokens = body["max_tokens"].as_u64().ok_or("max_tokens: Field required")?;
    // `types/thinking_config_enabled_param.py`
    let budget = body["thinking"]["budget_tokens"].as_u64();
    require(
        budget.is_none_or(|budget| (1024..max_tokens).contains(&budget)),
        "thinking.budget_tokens is out of range",
    )?;
    // `litellm/integrations/anthropic_cache_control_hook.py`
    let marks = body.to_string().matches(r#""cache_control":"#).count();
    require(marks <= 4, "A maximum of 4 blocks with cache_control may be provided")?;

    let messages = list(&body["messages"]);
    let (mut ids, mut open_calls) = (HashSet::new(), Vec::new());
    for (position, message) in messages.iter().enumerate() {
        let blocks = list(&message["content"]);
        require(!blocks.is_empty(), "all messages must have non-empty content")?;
        // `litellm/litellm_core_utils/prompt_templates/factory.py`, for this rule and that of unique ids.
        let results = blocks.iter().take_while(|block| block["type"] == "tool_result");
        require(
            results.map(|block| text(&block["tool_use_id"])).eq(open_calls.drain(..)),
            "`tool_use` ids were found without `tool_result` blocks immediately after",
        )?;
        for block in blocks {
            check_block(block)?;
            if block["type"] == "tool_use" {
                require(ids.insert(text(&block["id"])), "`tool_use` ids must be unique")?;
                open_calls.push(text(&block["id"]));
            }
            if block["type"] == "thinking" {
                let issued = received.issued.get(text(&block["signature"]));
                let issued = issued.ok_or("Invalid `signature` in `thinking` block")?;
                // `types/beta/beta_thinking_block_binding_param.py`
                require(
                    issued["prefix"] == prefix(&body, position),
                    "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
                )?;
                // `types/thinking_block_param.py`
                require(issued["content"] == message["content"], "`thinking` blocks cannot be modified")?;
            }
        }
    }
    // `litellm/llms/anthropic/common_utils.py`
    let last_reply = messages.iter().rfind(|message| message["role"] == "assistant");
    require(
        budget.is_none() || last_reply.is_none_or(|reply| reply["content"][0]["type"] == "thinking"),
        "When `thinking` is enabled, a final `assistant` message must start with a thinking block",
    )?;
    require(messages.last().is_some_and(|last| last["role"] == "user"), "The conversation must end with a user message")
}

fn check_block(block: &Value) -> Checked {
    match text(&block["type"]) {
        // The API's error message.
        "text" => require(!text(&block["text"]).trim().is_empty(), "text content blocks must be non-empty"),
        // The API's error message. It applies this limit from the 21st image on, and the stand-in from the first.
        "image" => require(
            longest_side(text(&block["source"]["data"]))? <= 2000,
            "At least one of the image dimensions exceed max allowed size for many-image requests: 2000 pixels",
        ),
        // `types/tool_use_block_param.py`, and `litellm/llms/anthropic/common_utils.py` for the pattern.
        "tool_use" => {
            only_fields(block, "type id name input caller toolset_name cache_control")?;
            require(block["input"].is_object(), "tool_use.input: Input should be a valid dictionary")?;
            let is_plain = text(&block["id"]).chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
            require(is_plain, "tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'")
        }
        "tool_result" => only_fields(block, "type tool_use_id content is_error cache_control"),
        "thinking" => only_fields(block, "type thinking signature"),
        _ => Err("Input tag does not match any of the expected tags".into()),
    }
}

/// What a signature is bound to. Cache marks are no part of it.
fn prefix(body: &Value, messages: usize) -> String {
    let whole = json!([body["system"], body["tools"], list(&body["messages"])[..messages]]);
    whole.to_string().replace(r#","cache_control":{"type":"ephemeral"}"#, "")
}

pub fn respond(received: &mut Received, said: &str, calls: &[(&str, Value)]) -> String {
    let number = received.number;
    let thinking =
        |n| json!({"type": "thinking", "thinking": "Let me see.", "signature": format!("signed{number}x{n}")});
    let mut content = vec![thinking(0), json!({"type": "text", "text": said})];
    for (n, (name, input)) in calls.iter().enumerate() {
        content.extend((n > 0).then(|| thinking(n)));
        let id = format!("toolu_{number}_{n}");
        content.push(json!({"type": "tool_use", "id": id, "name": name, "input": input, "caller": {"type": "direct"}}));
    }
    let issued = json!({"prefix": prefix(received.body, list(&received.body["messages"]).len()), "content": content});
    let message = json!({
        "id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": [],
        "usage": {"input_tokens": 100, "output_tokens": 1},
    });
    let mut stream = event(json!({"type": "message_start", "message": message})) + &event(json!({"type": "ping"}));
    for (index, block) in content.iter().enumerate() {
        let mut start = block.clone();
        let mut deltas = Vec::new();
        for field in ["text", "thinking", "signature"] {
            if let Some(whole) = block[field].as_str() {
                start[field] = "".into();
                let pieces = if field == "signature" { vec![whole] } else { halves(whole).to_vec() };
                deltas.extend(pieces.iter().map(|piece| json!({"type": format!("{field}_delta"), field: piece})));
            }
        }
        if block["type"] == "tool_use" {
            start["input"] = json!({});
            let input = block["input"].to_string();
            deltas.extend(halves(&input).map(|piece| json!({"type": "input_json_delta", "partial_json": piece})));
        } else if block["type"] == "thinking" {
            received.issued.insert(text(&block["signature"]).into(), issued.clone());
        }
        stream += &event(json!({"type": "content_block_start", "index": index, "content_block": start}));
        for delta in deltas {
            stream += &event(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        }
        stream += &event(json!({"type": "content_block_stop", "index": index}));
    }
    let delta = json!({"stop_reason": if calls.is_empty() { "end_turn" } else { "tool_use" }});
    stream += &event(json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": 20}}));
    stream + &event(json!({"type": "message_stop"}))
}
