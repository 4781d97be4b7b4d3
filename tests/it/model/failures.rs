//! Which failures are retried, and what the others are called.

use flightdeck::{model::ModelErrorKind::*, secrets::REDACTION_MARKER};

use super::{mock::*, *};

fn error(status: u16, kind: &str, message: &str) -> Response {
    Response::json(status, json!({"error": {"type": kind, "message": message}}))
}

#[tokio::test]
async fn failures_are_sorted_and_only_passing_ones_are_retried() {
    let cases = [
        (error(400, "invalid_request_error", "Bad field"), Failed, 1, "HTTP 400: Bad field"),
        (error(401, "", "Who?"), Failed, 1, "api_key_env"),
        (Response::text(404, ""), Failed, 1, "/v1"),
        (Response::text(200, "<html>Welcome</html>"), Failed, 1, "web page"),
        (Response::json(200, json!({"status": "ok"})), Failed, 1, "not a chat completion"),
        (Response::deltas(&[], "content_filter"), Failed, 1, "content_filter"),
        (error(400, "exceed_context_size_error", "Too much"), Overflow, 1, "context_window"),
        (error(400, "", "This model's maximum context length is 8192 tokens."), Overflow, 1, "8192"),
        (Response::events(&[json!({"error": {"code": "context_length_exceeded"}})]), Overflow, 1, "context_length"),
        (error(402, "", "Pay"), Outage, 1, "top up"),
        (error(429, "insufficient_quota", "No quota"), Outage, 1, "top up"),
        (error(429, "", "Later").header("retry-after: 7200"), Outage, 1, "7200 s"),
        (error(429, "", "Too many tokens for your context window tier"), Failed, 3, "tried 3 times"),
        (Response::text(502, "Bad\r\n\x1b[31mgateway"), Failed, 3, "gateway"),
        (error(200, "server_error", "Oops"), Failed, 3, "Oops"),
    ];
    for (response, kind, requests, words) in cases {
        let mock = Mock::start([response]).await;
        let error = ask(&mut chat(&mock.url, "")).await.unwrap_err();
        assert_eq!((error.kind, mock.log().requests.len()), (kind, requests), "{error}");
        assert!(
            error.message.contains(words)
                && error.message.starts_with("model `default`: ")
                && error.message.contains(&format!(" (m at {})", mock.url)),
            "{error}"
        );
        assert!(!error.message.contains(char::is_control), "{error:?}");
    }
}

#[tokio::test]
async fn an_error_never_quotes_a_key() {
    let mock = Mock::start([error(401, "", &format!("Incorrect key {}", key()))]).await;
    let url = mock.url.replace("//", "//me:pw@") + "?key=abc";
    for provider in ["openai-compatible", "anthropic"] {
        let error = ask(&mut talk(provider, &url, &format!("api_key_env: {KEY_VARIABLE}"))).await.unwrap_err();
        let expected = format!(
            "model `default`: HTTP 401: Incorrect key {REDACTION_MARKER} (m at {}); check the key in PATH",
            mock.url
        );
        assert_eq!(error.message, expected);
    }
}

#[test]
fn an_unset_key_is_reported_before_any_request() {
    let models = models(
        "default: { provider: openai-compatible, name: m, base_url: 'http://127.0.0.1:1', api_key_env: NEVER_SET_KEY }",
    );
    assert!(models.prepare(None, "default", "", &[]).err().unwrap().message.contains("export NEVER_SET_KEY"));
}

#[tokio::test]
async fn a_dead_endpoint_fails_quickly_and_one_that_has_answered_is_an_outage() {
    let mut mock = Mock::start([Response::saying("Hi").header("connection: close")]).await;
    let mut proven = chat(&mock.url, "");
    ask(&mut proven).await.unwrap();
    mock.stop_listening().await;
    assert_eq!(ask(&mut proven).await.unwrap_err().kind, Outage);

    let by_default = models(&format!("default: {{ provider: openai-compatible, name: m, base_url: '{}' }}", mock.url));
    let (reply, _, waits) = watch(&mut begin(&by_default)).await;
    let error = reply.unwrap_err();
    assert!(error.kind == Failed && error.message.contains("cannot connect"), "{error}");
    assert!(waits.iter().sum::<Duration>() < Duration::from_secs(2), "{waits:?}");
}

#[tokio::test]
async fn retry_after_is_honoured_in_each_of_its_forms() {
    let date = jiff::fmt::rfc2822::DateTimePrinter::new()
        .timestamp_to_rfc9110_string(&(jiff::Timestamp::now() + Duration::from_secs(200)));
    for (header, least, most) in [
        ("retry-after: 30".into(), 30, 33),
        ("retry-after-ms: 9000".into(), 9, 10),
        (format!("retry-after: {}", date.unwrap()), 100, 220),
    ] {
        let mock = Mock::start([error(429, "", "Slow down").header(&header)]).await;
        let (sender, mut waits) = tokio::sync::mpsc::unbounded_channel();
        let mut note = |progress: ModelProgress| {
            if let ModelProgress::Retrying { wait, .. } = progress {
                sender.send(wait).unwrap();
            }
        };
        let mut conversation = chat(&mock.url, "");
        tokio::select! {
            reply = conversation.ask(&mut note) => panic!("{reply:?}"),
            wait = waits.recv() => assert!((least..=most).contains(&wait.unwrap().as_secs()), "{header}: {wait:?}"),
        }
    }
}

#[tokio::test]
async fn a_stalled_stream_is_given_up() {
    let mock = Mock::start([Response::events(&[chunk(&json!({"content": "Ha"}))]).then(Ending::Silence)]).await;
    let (reply, _, waits) = watch(&mut chat(&mock.url, "stall_seconds: 0.05")).await;
    assert!(reply.unwrap_err().message.contains("sent nothing for 0.05 s"));
    assert_eq!(waits.len(), 2);
}

#[tokio::test]
async fn a_fallback_gets_the_whole_history_and_stands_in_while_the_model_is_down() {
    let first = Mock::start([Response::saying("One"), error(503, "", "Down")]).await;
    let second = Mock::start([Response::saying("Two"), Response::saying("Three"), error(400, "", "No")]).await;
    let (own, spare) =
        (entry("groq", &first.url, "fallbacks: [spare]"), entry("xai", &second.url, "context_window: 9000"));
    let models = models(&format!("default: {own}, spare: {spare}"));
    let mut conversation = begin(&models);
    for expected in ["One", "Two", "Three"] {
        let reply = ask(&mut conversation).await.unwrap();
        assert_eq!(reply.text, expected);
        step(&reply).into_iter().chain([Turn::User("More.".into())]).for_each(|turn| conversation.push(turn));
    }
    assert_eq!(
        (first.log().requests.len(), first.body(1), models.context_window("default")),
        (4, second.body(0), 9000)
    );
    let error = ask(&mut conversation).await.unwrap_err();
    assert!(error.kind == Outage && error.message.contains("Down") && error.message.contains("`spare`"), "{error}");
}
