//! The rows of a growing list that the selection and the filter let through. Each row is judged once, or until it
//! has settled, so a frame does not pay for the list's length.

use std::{collections::BTreeSet, fmt};

use super::{PaneOptions, filter::WordFilter};
use crate::console::prelude::*;

#[derive(Default)]
pub struct FilteredRows {
    built_for: (RunId, Option<TaskId>, String, bool),
    tree_revision: u64,
    checked: usize,
    /// The task of each row, so that selecting a task need not look at the rows of others.
    owners: Vec<TaskId>,
    /// Positions in the list, ascending; `None` when nothing is held back.
    matching: Option<Vec<usize>>,
    changing: Vec<usize>,
}

/// What a sieve needs to know of a row.
pub struct RowInfo<F> {
    pub task: TaskId,
    /// Its text will not change again.
    pub is_final: bool,
    pub failed: bool,
    /// Writes what the filter looks in.
    pub text: F,
}

/// The task and all below it. A fork also shows the work of the tasks whose place it took.
fn family_of(top: TaskId, state: &State) -> BTreeSet<TaskId> {
    let replaced = std::iter::successors(Some(top), |id| Some(state.tasks.get(id)?.fork.as_ref()?.replaces));
    replaced.flat_map(|task| state.subtree(task)).collect()
}

impl FilteredRows {
    /// Catches up with a list of `len` rows. Returns whether it is another list than before.
    pub fn refresh<F: FnOnce(&mut String) -> fmt::Result>(
        &mut self,
        len: usize,
        lens: PaneOptions,
        cx: &Context,
        grain: impl Fn(usize) -> RowInfo<F>,
    ) -> bool {
        let narrowed = lens.narrowed_to(cx);
        let wanted = (lens.run.id, narrowed, lens.filter.to_owned(), lens.failures_only);
        let afresh = self.built_for != wanted;
        let mut doubtful = std::mem::take(&mut self.changing);
        if afresh || self.tree_revision != cx.tree_revision {
            let (run, task, filter, faults_only) = std::mem::replace(&mut self.built_for, wanted);
            let same_rows =
                (run, std::mem::replace(&mut self.tree_revision, cx.tree_revision)) == (lens.run.id, cx.tree_revision);
            // As a filter is typed, it can only let less through.
            let stricter = same_rows && (task, faults_only) == (narrowed, lens.failures_only);
            match std::mem::replace(&mut self.matching, (narrowed.is_some() || lens.is_filtered()).then(Vec::new)) {
                Some(passed) if stricter && lens.filter.starts_with(&filter) => doubtful.extend(passed),
                _ => (self.checked, doubtful) = (0, Vec::new()),
            }
            doubtful.sort();
            doubtful.dedup();
            self.owners.truncate(if same_rows { len } else { 0 });
        }
        self.owners.extend((self.owners.len()..len).map(|position| grain(position).task));
        let new = std::mem::replace(&mut self.checked, len)..len;
        let Some(passed) = &mut self.matching else { return afresh };
        let (mut family, mut filter) = (None, WordFilter::new(lens.filter));
        for position in doubtful.into_iter().chain(new) {
            let owner = &self.owners[position];
            if narrowed.is_some_and(|top| !family.get_or_insert_with(|| family_of(top, &cx.state)).contains(owner)) {
                continue;
            }
            let RowInfo { is_final: settled, failed: faulty, text, .. } = grain(position);
            let place = match passed.last() {
                Some(last) if *last >= position => passed.binary_search(&position),
                _ => Err(passed.len()),
            };
            match ((faulty || !lens.failures_only) && filter.matches(text), place) {
                (true, Err(place)) => passed.insert(place, position),
                (false, Ok(place)) => _ = passed.remove(place),
                _ => {}
            }
            if !settled && lens.is_filtered() {
                self.changing.push(position);
            }
        }
        afresh
    }

    pub fn len(&self) -> usize {
        self.matching.as_ref().map_or(self.checked, Vec::len)
    }

    /// The position in the list of a row on the screen.
    pub fn get(&self, row: usize) -> Option<usize> {
        match &self.matching {
            Some(passed) => passed.get(row).copied(),
            None => (row < self.checked).then_some(row),
        }
    }
}
