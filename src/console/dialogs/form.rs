//! A server's question as a form, with a field for each property of its schema.

use serde_json::{Map, Number, Value, json};

use super::{draw_form, is_required, properties};
use crate::console::{context::requests::resolve_command, prelude::*};

/// A longer form scrolls.
const MAX_FIELDS_SHOWN: usize = 10;

#[derive(Clone)]
enum FieldInput {
    Typed(Box<Editor>),
    /// `None` leaves the field out.
    Chosen(Choice<Option<Value>>),
}

#[derive(Clone)]
struct FormField {
    name: String,
    schema: Value,
    required: bool,
    input: FieldInput,
}

#[derive(Clone)]
pub struct FormDialog {
    item: (CallId, Seq),
    question: String,
    fields: Vec<FormField>,
    focus: usize,
    error: Option<String>,
    pager: Pager,
}

fn display_value(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(display_value).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

/// The values that a schema allows, with their titles, in any of MCP's spellings.
fn options(schema: &Value) -> Vec<(String, Value)> {
    if schema["type"] == "boolean" {
        return vec![("yes".into(), json!(true)), ("no".into(), json!(false))];
    }
    let list = |key: &str| schema[key].as_array().into_iter().flatten();
    let option = |title: Option<&Value>, value: &Value| (display_value(title.unwrap_or(value)), value.clone());
    let plain = list("enum").enumerate().map(|(index, value)| option(schema["enumNames"].get(index), value));
    let titled = list("oneOf").chain(list("anyOf"));
    plain.chain(titled.filter_map(|each| Some(option(each.get("title"), each.get("const")?)))).collect()
}

impl FormField {
    fn new(name: &str, schema: &Value, required: bool) -> Self {
        let (options, default) = (options(schema), schema.get("default"));
        let input = if options.is_empty() {
            let kind = match schema["format"].as_str().or(schema["type"].as_str()) {
                None | Some("string") => "text",
                Some("array") => "values, separated by commas",
                Some(kind) => kind,
            };
            FieldInput::Typed(Box::new(Editor::line(&default.map(display_value).unwrap_or_default(), kind)))
        } else {
            // Nothing is preselected unless the server gives a default.
            let options = options.into_iter().map(|(title, value)| (title, Some(value)));
            FieldInput::Chosen(Choice::new("", ("not chosen".into(), None), options).starting_at(&default.cloned()))
        };
        Self { name: name.into(), schema: schema.clone(), required, input }
    }

    fn title(&self) -> &str {
        self.schema["title"].as_str().unwrap_or(&self.name)
    }

    /// The engine checks the whole answer against the schema; this only reads what was typed.
    fn value(&self) -> Result<Option<Value>, String> {
        let value = match &self.input {
            FieldInput::Chosen(choice) => choice.value(),
            FieldInput::Typed(editor) => match (editor.text(), self.schema["type"].as_str()) {
                (text, _) if text.trim().is_empty() => None,
                (text, Some("number" | "integer")) => {
                    let number = text.trim().parse::<Number>();
                    Some(number.map_err(|_| format!("{} must be a number.", self.title()))?.into())
                }
                (text, Some("array")) => Some(text.split(',').map(str::trim).filter(|each| !each.is_empty()).collect()),
                (text, _) => Some(text.into()),
            },
        };
        if value.is_none() && self.required { Err(format!("{} is needed.", self.title())) } else { Ok(value) }
    }
}

/// The form's fields, for the inbox to show before it is opened.
pub fn describe(document: &mut Document, form: &Payload) {
    let Some(schema) = document.cx.whole_json(form) else {
        return document.payload(form, TextFormat::ExactJson);
    };
    document.heading("Form", &format!("{} fills it in", key_for(Action::Edit)));
    for field in fields_of(&schema) {
        let need = if field.required { "" } else { "(optional) " };
        let about = field.schema["description"].as_str().or(field.schema["type"].as_str()).unwrap_or_default();
        document.labelled(field.title(), 20, Tone::Plain, format!("{need}{about}"));
    }
}

fn fields_of(schema: &Value) -> Vec<FormField> {
    properties(schema).map(|(name, field)| FormField::new(name, field, is_required(schema, name))).collect()
}

impl FormDialog {
    /// `None` for an item without a form.
    pub fn new(item: &InboxItem, cx: &Context) -> Option<Self> {
        let fields = fields_of(&cx.whole_json(item.ask.form.as_ref()?)?);
        let question = cx.store.headline(item, exact);
        Some(Self { item: (item.id, item.raised), question, fields, focus: 0, error: None, pager: Pager::default() })
    }

    fn focused(&mut self) -> Option<&mut FieldInput> {
        self.fields.get_mut(self.focus).map(|field| &mut field.input)
    }

    fn submit(&mut self, cx: &mut Context) {
        let mut object = Map::new();
        for (index, field) in self.fields.iter().enumerate() {
            match field.value() {
                Ok(value) => object.extend(value.map(|value| (field.name.clone(), value))),
                Err(error) => {
                    self.focus = index;
                    self.error = Some(error);
                    return;
                }
            }
        }
        let again = Self { pager: Pager::default(), ..self.clone() };
        let decision = InboxDecision::Answer { text: Value::Object(object).to_string() };
        cx.close();
        cx.submit_or_reopen(resolve_command(self.item, decision), move |error| Self { error: Some(error), ..again });
    }
}

impl View for FormDialog {
    fn scopes(&self) -> &'static [KeyScope] {
        match self.fields.get(self.focus).map(|field| &field.input) {
            Some(FieldInput::Typed(_)) => &[KeyScope::Dialog, KeyScope::Editor],
            _ => &[KeyScope::Dialog, KeyScope::Choice],
        }
    }

    fn editor(&mut self) -> Option<&mut Editor> {
        match self.focused()? {
            FieldInput::Typed(editor) => Some(editor),
            FieldInput::Chosen(_) => None,
        }
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        let (fields, focus) = (&self.fields, self.focus);
        let mut document = Document::new(cx);
        document.line([]);
        if let Some(error) = &self.error {
            document.text(Tone::Bad, error);
        }
        if let Some(schema) = fields.get(focus).map(|field| &field.schema) {
            let allowed: Vec<_> = options(&schema["items"]).iter().map(|(_, value)| display_value(value)).collect();
            let allowed = if allowed.is_empty() { String::new() } else { format!(" Any of: {}", allowed.join(", ")) };
            document.text(Tone::Dim, format!("{}{allowed}", schema["description"].as_str().unwrap_or_default()));
        }
        let mut intro = wrapped(&self.question, Tone::Plain, dialog_width(area));
        intro.push(Line::default());
        let rows = intro.len() + fields.len().min(MAX_FIELDS_SHOWN);
        let top = draw_form(frame, area, &format!("{} · answer", self.item.0), rows, &mut self.pager, document);
        let (above, list) = split_top(top, intro.len());
        put(frame, above, intro);
        let label_width = widest(fields.iter().map(FormField::title), usize::from(list.width) / 3) as u16 + 3;
        let hidden = (focus + 1).saturating_sub(list.height.into());
        for ((index, field), row) in fields.iter().enumerate().skip(hidden).zip(list.rows()) {
            let [label, input] = Layout::horizontal([Constraint::Length(label_width), Constraint::Fill(1)]).areas(row);
            let focused = index == focus;
            let title = cut(field.title(), usize::from(label_width) - 3);
            let title = if focused { Tone::Heading } else { Tone::Dim }.on(title);
            put(frame, label, [Line::from(vec![title, Tone::Attention.on(if field.required { "*" } else { "" })])]);
            match &field.input {
                FieldInput::Typed(editor) => editor.draw(frame, input, focused),
                FieldInput::Chosen(choice) => {
                    put(frame, input, [Line::from_iter(choice.spans(focused, input.width.into()))])
                }
            }
        }
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        let forward = matches!(action, Action::Next | Action::Right);
        match (action, self.focused()) {
            (Action::Left | Action::Right, Some(FieldInput::Chosen(choice))) => choice.cycle(forward),
            (Action::Next | Action::Previous, _) => {
                self.focus = cycle(self.focus, self.fields.len(), forward);
            }
            (Action::Submit, _) if cx.input.view_drawn => self.submit(cx),
            _ => return self.pager.act(action),
        }
        true
    }

    fn hint(&self, action: Action, _cx: &Context) -> Option<&'static str> {
        (action == Action::Submit).then_some("answer")
    }
}
