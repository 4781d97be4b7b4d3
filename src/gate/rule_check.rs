//! Finds a rule's conditions on arguments that none of its tools has. Such a rule matches nothing.

use serde_json::Value;

use crate::{
    config::{Matcher, suggest},
    mcp::ToolDef,
};

/// The error and a hint, if the rule names some of `tools` and has a condition that none of them could meet.
pub fn unknown_argument(matcher: &Matcher, tools: &[(&str, &Value)]) -> Option<String> {
    let named: Vec<&(&str, &Value)> = tools.iter().filter(|(tool, _)| matcher.applies_to_tool(tool)).collect();
    if named.is_empty() {
        return None;
    }
    // A move has no `path` of its own, but a rule about `path` sees both of its ends.
    let has = |(tool, schema): &&(&str, &Value), name: &str| {
        (*tool == "workspace__move_file" && name == "path") || may_have(schema, name)
    };
    let missing = matcher.rule.args.keys().find(|name| !named.iter().any(|tool| has(tool, name)))?;
    let known =
        named.iter().filter_map(|(_, schema)| schema["properties"].as_object()).flat_map(|fields| fields.keys());
    let rule = &matcher.rule;
    Some(format!(
        "the rule `{rule}` never applies, because `{}` has no argument `{missing}`; {}",
        rule.tool,
        suggest(missing, known)
    ))
}

/// Each tool's name and schema, as [`unknown_argument`] takes them.
pub fn schemas_of<'a>(tools: impl IntoIterator<Item = &'a std::sync::Arc<ToolDef>>) -> Vec<(&'a str, &'a Value)> {
    tools.into_iter().map(|tool| (tool.spec.name.as_str(), &tool.schema)).collect()
}

/// `name` may reach into an object, as in `a.b`. A schema that leaves its fields open may have any.
fn may_have(schema: &Value, name: &str) -> bool {
    let Some(fields) = schema["properties"].as_object() else {
        return schema["type"].as_str().is_none_or(|kind| kind == "object");
    };
    let is_open = schema.get("additionalProperties").is_some_and(|more| *more != false)
        || ["patternProperties", "anyOf", "oneOf", "allOf"].iter().any(|key| schema.get(key).is_some());
    let nested = name.split_once('.').and_then(|(first, rest)| Some((fields.get(first)?, rest)));
    is_open || fields.contains_key(name) || nested.is_some_and(|(field, rest)| may_have(field, rest))
}
