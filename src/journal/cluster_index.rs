//! The index of the cluster-level events that are still in effect, so that a start reads those and no others.
//!
//! Each event is filed under a key for what it is about, with the last sequence number at which it was in effect.
//! So a client can take a snapshot as of any event while the engine goes on writing.

use rusqlite::{Connection, params};

use super::{reader::event_from_row, writer::execute};
use crate::protocol::*;

/// The `last_valid` of an event that nothing has superseded.
pub const CURRENT: i64 = i64::MAX;
/// The key of the events that are only there to be shown.
pub const NOTICE: &str = "notice";
/// As many as the console keeps.
const MAX_NOTICES: u32 = 500;
/// A removed rule stays in effect until another is added, so that its id is not given out again.
const REMOVED_RULE: &str = "removed rule";
/// The key of the events that are never superseded.
const PERMANENT: &str = "permanent";

pub(super) fn index(connection: &Connection, event: &Event) -> rusqlite::Result<()> {
    let seq = event.seq as i64;
    let add = |key: &str| add(connection, key, seq);
    let keep_newest = |key: &str, count: u32| {
        let query = "UPDATE cluster_events SET last_valid = ?1 WHERE last_valid = ?2 AND key = ?3 AND seq <= (
            SELECT seq FROM cluster_events WHERE last_valid = ?2 AND key = ?3 ORDER BY seq DESC LIMIT 1 OFFSET ?4)";
        execute(connection, query, params![seq - 1, CURRENT, key, count])
    };
    let replace = |key: &str, count: u32| add(key).and_then(|()| keep_newest(key, count));
    // After a prune, an event may be about a rule whose addition is gone.
    let is_current = |id: &RuleId| {
        let query = "SELECT 1 FROM cluster_events WHERE last_valid = ? AND key = ?";
        connection.prepare_cached(query)?.exists(params![CURRENT, id.to_string()])
    };
    match &event.kind {
        EventKind::Warning { .. } => replace(NOTICE, MAX_NOTICES),
        EventKind::Reloaded { .. } => replace(NOTICE, MAX_NOTICES).and_then(|()| replace("definitions", 1)),
        EventKind::BudgetRenewed(renewal) => replace(&format!("{} budget", renewal.period), 1),
        EventKind::ClusterPaused { .. } => replace("pause", 1),
        EventKind::ScheduleFired { name, .. } | EventKind::ScheduleChanged { name, .. } => {
            replace(&format!("schedule {name}"), 1)
        }
        EventKind::ScheduleRemoved { name } => keep_newest(&format!("schedule {name}"), 0),
        EventKind::BreakpointSet { breakpoint } => add(&breakpoint_key(breakpoint)),
        EventKind::BreakpointCleared { breakpoint } => keep_newest(&breakpoint_key(breakpoint), 0),
        EventKind::WriteUnacknowledged(write) => add(&write.call.to_string()),
        EventKind::WriteAcknowledged { call } => keep_newest(&call.to_string(), 0),
        EventKind::RuleAdded { id, .. } => keep_newest(REMOVED_RULE, 0).and_then(|()| add(&id.to_string())),
        EventKind::RulePinned { id, .. } | EventKind::RuleRemoved { id } if !is_current(id)? => Ok(()),
        EventKind::RulePinned { id, .. } => add(&id.to_string()),
        EventKind::RuleRemoved { id } => {
            let query = "UPDATE cluster_events SET key = ? WHERE last_valid = ? AND key = ?";
            execute(connection, query, params![REMOVED_RULE, CURRENT, id.to_string()])?;
            add(REMOVED_RULE)
        }
        _ => add(PERMANENT),
    }
}

fn add(connection: &Connection, key: &str, seq: i64) -> rusqlite::Result<()> {
    execute(connection, "INSERT INTO cluster_events VALUES (?, ?, ?)", params![CURRENT, key, seq])
}

fn breakpoint_key(breakpoint: &Breakpoint) -> String {
    format!("breakpoint {}", serde_json::json!(breakpoint))
}

pub fn rebuild(connection: &Connection) -> rusqlite::Result<()> {
    connection.execute("DELETE FROM cluster_events", [])?;
    let mut statement = connection.prepare("SELECT * FROM events WHERE run = 0 ORDER BY seq")?;
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        match event_from_row(row) {
            Ok(event) => index(connection, &event)?,
            // It may be a rule that denies something, so the start that reads it must report the damage.
            Err(_) => add(connection, PERMANENT, row.get(0)?)?,
        }
    }
    Ok(())
}
