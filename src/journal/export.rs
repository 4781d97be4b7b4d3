//! The file of an exported run: JSON Lines of a head, the run's events, and every blob that they refer to.

use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::fs::FileExt,
    path::Path,
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD, write::EncoderWriter};
use futures_util::TryStreamExt;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::{JournalReader, queries::no_engine, search::search_events, serve_queries};
use crate::{client::Client, protocol::*, state::State};

/// The same number as the journal's format. Every earlier format can be read.
const EXPORT_FORMAT: u32 = 3;
/// How a [`ExportLine::Blob`] begins and ends. A long one is written and read in pieces.
const BLOB_DELIMITERS: [&str; 2] = [r#"{"blob":""#, r#""}"#];
/// A whole number of Base64's groups of four.
const CHUNK_BYTES: u64 = 1 << 20;
/// The limit for every line but a blob's. Events hold long text only by reference.
const MAX_LINE_BYTES: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[allow(clippy::large_enum_variant, reason = "only one line is held at a time")]
enum ExportLine {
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

/// Writes a run as it was at `overview.seq` to a temporary file in the folder of `path`, for the caller to give it that
/// name. Only a page of events or a chunk of a blob is in memory at a time.
pub async fn export_beside(
    reader: &JournalReader,
    overview: &Overview,
    run: RunId,
    path: &Path,
) -> io::Result<NamedTempFile> {
    let draft = NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    let mut writer = io::BufWriter::with_capacity(64 << 10, draft.as_file());
    let file = &mut writer;
    write_line(file, ExportLine::FlightdeckRun { format: EXPORT_FORMAT, cluster: overview.cluster.clone() })?;
    let (mut blobs, mut events) = (BTreeSet::new(), 0);
    for event in reader.pages(EventScope::Run(run), overview.seq).flatten_ok() {
        let event = event.map_err(io::Error::other)?;
        blobs.extend(event.kind.blobs().map(|blob| (blob.hash, blob.bytes)));
        write_line(file, ExportLine::Event(event))?;
        events += 1;
    }
    // A client reads a blob in chunks, and checks its hash at the end.
    let write_blobs = async |client: &Client| {
        for (hash, bytes) in blobs {
            write!(file, "{}", BLOB_DELIMITERS[0])?;
            let mut encoder = EncoderWriter::new(&mut *file, &BASE64_STANDARD);
            let mut chunks =
                std::pin::pin!(client.chunks(&Payload::Blob(Blob { hash, bytes, preview: "".into() }.into())));
            while let Some(chunk) = chunks.try_next().await.map_err(io::Error::other)? {
                encoder.write_all(&chunk)?;
            }
            writeln!(encoder.finish()?, "{}", BLOB_DELIMITERS[1])?;
        }
        write_line(file, ExportLine::End { events })
    };
    serve_queries(|query| reader.answer(query), write_blobs).await?;
    writer.into_inner().map_err(|error| error.into_error())?.sync_all()?;
    Ok(draft)
}

fn write_line(file: &mut impl Write, line: ExportLine) -> io::Result<()> {
    writeln!(file, "{}", escape_control_json(&serde_json::to_string(&line)?))
}

/// An exported run, read back.
pub struct ExportedRun {
    cluster: ClusterInfo,
    events: Vec<Arc<Event>>,
    pub state: State,
    /// The offset and length of each blob in `spool`, an unnamed temporary file.
    blobs: HashMap<Hash, (u64, u64)>,
    spool: File,
    spooled: u64,
}

impl ExportedRun {
    pub fn read(path: &Path) -> Result<Self, EngineError> {
        let invalid = |why: String| EngineError::Invalid(format!("{}: {why}", path.display()));
        let mut file = BufReader::new(File::open(path).map_err(|error| invalid(error.to_string()))?);
        let spool =
            tempfile::tempfile().map_err(|it| EngineError::Refused(format!("cannot make a temporary file: {it}")))?;
        let (cluster, events, state, blobs) = Default::default();
        let mut export = Self { cluster, events, state, blobs, spool, spooled: 0 };
        let (mut begun, mut whole, mut needs_upgrade) = (false, false, false);
        for number in 1.. {
            let at_line = |why: &dyn ToString| {
                if !begun {
                    return invalid("this is not a file that `flightdeck export` wrote".into());
                }
                invalid(format!("line {number}: {}", why.to_string()))
            };
            let Some(text) = export.next_line(&mut file).map_err(|error| at_line(&error))? else { break };
            let text = text.trim_start_matches('\u{feff}').trim();
            if text.is_empty() {
                continue;
            }
            match serde_json::from_str(text).map_err(|error| at_line(&error))? {
                ExportLine::FlightdeckRun { format: format @ 1..=EXPORT_FORMAT, cluster } => {
                    needs_upgrade = format < 3;
                    export.cluster = cluster;
                    begun = true;
                }
                ExportLine::FlightdeckRun { .. } => {
                    return Err(invalid("another version of Flightdeck wrote it".into()));
                }
                _ if !begun => return Err(at_line(&"")),
                ExportLine::Event(event) if export.events.last().map_or(0, |last| last.seq) >= event.seq => {
                    return Err(at_line(&"this event is out of order"));
                }
                ExportLine::Event(mut event) => {
                    if needs_upgrade {
                        super::upgrade::upgrade_event(&mut Arc::make_mut(&mut event).kind);
                    }
                    export.state.apply(&event).map_err(|error| at_line(&error))?;
                    export.events.push(event);
                }
                ExportLine::Blob(Binary(content)) => {
                    export.store_blob([Ok(content)]).map_err(|error| at_line(&error))?
                }
                ExportLine::End { events } => whole = events == export.events.len(),
            }
        }
        if whole && export.state.runs.len() == 1 {
            Ok(export)
        } else {
            Err(invalid("it is not one whole run; it may have been cut short".into()))
        }
    }

    /// A long blob is stored as it is read, and its line is returned empty.
    fn next_line(&mut self, file: &mut impl BufRead) -> io::Result<Option<String>> {
        let ([opening, _], mut line) = (BLOB_DELIMITERS, Vec::new());
        if file.take(opening.len() as u64 + CHUNK_BYTES).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        if line.starts_with(opening.as_bytes()) && !line[opening.len()..].contains(&b'"') {
            let (mut chunk, mut ended) = (line.split_off(opening.len()), false);
            self.store_blob(std::iter::from_fn(|| {
                let bytes = BASE64_STANDARD.decode(Some(std::mem::take(&mut chunk)).filter(|it| !it.is_empty())?);
                let read = file.take(if ended { 0 } else { CHUNK_BYTES }).read_until(b'"', &mut chunk);
                ended |= chunk.pop_if(|last| *last == b'"').is_some();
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

    fn store_blob(&mut self, chunks: impl IntoIterator<Item = io::Result<Vec<u8>>>) -> io::Result<()> {
        let mut hasher = blake3::Hasher::new();
        for chunk in chunks {
            let chunk = chunk?;
            hasher.update(&chunk);
            self.spool.write_all(&chunk)?;
        }
        self.blobs.insert(hasher.finalize().into(), (self.spooled, hasher.count()));
        self.spooled += hasher.count();
        Ok(())
    }

    pub fn answer(&self, query: Query) -> Result<Answer, EngineError> {
        let up_to = |seq: Seq| self.events.partition_point(|event| event.seq <= seq);
        Ok(match query {
            Query::Overview => Answer::Overview(Overview {
                seq: self.events.last().map_or(0, |event| event.seq),
                newest_run: self.state.runs.keys().next().copied(),
                cluster: ClusterInfo { replay: true, ..self.cluster.clone() },
                ..Overview::default()
            }),
            Query::Runs { .. } => {
                Answer::Runs(self.state.runs.values().map(|run| self.state.run_summary(run)).collect())
            }
            Query::Events { scope: EventScope::Cluster, .. } => Answer::Events(Vec::new()),
            Query::Events { after, .. } => Answer::Events(self.events[up_to(after)..].to_vec()),
            Query::Blob { hash, offset, limit } => Answer::Blob(Binary(self.blob(hash, offset, limit)?)),
            Query::Search { text, within, before } => {
                let earlier = &self.events[..up_to(before.saturating_sub(1))];
                Answer::Search(search_events(earlier, &text, within, |hash, limit| self.blob(hash, 0, limit))?)
            }
            _ => return Err(no_engine()),
        })
    }

    /// At most `limit` bytes from `offset`.
    pub fn blob(&self, hash: Hash, offset: u64, limit: u64) -> Result<Vec<u8>, EngineError> {
        let (start, length) =
            self.blobs.get(&hash).ok_or(EngineError::Refused("it is missing from the file".into()))?;
        let mut part = vec![0; length.saturating_sub(offset).min(limit) as usize];
        self.spool.read_exact_at(&mut part, start + offset.min(*length))?;
        Ok(part)
    }
}
