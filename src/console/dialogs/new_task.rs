//! The new-task editor.

use super::prompt::draw_editor;
use crate::console::{
    prelude::*,
    views::conversation::{MessageEditor, Recipient},
};

pub struct NewTaskDialog {
    agent: Choice<String>,
    message: MessageEditor,
    error: Option<String>,
}

impl NewTaskDialog {
    pub fn new(cx: &Context) -> Self {
        let cluster = &cx.cluster;
        let option = |name: &String| {
            let agent = cluster.agents.iter().find(|agent| agent.name == *name);
            let flow = if agent.is_some_and(|agent| agent.driver == DriverKind::Flow) { " (flow)" } else { "" };
            (format!("{name}{flow}"), name.clone())
        };
        let others = cluster.agents.iter().map(|agent| &agent.name).filter(|name| **name != cluster.entry);
        let agent = Choice::new("Agent", option(&cluster.entry), others.map(option));
        // No task has the default id, so the draft of a new task is kept under it.
        let mut message = MessageEditor::new(TaskId::default(), "What should it do?", cx);
        message.restore_draft();
        Self { agent, message, error: None }
    }

    fn submit(&mut self, cx: &mut Context) {
        let (prompt, agent) = (self.message.editor.text(), self.agent.clone());
        if prompt.trim().is_empty() {
            self.error = Some("Say what the agent should do.".into());
            return;
        }
        self.message.clear();
        cx.input.prompts.push(Payload::Inline(prompt.as_str().into()));
        cx.go_home();
        cx.submit_or(Command::Run { prompt: prompt.clone(), agent: Some(agent.value()) }, move |cx, error| {
            cx.status.clear();
            cx.keep_draft(TaskId::default(), prompt);
            cx.open(Self { agent, error: Some(error), ..Self::new(cx) });
        });
    }
}

impl View for NewTaskDialog {
    fn scopes(&self) -> &'static [KeyScope] {
        &[KeyScope::Dialog, KeyScope::Composer, KeyScope::Editor]
    }

    fn editor(&mut self) -> Option<&mut Editor> {
        Some(&mut self.message.editor)
    }

    fn paste(&mut self, text: &str, cx: &mut Context) {
        self.message.paste(text, cx);
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        self.message.restore_draft();
        let (width, name) = (dialog_width(area), self.agent.value());
        let about = cx.cluster.agents.iter().find(|agent| agent.name == name).map_or("", |agent| &agent.description);
        let top = vec![self.agent.line(true, width), field_label("", false).fill([Tone::Dim.on(about)]).line(width)];
        draw_editor(frame, area, "New task", top, &self.message.editor, self.error.as_deref());
        self.message.mentions.draw(frame, area, &self.message.editor, Recipient { agent: &name, run: None }, cx);
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        if self.message.choose_suggestion(action, Recipient { agent: &self.agent.value(), run: None }, cx) {
            return true;
        }
        match action {
            Action::Next | Action::Previous => self.agent.cycle(action == Action::Next),
            Action::Submit => self.submit(cx),
            _ => return self.message.act(action, |cx| cx.input.prompts.clone(), cx),
        }
        true
    }

    fn hint(&self, action: Action, cx: &Context) -> Option<&'static str> {
        match action {
            Action::Submit => Some("start"),
            Action::Next => Some(if self.message.mentions.is_open() { "complete" } else { "agent" }),
            Action::Older if cx.input.prompts.is_empty() => Some(""),
            _ => None,
        }
    }
}
