//! Turns a JSON Schema into Markdown, with a section and a table for each group of keys.

use std::fmt::Write;

use serde_json::Value;

use super::{generated::table_cell, slug};

struct Section<'a> {
    /// Where the group first appears in a file, such as `agents.NAME.reviewer`.
    path: String,
    schema: &'a Value,
}

struct Key<'a> {
    name: &'a str,
    schema: &'a Value,
    description: &'a str,
}

struct Page<'a> {
    root: &'a Value,
    sections: Vec<Section<'a>>,
}

pub fn key_tables(root: &Value) -> String {
    let mut page = Page { root, sections: Vec::new() };
    page.find_sections(root, "");
    let mut text = String::new();
    for Section { path, schema } in &page.sections {
        let heading = if path.is_empty() { "Top level".into() } else { format!("`{path}`") };
        writeln!(text, "\n## {heading}\n\n| Key | Type | Meaning |\n|---|---|---|").unwrap();
        for key in keys(schema) {
            let is_required = items(&schema["required"]).iter().any(|name| *name == key.name);
            let meaning = format!("{}{}", if is_required { "Required. " } else { "" }, page.meaning(&key));
            writeln!(text, "| `{}` | {} | {} |", key.name, page.type_name(key.schema), table_cell(&meaning)).unwrap();
        }
    }
    text
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The alternatives that a schema allows, apart from `null`.
fn variants(schema: &Value) -> Vec<&Value> {
    let all = ["oneOf", "anyOf", "allOf"].into_iter().flat_map(|word| items(&schema[word]));
    all.filter(|variant| variant["type"] != "null").collect()
}

fn keys(schema: &Value) -> Vec<Key<'_>> {
    let mut found = Vec::new();
    for (name, key) in schema["properties"].as_object().into_iter().flatten() {
        found.push(Key { name, schema: key, description: key["description"].as_str().unwrap_or_default() });
    }
    // Each variant of an enum is one key, which the variant describes.
    for variant in variants(schema) {
        for mut key in keys(variant) {
            key.description = variant["description"].as_str().unwrap_or(key.description);
            found.push(key);
        }
    }
    found
}

impl<'a> Page<'a> {
    /// Follows references, and wrappers that have only one alternative.
    fn resolve(&self, schema: &'a Value) -> &'a Value {
        if let Some(reference) = schema["$ref"].as_str() {
            return self.resolve(self.root.pointer(&reference[1..]).unwrap());
        }
        match variants(schema)[..] {
            [only] => self.resolve(only),
            _ => schema,
        }
    }

    fn section_of(&self, schema: &Value) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| std::ptr::eq(section.schema, schema))
    }

    fn find_sections(&mut self, schema: &'a Value, path: &str) {
        let schema = self.resolve(schema);
        // These have the keys of an agent, which belong under `agents`.
        if path == "agent_defaults" || self.section_of(schema).is_some() {
            return;
        }
        if schema["items"].is_object() {
            self.find_sections(&schema["items"], path);
        } else if schema["additionalProperties"].is_object() {
            self.find_sections(&schema["additionalProperties"], &format!("{path}.NAME"));
        } else if !keys(schema).is_empty() {
            self.sections.push(Section { path: path.into(), schema });
            for key in keys(schema) {
                self.find_sections(key.schema, format!("{path}.{}", key.name).trim_start_matches('.'));
            }
        }
    }

    fn type_name(&self, schema: &'a Value) -> String {
        let schema = self.resolve(schema);
        if let Some(section) = self.section_of(schema) {
            let takes_text = items(&schema["type"]).iter().any(|name| *name == "string")
                || variants(schema).iter().any(|variant| variant["type"] == "string");
            return format!("{}[settings](#{})", if takes_text { "text or " } else { "" }, slug(&section.path));
        }
        let constants = variants(schema).into_iter().map(|variant| &variant["const"]);
        let choices: Vec<&str> = items(&schema["enum"]).iter().chain(constants).filter_map(Value::as_str).collect();
        if !choices.is_empty() {
            return format!("`{}`", choices.join("`, `"));
        }
        match schema["type"].as_str().or(schema["type"][0].as_str()) {
            Some("array") => format!("list of {}", self.type_name(&schema["items"])),
            Some("object") if schema["additionalProperties"].is_object() => {
                format!("map of {}", self.type_name(&schema["additionalProperties"]))
            }
            Some("object") => "map".into(),
            Some("string") => "text".into(),
            Some(other) => other.into(),
            None => "any".into(),
        }
    }

    fn meaning(&self, key: &Key<'a>) -> String {
        let mut text = key.description.to_owned();
        for variant in variants(self.resolve(key.schema)) {
            if let (Some(value), Some(description)) = (variant["const"].as_str(), variant["description"].as_str()) {
                write!(text, " `{value}`: {description}").unwrap();
            }
        }
        let default = match &key.schema["default"] {
            Value::String(default) => default.clone(),
            Value::Number(default) => default.as_f64().unwrap().to_string(),
            Value::Bool(default) => default.to_string(),
            default @ Value::Array(list) if !list.is_empty() => default.to_string(),
            _ => String::new(),
        };
        if !default.is_empty() {
            write!(text, " Default: `{default}`.").unwrap();
        }
        text
    }
}
