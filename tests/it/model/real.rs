//! Against a real llama.cpp server with a window of 8,192 tokens or less, whose address is in `LLAMA_SERVER_URL`.

use flightdeck::model::ModelErrorKind;

use super::*;

#[tokio::test]
#[ignore = "needs a running llama-server"]
async fn three_protocols_carry_a_call_and_report_an_overflow_on_a_real_server() {
    let url = std::env::var("LLAMA_SERVER_URL").unwrap();
    for provider in ["openai-compatible", "anthropic", "openai"] {
        let more = "parameters: { max_tokens: 48 }, extra_body: { parallel_tool_calls: false }";
        let models = models(&format!("default: {}", entry(provider, &url, more)));
        let mut conversation = begin(&models);
        conversation.clear();
        conversation.push(Turn::User("Read the file notes.txt with the tool `read`.".into()));
        let reply = ask(&mut conversation).await.unwrap();
        println!("{provider}: {reply:?}");
        assert!(reply.calls[0].tool == "read" && reply.calls[0].arguments.contains("notes.txt"));
        step(&reply).into_iter().for_each(|turn| conversation.push(turn));
        println!("{provider}: {:?}", ask(&mut conversation).await.unwrap());

        conversation.push(Turn::User("one two three ".repeat(4000).into()));
        assert_eq!(ask(&mut conversation).await.unwrap_err().kind, ModelErrorKind::Overflow);
        println!("{provider}: {:?}", models.probe_as("default", None, &[]).await.unwrap());
    }
}
