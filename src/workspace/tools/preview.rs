//! A plan as the person who approves it sees it, and the hashes that tell whether their approval still holds.

use std::{borrow::Cow, fmt::Write, time::Duration};

use similar::{ChangeTag, DiffTag, TextDiff};

use super::{
    change::{ChangePlan, ChangeRequest, FileEffect},
    restore::RestoreFile,
};
use crate::{
    protocol::{BaseHashes, FileChange, Hash},
    secrets::Secrets,
    workspace::files::{reader::count_lines, text},
};

/// Past this the diff is still right, but may be longer than it need be.
const DIFF_TIMEOUT: Duration = Duration::from_millis(50);
/// Comparing takes memory for each line. With more lines than this, the diff is one hunk.
const MAX_COMPARED_LINES: usize = 200_000;
/// A diff is cut at this size, plus twice the text in the call.
const MAX_DIFF_BYTES: usize = 256 << 10;
const MAX_HASHED_EDIT_BYTES: usize = 4 << 20;
/// Ends the key under which an approval's hashes hold that of the edit's own lines. No file can have such a path,
/// because what comes before it is a file.
pub const EDIT_KEY_ENDING: &str = "/@@";

/// Known secrets in its diff are redacted.
pub type ChangePreview = FileChange<String>;

pub(in crate::workspace) fn describe(change: &ChangeRequest, plan: &ChangePlan, secrets: &Secrets) -> ChangePreview {
    let place = &plan.path;
    let mut base: BaseHashes = plan.touched().map(|(place, hash)| (place.key(), hash)).collect();
    base.extend(edit_hash(change, plan).map(|(key, hash)| (key, Some(hash))));
    let preview = ChangePreview { path: place.key(), diff: String::new(), added: 0, removed: 0, base };
    let name = |exists: bool, side: &str| if exists { format!("{side}/{place}") } else { "/dev/null".into() };
    let (new, new_name) = match &plan.effect {
        FileEffect::Put { bytes, .. }
            if plan.before.as_ref().is_some_and(|old| old.bytes.as_deref() == Some(&bytes[..])) =>
        {
            return preview;
        }
        FileEffect::Put { bytes, .. } => (display_text(Some(bytes), bytes.len() as u64, secrets), name(true, "b")),
        FileEffect::Remove => ("".into(), name(false, "b")),
        FileEffect::MoveTo(to) => {
            return ChangePreview { diff: format!("rename from {place}\nrename to {to}\n"), ..preview };
        }
    };
    let old = plan.before.as_ref().map(|before| display_text(before.bytes.as_deref(), before.metadata.len(), secrets));
    let old_name = name(old.is_some(), "a");
    let old = old.unwrap_or_default();
    let (hunks, added, removed) = compare(&old, &new);
    let (kept, cut) = hunks.split_at(hunks.floor_char_boundary(MAX_DIFF_BYTES + 2 * change.text_bytes()));
    let mut diff = format!("--- {old_name}\n+++ {new_name}\n{kept}");
    if !cut.is_empty() {
        _ = writeln!(diff, "\n[The diff has {} more bytes, which are not shown.]", cut.len());
    }
    if let Err(cause) = RestoreFile::undoing(plan, None, 0, secrets) {
        _ = writeln!(diff, "[This cannot be undone: {cause}.]");
    }
    ChangePreview { diff, added, removed, ..preview }
}

/// For an edit, a key and a hash of the lines that it removes and adds, so that its approval outlasts changes elsewhere
/// in the file. A comparison that is cut short gives another hash, which only means that the operator is asked again.
pub fn edit_hash(change: &ChangeRequest, plan: &ChangePlan) -> Option<(String, Hash)> {
    let (ChangeRequest::Edit(_), FileEffect::Put { bytes: new, .. }) = (change, &plan.effect) else { return None };
    let old = plan.before.as_ref()?.bytes.as_ref().filter(|old| old.len() <= MAX_HASHED_EDIT_BYTES)?;
    let [old, new] = [old, new].map(|bytes| String::from_utf8_lossy(bytes));
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&*old, &*new);
    let changed = diff.iter_all_changes().filter(|line| line.tag() != ChangeTag::Equal);
    let lines: String = changed.map(|line| format!("{}{}\0", line.tag(), line.value())).collect();
    Some((plan.path.key() + EDIT_KEY_ENDING, Hash::of(lines.as_bytes())))
}

/// The hunks, and how many lines they add and remove. Only a line feed ends a line here: a lone carriage return stays
/// inside its line, where it is made visible.
fn compare(old: &str, new: &str) -> (String, usize, usize) {
    if count_lines(old.as_bytes()) + count_lines(new.as_bytes()) > MAX_COMPARED_LINES {
        return single_hunk(old, new);
    }
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).newline_terminated(true).diff_slices(&old, &new);
    let changes = || diff.ops().iter().filter(|op| op.tag() != DiffTag::Equal);
    let added = changes().map(|op| op.new_range().len()).sum();
    let removed = changes().map(|op| op.old_range().len()).sum();
    (diff.unified_diff().to_string(), added, removed)
}

/// Everything from the first line that differs to the last.
fn single_hunk(old: &str, new: &str) -> (String, usize, usize) {
    let lines = |text| str::split_inclusive(text, '\n');
    let start: usize = lines(old).zip(lines(new)).take_while(|(a, b)| a == b).map(|(line, _)| line.len()).sum();
    let first = count_lines(&old.as_bytes()[..start]) + 1;
    let (old, new) = (&old[start..], &new[start..]);
    let end: usize =
        lines(old).rev().zip(lines(new).rev()).take_while(|(a, b)| a == b).map(|(line, _)| line.len()).sum();
    let (old, new) = (&old[..old.len() - end], &new[..new.len() - end]);
    let (removed, added) = (lines(old).count(), lines(new).count());
    // An empty range is named by the line before it.
    let range = |count: usize| format!("{},{count}", first - usize::from(count == 0));
    let mut hunk = format!("@@ -{} +{} @@\n", range(removed), range(added));
    text::write_diff_lines(&mut hunk, '-', lines(old));
    text::write_diff_lines(&mut hunk, '+', lines(new));
    (hunk, added, removed)
}

fn display_text<'a>(bytes: Option<&'a [u8]>, size: u64, secrets: &Secrets) -> Cow<'a, str> {
    match bytes {
        None => format!("[{size} bytes, too large to show]\n").into(),
        Some(bytes) if text::is_binary(bytes) => {
            format!("[{size} bytes of binary content, {}]\n", Hash::of(bytes)).into()
        }
        Some(bytes) => text::redacted(bytes, secrets),
    }
}
