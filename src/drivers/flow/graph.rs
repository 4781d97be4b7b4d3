//! One run of a flow's graph: which calls to make next, given the results so far. It does no I/O.
//!
//! A call is named for its node, as `name`, `name[3]` for an item, or `loop#2/name` in a round.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::Arc,
};

use minijinja::{Value as Context, context, value::Serde};
use serde_json::Value;

use super::result_context;
use crate::{
    config::{Flow, FlowCall, FlowNode, Nodes, Work, evaluate, render},
    protocol::{CallId, Text, driver::*, gist},
};

const MOST_ITEMS: usize = 10_000;

/// A node of a graph, by their indexes.
type Place = (usize, usize);

pub struct FlowRun<'a> {
    flow: &'a Flow,
    input: Context,
    /// The flow's own graph, then one for each round of a repeat.
    graphs: Vec<Graph<'a>>,
    ready: VecDeque<Place>,
    unsent: Vec<Node>,
    under_way: HashMap<Text, Attempt>,
    /// For the calls that succeeded, by id.
    compensations: BTreeMap<CallId, Result<Node, String>>,
    failures: Vec<String>,
}

struct Graph<'a> {
    nodes: &'a Nodes,
    prefix: String,
    progress: Vec<Progress>,
    unended: usize,
    /// What its templates see as `nodes`: its own results over those of the graphs around it.
    results: Arc<BTreeMap<String, Context>>,
    round: Option<Round>,
}

struct Round {
    of: Place,
    number: u32,
    previous: Context,
    /// The calls that every node of the round comes after.
    after: BTreeSet<Text>,
}

#[derive(Default)]
struct Progress {
    unmet: usize,
    needed_by: Vec<usize>,
    /// One for each call of the node.
    results: Vec<Option<NodeResult>>,
    unanswered: usize,
    /// The names, without an item's index, of the calls that its result rests on. A fork goes by them.
    sources: BTreeSet<Text>,
}

struct Attempt {
    place: Place,
    index: usize,
    item: Context,
    call: Node,
    retries_left: u32,
}

impl<'a> FlowRun<'a> {
    pub fn start(flow: &'a Flow, input: Context) -> Self {
        let (graphs, unsent, failures) = Default::default();
        let mut run = Self {
            flow,
            input,
            graphs,
            ready: VecDeque::new(),
            unsent,
            under_way: HashMap::new(),
            compensations: BTreeMap::new(),
            failures,
        };
        run.open(&flow.nodes, None);
        run
    }

    /// `None` once nothing is under way and nothing more will start.
    pub fn next_calls(&mut self) -> Option<Vec<Node>> {
        while let Some(place) = self.ready.pop_front() {
            if (self.failures.is_empty() || self.flow.keep_going)
                && let Err(error) = self.begin(place)
            {
                self.failures.push(format!("a template of node `{}` failed: {error}", self.name(place)));
            }
        }
        (!self.under_way.is_empty()).then(|| std::mem::take(&mut self.unsent))
    }

    pub fn record(&mut self, result: &NodeResult) {
        let Some(mut attempt) = self.under_way.remove(&result.name) else { return };
        if !result.ok && !result.refused && attempt.retries_left > 0 {
            attempt.retries_left -= 1;
            return self.send(attempt);
        }
        let (place, node) = (attempt.place, self.node(attempt.place));
        if let Some(compensate) = node.compensate.as_ref().filter(|_| result.ok) {
            let first = context! { arguments => Serde(&attempt.call.arguments), result => context_of(result) };
            let context = minijinja::value::merge_maps([self.context(place.0, &attempt.item, attempt.index), first]);
            let undo = call_of(compensate, format!("{} (undo)", result.name), &context)
                .map(|call| Node { undoes: Some(result.call), ..call });
            self.compensations.insert(result.call, undo.map_err(|error| format!("{}: {error}", result.name)));
        }
        let progress = &mut self.graphs[place.0].progress[place.1];
        progress.results[attempt.index] = Some(result.clone());
        progress.unanswered -= 1;
        if progress.unanswered == 0 {
            self.gather(place);
        }
    }

    pub fn outcome(&self) -> Result<String, String> {
        match (self.failures.as_slice(), &self.flow.result) {
            ([], Some(template)) => match render(template, &self.context(0, &Context::UNDEFINED, 0)) {
                Ok(Value::String(text)) => Ok(text),
                Ok(data) => Ok(data.to_string()),
                Err(error) => Err(format!("the flow's `result` failed: {error}")),
            },
            ([], None) => Ok(self.last_result(0).get_attr("text").unwrap_or_default().to_string()),
            (failures, _) => Err(failures.join("\n")),
        }
    }

    /// Newest first.
    pub fn compensations(self) -> Vec<Result<Node, String>> {
        self.compensations.into_values().rev().collect()
    }

    fn open(&mut self, nodes: &'a Nodes, round: Option<Round>) {
        let mut progress =
            Vec::from_iter(nodes.values().map(|node| Progress { unmet: node.needs.len(), ..Progress::default() }));
        for (index, node) in nodes.values().enumerate() {
            node.needs
                .iter()
                .filter_map(|need| nodes.get_index_of(need))
                .for_each(|need| progress[need].needed_by.push(index));
        }
        self.ready.extend(
            (0..nodes.len()).filter(|index| progress[*index].unmet == 0).map(|index| (self.graphs.len(), index)),
        );
        let around = round.as_ref().map(|round| {
            (format!("{}#{}/", self.name(round.of), round.number), self.graphs[round.of.0].results.clone())
        });
        let (prefix, results) = around.unwrap_or_default();
        self.graphs.push(Graph { nodes, prefix, progress, unended: nodes.len(), results, round });
    }

    fn begin(&mut self, place: Place) -> Result<(), String> {
        let (node, graph, context) =
            (self.node(place), &self.graphs[place.0], self.context(place.0, &Context::UNDEFINED, 0));
        let needed = node
            .needs
            .iter()
            .filter_map(|need| graph.nodes.get_index_of(need))
            .flat_map(|need| &graph.progress[need].sources);
        let after: BTreeSet<Text> = needed.chain(graph.round.iter().flat_map(|round| &round.after)).cloned().collect();
        let holds =
            node.when.as_ref().map_or(Ok(true), |when| evaluate(when, &context).map(|value| value.is_true()))?;
        let items = node.for_each.as_ref().filter(|_| holds).map(|list| items_of(list, &context)).transpose()?;
        drop(context);
        self.graphs[place.0].progress[place.1].sources.clone_from(&after);
        match &node.work {
            _ if !holds => self.end(place, context! { ok => false, skipped => true, text => "" }, None),
            Work::Repeat { nodes, .. } => {
                self.open(nodes, Some(Round { of: place, number: 1, previous: Context::UNDEFINED, after }))
            }
            Work::Call(call) => {
                let stem = self.name(place);
                let attempt = |(index, item): (usize, Context)| {
                    let name = if node.for_each.is_some() { format!("{stem}[{index}]") } else { stem.clone() };
                    let call = Node {
                        needs: after.iter().cloned().collect(),
                        ..call_of(call, name, &self.context(place.0, &item, index))?
                    };
                    Ok(Attempt { place, index, item, call, retries_left: node.retry })
                };
                let attempts = items
                    .unwrap_or_else(|| vec![Context::UNDEFINED])
                    .into_iter()
                    .enumerate()
                    .map(attempt)
                    .collect::<Result<Vec<_>, String>>()?;
                let progress = &mut self.graphs[place.0].progress[place.1];
                (progress.results, progress.unanswered) = (vec![None; attempts.len()], attempts.len());
                if attempts.is_empty() {
                    self.gather(place);
                } else {
                    progress.sources = [stem.into()].into();
                    attempts.into_iter().for_each(|attempt| self.send(attempt));
                }
            }
        }
        Ok(())
    }

    fn send(&mut self, attempt: Attempt) {
        self.unsent.push(attempt.call.clone());
        self.under_way.insert(attempt.call.name.clone(), attempt);
    }

    /// Ends a node all of whose calls have.
    fn gather(&mut self, place: Place) {
        let results =
            Vec::from_iter(std::mem::take(&mut self.graphs[place.0].progress[place.1].results).into_iter().flatten());
        let failure = results
            .iter()
            .find(|result| !result.ok)
            .map(|result| format!("node `{}` failed: {}", result.name, gist(&result.text, 500)));
        let value = match results.as_slice() {
            [only] if self.node(place).for_each.is_none() => context_of(only),
            each => {
                let text = Vec::from_iter(each.iter().map(|result| &*result.text)).join("\n");
                context! { ok => failure.is_none(), skipped => false, text, each => Context::from_iter(each.iter().map(context_of)) }
            }
        };
        self.end(place, value, failure);
    }

    fn end(&mut self, place: Place, value: Context, failure: Option<String>) {
        if let Some(failure) = failure.filter(|_| !self.node(place).allow_failure) {
            return self.failures.push(failure);
        }
        let graph = &mut self.graphs[place.0];
        Arc::make_mut(&mut graph.results).extend(graph.nodes.get_index(place.1).map(|(name, _)| (name.clone(), value)));
        for next in std::mem::take(&mut graph.progress[place.1].needed_by) {
            graph.progress[next].unmet -= 1;
            self.ready.extend((graph.progress[next].unmet == 0).then_some((place.0, next)));
        }
        graph.unended -= 1;
        if graph.unended == 0 {
            self.end_round(place.0);
        }
    }

    fn end_round(&mut self, index: usize) {
        let graph = &self.graphs[index];
        let Some(Round { of, number, .. }) = graph.round else { return };
        let Work::Repeat { nodes, until, max_rounds } = &self.node(of).work else { return };
        let (results, name) = (Context::from_dyn_object(graph.results.clone()), self.name(of));
        let after: BTreeSet<Text> = graph.progress.iter().flat_map(|node| &node.sources).cloned().collect();
        let failure = match evaluate(until, &self.context(index, &Context::UNDEFINED, 0)) {
            Ok(holds) if holds.is_true() => None,
            Ok(_) if number < *max_rounds => {
                return self.open(nodes, Some(Round { of, number: number + 1, previous: results, after }));
            }
            Ok(_) => Some(format!("node `{name}` did not meet its `until` in {number} round(s)")),
            Err(error) => Some(format!("the `until` of node `{name}` failed: {error}")),
        };
        let text = self.last_result(index).get_attr("text").unwrap_or_default();
        self.graphs[of.0].progress[of.1].sources = after;
        self.end(
            of,
            context! { ok => failure.is_none(), skipped => false, text, rounds => number, nodes => results },
            failure,
        );
    }

    /// That of the graph's last node that was not skipped.
    fn last_result(&self, graph: usize) -> Context {
        let graph = &self.graphs[graph];
        let mut results = graph.nodes.keys().rev().filter_map(|name| graph.results.get(name));
        results
            .find(|result| result.get_attr("skipped").is_ok_and(|skipped| !skipped.is_true()))
            .cloned()
            .unwrap_or_default()
    }

    fn context(&self, graph: usize, item: &Context, index: usize) -> Context {
        let graph = &self.graphs[graph];
        let (round, previous) =
            graph.round.as_ref().map(|round| (round.number, round.previous.clone())).unwrap_or_default();
        let nodes = Context::from_dyn_object(graph.results.clone());
        context! { input => self.input.clone(), nodes, item => item.clone(), index, round, previous }
    }

    fn node(&self, (graph, index): Place) -> &'a FlowNode {
        &self.graphs[graph].nodes[index]
    }

    fn name(&self, (graph, index): Place) -> String {
        let graph = &self.graphs[graph];
        format!("{}{}", graph.prefix, graph.nodes.get_index(index).map_or("", |(name, _)| name))
    }
}

fn context_of(result: &NodeResult) -> Context {
    result_context(result.ok, &result.text, result.structured.as_deref())
}

fn call_of(call: &FlowCall, name: String, context: &Context) -> Result<Node, String> {
    Ok(Node {
        name: name.into(),
        needs: Vec::new(),
        tool: call.tool.clone(),
        arguments: render(&call.arguments, context)?,
        undoes: None,
    })
}

fn items_of(list: &str, context: &Context) -> Result<Vec<Context>, String> {
    let value = evaluate(list, context)?;
    let items =
        value.try_iter().ok().filter(|_| value.as_str().is_none()).ok_or_else(|| format!("`{list}` is not a list"))?;
    Some(Vec::from_iter(items.take(MOST_ITEMS + 1)))
        .filter(|items| items.len() <= MOST_ITEMS)
        .ok_or_else(|| format!("`{}` has more than {MOST_ITEMS} items", gist(list, 80)))
}
