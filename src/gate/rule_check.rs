//! Finds a rule's conditions on arguments that none of its tools has. Such a rule matches nothing.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    config::{Cluster, RuleMatcher, WORKSPACE, is_glob, suggest},
    mcp::McpHost,
    workspace::tool_schemas,
};

/// An error with a hint, if the rule has a condition that none of its tools could meet.
///
/// It says nothing unless the tools of every server that the rule may name are known. The bundled server's always are.
pub fn unknown_argument(matcher: &RuleMatcher, cluster: &Cluster, host: Option<&McpHost>) -> Option<String> {
    let rule = &matcher.rule;
    let prefix = rule.tool.split_once("__").map(|(server, _)| server);
    // A pattern such as `*` also covers built-in tools and skills, whose arguments vary.
    if prefix.is_none() && is_glob(&rule.tool) {
        return None;
    }
    let named = cluster.server_names().find(|server| prefix == Some(server));
    let mut tools = Vec::new();
    for server in cluster.server_names().filter(|server| named.is_none_or(|named| named == *server)) {
        if server == WORKSPACE {
            tools.extend(tool_schemas());
        } else {
            tools.extend(host?.known_tools(server)?.iter().map(|tool| (tool.spec.name.clone(), tool.schema.clone())));
        }
    }
    tools.retain(|(tool, _)| matcher.applies_to_tool(tool));
    // A move has no `path` of its own, but a rule about `path` sees both of its ends.
    let has = |name: &str| {
        tools.iter().any(|(tool, schema)| (tool == "workspace__move_file" && name == "path") || may_have(schema, name))
    };
    let missing = rule.args.keys().find(|name| !tools.is_empty() && !has(name))?;
    let known =
        tools.iter().filter_map(|(_, schema)| schema["properties"].as_object()).flat_map(|fields| fields.keys());
    let hint = suggest(missing, known.collect::<BTreeSet<_>>());
    Some(format!("the rule `{rule}` never applies, because `{}` has no argument `{missing}`; {hint}", rule.tool))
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
