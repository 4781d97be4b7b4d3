//! `write_todos` and `notes`: a task's own plan, and the table that a run's agents share.

use itertools::Itertools;
use serde::Deserialize;

use super::BuiltinResult;
use crate::{
    config::suggest,
    engine::{Context, refuse},
    protocol::*,
};

const MAX_NOTES: usize = 1000;

#[derive(Deserialize)]
pub struct TodosRequest {
    todos: Vec<Todo>,
}

#[derive(Deserialize)]
pub struct NoteRequest {
    key: Option<String>,
    text: Option<String>,
}

pub fn write_todos(cx: &mut Context, call: CallId, TodosRequest { todos }: TodosRequest) -> BuiltinResult {
    let finished = todos.iter().filter(|todo| todo.status == TodoStatus::Done).count();
    let message = format!("Noted: {finished} of {} done.", todos.len());
    cx.emit(cx.state.calls[&call].task, EventKind::TodosUpdated { call, todos: todos.into() });
    Ok(Some(message))
}

pub fn notes(cx: &mut Context, call: CallId, NoteRequest { key, text }: NoteRequest) -> BuiltinResult {
    let task = &cx.state.tasks[&cx.state.calls[&call].task];
    let notes = &cx.state.runs[&task.run].notes;
    let may_write = cx.cluster.notes.as_ref().is_some_and(|table| table.writers.matches(&task.agent));
    Ok(Some(match (key, text) {
        (None, None) if notes.is_empty() => "There are no notes yet.".into(),
        (None, None) => {
            notes.iter().map(|(key, note)| format!("{key}: {}", summary_line(note.text.preview(), 80))).join("\n")
        }
        (None, Some(_)) => return refuse("Not run: a note needs a `key`."),
        (Some(key), None) => match notes.get(key.as_str()) {
            Some(note) => cx.journal.text(&note.text)?.to_string(),
            None => return refuse(format!("There is no note `{key}`; {}", suggest(&key, notes.keys()))),
        },
        (Some(_), Some(_)) if !may_write => return refuse("Not run: this agent may read notes, but not write them."),
        (Some(key), Some(_)) if notes.len() >= MAX_NOTES && !notes.contains_key(key.as_str()) => {
            return refuse(format!("Not run: a run holds at most {MAX_NOTES} notes."));
        }
        (Some(key), Some(text)) => {
            let (task, text) = (task.id, cx.journal.store(&text));
            cx.emit(task, EventKind::NoteSaved { task, key: key.as_str().into(), text });
            format!("Saved the note `{key}`.")
        }
    }))
}
