//! A scripted model that sends only keep-alives for longer than `stall_seconds`.

use futures_util::{StreamExt, stream};

use super::{replies::saying, *};

async fn reply_after(provider: &'static str, keep_alive: &'static str) -> Result<String, ModelError> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let respond = move || async move {
        let waiting = stream::iter(0..30).then(move |_| async move {
            tokio::time::sleep(Duration::from_millis(50)).await;
            keep_alive.as_bytes().to_vec()
        });
        let pieces = waiting.chain(stream::iter(saying(provider, "Done", None).pieces));
        axum::body::Body::from_stream(pieces.map(Ok::<_, std::io::Error>))
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(respond)).into_future());
    Ok(ask(&mut talk(provider, &url, "stall_seconds: 1")).await?.text)
}

#[tokio::test]
async fn comments_and_blank_lines_are_not_a_stall() {
    let mut cases = vec![("ollama", "\n"), ("anthropic", "event: ping\ndata: {\"type\": \"ping\"}\n\n")];
    for provider in ["openai-compatible", "anthropic", "openai", "gemini"] {
        cases.extend([(provider, ": processing\n\n"), (provider, "\n")]);
    }
    let replies = cases.into_iter().map(|(provider, keep_alive)| reply_after(provider, keep_alive));
    for reply in futures_util::future::join_all(replies).await {
        assert_eq!(reply.unwrap(), "Done");
    }
}
