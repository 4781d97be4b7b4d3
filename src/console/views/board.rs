//! The board: lays out the four panes, and keeps their focus, zoom and filters.

use super::answer::AnswerPanel;
use crate::console::{
    panes::{
        Pane, PaneOptions, PaneResponse, agents::AgentsPane, artifacts::ArtifactsPane, calls::CallsPane,
        messages::MessagesPane,
    },
    prelude::*,
};

/// On a smaller board only the focused pane is drawn.
const MIN_SIZE: (u16, u16) = (64, 10);

/// Under an answer, the Agents pane still gets this height if its tasks need it.
const MIN_AGENTS_HEIGHT: usize = 7;

const TITLES: [&str; 4] = ["Agents", "Messages", "Calls", "Artifacts"];
const MESSAGES: usize = 1;
const CALLS: usize = 2;

pub struct Board {
    panes: [Box<dyn Pane>; 4],
    filters: [Editor; 4],
    answer: AnswerPanel,
    /// Where each was last drawn.
    areas: [Rect; 4],
    focus: usize,
    zoomed: bool,
    /// Keys go to the focused pane's filter.
    filtering: bool,
}

impl Board {
    pub fn new() -> Self {
        Self {
            panes: [
                Box::new(AgentsPane::default()),
                Box::new(MessagesPane::default()),
                Box::new(CallsPane::default()),
                Box::new(ArtifactsPane::default()),
            ],
            filters: std::array::from_fn(|_| Editor::line("", "words to look for")),
            answer: AnswerPanel::default(),
            areas: Default::default(),
            focus: 0,
            zoomed: false,
            filtering: false,
        }
    }

    pub fn list_calls(&mut self, filter: &str, cx: &mut Context) {
        self.filters[CALLS].act(Action::Clear);
        self.filters[CALLS].paste(filter);
        self.focus = CALLS;
        self.zoomed = true;
        cx.selection.task = None;
    }

    fn filter(&self, pane: usize) -> String {
        self.filters[pane].text().trim().to_lowercase()
    }

    fn draw_pane(&mut self, frame: &mut Frame, area: Rect, index: usize, cx: &Context) {
        let (focused, filter) = (index == self.focus, self.filter(index));
        self.areas[index] = area;
        let pane = &mut self.panes[index];
        let mut title = format!("{} {}", index + 1, TITLES[index]);
        let Some(options) = PaneOptions::new(&filter, focused, cx) else {
            let inside = border(frame, area, &title, Vec::new(), focused);
            let text = welcome(if self.zoomed && cx.run_id().is_some() { 0 } else { index }, cx);
            return empty_state(frame, inside, &text);
        };
        if index > 0
            && let Some(task) = options.narrowed_to(cx)
        {
            title += &format!(" · {task}");
        }
        pane.refresh(options, cx);
        let note = pane.title_note(options, usize::from(area.width).saturating_sub(title.len() + 8), cx);
        let mut inside = border(frame, area, &title, note, focused);
        if index == 0 && cx.scrubber.is_none() && cx.open_failures() > 0 {
            let hint =
                vec![Tone::Heading.on(key_for(Action::NextFailure)), Tone::Bad.on(" see and repair what failed")];
            label_right(frame, line_below(inside), hint);
        }
        let editing = focused && self.filtering;
        if editing || !filter.is_empty() {
            let line;
            (line, inside) = split_top(inside, 1);
            let [slash, text] = Layout::horizontal([Constraint::Length(2), Constraint::Fill(1)]).areas(line);
            put(frame, slash, [Tone::Attention.on(" /").into()]);
            self.filters[index].draw(frame, text, editing);
        }
        pane.draw(frame, inside, options, cx);
    }

    /// Esc undoes one thing at a time: the filter, then the zoom, then the selection.
    fn back(&mut self, cx: &mut Context) {
        if std::mem::take(&mut self.filtering) || !self.filter(self.focus).is_empty() {
            self.filters[self.focus].act(Action::Clear);
        } else if !std::mem::take(&mut self.zoomed) {
            cx.selection.choose(None);
            cx.selection.failures_only = false;
            for filter in &mut self.filters {
                filter.act(Action::Clear);
            }
        }
    }
}

fn welcome(pane: usize, cx: &Context) -> String {
    match pane {
        0 if let Some(why) = cx.loading_message() => why,
        0 => format!("Nothing has run yet.\n\nPress {} to give {} a task.", key_for(Action::NewTask), cx.cluster.entry),
        1 => "What agents say to each other".into(),
        2 => "Tool calls and their latencies".into(),
        _ => "Files and results that tasks publish".into(),
    }
}

impl View for Board {
    fn scopes(&self) -> &'static [KeyScope] {
        if self.filtering {
            &[KeyScope::Dialog, KeyScope::Editor]
        } else {
            &[KeyScope::Task, KeyScope::Panes, KeyScope::Move, KeyScope::Global]
        }
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        self.areas = Default::default();
        if self.zoomed || area.width < MIN_SIZE.0 || area.height < MIN_SIZE.1 {
            return self.draw_pane(frame, area, self.focus, cx);
        }
        let spare = (area.height - MIN_SIZE.1).min(area.height * 3 / 5);
        let area = if self.focus == 0 { self.answer.draw(frame, area, spare.into(), cx) } else { area };
        let left_width = (u32::from(area.width) * 45 / 100).max(u32::from(area.width / 2).min(46)) as u16;
        let [left, right] = Layout::horizontal([Constraint::Length(left_width), Constraint::Fill(1)]).areas(area);
        let tree_height = cx.viewed_run().map_or(0, |run| run.tasks.len() + 2).min(MIN_AGENTS_HEIGHT);
        let share = (usize::from(area.height) * 3 / 5).min(usize::from(area.height) / 2 + 2);
        let (agents, artifacts) = split_top(left, share.max(tree_height));
        let (messages, calls) = split_top(right, usize::from(area.height) * 9 / 20);
        for (index, area) in [agents, messages, calls, artifacts].into_iter().enumerate() {
            self.draw_pane(frame, area, index, cx);
        }
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        match action {
            Action::Back => self.back(cx),
            Action::Submit | Action::Next | Action::Previous if self.filtering => self.filtering = false,
            Action::Pane(index) => self.focus = index.min(self.panes.len() - 1),
            Action::Next | Action::Previous => self.focus = cycle(self.focus, self.panes.len(), action == Action::Next),
            Action::Sequence => {
                self.focus = MESSAGES;
                self.zoomed = true;
            }
            Action::Sort => {
                self.focus = CALLS;
                cx.selection.sort = cx.selection.sort.next();
            }
            Action::Zoom => self.zoomed = !self.zoomed,
            Action::Filter => self.filtering = cx.viewed_run().is_some(),
            _ => {
                let filter = self.filter(self.focus);
                let Some(options) = PaneOptions::new(&filter, true, cx) else { return false };
                self.panes[self.focus].refresh(options, cx);
                match self.panes[self.focus].act(action, options, cx) {
                    Some(PaneResponse::Moved) => {}
                    Some(PaneResponse::Select(task)) => cx.selection.choose(Some(task)),
                    Some(PaneResponse::Open(view)) => cx.navigate(Navigation::Open(view)),
                    None => return false,
                }
            }
        }
        true
    }

    fn on_mouse(&mut self, at: Position, clicked: bool, cx: &mut Context) -> bool {
        let Some(index) = self.areas.iter().position(|area| area.contains(at)) else { return false };
        let had_focus = std::mem::replace(&mut self.focus, index) == index;
        self.filtering = false;
        let pane = &mut self.panes[index];
        let again = clicked && pane.cursor().click(at);
        if clicked && let Some(task) = pane.selection() {
            cx.selection.choose(Some(task));
        }
        again && had_focus
    }

    fn copyable(&self, cx: &Context) -> Option<Payload> {
        self.panes[self.focus].copyable(PaneOptions::new(&self.filter(self.focus), true, cx)?, cx)
    }

    fn is_dialog(&self) -> bool {
        false
    }

    fn editor(&mut self) -> Option<&mut Editor> {
        self.filtering.then_some(&mut self.filters[self.focus])
    }

    fn hint(&self, action: Action, cx: &Context) -> Option<&'static str> {
        let has_run = cx.viewed_run().is_some();
        Some(match action {
            Action::Submit => "keep filter",
            Action::Next => "",
            Action::Back if self.filtering || !self.filter(self.focus).is_empty() => "clear filter",
            Action::Sort if self.focus != CALLS => "",
            Action::Back if self.zoomed => "all panes",
            Action::Back if cx.selected_task() != cx.viewed_run().map(|run| run.root) => "whole run",
            Action::Back if cx.selection.failures_only || cx.selection.following.is_some() => "whole run",
            Action::Back => "",
            Action::Open | Action::Zoom | Action::Filter if !has_run => "",
            _ => return None,
        })
    }
}
