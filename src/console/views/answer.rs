//! The answer of a finished run, with its changed files and artifacts, above the panes.

use crate::console::prelude::*;

/// A longer list of files or artifacts ends in a count of the rest.
const MAX_NAMES: usize = 12;

/// The changed files and the artifacts of an ended task. Finding them reads every call, so they are kept.
#[derive(Default)]
pub struct Outcome {
    /// The task, and how many calls its run had made and left open. An undo changes those numbers.
    found_for: Option<(TaskId, usize, usize)>,
    fields: Vec<(&'static str, String)>,
}

impl Outcome {
    pub fn write(&mut self, document: &mut Document, task: &Task) {
        let state = &document.cx.store;
        let wanted = state.runs.get(&task.run).map(|run| (task.id, run.calls.len(), run.open_calls));
        if self.found_for != wanted {
            self.found_for = wanted;
            self.fields.clear();
            let artifacts = state.outputs(task.id).iter().map(|it| format!("{} {}", it.id, it.name)).collect();
            for (label, mut names) in [("Changed", state.changed_files(task)), ("Artifacts", artifacts)] {
                if names.len() > MAX_NAMES {
                    let rest = names.split_off(MAX_NAMES).len();
                    names.push(format!("and {rest} more"));
                }
                if !names.is_empty() {
                    self.fields.push((label, names.join(", ")));
                }
            }
        }
        for (label, names) in &self.fields {
            document.field(label, Tone::Accent, names);
        }
    }
}

#[derive(Default)]
pub struct AnswerPanel {
    outcome: Outcome,
    answer_pager: Pager,
    outcome_pager: Pager,
}

impl AnswerPanel {
    /// If the selected task is the completed root of its run, draws its answer in up to `max_height` rows at the top of
    /// `area`. Returns the room that is left.
    pub fn draw(&mut self, frame: &mut Frame, area: Rect, max_height: usize, cx: &Context) -> Rect {
        let root = cx.viewed_run().map(|run| run.root).filter(|root| Some(*root) == cx.selected_task());
        let Some(task) = root.and_then(|id| cx.store.tasks.get(&id)) else { return area };
        let Some(TaskEnd { state: TaskState::Completed, result: Some(result), .. }) = &task.end else { return area };
        if max_height < 3 {
            return area;
        }
        let (room, width) = (max_height - 2, usize::from(area.width).saturating_sub(4));
        let mut document = Document::preview(cx);
        document.answer(result);
        let answer = self.answer_pager.lay_out(document, width);
        let mut document = Document::new(cx);
        self.outcome.write(&mut document, task);
        let outcome = self.outcome_pager.lay_out(document, width);

        let outcome_height = outcome.height().min(room / 2);
        let answer_height = answer.height().min(room - outcome_height);
        let (panel, rest) = split_top(area, answer_height + outcome_height + 2);
        let verb = if answer_height < answer.height() { "read all of it" } else { "open the conversation" };
        let note = vec![Tone::Heading.on(key_for(Action::Open)), Tone::Dim.on(format!(" {verb}"))];
        let inside = padded(border(frame, panel, &format!("Answer · {} {}", task.agent, task.id), note, true));
        let (top, bottom) = split_top(inside, answer_height);
        self.answer_pager.show(frame, top, &answer);
        self.outcome_pager.show(frame, bottom, &outcome);
        rest
    }
}
