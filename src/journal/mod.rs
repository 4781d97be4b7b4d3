//! The append-only SQLite log of one cluster, with its blobs and indexes.
//!
//! The engine appends in memory. One writer commits all that is pending, so many tasks share one sync.

mod a2a_index;
mod backup;
mod blobs;
mod cluster_index;
mod disk;
mod export;
mod folder;
mod identity;
mod indexes;
mod open_files;
mod outlines;
mod project;
mod prune;
mod queries;
mod reader;
mod retention;
mod schema;
mod search;
mod search_index;
mod store;
mod upgrade;
mod usage;
mod writer;

use std::{
    collections::{HashMap, VecDeque},
    path::{Path, PathBuf},
    sync::Arc,
};

use blobs::BlobCache;
use identity::SyncMarker;

pub use a2a_index::message_key;
pub use blobs::Payloads;
pub use disk::{DiskSpace, keep_reserve, release_reserve};
pub use export::{ExportedRun, export_beside};
pub use folder::*;
pub use identity::FileIdentity;
pub use project::DefaultStatePath;
pub use prune::PrunePlan;
pub use queries::serve_queries;
pub use reader::JournalReader;
pub use retention::{RetentionLimits, RetentionPlan};
use search_index::HeadingPage;
pub use store::EventStore;
use writer::{JournalWriter, WriteBatch};

use crate::protocol::*;

/// Committed events kept in memory, so that a client who keeps up is served without the disk.
const MAX_RECENT_EVENTS: usize = 2048;

type JournalResult<T> = Result<T, JournalError>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum JournalError {
    #[error(
        "the journal {} is damaged: {cause}. Nothing was changed, and no call will start. \
         Restore it from a copy, or move the state folder aside to start afresh",
        path.display()
    )]
    Damaged { path: PathBuf, cause: String },
    #[error("the journal {} was written by a newer Flightdeck; upgrade to open it", .0.display())]
    TooNew(PathBuf),
    #[error(
        "the journal {} cannot be written: {cause}. No call will start until it can, and what is in it is safe. \
         Free some disk space or fix the folder. `flightdeck prune` works on a full disk",
        path.display()
    )]
    Unwritable { path: PathBuf, cause: String },
    #[error(
        "{} was deleted or replaced while the engine ran. Nothing more can be recorded in the journal, so no call \
         will start. Stop the engine, and check what it last wrote before you run the work again",
        .0.display()
    )]
    Gone(PathBuf),
}

impl JournalError {
    fn damaged(path: &Path, cause: impl ToString) -> Self {
        Self::Damaged { path: path.into(), cause: cause.to_string() }
    }

    fn from_sqlite(path: &Path, error: &rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::*;
        match error.sqlite_error_code() {
            Some(
                DiskFull | SystemIoFailure | ReadOnly | CannotOpen | PermissionDenied | DatabaseBusy | OutOfMemory,
            ) => Self::Unwritable { path: path.into(), cause: error.to_string() },
            _ => Self::damaged(path, error),
        }
    }
}

impl From<JournalError> for EngineError {
    fn from(error: JournalError) -> Self {
        Self::Refused(error.to_string())
    }
}

pub struct Journal {
    reader: JournalReader,
    writer: JournalWriter,
    pending: WriteBatch,
    /// It is thrown away with its process, so no commit needs to reach the disk.
    pub is_temporary: bool,
    /// It was copied or restored since its last commit. The next commit makes it an original.
    pub is_copy: bool,
    /// Sent to the writer, and not yet confirmed.
    in_flight: bool,
    last: Seq,
    committed: Seq,
    /// The newest events, committed or not, without a gap.
    recent: VecDeque<Arc<Event>>,
    /// The events of callers' messages and deliveries that the index does not have yet, by their keys.
    uncommitted_messages: HashMap<Hash, Arc<Event>>,
    blobs: BlobCache,
    headings: HeadingPage,
    /// Running totals of usage, each from the start of a period that a budget has asked about.
    spent: Vec<(Time, Usage)>,
    write_error: Option<JournalError>,
    damage: std::cell::OnceCell<JournalError>,
}

impl Journal {
    pub fn open(path: &Path) -> JournalResult<Self> {
        let mut connection = schema::open(path)?;
        let reader = JournalReader::open(path)?;
        let last = reader.last_seq()?;
        if last > 0 && reader.last_ids()?.is_none() {
            indexes::reindex(&mut connection).map_err(|error| reader.error(error))?;
        }
        let marker = SyncMarker::open(path)
            .map_err(|error| JournalError::Unwritable { path: path.into(), cause: error.to_string() })?;
        let (has_other_files, identities) = identity::check_identities(&reader, &marker)?;
        let is_copy = has_other_files || marker.is_past(last);
        Ok(Self {
            reader,
            writer: JournalWriter::new(connection, path.into(), marker),
            // Only a synced commit moves the marker back.
            pending: WriteBatch { identities, sync: is_copy, ..WriteBatch::default() },
            is_copy,
            is_temporary: false,
            in_flight: false,
            last,
            committed: last,
            recent: VecDeque::new(),
            uncommitted_messages: HashMap::new(),
            blobs: BlobCache::default(),
            headings: HeadingPage::default(),
            spent: Vec::new(),
            write_error: None,
            damage: std::cell::OnceCell::new(),
        })
    }

    /// Reads what has been committed. Damage that it meets stops all further calls.
    pub fn read<T>(&self, look: impl FnOnce(&JournalReader) -> JournalResult<T>) -> JournalResult<T> {
        look(&self.reader).inspect_err(|error| {
            if matches!(error, JournalError::Damaged { .. }) {
                self.damage.get_or_init(|| error.clone());
            }
        })
    }

    pub fn has_pending(&self) -> bool {
        !self.pending.events.is_empty()
    }

    /// Hands the pending events to the writer, unless it is still busy. If the caller `is_idle`, it may wait for a small commit.
    pub fn commit(&mut self, is_idle: bool) {
        if !self.in_flight && self.has_pending() {
            self.in_flight = true;
            self.writer.send(std::mem::take(&mut self.pending), is_idle);
        }
    }

    /// Waits until a commit has succeeded or failed. A failed one is tried again until it succeeds.
    pub async fn wait_for_commit(&mut self) {
        match self.writer.confirmation().await {
            Ok(seq) => {
                // Followers have yet to be handed this commit, however large it is.
                let unseen = (self.last - self.committed) as usize;
                self.committed = seq;
                self.in_flight = false;
                self.write_error = None;
                self.blobs.trim(seq);
                self.uncommitted_messages.retain(|_, event| event.seq > seq);
                let surplus = self.recent.len().saturating_sub(MAX_RECENT_EVENTS + unseen);
                self.recent.drain(..surplus);
            }
            Err(error) => self.write_error = Some(error),
        }
    }

    /// The committed events after `after`, if they are all still in memory.
    pub fn recent(&self, after: Seq) -> Option<Vec<Arc<Event>>> {
        let skip = (after + 1).checked_sub(self.recent.front()?.seq)?;
        Some(self.recent.iter().skip(skip as usize).take_while(|event| event.seq <= self.committed).cloned().collect())
    }

    /// Commits the rest and stops the writer.
    pub fn close(self) -> JournalResult<()> {
        drop(self.reader);
        self.writer.finish(self.pending)
    }
}
