//! Routers and agendas. Each is a flow that Flightdeck writes, so neither needs anything of its own in the engine.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Flow, FlowCall, FlowNode, FlowNodes, check};
use crate::config::{CompiledSchema, YamlSource, template::bare_expression};

const WHOLE_TASK: &str = "{{ input ~ '' }}";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RouterConfig {
    /// Gives the task to all of these agents.
    Broadcast(Vec<String>),
    /// Gives the task to whichever of these agents has the most spare capacity.
    Spare(Vec<String>),
    /// Gives the task to the agent of the first rule that holds.
    Rules(Vec<RouteRule>),
    /// Takes a list of items as its task, and gives each to one of these agents as it becomes free.
    Agenda(Vec<String>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RouteRule {
    /// An expression over `input`. The last rule has none.
    when: Option<String>,
    /// The agent that gets the task.
    to: String,
}

#[derive(Deserialize)]
struct Agenda {
    items: Vec<AgendaItem>,
}

#[derive(Deserialize)]
struct AgendaItem {
    id: String,
    #[serde(default)]
    needs: Vec<String>,
    #[serde(default)]
    priority: i32,
}

impl RouterConfig {
    pub fn members(&self) -> Vec<String> {
        match self {
            Self::Broadcast(members) | Self::Spare(members) | Self::Agenda(members) => members.clone(),
            Self::Rules(rules) => rules.iter().map(|rule| rule.to.clone()).unique().collect(),
        }
    }

    pub fn input_schema(&self) -> Option<CompiledSchema> {
        if !matches!(self, Self::Agenda(_)) {
            return None;
        }
        let (text, texts) = (json!({"type": "string"}), json!({"type": "array", "items": {"type": "string"}}));
        let fields =
            json!({"id": text, "description": text, "needs": texts, "priority": {"type": "integer"}, "keys": texts});
        let item = json!({"type": "object", "properties": fields, "required": ["id", "description"], "additionalProperties": false});
        let schema =
            json!({"type": "object", "properties": {"items": {"type": "array", "items": item}}, "required": ["items"]});
        schema.try_into().ok()
    }

    pub(in crate::config) fn flow(&self, agent: &str, source: &YamlSource) -> Flow {
        let mut report = |_: &[&str], cause: &str, hint: &str| source.report(&["agents", agent, "route"], cause, hint);
        let one = |call: FlowCall| Flow { nodes: [("route".into(), call.into())].into(), ..Flow::default() };
        if self.members().is_empty() {
            report(&[], "the route names no agent", "list the agents that it leads to");
            return Flow::default();
        }
        let flow = match self {
            Self::Agenda(members) => return Flow { agenda_agents: members.clone(), ..Flow::default() },
            Self::Spare(members) => one(FlowCall::claim(members, WHOLE_TASK)),
            Self::Broadcast(members) => {
                let node = |member: &String| (member.clone(), FlowCall::task(member, WHOLE_TASK).into());
                with_each_result(members.iter().map(node).collect())
            }
            Self::Rules(rules) => {
                if rules.iter().position(|rule| rule.when.is_none()) != Some(rules.len() - 1) {
                    let cause = "the last rule, and only the last, must have no `when`";
                    report(&[], cause, "it takes what no other rule does");
                }
                let branch = |rule: &RouteRule| match &rule.when {
                    Some(when) => format!("{} if ({}) else ", json!(rule.to), bare_expression(when)),
                    None => json!(rule.to).to_string(),
                };
                one(FlowCall::task(&format!("{{{{ {} }}}}", rules.iter().map(branch).collect::<String>()), WHOLE_TASK))
            }
        };
        check::check(&flow, &mut report);
        flow
    }
}

impl Flow {
    /// The flow of one agenda task. Its templates only point into the input, so the items' text stays data.
    pub fn for_agenda(&self, input: &str) -> Result<Self, String> {
        let Agenda { items } =
            serde_json::from_str(input).map_err(|error| format!("the agenda cannot be read: {error}"))?;
        let mut nodes = FlowNodes::new();
        for (index, AgendaItem { id, needs, priority }) in items.into_iter().enumerate() {
            let item = format!("input['items'][{index}]");
            let earlier = format!(
                "{{% for need in {item}.needs | default([]) %}}\n\n\nThe result of {{{{ need }}}}:\n{{{{ nodes[need].text }}}}{{% endfor %}}"
            );
            let mut call = FlowCall::claim(&self.agenda_agents, &format!("{{{{ {item}.description }}}}{earlier}"));
            call.arguments["priority"] = priority.into();
            call.arguments["keys"] = format!("{{{{ {item}['keys'] | default([]) }}}}").into();
            if nodes.insert(id.clone(), FlowNode { needs, ..call.into() }).is_some() {
                return Err(format!("two items of the agenda have the id `{id}`"));
            }
        }
        let mut errors = Vec::new();
        check::check_needs(&nodes, &[], &mut |_, cause, hint| errors.push(format!("{cause}; {hint}")));
        match errors.first() {
            Some(error) => Err(format!("in the agenda, {error}")),
            None => Ok(with_each_result(nodes)),
        }
    }
}

fn with_each_result(nodes: FlowNodes) -> Flow {
    let result = Value::from("{% for name in nodes %}## {{ name }}\n{{ nodes[name].text }}\n\n{% endfor %}");
    Flow { nodes, result: Some(result), keep_going: true, ..Flow::default() }
}
