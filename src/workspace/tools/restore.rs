//! `restore_file`: the arguments that take a change back, and the plan that they make.

use base64::prelude::*;
use serde::{Deserialize, Serialize};

use super::change::{ChangePlan, FileEffect, FileSnapshot};
use crate::{
    protocol::Hash,
    secrets::{REDACTION_MARKER, Secrets},
    workspace::files::{root::WorkspaceRoot, text},
};

/// The largest replaced file that is kept.
const MAX_KEPT_BYTES: usize = 4 << 20;

#[serde_with::skip_serializing_none]
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RestoreFile {
    /// The change left the content as it was. This comes first, so that it can be read from the start of a long text.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    unchanged: bool,
    path: String,
    /// Where the file was moved to.
    from: Option<String>,
    /// What the change left behind; nothing, if it removed the file.
    expect: Option<Hash>,
    /// What it replaced; nothing, if it created the file.
    content: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    base64: bool,
    mode: Option<u32>,
    /// How many folders it made for the file.
    folders: Option<usize>,
}

impl RestoreFile {
    /// The arguments that undo an applied plan, or why it cannot be undone.
    pub fn undoing(
        plan: &ChangePlan,
        left: Option<Hash>,
        folders: usize,
        secrets: &Secrets,
    ) -> Result<Self, &'static str> {
        if plan.touched().any(|(place, _)| place.path.to_str().is_none()) {
            return Err("its path is not UTF-8");
        }
        let folders = Some(folders).filter(|folders| *folders > 0);
        let restore = Self { path: plan.path.key(), expect: left, folders, ..Self::default() };
        let before = match (&plan.effect, &plan.before) {
            (FileEffect::MoveTo(to), _) => return Ok(Self { from: Some(to.key()), ..restore }),
            (_, None) => return Ok(restore),
            (_, Some(before)) => before,
        };
        let unchanged = left == Some(before.hash);
        let bytes = before.bytes.as_ref().filter(|bytes| bytes.len() <= MAX_KEPT_BYTES);
        let bytes = bytes.ok_or("the old content was too large to keep")?;
        if secrets.found_in(bytes) || text::redacted(bytes, secrets) != encoding_rs::UTF_8.decode(bytes).0 {
            return Err("the old content held a secret, which is never stored");
        }
        // The gate refuses arguments that hold the marker, and control characters swell sixfold in JSON.
        let is_safe =
            |text: &&str| !text.contains(REDACTION_MARKER) && !text.contains(|c| c < ' ' && !"\t\r\n".contains(c));
        let plain = str::from_utf8(bytes).ok().filter(is_safe);
        let content = plain.map_or_else(|| BASE64_STANDARD.encode(bytes), String::from);
        Ok(Self { unchanged, content: Some(content), base64: plain.is_none(), mode: Some(before.mode()), ..restore })
    }

    pub fn plan(&self, root: &WorkspaceRoot) -> Result<ChangePlan, String> {
        let mut plan = match &self.from {
            Some(from) => ChangePlan::for_move(root, from, &self.path)?,
            None => {
                let place = root.resolve(&self.path, false)?;
                ChangePlan { before: FileSnapshot::take(root, &place)?, path: place, effect: self.effect()?, prune: 0 }
            }
        };
        plan.prune = self.folders.unwrap_or(0);
        match plan.before.as_ref().map(|before| before.hash) {
            now if now == self.expect => Ok(plan),
            _ => Err(format!("{} has changed since, and restoring it would lose that change", plan.path)),
        }
    }

    fn effect(&self) -> Result<FileEffect, String> {
        let bytes = match &self.content {
            None => return Ok(FileEffect::Remove),
            Some(content) if self.base64 => {
                BASE64_STANDARD.decode(content).map_err(|error| format!("`content` is not base64: {error}"))?
            }
            Some(content) => content.clone().into_bytes(),
        };
        Ok(FileEffect::Put { bytes, mode: self.mode })
    }
}
