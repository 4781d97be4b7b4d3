//! The file of an exported run: JSON Lines of a head, the run's events, and every blob that they refer to.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufRead, BufReader, Read, Write as _},
    os::unix::fs::FileExt,
    path::Path,
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

use super::{CliError, CliResult};
use crate::{protocol::*, state::State};

/// That of the journal whose events it holds. Every earlier one can be read.
pub const EXPORT_FORMAT: u32 = 3;
/// How a [`Line::Blob`] begins and ends. A long one is written and read in pieces.
pub const BLOB_DELIMITERS: [&str; 2] = [r#"{"blob":""#, r#""}"#];
/// A whole number of Base64's groups of four.
const CHUNK_BYTES: u64 = 1 << 20;
/// Of any line but a blob's. Events hold long text only by reference.
const MAX_LINE_BYTES: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ExportLine {
    FlightdeckRun {
        format: u32,
        cluster: ClusterInfo,
    },
    Event(Arc<Event>),
    Blob(Binary),
    /// Tells a whole file from one that was cut short.
    End {
        events: usize,
    },
}

/// An exported run, read back.
pub struct ExportedRun {
    pub cluster: ClusterInfo,
    pub events: Vec<Arc<Event>>,
    pub state: State,
    /// The blobs lie in a temporary file that has no name, each from an offset and for a length.
    blobs: HashMap<Hash, (u64, u64)>,
    spool: File,
    spooled: u64,
}

impl ExportedRun {
    pub fn read(path: &Path) -> CliResult<Self> {
        let faulty = |why: String| CliError::usage(format!("{}: {why}", path.display()));
        let mut file = BufReader::new(File::open(path).map_err(|error| faulty(error.to_string()))?);
        let spool =
            tempfile::tempfile().map_err(|it| CliError::refused(format!("cannot make a temporary file: {it}")))?;
        let (cluster, events, state, blobs) = Default::default();
        let mut recording = Self { cluster, events, state, blobs, spool, spooled: 0 };
        let (mut begun, mut whole) = (false, false);
        for number in 1.. {
            let at_line = |why: &dyn ToString| match begun {
                true => faulty(format!("line {number}: {}", why.to_string())),
                false => faulty("this is not a file that `flightdeck export` wrote".into()),
            };
            let Some(text) = recording.next_line(&mut file).map_err(|error| at_line(&error))? else { break };
            let text = text.trim_start_matches('\u{feff}').trim();
            if text.is_empty() {
                continue;
            }
            match serde_json::from_str(text).map_err(|error| at_line(&error))? {
                ExportLine::FlightdeckRun { format: 1..=EXPORT_FORMAT, cluster } => {
                    (recording.cluster, begun) = (cluster, true)
                }
                ExportLine::FlightdeckRun { .. } => {
                    return Err(faulty("another version of Flightdeck wrote it".into()));
                }
                _ if !begun => return Err(at_line(&"")),
                ExportLine::Event(event) if recording.events.last().map_or(0, |last| last.seq) >= event.seq => {
                    return Err(at_line(&"this event is out of order"));
                }
                ExportLine::Event(event) => {
                    recording.state.apply(&event).map_err(|error| at_line(&error))?;
                    recording.events.push(event);
                }
                ExportLine::Blob(Binary(content)) => recording.store_blob([Ok(content)])?,
                ExportLine::End { events } => whole = events == recording.events.len(),
            }
        }
        if whole && recording.state.runs.len() == 1 {
            Ok(recording)
        } else {
            Err(faulty("it is not one whole run; it may have been cut short".into()))
        }
    }

    /// The line of a long blob is dealt with here, and comes back blank.
    fn next_line(&mut self, file: &mut impl BufRead) -> io::Result<Option<String>> {
        let ([opening, _], mut line) = (BLOB_DELIMITERS, Vec::new());
        if file.take(opening.len() as u64 + CHUNK_BYTES).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        if line.starts_with(opening.as_bytes()) && !line[opening.len()..].contains(&b'"') {
            let (mut piece, mut ended) = (line.split_off(opening.len()), false);
            self.store_blob(std::iter::from_fn(|| {
                let bytes = BASE64_STANDARD.decode(Some(std::mem::take(&mut piece)).filter(|it| !it.is_empty())?);
                let read = file.take(if ended { 0 } else { CHUNK_BYTES }).read_until(b'"', &mut piece);
                ended |= piece.pop_if(|last| *last == b'"').is_some();
                Some(read.and(bytes.map_err(io::Error::other)))
            }))?;
            return file.skip_until(b'\n').map(|_| Some(String::new()));
        }
        if !line.ends_with(b"\n") {
            file.take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
        }
        if line.len() as u64 > MAX_LINE_BYTES {
            return Err(io::Error::other(format!("it is longer than {} MiB", MAX_LINE_BYTES >> 20)));
        }
        String::from_utf8(line).map(Some).map_err(io::Error::other)
    }

    fn store_blob(&mut self, pieces: impl IntoIterator<Item = io::Result<Vec<u8>>>) -> io::Result<()> {
        let mut hasher = blake3::Hasher::new();
        for piece in pieces {
            let piece = piece?;
            hasher.update(&piece);
            self.spool.write_all(&piece)?;
        }
        self.blobs.insert(hasher.finalize().into(), (self.spooled, hasher.count()));
        self.spooled += hasher.count();
        Ok(())
    }

    /// At most `limit` bytes from `offset`.
    pub fn blob(&self, hash: Hash, offset: u64, limit: u64) -> Result<Vec<u8>, EngineError> {
        let (start, length) =
            self.blobs.get(&hash).ok_or(EngineError::Refused("it is missing from the file".into()))?;
        let mut part = vec![0; length.saturating_sub(offset).min(limit) as usize];
        let read = self.spool.read_exact_at(&mut part, start + offset.min(*length));
        read.map(|()| part).map_err(|error| EngineError::Refused(error.to_string()))
    }
}
