//! What was skipped, refused or reloaded, in the cluster and in the run on view. Newest first.

use super::reader::ReaderView;
use crate::console::prelude::*;

/// Only the newest notices of a run are listed.
const MAX_RUN_NOTICES: usize = 500;

pub fn reader() -> ReaderView {
    let write = |document: &mut Document| {
        let cx = document.cx;
        let of_run = cx.viewed_run().into_iter().flat_map(|run| run.notices.iter().rev().take(MAX_RUN_NOTICES));
        let mut notices: Vec<_> = cx.status.notices.iter().rev().chain(of_run).collect();
        notices.sort_by_key(|notice| std::cmp::Reverse(notice.at));
        if notices.is_empty() {
            document.text(Tone::Dim, "Nothing has been skipped or refused, and the cluster file has not changed.");
        }
        for notice in notices {
            let task = notice.task.map(|task| format!("  {} {task}", cx.agent_of(task))).unwrap_or_default();
            document.blank();
            document.line([Tone::Dim.on(cx.date_and_time(notice.at)), Tone::Accent.on(task)]);
            document.prose(&Payload::Inline(notice.text.clone()));
        }
    };
    ReaderView { name: Some("notices"), ..ReaderView::new("Notices", write) }
}
