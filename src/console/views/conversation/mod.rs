//! A task as a conversation: its messages, replies and calls, what waits for the operator, and a composer.

mod composer;
mod entry;
mod layout;
mod mentions;
mod message_editor;
mod scroll;

use self::{
    composer::Composer,
    layout::{ConversationLayout, EntryId, LayoutState},
    scroll::{ConversationScroll, ScrollMode},
};
pub use self::{mentions::Recipient, message_editor::MessageEditor};
use super::{inbox::answer_item, inspector::Inspector, item, key_guard::KeyGuard};
use crate::console::prelude::*;

pub struct ConversationView {
    task: TaskId,
    /// False for an attempt that had been replaced when it was opened. Otherwise the view moves on to each new fork.
    follows_forks: bool,
    layout: LayoutState,
    scroll: ConversationScroll,
    composer: Composer,
    /// The inbox item that is drawn above the composer.
    item: Option<CallId>,
    item_pager: Pager,
    guard: KeyGuard,
    /// Where the entries were last drawn, and the entry in each row.
    drawn: (Rect, Vec<EntryId>),
}

impl ConversationView {
    pub fn new(task: TaskId, cx: &Context) -> Self {
        let task = cx.store.conversation_task(task);
        let known = cx.store.tasks.get(&task);
        let mode = if known.is_some_and(Task::is_live) { ScrollMode::FollowEnd } else { ScrollMode::ShowAnswer };
        Self {
            task,
            follows_forks: known.is_some_and(|task| task.replaced_by.is_none()),
            layout: LayoutState::default(),
            scroll: ConversationScroll::new(mode),
            composer: Composer::new(task, cx),
            item: None,
            item_pager: Pager::default(),
            guard: KeyGuard::default(),
            drawn: Default::default(),
        }
    }

    /// Opens the conversation with the cursor in its composer.
    pub fn open_to_write(task: TaskId, cx: &mut Context) {
        let mut view = Self::new(task, cx);
        view.focus_composer(cx);
        cx.open(view);
    }

    fn current_task<'a>(&mut self, cx: &'a Context) -> Option<&'a Task> {
        let latest = cx.store.latest_fork(self.task);
        if self.follows_forks && latest != self.task {
            self.task = latest;
            self.scroll = ConversationScroll::new(ScrollMode::FollowEnd);
            self.layout.unfolded.clear();
        }
        cx.store.tasks.get(&self.task)
    }

    /// The item on view while it waits, and otherwise the oldest one of the task or of any task below it.
    fn waiting_item<'a>(&self, task: &Task, cx: &'a Context) -> Option<&'a InboxItem> {
        let is_below = |item: &&InboxItem| {
            task.outage == Some(item.id)
                || cx.store.ancestors(item.task).any(|above| cx.store.latest_fork(above.id) == task.id)
        };
        let shown = self.item.and_then(|id| cx.store.inbox.get(&id));
        shown.or_else(|| cx.store.inbox.values().filter(is_below).min_by_key(|item| item.raised))
    }

    fn focus_composer(&mut self, cx: &mut Context) {
        let Some(task) = self.current_task(cx) else { return };
        let item = self.item.and_then(|id| cx.store.inbox.get(&id));
        let question = item.filter(|item| item.ask.kind == ItemKind::Question && item.ask.form.is_none());
        self.composer.question = question.map(|item| (item.id, item.raised));
        match Composer::obstacle(task, cx) {
            Some(why) if question.is_none() => cx.show_error(why),
            _ => self.composer.is_focused = true,
        }
    }

    fn draw_entries(&mut self, frame: &mut Frame, area: Rect, task: &Task, cx: &Context) {
        self.layout.width = usize::from(area.width).saturating_sub(2);
        self.layout.height = area.height.into();
        let mut layout = ConversationLayout::new(task, &mut self.layout, cx);
        let (visible, has_more_below) = self.scroll.visible_rows(&mut layout);
        let mut lines = Vec::new();
        for position in &visible {
            let rows = layout.rows(position.entry);
            let is_selected = Some(position.entry) == self.scroll.selected && !rows.is_gap(position.row);
            let mut line = rows.line(position.row);
            line.spans.insert(0, if is_selected { Tone::Accent.on("▌") } else { Span::raw(" ") });
            lines.push(line);
        }
        layout.trim_caches();
        put(frame, area, lines);
        self.drawn = (area, visible.iter().map(|position| position.entry).collect());
        if has_more_below {
            let note = format!("↓ more below  {}", key_for(Action::PageDown));
            label_right(frame, line_below(area).intersection(frame.area()), vec![Tone::Accent.on(note)]);
        }
    }

    /// Draws the waiting item at the bottom of `area`, and returns the room that is left above it.
    fn draw_item(&mut self, frame: &mut Frame, area: Rect, task: &Task, cx: &Context) -> Rect {
        let item = self.waiting_item(task, cx);
        if self.item != item.map(|item| item.id) {
            self.item = item.map(|item| item.id);
            self.item_pager.scroll_to_top();
        }
        let Some(item) = item else {
            self.guard.reset();
            return area;
        };
        let mut document = Document::new(cx);
        item::write_brief(&mut document, item);
        let is_complete = document.complete;
        let page = self.item_pager.lay_out(document, padded(area).width.into());
        let height = (page.height() + 2).min(usize::from(area.height) * 2 / 3);
        let (above, panel) = split_bottom(area, height);
        let title = match self.how_to_decide(cx) {
            Some(advice) => format!("Needs you: {advice}"),
            None => "Needs you".into(),
        };
        let (headline, text) = split_top(padded(divider(frame, panel, &title)), 1);
        let title = cut(&format!("{} {}", shapes("◆"), cx.store.headline(item, exact)), headline.width.into());
        put(frame, headline, [Tone::Attention.quote(title).into()]);
        self.item_pager.show(frame, text, &page);
        self.item_pager.draw_position(frame, area);
        // It can appear at any moment, so it never counts as chosen by the operator.
        self.guard.on_draw(item, is_complete && !text.is_empty() && !self.composer.is_focused, false, cx);
        above
    }

    /// `Some` while an approval waits above a composer that takes the keys.
    fn how_to_decide(&self, cx: &Context) -> Option<String> {
        let item = cx.store.inbox.get(&self.item?)?;
        if !self.composer.is_focused || item.ask.kind != ItemKind::Approval {
            return None;
        }
        let [back, approve, deny] = [Action::Back, Action::Approve, Action::Deny].map(key_for);
        Some(format!("press {back}, then {approve} to approve or {deny} to deny"))
    }

    fn selected_entry<'a>(&self, cx: &'a Context) -> Option<ConversationEntry<'a>> {
        let (section, index) = self.scroll.selected?;
        Conversation::new(&cx.store, cx.store.tasks.get(&self.task)?).section(section).get(index).copied()
    }

    /// The task that the selected entry leads to: a sub-agent, or an earlier attempt.
    fn selected_task(&self, cx: &Context) -> Option<TaskId> {
        match self.selected_entry(cx)? {
            ConversationEntry::Call(call) => entry::sub_agent(call, &cx.store).map(|child| child.id),
            ConversationEntry::ReplacedAttempt(attempt) => Some(attempt.id),
            _ => None,
        }
    }

    fn toggle_fold(&mut self) {
        if let Some(id) = self.scroll.selected {
            self.scroll.mode = ScrollMode::Fixed;
            if !self.layout.unfolded.remove(&id) {
                self.layout.unfolded.insert(id);
                self.scroll.reveals_selected = true;
            }
        }
    }

    fn can_fold(&self, cx: &Context) -> bool {
        matches!(self.selected_entry(cx), Some(ConversationEntry::Call(_) | ConversationEntry::Reasoning { .. }))
    }

    fn answer(&mut self, action: Action, cx: &mut Context) {
        let Some(item) = self.item.and_then(|id| cx.store.inbox.get(&id)).cloned() else { return };
        if !self.guard.admits(&item, cx) {
            return;
        }
        let is_plain_question = item.ask.kind == ItemKind::Question && item.ask.form.is_none();
        if is_plain_question && matches!(action, Action::Approve | Action::Edit) {
            self.focus_composer(cx);
        } else {
            answer_item(action, &item, cx);
        }
        self.guard.reset();
    }

    fn scroll(&mut self, action: Action, cx: &Context) -> bool {
        let Some(task) = cx.store.tasks.get(&self.task) else { return false };
        let scrolls_item = match action {
            Action::ScrollDown | Action::ScrollUp => true,
            Action::PageDown => self.scroll.mode == ScrollMode::FollowEnd,
            Action::PageUp => self.item_pager.is_scrolled(),
            _ => false,
        };
        if scrolls_item && self.item.is_some() {
            return self.item_pager.act(action);
        }
        self.scroll.act(action, &mut ConversationLayout::new(task, &mut self.layout, cx))
    }
}

impl View for ConversationView {
    fn scopes(&self) -> &'static [KeyScope] {
        use KeyScope::*;
        match (self.composer.is_focused, self.item) {
            (true, _) => &[Dialog, Composer, Editor],
            (false, Some(_)) => &[Conversation, Inbox, Detail, Task, Move, Global],
            (false, None) => &[Conversation, Task, Move, Global],
        }
    }

    /// A sub-agent's conversation opens over its parent's.
    fn name(&self) -> Option<&'static str> {
        None
    }

    fn is_dialog(&self) -> bool {
        false
    }

    fn editor(&mut self) -> Option<&mut Editor> {
        self.composer.is_focused.then_some(&mut self.composer.message.editor)
    }

    fn paste(&mut self, text: &str, cx: &mut Context) {
        if !self.composer.is_focused {
            self.focus_composer(cx);
        }
        if self.composer.is_focused {
            self.composer.message.paste(text, cx);
        }
    }

    fn subject(&self) -> Option<TaskId> {
        Some(self.task)
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        let Some(task) = self.current_task(cx) else { return };
        self.composer.message.restore_draft();
        let mut note = vec![task_mark(task, &cx.store).span()];
        if let Some(share) = task.last_step().and_then(context_share) {
            note.extend([Tone::Dim.on("  context "), limit_tone(share).on(percent(share))]);
        }
        let mut title = format!("Conversation · {}", task_path(task.id, &cx.store));
        if cx.store.is_follow_up(task) {
            title += &format!(", a follow-up in run {}", task.run);
        }
        let inside = border(frame, area, &title, note, true);
        let composer_height = self.composer.height(inside.width.into()).min(usize::from(inside.height) / 2);
        let (above, foot) = split_bottom(inside, composer_height);
        self.composer.draw(frame, foot, task, cx);
        let entries = self.draw_item(frame, above, task, cx);
        self.draw_entries(frame, entries, task, cx);
        if self.composer.is_focused {
            let message = &mut self.composer.message;
            message.mentions.draw(frame, above, &message.editor, Recipient::of(task), cx);
        }
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        let Some(steps) = self.current_task(cx).map(|task| task.steps.len() as u32) else { return false };
        if self.composer.is_focused {
            if action == Action::Submit {
                let text = self.composer.message.editor.text().to_lowercase();
                if ["y", "yes", "n", "no", "d"].contains(&text.trim())
                    && let Some(advice) = self.how_to_decide(cx)
                {
                    self.composer.message.clear();
                    cx.show_error(format!("A message does not decide the request: {advice}."));
                    return true;
                }
                self.scroll = ConversationScroll::new(ScrollMode::FollowEnd);
            }
            return self.composer.act(action, self.task, cx) || self.scroll(action, cx);
        }
        match action {
            Action::Approve | Action::Deny | Action::Edit | Action::Rule => self.answer(action, cx),
            Action::Open if let Some(task) = self.selected_task(cx) => cx.open(Self::new(task, cx)),
            Action::Open | Action::Fold if self.can_fold(cx) => self.toggle_fold(),
            Action::Open | Action::Steer => self.focus_composer(cx),
            Action::Inspect | Action::PreviousStep | Action::NextStep => {
                let in_view = self.scroll.selected.or(self.drawn.1.last().copied());
                let step = in_view.map(|(section, _)| section.max(1)).filter(|step| *step <= steps);
                cx.open(Inspector::new(self.task, step));
            }
            Action::Chat => {}
            _ => return self.scroll(action, cx),
        }
        true
    }

    fn on_mouse(&mut self, at: Position, clicked: bool, cx: &mut Context) -> bool {
        let (area, entries) = &self.drawn;
        if !clicked || !area.contains(at) {
            return false;
        }
        let entry = entries.get(usize::from(at.y - area.y)).copied();
        self.composer.is_focused = false;
        let was_selected = std::mem::replace(&mut self.scroll.selected, entry) == entry;
        was_selected && (self.can_fold(cx) || self.selected_task(cx).is_some())
    }

    fn copyable(&self, cx: &Context) -> Option<Payload> {
        match self.selected_entry(cx) {
            Some(ConversationEntry::Message { text, .. } | ConversationEntry::Reply { text, .. }) => Some(text.clone()),
            Some(ConversationEntry::Reasoning { text, .. } | ConversationEntry::Result(text)) => Some(text.clone()),
            Some(ConversationEntry::Call(call)) => Some(super::detail::result_or_arguments(call, &cx.store)),
            _ => cx.store.tasks.get(&self.task)?.end.as_ref()?.result.clone(),
        }
    }

    fn hint(&self, action: Action, cx: &Context) -> Option<&'static str> {
        let item = self.item.and_then(|id| cx.store.inbox.get(&id));
        if self.composer.is_focused {
            let suggests = self.composer.message.mentions.is_open();
            return match action {
                Action::Submit => Some(if suggests { "" } else { "send" }),
                Action::Next => Some(if suggests { "complete" } else { "" }),
                Action::Older if suggests => Some(""),
                Action::Back if item.is_some() && self.composer.question.is_none() => Some("answer the request above"),
                Action::Back => Some("stop typing"),
                _ => None,
            };
        }
        let can_write = cx.store.tasks.get(&self.task).is_some_and(|task| Composer::obstacle(task, cx).is_none());
        let is_unfolded = self.scroll.selected.is_some_and(|id| self.layout.unfolded.contains(&id));
        Some(match action {
            Action::Open if self.selected_task(cx).is_some() => "open",
            Action::Open if self.can_fold(cx) && is_unfolded => "fold",
            Action::Open if self.can_fold(cx) => "unfold",
            Action::Open | Action::Mark | Action::Cancel => "",
            Action::Steer if !can_write || item.is_some() => "",
            Action::Up if self.scroll.selected.is_none() && item.is_none() => "select",
            _ => return item::action_label(item?, &cx.store, action),
        })
    }

    fn on_reveal(&mut self) {
        self.guard.reset();
    }
}
