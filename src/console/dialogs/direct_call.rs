//! Calls a server's tool directly. The operator picks a tool, then edits arguments that are prefilled from its schema.

use serde_json::{Value, json};

use super::{
    is_required,
    picker::Picker,
    prompt::{PromptDialog, arguments_editor, parse_arguments},
    properties,
};
use crate::console::prelude::*;

/// Prefilled arguments nest no deeper than this.
const MAX_DEPTH: usize = 4;

pub fn effect_label(tool: &ToolView) -> Span<'static> {
    if tool.read_only { Tone::Good.on("reads ") } else { Tone::Attention.on("writes") }
}

pub fn picker(server: String, cx: &Context) -> impl View + use<> {
    let name = server.clone();
    Picker {
        title: format!("Call a tool of {server}"),
        options: cx.load(async move |client| {
            let found = client.servers().await?.into_iter().find(|each| each.status.name == name);
            found.map(|found| found.tools).ok_or_else(|| EngineError::Invalid(format!("There is no server `{name}`.")))
        }),
        empty_text: "This server lists no tools. Restart it to ask again.",
        row: |tool, _| Row::new().fill([Tone::Plain.on(&tool.spec.name)]).text(effect_label(tool)),
        describe: |tool, document| {
            document.text(Tone::Plain, &tool.spec.description);
            for (name, field) in properties(&tool.spec.parameters) {
                let about = field["description"].as_str().unwrap_or_default();
                document.labelled(name, 16, Tone::Plain, format!("{} {about}", schema_type(field).unwrap_or("any")));
            }
        },
        choose: Box::new(move |tool, cx| cx.open(editor(server.clone(), &tool.spec))),
        cursor: Cursor::default(),
        pager: Pager::default(),
    }
}

fn schema_type(schema: &Value) -> Option<&str> {
    schema["type"].as_str().or(schema["type"][0].as_str())
}

/// The schema's default or first choice, or else an empty value of its type. An object gets its required members.
fn placeholder_value(schema: &Value, depth: usize) -> Value {
    if let Some(given) = schema.get("default").or(schema.get("const")).or(schema["enum"].get(0)) {
        return given.clone();
    }
    match schema_type(schema) {
        Some("number" | "integer") => json!(0),
        Some("boolean") => json!(false),
        Some("array") => json!([]),
        kind if kind == Some("object") || depth == 0 => {
            let required = properties(schema).filter(|(name, _)| depth < MAX_DEPTH && is_required(schema, name));
            Value::Object(required.map(|(name, member)| (name.clone(), placeholder_value(member, depth + 1))).collect())
        }
        _ => json!(""),
    }
}

fn editor(server: String, spec: &ToolSpec) -> PromptDialog {
    let (tool, schema) = (spec.name.clone(), &spec.parameters);
    let optional: Vec<_> = properties(schema).map(|(name, _)| name).filter(|name| !is_required(schema, name)).collect();
    let intro =
        format!("It becomes a new run, and may ask for approval. Optional arguments: {}.", names(&optional, "none"));
    let editor = arguments_editor(&placeholder_value(schema, 0));
    PromptDialog::new(format!("Call {tool}"), intro, "call", editor, move |text, _| {
        let arguments = parse_arguments(&text)?;
        Ok(vec![Command::CallTool { server: server.clone(), tool: tool.clone(), arguments }])
    })
}
