//! The rows of a growing list that match the selection and the filter. A row is checked again only while its text can
//! change, so the cost of a frame does not grow with the list.

use std::fmt;

use memchr::memmem::Finder;

use super::PaneOptions;
use crate::console::prelude::*;

#[derive(Default)]
pub struct FilteredRows {
    built_for: (RunId, Option<TaskId>, String, bool),
    tree_revision: u64,
    checked: usize,
    /// The task of each row, so that selecting a task need not look at the rows of others.
    owners: Vec<TaskId>,
    /// Positions in the list, ascending; `None` when nothing is filtered out.
    matching: Option<Vec<usize>>,
    changing: Vec<usize>,
}

/// What the filter needs to know about a row.
pub struct RowInfo<F> {
    pub task: TaskId,
    /// Its text will not change again.
    pub is_final: bool,
    pub failed: bool,
    /// Writes the text that the filter searches.
    pub text: F,
}

impl FilteredRows {
    /// Checks the new rows of a list of `len` rows. Returns whether the run, selection or filter has changed.
    pub fn refresh<F: FnOnce(&mut String) -> fmt::Result>(
        &mut self,
        len: usize,
        options: PaneOptions,
        cx: &Context,
        row_info: impl Fn(usize) -> RowInfo<F>,
    ) -> bool {
        let narrowed = options.narrowed_to(cx);
        let wanted = (options.run.id, narrowed, options.filter.to_owned(), options.failures_only);
        let is_new_list = self.built_for != wanted;
        let mut to_check = std::mem::take(&mut self.changing);
        if is_new_list || self.tree_revision != cx.store.tree_revision() {
            let (run, task, filter, failures_only) = std::mem::replace(&mut self.built_for, wanted);
            let same_rows = (run, std::mem::replace(&mut self.tree_revision, cx.store.tree_revision()))
                == (options.run.id, cx.store.tree_revision());
            // Typing more of a filter can only remove rows, so only the matching rows are checked again.
            let stricter = same_rows && (task, failures_only) == (narrowed, options.failures_only);
            match std::mem::replace(&mut self.matching, (narrowed.is_some() || options.is_filtered()).then(Vec::new)) {
                Some(matching) if stricter && options.filter.starts_with(&filter) => to_check.extend(matching),
                _ => {
                    self.checked = 0;
                    to_check.clear();
                }
            }
            to_check.sort();
            to_check.dedup();
            self.owners.truncate(if same_rows { len } else { 0 });
        }
        self.owners.extend((self.owners.len()..len).map(|position| row_info(position).task));
        let new = std::mem::replace(&mut self.checked, len)..len;
        let Some(matching) = &mut self.matching else { return is_new_list };
        let (mut family, mut filter) = (None, WordFilter::new(options.filter));
        for position in to_check.into_iter().chain(new) {
            let owner = &self.owners[position];
            if narrowed.is_some_and(|top| !family.get_or_insert_with(|| cx.store.fork_family(top)).contains(owner)) {
                continue;
            }
            let RowInfo { is_final, failed, text, .. } = row_info(position);
            let place = match matching.last() {
                Some(last) if *last >= position => matching.binary_search(&position),
                _ => Err(matching.len()),
            };
            match ((failed || !options.failures_only) && filter.matches(text), place) {
                (true, Err(place)) => matching.insert(place, position),
                (false, Ok(place)) => {
                    matching.remove(place);
                }
                _ => {}
            }
            if !is_final && options.is_filtered() {
                self.changing.push(position);
            }
        }
        is_new_list
    }

    pub fn len(&self) -> usize {
        self.matching.as_ref().map_or(self.checked, Vec::len)
    }

    /// The entry of `list` that a row shows.
    pub fn get<'a, T>(&self, row: usize, list: &'a [T]) -> Option<&'a T> {
        match &self.matching {
            Some(matching) => list.get(*matching.get(row)?),
            None if row < self.checked => list.get(row),
            None => None,
        }
    }

    pub fn all<'a, T>(&self, list: &'a [T]) -> impl Iterator<Item = &'a T> {
        (0..self.len()).filter_map(move |row| self.get(row, list))
    }
}

/// Tests whether a row contains every word of a filter, ignoring case. One frame may test every call of a run.
pub struct WordFilter<'a> {
    words: Vec<Finder<'a>>,
    text: String,
}

impl<'a> WordFilter<'a> {
    /// `words` are in lower case.
    pub fn new(words: &'a str) -> Self {
        Self { words: words.split_whitespace().map(Finder::new).collect(), text: String::new() }
    }

    pub fn matches(&mut self, write: impl FnOnce(&mut String) -> fmt::Result) -> bool {
        if self.words.is_empty() {
            return true;
        }
        self.text.clear();
        // Writing to a `String` cannot fail.
        let _ = write(&mut self.text);
        if self.text.is_ascii() {
            self.text.make_ascii_lowercase();
        } else {
            self.text = self.text.to_lowercase();
        }
        self.words.iter().all(|word| word.find(self.text.as_bytes()).is_some())
    }
}
