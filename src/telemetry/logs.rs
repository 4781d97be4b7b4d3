//! Log files in the state folder: one a day, the last week's kept, redacted, and never on the screen.

use std::{io, path::Path, sync::Mutex};

use tracing_appender::rolling::{RollingFileAppender, Rotation};
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::{protocol::escape_control, secrets::Secrets};

const MAX_LOG_FILES: usize = 7;
const DEFAULT_FILTER: &str = "warn,flightdeck=info";

/// `FLIGHTDECK_LOG` sets the levels, as in `debug` or `warn,flightdeck=debug`.
pub fn start(folder: &Path, secrets: Secrets) -> io::Result<()> {
    let filter = std::env::var("FLIGHTDECK_LOG").unwrap_or_else(|_| DEFAULT_FILTER.into());
    let filter: Targets = filter.parse().map_err(|error| io::Error::other(format!("FLIGHTDECK_LOG: {error}")))?;
    crate::journal::create_private_folder(folder)?;
    let files =
        RollingFileAppender::builder().rotation(Rotation::DAILY).filename_prefix("flightdeck").filename_suffix("log");
    let files = files.max_log_files(MAX_LOG_FILES).build(folder).map_err(io::Error::other)?;
    let layer = tracing_subscriber::fmt::layer()
        .log_internal_errors(false)
        .with_writer(Mutex::new(RedactingWriter { files, secrets }));
    tracing_subscriber::registry().with(filter).with(layer).try_init().map_err(io::Error::other)
}

struct RedactingWriter {
    files: RollingFileAppender,
    secrets: Secrets,
}

impl io::Write for RedactingWriter {
    /// The formatter hands over one whole entry at a time.
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        self.files.write_all(escape_control(&self.secrets.redact(&String::from_utf8_lossy(entry))).as_bytes())?;
        Ok(entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.files.flush()
    }
}
