//! The Changes view: what a task has changed, file by file and hunk by hunk. From the inbox it also takes the decision.

mod draw;
mod patch;
pub mod review;
mod rows;

use std::sync::Arc;

pub use self::draw::counts;
use self::{patch::FileDiff, review::Review, rows::DiffRow};
use super::reader::ReaderView;
use crate::console::{context::requests::PayloadContent, dialogs::prompt, prelude::*};

#[derive(Default)]
pub struct ChangesView {
    task: TaskId,
    title: String,
    /// What a call of `apply_changes` proposed. Without it, the view asks for the changes of the task or of `step`.
    proposal: Option<Arc<ProposedChanges>>,
    step: Option<u32>,
    request: Option<Loading<String>>,
    requested_at: Option<Activity>,
    review: Option<Review>,
    /// `None` until it has arrived.
    patch: Option<Result<Text, String>>,
    files: Vec<FileDiff>,
    file_cursor: Cursor,
    /// The rows of one file at one width, as `laid_out` says.
    rows: Vec<DiffRow>,
    laid_out: Option<(usize, usize)>,
    row_cursor: Cursor,
    /// The cursor has just moved to the start of a hunk.
    reveals_hunk: bool,
}

/// A task's private copy, or else the number of ended calls in its run. It differs whenever the task's files may.
type Activity = (Option<CopyState>, usize);

fn activity(task: TaskId, state: &State) -> Option<Activity> {
    let run = state.runs.get(&state.tasks.get(&task)?.run)?;
    let copy = state.copy_owner(task).and_then(|owner| state.tasks[&owner].copy);
    Some((copy, if copy.is_some() { 0 } else { run.calls.len().saturating_sub(run.open_calls) }))
}

/// The changes that an inbox item asks to apply, if it is of that kind.
pub fn proposal_of<'a>(item: &InboxItem, state: &'a State) -> Option<&'a Arc<ProposedChanges>> {
    if item.ask.kind == ItemKind::Approval { state.calls.get(&item.id)?.changes.as_ref() } else { None }
}

impl ChangesView {
    /// What a task has changed so far, or in one step. It follows the task while that runs.
    pub fn of_task(task: TaskId, step: Option<u32>, cx: &Context) -> Self {
        let in_step = step.map(|step| format!(", step {step}")).unwrap_or_default();
        let title = format!("Changes · {} {task}{in_step}", cx.agent_of(task));
        Self { task, title, step, ..Self::default() }
    }

    /// What a call of `apply_changes` proposed. While the call is in the inbox, the operator can decide on it.
    pub fn of_call(call: &Call, cx: &Context) -> Option<Self> {
        let proposal = Some(call.changes.clone()?);
        let item = cx.store.inbox.get(&call.id).filter(|item| item.ask.kind == ItemKind::Approval);
        let review = item.map(|item| Review { item: (item.id, item.raised), marked: Default::default() });
        let kind = if review.is_some() { "Review" } else { "Changes" };
        let title = format!("{kind} · {} {}", cx.agent_of(call.task), call.task);
        Some(Self { task: call.task, title, proposal, review, ..Self::default() })
    }

    fn check(&self) -> Option<&CheckOutcome> {
        self.proposal.as_ref()?.check.as_ref()
    }

    fn row(&self) -> Option<&DiffRow> {
        self.rows.get(self.row_cursor.index)
    }

    /// Fetches a proposal's patch once, and a task's again whenever its files may have changed.
    fn fetch(&mut self, cx: &Context) {
        if let Some(proposal) = &self.proposal {
            if self.patch.is_none() {
                match cx.content(&proposal.patch, u64::MAX) {
                    Some(Ok(PayloadContent::Text(text))) => self.receive(Ok(text)),
                    Some(Ok(PayloadContent::Binary)) => self.receive(Err("it is not UTF-8 text".into())),
                    Some(Err(error)) => self.receive(Err(error.to_string())),
                    None => {}
                }
            }
            return;
        }
        if let Some(request) = &self.request {
            let Some(answer) = request.get() else { return };
            self.receive(answer.as_deref().map(Text::from).map_err(ToString::to_string));
            self.request = None;
        }
        let (task, step, activity) = (self.task, self.step, activity(self.task, &cx.store));
        if activity != self.requested_at {
            self.request = Some(cx.load(async move |client| client.changes(task, step).await));
            self.requested_at = activity;
        }
    }

    /// Takes a newer patch, and stays on the same file.
    fn receive(&mut self, patch: Result<Text, String>) {
        let selected = self.files.get(self.file_cursor.index).map(|file| file.path.clone());
        let mut files = patch.as_deref().map(patch::parse).unwrap_or_default();
        // A decision must name the files exactly as the engine does.
        for (file, path) in files.iter_mut().zip(self.proposal.iter().flat_map(|changes| &changes.paths)) {
            file.path.clone_from(path);
        }
        self.file_cursor.index = files.iter().position(|file| Some(&file.path) == selected.as_ref()).unwrap_or(0);
        (self.files, self.patch, self.laid_out) = (files, Some(patch), None);
    }

    fn go_to(&mut self, file: usize, hunk: usize) {
        let Some((shown, width)) = self.laid_out else { return };
        if file != shown {
            (self.rows, self.laid_out) = (rows::lay_out(&self.files[file], width), Some((file, width)));
        }
        self.file_cursor.index = file;
        self.row_cursor.index = self.rows.partition_point(|row| row.hunk < hunk);
        self.reveals_hunk = true;
    }

    /// Returns false for an action that is not a movement.
    fn move_cursor(&mut self, action: Action) -> bool {
        let (file, hunk) = (self.file_cursor.index, self.row().map_or(0, |row| row.hunk));
        let has_next_file = file + 1 < self.files.len();
        match action {
            Action::NextHunk if hunk + 1 < self.files[file].parts() => self.go_to(file, hunk + 1),
            Action::NextHunk | Action::Next if has_next_file => self.go_to(file + 1, 0),
            Action::PreviousHunk if hunk > 0 => self.go_to(file, hunk - 1),
            Action::PreviousHunk if file > 0 => self.go_to(file - 1, self.files[file - 1].parts() - 1),
            Action::Next => self.go_to(0, 0),
            Action::Previous => self.go_to(file.checked_sub(1).unwrap_or(self.files.len() - 1), 0),
            Action::NextHunk | Action::PreviousHunk => {}
            _ => return self.row_cursor.act(action, self.rows.len()),
        }
        true
    }

    /// Returns false for an action that is not part of a review.
    fn decide(&mut self, action: Action, cx: &mut Context) -> bool {
        let (place, Some((hunk, line))) = (self.file_cursor.index, self.row().map(|row| (row.hunk, row.line))) else {
            return false;
        };
        let (file, Some(review)) = (&self.files[place], &mut self.review) else { return false };
        match action {
            Action::Approve if cx.input.stray_typing => {
                cx.status.show(Tone::Attention, "That looked like typing, so nothing was done. Press again.");
            }
            Action::Approve => review.apply(&self.files, cx),
            Action::Branch => cx.open(review.branch_dialog(&self.files)),
            Action::Deny => cx.open(prompt::deny(vec![review.item], cx)),
            Action::Comment => {
                let line = line.map(|line| &file.hunks[hunk].lines[line]).filter(|line| line.sign != '\\');
                cx.open(review::comment_dialog(review.item, Some(file), line));
            }
            // A file that becomes a link is listed twice, and is applied as one.
            Action::Mark | Action::MarkFile if matches!(file.status, 'A' | 'D') => {
                for (place, twin) in self.files.iter().enumerate().filter(|(_, other)| other.path == file.path) {
                    review.toggle(place, 0..twin.parts());
                }
            }
            Action::Mark => review.toggle(place, hunk..hunk + 1),
            Action::MarkFile => review.toggle(place, 0..file.parts()),
            _ => return false,
        }
        true
    }
}

impl View for ChangesView {
    fn scopes(&self) -> &'static [KeyScope] {
        if self.review.is_some() {
            &[KeyScope::Changes, KeyScope::Review, KeyScope::Move, KeyScope::Global]
        } else {
            &[KeyScope::Changes, KeyScope::Move, KeyScope::Global]
        }
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        self.fetch(cx);
        let text = match &self.patch {
            _ if !self.files.is_empty() => return self.draw_patch(frame, area),
            None => "Fetching the changes…".into(),
            Some(Ok(_)) => "No files have changed.".into(),
            Some(Err(error)) => format!("The changes cannot be shown: {error}"),
        };
        empty_view(frame, area, &self.title, &text);
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        if action == Action::CheckOutput
            && let Some(check) = self.check().cloned()
        {
            let title = format!("Check · {}", check.command);
            cx.open(ReaderView::new(title, move |document| document.prose(&check.output)));
            return true;
        }
        // Nothing can be decided before the diff has been drawn.
        !self.files.is_empty() && self.laid_out.is_some() && (self.decide(action, cx) || self.move_cursor(action))
    }

    fn task(&self, _cx: &Context) -> Option<TaskId> {
        Some(self.task)
    }

    fn hint(&self, action: Action, _cx: &Context) -> Option<&'static str> {
        match action {
            Action::Approve if self.review.as_ref().is_some_and(|it| !it.marked.is_empty()) => Some("apply marked"),
            // The hints for deciding must fit a narrow screen.
            Action::PreviousHunk | Action::Next if self.review.is_some() => Some(""),
            Action::Next if self.files.len() < 2 => Some(""),
            Action::NextHunk | Action::PreviousHunk if self.files.is_empty() => Some(""),
            _ => None,
        }
    }

    fn on_mouse(&mut self, at: Position, clicked: bool, _cx: &mut Context) -> bool {
        if clicked && !self.files.is_empty() {
            self.row_cursor.click(at);
            self.file_cursor.click(at);
            if self.file_cursor.take_moved() {
                self.go_to(self.file_cursor.index, 0);
            }
        }
        false
    }

    fn copyable(&self, _cx: &Context) -> Option<Payload> {
        self.patch.clone()?.ok().map(Payload::Inline)
    }

    fn should_close(&self, cx: &Context) -> bool {
        let is_settled =
            |review: &Review| cx.store.inbox.get(&review.item.0).is_none_or(|it| it.raised != review.item.1);
        !cx.store.tasks.contains_key(&self.task) || self.review.as_ref().is_some_and(is_settled)
    }
}
