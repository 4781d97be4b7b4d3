//! Lets the approval of an edit outlast changes elsewhere in the file.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use super::change::{ChangePlan, ChangeRequest, FileEffect};
use crate::protocol::Hash;

/// Ends the key under which an approval's hashes hold that of the edit's own lines. No file can have such a path,
/// because what comes before it is a file.
pub const KEY_ENDING: &str = "/@@";
/// A comparison that is cut short gives another hash, which only means that the operator is asked again.
const DIFF_TIMEOUT: Duration = Duration::from_millis(50);
const MAX_COMPARED_BYTES: usize = 4 << 20;

/// For an edit, that key and a hash of the lines that it removes and adds.
pub fn fingerprint(change: &ChangeRequest, plan: &ChangePlan) -> Option<(String, Hash)> {
    let (ChangeRequest::Edit(_), FileEffect::Put { bytes: new, .. }) = (change, &plan.effect) else { return None };
    let old = plan.before.as_ref()?.bytes.as_ref().filter(|old| old.len() <= MAX_COMPARED_BYTES)?;
    let [old, new] = [old, new].map(|bytes| String::from_utf8_lossy(bytes));
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&*old, &*new);
    let changed = diff.iter_all_changes().filter(|line| line.tag() != ChangeTag::Equal);
    let lines: String = changed.map(|line| format!("{}{}\0", line.tag(), line.value())).collect();
    Some((plan.path.key() + KEY_ENDING, Hash::of(lines.as_bytes())))
}
