//! A plan as the person who approves it sees it.

use std::{borrow::Cow, time::Duration};

use similar::{DiffTag, TextDiff};

use super::{
    change::{Effect, Plan},
    text,
};
use crate::{protocol::Base, secrets::Secrets};

/// Past this the diff is still right, but may be longer than it need be.
const DIFF_TIME: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Preview {
    pub path: String,
    /// Unified, with known secrets redacted.
    pub diff: String,
    pub added: usize,
    pub removed: usize,
    pub base: Base,
}

impl Preview {
    pub(super) fn of(plan: &Plan, secrets: &Secrets) -> Self {
        let place = &plan.place;
        let base = plan.touched().map(|(place, hash)| (place.key(), hash)).collect();
        let preview = Self { path: place.key(), diff: String::new(), added: 0, removed: 0, base };
        let name = |exists: bool, side: &str| if exists { format!("{side}/{place}") } else { "/dev/null".into() };
        let (new, new_name) = match &plan.effect {
            Effect::Put { bytes, .. } => (shown(Some(bytes), bytes.len() as u64, secrets), name(true, "b")),
            Effect::Remove => ("".into(), name(false, "b")),
            Effect::MoveTo(to) => return Self { diff: format!("rename from {place}\nrename to {to}\n"), ..preview },
        };
        let old = plan.before.as_ref().map(|before| shown(before.bytes.as_deref(), before.metadata.len(), secrets));
        let old_name = name(old.is_some(), "a");
        let old = old.unwrap_or_default();
        // Only a line feed ends a line here. A lone carriage return stays inside its line, where it is made visible.
        let [old, new] = [&old, &new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
        let diff = TextDiff::configure().timeout(DIFF_TIME).newline_terminated(true).diff_slices(&old, &new);
        let changes = || diff.ops().iter().filter(|op| op.tag() != DiffTag::Equal);
        Self {
            diff: format!("--- {old_name}\n+++ {new_name}\n{}", diff.unified_diff()),
            added: changes().map(|op| op.new_range().len()).sum(),
            removed: changes().map(|op| op.old_range().len()).sum(),
            ..preview
        }
    }
}

fn shown<'a>(bytes: Option<&'a [u8]>, size: u64, secrets: &Secrets) -> Cow<'a, str> {
    match bytes {
        None => format!("[{size} bytes, too large to show]\n").into(),
        Some(bytes) if text::is_binary(bytes) => {
            format!("[{size} bytes of binary content, {}]\n", crate::protocol::Hash::of(bytes)).into()
        }
        Some(bytes) => text::shown(bytes, secrets),
    }
}
