//! What a chat-completions server is sent.

use flightdeck::protocol::{Image, ProposedCall};

use super::{mock::*, *};

#[tokio::test]
async fn a_request_has_the_prompt_tools_key_and_headers() {
    let mock = Mock::start([Response::saying("Hi")]).await;
    let more = format!("api_key_env: {KEY_VARIABLE}, headers: {{ X-Team: blue }}");
    ask(&mut chat(&format!("{}/v1/?api-version=1", mock.url), &more)).await.unwrap();
    let request = &mock.log().requests[0];
    assert_eq!(request.target, "/v1/chat/completions?api-version=1");
    assert_eq!(
        (&request.headers["authorization"], &*request.headers["x-team"]),
        (&format!("Bearer {}", key()), "blue")
    );
    let schema = json!({"type": "object", "properties": {"path": {"type": "string"}}});
    let expected = json!({
        "model": "m", "stream": true, "stream_options": {"include_usage": true},
        "tools": [{"type": "function", "function": {"name": "read", "description": "Reads a file.", "parameters": schema}}],
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Go."}],
    });
    assert_eq!(request.body, expected);
}

#[tokio::test]
async fn each_request_only_appends_to_the_last_on_one_connection_until_it_is_cleared() {
    let call = json!({"tool_calls": [{"index": 0, "id": "a", "function": {"name": "read", "arguments": "{}"}}]});
    let mock = Mock::start([Response::deltas(&[call], "tool_calls")]).await;
    let mut conversation = chat(&mock.url, "");
    for _ in 0..20 {
        step(&ask(&mut conversation).await.unwrap()).into_iter().for_each(|turn| conversation.push(turn));
    }
    let log = mock.log();
    assert!(log.requests.windows(2).all(|pair| pair[1].text.starts_with(pair[0].text.trim_end_matches("]}"))));
    assert!(log.opened < 5, "{} connections", log.opened);

    conversation.clear();
    conversation.push(Turn::User("Go.".into()));
    ask(&mut conversation).await.unwrap();
    assert_eq!(mock.body(20), mock.body(0));
}

#[tokio::test]
async fn what_a_provider_attaches_goes_back_to_it_after_a_restart_and_to_no_other() {
    let detail = |text| json!([{"type": "reasoning.text", "index": 0, "text": text}]);
    let signature = json!({"google": {"thought_signature": "c2ln"}});
    let deltas = [
        json!({"role": "assistant", "content": null, "reasoning_content": "ha", "reasoning_details": detail("ho")}),
        json!({"reasoning_content": "ha", "reasoning_details": detail("ho"), "refusal": null}),
        json!({"reasoning_content": null, "tool_calls": [{"index": 0, "id": "a", "function": {"name": "read", "arguments": "{}"}, "extra_content": signature}]}),
    ];
    let mock = Mock::start([Response::deltas(&deltas, "tool_calls")]).await;
    let turns = step(&ask(&mut chat(&mock.url, "")).await.unwrap());
    for provider in ["openai-compatible", "groq"] {
        let mut restarted = talk(provider, &mock.url, "");
        turns.iter().for_each(|turn| restarted.push(turn.clone()));
        ask(&mut restarted).await.unwrap();
    }
    let call = json!({"id": "a", "type": "function", "function": {"name": "read", "arguments": "{}"}});
    let mut expected = json!({"role": "assistant", "content": null, "tool_calls": [call]});
    assert_eq!(mock.body(2)["messages"][2], expected);
    (expected["reasoning_content"], expected["reasoning_details"]) = ("haha".into(), detail("hoho"));
    expected["tool_calls"][0]["extra_content"] = signature;
    assert_eq!(mock.body(1)["messages"][2], expected);
}

#[tokio::test]
async fn images_follow_the_last_result_of_their_step_if_the_model_takes_them() {
    let mock = Mock::start([Response::saying("Hi")]).await;
    let call = |id: &str| ProposedCall { wire_id: id.into(), tool: "read".into(), arguments: "{}".into() };
    for more in ["images: true", ""] {
        let mut conversation = chat(&mock.url, more);
        conversation.push(step(&Reply { calls: vec![call("a"), call("b")], ..Reply::default() }).remove(0));
        let images = vec![Image { media_type: "image/png".into(), data: "AAAA".into() }];
        conversation.push(Turn::Result {
            wire_id: "a".into(),
            tool: "read".into(),
            text: "a.png".into(),
            failed: false,
            images,
        });
        conversation.push(Turn::Result {
            wire_id: "b".into(),
            tool: "read".into(),
            text: "no file".into(),
            failed: true,
            images: vec![],
        });
        ask(&mut conversation).await.unwrap();
    }
    let (with, without) = (&mock.body(0)["messages"], &mock.body(1)["messages"]);
    assert_eq!(with[4], json!({"role": "tool", "tool_call_id": "b", "content": "Error: no file"}));
    assert_eq!(with[5]["content"][1], json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}));
    assert!(without[5].is_null() && without[3]["content"].as_str().unwrap().contains("images are left out"));
}

#[tokio::test]
async fn an_agents_parameters_are_set_over_its_models_and_null_removes_a_field() {
    let mock = Mock::start([Response::saying("Hi")]).await;
    let own = "parameters: { temperature: 1, max_tokens: 50 }, extra_body: { top_k: 5, seed: 1, stream_options: null }";
    let agent = "parameters: { temperature: 0.5, reasoning_effort: low }, extra_body: { seed: 2 }";
    let cluster =
        load(&format!("models: {{ default: {} }}\nagents: {{ a: {{ {agent} }} }}", entry("deepseek", &mock.url, own)))
            .unwrap();
    let preamble =
        Models::new(&cluster.models, Secrets::default()).prepare(Some(&cluster.agents["a"]), "default", "", &[]);
    ask(&mut Conversation::new(preamble.unwrap())).await.unwrap();
    let expected = json!({
        "model": "m", "stream": true, "messages": [],
        "temperature": 0.5, "max_tokens": 50, "reasoning_effort": "low", "top_k": 5, "seed": 2,
    });
    assert_eq!(mock.body(0), expected);
}

#[tokio::test]
async fn a_probe_passes_only_on_a_well_formed_call() {
    let call = |arguments| {
        Response::deltas(
            &[json!({"tool_calls": [{"id": "a", "function": {"name": "echo", "arguments": arguments}}]})],
            "stop",
        )
    };
    let mock =
        Mock::start([call(r#"{"text":"ready"}"#), Response::saying("done"), call("{"), Response::saying("ready")])
            .await;
    let models = models(&format!("default: {}", entry("openai-compatible", &mock.url, "")));
    models.probe_as("default", None, &[]).await.unwrap();
    assert!(models.probe_as("default", None, &[]).await.unwrap_err().message.contains("malformed"));
    assert!(models.probe_as("default", None, &[]).await.unwrap_err().message.contains("no tool call"));
}
