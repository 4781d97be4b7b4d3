//! The last lines that a server wrote outside the protocol. They never reach the screen by themselves.

use std::{
    collections::VecDeque,
    sync::Mutex,
    time::{Duration, Instant},
};

use super::locked;
use crate::{
    protocol::{Text, escape_control_line, push_bounded, truncate},
    secrets::Secrets,
};

const MAX_LINES: usize = 100;
const MAX_LINE_BYTES: usize = 1000;
/// Past this, a flood is kept out of the log file.
const MAX_TRACED_PER_SECOND: u32 = 100;

#[derive(Default)]
pub struct ServerLog {
    pub server: Text,
    secrets: Secrets,
    buffer: Mutex<LogBuffer>,
}

#[derive(Default)]
struct LogBuffer {
    /// Each with its source, such as `stdout`.
    lines: VecDeque<(&'static str, String)>,
    /// The start of the second in which `traced` lines went to the log file.
    second: Option<Instant>,
    traced: u32,
}

impl ServerLog {
    pub fn new(server: Text, secrets: Secrets) -> Self {
        Self { server, secrets, buffer: Mutex::default() }
    }

    /// Outside text as one short line, with secrets redacted and control characters escaped.
    pub fn sanitize(&self, text: &str) -> String {
        escape_control_line(truncate(self.secrets.redact(text).trim(), MAX_LINE_BYTES))
    }

    pub fn latest(&self) -> Vec<String> {
        locked(&self.buffer).lines.iter().map(|(source, line)| format!("{source}: {line}")).collect()
    }

    pub fn last_from(&self, source: &str) -> Option<String> {
        locked(&self.buffer).lines.iter().rfind(|(own, _)| *own == source).map(|(_, line)| line.clone())
    }

    /// Returns the line as it was kept.
    pub fn record(&self, source: &'static str, text: &str) -> String {
        let (line, mut buffer) = (self.sanitize(text), locked(&self.buffer));
        if buffer.second.is_none_or(|start| start.elapsed() > Duration::from_secs(1)) {
            buffer.second = Some(Instant::now());
            buffer.traced = 0;
        }
        buffer.traced = buffer.traced.saturating_add(1);
        match buffer.traced {
            ..MAX_TRACED_PER_SECOND => tracing::info!(server = &*self.server, "{source}: {line}"),
            MAX_TRACED_PER_SECOND => {
                tracing::warn!(server = &*self.server, "leaving out the rest of this second's lines")
            }
            _ => {}
        }
        push_bounded(&mut buffer.lines, (source, line.clone()), MAX_LINES);
        line
    }
}
