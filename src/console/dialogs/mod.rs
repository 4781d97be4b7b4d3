//! The dialogs, which are drawn over a view and take every key.

pub mod command_bar;
pub mod confirm;
pub mod correct;
pub mod direct_call;
pub mod fork;
pub mod form;
pub mod new_task;
mod picker;
pub mod prompt;
pub mod quit;
pub mod reassign;
pub mod rule;

use serde_json::Value;

use super::{input::keymap::bindings, prelude::*};

/// The members of an object's JSON Schema, by name.
fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn is_required(schema: &Value, name: &str) -> bool {
    schema["required"].as_array().is_some_and(|required| required.iter().any(|each| each == name))
}

/// The key that answers a confirmation with this action.
fn confirm_key(action: Action) -> &'static str {
    let binding = bindings(&[KeyScope::Confirm]).find(|binding| binding.action == action);
    binding.and_then(|binding| binding.keys.first()).map_or("", String::as_str)
}

/// Writes one line of keys, each followed by what it does.
fn list_keys(document: &mut Document, keys: &[(&str, &str)]) {
    document.line(keys.iter().flat_map(|(key, label)| [Tone::Heading.on(key), Tone::Plain.on(label)]));
}

/// Lists writes, with the reason for each that cannot be undone.
fn list_writes(document: &mut Document, writes: &[WriteSummary]) {
    for write in writes {
        let (shape, tone) = if write.blocker.is_some() { ("✕", Tone::Bad) } else { ("↺", Tone::Good) };
        let call = document.cx.store.calls.get(&write.call).filter(|call| !call.applies_changes());
        document.line([
            tone.on(format!("{shape} ")),
            Tone::Dim.on(format!("{} {} ", write.call, document.cx.agent_of(write.task))),
            Tone::Plain.on(format!("{} ", write.tool)),
            Tone::Dim.on(call.map_or(write.summary.clone(), |call| arguments_summary(&call.arguments))),
        ]);
        if let Some(blocker) = &write.blocker {
            document.labelled("", 2, Tone::Bad, format!("cannot be undone: {blocker}"));
        }
    }
}

/// Returns the answer. If there is none yet, it writes a line that says why.
pub fn value_or_placeholder<'a, T>(document: &mut Document, loading: &'a Loading<T>) -> Option<&'a T> {
    match loading.get() {
        None => document.remark(Tone::Dim, "Asking the engine…"),
        Some(Err(error)) => document.text(Tone::Bad, error.to_string()),
        Some(Ok(_)) => {}
    }
    loading.value()
}

/// Draws a dialog that is `fields` rows and then a document. Returns the room for the fields.
fn draw_form(frame: &mut Frame, area: Rect, title: &str, fields: usize, pager: &mut Pager, document: Document) -> Rect {
    let page = pager.lay_out(document, dialog_width(area));
    let inside = dialog(frame, area, title, fields + page.height());
    let (top, rest) = split_top(inside, fields);
    pager.show(frame, rest, &page);
    pager.draw_position(frame, inside);
    top
}
