//! What the workspace's file tools changed, read from their calls.

use std::collections::BTreeSet;

use serde_json::Value;
use similar::TextDiff;

use super::{Call, State, Task};
use crate::protocol::TaskId;

/// Past this the diff is still right, but may be longer than it need be.
const DIFF_TIMEOUT: std::time::Duration = std::time::Duration::from_millis(10);

impl Call {
    /// The file that this call of a file tool wrote, moved or deleted.
    pub fn changed_file(&self) -> Option<String> {
        let output = self.output.as_ref().filter(|_| self.succeeded() && self.writes)?;
        if !self.tool.starts_with("workspace__") || self.wrote_same_content() {
            return None;
        }
        let sources = output.restore.iter().chain(&output.structured).chain([&self.arguments]);
        sources.filter_map(|json| json.leading_members()).find_map(|json| Some(json.get("path")?.as_str()?.to_owned()))
    }

    /// Whether this call of a file tool left its file as it was.
    pub fn wrote_same_content(&self) -> bool {
        let restore = self.output.as_ref().and_then(|output| output.restore.as_ref()?.leading_members());
        restore.is_some_and(|restore| restore.contains_key("unchanged"))
    }

    /// A unified diff of what a file tool did. `arguments` and `restore` are the whole JSON of its arguments and of its
    /// output's `restore`, which holds what the file had before. It is `None` if they do not hold both texts.
    pub fn file_diff(&self, arguments: &str, restore: &str) -> Option<String> {
        let (arguments, restore): (Value, Value) =
            (serde_json::from_str(arguments).ok()?, serde_json::from_str(restore).ok()?);
        if restore["base64"] == true {
            return None;
        }
        let before = restore["content"].as_str().unwrap_or_default();
        let (old, new) = match &*self.tool {
            "workspace__write_file" => (before, arguments["content"].as_str()?.to_owned()),
            "workspace__delete_file" => (before, String::new()),
            "workspace__edit_file" => {
                let (old, new) = (arguments["old_string"].as_str()?, arguments["new_string"].as_str()?);
                // The tool also matches text whose line ends differ. Then only the two strings can be compared.
                if before.contains(old) { (before, before.replace(old, new)) } else { (old, new.to_owned()) }
            }
            _ => return None,
        };
        let mut diff = TextDiff::configure();
        Some(diff.timeout(DIFF_TIMEOUT).diff_lines(old, new.as_str()).unified_diff().to_string())
    }
}

impl State {
    /// The files that the task and those below it changed with the file tools or applied from a private copy, without
    /// changes that were undone.
    pub fn changed_files(&self, task: &Task) -> Vec<String> {
        let (calls, mut files) = (self.calls_under(task.calls()), BTreeSet::new());
        for call in self.get_calls(&calls).filter(|call| call.has_effect() && call.succeeded()) {
            if self.counts_writes_in(self.copy_for(call), task) {
                files.extend(call.changed_file());
                files.extend(call.changes.iter().flat_map(|changes| &changes.paths).cloned());
            }
        }
        files.into_iter().collect()
    }

    /// Whether writes in the private copy of `owner` count among the changed files of `task`. Once the task or one below
    /// it has ended, only what was applied from its copy counts.
    pub fn counts_writes_in(&self, owner: Option<TaskId>, task: &Task) -> bool {
        let outer = task.parent.and_then(|parent| self.copy_owner(parent));
        owner == outer || owner.and_then(|owner| self.tasks.get(&owner)).is_none_or(Task::is_live)
    }
}
