//! Recognises a cluster that the user already ran with a version of Flightdeck that did not ask for trust.

use std::{
    collections::BTreeSet,
    fs::File,
    io,
    os::unix::fs::OpenOptionsExt,
    path::Path,
    time::{Duration, UNIX_EPOCH},
};

use serde_json::{Value, json};

use crate::{
    config::{Cluster, Fingerprint},
    journal::{JournalReader, StateFolder},
    protocol::{EventKind, EventScope, Payload},
    secrets::Secrets,
};

/// In a state folder whose runs, from then on, say nothing about what the user trusts.
const CHECKED_MARKER: &str = "trust-checked";
/// The longest time from a journal's creation to its first event, where the journal could have come with the project.
const MAX_FIRST_EVENT_DELAY: Duration = Duration::from_secs(300);

pub fn mark_checked(folder: &StateFolder) -> io::Result<()> {
    File::options().create(true).append(true).mode(0o600).open(folder.path().join(CHECKED_MARKER)).map(drop)
}

/// Whether the folder holds runs of this cluster that an earlier version made on this machine.
/// `is_relative` says that the folder was named from the current one, as a project's own instructions would name it.
pub fn has_earlier_journal(cluster: &Cluster, folder: &StateFolder, is_relative: bool, secrets: &Secrets) -> bool {
    if folder.path().join(CHECKED_MARKER).symlink_metadata().is_ok() {
        return false;
    }
    let Ok(reader) = JournalReader::open(&folder.journal()) else { return false };
    if !reader.runs(None, 1).is_ok_and(|runs| !runs.is_empty()) {
        return false;
    }
    if (is_relative || is_in_project(folder.path(), &cluster.file)) && was_created_here(&reader) != Some(true) {
        return false;
    }
    last_outline(&reader)
        .is_some_and(|earlier| is_same_cluster(&json!(Fingerprint::from_cluster(cluster, secrets)), &earlier))
}

/// Whether two outlines have one workspace, or else the same names of agents, models and servers, as after a move.
fn is_same_cluster(outline: &Value, earlier: &Value) -> bool {
    let names = |outline: &Value| -> BTreeSet<String> {
        let parts = outline.as_object().into_iter().flat_map(|parts| parts.keys());
        parts
            .filter(|part| ["agent ", "model ", "server "].iter().any(|kind| part.starts_with(kind)))
            .cloned()
            .collect()
    };
    outline["workspace"] == earlier["workspace"] || names(outline) == names(earlier)
}

/// Whether `path` is in the cluster file's folder, or in a Git repository around it.
fn is_in_project(path: &Path, cluster_file: &Path) -> bool {
    let mut repositories = cluster_file.ancestors().filter(|folder| folder.join(".git").exists());
    path.starts_with(cluster_file.with_file_name("")) || repositories.any(|root| path.starts_with(root))
}

/// A file that was cloned, copied or unpacked is younger than its events, and its sender cannot set its birth time.
fn was_created_here(reader: &JournalReader) -> Option<bool> {
    let created = reader.path().symlink_metadata().ok().filter(|file| file.is_file())?.created().ok()?;
    let first = reader.events(EventScope::All, 0, 1).ok()?.pop()?;
    let first = first.at.timestamp().as_millisecond();
    let created = i64::try_from(created.duration_since(UNIX_EPOCH).ok()?.as_millis()).ok()?;
    Some((0..=MAX_FIRST_EVENT_DELAY.as_millis() as i64).contains(&(first - created)))
}

fn last_outline(reader: &JournalReader) -> Option<Value> {
    let event = reader.last_reload().ok()??;
    let EventKind::Reloaded { outline, .. } = &event.kind else { return None };
    match outline {
        Payload::Inline(text) => serde_json::from_str(text).ok(),
        Payload::Blob(blob) => serde_json::from_slice(&reader.blob(blob.hash, 0, blob.bytes).ok()?).ok(),
    }
}
