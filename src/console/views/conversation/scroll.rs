//! Where a conversation is scrolled to, and which of its entries is selected.

use super::layout::{ConversationLayout, EntryId, RowPosition};
use crate::console::prelude::*;

/// How far one key scrolls through an entry that does not fit on the screen.
const SCROLL_ROWS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum ScrollMode {
    /// Stays at the end as the conversation grows.
    FollowEnd,
    /// Shows the end, unless that would cut off the start of the answer.
    ShowAnswer,
    /// Stays where the operator put it.
    Fixed,
}

pub struct ConversationScroll {
    pub mode: ScrollMode,
    pub selected: Option<EntryId>,
    top: RowPosition,
    /// The selected entry has just been unfolded, so as much of it as fits is to be shown.
    pub reveals_selected: bool,
}

impl ConversationScroll {
    pub fn new(mode: ScrollMode) -> Self {
        Self { mode, selected: None, top: RowPosition::default(), reveals_selected: false }
    }

    /// The rows on the screen, and whether there are more below them.
    pub fn visible_rows(&mut self, layout: &mut ConversationLayout) -> (Vec<RowPosition>, bool) {
        let height = layout.state.height;
        if self.mode != ScrollMode::Fixed || layout.rows_from(self.top, height).len() < height {
            self.top = layout.top_at_end();
        }
        if self.mode == ScrollMode::ShowAnswer
            && let Some(answer) = layout.start_of_answer()
            && answer < self.top
        {
            self.top = answer;
        }
        if let Some(entry) = self.selected.filter(|_| self.reveals_selected) {
            let end = RowPosition { entry, row: layout.rows(entry).height().min(height) };
            self.top = self.top.max(layout.backward(end, height));
        }
        let mut rows = layout.rows_from(self.top, height + 1);
        let has_more_below = rows.len() > height;
        rows.truncate(height);
        if !rows.iter().any(|row| Some(row.entry) == self.selected) {
            self.selected = None;
        }
        (rows, has_more_below)
    }

    /// Returns false if the action is not a movement.
    pub fn act(&mut self, action: Action, layout: &mut ConversationLayout) -> bool {
        let height = layout.state.height;
        let (rows, has_more_below) = self.visible_rows(layout);
        let (Some(first), Some(last)) = (rows.first().copied(), rows.last().copied()) else { return false };
        self.reveals_selected = false;
        let page = height.saturating_sub(1).max(1);
        match action {
            Action::Up => self.select_previous(first, last, layout),
            Action::Down => {
                let selected = self.selected.unwrap_or(last.entry);
                let is_cut_off = selected == last.entry && last.row + 1 < layout.rows(selected).height();
                let Some(next) = (if is_cut_off { Some(selected) } else { layout.next(selected) }) else {
                    self.mode = ScrollMode::FollowEnd;
                    return true;
                };
                if next >= last.entry {
                    let shown = if next == last.entry { last.row + 1 } else { 0 };
                    let hidden = layout.rows(next).height() - shown;
                    self.top = layout.forward(first, hidden.min(SCROLL_ROWS));
                }
                self.selected = Some(next);
            }
            Action::PageUp => self.jump_to(layout.backward(first, page)),
            Action::Top => self.jump_to(RowPosition::default()),
            Action::PageDown if has_more_below && layout.rows_from(last, height + 1).len() > height => {
                self.jump_to(layout.forward(first, page));
            }
            Action::PageDown | Action::Bottom => {
                *self = Self::new(ScrollMode::FollowEnd);
                return true;
            }
            _ => return false,
        }
        self.mode = ScrollMode::Fixed;
        true
    }

    fn jump_to(&mut self, top: RowPosition) {
        self.top = top;
        self.selected = Some(top.entry);
    }

    fn select_previous(&mut self, first: RowPosition, last: RowPosition, layout: &mut ConversationLayout) {
        let Some(selected) = self.selected else {
            self.selected = Some(last.entry);
            return;
        };
        let is_cut_off = selected == first.entry && first.row > 0;
        let previous = if is_cut_off { selected } else { layout.previous(selected).unwrap_or(selected) };
        if previous <= first.entry {
            let hidden = if previous == first.entry { first.row } else { layout.rows(previous).height() };
            self.top = layout.backward(first, hidden.min(SCROLL_ROWS));
        }
        self.selected = Some(previous);
    }
}
