//! The index of callers' tasks: which run has a message or a webhook's delivery, and how and when each task ended.

use itertools::Itertools;
use rusqlite::{Connection, params};

use super::{Journal, JournalReader, JournalResult, writer::execute};
use crate::protocol::*;

/// This is part of the format.
pub fn message_key(MessageOrigin { caller, agent, message_id, digest, .. }: &MessageOrigin) -> Hash {
    Hash::of(serde_json::json!([caller, agent, message_id, digest]).to_string().as_bytes())
}

pub(super) fn index(connection: &Connection, event: &Event) -> rusqlite::Result<()> {
    let run = event.run.unwrap_or_default().0;
    match &event.kind {
        EventKind::A2aMessageReceived { task, origin, .. } => {
            // Formats 1 and 2 recorded no digest, and there the first run with a message's id answers for it.
            let query = "INSERT INTO received VALUES (?1, ?2) ON CONFLICT DO UPDATE SET run = ?2 WHERE ?3";
            execute(connection, query, params![message_key(origin).0, run, origin.digest.is_some()])?;
            let values = params![run, task.0, origin.caller, origin.agent, origin.context];
            execute(connection, "INSERT OR IGNORE INTO served VALUES (?, ?, ?, ?, ?, NULL, NULL)", values)
        }
        EventKind::WebhookReceived { delivery: Some(delivery), .. } => {
            execute(connection, "INSERT OR IGNORE INTO received VALUES (?, ?)", params![delivery.0, run])
        }
        EventKind::TaskCreated(new) if let Some(fork) = &new.fork => {
            let query = "UPDATE served SET task = ? WHERE run = ? AND task = ? AND ended IS NULL";
            execute(connection, query, params![new.task.0, run, fork.replaces.0])
        }
        EventKind::TaskEnded { task, state, cause, .. } if *cause != Some(EndCause::Forked) => {
            let query = "UPDATE served SET state = ?, ended = ? WHERE run = ? AND task = ? AND ended IS NULL";
            execute(connection, query, params![state.to_string(), event.at.0, run, task.0])
        }
        _ => Ok(()),
    }
}

/// The key of the message or the delivery that an event records.
pub(super) fn received_key(event: &EventKind) -> Option<Hash> {
    match event {
        EventKind::A2aMessageReceived { origin, .. } => Some(message_key(origin)),
        EventKind::WebhookReceived { delivery, .. } => *delivery,
        _ => None,
    }
}

impl Journal {
    /// The run that has this message or delivery, whether or not that has been committed.
    pub fn run_that_received(&self, key: Hash) -> JournalResult<Option<RunId>> {
        match self.uncommitted_messages.get(&key) {
            Some(event) => Ok(event.run),
            None => self.read(|reader| reader.run_of_delivery(key)),
        }
    }
}

impl JournalReader {
    pub fn run_of_message(&self, origin: &MessageOrigin) -> JournalResult<Option<RunId>> {
        self.run_of_delivery(message_key(origin))
    }

    fn run_of_delivery(&self, key: Hash) -> JournalResult<Option<RunId>> {
        self.query_one("SELECT run FROM received WHERE message = ?", [key.0], |row| row.get(0).map(TaskId))
    }

    /// For a message that an earlier version took, with no digest: its run, and the hashes of its text and files.
    pub fn message_without_digest(&self, origin: &MessageOrigin) -> JournalResult<Option<(RunId, Vec<Hash>)>> {
        let Some(run) = self.run_of_message(&MessageOrigin { digest: None, ..origin.clone() })? else {
            return Ok(None);
        };
        let mut contents = Vec::new();
        for event in self.pages(EventScope::Run(run), self.last_seq()?).flatten_ok() {
            match &event?.kind {
                EventKind::A2aMessageReceived { origin: earlier, text, .. }
                    if contents.is_empty() && earlier.message_id == origin.message_id =>
                {
                    contents.push(text.hash())
                }
                _ if contents.is_empty() => {}
                EventKind::ArtifactPublished(file) if file.call == CallId::default() => {
                    contents.push(file.content.hash())
                }
                _ => break,
            }
        }
        Ok(Some((run, contents)))
    }

    pub fn a2a_tasks(&self, filter: &A2aTaskFilter) -> JournalResult<A2aTaskPage> {
        let A2aTaskFilter { caller, agent, context, state, since, before, limit } = filter;
        let in_context = if context.is_some() { "context = ?3" } else { "?3 IS NULL" };
        let chosen = format!(
            "FROM served WHERE caller = ?1 AND agent = ?2 AND {in_context} AND (?4 IS NULL OR state = ?4) AND ended >= ?5"
        );
        let (state, since) = (state.map(|state| state.to_string()), since.map_or(i64::MIN, |since| since.0));
        let (time, run) = before.unwrap_or((Time(i64::MAX), TaskId(0)));
        let runs = self.query_all(
            &format!("SELECT ended, run {chosen} AND (ended, run) < (?6, ?7) ORDER BY ended DESC, run DESC LIMIT ?8"),
            params![caller, agent, context, state, since, time.0, run.0, limit],
            |row| Ok((Time(row.get(0)?), TaskId(row.get(1)?))),
        )?;
        let values = params![caller, agent, context, state, since];
        let total = self.query_number(&format!("SELECT count(*) {chosen}"), values)? as u32;
        Ok(A2aTaskPage { runs, total })
    }
}
