//! What transitions need from the journal. It is a trait so that they can be tested without SQLite.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    drivers::Payloads,
    journal::{Journal, JournalError},
    protocol::*,
    state::{LastIds, OutlineEntry, State, UsageEntry},
};

pub trait EventStore: Payloads + Send {
    /// The last event that was appended.
    fn last(&self) -> Seq;
    /// The last event that is on disk.
    fn committed(&self) -> Seq;
    /// Why nothing can be written at present.
    fn failure(&self) -> Option<&JournalError>;
    fn append(&mut self, event: Arc<Event>);
    fn index(&mut self, run: RunSummary, last_ids: LastIds);
    fn index_usage(&mut self, entry: UsageEntry);
    fn index_outline(&mut self, entry: OutlineEntry);
    /// Of all runs, including events that are not committed yet.
    fn usage_since(&mut self, start: Time) -> Result<Usage, JournalError>;
    fn require_sync(&mut self);
    fn store(&mut self, text: &str) -> Payload;
    fn store_bytes(&mut self, bytes: &[u8]) -> Payload;
    fn bytes(&self, payload: &Payload, offset: u64, limit: u64) -> Result<Vec<u8>, JournalError>;
    fn run_of(&self, task: TaskId) -> Result<Option<RunId>, JournalError>;
    fn load_run(&self, run: RunId, state: &mut State) -> Result<(), JournalError>;
}

impl Payloads for Journal {
    fn text(&self, payload: &Payload) -> Result<Text, JournalError> {
        Journal::text(self, payload)
    }

    fn json(&self, payload: &Payload) -> Result<Value, JournalError> {
        Journal::json(self, payload)
    }
}

impl EventStore for Journal {
    fn last(&self) -> Seq {
        Journal::last(self)
    }

    fn committed(&self) -> Seq {
        Journal::committed(self)
    }

    fn failure(&self) -> Option<&JournalError> {
        self.error()
    }

    fn append(&mut self, event: Arc<Event>) {
        Journal::append(self, event);
    }

    fn index(&mut self, run: RunSummary, last_ids: LastIds) {
        Journal::index_run(self, run, last_ids);
    }

    fn index_usage(&mut self, entry: UsageEntry) {
        Journal::index_usage(self, entry);
    }

    fn index_outline(&mut self, entry: OutlineEntry) {
        Journal::index_outline(self, entry);
    }

    fn usage_since(&mut self, start: Time) -> Result<Usage, JournalError> {
        Journal::usage_since(self, start)
    }

    fn require_sync(&mut self) {
        Journal::require_sync(self);
    }

    fn store(&mut self, text: &str) -> Payload {
        Journal::store(self, text)
    }

    fn store_bytes(&mut self, bytes: &[u8]) -> Payload {
        Journal::store_bytes(self, bytes)
    }

    fn bytes(&self, payload: &Payload, offset: u64, limit: u64) -> Result<Vec<u8>, JournalError> {
        Journal::bytes(self, payload, offset, limit)
    }

    fn run_of(&self, task: TaskId) -> Result<Option<RunId>, JournalError> {
        self.read(|reader| reader.run_of(task))
    }

    fn load_run(&self, run: RunId, state: &mut State) -> Result<(), JournalError> {
        self.read(|reader| reader.fold(EventScope::Run(run), state))
    }
}
