//! Finds text in every run, a page at a time: at once in the headings, or in the events and the blobs they refer to.

use std::{collections::HashMap, sync::Arc};

use regex::bytes::{Regex, RegexBuilder};
use serde_json::Value;

use super::{JournalReader, search_index::write_heading};
use crate::protocol::*;

/// A page ends at the first of these, so that other readers soon get their turn.
const MAX_PAGE_EVENTS: usize = 20_000;
const MAX_PAGE_HITS: usize = 100;
const MAX_PAGE_BLOB_BYTES: usize = 16 << 20;
/// Only the start of a longer text is searched.
const MAX_BLOB_BYTES: u64 = 16 << 20;
const MAX_QUERY_BYTES: usize = 500;
const BEFORE_BYTES: usize = 24;
const AFTER_BYTES: usize = 160;

type Excerpt = [String; 3];

/// An event's sequence number, time and run.
type EventPosition = (Seq, Time, RunId);

/// One page of a search, which is shown events from the newest back.
struct SearchCursor {
    pattern: Regex,
    found: SearchPage,
    events: usize,
    blobs: HashMap<Hash, Option<Excerpt>>,
    blob_bytes: usize,
}

impl SearchCursor {
    /// The search ignores letter case.
    fn new(text: &str) -> Result<Self, EngineError> {
        if text.is_empty() || text.len() > MAX_QUERY_BYTES {
            return Err(EngineError::Invalid(format!("a search is for 1 to {MAX_QUERY_BYTES} bytes of text")));
        }
        // Each level of JSON that the text lies in puts backslashes before its quotes and backslashes.
        let pattern = regex::escape(text).replace(r"\\", r"\\+").replace('"', r#"\\*""#);
        let matcher = RegexBuilder::new(&pattern).case_insensitive(true).build();
        let matcher = matcher.map_err(|error| EngineError::Invalid(error.to_string()))?;
        Ok(Self { pattern: matcher, found: SearchPage::default(), events: 0, blobs: HashMap::new(), blob_bytes: 0 })
    }

    /// Call after each event. A page that is never full is the last.
    fn has_room(&mut self, seq: Seq) -> bool {
        self.events += 1;
        let room = self.events < MAX_PAGE_EVENTS
            && self.found.hits.len() < MAX_PAGE_HITS
            && self.blob_bytes < MAX_PAGE_BLOB_BYTES;
        self.found.next = (!room).then_some(seq);
        room
    }

    fn excerpt(&self, text: &[u8]) -> Option<Excerpt> {
        let found = self.pattern.find(text)?;
        let (start, end) = (found.start().saturating_sub(BEFORE_BYTES), text.len().min(found.end() + AFTER_BYTES));
        // Either cut may fall inside a character.
        let whole = |part: &[u8]| part.utf8_chunks().map(|chunk| chunk.valid()).collect::<String>();
        let before = format!("{}{}", if start > 0 { "…" } else { "" }, whole(&text[start..found.start()]));
        Some([before, truncate(&whole(found.as_bytes()), MAX_QUERY_BYTES).into(), whole(&text[found.end()..end])])
    }

    /// Looks only at values, since the names of fields are in every event.
    fn excerpt_in(&self, value: &Value) -> Option<Excerpt> {
        match value {
            Value::String(text) => self.excerpt(text.as_bytes()),
            Value::Array(items) => items.iter().find_map(|item| self.excerpt_in(item)),
            Value::Object(members) => {
                let own = members.iter().filter(|(name, _)| !matches!(name.as_str(), "kind" | "blob"));
                own.into_iter().find_map(|(_, member)| self.excerpt_in(member))
            }
            _ => None,
        }
    }

    fn add_hit(&mut self, (seq, at, run): EventPosition, event: &Value, excerpt: Excerpt) {
        let word = |name: &str| event[name].as_str().unwrap_or_default();
        let (task, artifact) = (word("task").parse().ok(), word("id").parse().ok());
        // Of the calls that a reply asks for, the one that holds the text.
        let asked = event["calls"].as_array().into_iter().flatten().chain([&event["call"]]);
        let asked = asked.filter(|call| self.excerpt_in(call).is_some()).find_map(|call| call["id"].as_str());
        let call = [word("call"), word("id")].into_iter().chain(asked).find_map(|id| id.parse().ok());
        self.found.hits.push(SearchHit { seq, at, run, task, call, artifact, kind: word("kind").into(), excerpt });
    }

    fn search_heading(&mut self, event: &Event) {
        let mut line = String::new();
        write_heading(&mut line, &event.kind);
        if let (Some(run), Some(excerpt)) = (event.run, self.excerpt(line.trim_end().as_bytes())) {
            self.add_hit((event.seq, event.at, run), &serde_json::json!(event.kind), excerpt);
        }
    }

    fn search_body<E>(
        &mut self,
        position: EventPosition,
        body: &str,
        read: impl Fn(Hash, u64) -> Result<Vec<u8>, E>,
    ) -> Result<(), E> {
        // Prompts and tools are the same in task after task.
        if position.2 == RunId::default() || body.starts_with(r#"{"kind":"briefed""#) {
            return Ok(());
        }
        let event = || serde_json::from_str::<Value>(body).unwrap_or_default();
        let mut found = if self.pattern.is_match(body.as_bytes()) { self.excerpt_in(&event()) } else { None };
        // Most events refer to no blob, and need not be parsed.
        let kind = if body.contains(r#""blob""#) { serde_json::from_str::<EventKind>(body).ok() } else { None };
        // Only a text has a preview.
        for &Blob { hash, .. } in kind.iter().flat_map(EventKind::blobs).filter(|blob| !blob.preview.is_empty()) {
            if found.is_none() && !self.blobs.contains_key(&hash) {
                let content = read(hash, MAX_BLOB_BYTES)?;
                self.blob_bytes += content.len();
                self.blobs.insert(hash, self.excerpt(&content));
            }
            found = found.or_else(|| self.blobs[&hash].clone());
        }
        if let Some(excerpt) = found {
            self.add_hit(position, &event(), excerpt);
        }
        Ok(())
    }
}

impl JournalReader {
    /// Searches the events before `before`.
    pub fn search(&self, text: &str, within: SearchScope, before: Seq) -> Result<SearchPage, EngineError> {
        let mut page = SearchCursor::new(text)?;
        if within == SearchScope::Headings {
            self.match_headings(&page.pattern.clone(), before, |event| {
                page.search_heading(event);
                page.has_room(event.seq)
            })?;
            return Ok(page.found);
        }
        let failed = |error| self.error(error);
        let query = "SELECT seq, at, run, body FROM events WHERE seq < ? ORDER BY seq DESC";
        let mut statement = self.connection.prepare_cached(query).map_err(failed)?;
        let mut rows = statement.query([i64::try_from(before).unwrap_or(i64::MAX)]).map_err(failed)?;
        while let Some(row) = rows.next().map_err(failed)? {
            let read = || rusqlite::Result::Ok((row.get(0)?, row.get(1)?, row.get(2)?, row.get_ref(3)?.as_str()?));
            let (seq, at, run, body): (i64, _, _, _) = read().map_err(failed)?;
            page.search_body((seq as Seq, Time(at), TaskId(run)), body, |hash, limit| self.blob(hash, 0, limit))?;
            if !page.has_room(seq as Seq) {
                break;
            }
        }
        Ok(page.found)
    }
}

/// The same search among events that are in no journal, oldest first. `read` gives so many bytes of a blob at most.
pub fn search_events(
    events: &[Arc<Event>],
    text: &str,
    within: SearchScope,
    read: impl Fn(Hash, u64) -> Result<Vec<u8>, EngineError>,
) -> Result<SearchPage, EngineError> {
    let mut page = SearchCursor::new(text)?;
    for event in events.iter().rev() {
        if within == SearchScope::Headings {
            page.search_heading(event);
        } else {
            let position = (event.seq, event.at, event.run.unwrap_or_default());
            page.search_body(position, &serde_json::to_string(&event.kind).unwrap_or_default(), &read)?;
        }
        if !page.has_room(event.seq) {
            break;
        }
    }
    Ok(page.found)
}
