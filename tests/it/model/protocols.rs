//! Anthropic, Responses, Gemini and Ollama.

use flightdeck::{
    model::ModelErrorKind,
    protocol::{Image, ProposedCall, Usage},
};
use serde_json::Value;

use super::{mock::*, *};

const PROVIDERS: [&str; 4] = ["anthropic", "openai", "gemini", "ollama"];

/// Some thinking, the text "Reading.", and one call; 100 tokens in, 60 of them cached, and 20 out.
fn events_of(provider: &str) -> Vec<Value> {
    let start = |index, block| json!({"type": "content_block_start", "index": index, "content_block": block});
    let delta = |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let stop = |index| json!({"type": "content_block_stop", "index": index});
    let call = |arguments| json!({"type": "function_call", "id": "fc_1", "call_id": "a", "name": "read", "arguments": arguments});
    let candidate = |part| json!({"content": {"role": "model", "parts": [part]}});
    match provider {
        "anthropic" => vec![
            json!({"type": "message_start", "message": {"usage": {"input_tokens": 10, "cache_creation_input_tokens": 30, "cache_read_input_tokens": 60, "output_tokens": 1}}}),
            start(0, json!({"type": "thinking", "thinking": ""})),
            delta(0, json!({"type": "thinking_delta", "thinking": "Hm."})),
            delta(0, json!({"type": "signature_delta", "signature": "c2ln"})),
            stop(0),
            start(1, json!({"type": "redacted_thinking", "data": "aGlk"})),
            stop(1),
            start(2, json!({"type": "text", "text": ""})),
            delta(2, json!({"type": "text_delta", "text": "Reading."})),
            stop(2),
            start(3, json!({"type": "tool_use", "id": "a", "name": "read", "input": {}})),
            delta(3, json!({"type": "input_json_delta", "partial_json": "{\"path\":"})),
            delta(3, json!({"type": "input_json_delta", "partial_json": "\"x\"}"})),
            stop(3),
            json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 20}}),
            json!({"type": "message_stop"}),
        ],
        "openai" => vec![
            json!({"type": "response.created", "response": {"id": "r", "status": "in_progress"}}),
            json!({"type": "response.output_item.done", "output_index": 0, "item": {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2ln"}}),
            json!({"type": "response.output_text.delta", "output_index": 1, "content_index": 0, "delta": "Reading."}),
            json!({"type": "response.output_item.added", "output_index": 2, "item": call("")}),
            json!({"type": "response.function_call_arguments.delta", "output_index": 2, "delta": r#"{"path":"x"}"#}),
            json!({"type": "response.output_item.done", "output_index": 2, "item": call(r#"{"path":"x"}"#)}),
            json!({"type": "response.completed", "response": {"id": "r", "status": "completed", "model": "m", "output": [],
                "usage": {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 60}, "output_tokens": 20, "total_tokens": 120}}}),
        ],
        "gemini" => vec![
            json!({"candidates": [candidate(json!({"text": "Reading."}))]}),
            json!({"candidates": [candidate(json!({"functionCall": {"id": "a", "name": "read", "args": {"path": "x"}}, "thoughtSignature": "c2ln"}))]}),
            json!({"candidates": [{"content": {"role": "model", "parts": [{"text": ""}]}, "finishReason": "STOP"}],
                "usageMetadata": {"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 15, "thoughtsTokenCount": 5}}),
        ],
        _ => vec![
            json!({"message": {"role": "assistant", "content": "Reading."}, "done": false}),
            json!({"message": {"role": "assistant", "content": "", "tool_calls": [{"id": "a", "function": {"name": "read", "arguments": {"path": "x"}}}]}, "done": false}),
            json!({"message": {"role": "assistant", "content": ""}, "done": true, "done_reason": "stop", "prompt_eval_count": 100, "prompt_eval_cached_count": 60, "eval_count": 20}),
        ],
    }
}

fn stream(provider: &str, events: &[Value]) -> Response {
    match provider {
        "ollama" => Response {
            pieces: events.iter().map(|line| format!("{line}\n").into()).collect(),
            ..Response::text(200, "")
        },
        _ => Response::events(events),
    }
}

/// Makes one step, and returns the request that follows it.
async fn second_request(provider: &str, more: &str) -> Request {
    let mock = Mock::start([stream(provider, &events_of(provider))]).await;
    let more = format!("api_key_env: {KEY_VARIABLE}, {more}");
    let (reply, shown, _) = watch(&mut talk(provider, &mock.url, &more)).await;
    let reply = reply.unwrap();
    assert_eq!(
        (&*reply.text, &*shown, calls(&reply)),
        ("Reading.", "Reading.", vec![["a", "read", r#"{"path":"x"}"#]])
    );
    assert_eq!(reply.usage, Usage { input: 100, output: 20, cached: 60, cost: 0.0 });
    let mut restarted = talk(provider, &mock.url, &more);
    step(&reply).into_iter().for_each(|turn| restarted.push(turn));
    ask(&mut restarted).await.unwrap();
    mock.log().requests.remove(1)
}

#[tokio::test]
async fn anthropic_gets_its_signed_thinking_back_and_cache_marks() {
    let request = second_request("anthropic", "parameters: { max_tokens: 99 }, extra_body: { top_k: 5 }").await;
    assert_eq!(
        (&*request.target, &request.headers["x-api-key"], &*request.headers["anthropic-version"]),
        ("/v1/messages", &key(), "2023-06-01")
    );
    let mark = json!({"type": "ephemeral"});
    assert_eq!(request.body["system"], json!([{"type": "text", "text": "Be brief.", "cache_control": mark}]));
    let expected = json!([
        {"role": "user", "content": [{"type": "text", "text": "Go.", "cache_control": mark}]},
        {"role": "assistant", "content": [
            {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"},
            {"type": "redacted_thinking", "data": "aGlk"},
            {"type": "text", "text": "Reading."},
            {"type": "tool_use", "id": "a", "name": "read", "input": {"path": "x"}},
        ]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "ok", "cache_control": mark}]},
    ]);
    assert_eq!(
        (&request.body["messages"], &request.body["max_tokens"], &request.body["top_k"]),
        (&expected, &json!(99), &json!(5))
    );
}

#[tokio::test]
async fn responses_gets_its_encrypted_reasoning_back_and_stores_nothing() {
    let request = second_request("openai", "parameters: { reasoning_effort: high }").await;
    assert_eq!((&*request.target, &request.headers["authorization"]), ("/v1/responses", &format!("Bearer {}", key())));
    let expected = json!([
        {"role": "user", "content": "Go."},
        {"type": "message", "role": "assistant", "content": "Reading."},
        {"type": "reasoning", "id": "rs_1", "encrypted_content": "c2ln", "summary": []},
        {"type": "function_call", "id": "fc_1", "call_id": "a", "name": "read", "arguments": r#"{"path":"x"}"#},
        {"type": "function_call_output", "call_id": "a", "output": "ok"},
    ]);
    let body = request.body;
    assert_eq!(body["input"], expected);
    assert_eq!(
        json!([body["store"], body["reasoning"], body["tools"][0]["strict"]]),
        json!([false, {"effort": "high"}, false])
    );
    assert!(second_request("openai", "").await.body["include"].is_null());
}

#[tokio::test]
async fn gemini_gets_each_signature_back_on_its_call() {
    let request = second_request("gemini", "").await;
    assert_eq!(
        (&*request.target, &request.headers["x-goog-api-key"]),
        ("/v1beta/models/m:streamGenerateContent?alt=sse", &key())
    );
    let call = json!({"functionCall": {"id": "a", "name": "read", "args": {"path": "x"}}, "thoughtSignature": "c2ln"});
    assert_eq!(request.body["contents"][1], json!({"role": "model", "parts": [{"text": "Reading."}, call]}));
    assert_eq!(request.body["contents"][2]["parts"][0]["functionResponse"]["response"]["output"], "ok");
}

#[tokio::test]
async fn ollama_carries_a_call_and_its_result() {
    let request = second_request(
        "ollama",
        "context_window: 9000, parameters: { temperature: 0.5 }, extra_body: { options: { seed: 1 } }",
    )
    .await;
    assert_eq!(
        (&*request.target, &request.body["options"]),
        ("/api/chat", &json!({"num_ctx": 9000, "temperature": 0.5, "seed": 1}))
    );
    assert_eq!(request.body["messages"][3], json!({"role": "tool", "tool_name": "read", "content": "ok"}));
}

#[tokio::test]
async fn a_stream_cut_after_any_event_is_asked_for_again() {
    for provider in PROVIDERS {
        let events = events_of(provider);
        for (kept, ending) in (0..events.len()).flat_map(|kept| [(kept, Ending::Clean), (kept, Ending::Cut)]) {
            let mock = Mock::start([stream(provider, &events[..kept]).then(ending), stream(provider, &events)]).await;
            let (reply, shown, waits) = watch(&mut talk(provider, &mock.url, "")).await;
            assert_eq!(
                (reply.unwrap().calls.len(), &*shown, waits.len()),
                (1, "Reading.", 1),
                "{provider} after {kept}"
            );
        }
    }
}

#[tokio::test]
async fn statuses_and_errors_within_streams_are_sorted() {
    let failed = json!({"type": "response.failed", "response": {"id": "r", "status": "failed", "model": "m", "output": [],
        "error": {"code": "context_length_exceeded", "message": "Too much"}}});
    let anthropic = |kind, message| json!({"type": "error", "error": {"type": kind, "message": message}});
    let cases = [
        (
            "anthropic",
            Response::json(400, anthropic("invalid_request_error", "prompt is too long: 9 > 8")),
            ModelErrorKind::Overflow,
            1,
            "9 > 8",
        ),
        (
            "anthropic",
            Response::json(400, anthropic("invalid_request_error", "Your credit balance is too low")),
            ModelErrorKind::Outage,
            1,
            "top up",
        ),
        (
            "anthropic",
            Response::events(&[anthropic("overloaded_error", "Overloaded")]),
            ModelErrorKind::Failed,
            3,
            "Overloaded",
        ),
        ("openai", Response::events(&[failed]), ModelErrorKind::Overflow, 1, "Too much"),
        ("openai", Response::text(429, "").header("retry-after: 7200"), ModelErrorKind::Outage, 1, "7200 s"),
        (
            "gemini",
            Response::events(&[json!({"promptFeedback": {"blockReason": "SAFETY"}})]),
            ModelErrorKind::Failed,
            1,
            "SAFETY",
        ),
        (
            "ollama",
            Response::json(404, json!({"error": "model 'm' not found"})),
            ModelErrorKind::Failed,
            1,
            "not found",
        ),
        ("ollama", stream("ollama", &[json!({"error": "runner died"})]), ModelErrorKind::Failed, 3, "runner died"),
    ];
    for (provider, response, kind, requests, words) in cases {
        let mock = Mock::start([response]).await;
        let error = ask(&mut talk(provider, &mock.url, "")).await.unwrap_err();
        assert!(
            error.kind == kind && error.message.contains(words) && mock.log().requests.len() == requests,
            "{error:?}"
        );
    }
}

#[tokio::test]
async fn a_call_cut_off_by_the_output_limit_is_flagged_and_cache_writes_are_priced() {
    let mut events = events_of("anthropic");
    events.drain(12..14);
    events[12]["delta"]["stop_reason"] = "max_tokens".into();
    let mock = Mock::start([Response::events(&events)]).await;
    let reply = ask(&mut talk("anthropic", &mock.url, "price: { input: 4, output: 20, cached: 1, cache_write: 5 }"))
        .await
        .unwrap();
    assert_eq!((reply.cut_off, calls(&reply), reply.usage.cost), (true, vec![["a", "read", "{\"path\":"]], 0.00065));
}

#[tokio::test]
async fn another_providers_history_is_converted() {
    let source = Mock::start([stream("gemini", &events_of("gemini"))]).await;
    let mut reply = ask(&mut talk("gemini", &source.url, "")).await.unwrap();
    reply.calls.push(ProposedCall { wire_id: "functions.read:1".into(), ..reply.calls[0].clone() });
    let mut turns = [step(&reply), step(&reply)].concat();
    if let Turn::Result { images, .. } = &mut turns[4] {
        images.push(Image { media_type: "image/png".into(), data: "AAAA".into() });
    }
    let mock = Mock::start([Response::events(&events_of("anthropic"))]).await;
    let mut fork = talk("anthropic", &mock.url, "");
    turns.into_iter().for_each(|turn| fork.push(turn));
    ask(&mut fork).await.unwrap();

    let request = &mock.log().requests[0];
    let blocks = request.body["messages"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|message| message["content"].as_array())
        .flatten();
    let ids = |key: &str| blocks.clone().filter_map(|block| block[key].as_str()).collect::<Vec<_>>();
    assert_eq!((ids("id"), ids("tool_use_id")), (vec!["a", "c00000001", "c00000003", "c00000004"], ids("id")));
    assert_eq!(request.body["messages"][4]["content"][3]["source"]["data"], "AAAA");
    assert!(!request.text.contains("c2ln") && !request.headers.contains_key("x-api-key"));
}

#[tokio::test]
async fn a_long_number_in_a_call_is_not_rounded() {
    const LONG: &str = "12345678901234567890123";
    for provider in PROVIDERS {
        let mut response = stream(provider, &events_of(provider));
        for piece in &mut response.pieces {
            *piece = String::from_utf8_lossy(piece).replace(r#"\"x\""#, LONG).replace(r#""x""#, LONG).into();
        }
        let mock = Mock::start([response]).await;
        let reply = ask(&mut talk(provider, &mock.url, "")).await.unwrap();
        assert_eq!(reply.calls[0].arguments, format!(r#"{{"path":{LONG}}}"#), "{provider}");
    }
}

#[tokio::test]
async fn a_chat_stream_may_cut_an_emoji_in_half_or_between_chunks() {
    let mut response = Response::deltas(&["a HIGH", "LOW b HIGH", " c"].map(|text| json!({"content": text})), "stop");
    for piece in &mut response.pieces {
        *piece = String::from_utf8_lossy(piece).replace("HIGH", r"\ud83d").replace("LOW", r"\ude00").into();
    }
    let mock = Mock::start([response]).await;
    assert_eq!(ask(&mut chat(&mock.url, "")).await.unwrap().text, "a \u{1f600} b \u{fffd} c");
}

#[tokio::test]
async fn half_an_emoji_is_one_replacement_character_and_costs_no_second_request() {
    for provider in PROVIDERS {
        let mut response = stream(provider, &events_of(provider));
        for piece in &mut response.pieces {
            *piece = String::from_utf8_lossy(piece).replace("Reading.", r"Reading \ud83d").into();
        }
        let mock = Mock::start([response]).await;
        let (reply, shown, _) = watch(&mut talk(provider, &mock.url, "")).await;
        let reply = reply.unwrap();
        assert_eq!((&*reply.text, &*shown), ("Reading \u{fffd}", "Reading \u{fffd}"), "{provider}");
        assert_eq!((calls(&reply), mock.log().requests.len()), (vec![["a", "read", r#"{"path":"x"}"#]], 1));
    }
}
