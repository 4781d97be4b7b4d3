//! Dialogs that ask for one text: a reason, an answer, edited arguments or the name of a test.

use std::rc::Rc;

use serde_json::Value;

use crate::console::{context::requests::resolve_command, prelude::*, views::item};

/// The editor is too slow for arguments larger than this.
const MAX_EDITABLE_BYTES: u64 = 1 << 20;

/// Turns the text into commands, or says what is wrong with it.
type OnSubmit = Rc<dyn Fn(String, &mut Context) -> Result<Vec<Command>, String>>;

#[derive(Clone)]
pub struct PromptDialog {
    title: String,
    intro: String,
    /// What Enter does.
    submit_label: &'static str,
    editor: Editor,
    error: Option<String>,
    on_submit: OnSubmit,
}

impl PromptDialog {
    pub fn new(
        title: String,
        intro: String,
        submit_label: &'static str,
        editor: Editor,
        on_submit: impl Fn(String, &mut Context) -> Result<Vec<Command>, String> + 'static,
    ) -> Self {
        Self { title, intro, submit_label, editor, error: None, on_submit: Rc::new(on_submit) }
    }

    pub fn with_error(self, error: String) -> Self {
        Self { error: Some(error), ..self }
    }
}

/// Refuses a blank text, and asks for `what`.
pub fn required(text: String, what: &str) -> Result<String, String> {
    if text.trim().is_empty() { Err(format!("Type {what} first.")) } else { Ok(text) }
}

pub fn deny(items: Vec<(CallId, Seq)>, cx: &Context) -> PromptDialog {
    let only = if let [(id, _)] = &items[..] { cx.store.inbox.get(id) } else { None };
    let verb = only.and_then(|only| item::action_label(only, &cx.store, Action::Deny)).unwrap_or("deny");
    let ids: Vec<_> = items.iter().map(|(id, _)| id.to_string()).collect();
    let intro = only.map_or(count(items.len(), "marked item"), |only| cx.store.headline(only, exact));
    let editor = Editor::new("", "A reason for the agent (optional)");
    PromptDialog::new(format!("{} · {verb}", ids.join(" ")), intro, verb, editor, move |text, _| {
        let reason = required(text, "a reason").ok();
        Ok(items.iter().map(|item| resolve_command(*item, InboxDecision::Deny { reason: reason.clone() })).collect())
    })
}

pub fn answer(item: &InboxItem, cx: &Context) -> PromptDialog {
    let shown = (item.id, item.raised);
    let verb = item::action_label(item, &cx.store, Action::Edit).unwrap_or("answer");
    let editor = Editor::new("", if item.ask.kind == ItemKind::Question { "Your answer" } else { "The result" });
    PromptDialog::new(format!("{} · {verb}", item.id), cx.store.headline(item, exact), verb, editor, move |text, _| {
        Ok(vec![resolve_command(shown, InboxDecision::Answer { text: required(text, "something")? })])
    })
}

pub fn arguments_editor(arguments: &Value) -> Editor {
    let text = escape_control_json(&format!("{arguments:#}"));
    let mut editor = Editor::new(&text, "{}");
    // Most edits are to a value, so the cursor starts at the end of the first.
    let first = text.lines().nth(1).unwrap_or_default().trim_end_matches(',');
    editor.move_to(1, first.strip_suffix('"').unwrap_or(first).chars().count());
    editor
}

pub fn parse_arguments(text: &str) -> Result<Value, String> {
    let value = crate::protocol::json::parse_exact(text).map_err(|error| format!("This is not JSON: {error}."))?;
    Some(value).filter(Value::is_object).ok_or_else(|| "Arguments are a JSON object.".into())
}

pub fn edit(item: &InboxItem, cx: &Context) -> Option<PromptDialog> {
    let shown = (item.id, item.raised);
    let call = cx.store.calls.get(&item.id).filter(|call| call.arguments.bytes() <= MAX_EDITABLE_BYTES)?;
    let before = cx.whole_json(&call.arguments)?;
    let editor = arguments_editor(&before);
    let intro = format!("Arguments of {}. Your version is checked against the rules again.", call.tool);
    Some(PromptDialog::new(format!("{} · edit", item.id), intro, "approve", editor, move |text, cx| {
        if !cx.input.view_drawn {
            return Err("Read the arguments, then press Enter again.".into());
        }
        let after = parse_arguments(&text)?;
        Ok(vec![resolve_command(shown, InboxDecision::Approve { arguments: (after != before).then_some(after) })])
    }))
}

/// Asks for a name, and saves a run as a case of `flightdeck test`.
pub fn save_test(run: RunId, name: &str) -> PromptDialog {
    let intro = "The test's recording holds all that the agents read and wrote, apart from known secrets. \
                 Think of that before you share it.";
    let editor = Editor::line(name, "The test's name");
    PromptDialog::new(format!("{run} · save as a test"), intro.into(), "save", editor, move |text, cx| {
        let name = text.trim().to_owned();
        let saved_name = name.clone();
        cx.query(
            async move |client| client.save_case(run, saved_name).await,
            move |cx, saved| match saved {
                Ok(path) => cx.show_status(format!("Wrote {}. `flightdeck test {name}` runs it.", path.display())),
                Err(error) => cx.open(save_test(run, &name).with_error(error.to_string())),
            },
        );
        Ok(Vec::new())
    })
}

/// Draws a dialog of a few lines, an editor and perhaps an error.
pub fn draw_editor(
    frame: &mut Frame,
    area: Rect,
    title: &str,
    top: Vec<Line<'static>>,
    editor: &Editor,
    error: Option<&str>,
) {
    let width = dialog_width(area);
    let error: Vec<_> = error.into_iter().flat_map(|error| wrapped(error, Tone::Bad, width)).take(4).collect();
    let rows = if editor.is_one_line() { 1 } else { editor.rows(width).max(4) };
    let inside = dialog(frame, area, title, top.len() + 1 + rows + error.len());
    let (above, rest) = split_top(inside, top.len() + 1);
    put(frame, above, top.into_iter().chain([Tone::Border.on("─".repeat(width)).into()]));
    let (text, below) = split_bottom(rest, error.len());
    editor.draw(frame, text, true);
    put(frame, below, error);
}

impl View for PromptDialog {
    fn scopes(&self) -> &'static [KeyScope] {
        &[KeyScope::Dialog, KeyScope::Editor]
    }

    fn editor(&mut self) -> Option<&mut Editor> {
        Some(&mut self.editor)
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, _cx: &Context) {
        let intro = wrapped(&self.intro, Tone::Plain, dialog_width(area)).into_iter().take(4).collect();
        draw_editor(frame, area, &self.title, intro, &self.editor, self.error.as_deref());
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        if action != Action::Submit {
            return false;
        }
        // The dialog closes first, because `on_submit` may open another.
        cx.close();
        match (self.on_submit)(self.editor.text(), cx) {
            Err(error) => cx.open(self.clone().with_error(error)),
            Ok(mut commands) if commands.len() == 1 => {
                let again = self.clone();
                cx.submit_or_reopen(commands.remove(0), move |error| again.with_error(error));
            }
            // The dialog cannot come back for one of several commands, since the others have been carried out.
            Ok(commands) => {
                for command in commands {
                    cx.submit(command);
                }
            }
        }
        true
    }

    fn hint(&self, action: Action, _cx: &Context) -> Option<&'static str> {
        match action {
            Action::Submit => Some(self.submit_label),
            Action::Next => Some(""),
            _ => None,
        }
    }
}
