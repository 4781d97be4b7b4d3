//! JSON for people: a call's arguments by name, with multi-line strings as the lines they are.

use serde_json::Value;

use crate::console::prelude::*;

/// Indentation stops here, so that a deep value keeps room on the screen.
const MAX_INDENT: usize = 8;

/// `None` unless the text is a JSON object or array. `clean` escapes strings.
pub fn json_rows(text: &str, clean: fn(&str) -> String, width: usize) -> Option<Vec<Line<'static>>> {
    let value = serde_json::from_str(text).ok().filter(|value: &Value| value.is_object() || value.is_array())?;
    let mut outline = JsonWriter { rows: Vec::new(), clean, width };
    outline.members(&value, 0);
    if outline.rows.is_empty() {
        outline.rows.push(Tone::Dim.on(value.to_string()).into());
    }
    Some(outline.rows)
}

struct JsonWriter {
    rows: Vec<Line<'static>>,
    clean: fn(&str) -> String,
    width: usize,
}

impl JsonWriter {
    fn members(&mut self, value: &Value, depth: usize) {
        match value {
            Value::Object(members) => {
                for (name, value) in members {
                    self.member(&format!("{}: ", (self.clean)(name).replace('\n', "␊")), value, depth);
                }
            }
            Value::Array(items) => {
                for item in items {
                    self.member("- ", item, depth);
                }
            }
            _ => {}
        }
    }

    fn member(&mut self, name: &str, value: &Value, depth: usize) {
        let indent = "  ".repeat(depth.min(MAX_INDENT));
        let nests = value.as_object().is_some_and(|members| !members.is_empty())
            || value.as_array().is_some_and(|items| !items.is_empty());
        let text = match value {
            _ if nests => String::new(),
            Value::String(text) if text.contains('\n') => (self.clean)(text),
            Value::String(text) => format!("\"{}\"", (self.clean)(text)),
            scalar => scalar.to_string(),
        };
        let label = |name: &str| Span::styled(format!("{indent}{name}"), Tone::Accent.style());
        if !text.contains('\n') && indent.len() + width_of(name) + width_of(&text) <= self.width {
            self.rows.push(Line::from(vec![label(name), Span::raw(text)]));
        } else {
            self.rows
                .extend(wrap(name, self.width.saturating_sub(indent.len())).into_iter().map(|row| label(row).into()));
            // The bar stops a line of a string from looking like another argument.
            let lines = if nests { Vec::new() } else { text.split('\n').collect() };
            for line in lines {
                for (position, row) in wrap(line, self.width.saturating_sub(indent.len() + 2)).into_iter().enumerate() {
                    let bar = Tone::Dim.on(format!("{indent}{} ", shapes(if position == 0 { "│" } else { "↪" })));
                    self.rows.push(Line::from(vec![bar, Span::raw(row.to_owned())]));
                }
            }
        }
        self.members(value, depth + 1);
    }
}

/// The values of a call's arguments, for a row.
pub fn arguments_summary(arguments: &Payload) -> String {
    let Some(members) = arguments.leading_members() else { return excerpt(arguments.preview(), 200) };
    let values =
        members.values().map(|value| value.as_str().map_or_else(|| value.to_string(), |text| excerpt(text, 200)));
    values.collect::<Vec<_>>().join("  ")
}
