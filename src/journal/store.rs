//! What the engine's transitions need from the journal. It is a trait so that they can be tested without SQLite.

use std::sync::Arc;

use jiff::tz::TimeZone;

use super::{Journal, JournalError, JournalResult, Payloads, a2a_index};
use crate::{
    protocol::*,
    state::{LastIds, OutlineEntry, State, UsageEntry},
};

const MAX_INLINE_BYTES: usize = 512;
const PREVIEW_BYTES: usize = 120;
/// One for the day and one for the month.
const MAX_RUNNING_TOTALS: usize = 2;

pub trait EventStore: Payloads + Send {
    /// The last event that was appended.
    fn last(&self) -> Seq;
    /// The last event that is on disk.
    fn committed(&self) -> Seq;
    /// Why nothing can be written at present.
    fn error(&self) -> Option<&JournalError>;
    /// The event's number must be one more than [`Self::last`].
    fn append(&mut self, event: Arc<Event>);
    /// Updates a run's index entry in the commit of the events appended so far.
    fn index_run(&mut self, head: RunSummary, last_ids: LastIds);
    /// Adds to the index of usage in the commit of the events appended so far.
    fn index_usage(&mut self, entry: UsageEntry);
    /// Adds a run's outline in the commit of the events appended so far.
    fn index_outline(&mut self, entry: OutlineEntry);
    /// All usage from `start` on, committed or not. Only the first call for a `start` reads the index.
    fn usage_since(&mut self, start: Time) -> JournalResult<Usage>;
    /// Makes the next commit reach the disk itself, not just the system.
    fn require_sync(&mut self);
    fn store(&mut self, text: &str) -> Payload;
    fn store_bytes(&mut self, bytes: &[u8]) -> Payload;
    fn run_of(&self, task: TaskId) -> JournalResult<Option<RunId>>;
    fn load_run(&self, run: RunId, state: &mut State) -> JournalResult<()>;
}

impl EventStore for Journal {
    fn last(&self) -> Seq {
        self.last
    }

    fn committed(&self) -> Seq {
        self.committed
    }

    fn error(&self) -> Option<&JournalError> {
        self.damage.get().or(self.write_error.as_ref())
    }

    fn append(&mut self, event: Arc<Event>) {
        self.last = event.seq;
        self.pending.headings.extend(self.headings.add(&event));
        self.uncommitted_messages.extend(a2a_index::received_key(&event.kind).map(|key| (key, event.clone())));
        self.pending.events.push(event.clone());
        self.recent.push_back(event);
    }

    fn index_run(&mut self, head: RunSummary, last_ids: LastIds) {
        self.pending.heads.push(head);
        self.pending.last_ids = Some(last_ids);
    }

    fn index_usage(&mut self, entry: UsageEntry) {
        for (_, total) in self.spent.iter_mut().filter(|(start, _)| *start <= entry.at) {
            *total += entry.usage;
        }
        self.pending.usage.push(entry);
    }

    fn index_outline(&mut self, entry: OutlineEntry) {
        self.pending.outlines.push(entry);
    }

    fn usage_since(&mut self, start: Time) -> JournalResult<Usage> {
        if let Some((_, total)) = self.spent.iter().find(|(known, _)| *known == start) {
            return Ok(*total);
        }
        let (last, totals) = self.read(|reader| {
            let _snapshot = reader.snapshot()?;
            Ok((reader.last_seq()?, reader.usage(Period::since(start), &[], &TimeZone::UTC)?))
        })?;
        let mut total = totals.into_values().next().unwrap_or_default().usage;
        for event in self.recent.iter().filter(|event| event.seq > last && event.at >= start) {
            if let EventKind::Replied { usage, .. } | EventKind::Compacted { usage, .. } = &event.kind {
                total += *usage;
            }
        }
        if self.spent.len() == MAX_RUNNING_TOTALS {
            self.spent.remove(0);
        }
        self.spent.push((start, total));
        Ok(total)
    }

    fn require_sync(&mut self) {
        self.pending.sync = !self.is_temporary;
    }

    fn store(&mut self, text: &str) -> Payload {
        if text.len() <= MAX_INLINE_BYTES {
            return Payload::Inline(text.into());
        }
        self.store_blob(text.as_bytes(), truncate(text, PREVIEW_BYTES))
    }

    fn store_bytes(&mut self, bytes: &[u8]) -> Payload {
        self.store_blob(bytes, "")
    }

    fn run_of(&self, task: TaskId) -> JournalResult<Option<RunId>> {
        self.read(|reader| reader.run_of(task))
    }

    fn load_run(&self, run: RunId, state: &mut State) -> JournalResult<()> {
        self.read(|reader| reader.fold(EventScope::Run(run), state))
    }
}
