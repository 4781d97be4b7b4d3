//! The operator's decision on proposed changes: which parts to apply and where, or what to tell the agent.

use std::collections::BTreeSet;

use super::patch::{DiffLine, FileDiff};
use crate::console::{
    context::requests::resolve_command,
    dialogs::prompt::{PromptDialog, required},
    prelude::*,
};

pub struct Review {
    /// The inbox item, and the event that raised it with this patch.
    pub item: (CallId, Seq),
    /// The marked hunks, by the place of their file and their place in it.
    pub marked: BTreeSet<(usize, usize)>,
}

impl Review {
    pub fn marked_in(&self, file: usize) -> impl Iterator<Item = usize> {
        self.marked.range((file, 0)..(file + 1, 0)).map(|(_, hunk)| *hunk)
    }

    /// Marks these hunks, or unmarks them if all are marked.
    pub fn toggle(&mut self, file: usize, hunks: std::ops::Range<usize>) {
        let were_marked = hunks.clone().all(|hunk| self.marked.contains(&(file, hunk)));
        for hunk in hunks {
            set_membership(&mut self.marked, (file, hunk), !were_marked);
        }
    }

    /// The marked parts, or everything if none is marked.
    fn choice(&self, files: &[FileDiff]) -> ApplyChoice {
        let mut choice = ApplyChoice::default();
        for (place, file) in files.iter().enumerate() {
            let hunks: Vec<usize> = self.marked_in(place).map(|hunk| hunk + 1).collect();
            if hunks.len() == file.parts() {
                choice.files.get_or_insert_default().push(file.path.clone());
            } else if !hunks.is_empty() {
                choice.hunks.insert(file.path.clone(), hunks);
            }
        }
        choice
    }

    pub fn apply(&self, files: &[FileDiff], cx: &Context) {
        cx.submit(approval(self.item, &self.choice(files)));
    }

    pub fn branch_dialog(&self, files: &[FileDiff]) -> PromptDialog {
        let (item, choice) = (self.item, self.choice(files));
        let what = if self.marked.is_empty() { "All the changes" } else { "The marked changes" };
        let intro = format!("{what} are committed to a new branch. Your files stay as they are.");
        let editor = Editor::line("", "The branch's name");
        PromptDialog::new(format!("{} · commit to a branch", item.0), intro, "commit", editor, move |name, _| {
            let name = required(name, "the branch's name")?;
            Ok(vec![approval(item, &ApplyChoice { branch: Some(name.trim().into()), ..choice.clone() })])
        })
    }
}

fn approval(item: (CallId, Seq), choice: &ApplyChoice) -> Command {
    let arguments = (*choice != ApplyChoice::default()).then(|| serde_json::json!(choice));
    resolve_command(item, InboxDecision::Approve { arguments })
}

/// Sends the changes back to the agent, with a comment on all of them, on a file, or on one line of it.
pub fn comment_dialog(item: (CallId, Seq), file: Option<&FileDiff>, line: Option<&DiffLine>) -> PromptDialog {
    let subject = match (file, line) {
        (Some(file), Some(line)) => {
            let side = if line.sign == '-' { ", which you removed" } else { "" };
            format!("On {}:{}{side}:\n> {}\n", file.path, line.number, truncate(line.text.trim(), 200))
        }
        (Some(file), None) => format!("On {}:\n", file.path),
        (None, _) => String::new(),
    };
    let intro = format!("{subject}Nothing is applied. The agent goes on, and proposes its changes again.");
    let editor = Editor::new("", "Your comment");
    PromptDialog::new(format!("{} · send back", item.0), intro, "send back", editor, move |text, _| {
        let text = format!("{subject}{}", required(text, "a comment")?);
        Ok(vec![resolve_command(item, InboxDecision::Answer { text })])
    })
}
