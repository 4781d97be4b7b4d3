//! As much of a program's output as is worth keeping.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::{io::AsyncReadExt, net::unix::pipe};
use tokio_util::sync::CancellationToken;

use crate::secrets::Secrets;

/// A program that prints this much is stuck in a loop, and reading it would keep the engine busy.
pub(super) const FLOOD_BYTES: usize = 256 << 20;

/// Standard output and error as one text, redacted before it is cut to its start and its end.
#[derive(Clone)]
pub struct Output {
    kept: Arc<Mutex<Kept>>,
    half: usize,
    secrets: Secrets,
    pub(super) flooded: CancellationToken,
}

#[derive(Default)]
struct Kept {
    text: String,
    /// Where text was cut out, and how many bytes.
    gap: Option<(usize, usize)>,
}

impl Output {
    pub(super) fn new(limit: usize, secrets: &Secrets) -> Self {
        Self { kept: Arc::default(), half: limit / 2, secrets: secrets.clone(), flooded: CancellationToken::new() }
    }

    /// What has arrived since it was last taken.
    pub fn take(&self) -> String {
        let Kept { mut text, gap } = std::mem::take(&mut *self.lock());
        if let Some((at, bytes)) = gap {
            text.insert_str(at, &format!("\n[{bytes} bytes left out]\n"));
        }
        text
    }

    pub(super) async fn fill(self, mut pipe: pipe::Receiver) {
        let mut decoder = encoding_rs::UTF_8.new_decoder();
        let (mut chunk, mut pending, mut total) = (vec![0; 64 * 1024], String::new(), 0);
        loop {
            let count = pipe.read(&mut chunk).await.unwrap_or(0);
            pending.reserve(decoder.max_utf8_buffer_length(count).unwrap_or_default());
            _ = decoder.decode_to_string(&chunk[..count], &mut pending, count == 0);
            self.keep(&self.secrets.release(&mut pending));
            total += count;
            if count == 0 {
                return self.keep(&self.secrets.redact(&pending));
            } else if total > FLOOD_BYTES {
                return self.flooded.cancel();
            }
        }
    }

    fn keep(&self, more: &str) {
        let Kept { text, gap } = &mut *self.lock();
        *text += more;
        if text.len() > 2 * self.half {
            let (at, bytes) = gap.get_or_insert((text.floor_char_boundary(self.half), 0));
            let cut = *at..text.ceil_char_boundary(text.len() - self.half);
            *bytes += cut.len();
            text.drain(cut);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Kept> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
