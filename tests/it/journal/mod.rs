//! The journal over time: earlier formats, the index of headings, and reading history of any length.

mod cluster_events;
mod follow_ups;
mod formats;
mod headings;
mod listings;
mod message_keys;
pub mod outlines;
pub mod past;
mod payloads;

use flightdeck::{journal::JournalReader, protocol::*};

use crate::support::Project;

fn file_of(project: &Project) -> std::path::PathBuf {
    project.state.join("journal.db")
}

/// Every page of a search.
fn search(project: &Project, text: &str, within: SearchScope) -> Vec<SearchHit> {
    let (reader, mut hits, mut rest) = (JournalReader::open(&file_of(project)).unwrap(), Vec::new(), Some(Seq::MAX));
    while let Some(before) = rest {
        let found = reader.search(text, within, before).unwrap();
        hits.extend(found.hits);
        rest = found.next;
    }
    hits
}
