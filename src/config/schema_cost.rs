//! Tells whether a value can safely be checked against a JSON Schema in this process.
//!
//! With references, a small schema can make a validator recurse very deeply, or visit a value billions of times.
//! This walks every branch that a validator might take, and gives up after a number of steps that follows the value's size.

use serde_json::Value;

const BASE_STEPS: usize = 20_000;
const STEPS_PER_VALUE: usize = 50;
const MAX_DEPTH: usize = 100;

pub fn is_cheap_to_check(schema: &Value, value: &Value) -> bool {
    Walk { root: schema, steps_left: BASE_STEPS + STEPS_PER_VALUE * size(value) }.visit(schema, value, 0).is_some()
}

fn size(value: &Value) -> usize {
    1 + members(value).map(size).sum::<usize>()
}

/// The items of a list, or the values of an object.
fn members(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|fields| fields.values()))
}

struct Walk<'a> {
    root: &'a Value,
    steps_left: usize,
}

impl Walk<'_> {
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
