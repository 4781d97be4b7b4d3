//! Decides whether two sets of arguments mean the same.
//!
//! It errs towards yes: taking two calls for one only asks a person, while the opposite repeats a write.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::bundled_tool;
use crate::{
    config::{is_path_name, normalise},
    protocol::Hash,
    shell::{CommandLine, SHELL_TOOL},
};

/// Equal for arguments that differ only in the order of keys, the spelling of a number, path or command, space around a
/// text, or values that could have been left out. `schema` is the tool's.
pub fn call_fingerprint(tool: &str, arguments: &Value, schema: &Value) -> Hash {
    let canonical = match arguments["command"].as_str() {
        Some(source) if tool == SHELL_TOOL => canonical_line(source),
        _ if bundled_tool(tool).is_some() => canonical("", arguments, schema, normalise),
        // Another server's paths start at a folder that we cannot see, so only the last name can be compared.
        _ => canonical("", arguments, schema, |path| normalise(path).rsplit('/').next().unwrap_or_default().into()),
    };
    Hash::of(canonical.to_string().as_bytes())
}

/// The words of its commands and the files that it writes. Quotes, comments and separators do not count.
fn canonical_line(source: &str) -> Value {
    let line = CommandLine::parse(source);
    let words = line.commands.iter().flat_map(|command| &command.words).chain(&line.written_files);
    words.map(|word| normalise(&word.text)).collect()
}

/// `Null` for a value that is the same as none.
fn canonical(name: &str, value: &Value, schema: &Value, as_path: fn(&str) -> String) -> Value {
    match value {
        _ if schema.get("default") == Some(value) => Value::Null,
        Value::Bool(false) if schema.get("default").is_none() => Value::Null,
        Value::Null | Value::Bool(_) => value.clone(),
        Value::Number(number) => canonical(name, &number.to_string().into(), schema, as_path),
        Value::String(text) if is_path_name(name) => canonical_text(&as_path(text.trim()), schema),
        Value::String(text) => canonical_text(text.trim(), schema),
        Value::Array(items) if items.is_empty() => Value::Null,
        Value::Array(items) => items.iter().map(|item| canonical(name, item, &schema["items"], as_path)).collect(),
        Value::Object(fields) => {
            let mut sorted = BTreeMap::new();
            for (key, field) in fields {
                let field = canonical(key, field, &schema["properties"][key], as_path);
                if !field.is_null() {
                    sorted.insert(key.clone(), field);
                }
            }
            if sorted.is_empty() { Value::Null } else { Map::from_iter(sorted).into() }
        }
    }
}

fn canonical_text(text: &str, schema: &Value) -> Value {
    let has_fraction = text.contains(['.', 'e', 'E']);
    let text = match text.parse::<f64>() {
        // A whole number keeps its digits, since a long id does not fit in a float.
        Ok(number) if has_fraction => number.to_string(),
        _ => text.replace("\r\n", "\n"),
    };
    let is_empty = text.is_empty() || text == "0";
    if is_empty && schema.get("default").is_none() { Value::Null } else { text.into() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_meaning_of_arguments_counts() {
        let schema = json!({"properties": {"mode": {"default": "fast"}, "notify": {"default": true}}});
        let same = |a: Value, b: Value| call_fingerprint("t", &a, &schema) == call_fingerprint("t", &b, &schema);
        assert!(same(json!({"a": 1, "b": {"x": 1, "y": 2}}), json!({"b": {"y": 2, "x": 1}, "a": 1})));
        assert!(same(json!({"a": 10}), json!({"a": 10.0})) && same(json!({"a": 10}), json!({"a": "10"})));
        assert!(same(json!({"a": "x"}), json!({"a": "x\n", "b": null, "c": false, "d": [], "mode": "fast"})));
        assert!(same(json!({"path": "a/b"}), json!({"path": "./a//b"})));
        assert!(same(json!({"path": "/srv/app/log"}), json!({"path": "log"})));
        assert!(!same(json!({"a": [1, 2]}), json!({"a": [2, 1]})));
        assert!(!same(json!({"id": 9007199254740993u64}), json!({"id": 9007199254740992u64})));
        assert!(!same(json!({}), json!({"notify": false})));

        let shell = |command: &str| call_fingerprint(SHELL_TOOL, &json!({ "command": command }), &Value::Null);
        assert_eq!(shell("git push origin"), shell("git  'push' origin # again"));
        for again in ["echo a>>log;sync", "echo \"a\" >> ./log\nsync # retry", "echo a >> log && sync"] {
            assert_eq!(shell("echo a >> log; sync"), shell(again), "{again}");
        }
        assert_ne!(shell("echo a >> log"), shell("echo a >> other"));
    }
}
