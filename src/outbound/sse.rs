//! Reads server-sent events in bounded memory.

use std::{
    fmt::Debug,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt};
use sse_stream::{Sse, SseByteStream};

#[derive(Debug, thiserror::Error)]
pub enum SseError<E> {
    #[error("an event is larger than {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("{0}")]
    Malformed(String),
    /// The error of the stream of bytes.
    #[error("the stream broke off")]
    Body(E),
}

/// The events in `bytes`, up to the first error. Comments yield no event, so a caller that must know whether the
/// server is alive puts its timeout on `bytes`.
pub fn events<E: Debug + Send + Sync + 'static>(
    bytes: impl Stream<Item = Result<Bytes, E>>,
    max_event_bytes: usize,
) -> impl Stream<Item = Result<Sse, SseError<E>>> {
    let since_last_event = Arc::new(AtomicUsize::new(0));
    let counter = since_last_event.clone();
    let bounded = bytes.map(move |chunk| {
        let chunk = chunk.map_err(SseError::Body)?;
        if counter.fetch_add(chunk.len(), Relaxed) > max_event_bytes {
            return Err(SseError::TooLarge(max_event_bytes));
        }
        Ok(chunk)
    });
    SseByteStream::new(bounded).inspect(move |_| since_last_event.store(0, Relaxed)).map_err(|error| match error {
        sse_stream::Error::Body(error) => *error.downcast().expect("`bounded` yields no other type of error"),
        error => SseError::Malformed(error.to_string()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn read(chunks: Vec<Result<&'static str, u8>>) -> Vec<Result<Sse, SseError<u8>>> {
        events(futures_util::stream::iter(chunks).map_ok(Bytes::from), 10).collect().await
    }

    #[tokio::test]
    async fn the_limit_is_for_each_event_and_the_first_error_ends_the_stream() {
        assert!(matches!(read(vec![Ok("data: a\n\n"); 3]).await[..], [Ok(_), Ok(_), Ok(_)]));
        assert!(matches!(read(vec![Ok("data: a\n"); 9]).await[..], [Err(SseError::TooLarge(10))]));
        assert!(matches!(read(vec![Err(7), Ok("data: a\n\n")]).await[..], [Err(SseError::Body(7))]));
    }
}
