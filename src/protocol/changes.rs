//! A task's changes to its private copy of the workspace, and the operator's choices when they are applied.
//!
//! The changes go back through one call, [`APPLY_CHANGES`]. Its approval has the whole patch in `InboxRequest::change`,
//! and the call has the [`ProposedChanges`], with the outcome of the check. The operator's decisions are:
//!
//! | Decision | Effect |
//! |---|---|
//! | `Approve`, with an [`ApplyChoice`] as its arguments | Applies all or part of the patch, or commits it to a branch. |
//! | `Answer` | Sends the changes back to the agent, with the text as a comment. |
//! | `Deny` | Applies nothing. The patch stays as an artifact. |

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::*;

pub const APPLY_CHANGES: &str = "apply_changes";

/// Two snapshots of the files that are not ignored. A task's changes are the difference between them.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct CopyState {
    /// What the task started from, or last merged with.
    pub base: Hash,
    pub files: Hash,
}

/// What a call of [`APPLY_CHANGES`] would apply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProposedChanges {
    pub state: CopyState,
    /// In Git's format, with a `diff --git` section for each of `paths`. A rename, like a file that becomes a link,
    /// is a deletion and an addition.
    pub patch: Payload,
    /// Relative to the workspace, in the order of the patch.
    pub paths: Vec<String>,
    pub added: usize,
    pub removed: usize,
    /// Why a person must approve, if a protected file is among them.
    pub protected: Option<String>,
    /// `None` if the agent has no `check`.
    pub check: Option<CheckOutcome>,
}

impl ProposedChanges {
    /// Fails if these arguments are no [`ApplyChoice`], choose nothing, or name a file that has not changed.
    pub fn check_choice(&self, arguments: &serde_json::Value) -> Result<(), String> {
        let choice = ApplyChoice::deserialize(arguments).map_err(|error| error.to_string())?;
        let is_partial = choice.files.is_some() || !choice.hunks.is_empty();
        if is_partial && choice.files.iter().all(Vec::is_empty) && choice.hunks.values().all(Vec::is_empty) {
            return Err("no file or hunk is chosen; to apply nothing, use `deny`".into());
        }
        match choice.files.iter().flatten().chain(choice.hunks.keys()).find(|name| !self.paths.contains(name)) {
            Some(name) => Err(format!("{name} is not among the changes")),
            None => Ok(()),
        }
    }
}

impl CallOutput {
    /// For a call that has applied changes, the changes that take them back.
    pub fn applied_undo(&self) -> Option<CopyState> {
        serde_json::from_value(self.restore.as_ref()?.leading_members()?.remove("undo")?).ok()
    }
}

/// How an agent's `check` command ended on the merged files.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CheckOutcome {
    pub command: String,
    pub passed: bool,
    pub output: Payload,
}

/// The arguments of [`APPLY_CHANGES`]. With neither `files` nor `hunks`, the whole patch is applied.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ApplyChoice {
    /// Files to apply whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<Vec<String>>,
    /// Files to apply in part, each with the numbers of its chosen `@@` hunks, from 1.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub hunks: BTreeMap<String, Vec<usize>>,
    /// A new Git branch to commit to. The working tree is then left as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
}
