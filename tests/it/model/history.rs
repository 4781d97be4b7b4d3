//! The tools and history that we write for Anthropic, Responses and Gemini, beside what genai makes of the same turns.

use flightdeck::protocol::Image;
use genai::{
    ModelIden, ServiceTarget,
    adapter::AdapterKind,
    chat::{CacheControl, ChatMessage, ChatRequest, ContentPart, MessageContent, Tool, ToolCall, ToolResponse},
    resolver::{AuthData, Endpoint},
};
use serde_json::Value;

use super::{mock::*, *};

/// A wide step with an image, then an answer, a follow-up, and a step of one call.
fn turns() -> Vec<Turn> {
    let reply = |text: &str, ids: &[&str]| {
        let call =
            |id: &&str| TurnCall { wire_id: (*id).into(), tool: "read".into(), arguments: r#"{"path":"x"}"#.into() };
        Turn::Assistant { text: text.into(), extra: None, calls: ids.iter().map(call).collect() }
    };
    let mut seen = result("a", "one");
    if let Turn::Result { images, .. } = &mut seen {
        images.push(Image { media_type: "image/png".into(), data: "AAAA".into() });
    }
    let wide = [reply("Reading.", &["a", "b"]), seen, result("b", "two")];
    wide.into_iter()
        .chain([reply("Done.", &[]), Turn::User("More.".into()), reply("", &["c"]), result("c", "three")])
        .collect()
}

fn in_genais_types(adapter: AdapterKind) -> ChatRequest {
    let parts = |parts: &[ContentPart]| MessageContent::from_parts(parts.to_vec());
    let text = ContentPart::from_text;
    let call = |id: &str| {
        let fn_arguments = json!({"path": "x"});
        ContentPart::ToolCall(ToolCall {
            call_id: id.into(),
            fn_name: "read".into(),
            fn_arguments,
            thought_signatures: None,
        })
    };
    let result = |id: &str, text: &str| ContentPart::ToolResponse(ToolResponse::new(id, text));
    let image = ContentPart::from_binary_base64("image/png", "AAAA", None);
    let schema = json!({"type": "object", "properties": {"path": {"type": "string"}}});
    let mut tool = Tool::new("read").with_description("Reads a file.").with_schema(schema);
    tool.strict = (adapter == AdapterKind::OpenAIResp).then_some(false);
    let messages = vec![
        ChatMessage::user("Go."),
        ChatMessage::assistant(parts(&[text("Reading."), call("a"), call("b")])),
        ChatMessage::tool(parts(&[result("a", "one"), result("b", "two")])),
        ChatMessage::user(parts(&[text("An image from read:"), image])),
        ChatMessage::assistant("Done."),
        ChatMessage::user("More.").with_options(CacheControl::Ephemeral),
        ChatMessage::assistant(parts(&[call("c")])),
        ChatMessage::tool(parts(&[result("c", "three")])).with_options(CacheControl::Ephemeral),
    ];
    ChatRequest::new(messages).with_tools([tool])
}

#[tokio::test]
async fn a_history_that_grew_request_by_request_is_what_genai_writes_at_once() {
    for (provider, adapter, field) in [
        ("anthropic", AdapterKind::Anthropic, "messages"),
        ("openai", AdapterKind::OpenAIResp, "input"),
        ("gemini", AdapterKind::Gemini, "contents"),
    ] {
        let mock = Mock::start([Response::text(400, "only the request matters")]).await;
        // This model wants a signature on the first call of each reply.
        let entry = format!("default: {{ provider: {provider}, name: gemini-3-pro, base_url: '{}' }}", mock.url);
        let mut conversation = begin(&models(&entry));
        for turn in turns() {
            if matches!(turn, Turn::Assistant { .. }) {
                ask(&mut conversation).await.unwrap_err();
            }
            conversation.push(turn);
        }
        ask(&mut conversation).await.unwrap_err();

        let (endpoint, auth) = (Endpoint::from_owned(format!("{}/", mock.url)), AuthData::from_single("none"));
        let target = ServiceTarget { endpoint, auth, model: ModelIden::new(adapter, "gemini-3-pro") };
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let genai = genai::Client::builder().with_reqwest(http).build().unwrap();
        genai.exec_chat(target, in_genais_types(adapter), None).await.unwrap_err();
        let (ours, mut theirs) = (mock.body(3), mock.body(4));
        // To Anthropic a text is short for one block.
        let messages = theirs.get_mut("messages").and_then(Value::as_array_mut).into_iter().flatten();
        for content in messages.map(|message| &mut message["content"]).filter(|content| content.is_string()) {
            *content = json!([{"type": "text", "text": content}]);
        }
        assert_eq!((&ours[field], &ours["tools"]), (&theirs[field], &theirs["tools"]), "{provider}");
    }
}
