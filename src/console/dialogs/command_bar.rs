//! The `:` line, with the commands that match what has been typed.

use crate::console::{
    input::{commands, completion},
    prelude::*,
};

const MAX_SUGGESTIONS: usize = 8;

pub struct CommandBar {
    task: Option<TaskId>,
    editor: Editor,
}

impl CommandBar {
    pub fn new(task: Option<TaskId>) -> Self {
        Self { task, editor: Editor::line("", "") }
    }
}

impl View for CommandBar {
    fn scopes(&self) -> &'static [KeyScope] {
        &[KeyScope::Dialog, KeyScope::Editor]
    }

    fn editor(&mut self) -> Option<&mut Editor> {
        Some(&mut self.editor)
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        let (entries, values) =
            (completion::commands(&self.editor.text()), completion::arguments(&self.editor.text(), cx));
        let offered = (entries.len() + values.len()).min(MAX_SUGGESTIONS);
        let (_, outer) = split_bottom(area, offered + 3);
        clear(frame, outer);
        let note = self.task.map(|task| Tone::Dim.on(format!("selected: {} {task}", cx.agent_of(task))));
        let inside = padded(border(frame, outer, "Command", note.into_iter().collect(), true));
        let (list, line) = split_bottom(inside, 1);
        let rows = entries.iter().map(|entry| {
            let synopsis = [Tone::Accent.on(entry.name), Tone::Dim.on(format!(" {}", entry.usage))];
            Row::new().left(24, synopsis).fill([Tone::Plain.on(entry.help)]).line(list.width.into())
        });
        put(frame, list, rows.chain(values.iter().map(|value| Tone::Plain.on(format!("  {value}")).into())));
        let [colon, text] = Layout::horizontal([Constraint::Length(1), Constraint::Fill(1)]).areas(line);
        put(frame, colon, [Tone::Heading.on(":").into()]);
        self.editor.draw(frame, text, true);
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        let line = self.editor.text();
        match action {
            Action::Next => {
                if let Some(whole) = completion::complete(&line, cx) {
                    self.editor = Editor::line(&whole, "");
                }
            }
            Action::Submit => {
                cx.close();
                if let Err(error) = commands::execute(&line, self.task, cx) {
                    cx.show_error(error);
                    cx.open(Self { task: self.task, editor: self.editor.clone() });
                }
            }
            _ => return false,
        }
        true
    }

    fn hint(&self, action: Action, _cx: &Context) -> Option<&'static str> {
        match action {
            Action::Submit => Some("run"),
            Action::Next => Some("complete"),
            _ => None,
        }
    }
}
