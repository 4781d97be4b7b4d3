//! The inbox: all that waits for the operator, in every run.
//!
//! A key answers only the item that was drawn under the cursor, and only if it has not changed since.

use std::collections::BTreeMap;

use super::{inspector::Inspector, item};
use crate::console::{
    context::requests::resolve_command,
    dialogs::{confirm, form::FormDialog, prompt, rule::RuleDialog},
    prelude::*,
};

/// An item that moved under the cursor by itself ignores keys for this long. That is less than it takes to read one,
/// and more than the gap between two presses of a repeating key.
const KEY_DELAY_MICROS: i64 = 250_000;

pub struct InboxView {
    current: Option<CallId>,
    cursor: Cursor,
    /// The operator has just put the cursor where it is.
    chosen: bool,
    shown: Option<ShownItem>,
    /// The marked items, each with the event that had raised it when it was marked.
    marked: BTreeMap<CallId, Seq>,
    had_items: bool,
    pager: Pager,
}

#[derive(Clone, Copy)]
struct ShownItem {
    id: CallId,
    raised: Seq,
    takes_keys_from: Time,
}

fn answer(item: &InboxItem, cx: &mut Context) {
    match FormDialog::new(item, cx) {
        Some(form) => cx.open(form),
        None => cx.open(prompt::answer(item, cx)),
    }
}

impl InboxView {
    pub fn new(at: Option<CallId>) -> Self {
        let (cursor, marked, pager) = Default::default();
        Self { current: at, cursor, chosen: true, shown: None, marked, had_items: false, pager }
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
        if cx.input.stray_typing {
            cx.status.show(Tone::Attention, "That looked like typing, so nothing was done. Press again.");
            return None;
        }
        let marks_dropped = self.drop_stale_marks(&cx.store);
        let item = self.locate(&cx.store.inbox_by_age())?.clone();
        match &mut self.shown {
            Some(shown) if (shown.id, shown.raised) == (item.id, item.raised) && !marks_dropped => {
                if cx.now >= shown.takes_keys_from {
                    return Some(item);
                }
                shown.takes_keys_from = Time(cx.now.0 + KEY_DELAY_MICROS);
            }
            _ => self.shown = None,
        }
        cx.status.show(Tone::Attention, format!("{} has only just appeared. Read it, then press again.", item.id));
        None
    }

    fn act_on_item(&mut self, action: Action, item: InboxItem, cx: &mut Context) {
        let targets: Vec<_> = if self.marked.is_empty() {
            vec![(item.id, item.raised)]
        } else {
            self.marked.iter().map(|(id, raised)| (*id, *raised)).collect()
        };
        let held = cx.store.outages.get(&item.id).map(|(_, tasks)| count(tasks.len(), "task"));
        match (action, item.ask.kind) {
            (Action::Edit, _) if held.is_some() => {
                cx.show_error("An outage takes no answer: its tasks go on, or fail.")
            }
            (Action::Deny, _)
                if self.marked.is_empty()
                    && let Some(held) = held =>
            {
                let decision = InboxDecision::Deny { reason: None };
                let command = resolve_command((item.id, item.raised), decision);
                cx.open(confirm::command(format!("Fail {held}?"), "Each can be retried later.".into(), command));
            }
            (Action::Mark, _) => {
                if self.marked.remove(&item.id).is_none() {
                    self.marked.insert(item.id, item.raised);
                }
                self.move_cursor(Action::Down, cx);
            }
            (Action::Approve, ItemKind::Question) if self.marked.is_empty() => answer(&item, cx),
            (Action::Approve, _) => {
                for target in targets {
                    cx.resolve(target, InboxDecision::Approve { arguments: None });
                }
                self.marked.clear();
                self.on_reveal();
            }
            (Action::Deny, _) => cx.open(prompt::deny(targets, cx)),
            (Action::Edit, ItemKind::Approval) => match prompt::edit(&item, cx) {
                Some(editor) => cx.open(editor),
                None => cx.show_error("These arguments cannot be edited."),
            },
            (Action::Edit, _) => answer(&item, cx),
            (Action::Rule, _) => match RuleDialog::new(&item, cx) {
                Ok(dialog) => cx.open(dialog),
                Err(why) => cx.show_error(why),
            },
            _ => {}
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
            let inside = border(frame, area, "Inbox", Vec::new(), true);
            let text = "Nothing waits for you.\n\nApprovals, questions, unknown outcomes and held failures come here.";
            return empty_state(frame, inside, text);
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

        if !readable {
            self.shown = None;
        } else if self.shown.is_none_or(|shown| (shown.id, shown.raised) != (item.id, item.raised)) {
            let wait = if std::mem::take(&mut self.chosen) { 0 } else { KEY_DELAY_MICROS };
            self.shown = Some(ShownItem { id: item.id, raised: item.raised, takes_keys_from: Time(cx.now.0 + wait) });
        }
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
        match (action, item) {
            (Action::Inbox, _) => Some(""),
            (Action::Approve | Action::Deny | Action::Edit | Action::Rule | Action::Mark | Action::Open, None) => {
                Some("")
            }
            (Action::Approve, _) if self.shown.is_none() => Some(""),
            (Action::Approve, _) if !self.marked.is_empty() => Some("approve marked"),
            (Action::Deny, _) if !self.marked.is_empty() => Some("deny marked"),
            (Action::Mark, _) if cx.store.inbox.len() < 2 => Some(""),
            (Action::Rule, Some(item)) if item.ask.needs_person || item.ask.kind != ItemKind::Approval => Some(""),
            _ => item::action_label(item?, &cx.store, action),
        }
    }

    fn on_reveal(&mut self) {
        self.shown = None;
        self.chosen = false;
    }

    fn should_close(&self, cx: &Context) -> bool {
        self.had_items && cx.store.inbox.is_empty()
    }
}
