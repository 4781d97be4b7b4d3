//! The new-task editor.

use super::prompt::draw_editor;
use crate::console::{prelude::*, views::graph::is_flow};

#[derive(Clone)]
pub struct NewTaskDialog {
    agent: Choice<String>,
    editor: Editor,
    error: Option<String>,
}

impl NewTaskDialog {
    pub fn new(draft: &str, cluster: &ClusterInfo) -> Self {
        let option = |name: &String| {
            let agent = cluster.agents.iter().find(|agent| agent.name == *name);
            let flow = if agent.is_some_and(|agent| is_flow(agent.driver)) { " (flow)" } else { "" };
            (format!("{name}{flow}"), name.clone())
        };
        let others = cluster.agents.iter().map(|agent| &agent.name).filter(|name| **name != cluster.entry);
        let agent = Choice::new("Agent", option(&cluster.entry), others.map(option));
        Self { agent, editor: Editor::new(draft, "What should it do?"), error: None }
    }
}

impl View for NewTaskDialog {
    fn scopes(&self) -> &'static [KeyScope] {
        &[KeyScope::Dialog, KeyScope::Editor]
    }

    fn editor(&mut self) -> Option<&mut Editor> {
        Some(&mut self.editor)
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        let (width, name) = (dialog_width(area), self.agent.value());
        let about = cx.cluster.agents.iter().find(|agent| agent.name == name).map_or("", |agent| &agent.description);
        let top = vec![self.agent.line(true, width), field_label("", false).fill([Tone::Dim.on(about)]).line(width)];
        draw_editor(frame, area, "New task", top, &self.editor, self.error.as_deref());
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        let prompt = self.editor.text();
        match action {
            Action::Next | Action::Previous => self.agent.cycle(action == Action::Next),
            Action::Submit if prompt.trim().is_empty() => self.error = Some("Say what the agent should do.".into()),
            Action::Submit => {
                let again = self.clone();
                cx.go_home();
                let command = Command::Run { prompt, agent: Some(self.agent.value()) };
                cx.submit_or_reopen(command, move |error| Self { error: Some(error), ..again });
            }
            Action::Back => {
                cx.input.draft = prompt;
                cx.close();
            }
            _ => return false,
        }
        true
    }

    fn hint(&self, action: Action, _cx: &Context) -> Option<&'static str> {
        match action {
            Action::Submit => Some("start"),
            Action::Next => Some("agent"),
            _ => None,
        }
    }
}
