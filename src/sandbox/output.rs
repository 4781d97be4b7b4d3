//! As much of a program's output as is worth keeping.

use std::sync::{Arc, Mutex};

use tokio::{io::AsyncReadExt, net::unix::pipe};
use tokio_util::sync::CancellationToken;

use crate::{protocol::locked, secrets::Secrets};

/// A program that prints this much is stuck in a loop, and reading it would keep the engine busy.
pub(super) const MAX_OUTPUT_BYTES: usize = 256 << 20;

/// Standard output and error as one text, redacted before it is cut to its start and its end.
#[derive(Clone)]
pub struct ProcessOutput {
    buffer: Arc<Mutex<OutputBuffer>>,
    half: usize,
    secrets: Secrets,
    pub(super) over_limit: CancellationToken,
}

#[derive(Default)]
struct OutputBuffer {
    text: String,
    /// Where text was cut out, and how many bytes.
    gap: Option<(usize, usize)>,
    lines: usize,
}

impl ProcessOutput {
    pub(super) fn new(limit: usize, secrets: &Secrets) -> Self {
        Self { buffer: Arc::default(), half: limit / 2, secrets: secrets.clone(), over_limit: CancellationToken::new() }
    }

    /// What has arrived since it was last taken.
    pub fn take(&self) -> String {
        let OutputBuffer { mut text, gap, .. } = std::mem::take(&mut *locked(&self.buffer));
        if let Some((at, bytes)) = gap {
            text.insert_str(at, &format!("\n[{bytes} bytes left out]\n"));
        }
        text
    }

    /// Up to `bytes` from the end of what has not been taken.
    pub fn tail(&self, bytes: usize) -> String {
        let text = &locked(&self.buffer).text;
        text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..].to_owned()
    }

    /// How many lines have arrived since it was last taken.
    pub fn lines(&self) -> usize {
        locked(&self.buffer).lines
    }

    pub(super) async fn fill(self, mut pipe: pipe::Receiver) {
        let mut decoder = encoding_rs::UTF_8.new_decoder();
        let (mut chunk, mut pending, mut total) = (vec![0; 64 * 1024], String::new(), 0);
        loop {
            let count = pipe.read(&mut chunk).await.unwrap_or(0);
            pending.reserve(decoder.max_utf8_buffer_length(count).unwrap_or_default());
            _ = decoder.decode_to_string(&chunk[..count], &mut pending, count == 0);
            self.append(&self.secrets.take_redacted(&mut pending));
            total += count;
            if count == 0 {
                return self.append(&self.secrets.redact(&pending));
            } else if total > MAX_OUTPUT_BYTES {
                return self.over_limit.cancel();
            }
        }
    }

    fn append(&self, more: &str) {
        let OutputBuffer { text, gap, lines } = &mut *locked(&self.buffer);
        *lines += memchr::memchr_iter(b'\n', more.as_bytes()).count();
        *text += more;
        if text.len() > 2 * self.half {
            let (at, bytes) = gap.get_or_insert((text.floor_char_boundary(self.half), 0));
            let cut = *at..text.ceil_char_boundary(text.len() - self.half);
            *bytes += cut.len();
            text.drain(cut);
        }
    }
}
