//! Replies that are no answer, errors that say what to do, and what is particular to one provider.

use flightdeck::{
    model::{ModelErrorKind, fit_images},
    protocol::{Image, driver::ModelErrorClass},
};
use serde_json::Value;

use super::{mock::*, *};

const PROVIDERS: [&str; 5] = ["openai-compatible", "anthropic", "openai", "gemini", "ollama"];

/// A reply with this text, which ends for `reason`, or else normally.
pub fn saying(provider: &str, text: &str, reason: Option<&str>) -> Response {
    match provider {
        "anthropic" => Response::events(&[
            json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
            json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}),
            json!({"type": "message_delta", "delta": {"stop_reason": reason.unwrap_or("end_turn")}}),
            json!({"type": "message_stop"}),
        ]),
        "openai" => Response::events(&[
            json!({"type": "response.output_text.delta", "delta": text}),
            json!({"type": "response.completed", "response": {"status": "completed", "incomplete_details": {"reason": reason}}}),
        ]),
        "gemini" => Response::events(&[
            json!({"candidates": [{"content": {"parts": [{"text": text}]}, "finishReason": reason.unwrap_or("STOP")}]}),
        ]),
        "ollama" => Response::json(200, json!({"message": {"content": text}, "done": true, "done_reason": reason})),
        _ => Response::deltas(&[json!({"content": text})], reason.unwrap_or("stop")),
    }
}

#[tokio::test]
async fn what_is_no_answer_is_asked_for_twice_more_and_then_fails_with_its_reason() {
    let cases = [
        (" \n", None, "was empty"),
        ("<think>Hm.</think>", None, "only reasoning"),
        ("Half of", Some("CONTINUATION"), "CONTINUATION"),
        ("", Some("UNEXPECTED_TOOL_CALL"), "UNEXPECTED_TOOL_CALL"),
        ("Half of", Some("a_reason_from_the_future"), "a_reason_from_the_future"),
        ("I will read it. <tool_call>{\"name\": \"read\"}</tool_call>", None, "as text"),
        ("Reading.\n<function=read>\n<parameter=path>", None, "as text"),
        ("First:\n<tools>\n{\"name\": \"read\", \"path\": \"a\"}\n</tools>\nThen more.", None, "as text"),
        ("[TOOL_CALLS]read[ARGS]{}", None, "as text"),
        (r#"{"name": "read", "parameters": {}}"#, None, "as text"),
    ];
    for provider in PROVIDERS {
        for (text, reason, words) in cases {
            let bad = saying(provider, text, reason);
            let mock = Mock::start([bad.clone(), bad.clone(), bad.clone(), bad, saying(provider, "Yes", None)]).await;
            let mut conversation = talk(provider, &mock.url, "");
            let error = ask(&mut conversation).await.unwrap_err();
            assert!(error.kind == ModelErrorKind::Failed && error.message.contains(words), "{provider}: {error}");
            assert_eq!(mock.log().requests.len(), 3);
            assert_eq!(ask(&mut conversation).await.unwrap().text, "Yes");
        }
    }
}

#[tokio::test]
async fn an_answer_may_talk_about_call_markup() {
    for text in [
        "Qwen writes `<tool_call>` first.",
        "```\n<tool_call>{}</tool_call>\n```",
        r#"{"name": "Ann", "arguments": 2}"#,
    ] {
        let mock = Mock::start([Response::saying(text)]).await;
        assert_eq!(ask(&mut chat(&mock.url, "")).await.unwrap().text, text);
    }
}

#[tokio::test]
async fn a_refusal_and_mere_commentary_are_no_answer() {
    let output = |message: Value| {
        Response::events(&[
            json!({"type": "response.completed", "response": {"status": "completed", "output": [message]}}),
        ])
    };
    let cases = [
        ("openai-compatible", Response::deltas(&[json!({"refusal": "I cannot."})], "stop"), "it refused: I cannot"),
        ("openai-compatible", Response::deltas(&[json!({"reasoning_content": "Hm."})], "stop"), "only reasoning"),
        ("openai", output(json!({"type": "message", "content": [{"refusal": "I cannot."}]})), "it refused: I cannot"),
        ("openai", output(json!({"type": "message", "phase": "commentary", "content": [{"text": "Next"}]})), "empty"),
    ];
    for (provider, response, words) in cases {
        let mock = Mock::start([response]).await;
        let error = ask(&mut talk(provider, &mock.url, "")).await.unwrap_err();
        assert!(error.message.contains(words), "{error}");
    }
}

#[tokio::test]
async fn a_leading_think_element_is_reasoning_and_goes_back_as_it_came() {
    for provider in PROVIDERS {
        let mock = Mock::start([saying(provider, "<think>Hm.</think>\n\nAPPROVED", None)]).await;
        let mut conversation = talk(provider, &mock.url, "");
        let (reply, shown, _) = watch(&mut conversation).await;
        let reply = reply.unwrap();
        assert_eq!([&reply.text, &shown], ["APPROVED"; 2], "{provider}");
        step(&reply).into_iter().chain([Turn::User("More.".into())]).for_each(|turn| conversation.push(turn));
        ask(&mut conversation).await.unwrap();
        assert!(mock.log().requests[1].text.contains(r#""<think>Hm.</think>\n\nAPPROVED""#), "{provider}");
    }
}

#[tokio::test]
async fn mistrals_thinking_parts_go_back_joined() {
    let thinking = |text| json!({"type": "thinking", "thinking": [{"type": "text", "text": text}]});
    let deltas = [json!({"content": [thinking("H")]}), json!({"content": [thinking("m.")]}), json!({"content": "Yes"})];
    let mock = Mock::start([Response::deltas(&deltas, "stop")]).await;
    let mut conversation = talk("mistral", &mock.url, "");
    step(&ask(&mut conversation).await.unwrap()).into_iter().for_each(|turn| conversation.push(turn));
    ask(&mut conversation).await.unwrap();
    assert_eq!(mock.body(1)["messages"][2]["content"], json!([thinking("Hm."), {"type": "text", "text": "Yes"}]));
}

#[tokio::test]
async fn a_wait_that_is_given_in_the_body_is_observed() {
    let retry_info = json!([{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37s"}]);
    let in_stream =
        |message| Response::events(&[json!({"type": "error", "code": "rate_limit_exceeded", "message": message})]);
    let cases = [
        ("gemini", Response::json(429, json!({"error": {"message": "Quota exceeded", "details": retry_info}})), 37.0),
        ("openai", in_stream("Please try again in 40s. Visit"), 40.0),
        ("openai", in_stream("Try again in 1m2.5s"), 62.5),
        ("openai", in_stream("Please try again in 850ms."), 0.85),
        ("groq", Response::text(429, "Please retry after 9 seconds."), 9.0),
    ];
    for (provider, response, seconds) in cases {
        let mock = Mock::start([response]).await;
        let (sender, mut waits) = tokio::sync::mpsc::unbounded_channel();
        let mut note = |progress: ModelProgress| {
            if let ModelProgress::Retrying { wait, .. } = progress {
                sender.send(wait.as_secs_f64()).unwrap();
            }
        };
        let mut conversation = talk(provider, &mock.url, "");
        tokio::select! {
            reply = conversation.ask(&mut note) => panic!("{reply:?}"),
            wait = waits.recv() => assert!((seconds..=seconds * 1.1).contains(&wait.unwrap()), "{seconds}: {wait:?}"),
        }
    }
}

#[tokio::test]
async fn a_throttle_is_retried_a_spend_limit_is_held_and_a_policy_refusal_is_not_sent_again() {
    let error = |status, code, message| Response::json(status, json!({"error": {"code": code, "message": message}}));
    let failed = |code| {
        Response::events(&[json!({"type": "response.failed", "response": {"error": {"code": code, "message": "No."}}})])
    };
    let limit = "You have reached your specified workspace API usage limits.";
    let cases = [
        ("qwen", error(429, "insufficient_quota", "You exceeded your quota"), ModelErrorKind::Failed, 3, true),
        ("openai", error(429, "insufficient_quota", "You exceeded your quota"), ModelErrorKind::Outage, 1, false),
        ("anthropic", error(400, "invalid_request_error", limit), ModelErrorKind::Outage, 1, false),
        ("openai", failed("invalid_prompt"), ModelErrorKind::Failed, 1, false),
        ("openai", failed("bio_policy"), ModelErrorKind::Failed, 1, false),
        ("openai", failed("server_error"), ModelErrorKind::Failed, 3, true),
        // The class does not depend on the words of our own hints.
        ("groq", error(400, "", "try later, or give the model `fallbacks`"), ModelErrorKind::Failed, 1, false),
    ];
    for (provider, response, kind, requests, transient) in cases {
        let mock = Mock::start([response]).await;
        let error = ask(&mut talk(provider, &mock.url, "")).await.unwrap_err();
        let expected = (kind, requests, ModelErrorClass { transient, local: false });
        assert_eq!((error.kind, mock.log().requests.len(), error.class), expected, "{error}");
    }
}

#[tokio::test]
async fn openrouter_gets_cache_marks_for_claude_and_its_cost_is_used() {
    let mut response = Response::saying("Hi");
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 1000, "completion_tokens": 1, "cost": 0.25}});
    response.pieces.insert(2, Response::events(&[usage]).pieces.concat());
    let mock = Mock::start([response]).await;
    let priced = "price: { input: 1000, output: 0 }";
    for (name, more, marks, cost) in
        [("anthropic/x", "", 3, 0.25), ("qwen/x", priced, 3, 1.0), ("openai/x", "", 0, 0.25)]
    {
        let entry = entry("openrouter", &mock.url, more).replace("name: m", &format!("name: {name}"));
        let mut conversation = begin(&models(&format!("default: {entry}")));
        for _ in 0..4 {
            let reply = ask(&mut conversation).await.unwrap();
            assert_eq!(reply.usage.cost, cost);
            step(&reply).into_iter().chain([Turn::User("More.".into())]).for_each(|turn| conversation.push(turn));
        }
        let last = mock.log().requests.pop().unwrap();
        let is_marked = |position: usize| last.body["messages"][position]["content"][0]["cache_control"].is_object();
        assert_eq!(last.text.matches("cache_control").count(), marks);
        assert_eq!([0, 5, 7].map(is_marked), [marks > 0; 3]);
    }
}

#[tokio::test]
async fn a_request_that_grew_between_sendings_is_the_one_that_a_restart_writes() {
    for provider in PROVIDERS.into_iter().chain(["mistral"]) {
        let mock = Mock::start([saying(provider, "Hi", None)]).await;
        let (mut grown, mut restarted) = (talk(provider, &mock.url, ""), talk(provider, &mock.url, ""));
        let call = TurnCall { wire_id: "a".into(), tool: "read".into(), arguments: "{}".into() };
        let reply = Turn::Assistant { text: "".into(), extra: None, calls: vec![call] };
        let round = [Turn::User("One.".into()), reply, result("a", "ok"), Turn::User("Two.".into())];
        for turn in round.iter().cycle().take(12) {
            ask(&mut grown).await.unwrap();
            grown.push(turn.clone());
            restarted.push(turn.clone());
        }
        ask(&mut grown).await.unwrap();
        ask(&mut restarted).await.unwrap();
        assert!(mock.body(12).is_object() && mock.body(12) == mock.body(13), "{provider}");
    }
}

#[tokio::test]
async fn reasoning_in_a_journal_of_format_2_still_goes_back() {
    let cases = [
        (
            "anthropic",
            json!({"thoughts": [{"signature": "c2ln"}, {"text": "Hm."}], "signatures": []}),
            ("/messages/1/content/0", json!({"type": "thinking", "thinking": "Hm.", "signature": "c2ln"})),
        ),
        (
            "openai",
            json!({"thoughts": [{"signature": "c2ln"}], "signatures": []}),
            ("/input/1", json!({"type": "reasoning", "encrypted_content": "c2ln", "summary": []})),
        ),
        (
            "gemini",
            json!({"thoughts": [{"signature": "c2ln"}], "signatures": [["c2ln"]]}),
            ("/contents/1/parts/0/thoughtSignature", json!("c2ln")),
        ),
        ("deepseek", json!({"message": {"reasoning_content": "Hm."}}), ("/messages/2/reasoning_content", json!("Hm."))),
    ];
    for (provider, attached, (place, expected)) in cases {
        let mock = Mock::start([saying(provider, "Hi", None)]).await;
        let mut conversation = talk(provider, &mock.url, "");
        let extra = json!({"from": format!("{provider}/m"), "attached": attached}).to_string();
        let call = TurnCall { wire_id: "a".into(), tool: "read".into(), arguments: "{}".into() };
        conversation.push(Turn::Assistant { text: "".into(), extra: Some(extra.into()), calls: vec![call] });
        conversation.push(result("a", "ok"));
        ask(&mut conversation).await.unwrap();
        assert_eq!(mock.body(0).pointer(place), Some(&expected), "{provider}");
    }
}

#[tokio::test]
async fn a_token_is_reused_renewed_once_if_it_is_refused_and_never_shown() {
    let folder = tempfile::tempdir().unwrap();
    let runs = folder.path().join("runs").display().to_string();
    let script = format!("echo >>{runs}; echo short-lived-token-$(grep -c ^ {runs})");
    let refused = Response::text(401, "short-lived-token-2 has expired");
    let mock = Mock::start([Response::saying("Hi"), Response::saying("Hi"), refused]).await;
    let mut conversation = chat(&mock.url, &format!("api_key_command: [sh, -c, '{script}']"));
    ask(&mut conversation).await.unwrap();
    ask(&mut conversation).await.unwrap();
    let error = ask(&mut conversation).await.unwrap_err();
    let sent = Vec::from_iter(mock.log().requests.iter().map(|request| request.headers["authorization"].clone()));
    assert_eq!(sent, [1, 1, 1, 2].map(|run| format!("Bearer short-lived-token-{run}")));
    assert!(error.class.local && !error.message.contains("token-2"), "{error}");

    for (command, words) in [
        ("[sh, -c, 'echo Please log in >&2; exit 1']", "Please log in"),
        ("[echo, two words]", "a token and nothing else"),
        ("[no-such-program-anywhere]", "could not run"),
    ] {
        let error = ask(&mut chat(&mock.url, &format!("api_key_command: {command}"))).await.unwrap_err();
        assert!(error.class.local && error.message.contains(words), "{error}");
    }
}

#[tokio::test]
async fn a_tall_image_is_scaled_and_a_small_one_is_untouched() {
    use base64::{Engine, prelude::BASE64_STANDARD};
    for (format, size, expected) in [
        (image::ImageFormat::Png, (128, 9000), (28, 2000)),
        (image::ImageFormat::Jpeg, (4000, 16), (2000, 8)),
        (image::ImageFormat::Png, (20, 10), (20, 10)),
    ] {
        let mut bytes = std::io::Cursor::new(Vec::new());
        image::GrayImage::new(size.0, size.1).write_to(&mut bytes, format).unwrap();
        let data = BASE64_STANDARD.encode(bytes.get_ref()).into();
        let images = vec![Image { media_type: format.to_mime_type().into(), data }];
        let turn = Turn::Result { wire_id: "a".into(), tool: "read".into(), text: "".into(), failed: false, images };
        let Turn::Result { images, .. } = fit_images(turn).await else { panic!() };
        let sent =
            image::load_from_memory_with_format(&BASE64_STANDARD.decode(&*images[0].data).unwrap(), format).unwrap();
        assert_eq!(((sent.width(), sent.height()), &*images[0].media_type), (expected, format.to_mime_type()));
    }
}

#[tokio::test]
async fn the_reasoning_effort_is_spelled_as_each_model_takes_it() {
    let cases = [
        ("anthropic", "claude-opus-5", "high", "/output_config/effort", json!("high")),
        ("anthropic", "claude-opus-5", "none", "/thinking", json!({"type": "disabled"})),
        ("anthropic", "claude-haiku-4-5", "high, max_tokens: 4000", "/thinking/budget_tokens", json!(3000)),
        ("openai", "m", "none", "/reasoning/effort", json!("none")),
        ("gemini", "gemini-2.5-flash", "low", "/generationConfig/thinkingConfig/thinkingBudget", json!(1024)),
        ("gemini", "gemini-flash-latest", "low", "/generationConfig/thinkingConfig/thinkingLevel", json!("LOW")),
        ("ollama", "qwen3", "none", "/think", json!(false)),
        ("ollama", "gpt-oss", "high", "/think", json!("high")),
    ];
    for (provider, name, effort, place, expected) in cases {
        let mock = Mock::start([saying(provider, "Hi", None)]).await;
        let entry = entry(provider, &mock.url, &format!("parameters: {{ reasoning_effort: {effort} }}"));
        let entry = entry.replace("name: m", &format!("name: {name}"));
        ask(&mut begin(&models(&format!("default: {entry}")))).await.unwrap();
        assert_eq!(mock.body(0).pointer(place), Some(&expected), "{name}");
    }
}
