//! Finds a flow's cycles, and its references to nodes that are not there or may not have run.

use std::collections::BTreeSet;

use petgraph::graph::{DiGraph, NodeIndex};
use serde_json::Value;

use super::{Flow, FlowNodes, NodeAction};
use crate::config::{suggest, template};

/// Takes the keys that lead to a fault, its cause and a hint.
pub type ReportError<'a> = dyn FnMut(&[&str], String, String) + 'a;

/// What a template can read at one place.
#[derive(Clone, Default)]
struct TemplateScope<'a> {
    /// Each graph around the place, outermost first, and the node of it that the place is in.
    graphs: Vec<(&'a FlowNodes, Option<&'a str>)>,
    variables: Vec<&'static str>,
}

pub fn check(flow: &Flow, blame: &mut ReportError) {
    let top = TemplateScope { graphs: Vec::new(), variables: vec!["input", "nodes"] };
    check_graph(&flow.nodes, &["nodes"], &top, blame);
    flow.result.iter().for_each(|result| top.in_graph(&flow.nodes, None).check(result, &["result"], blame));
}

fn check_graph<'a>(nodes: &'a FlowNodes, keys: &[&str], outer: &TemplateScope<'a>, blame: &mut ReportError) {
    check_needs(nodes, keys, blame);
    let expression = |text: &String| Value::from(format!("{{{{ {text} }}}}"));
    for (name, node) in nodes {
        let (keys, sight) = ([keys, &[name]].concat(), outer.in_graph(nodes, Some(name)));
        node.when.iter().chain(&node.for_each).for_each(|text| sight.check(&expression(text), &keys, blame));
        let sight = sight.with_variables(if node.for_each.is_some() { &["item", "index"] } else { &[] });
        node.compensate
            .iter()
            .for_each(|call| sight.with_variables(&["arguments", "result"]).check(&call.arguments, &keys, blame));
        match &node.action {
            NodeAction::Call(call) => sight.check(&call.arguments, &keys, blame),
            NodeAction::Repeat { nodes, until, .. } => {
                let sight = sight.with_variables(&["round", "previous"]);
                check_graph(nodes, &[&keys[..], &["repeat", "nodes"]].concat(), &sight, blame);
                sight.in_graph(nodes, None).check(
                    &expression(until),
                    &[&keys[..], &["repeat", "until"]].concat(),
                    blame,
                );
            }
        }
    }
}

pub fn check_needs(nodes: &FlowNodes, keys: &[&str], blame: &mut ReportError) {
    if nodes.is_empty() {
        blame(keys, "there are no nodes".into(), "add one, with a `tool` or an `agent`".into());
    }
    let mut graph = DiGraph::<&str, ()>::new();
    nodes.keys().for_each(|name| _ = graph.add_node(name));
    for (index, (name, node)) in nodes.iter().enumerate() {
        if name.is_empty() || name.contains(['[', '#', '/']) {
            blame(
                &[keys, &[name]].concat(),
                format!("`{name}` cannot be a node's name"),
                "leave out `[`, `#` and `/`".into(),
            );
        }
        for need in &node.needs {
            match nodes.get_index_of(need) {
                Some(needed) => _ = graph.add_edge(NodeIndex::new(index), NodeIndex::new(needed), ()),
                None => blame(
                    &[keys, &[name, "needs", need]].concat(),
                    format!("there is no node `{need}`"),
                    suggest(need, nodes.keys()),
                ),
            }
        }
    }
    for group in petgraph::algo::kosaraju_scc(&graph)
        .iter()
        .filter(|group| group.len() > 1 || graph.contains_edge(group[0], group[0]))
    {
        let names: Vec<&str> = group.iter().map(|node| graph[*node]).collect();
        let cause = format!("these nodes need each other in a cycle: {}", names.join(", "));
        blame(&[keys, &[names[0], "needs"]].concat(), cause, "remove one of those `needs`".into());
    }
}

impl<'a> TemplateScope<'a> {
    fn in_graph(&self, nodes: &'a FlowNodes, node: Option<&'a str>) -> Self {
        Self { graphs: [&self.graphs[..], &[(nodes, node)]].concat(), variables: self.variables.clone() }
    }

    fn with_variables(&self, variables: &[&'static str]) -> Self {
        Self { graphs: self.graphs.clone(), variables: [&self.variables[..], variables].concat() }
    }

    fn check(&self, value: &Value, keys: &[&str], blame: &mut ReportError) {
        let variables = match template::variables(value) {
            Ok(variables) => variables,
            Err(error) => return blame(keys, error, "templates are Jinja: `{{ nodes.NAME.text }}`".into()),
        };
        for variable in variables {
            let mut path = variable.split('.');
            match (path.next().unwrap_or_default(), path.next()) {
                ("nodes", Some(other)) => match self.graphs.iter().rev().find(|(nodes, _)| nodes.contains_key(other)) {
                    Some((nodes, Some(own))) if !depends_on(nodes, own, other) => {
                        blame(
                            keys,
                            format!("a template reads `{other}`, which may not have run yet"),
                            format!("add `{other}` to `needs` of `{own}`"),
                        );
                    }
                    Some(_) => {}
                    None => {
                        let known = self.graphs.iter().flat_map(|(nodes, _)| nodes.keys());
                        blame(keys, format!("a template reads `{other}`, which is not a node"), suggest(other, known));
                    }
                },
                (known, _) if self.variables.contains(&known) => {}
                (unknown, _) => blame(
                    keys,
                    format!("a template reads `{unknown}`"),
                    format!("here it can read: {}", self.variables.join(", ")),
                ),
            }
        }
    }
}

fn depends_on(nodes: &FlowNodes, name: &str, other: &str) -> bool {
    let (mut seen, mut next) = (BTreeSet::new(), vec![name]);
    while let Some(node) = next.pop() {
        let needs = nodes.get(node).map_or(&[][..], |node| &node.needs);
        if needs.iter().any(|need| need == other) {
            return true;
        }
        next.extend(needs.iter().map(String::as_str).filter(|need| seen.insert(*need)));
    }
    false
}
