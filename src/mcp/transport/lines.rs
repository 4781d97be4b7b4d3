//! The transport for anything that carries whole messages in order: lines on a pipe, events or frames.

use std::{io, sync::Arc, time::Duration};

use futures_util::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::Transport,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    sync::mpsc,
};

use crate::mcp::{
    connection::McpConnectionState,
    decode::{self, MessageDecoder},
    request::RequestState,
};

/// How long replies that are already on their way may take, once a server has stopped reading or has exited.
pub const DRAIN_TIMEOUT: Duration = Duration::from_millis(100);
/// Replies to a server that asks and never reads are dropped past this.
const MAX_QUEUED: usize = 1 << 16;
const END_BYTES: usize = 128;

/// Reads lines in bounded memory. It may be dropped and resumed at any await.
pub struct LineReader<R> {
    reader: BufReader<R>,
    max_bytes: usize,
    line: RawLine,
}

#[derive(Default)]
pub struct RawLine {
    /// All of it, or as much as is allowed.
    pub start: Vec<u8>,
    /// The last bytes of a line that is too long; otherwise empty.
    pub end: Vec<u8>,
}

impl<R: AsyncRead + Unpin> LineReader<R> {
    pub fn new(reader: R, max_bytes: usize) -> Self {
        Self { reader: BufReader::with_capacity(max_bytes.min(64 << 10), reader), max_bytes, line: RawLine::default() }
    }

    pub async fn next(&mut self) -> Option<RawLine> {
        loop {
            // A flood of short lines is served from the buffer, and must still let other work run.
            tokio::task::coop::consume_budget().await;
            let buffer = self.reader.fill_buf().await.ok()?;
            if buffer.is_empty() {
                return Some(std::mem::take(&mut self.line)).filter(|line| !line.start.is_empty());
            }
            let newline = memchr::memchr(b'\n', buffer);
            let piece = &buffer[..newline.unwrap_or(buffer.len())];
            let RawLine { start, end } = &mut self.line;
            let (kept, excess) = piece.split_at(piece.len().min(self.max_bytes - start.len()));
            start.extend_from_slice(kept);
            if !excess.is_empty() {
                if end.is_empty() {
                    end.extend_from_slice(&start[start.len().saturating_sub(END_BYTES)..]);
                }
                end.extend_from_slice(excess);
                end.drain(..end.len().saturating_sub(END_BYTES));
            }
            let used = piece.len() + usize::from(newline.is_some());
            self.reader.consume(used);
            if newline.is_some() {
                return Some(std::mem::take(&mut self.line));
            }
        }
    }
}

/// Messages that wait to be sent.
pub struct Outbox(mpsc::Receiver<(String, Option<Arc<RequestState>>)>);

impl Outbox {
    /// From here on the message counts as sent, unless `mark_unsent` is called.
    pub async fn next(&mut self) -> Option<(String, Option<Arc<RequestState>>)> {
        loop {
            let (text, request) = self.0.recv().await?;
            if request.as_ref().is_none_or(|request| request.mark_sent()) {
                return Some((text, request));
            }
        }
    }
}

pub struct LineTransport {
    incoming: BoxStream<'static, RawLine>,
    decoder: MessageDecoder,
    queue: mpsc::Sender<(String, Option<Arc<RequestState>>)>,
    state: Arc<McpConnectionState>,
}

impl LineTransport {
    /// The connection closes when `incoming` or `write` ends.
    pub fn new<W: Future<Output: Send> + Send + 'static>(
        incoming: impl Stream<Item = RawLine> + Send + 'static,
        write: impl FnOnce(Outbox) -> W,
        state: &Arc<McpConnectionState>,
    ) -> Self {
        let (queue, queued) = mpsc::channel(MAX_QUEUED);
        let (closed, writing) = (state.closed.clone(), write(Outbox(queued)));
        tokio::spawn(async move {
            if closed.run_until_cancelled(writing).await.is_some() {
                tokio::time::sleep(DRAIN_TIMEOUT).await;
                closed.cancel();
            }
        });
        Self { incoming: incoming.boxed(), decoder: MessageDecoder::default(), queue, state: state.clone() }
    }

    pub fn over(
        reader: impl AsyncRead + Send + Unpin + 'static,
        writer: impl AsyncWrite + Send + Unpin + 'static,
        state: &Arc<McpConnectionState>,
    ) -> Self {
        let reader = LineReader::new(reader, decode::MAX_MESSAGE_BYTES);
        let incoming = stream::unfold(reader, |mut reader| async { Some((reader.next().await?, reader)) });
        Self::new(incoming, |outbox| write(writer, outbox), state)
    }

    fn decode(&mut self, line: &RawLine) -> Option<ServerJsonRpcMessage> {
        if !line.end.is_empty() {
            self.state.log.record("stdout", &format!("(a line that {} was dropped)", decode::too_long()));
            return decode::unreadable_reply(&line.start, &line.end, decode::too_long());
        }
        let text = encoding_rs::UTF_8.decode_with_bom_removal(&line.start).0;
        // A banner that was printed without a line end stands before the next reply. Later on, words before a message
        // more likely mean that the server logs its traffic, and what it quotes must not be taken for a reply.
        let (noise, rest) = text.split_at(text.find('{').unwrap_or(text.len()));
        let quoted =
            noise.contains(char::is_alphabetic) && (!self.decoder.is_in_handshake() || rest.contains("\"method\""));
        let message = if quoted { None } else { self.decoder.decode(rest) };
        let noise = if message.is_some() { noise } else { &text };
        if !noise.trim().is_empty() {
            self.state.record_stdout(noise);
        }
        message
    }
}

async fn write(mut writer: impl AsyncWrite + Unpin, mut outbox: Outbox) -> io::Result<()> {
    while let Some((mut line, request)) = outbox.next().await {
        line.push('\n');
        let written = writer.write(line.as_bytes()).await;
        if written.is_err()
            && let Some(request) = request
        {
            request.mark_unsent();
        }
        writer.write_all(&line.as_bytes()[written?..]).await?;
    }
    Ok(())
}

impl Transport<RoleClient> for LineTransport {
    type Error = io::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.decoder.note_sent(&message);
        let queued = serde_json::to_string(&message).map_err(io::Error::other).and_then(|line| {
            let request = RequestState::from_message(&message);
            self.queue.try_send((line, request)).map_err(|_| io::Error::other("it is not reading"))
        });
        std::future::ready(queued)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        while let Some(line) = self.incoming.next().await {
            if let Some(message) = self.decode(&line) {
                return Some(message);
            }
        }
        self.state.closed.cancel();
        None
    }

    async fn close(&mut self) -> io::Result<()> {
        self.state.closed.cancel();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, test_runner::TestRunner};

    use super::*;

    #[test]
    fn lines_are_kept_up_to_the_limit_and_a_longer_one_harms_no_other() {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let holds = |(lines, max_bytes): (Vec<String>, usize)| {
            let text: String = lines.iter().flat_map(|line| [line, "\n"]).collect();
            let mut reader = LineReader::new(text.as_bytes(), max_bytes);
            for line in lines.iter().map(String::as_bytes) {
                let RawLine { start, end } = runtime.block_on(reader.next()).unwrap();
                assert_eq!(start, line[..line.len().min(max_bytes)]);
                assert_eq!(
                    end,
                    if line.len() > max_bytes { &line[line.len().saturating_sub(END_BYTES)..] } else { &[] }
                );
            }
            assert!(runtime.block_on(reader.next()).is_none());
            Ok(())
        };
        TestRunner::deterministic().run(&(vec(".{0,90}", 0..5), 1..200usize), holds).unwrap();
    }
}
