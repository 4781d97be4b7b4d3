//! Converts arguments that differ from their schema only in form, such as `"2"` for the number 2.
//!
//! A value of a type that the schema allows is never converted, nor is one that could be read in two ways.

use serde_json::Value;

use crate::protocol::json;

/// How many references and branches are followed for one value. This ends a cycle.
const MAX_BRANCHES: usize = 64;
/// Past this, a float does not hold every integer.
const MAX_EXACT_FLOAT: f64 = 9_007_199_254_740_991.0;
const MAX_DEPTH: usize = 16;

pub fn convert_arguments(arguments: &mut Value, schema: &Value) {
    convert(arguments, schema, schema, MAX_DEPTH);
}

fn convert(value: &mut Value, schema: &Value, root: &Value, depth: usize) {
    let Some(choices) = alternatives(schema, root).filter(|_| depth > 0) else { return };
    if !choices.iter().any(|choice| allows(choice, value)) {
        match other_form(value) {
            Some(other) if choices.iter().any(|choice| allows(choice, &other)) => *value = other,
            _ => return,
        }
    }
    let fitting: Vec<&Value> = choices.into_iter().filter(|choice| allows(choice, value)).collect();
    let [schema] = fitting[..] else { return };
    match value {
        Value::Object(fields) => {
            let is_required =
                |name: &str| schema["required"].as_array().is_some_and(|all| all.iter().any(|it| it == name));
            // Some models send `null` for each parameter that they mean to leave out.
            fields.retain(|name, field| {
                !field.is_null() || is_required(name) || !refuses_null(&schema["properties"][name], root)
            });
            for (name, field) in fields {
                convert(field, &schema["properties"][name], root, depth - 1);
            }
        }
        Value::Array(items) if schema.get("prefixItems").is_none() => {
            for item in items {
                convert(item, &schema["items"], root, depth - 1);
            }
        }
        Value::String(text) => {
            let names = schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let same: Vec<&str> = names.filter(|name| name.eq_ignore_ascii_case(text)).collect();
            if let [name] = same[..] {
                *text = name.into();
            }
        }
        _ => {}
    }
}

/// The typed schemas of which a value must fit one. `None` if some branch has no type, and so may allow anything.
fn alternatives<'a>(schema: &'a Value, root: &'a Value) -> Option<Vec<&'a Value>> {
    let (mut typed, mut open) = (Vec::new(), vec![schema]);
    for _ in 0..MAX_BRANCHES {
        let Some(schema) = open.pop() else { return Some(typed) };
        if schema.get("type").is_some() {
            typed.push(schema);
        } else if let Some(reference) = schema["$ref"].as_str() {
            open.push(root.pointer(reference.strip_prefix('#')?)?);
        } else if let Some([only]) = schema["allOf"].as_array().map(Vec::as_slice) {
            open.push(only);
        } else {
            open.extend(schema["anyOf"].as_array().or(schema["oneOf"].as_array())?);
        }
    }
    None
}

fn refuses_null(schema: &Value, root: &Value) -> bool {
    alternatives(schema, root).is_some_and(|choices| !choices.iter().any(|choice| allows(choice, &Value::Null)))
}

/// Whether the value has one of the schema's types.
fn allows(schema: &Value, value: &Value) -> bool {
    let has_type = |name: &Value| match name.as_str() {
        Some("null") => value.is_null(),
        Some("boolean") => value.is_boolean(),
        Some("integer") => value.is_i64() || value.is_u64(),
        Some("number") => value.is_number(),
        Some("string") => value.is_string(),
        Some("array") => value.is_array(),
        Some("object") => value.is_object(),
        _ => true,
    };
    match &schema["type"] {
        Value::Array(names) => names.iter().any(has_type),
        name => has_type(name),
    }
}

/// The one other way to read a value, if it has one. A fraction has no one spelling as text: 1.10 is also 1.1.
fn other_form(value: &Value) -> Option<Value> {
    match value {
        Value::String(text) if text.trim().eq_ignore_ascii_case("true") => Some(true.into()),
        Value::String(text) if text.trim().eq_ignore_ascii_case("false") => Some(false.into()),
        Value::String(text) => json::parse_exact::<Value>(text).ok().map(|inner| whole_number(&inner).unwrap_or(inner)),
        Value::Number(number) if number.is_f64() => whole_number(value),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string().into()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

/// The integer that a float such as 2.0 stands for.
fn whole_number(value: &Value) -> Option<Value> {
    let float = value.as_f64()?;
    (value.is_f64() && float.fract() == 0.0 && float.abs() <= MAX_EXACT_FLOAT).then(|| (float as i64).into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn converted(property: Value, value: Value) -> Value {
        let definitions = json!({"count": {"type": "integer"}, "cycle": {"$ref": "#/$defs/cycle"}});
        let schema = json!({"type": "object", "properties": {"x": property}, "$defs": definitions});
        let mut arguments = json!({"x": value});
        convert_arguments(&mut arguments, &schema);
        arguments
    }

    fn of(kind: &str) -> Value {
        json!({"type": kind})
    }

    #[test]
    fn a_value_with_one_reading_is_converted() {
        let rows = json!({"type": "array", "items": {"type": "object", "properties": {"n": of("integer")}}});
        for (schema, sent, meant) in [
            (of("integer"), json!(" 2"), json!(2)),
            (of("integer"), json!(2.0), json!(2)),
            (of("number"), json!("-2.5"), json!(-2.5)),
            (of("boolean"), json!("False"), json!(false)),
            (of("string"), json!(8080), json!("8080")),
            (rows, json!(r#"[{"n": "1"}]"#), json!([{"n": 1}])),
            (json!({"anyOf": [{"$ref": "#/$defs/count"}, of("null")]}), json!("7"), json!(7)),
            (json!({"type": "string", "enum": ["done"]}), json!("Done"), json!("done")),
        ] {
            assert_eq!(converted(schema, sent), json!({"x": meant}));
        }
        assert_eq!(converted(of("integer"), Value::Null), json!({}));
    }

    #[test]
    fn any_other_value_is_left_as_it_is() {
        for (schema, sent) in [
            (json!({"type": ["string", "integer"]}), json!("2")),
            (json!({"anyOf": [of("integer"), {}]}), json!("2")),
            (json!({"$ref": "#/$defs/cycle"}), json!("2")),
            (json!({"type": ["integer", "null"]}), Value::Null),
            (json!({"type": "string", "enum": ["ab", "AB"]}), json!("Ab")),
            (of("string"), json!("[1]")),
            (of("string"), json!(1.10)),
            (of("string"), json!({"a": 1})),
            (of("integer"), json!("2.5")),
            (of("integer"), json!("010")),
            (of("number"), json!("12345678901234567890123")),
            (of("boolean"), json!(1)),
            (of("array"), json!("a, b")),
        ] {
            assert_eq!(converted(schema, sent.clone()), json!({"x": sent}));
        }
    }
}
