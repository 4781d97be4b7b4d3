//! Input schemas in a form that providers accept. It may allow more than the original, which the gate still enforces.

use indexmap::IndexSet;
use serde_json::{Map, Value, json};

const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// How far references and combinators at the top are followed.
const MAX_DEPTH: usize = 4;

pub fn for_providers(original: &Value) -> Value {
    let mut top = original.as_object().cloned().unwrap_or_default();
    let (mut properties, mut required) = (Map::new(), IndexSet::new());
    collect_properties(original, original, &mut properties, Some(&mut required), MAX_DEPTH, &mut 1000);
    for key in COMBINATORS.iter().chain(&["$schema", "$ref", "not", "enum", "const", "if", "then", "else"]) {
        top.shift_remove(*key);
    }
    required.retain(|name| properties.contains_key(name));
    top.insert("type".into(), "object".into());
    top.insert("properties".into(), properties.into());
    if required.is_empty() {
        top.shift_remove("required");
    } else {
        top.insert("required".into(), json!(required));
    }
    let mut top = Value::Object(top);
    fill_missing_keys(&mut top);
    top
}

/// Collects the properties of every branch, and the names that all of them require.
fn collect_properties(
    root: &Value,
    schema: &Value,
    properties: &mut Map<String, Value>,
    mut required: Option<&mut IndexSet<String>>,
    depth: usize,
    visits: &mut usize,
) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        match properties.get_mut(name) {
            None => _ = properties.insert(name.clone(), property.clone()),
            Some(known) if known == property => {}
            Some(known) => match known.get_mut("anyOf").and_then(Value::as_array_mut) {
                Some(choices) if choices.contains(property) => {}
                Some(choices) => choices.push(property.clone()),
                None => *known = json!({ "anyOf": [known, property] }),
            },
        }
    }
    if let (Some(required), Some(names)) = (&mut required, schema["required"].as_array()) {
        required.extend(names.iter().filter_map(Value::as_str).map(String::from));
    }
    let target = schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
    let branches = COMBINATORS
        .iter()
        .flat_map(|key| schema[key].as_array().into_iter().flatten().map(move |branch| (branch, *key == "allOf")));
    for (branch, binding) in target.map(|target| (target, true)).into_iter().chain(branches) {
        if depth == 0 || *visits == 0 {
            return;
        }
        *visits -= 1;
        collect_properties(root, branch, properties, required.as_deref_mut().filter(|_| binding), depth - 1, visits);
    }
}

fn fill_missing_keys(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    let is = |kind: &str| {
        fields
            .get("type")
            .is_some_and(|own| own == kind || own.as_array().is_some_and(|all| all.contains(&kind.into())))
    };
    let (array, object) = (is("array"), is("object"));
    if array {
        fields.entry("items").or_insert_with(|| json!({}));
    }
    if object {
        fields.entry("properties").or_insert_with(|| json!({}));
    }
    if fields.get("required").is_some_and(|required| !required.is_array()) {
        fields.shift_remove("required");
    }
    for (key, value) in fields {
        match (key.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => named.values_mut().for_each(|inner| {
                if *inner == true {
                    *inner = json!({});
                }
                fill_missing_keys(inner);
            }),
            ("allOf" | "anyOf" | "oneOf" | "prefixItems" | "items", Value::Array(all)) => {
                all.iter_mut().for_each(fill_missing_keys)
            }
            ("items" | "additionalProperties", inner) => fill_missing_keys(inner),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_properties_and_items_are_filled_in() {
        assert_eq!(for_providers(&Value::Null), json!({"type": "object", "properties": {}}));
        let schema = for_providers(&json!({"properties": {"type": {"anyOf": [{"type": ["array", "null"]}]}}}));
        assert_eq!(schema["properties"]["type"], json!({"anyOf": [{"type": ["array", "null"], "items": {}}]}));
    }

    #[test]
    fn branches_at_the_top_become_one_object() {
        let schema = json!({
            "anyOf": [
                {"properties": {"by": {"const": "id"}, "id": {"type": "integer"}}, "required": ["id"]},
                {"properties": {"by": {"const": "name"}}},
            ],
            "allOf": [{"$ref": "#/$defs/base"}, {"$ref": "#"}],
            "$defs": {"base": {"properties": {"table": {"type": "string"}}, "required": ["table"]}},
        });
        let mut accepted = for_providers(&schema);
        accepted.as_object_mut().unwrap().shift_remove("$defs");
        let by = json!({"anyOf": [{"const": "id"}, {"const": "name"}]});
        let properties = json!({"by": by, "id": {"type": "integer"}, "table": {"type": "string"}});
        assert_eq!(accepted, json!({"type": "object", "properties": properties, "required": ["table"]}));
    }
}
