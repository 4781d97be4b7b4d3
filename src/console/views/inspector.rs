//! The step inspector: walks the steps of one task, live or ended, and starts forks from them.

use itertools::Itertools;

use super::{changes::ChangesView, step};
use crate::console::{
    dialogs::{correct, fork::ForkDialog, reassign},
    prelude::*,
};

pub struct Inspector {
    task: TaskId,
    /// `None` follows the task: to its failure, or else its last step.
    step: Option<u32>,
    whole_request: bool,
    pager: Pager,
}

impl Inspector {
    pub fn new(task: TaskId, step: Option<u32>) -> Self {
        Self { task, step, whole_request: false, pager: Pager::default() }
    }

    /// Cycles through the run's failed tasks, then its failed calls.
    pub fn open_next_failure(after: Option<(TaskId, u32)>, cx: &mut Context) {
        if let Some(run) = cx.run_id().filter(|run| cx.store.has_unread_tasks(*run)) {
            return cx.with_steps(StepScope::Run(run), move |cx| Self::open_next_failure(after, cx));
        }
        let (state, mut places) = (&cx.store, Vec::new());
        if let Some(run) = cx.viewed_run() {
            let tasks = state.get_tasks(state.index.failed().iter().rev()).filter(|task| task.run == run.id);
            places.extend(tasks.map(|task| (task.id, state.default_step(task))));
            places.sort_by_key(|(task, _)| state.latest_fork(*task) != *task);
            let calls = state.get_calls(&run.calls);
            let failed = calls.filter(|call| call.state() == CallState::Error && call.child.is_none());
            places.extend(failed.map(|call| (call.task, call.step)));
        }
        let places: Vec<_> = places.into_iter().unique().collect();
        let next = places.iter().position(|place| Some(*place) == after).map_or(0, |at| (at + 1) % places.len());
        let Some((task, step)) = places.get(next).copied() else {
            return cx.show_status("Nothing has failed in this run.");
        };
        cx.selection.task = Some(task);
        cx.show_status(format!("Failure {} of {}.", next + 1, places.len()));
        cx.open(Self::new(task, Some(step)));
    }

    fn number(&self, task: &Task, state: &State) -> u32 {
        self.step.unwrap_or_else(|| state.default_step(task)).min(task.steps.len() as u32)
    }

    /// The numbers of the steps around the one on view.
    fn strip(task: &Task, number: u32, width: usize, state: &State) -> Line<'static> {
        let last = task.steps.len() as u32;
        let fitting = (width.saturating_sub(14) / (last.to_string().len() + 3)).max(1) as u32;
        let first = number.saturating_sub(fitting / 2).min((last + 1).saturating_sub(fitting)).max(1);
        let mut spans = vec![Tone::Dim.on(format!("{:<9}{}", "Steps", if first > 1 { "… " } else { "" }))];
        for (each, step) in (first..first + fitting).map_while(|each| Some((each, task.step(each)?))) {
            let has_failed_call = state.get_calls(&step.calls).any(|call| call.state() == CallState::Error);
            let failed = has_failed_call || (task.has_failed() && each == state.default_step(task));
            let label = format!("{each}{}", if failed { "✕" } else { "" });
            let kept = each as usize <= task.kept_steps();
            spans.push(if each == number {
                Tone::Brand.on(format!("[{label}]"))
            } else if failed {
                Tone::Bad.on(format!(" {label} "))
            } else {
                if kept { Tone::Dim } else { Tone::Plain }.on(format!(" {label} "))
            });
        }
        spans.push(Tone::Dim.on(if first + fitting <= last { " …" } else { "" }));
        Line::from(spans)
    }

    fn summary(task: &Task, number: u32, width: usize, state: &State) -> Vec<Line<'static>> {
        let line = |label: &str, span| Row::new().left(9, [Tone::Dim.on(label)]).fill([span]).line(width);
        let mut lines = vec![line("Task", Tone::Plain.on(task.description.preview()))];
        if let Some(error) = failure_cause(task) {
            // On a narrow screen the line wraps once: an error tends to name the place first and the cause last.
            let rows = wrapped(&one_line(&error), Tone::Bad, width.saturating_sub(11));
            if let Some((first, rest)) = rows.split_first() {
                lines.push(line("Cause", Tone::Bad.on(first.to_string())));
                if !rest.is_empty() {
                    lines.push(line("", Tone::Bad.on(rest.iter().join(""))));
                }
            }
        }
        if task.has_failed() && task.replaced_by.is_none() {
            let (retry, reassign) = (key_for(Action::Retry), key_for(Action::Reassign));
            let advice = format!("{retry} tries again. {reassign} gives the task to another agent.");
            lines.push(line("Repair", Tone::Plain.on(advice)));
        }
        lines.extend(task.limit.iter().map(|limit| line("Limit", Tone::Attention.on(limit))));
        if let Some(reason) = task.pause.as_ref().and_then(|pause| pause.reason.as_ref()) {
            lines.push(line("Paused", Tone::Paused.on(reason)));
        }
        if let Some(fork) = &task.fork {
            let text = format!("{} of {}", count(fork.keep.len(), "step"), fork.from);
            lines.push(line("Reuses", Tone::Plain.on(text)));
        }
        if let Some(fork) = task.replaced_by {
            lines.push(line("Replaced", Tone::Plain.on(format!("by {fork}"))));
        }
        if number > 0 {
            lines.push(Self::strip(task, number, width, state));
        }
        lines
    }
}

impl View for Inspector {
    fn scopes(&self) -> &'static [KeyScope] {
        &[KeyScope::Task, KeyScope::Inspector, KeyScope::Move, KeyScope::Global]
    }

    fn subject(&self) -> Option<TaskId> {
        Some(self.task)
    }

    fn copyable(&self, cx: &Context) -> Option<Payload> {
        let task = cx.store.tasks.get(&self.task)?;
        Some(task.step(self.number(task, &cx.store))?.reply.as_ref()?.text.clone())
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        let Some(task) = cx.store.tasks.get(&self.task) else { return };
        let number = self.number(task, &cx.store);
        let mut note = vec![task_mark(task, &cx.store).span()];
        if task.usage.tokens() > 0 {
            note.push(Tone::Dim.on(format!("  {} tokens", amount(task.usage.tokens()))));
        }
        if let Some(share) = task.step(number).and_then(context_share) {
            note.extend([Tone::Dim.on("  context "), limit_tone(share).on(percent(share))]);
        }
        let inside = border(frame, area, &task_path(task.id, &cx.store), note, true);
        let summary = Self::summary(task, number, padded(inside).width.into(), &cx.store);
        let (top, rest) = split_top(inside, summary.len());
        put(frame, padded(top), summary);

        let mut document = Document::new(cx);
        step::write(&mut document, task, number, self.whole_request);
        let rest = padded(divider(frame, rest, &step::title(task, number, cx)));
        self.pager.draw(frame, rest, document);
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        let Some(task) = cx.store.tasks.get(&self.task) else { return false };
        let (number, last) = (self.number(task, &cx.store), task.steps.len() as u32);
        let from_here = ForkSpec { task: task.id, at: Some(number.min(task.steps_taken())), ..ForkSpec::default() };
        match action {
            Action::PreviousStep => self.step = Some(number.saturating_sub(1).max(1)),
            // Past its last step, a live task is followed.
            Action::NextStep => self.step = (number < last || !task.is_live()).then_some(number + 1),
            Action::WholeRequest => self.whole_request = !self.whole_request,
            Action::NextFailure => {
                let here = (task.id, number);
                cx.show_run(task.run, Some(here.0));
                Self::open_next_failure(Some(here), cx);
            }
            Action::ShowChanges if number > 0 => cx.open(ChangesView::of_task(self.task, Some(number), cx)),
            Action::Rewind => cx.open(ForkDialog::new(from_here, cx)),
            Action::Reassign if number < cx.store.default_step(task) => cx.open(reassign::picker(from_here, cx)),
            Action::Correct => correct::begin(from_here, number, cx),
            _ => return self.pager.act(action),
        }
        self.pager.scroll_to_top();
        true
    }

    fn hint(&self, action: Action, _cx: &Context) -> Option<&'static str> {
        match action {
            Action::PreviousStep => Some("prev"),
            Action::NextStep => Some("next"),
            Action::Cancel | Action::NextFailure => Some(""),
            _ => None,
        }
    }
}
