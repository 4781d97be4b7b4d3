//! Finds a flow's cycles, and its references to nodes that are not there or may not have run.

use std::collections::BTreeSet;

use petgraph::graph::DiGraph;
use serde_json::Value;

use super::{Flow, FlowNodes, NodeAction};
use crate::config::{suggest, template};

/// Takes the keys that lead to an error, its cause and a hint.
pub type ReportError<'a> = dyn FnMut(&[&str], &str, &str) + 'a;

/// What a template can read at one place.
#[derive(Clone, Default)]
struct TemplateScope<'a> {
    /// Each graph around the place, outermost first, and the node of it that the place is in.
    graphs: Vec<(&'a FlowNodes, Option<&'a str>)>,
    variables: Vec<&'static str>,
}

pub fn check(flow: &Flow, report: &mut ReportError) {
    let top = TemplateScope { graphs: Vec::new(), variables: vec!["input", "nodes"] };
    check_graph(&flow.nodes, &["nodes"], &top, report);
    if let Some(result) = &flow.result {
        top.in_graph(&flow.nodes, None).check(result, &["result"], report);
    }
}

fn check_graph<'a>(nodes: &'a FlowNodes, keys: &[&str], outer: &TemplateScope<'a>, report: &mut ReportError) {
    check_needs(nodes, keys, report);
    let expression = |text: &String| Value::from(format!("{{{{ {text} }}}}"));
    for (name, node) in nodes {
        let (keys, scope) = ([keys, &[name]].concat(), outer.in_graph(nodes, Some(name)));
        for text in node.when.iter().chain(&node.for_each) {
            scope.check(&expression(text), &keys, report);
        }
        let scope = scope.with_variables(if node.for_each.is_some() { &["item", "index"] } else { &[] });
        if let Some(call) = &node.compensate {
            scope.with_variables(&["arguments", "result"]).check(&call.arguments, &keys, report);
        }
        match &node.action {
            NodeAction::Call(call) => scope.check(&call.arguments, &keys, report),
            NodeAction::Repeat { nodes, until, .. } => {
                let scope = scope.with_variables(&["round", "previous"]);
                check_graph(nodes, &[&keys[..], &["repeat", "nodes"]].concat(), &scope, report);
                let until_keys = [&keys[..], &["repeat", "until"]].concat();
                scope.in_graph(nodes, None).check(&expression(until), &until_keys, report);
            }
        }
    }
}

pub fn check_needs(nodes: &FlowNodes, keys: &[&str], report: &mut ReportError) {
    if nodes.is_empty() {
        report(keys, "there are no nodes", "add one, with a `tool` or an `agent`");
    }
    let mut edges = Vec::new();
    for (index, (name, node)) in nodes.iter().enumerate() {
        if name.is_empty() || name.contains(['[', '#', '/']) {
            let cause = format!("`{name}` cannot be a node's name");
            report(&[keys, &[name]].concat(), &cause, "leave out `[`, `#` and `/`");
        }
        for need in &node.needs {
            if let Some(needed) = nodes.get_index_of(need) {
                edges.push((index, needed));
            } else {
                let cause = format!("there is no node `{need}`");
                report(&[keys, &[name, "needs", need]].concat(), &cause, &suggest(need, nodes.keys()));
            }
        }
    }
    let graph = DiGraph::<(), (), usize>::from_edges(edges);
    let all_names: Vec<&str> = nodes.keys().map(String::as_str).collect();
    for group in petgraph::algo::kosaraju_scc(&graph) {
        if group.len() > 1 || graph.contains_edge(group[0], group[0]) {
            let names: Vec<&str> = group.iter().map(|node| all_names[node.index()]).collect();
            let cause = format!("these nodes need each other in a cycle: {}", names.join(", "));
            report(&[keys, &[names[0], "needs"]].concat(), &cause, "remove one of those `needs`");
        }
    }
}

impl<'a> TemplateScope<'a> {
    fn in_graph(&self, nodes: &'a FlowNodes, node: Option<&'a str>) -> Self {
        Self { graphs: [&self.graphs[..], &[(nodes, node)]].concat(), variables: self.variables.clone() }
    }

    fn with_variables(&self, variables: &[&'static str]) -> Self {
        Self { graphs: self.graphs.clone(), variables: [&self.variables[..], variables].concat() }
    }

    fn check(&self, value: &Value, keys: &[&str], report: &mut ReportError) {
        let variables = match template::variables(value) {
            Ok(variables) => variables,
            Err(error) => return report(keys, &error, "templates are Jinja: `{{ nodes.NAME.text }}`"),
        };
        for variable in variables {
            let mut path = variable.split('.');
            let root = path.next().unwrap_or_default();
            if root == "nodes"
                && let Some(other) = path.next()
            {
                match self.graphs.iter().rev().find(|(nodes, _)| nodes.contains_key(other)) {
                    Some((nodes, Some(own))) if !depends_on(nodes, own, other) => {
                        let cause = format!("a template reads `{other}`, which may not have run yet");
                        report(keys, &cause, &format!("add `{other}` to `needs` of `{own}`"));
                    }
                    Some(_) => {}
                    None => {
                        let hint = suggest(other, self.graphs.iter().flat_map(|(nodes, _)| nodes.keys()));
                        report(keys, &format!("a template reads `{other}`, which is not a node"), &hint);
                    }
                }
            } else if !self.variables.contains(&root) {
                let hint = format!("here it can read: {}", self.variables.join(", "));
                report(keys, &format!("a template reads `{root}`"), &hint);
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
