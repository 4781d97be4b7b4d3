//! The rows of the Artifacts pane for tasks that have changed their private copies.

use std::fmt::Write;

use super::{
    PaneOptions,
    filtered_rows::{FilteredRows, RowInfo},
};
use crate::console::{
    prelude::*,
    views::changes::{ChangesView, counts},
};

#[derive(Default)]
pub struct ChangedTasks {
    /// The run, and how many of its tasks have been looked at.
    checked: (RunId, usize),
    isolated: Vec<TaskId>,
    matching: FilteredRows,
    shown: Vec<TaskId>,
}

/// The task's call of `apply_changes`, unless the task has gone back to work since.
fn proposing_call<'a>(task: &Task, state: &'a State) -> Option<&'a Call> {
    let call = state.calls.get(&task.applying.as_ref()?.0)?;
    (call.changes.is_some() && (call.output.is_none() || !task.is_live())).then_some(call)
}

impl ChangedTasks {
    pub fn refresh(&mut self, options: PaneOptions, cx: &Context) {
        let (run, state) = (options.run, &cx.store);
        // A replay can go back in time.
        if self.checked.0 != run.id || self.checked.1 > run.tasks.len() {
            *self = Self::default();
        }
        let new = state.get_tasks(&run.tasks[self.checked.1..]);
        self.isolated.extend(new.filter(|task| task.is_isolated).map(|task| task.id));
        self.checked = (run.id, run.tasks.len());
        self.matching.refresh(self.isolated.len(), options, cx, |position| {
            let task = self.isolated[position];
            let text = move |text: &mut String| write!(text, "changes {task} {}", cx.agent_of(task));
            RowInfo { task, is_final: true, failed: true, text }
        });
        let has_changes = |task: &&Task| {
            proposing_call(task, state).is_some() || task.copy.is_some_and(|copy| copy.base != copy.files)
        };
        let tasks = state.get_tasks(self.matching.all(&self.isolated));
        self.shown = tasks.filter(has_changes).map(|task| task.id).collect();
    }

    pub fn len(&self) -> usize {
        self.shown.len()
    }

    fn task<'a>(&self, row: usize, cx: &'a Context) -> Option<&'a Task> {
        cx.store.tasks.get(self.shown.get(row)?)
    }

    pub fn row(&self, row: usize, width: usize, cx: &Context) -> Option<Row> {
        let task = self.task(row, cx)?;
        let call = proposing_call(task, &cx.store);
        let status = match call {
            Some(call) if cx.store.inbox.contains_key(&call.id) => Tone::Attention.on("to review"),
            Some(call) if call.undone_by.is_some() => Tone::Dim.on("undone"),
            Some(call) if call.succeeded() => Tone::Good.on("accepted"),
            _ if task.is_live() => Tone::Working.on("in progress"),
            _ => Tone::Dim.on("not applied"),
        };
        let mut name = vec![Tone::Plain.on(format!("Changes of {} {}  ", task.agent, task.id))];
        if let Some(changes) = call.and_then(|call| call.changes.as_ref()).filter(|_| width >= 50) {
            name.extend(counts(changes.added, changes.removed));
        }
        Some(Row::new().text(Tone::Accent.on("+")).fill(name).text(status))
    }

    pub fn preview<'a>(&self, row: usize, cx: &'a Context) -> Option<Document<'a>> {
        let (task, mut document) = (self.task(row, cx)?, Document::preview(cx));
        match proposing_call(task, &cx.store).and_then(|call| call.changes.as_ref()) {
            Some(changes) => document.payload(&changes.patch, TextFormat::ExactDiff),
            None => document.remark(Tone::Dim, &format!("{} shows them.", key_for(Action::Open))),
        }
        Some(document)
    }

    pub fn view(&self, row: usize, cx: &Context) -> Option<ChangesView> {
        let task = self.task(row, cx)?;
        let proposed = proposing_call(task, &cx.store).and_then(|call| ChangesView::of_call(call, cx));
        Some(proposed.unwrap_or_else(|| ChangesView::of_task(task.id, None, cx)))
    }
}
