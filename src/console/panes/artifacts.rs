//! The Artifacts pane: the changes in private copies, what the tasks have published, and a preview of the selected row.

use std::fmt::Write;

use super::{
    Pane, PaneOptions, PaneResponse,
    filtered_rows::{FilteredRows, RowInfo},
    position,
};
use crate::console::{
    prelude::*,
    views::{
        artifact::ArtifactView,
        changes::{ChangesView, counts},
    },
};

#[derive(Default)]
pub struct ArtifactsPane {
    /// The tasks that have changed their private copies. Their rows come first.
    changed: Vec<TaskId>,
    isolated: IsolatedTasks,
    rows: FilteredRows,
    cursor: Cursor,
    preview: Pager,
}

/// The tasks of a run that have private copies.
#[derive(Default)]
struct IsolatedTasks {
    /// The run, and how many of its tasks have been looked at.
    checked: (RunId, usize),
    all: Vec<TaskId>,
    matching: FilteredRows,
}

impl IsolatedTasks {
    /// Those that match the selection and the filter, and have changes.
    fn with_changes(&mut self, options: PaneOptions, cx: &Context) -> Vec<TaskId> {
        let (run, state) = (options.run, &cx.store);
        // A replay can go back in time.
        if self.checked.0 != run.id || self.checked.1 > run.tasks.len() {
            *self = Self::default();
        }
        let new = state.get_tasks(&run.tasks[self.checked.1..]);
        self.all.extend(new.filter(|task| task.is_isolated).map(|task| task.id));
        self.checked = (run.id, run.tasks.len());
        self.matching.refresh(self.all.len(), options, cx, |position| {
            let task = self.all[position];
            let text = move |text: &mut String| write!(text, "changes {task} {}", cx.agent_of(task));
            RowInfo { task, is_final: true, failed: true, text }
        });
        let has_changes = |task: &&Task| {
            proposing_call(task, state).is_some() || task.copy.is_some_and(|copy| copy.base != copy.files)
        };
        state.get_tasks(self.matching.all(&self.all)).filter(has_changes).map(|task| task.id).collect()
    }
}

/// The task's call of `apply_changes`, unless the task has gone back to work since.
fn proposing_call<'a>(task: &Task, state: &'a State) -> Option<&'a Call> {
    let call = state.calls.get(&task.applying.as_ref()?.0)?;
    (call.changes.is_some() && (call.output.is_none() || !task.is_live())).then_some(call)
}

fn changes_row(task: &Task, width: usize, state: &State) -> Row {
    let call = proposing_call(task, state);
    let status = match call {
        Some(call) if state.inbox.contains_key(&call.id) => Tone::Attention.on("to review"),
        Some(call) if call.undone_by.is_some() => Tone::Dim.on("undone"),
        Some(call) if call.succeeded() => Tone::Good.on("accepted"),
        _ if task.is_live() => Tone::Working.on("in progress"),
        _ => Tone::Dim.on("not applied"),
    };
    let mut name = vec![Tone::Plain.on(format!("Changes of {} {}  ", task.agent, task.id))];
    if let Some(changes) = call.and_then(|call| call.changes.as_ref()).filter(|_| width >= 50) {
        name.extend(counts(changes.added, changes.removed));
    }
    Row::new().text(Tone::Accent.on("+")).fill(name).text(status)
}

impl ArtifactsPane {
    fn len(&self) -> usize {
        self.changed.len() + self.rows.len()
    }

    fn changed_task<'a>(&self, row: usize, cx: &'a Context) -> Option<&'a Task> {
        cx.store.tasks.get(self.changed.get(row)?)
    }

    fn artifact<'a>(&self, row: usize, options: PaneOptions, cx: &'a Context) -> Option<&'a Artifact> {
        cx.store.artifacts.get(self.rows.get(row.checked_sub(self.changed.len())?, &options.run.artifacts)?)
    }
}

impl Pane for ArtifactsPane {
    fn refresh(&mut self, options: PaneOptions, cx: &Context) {
        self.changed = self.isolated.with_changes(options, cx);
        let is_new_list = self.rows.refresh(options.run.artifacts.len(), options, cx, |position| {
            let Artifact { id, task, name, media_type, summary, .. } =
                &cx.store.artifacts[&options.run.artifacts[position]];
            let text = move |text: &mut String| {
                write!(text, "{id} {task} {} {name} {media_type} {summary}", cx.agent_of(*task))
            };
            RowInfo { task: *task, is_final: true, failed: true, text }
        });
        if is_new_list {
            self.cursor.follow_end();
        }
    }

    fn cursor(&mut self) -> &mut Cursor {
        &mut self.cursor
    }

    fn copyable(&self, options: PaneOptions, cx: &Context) -> Option<Payload> {
        Some(self.artifact(self.cursor.index, options, cx)?.content.clone())
    }

    fn title_note(&self, options: PaneOptions, _room: usize, _cx: &Context) -> Vec<Span<'static>> {
        position(&self.cursor, self.len(), options)
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, options: PaneOptions, cx: &Context) {
        if self.len() == 0 {
            return PaneOptions { failures_only: false, ..options }.draw_empty(frame, area, "artifacts", cx);
        }
        let (width, height) = (usize::from(area.width), usize::from(area.height));
        let (list, preview) = split_top(area, self.len().min(if height < 7 { height } else { height / 2 }));
        let window = self.cursor.window(self.len(), list);
        let changed = window.clone().filter_map(|row| self.changed_task(row, cx));
        let changes = changed.map(|task| changes_row(task, width, &cx.store));
        let visible: Vec<_> = window.filter_map(|row| self.artifact(row, options, cx)).collect();
        let name_width = widest(visible.iter().map(|artifact| &artifact.name), width / 2);
        let agent_width = widest(visible.iter().map(|artifact| cx.agent_of(artifact.task)), width / 4);
        let rows = visible.iter().map(|artifact| {
            let (row, name) = (Row::new().text(Tone::Accent.on("▣")), [Tone::Plain.quote(&artifact.name)]);
            let row = if width >= 60 {
                row.left(name_width + 1, name).fill([Tone::Dim.quote(&artifact.summary)])
            } else {
                row.fill(name)
            };
            row.left(agent_width, [Tone::Dim.on(cx.agent_of(artifact.task))])
                .right(6, Tone::Plain.on(size(artifact.content.bytes())))
        });
        self.cursor.draw(frame, list, options.highlight(), changes.chain(rows));

        if preview.height <= 1 {
            return;
        }
        let mut document = Document::preview(cx);
        let title = if let Some(task) = self.changed_task(self.cursor.index, cx) {
            match proposing_call(task, &cx.store).and_then(|call| call.changes.as_ref()) {
                Some(changes) => document.payload(&changes.patch, TextFormat::ExactDiff),
                None => document.remark(Tone::Dim, &format!("{} shows them.", key_for(Action::Open))),
            }
            "Changes".into()
        } else {
            let Some(artifact) = self.artifact(self.cursor.index, options, cx) else { return };
            document.payload(&artifact.content, format_of(artifact));
            if artifact.content.preview().is_empty() && artifact.content.bytes() > 0 {
                document.remark(Tone::Dim, &format!("{} shows it.", key_for(Action::Open)));
            }
            format!("{} · {}", artifact.name, artifact.media_type)
        };
        let area = padded(divider(frame, preview, &title));
        self.preview.draw_start(frame, area, document);
    }

    fn act(&mut self, action: Action, options: PaneOptions, cx: &Context) -> Option<PaneResponse> {
        if action != Action::Open {
            return self.cursor.act(action, self.len()).then_some(PaneResponse::Moved);
        }
        if let Some(task) = self.changed_task(self.cursor.index, cx) {
            let proposed = proposing_call(task, &cx.store).and_then(|call| ChangesView::of_call(call, cx));
            let view = proposed.unwrap_or_else(|| ChangesView::of_task(task.id, None, cx));
            return Some(PaneResponse::Open(Box::new(view)));
        }
        Some(PaneResponse::Open(Box::new(ArtifactView::new(self.artifact(self.cursor.index, options, cx)?.id))))
    }
}
