//! Keeps the indexes of runs and tasks, and rebuilds all indexes from the events.

use rusqlite::{Connection, params};

use super::{
    a2a_index, cluster_index, outlines,
    reader::{event_from_row, row_error},
    search_index, usage,
    writer::{execute, to_json},
};
use crate::{
    protocol::*,
    state::{LastIds, State},
};

pub fn index_event(connection: &Connection, event: &Event) -> rusqlite::Result<()> {
    let Some(run) = event.run else { return cluster_index::index(connection, event) };
    if let EventKind::TaskCreated(new) = &event.kind {
        execute(connection, "INSERT OR REPLACE INTO tasks VALUES (?, ?)", [new.task.0, run.0])?;
    }
    if let EventKind::BatchLineAssigned { line } = &event.kind {
        // A row outlives its pruned run, so a rebuild must not replace it with an older run of the line.
        let query = "INSERT INTO batch_lines VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET digest = ?3, run = ?4 WHERE run <= ?4";
        execute(connection, query, params![line.batch.0, line.id, line.digest.0, run.0])?;
    }
    a2a_index::index(connection, event)
}

pub fn index_runs(connection: &Connection, heads: &[RunSummary], last_ids: Option<LastIds>) -> rusqlite::Result<()> {
    for head in heads {
        let values = params![head.id.0, head.open, to_json(head)?];
        execute(connection, "INSERT OR REPLACE INTO runs VALUES (?, ?, ?)", values)?;
    }
    if let Some(last_ids) = last_ids {
        execute(connection, "INSERT OR REPLACE INTO counters VALUES (1, ?)", [to_json(&last_ids)?])?;
    }
    Ok(())
}

/// Fills every index afresh, for a journal that has no counters.
pub fn reindex(connection: &mut Connection) -> rusqlite::Result<()> {
    let transaction = connection.transaction()?;
    transaction.execute_batch("DELETE FROM runs; DELETE FROM tasks;")?;
    search_index::rebuild(&transaction, 0..)?;
    let last_ids = rebuild(&transaction, false)?;
    // Written even when there is no run, or the next start would rebuild the indexes again.
    index_runs(&transaction, &[], Some(last_ids))?;
    transaction.commit()
}

/// Brings every index but the headings up to date, one run in memory at a time. Returns the highest ids.
///
/// With `skip_damage`, a damaged run keeps the summary that it had, and is reported by whatever needs it.
pub fn rebuild(connection: &Connection, skip_damage: bool) -> rusqlite::Result<LastIds> {
    connection.execute_batch("DELETE FROM usage; DELETE FROM received;")?;
    cluster_index::rebuild(connection)?;
    let mut runs = connection.prepare("SELECT DISTINCT run FROM events WHERE run > 0 ORDER BY run")?;
    let mut events = connection.prepare("SELECT * FROM events WHERE run = ? ORDER BY seq")?;
    let mut last_ids = LastIds::default();
    for run in runs.query_map([], |row| row.get::<_, u32>(0))? {
        let (mut state, mut is_whole) = (State { last_ids, ..State::default() }, true);
        let mut rows = events.query([run?])?;
        while let Some(row) = rows.next()? {
            let event = event_from_row(row);
            if let Ok(event) = &event {
                index_event(connection, event)?;
            }
            if is_whole {
                match event.and_then(|event| state.apply(&event).map(|()| event).map_err(row_error)) {
                    Ok(event) => usage::index(connection, state.usage_entry(&event).as_slice())?,
                    Err(_) if skip_damage => is_whole = false,
                    Err(error) => return Err(error),
                }
            }
        }
        if is_whole && let Some(run) = state.runs.values().next() {
            index_runs(connection, &[state.run_summary(run)], None)?;
            if run.is_long() && !run.is_open() {
                outlines::index(connection, &state.outline_entry(run))?;
            }
        }
        last_ids = state.last_ids;
    }
    Ok(last_ids)
}
