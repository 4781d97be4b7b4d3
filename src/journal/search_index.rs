//! The index of headings: for each event, a line with the ids, names, errors and summaries that it brings.
//!
//! A row holds the lines of [`EVENTS_PER_PAGE`] events in a row, so the index costs a step one short copy and no write of its own,
//! and a search reads a few megabytes in sequence. The events after the last full page are read as they are.

use std::{fmt::Write, ops::RangeInclusive};

use regex::bytes::Regex;
use rusqlite::{Connection, params};

use super::{JournalReader, JournalResult, reader::event_from_row, writer::execute};
use crate::protocol::*;

/// This is part of the format.
const EVENTS_PER_PAGE: Seq = 1024;
const MAX_SUMMARY_BYTES: usize = 120;
const MAX_ERROR_BYTES: usize = 400;

/// The lines of the events from `first` on, as far as the end of their page.
#[derive(Default)]
pub struct HeadingPage {
    first: Seq,
    lines: String,
}

pub fn page_of(seq: Seq) -> Seq {
    (seq - 1) / EVENTS_PER_PAGE
}

fn events_of(page: Seq) -> RangeInclusive<Seq> {
    page * EVENTS_PER_PAGE + 1..=(page + 1) * EVENTS_PER_PAGE
}

/// Adds an event's line, without its end. It starts with the id of what the event makes, if it makes something.
pub fn write_heading(line: &mut String, kind: &EventKind) {
    let mut add = |id: Option<&dyn std::fmt::Display>, texts: &[(&str, usize)]| {
        if let Some(id) = id {
            let _ = write!(line, "{id} ");
        }
        for (text, limit) in texts.iter().filter(|(text, _)| !text.is_empty()) {
            line.extend(truncate(text, *limit).split('\n').flat_map(|part| [part, " "]));
        }
    };
    let (short, long) = (|text| (text, MAX_SUMMARY_BYTES), |text| (text, MAX_ERROR_BYTES));
    match kind {
        EventKind::TaskCreated(new) => add(Some(&new.task), &[short(&*new.agent), short(new.description.preview())]),
        EventKind::Replied { calls, .. } => {
            for call in calls {
                add(Some(&call.id), &[short(&call.tool)]);
            }
        }
        EventKind::NodeBegun { node, call, .. } => add(Some(&call.id), &[short(&call.tool), short(node)]),
        EventKind::ReviewBegun { call, .. }
        | EventKind::ApplyBegun { call, .. }
        | EventKind::CallAdded { call, .. } => add(Some(&call.id), &[short(&call.tool)]),
        EventKind::CallReplaced { new, .. } => add(Some(new), &[]),
        EventKind::ArtifactPublished(it) => add(Some(&it.id), &[short(&it.name), long(&*it.summary)]),
        EventKind::TaskEnded { error: Some(error), .. } | EventKind::Retried { error, .. } => add(None, &[long(error)]),
        EventKind::TaskEnded { result: Some(text), .. } | EventKind::MessageSent { text, .. } => {
            add(None, &[short(text.preview())]);
        }
        EventKind::CallEnded { state, output, .. } if *state != CallState::Ok => {
            add(None, &[long(output.text.preview())]);
        }
        EventKind::InboxItemRaised { ask, .. } => {
            add(None, &[long(&ask.reason), long(ask.change.as_ref().map_or("", |change| &change.path))]);
        }
        EventKind::BlockedByOutage { outage, .. } => add(None, &[short(&outage.model), long(&outage.reason)]),
        EventKind::LimitReached { reason: text, .. } | EventKind::Warning { text, .. } => add(None, &[long(text)]),
        EventKind::NoteSaved { key: name, .. } | EventKind::SkillLoaded { skill: name, .. } => {
            add(None, &[short(name)])
        }
        EventKind::BatchLineAssigned { line } => add(None, &[short(&line.id)]),
        _ => {}
    }
}

impl HeadingPage {
    /// Adds the next event's line, and returns the page once it is full.
    pub fn add(&mut self, event: &Event) -> Option<Self> {
        if self.lines.is_empty() {
            self.first = event.seq;
        }
        write_heading(&mut self.lines, &event.kind);
        self.lines.push('\n');
        event.seq.is_multiple_of(EVENTS_PER_PAGE).then(|| std::mem::take(self))
    }

    /// The start of the page, which an earlier engine wrote, is read back.
    pub fn store(&self, connection: &Connection) -> rusqlite::Result<()> {
        let page = page_of(self.first);
        insert(connection, page, &(read_lines(connection, *events_of(page).start()..=self.first - 1)? + &self.lines))
    }
}

fn insert(connection: &Connection, page: Seq, lines: &str) -> rusqlite::Result<()> {
    execute(connection, "INSERT OR REPLACE INTO headings VALUES (?, ?)", params![page as i64, lines])
}

/// A pruned event has an empty line. So has a damaged one: it is reported by whatever needs it, and stops no commit.
fn read_lines(connection: &Connection, events: RangeInclusive<Seq>) -> rusqlite::Result<String> {
    let mut statement = connection.prepare_cached("SELECT * FROM events WHERE seq BETWEEN ? AND ?")?;
    let mut rows = statement.query([*events.start() as i64, *events.end() as i64])?;
    let (mut lines, mut at) = (String::new(), *events.start());
    while let Some(row) = rows.next()? {
        let Ok(event) = event_from_row(row) else { continue };
        lines.extend((std::mem::replace(&mut at, event.seq)..event.seq).map(|_| '\n'));
        write_heading(&mut lines, &event.kind);
    }
    lines.extend((at..=*events.end()).map(|_| '\n'));
    Ok(lines)
}

/// Rewrites the given pages, except those that are not full yet.
pub fn rebuild(connection: &Connection, pages: impl IntoIterator<Item = Seq>) -> rusqlite::Result<()> {
    let last = connection.query_row("SELECT coalesce(max(seq), 0) FROM events", [], |row| row.get::<_, i64>(0))?;
    let mut full = pages.into_iter().take_while(|page| *events_of(*page).end() <= last as Seq);
    full.try_for_each(|page| insert(connection, page, &read_lines(connection, events_of(page))?))
}

impl JournalReader {
    /// Shows `see` the events before `before` whose line matches, newest first, for as long as it returns true.
    pub(super) fn match_headings(
        &self,
        pattern: &Regex,
        before: Seq,
        mut see: impl FnMut(&Event) -> bool,
    ) -> JournalResult<()> {
        let last @ 1.. = self.last_seq()?.min(before.saturating_sub(1)) else {
            return Ok(());
        };
        let mut work = || {
            let mut stored = self.connection.prepare_cached("SELECT lines FROM headings WHERE page = ?")?;
            let mut one = self.connection.prepare_cached("SELECT * FROM events WHERE seq = ?")?;
            for page in (0..=page_of(last)).rev() {
                let events = events_of(page);
                let found = match stored.query([page as i64])?.next()? {
                    Some(row) => matching_lines(row.get_ref(0)?.as_bytes()?, pattern),
                    None => matching_lines(read_lines(&self.connection, events.clone())?.as_bytes(), pattern),
                };
                for seq in found.into_iter().rev().map(|line| events.start() + line).filter(|seq| *seq <= last) {
                    if !see(&*one.query_row([seq as i64], event_from_row)?) {
                        return Ok(());
                    }
                }
            }
            Ok(())
        };
        work().map_err(|error| self.error(error))
    }

    pub fn artifact(&self, id: ArtifactId) -> JournalResult<Option<Artifact>> {
        let (pattern, mut found) = (Regex::new(&format!("(?m)^{id} ")).expect("the pattern is valid"), None);
        self.match_headings(&pattern, Seq::MAX, |event| {
            if let EventKind::ArtifactPublished(artifact) = &event.kind {
                found = Some((**artifact).clone());
            }
            found.is_none()
        })?;
        Ok(found)
    }
}

/// The numbers of the lines that match, from 0.
fn matching_lines(lines: &[u8], pattern: &Regex) -> Vec<Seq> {
    let (mut numbers, mut number, mut counted) = (Vec::new(), 0, 0);
    for found in pattern.find_iter(lines) {
        number += memchr::memchr_iter(b'\n', &lines[counted..found.start()]).count() as Seq;
        counted = found.start();
        numbers.push(number);
    }
    numbers.dedup();
    numbers
}
