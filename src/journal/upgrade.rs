//! Brings the events of formats 1 and 2 up to format 3.
//!
//! They marked some things only by the wording of a message, which format 3 has fields for. The old wording is fixed
//! here, so the engine's messages are free to change.

use rusqlite::{Connection, params};

use super::{reader::event_from_row, writer::to_json};
use crate::protocol::*;

const FORKED: &str = "a fork took its place";
const OVER_CAP: &str = "Not run: this task has made all the calls that `max_calls` allows it";
const EDIT_NOTE: &str = "[A person, the operator, changed this call before approving it.";
const RESTARTED: &str = "Flightdeck was restarted, which ended your background commands.";
const MOVED: &str = "Your task has moved to another worker, without your background commands.";

pub fn upgrade_event(kind: &mut EventKind) {
    match kind {
        EventKind::TaskEnded { state: TaskState::Canceled, error: Some(error), cause, .. } if **error == *FORKED => {
            *cause = Some(EndCause::Forked);
        }
        EventKind::CallEnded { output, .. } => {
            output.is_over_cap = output.text.preview().starts_with(OVER_CAP);
            output.has_edit_note = output.text.preview().starts_with(EDIT_NOTE);
        }
        EventKind::MessageSent { from: Participant::Engine, text, notice, .. }
            if [RESTARTED, MOVED].iter().any(|start| text.preview().starts_with(start)) =>
        {
            *notice = Some(TaskNotice::JobsEnded);
        }
        _ => {}
    }
}

/// A damaged event is left as it is, to be reported by whatever needs it.
pub fn upgrade_journal(connection: &Connection) -> rusqlite::Result<()> {
    let query = "SELECT * FROM events WHERE instr(body, ?) OR instr(body, ?) OR instr(body, ?) OR instr(body, ?) OR instr(body, ?)";
    let mut select = connection.prepare(query)?;
    let phrases = [FORKED, OVER_CAP, EDIT_NOTE, RESTARTED, MOVED];
    let events: Vec<_> = select.query_map(phrases, event_from_row)?.flatten().collect();
    for event in events {
        let mut kind = event.kind.clone();
        upgrade_event(&mut kind);
        let body = to_json(&kind)?;
        let values = params![body, crc32fast::hash(body.as_bytes()), event.seq as i64];
        connection.execute("UPDATE events SET body = ?, checksum = ? WHERE seq = ?", values)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_that_a_fork_replaced_gets_its_cause() {
        let cause_after = |error: &str| {
            let old = serde_json::json!({"kind": "task-ended", "task": "t1", "state": "canceled", "error": error});
            let mut kind: EventKind = serde_json::from_value(old).unwrap();
            upgrade_event(&mut kind);
            let EventKind::TaskEnded { cause, .. } = kind else { unreachable!() };
            cause
        };
        assert_eq!([cause_after("a fork took its place"), cause_after("not needed")], [Some(EndCause::Forked), None]);
    }
}
