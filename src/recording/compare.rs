//! Compares what a model is sent with what it was sent in the recording.

use std::{collections::HashMap, sync::LazyLock};

use regex::Regex;
use similar::TextDiff;

use crate::protocol::truncate;

const MAX_DIFFERENCE_BYTES: usize = 4000;

/// What differs between two equal runs: the ids of tasks, calls and artifacts, and today's date.
static VARYING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\b(?:[tca]\d+|\d{4}-\d\d-\d\d)\b").expect("the pattern is valid"));

pub fn without_ids(text: &str) -> String {
    VARYING.replace_all(text, "#").into_owned()
}

/// Adds to `ids` what each id of the recorded text has become. The error shows how the texts differ.
pub fn compare(recorded: &str, now: &str, ids: &mut HashMap<String, String>) -> Result<(), String> {
    if recorded == now {
        return Ok(());
    }
    if without_ids(recorded) != without_ids(now) {
        return Err(difference(recorded, now));
    }
    for (old, new) in VARYING.find_iter(recorded).zip(VARYING.find_iter(now)) {
        if old.as_str() != new.as_str() {
            ids.insert(old.as_str().into(), new.as_str().into());
        }
    }
    Ok(())
}

/// The lines that differ, as a short unified diff.
pub fn difference(recorded: &str, now: &str) -> String {
    let (recorded, now) = (format!("{recorded}\n"), format!("{now}\n"));
    let diff =
        TextDiff::from_lines(&recorded, &now).unified_diff().context_radius(1).header("recorded", "now").to_string();
    truncate(diff.trim_end(), MAX_DIFFERENCE_BYTES).into()
}
