//! The Artifacts pane: the changes in private copies, what the tasks have published, and a preview of the selected row.

use std::fmt::Write;

use super::{
    Pane, PaneOptions, PaneResponse,
    changed_tasks::ChangedTasks,
    filtered_rows::{FilteredRows, RowInfo},
    position,
};
use crate::console::{prelude::*, views::artifact::ArtifactView};

#[derive(Default)]
pub struct ArtifactsPane {
    /// Their rows come first.
    changes: ChangedTasks,
    rows: FilteredRows,
    cursor: Cursor,
    preview: Pager,
}

impl ArtifactsPane {
    fn refresh(&mut self, options: PaneOptions, cx: &Context) {
        self.changes.refresh(options, cx);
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

    fn len(&self) -> usize {
        self.changes.len() + self.rows.len()
    }

    fn artifact<'a>(&self, row: usize, options: PaneOptions, cx: &'a Context) -> Option<&'a Artifact> {
        cx.store.artifacts.get(self.rows.get(row.checked_sub(self.changes.len())?, &options.run.artifacts)?)
    }
}

impl Pane for ArtifactsPane {
    fn cursor(&mut self) -> &mut Cursor {
        &mut self.cursor
    }

    fn copyable(&self, options: PaneOptions, cx: &Context) -> Option<Payload> {
        Some(self.artifact(self.cursor.index, options, cx)?.content.clone())
    }

    fn title_note(&mut self, options: PaneOptions, _room: usize, cx: &Context) -> Vec<Span<'static>> {
        self.refresh(options, cx);
        position(&self.cursor, self.len(), options)
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, options: PaneOptions, cx: &Context) {
        self.refresh(options, cx);
        if self.len() == 0 {
            return PaneOptions { failures_only: false, ..options }.draw_empty(frame, area, "artifacts", cx);
        }
        let (width, height) = (usize::from(area.width), usize::from(area.height));
        let (list, preview) = split_top(area, self.len().min(if height < 7 { height } else { height / 2 }));
        let window = self.cursor.window(self.len(), list);
        let changes: Vec<_> = window.clone().filter_map(|row| self.changes.row(row, width, cx)).collect();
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
        self.cursor.draw(frame, list, options.highlight(), changes.into_iter().chain(rows));

        if preview.height <= 1 {
            return;
        }
        if let Some(document) = self.changes.preview(self.cursor.index, cx) {
            let area = padded(divider(frame, preview, "Changes"));
            self.preview.draw_start(frame, area, document);
        } else if let Some(artifact) = self.artifact(self.cursor.index, options, cx) {
            let area = padded(divider(frame, preview, &format!("{} · {}", artifact.name, artifact.media_type)));
            let mut document = Document::preview(cx);
            document.payload(&artifact.content, format_of(artifact));
            if artifact.content.preview().is_empty() && artifact.content.bytes() > 0 {
                document.remark(Tone::Dim, &format!("{} shows it.", key_for(Action::Open)));
            }
            self.preview.draw_start(frame, area, document);
        }
    }

    fn act(&mut self, action: Action, options: PaneOptions, cx: &Context) -> Option<PaneResponse> {
        self.refresh(options, cx);
        if action != Action::Open {
            return self.cursor.act(action, self.len()).then_some(PaneResponse::Moved);
        }
        if let Some(view) = self.changes.view(self.cursor.index, cx) {
            return Some(PaneResponse::Open(Box::new(view)));
        }
        Some(PaneResponse::Open(Box::new(ArtifactView::new(self.artifact(self.cursor.index, options, cx)?.id))))
    }
}
