//! Finds the rows of a conversation that are on the screen. Only the entries that it passes over are laid out.

use std::collections::{BTreeSet, HashMap};

use super::entry::{EntryCache, EntryRows};
use crate::console::prelude::*;

/// A section of the conversation, and a position within it.
pub type EntryId = (u32, usize);

/// One row of one entry. Positions are relative to entries, so nothing above the screen has to be measured.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowPosition {
    pub entry: EntryId,
    pub row: usize,
}

/// What lasts from one frame to the next.
#[derive(Default)]
pub struct LayoutState {
    pub unfolded: BTreeSet<EntryId>,
    pub width: usize,
    pub height: usize,
    pub caches: HashMap<EntryId, EntryCache>,
}

/// The layout for one frame or one key.
pub struct ConversationLayout<'a> {
    pub conversation: Conversation<'a>,
    pub cx: &'a Context,
    pub state: &'a mut LayoutState,
    sections: HashMap<u32, Vec<ConversationEntry<'a>>>,
    rows: HashMap<EntryId, EntryRows>,
}

impl<'a> ConversationLayout<'a> {
    pub fn new(task: &'a Task, state: &'a mut LayoutState, cx: &'a Context) -> Self {
        let conversation = Conversation::new(&cx.store, task);
        Self { conversation, cx, state, sections: HashMap::new(), rows: HashMap::new() }
    }

    fn section(&mut self, number: u32) -> &[ConversationEntry<'a>] {
        self.sections.entry(number).or_insert_with(|| self.conversation.section(number))
    }

    pub fn entry(&mut self, (section, index): EntryId) -> Option<ConversationEntry<'a>> {
        if section > self.conversation.last_section() { None } else { self.section(section).get(index).copied() }
    }

    pub fn next(&mut self, (section, index): EntryId) -> Option<EntryId> {
        if self.entry((section, index + 1)).is_some() {
            return Some((section, index + 1));
        }
        let mut later = section + 1..=self.conversation.last_section();
        later.find(|number| !self.section(*number).is_empty()).map(|number| (number, 0))
    }

    pub fn previous(&mut self, (section, index): EntryId) -> Option<EntryId> {
        if index > 0 {
            return Some((section, index - 1));
        }
        (0..section).rev().find_map(|number| Some((number, self.section(number).len().checked_sub(1)?)))
    }

    pub fn last(&mut self) -> EntryId {
        self.previous((self.conversation.last_section() + 1, 0)).unwrap_or_default()
    }

    pub fn rows(&mut self, id: EntryId) -> &EntryRows {
        if !self.rows.contains_key(&id) {
            let rows = self.lay_out(id);
            self.rows.insert(id, rows);
        }
        &self.rows[&id]
    }

    /// Up to `count` rows, starting at `from`.
    pub fn rows_from(&mut self, from: RowPosition, count: usize) -> Vec<RowPosition> {
        let (mut found, mut first_row, mut current) = (Vec::new(), from.row, Some(from.entry));
        while let Some(entry) = current
            && found.len() < count
        {
            let rows = first_row..self.rows(entry).height();
            found.extend(rows.take(count - found.len()).map(|row| RowPosition { entry, row }));
            first_row = 0;
            current = self.next(entry);
        }
        found
    }

    pub fn forward(&mut self, from: RowPosition, rows: usize) -> RowPosition {
        self.rows_from(from, rows + 1).last().copied().unwrap_or(from)
    }

    pub fn backward(&mut self, mut at: RowPosition, mut rows: usize) -> RowPosition {
        while rows > at.row {
            let Some(entry) = self.previous(at.entry) else { return RowPosition::default() };
            rows -= at.row;
            at = RowPosition { entry, row: self.rows(entry).height() };
        }
        RowPosition { row: at.row - rows, ..at }
    }

    /// The top row of the screen when the conversation's last row is at its bottom.
    pub fn top_at_end(&mut self) -> RowPosition {
        let entry = self.last();
        let end = RowPosition { entry, row: self.rows(entry).height() };
        self.backward(end, self.state.height)
    }

    /// The first row of the task's answer, if it has completed.
    pub fn start_of_answer(&mut self) -> Option<RowPosition> {
        if self.conversation.task.state() != TaskState::Completed {
            return None;
        }
        let last = self.last();
        let entry = self.previous(last)?;
        let is_answer = matches!(self.entry(entry)?, ConversationEntry::Reply { .. } | ConversationEntry::Result(_));
        is_answer.then_some(RowPosition { entry, row: 0 })
    }

    /// Drops the cached rows of the entries that this layout did not use.
    pub fn trim_caches(self) {
        self.state.caches.retain(|id, _| self.rows.contains_key(id));
    }
}
