//! The index by which a long finished run is read in parts. It is written when the run closes, so no step pays for it.

use std::sync::Arc;

use rusqlite::{Connection, params};

use super::{
    JournalReader, JournalResult,
    reader::{event_from_row, json_column},
    writer::to_json,
};
use crate::{protocol::*, state::OutlineEntry};

/// Rows of an earlier outline of the run may stay in `step_events`. They are still true, since an ended task never changes.
pub(super) fn index(connection: &Connection, entry: &OutlineEntry) -> rusqlite::Result<()> {
    let last = entry.outline.events.last().map_or(0, |last| *last as i64);
    let values = params![entry.run.0, last, to_json(&entry.outline)?];
    connection.execute("INSERT OR REPLACE INTO outlines VALUES (?, ?, ?)", values)?;
    let mut insert = connection.prepare("INSERT OR IGNORE INTO step_events VALUES (?, ?, ?)")?;
    for (task, events) in &entry.steps {
        insert.execute(params![entry.run.0, task.0, to_json(events)?])?;
    }
    Ok(())
}

impl JournalReader {
    /// The outline of a run as it was at `until`. `None` unless the run is long, and has been closed since then.
    pub fn outline(&self, run: RunId, until: Seq) -> JournalResult<Option<RunOutline>> {
        let until = i64::try_from(until).unwrap_or(i64::MAX);
        let query = "SELECT last_event, outline FROM outlines JOIN runs ON id = run
            WHERE run = ? AND last_event <= ? AND NOT open";
        let found = self.query_one(query, params![run.0, until], |row| {
            Ok((row.get::<_, i64>(0)?, json_column::<RunOutline>(row, 1)?))
        })?;
        let Some((last, mut outline)) = found else { return Ok(None) };
        // A closed run can still get events that need no steps, such as a warning.
        let query = "SELECT seq FROM events WHERE run = ? AND seq > ? AND seq <= ? ORDER BY seq";
        let later = self.query_all(query, params![run.0, last, until], |row| Ok(row.get::<_, i64>(0)? as Seq))?;
        outline.events.extend(later);
        Ok(Some(outline))
    }

    /// The events of these tasks that the run's outline leaves out, in order.
    pub fn step_events(&self, run: RunId, tasks: &[TaskId]) -> JournalResult<Vec<Seq>> {
        let query = "SELECT events FROM step_events WHERE run = ? AND task = ?";
        let mut events = Vec::new();
        for task in tasks {
            let own = self.query_one(query, [run.0, task.0], |row| json_column::<Vec<Seq>>(row, 0))?;
            events.extend(own.unwrap_or_default());
        }
        events.sort_unstable();
        Ok(events)
    }

    /// The events with these numbers, in order.
    pub fn events_by_number(&self, numbers: &[Seq]) -> JournalResult<Vec<Arc<Event>>> {
        let query = "SELECT * FROM events WHERE seq IN (SELECT value FROM json_each(?)) ORDER BY seq";
        self.query_all(query, [serde_json::json!(numbers).to_string()], event_from_row)
    }
}
