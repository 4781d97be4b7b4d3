//! The four panes of the board, and what they have in common.

pub mod agents;
pub mod artifacts;
pub mod calls;
mod filtered_rows;
mod lanes;
pub mod messages;

use super::prelude::*;

/// The run, filter and focus that a pane is drawn with.
#[derive(Clone, Copy)]
pub struct PaneOptions<'a> {
    pub run: &'a Run,
    pub filter: &'a str,
    pub failures_only: bool,
    pub focused: bool,
}

pub trait Pane {
    /// Brings its rows up to date. The board calls it before the pane is drawn and before it acts.
    fn refresh(&mut self, options: PaneOptions, cx: &Context);

    /// Draws the inside of the pane.
    fn draw(&mut self, frame: &mut Frame, area: Rect, options: PaneOptions, cx: &Context);

    fn act(&mut self, action: Action, options: PaneOptions, cx: &Context) -> Option<PaneResponse>;

    fn cursor(&mut self) -> &mut Cursor;

    /// The task that its cursor selects for the whole board.
    fn selection(&self) -> Option<TaskId> {
        None
    }

    fn copyable(&self, options: PaneOptions, cx: &Context) -> Option<Payload>;

    /// The text for the right end of the title line, in at most `room` cells.
    fn title_note(&self, options: PaneOptions, room: usize, cx: &Context) -> Vec<Span<'static>>;
}

pub enum PaneResponse {
    Moved,
    Select(TaskId),
    Open(Box<dyn View>),
}

impl<'a> PaneOptions<'a> {
    /// `None` while there is no run to show.
    pub fn new(filter: &'a str, focused: bool, cx: &'a Context) -> Option<Self> {
        Some(Self { run: cx.viewed_run()?, filter, failures_only: cx.selection.failures_only, focused })
    }

    fn is_filtered(&self) -> bool {
        self.failures_only || !self.filter.is_empty()
    }

    fn highlight(&self) -> Highlight {
        if self.focused { Highlight::Full } else { Highlight::None }
    }

    /// The selected task, unless it is the root, which stands for the whole run.
    pub fn narrowed_to(&self, cx: &Context) -> Option<TaskId> {
        cx.selected_task().filter(|task| *task != self.run.root)
    }

    fn draw_empty(&self, frame: &mut Frame, area: Rect, things: &str, cx: &Context) {
        let back = key_for(Action::Back);
        let text = match self.narrowed_to(cx) {
            _ if !self.filter.is_empty() => format!("No {things} match.\n{back} clears the filter."),
            _ if self.failures_only => format!("No {things} went wrong.\n{} lists all.", key_for(Action::FailuresOnly)),
            Some(task) => format!("No {things} under {task}.\n{back} shows the whole run."),
            None if self.run.is_open() => format!("No {things} yet."),
            None => format!("No {things} in this run."),
        };
        empty_state(frame, area, &text);
    }
}

/// The number of rows, such as `12`, or `3/12` once the operator has moved the cursor.
fn position(cursor: &Cursor, len: usize, options: PaneOptions) -> Vec<Span<'static>> {
    match len {
        0 => Vec::new(),
        _ if options.focused && !cursor.following => vec![Tone::Dim.on(format!("{}/{len}", len.min(cursor.index + 1)))],
        _ => vec![Tone::Dim.on(len.to_string())],
    }
}
