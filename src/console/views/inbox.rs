//! The inbox: all that waits for the operator, in every run.
//!
//! A key answers only the item that was drawn under the cursor, and only if it has not changed since.

use std::collections::BTreeMap;

use super::{
    changes::{ChangesView, proposal_of, review},
    inspector::Inspector,
    item,
    key_guard::KeyGuard,
};
use crate::console::{
    context::requests::resolve_command,
    dialogs::{confirm, form::FormDialog, prompt, rule::RuleDialog},
    prelude::*,
};

#[derive(Default)]
pub struct InboxView {
    current: Option<CallId>,
    cursor: Cursor,
    /// The operator has just put the cursor where it is.
    chosen: bool,
    guard: KeyGuard,
    /// The marked items, each with the event that had raised it when it was marked.
    marked: BTreeMap<CallId, Seq>,
    had_items: bool,
    pager: Pager,
}

fn answer(item: &InboxItem, cx: &mut Context) {
    match FormDialog::new(item, cx) {
        Some(form) => cx.open(form),
        None => cx.open(prompt::answer(item, cx)),
    }
}

/// Carries out a key that answers one item. The caller has made sure that the operator has seen the item.
pub fn answer_item(action: Action, item: &InboxItem, cx: &mut Context) {
    let target = (item.id, item.raised);
    let held = cx.store.outages.get(&item.id).map(|(_, tasks)| count(tasks.len(), "task"));
    match (action, item.ask.kind) {
        (Action::Edit, _) if held.is_some() => cx.show_error("Choose whether the waiting tasks go on or fail."),
        (Action::Deny, _) if let Some(held) = held => {
            let command = resolve_command(target, InboxDecision::Deny { reason: None });
            cx.open(confirm::command(format!("Fail {held}?"), "Each can be retried later.".into(), command));
        }
        (Action::Approve, ItemKind::Question) => answer(item, cx),
        (Action::Approve, _) => cx.resolve(target, InboxDecision::Approve { arguments: None }),
        (Action::Deny, _) => cx.open(prompt::deny(vec![target], cx)),
        (Action::Edit, _) if proposal_of(item, &cx.store).is_some() => {
            cx.open(review::comment_dialog(target, None, None))
        }
        (Action::Edit, ItemKind::Approval) => match prompt::edit(item, cx) {
            Some(editor) => cx.open(editor),
            None => cx.show_error("These arguments cannot be edited."),
        },
        (Action::Edit, _) => answer(item, cx),
        (Action::Rule, _) => match RuleDialog::new(item, cx) {
            Ok(dialog) => cx.open(dialog),
            Err(why) => cx.show_error(why),
        },
        _ => {}
    }
}

impl InboxView {
    pub fn new(at: Option<CallId>) -> Self {
        Self { current: at, chosen: true, ..Self::default() }
    }

    /// Keeps the cursor on its item while others come and go.
    fn locate<'a>(&mut self, items: &[&'a InboxItem]) -> Option<&'a InboxItem> {
        let found = items.iter().position(|item| Some(item.id) == self.current);
        self.chosen &= found.is_some() || self.current.is_none();
        self.cursor.index = found.unwrap_or(self.cursor.index.min(items.len().saturating_sub(1)));
        let item = items.get(self.cursor.index).copied();
        if found.is_none() {
            self.pager.scroll_to_top();
        }
        self.current = item.map(|item| item.id);
        item
    }

    /// Removes the marks of items that have gone or changed. Returns whether there were any.
    fn drop_stale_marks(&mut self, state: &State) -> bool {
        let before = self.marked.len();
        self.marked.retain(|id, raised| state.inbox.get(id).is_some_and(|item| item.raised == *raised));
        self.marked.len() < before
    }

    /// The item under the cursor, if the operator can have seen it as it now stands.
    fn seen_item(&mut self, cx: &mut Context) -> Option<InboxItem> {
        if self.drop_stale_marks(&cx.store) {
            self.guard.reset();
        }
        let item = self.locate(&cx.store.inbox_by_age())?.clone();
        self.guard.admits(&item, cx).then_some(item)
    }

    fn act_on_item(&mut self, action: Action, item: InboxItem, cx: &mut Context) {
        let marked: Vec<_> = self.marked.iter().map(|(id, raised)| (*id, *raised)).collect();
        match action {
            Action::Mark => {
                if self.marked.remove(&item.id).is_none() {
                    self.marked.insert(item.id, item.raised);
                }
                self.move_cursor(Action::Down, cx);
            }
            Action::Approve if !marked.is_empty() => {
                for target in marked {
                    cx.resolve(target, InboxDecision::Approve { arguments: None });
                }
                self.marked.clear();
            }
            Action::Deny if !marked.is_empty() => cx.open(prompt::deny(marked, cx)),
            _ => answer_item(action, &item, cx),
        }
        if action == Action::Approve {
            self.on_reveal();
        }
    }

    fn move_cursor(&mut self, action: Action, cx: &Context) {
        let items = cx.store.inbox_by_age();
        self.locate(&items);
        self.cursor.act(action, items.len());
        let target = items.get(self.cursor.index).map(|item| item.id);
        if std::mem::replace(&mut self.current, target) != target {
            self.chosen = true;
            self.pager.scroll_to_top();
        }
    }

    fn draw_list(&mut self, frame: &mut Frame, area: Rect, items: &[&InboxItem], cx: &Context) {
        let note = match self.marked.len() {
            0 => Tone::Dim.on(format!("{}/{}", self.cursor.index + 1, items.len())),
            marked => Tone::Attention.on(format!("{marked} of {} marked", items.len())),
        };
        let inside = border(frame, area, "Inbox", vec![note], true);
        let visible = &items[self.cursor.window(items.len(), inside)];
        let id_width = widest(visible.iter().map(|item| item.id.to_string()), 8);
        let rows = visible.iter().map(|item| {
            Row::new()
                .text(if self.marked.contains_key(&item.id) { Tone::Good.on("[x]") } else { Tone::Dim.on("[ ]") })
                .left(id_width, [Tone::Dim.on(item.id.to_string())])
                .fill([Tone::Plain.on(cx.store.headline(item, exact))])
                .text(Tone::Dim.on(cx.time_of_day(item.at)))
        });
        self.cursor.draw(frame, inside, Highlight::Full, rows);
    }
}

impl View for InboxView {
    fn scopes(&self) -> &'static [KeyScope] {
        &[KeyScope::Inbox, KeyScope::Detail, KeyScope::Move, KeyScope::Global]
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        if self.drop_stale_marks(&cx.store) {
            self.on_reveal();
        }
        let items = cx.store.inbox_by_age();
        let Some(item) = self.locate(&items) else {
            self.on_reveal();
            let text =
                "Nothing waits for you.\n\nWhen an agent needs an approval, an answer or a decision, it appears here.";
            return empty_view(frame, area, "Inbox", text);
        };
        self.had_items = true;
        let (list, page) = split_top(area, (items.len() + 2).min(usize::from(area.height) / 3));
        self.draw_list(frame, list, &items, cx);

        let mut document = Document::new(cx);
        item::write(&mut document, item);
        let title = format!("{} · {}", item.id, item.ask.kind.to_string().replace('-', " "));
        let inside = padded(border(frame, page, &title, vec![Tone::Dim.on(format!("run {}", item.run))], true));
        let readable = document.complete && !inside.is_empty();
        self.pager.draw(frame, inside, document);

        let is_new = readable && !self.guard.has_shown(item);
        self.guard.on_draw(item, readable, is_new && std::mem::take(&mut self.chosen), cx);
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        match action {
            Action::Approve | Action::Deny | Action::Edit | Action::Rule | Action::Mark => {
                if let Some(item) = self.seen_item(cx) {
                    self.act_on_item(action, item, cx);
                }
            }
            Action::Open => {
                let Some(item) = self.current.and_then(|id| cx.store.inbox.get(&id)) else { return true };
                let call = cx.store.calls.get(&item.id).filter(|call| call.task == item.task);
                if let Some(review) = call.and_then(|call| ChangesView::of_call(call, cx)) {
                    cx.open(review);
                    return true;
                }
                let inspector = Inspector::new(item.task, call.map(|call| call.step));
                cx.show_run(item.run, Some(item.task));
                cx.open(inspector);
            }
            Action::Down | Action::Up if cx.store.inbox.len() > 1 => self.move_cursor(action, cx),
            _ => return self.pager.act(action),
        }
        true
    }

    fn task(&self, cx: &Context) -> Option<TaskId> {
        self.current.and_then(|id| cx.store.inbox.get(&id)).map(|item| item.task).or(cx.selected_task())
    }

    fn hint(&self, action: Action, cx: &Context) -> Option<&'static str> {
        let item = self.current.and_then(|id| cx.store.inbox.get(&id));
        let is_proposal = item.is_some_and(|item| proposal_of(item, &cx.store).is_some());
        match (action, item) {
            (Action::Inbox, _) => Some(""),
            (Action::Approve | Action::Deny | Action::Edit | Action::Rule | Action::Mark | Action::Open, None) => {
                Some("")
            }
            (Action::Approve, Some(item)) if !self.guard.has_shown(item) => Some(""),
            (Action::Approve, _) if !self.marked.is_empty() => Some("approve marked"),
            (Action::Deny, _) if !self.marked.is_empty() => Some("deny marked"),
            (Action::Approve, _) if is_proposal => Some("apply all"),
            (Action::Edit, _) if is_proposal => Some("send back"),
            (Action::Open, _) if is_proposal => Some("review"),
            (Action::Mark, _) if cx.store.inbox.len() < 2 => Some(""),
            _ => item::action_label(item?, &cx.store, action),
        }
    }

    fn on_reveal(&mut self) {
        self.guard.reset();
        self.chosen = false;
    }

    fn should_close(&self, cx: &Context) -> bool {
        self.had_items && cx.store.inbox.is_empty()
    }
}
