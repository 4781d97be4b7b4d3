//! Questions with a yes or a no: cancel, stop, undo, and making or removing a rule.

use super::{confirm_key, draw_form, list_keys, list_writes, rule::describe, value_or_placeholder};
use crate::console::prelude::*;

pub struct ConfirmDialog {
    title: String,
    /// Writes the question, and returns whether it can be confirmed yet.
    write: Box<dyn Fn(&mut Document) -> bool>,
    command: Command,
    answerable: bool,
    pager: Pager,
}

impl ConfirmDialog {
    fn new(title: String, command: Command, write: impl Fn(&mut Document) -> bool + 'static) -> Self {
        Self { title, write: Box::new(write), command, answerable: false, pager: Pager::default() }
    }
}

pub fn command(title: String, text: String, command: Command) -> ConfirmDialog {
    let confirm = ConfirmDialog::new(title, command, move |document| {
        document.text(Tone::Plain, &text);
        true
    });
    ConfirmDialog { answerable: true, ..confirm }
}

fn describe_subtree(task: TaskId, cx: &Context) -> String {
    match cx.store.get_tasks(&cx.store.subtree(task)[1..]).filter(|below| below.is_live()).count() {
        0 => format!("{} {task}", cx.agent_of(task)),
        below => format!("{} {task} and the {} below it", cx.agent_of(task), count(below, "live task")),
    }
}

pub fn cancel(task: TaskId, cx: &Context) -> ConfirmDialog {
    let text = format!("This ends {}. What has been written stays written.", describe_subtree(task, cx));
    command(format!("Cancel {task}?"), text, Command::Cancel { task })
}

pub fn stop(task: TaskId, cx: &Context) -> ConfirmDialog {
    let text = format!("This ends {}. What it has so far becomes its result.", describe_subtree(task, cx));
    command(format!("Stop {task}?"), text, Command::Stop { task })
}

pub fn undo(task: TaskId, cx: &Context) -> ConfirmDialog {
    let plan = cx.load(async move |client| client.undo_plan(task).await);
    let title = format!("Undo the writes of {} {task}?", cx.agent_of(task));
    ConfirmDialog::new(title, Command::Undo { task }, move |document| {
        let Some(writes) = value_or_placeholder(document, &plan) else { return false };
        let possible = writes.iter().filter(|write| write.blocker.is_none()).count();
        let text = match possible {
            0 => "There is nothing that can be undone.".into(),
            _ => format!("This undoes {}, newest first. Each may ask for approval.", count(possible, "write")),
        };
        document.text(Tone::Plain, text);
        list_writes(document, writes);
        possible > 0
    })
}

pub fn rule(rule: Rule, run: Option<RunId>) -> ConfirmDialog {
    ConfirmDialog::new("Make this rule?".into(), Command::AddRule { rule: rule.clone(), run }, move |document| {
        describe(document, std::slice::from_ref(&rule), run);
        true
    })
}

impl View for ConfirmDialog {
    fn scopes(&self) -> &'static [KeyScope] {
        &[KeyScope::Confirm, KeyScope::Move]
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        let mut document = Document::new(cx);
        self.answerable = (self.write)(&mut document);
        document.blank();
        let yes_or_no = [(confirm_key(Action::Submit), " yes   "), (confirm_key(Action::Back), " no")];
        let close = [(key_for(Action::Back), " close")];
        list_keys(&mut document, if self.answerable { &yes_or_no } else { &close });
        draw_form(frame, area, &self.title, 0, &mut self.pager, document);
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        match action {
            Action::Submit if !self.answerable => {}
            Action::Submit => {
                cx.submit(self.command.clone());
                cx.close();
            }
            Action::Quit => cx.close(),
            _ => return self.pager.act(action),
        }
        true
    }

    fn hint(&self, action: Action, _cx: &Context) -> Option<&'static str> {
        (action == Action::Submit && !self.answerable).then_some("")
    }
}
