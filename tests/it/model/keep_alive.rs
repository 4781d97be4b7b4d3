//! A scripted model that sends only keep-alives for longer than `stall_seconds`.

use futures_util::{StreamExt, stream};

use super::{mock::Response, *};

async fn reply_after(keep_alive: &'static str) -> Result<String, ModelError> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let respond = move || async move {
        let waiting = stream::iter(0..30).then(move |_| async move {
            tokio::time::sleep(Duration::from_millis(50)).await;
            keep_alive.as_bytes().to_vec()
        });
        let pieces = waiting.chain(stream::iter(Response::saying("Done").pieces));
        axum::body::Body::from_stream(pieces.map(Ok::<_, std::io::Error>))
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(respond)).into_future());
    Ok(ask(&mut chat(&url, "stall_seconds: 1")).await?.text)
}

#[tokio::test]
async fn comments_and_blank_lines_are_not_a_stall() {
    let (comments, blank_lines) = tokio::join!(reply_after(": processing\n\n"), reply_after("\n"));
    assert_eq!([comments.unwrap(), blank_lines.unwrap()], ["Done", "Done"]);
}
