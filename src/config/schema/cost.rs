//! Tells whether a value can safely be checked against a JSON Schema in this process.
//!
//! With references, a small schema can make a validator recurse very deeply, or visit a value billions of times.
//! This walks every branch that a validator might take, and gives up after a number of steps that follows the value's size.

use serde_json::Value;

const BASE_STEPS: usize = 20_000;
const STEPS_PER_VALUE: usize = 50;
/// What one match of a pattern that can backtrack counts for.
const BACKTRACKING_STEPS: usize = 5000;
const MAX_DEPTH: usize = 100;

pub fn is_cheap_to_check(schema: &Value, value: &Value) -> bool {
    SchemaWalk { root: schema, steps_left: BASE_STEPS + STEPS_PER_VALUE * size(value) }
        .visit(schema, value, 0)
        .is_some()
}

/// Only lookarounds and back-references take a pattern off the engine that runs in linear time.
fn can_backtrack(pattern: &str) -> bool {
    let has_back_reference =
        pattern.split('\\').skip(1).any(|rest| rest.starts_with(|next| matches!(next, '1'..='9' | 'k')));
    has_back_reference || ["(?=", "(?!", "(?<=", "(?<!"].iter().any(|lookaround| pattern.contains(lookaround))
}

fn size(value: &Value) -> usize {
    1 + members(value).map(size).sum::<usize>()
}

/// The items of a list, or the values of an object.
fn members(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|fields| fields.values()))
}

struct SchemaWalk<'a> {
    root: &'a Value,
    steps_left: usize,
}

impl SchemaWalk<'_> {
    /// `None` past a limit, and for a kind of reference that this does not follow.
    fn visit(&mut self, schema: &Value, value: &Value, depth: usize) -> Option<()> {
        self.steps_left = self.steps_left.checked_sub(1)?;
        if depth > MAX_DEPTH {
            return None;
        }
        let next = depth + 1;
        if let Value::Array(schemas) = schema {
            return schemas.iter().try_for_each(|schema| self.visit(schema, value, next));
        }
        let Value::Object(keywords) = schema else { return Some(()) };
        for (keyword, inner) in keywords {
            match keyword.as_str() {
                "$ref" => self.visit(self.root.pointer(inner.as_str()?.strip_prefix('#')?)?, value, next)?,
                // An inner id changes what the references below it mean.
                "$id" | "id" if depth > 0 => return None,
                "$dynamicRef" | "$recursiveRef" => return None,
                "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else" | "propertyNames" => {
                    self.visit(inner, value, next)?;
                }
                "dependentSchemas" | "dependencies" => {
                    members(inner).try_for_each(|schema| self.visit(schema, value, next))?;
                }
                "pattern" if value.is_string() && inner.as_str().is_some_and(can_backtrack) => {
                    self.steps_left = self.steps_left.checked_sub(BACKTRACKING_STEPS)?;
                }
                "properties" => {
                    for (name, field) in value.as_object().into_iter().flatten() {
                        self.visit(&inner[name], field, next)?;
                    }
                }
                "patternProperties" => {
                    for schema in members(inner) {
                        members(value).try_for_each(|member| self.visit(schema, member, next))?;
                    }
                }
                "items" | "prefixItems" | "additionalItems" | "contains" | "additionalProperties" => {
                    members(value).try_for_each(|member| self.visit(inner, member, next))?;
                }
                // These make a validator go through the other keywords again, at every level.
                "unevaluatedItems" | "unevaluatedProperties" => return None,
                _ => {}
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_long_list_is_cheap_unless_each_item_can_backtrack() {
        let schema = |pattern| json!({"items": {"$ref": "#/$defs/a"}, "$defs": {"a": {"pattern": pattern}}});
        let list = json!(vec!["a"; 100_000]);
        assert!(is_cheap_to_check(&schema("^(a+)+$"), &list));
        assert!(!is_cheap_to_check(&schema(r"^(a+)+\1$"), &list));
    }
}
