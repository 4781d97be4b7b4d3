//! `write_todos` and `notes`: a task's own plan, and the table that a run's agents share.

use serde::Deserialize;

use super::{Ran, done};
use crate::{
    config::suggest,
    engine::{Engine, refuse},
    protocol::*,
};

const MOST_NOTES: usize = 1000;

#[derive(Deserialize)]
pub struct Todos {
    todos: Vec<Todo>,
}

#[derive(Deserialize)]
pub struct NoteRequest {
    key: Option<String>,
    text: Option<String>,
}

impl Engine {
    pub(super) fn write_todos(&mut self, call: CallId, Todos { todos }: Todos) -> Ran {
        let finished = todos.iter().filter(|todo| todo.status == TodoStatus::Done).count();
        let message = format!("Noted: {finished} of {} done.", todos.len());
        self.emit(self.state.calls[&call].task, EventKind::TodosUpdated { call, todos: todos.into() });
        done(message)
    }

    pub(super) fn notes(&mut self, call: CallId, NoteRequest { key, text }: NoteRequest) -> Ran {
        let task = &self.state.tasks[&self.state.calls[&call].task];
        let notes = &self.state.runs[&task.run].notes;
        match (key, text) {
            (None, None) if notes.is_empty() => done("There are no notes yet."),
            (None, None) => done(
                Vec::from_iter(
                    notes.iter().map(|(key, note)| format!("{key}: {}", summary_line(note.text.preview(), 80))),
                )
                .join("\n"),
            ),
            (None, Some(_)) => refuse("Not run: a note needs a `key`."),
            (Some(key), None) => match notes.get(key.as_str()) {
                Some(note) => done(&*self.journal.text(&note.text)?),
                None => refuse(format!("There is no note `{key}`; {}", suggest(&key, notes.keys()))),
            },
            (Some(_), Some(_))
                if !self.cluster.notes.as_ref().is_some_and(|table| table.writers.matches(&task.agent)) =>
            {
                refuse("Not run: this agent may read notes, but not write them.")
            }
            (Some(key), Some(_)) if notes.len() >= MOST_NOTES && !notes.contains_key(key.as_str()) => {
                refuse(format!("Not run: a run holds at most {MOST_NOTES} notes."))
            }
            (Some(key), Some(text)) => {
                let (task, text) = (task.id, self.journal.store(&text));
                self.emit(task, EventKind::NoteSaved { task, key: key.as_str().into(), text });
                done(format!("Saved the note `{key}`."))
            }
        }
    }
}
