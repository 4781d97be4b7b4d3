//! One task at a glance: its plan, its context, what it has spent, and what has happened to it.

use super::reader::ReaderView;
use crate::console::prelude::*;

pub fn reader(id: TaskId, cx: &Context) -> ReaderView {
    let write = move |document: &mut Document| {
        let cx = document.cx;
        let Some(task) = cx.store.tasks.get(&id) else { return };
        let mark = task_mark(task, &cx.store);
        let age = clock(task.age(cx.now));
        let steps = count(task.steps.len(), "step");
        document.field("State", mark.tone, format!("{} {}, {steps} in {age}", mark.shape, mark.word));
        document.field("Driver", Tone::Plain, format!("{}{}", task.driver, origin(task, &cx.store)));
        document.fields("Worker", Tone::Plain, &task.worker);
        document.fields("Cause", Tone::Bad, failure_cause(task));
        document.fields("Limit", Tone::Attention, &task.limit);
        if let Some(step) = task.steps.last().filter(|step| step.window > 0) {
            let words = format!("{} of {} tokens", amount(step.context_tokens), amount(step.window));
            document.gauge("Context", context_share(step), words);
            document.spending(task.usage, cx.budget_of(task));
        }
        if let Some(progress) = plan_progress(task) {
            document.heading("To do", &progress);
            todos(document, &task.todos);
        }
        milestones(document, task);
        document.heading("Asked to", "");
        document.payload(&task.description, TextFormat::Json);
        if let Some(run) = cx.store.runs.get(&task.run).filter(|run| run.usage.tokens() > 0) {
            document.heading(&format!("Run {}", run.id), "all its tasks");
            document.spending(run.usage, cx.cluster.budget);
        }
    };
    ReaderView { name: Some("task"), task: Some(id), ..ReaderView::new(task_path(id, &cx.store), write) }
}

/// `2/5`, if it has a to-do list.
pub fn plan_progress(task: &Task) -> Option<String> {
    let done = task.todos.iter().filter(|todo| todo.status == TodoStatus::Done).count();
    (!task.todos.is_empty()).then(|| format!("{done}/{}", task.todos.len()))
}

pub fn todos(document: &mut Document, todos: &[Todo]) {
    for todo in todos {
        let (shape, tone) = match todo.status {
            TodoStatus::Done => ("✓", Tone::Dim),
            TodoStatus::Doing => ("●", Tone::Working),
            TodoStatus::Pending => ("○", Tone::Plain),
        };
        document.labelled(shape, 2, tone, &todo.text);
    }
}

/// The compaction that took effect at this step, if one did.
pub fn new_compaction(task: &Task, number: u32) -> Option<&Compaction> {
    let before = task.step(number.saturating_sub(1)).and_then(|step| step.compaction.as_ref());
    let now = task.step(number)?.compaction.as_ref()?;
    before.is_none_or(|before| !std::sync::Arc::ptr_eq(before, now)).then_some(now)
}

/// Summaries, reviews and loaded skills, by step.
fn milestones(document: &mut Document, task: &Task) {
    let (state, mut found) = (&document.cx.store, Vec::new());
    for (step, number) in task.steps.iter().zip(1..) {
        if let Some(compaction) = new_compaction(task, number).filter(|compaction| compaction.summary.is_some()) {
            found.push((number, format!("The steps before {} were summarised", compaction.keep_from)));
        }
        for call in state.get_calls(&step.calls) {
            found.extend(call.skill.as_ref().map(|skill| (number, format!("Loaded the skill {skill}"))));
            if let (true, Some(critic)) = (step.reviewed, call.child) {
                let verdict =
                    call.output.as_ref().map_or("in progress".into(), |said| summary_line(said.text.preview(), 200));
                found.push((number, format!("Review by {} {critic}: {verdict}", document.cx.agent_of(critic))));
            }
        }
    }
    if !found.is_empty() {
        document.heading("Events", "");
    }
    for (number, words) in found {
        document.field(&format!("Step {number}"), Tone::Plain, words);
    }
}
