//! The append-only SQLite log of one cluster, with its blobs and indexes.
//!
//! The engine appends in memory. One writer commits whatever has gathered, so many tasks share one sync.

mod blobs;
mod folder;
mod headings;
mod presence;
mod project;
mod prune;
mod reader;
mod schema;
mod search;
mod served;
mod writer;

use std::{
    collections::VecDeque,
    path::{Path, PathBuf},
    sync::Arc,
};

use blobs::BlobCache;
pub use blobs::{blobs_in, references_in};
pub use folder::*;
use headings::Headings;
pub use project::DefaultState;
pub use prune::{drop_runs, old_runs};
pub use reader::Reader;
pub use search::search_among;
use writer::{Batch, Writer};

use crate::{protocol::*, state::LastIds};

/// Committed events kept in memory, so that a client who keeps up is served without the disk.
const RECENT_EVENTS: usize = 2048;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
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
         Free some disk space or mend the folder",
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

impl Error {
    fn damaged(path: &Path, cause: impl ToString) -> Self {
        Self::Damaged { path: path.into(), cause: cause.to_string() }
    }

    fn of(path: &Path, error: &rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::*;
        match error.sqlite_error_code() {
            Some(
                DiskFull | SystemIoFailure | ReadOnly | CannotOpen | PermissionDenied | DatabaseBusy | OutOfMemory,
            ) => Self::Unwritable { path: path.into(), cause: error.to_string() },
            _ => Self::damaged(path, error),
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Refused(error.to_string())
    }
}

pub struct Journal {
    reader: Reader,
    writer: Writer,
    gathering: Batch,
    /// Sent to the writer, and not yet confirmed.
    in_flight: bool,
    last: Seq,
    committed: Seq,
    /// The newest events, committed or not, without a gap.
    recent: VecDeque<Arc<Event>>,
    blobs: BlobCache,
    headings: Headings,
    write_fault: Option<Error>,
    damage: std::cell::OnceCell<Error>,
}

impl Journal {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let mut connection = schema::open(path)?;
        let reader = Reader::open(path)?;
        let last = reader.last_seq()?;
        if last > 0 && reader.last_ids()?.is_none() {
            writer::reindex(&mut connection, &reader)?;
        }
        Ok(Self {
            reader,
            writer: Writer::new(connection, path.into()),
            gathering: Batch::default(),
            in_flight: false,
            last,
            committed: last,
            recent: VecDeque::new(),
            blobs: BlobCache::default(),
            headings: Headings::default(),
            write_fault: None,
            damage: std::cell::OnceCell::new(),
        })
    }

    /// Reads what has been committed. Damage that it meets stops all further calls.
    pub fn read<T>(&self, look: impl FnOnce(&Reader) -> Result<T, Error>) -> Result<T, Error> {
        look(&self.reader).inspect_err(|error| {
            if matches!(error, Error::Damaged { .. }) {
                self.damage.get_or_init(|| error.clone());
            }
        })
    }

    pub fn last(&self) -> Seq {
        self.last
    }

    pub fn committed(&self) -> Seq {
        self.committed
    }

    pub fn fault(&self) -> Option<&Error> {
        self.damage.get().or(self.write_fault.as_ref())
    }

    /// The event's number must be one more than [`Self::last`].
    pub fn append(&mut self, event: Event) {
        let event = Arc::new(event);
        self.last = event.seq;
        self.gathering.headings.extend(self.headings.add(&event));
        self.gathering.events.push(event.clone());
        self.recent.push_back(event);
    }

    /// Updates a run's index entry in the commit of the events appended so far.
    pub fn index(&mut self, head: RunHead, last_ids: LastIds) {
        self.gathering.heads.push(head);
        self.gathering.last_ids = Some(last_ids);
    }

    /// Makes the next commit reach the disk itself, not just the system.
    pub fn require_sync(&mut self) {
        self.gathering.sync = true;
    }

    pub fn has_gathered(&self) -> bool {
        !self.gathering.events.is_empty()
    }

    /// Hands what has gathered to the writer, unless it is still busy. If the caller `is_idle`, it may wait for a small commit.
    pub fn commit(&mut self, is_idle: bool) {
        if !self.in_flight && self.has_gathered() {
            self.in_flight = true;
            self.writer.send(std::mem::take(&mut self.gathering), is_idle);
        }
    }

    /// Waits until a commit has succeeded or failed. A failed one is tried again until it succeeds.
    pub async fn progress(&mut self) {
        match self.writer.confirmation().await {
            Ok(seq) => {
                // Followers have yet to be handed this commit, however large it is.
                let unseen = (self.last - self.committed) as usize;
                (self.committed, self.in_flight, self.write_fault) = (seq, false, None);
                self.blobs.trim(seq);
                let surplus = self.recent.len().saturating_sub(RECENT_EVENTS + unseen);
                self.recent.drain(..surplus);
            }
            Err(error) => self.write_fault = Some(error),
        }
    }

    /// The committed events after `after`, if they are all still in memory.
    pub fn recent(&self, after: Seq) -> Option<Vec<Arc<Event>>> {
        let skip = (after + 1).checked_sub(self.recent.front()?.seq)?;
        Some(self.recent.iter().skip(skip as usize).take_while(|event| event.seq <= self.committed).cloned().collect())
    }

    /// Commits the rest and stops the writer.
    pub fn close(self) -> Result<(), Error> {
        drop(self.reader);
        self.writer.finish(self.gathering)
    }
}
