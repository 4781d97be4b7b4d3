//! One run of a flow's graph: which calls to make next, given the results so far.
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
    config::{Flow, FlowNode, FlowNodes, NodeAction, condition_holds, list_items, render_any, render_each, with_item},
    drivers::undo::UndoCall,
    protocol::{CallId, Text, driver::*, summary_line},
};

/// A round that makes no call takes no step, so no other limit stops it, and each one is kept in memory.
const MAX_IDLE_ROUNDS: usize = 1000;

/// A node of a graph, by their indexes.
type NodeIndex = (usize, usize);

#[derive(Default)]
pub struct FlowRun<'a> {
    keep_going: bool,
    input: Context,
    /// The flow's own graph, then one for each round of a repeat.
    graphs: Vec<Graph<'a>>,
    ready: VecDeque<NodeIndex>,
    /// The graphs of rounds that have ended, whose `until` has yet to be evaluated.
    ended_rounds: VecDeque<usize>,
    /// How many rounds have ended since the last call was made.
    idle_rounds: usize,
    unsent: Vec<NodeCall>,
    in_flight: HashMap<Text, Attempt>,
    /// The calls that succeeded and have a `compensate`, by id.
    compensations: BTreeMap<CallId, (Attempt, NodeResult)>,
    failures: Vec<String>,
}

struct Graph<'a> {
    nodes: &'a FlowNodes,
    prefix: String,
    progress: Vec<NodeProgress>,
    unended: usize,
    /// What its templates see as `nodes`: its own results over those of the graphs around it.
    results: Arc<BTreeMap<String, Context>>,
    round: Option<Round>,
}

struct Round {
    of: NodeIndex,
    number: u32,
    previous: Context,
    /// The calls that every node of the round comes after.
    after: BTreeSet<Text>,
}

#[derive(Clone, Default)]
struct NodeProgress {
    unmet: usize,
    needed_by: Vec<usize>,
    /// One for each call of the node.
    results: Vec<Option<NodeResult>>,
    unanswered: usize,
    /// The names, without an item's index, of the calls that its result rests on. A fork goes by them.
    sources: BTreeSet<Text>,
}

struct Attempt {
    place: NodeIndex,
    index: usize,
    item: Option<Value>,
    call: NodeCall,
    retries_left: u32,
}

impl<'a> FlowRun<'a> {
    pub fn start(flow: &'a Flow, input: Context) -> Self {
        let mut run = Self { keep_going: flow.keep_going, input, ..Self::default() };
        run.open(&flow.nodes, None);
        run
    }

    /// `None` once nothing is under way and nothing more will start.
    pub async fn next_calls(&mut self) -> Option<Vec<NodeCall>> {
        loop {
            // Rounds whose nodes are all skipped never wait for anything, and the engine shares this thread.
            tokio::task::coop::consume_budget().await;
            if let Some(graph) = self.ended_rounds.pop_front() {
                self.end_round(graph).await;
                continue;
            }
            let Some(place) = self.ready.pop_front() else { break };
            if (self.failures.is_empty() || self.keep_going)
                && let Err(error) = self.begin(place).await
            {
                self.failures.push(format!("a template of node `{}` failed: {error}", self.name(place)));
            }
        }
        (!self.in_flight.is_empty()).then(|| std::mem::take(&mut self.unsent))
    }

    pub fn record(&mut self, result: &NodeResult) {
        let Some(mut attempt) = self.in_flight.remove(&result.name) else { return };
        if !result.ok && !result.refused && attempt.retries_left > 0 {
            attempt.retries_left -= 1;
            return self.send(attempt);
        }
        let (place, index) = (attempt.place, attempt.index);
        if result.ok && self.node(place).compensate.is_some() {
            self.compensations.insert(result.call, (attempt, result.clone()));
        }
        let progress = &mut self.graphs[place.0].progress[place.1];
        progress.results[index] = Some(result.clone());
        progress.unanswered -= 1;
        if progress.unanswered == 0 {
            self.gather(place);
        }
    }

    /// `template` is the flow's `result`.
    pub async fn outcome(&self, template: Option<&Value>) -> Result<String, String> {
        match (self.failures.as_slice(), template) {
            ([], Some(template)) => match render_any(template, &self.context(0)).await {
                Ok(Value::String(text)) => Ok(text),
                Ok(data) => Ok(data.to_string()),
                Err(error) => Err(format!("the flow's `result` failed: {error}")),
            },
            ([], None) => Ok(self.last_result(0).get_attr("text").unwrap_or_default().to_string()),
            (failures, _) => Err(failures.join("\n")),
        }
    }

    /// Newest first.
    pub fn compensations(self) -> Vec<Result<UndoCall, String>> {
        let mut calls = Vec::new();
        for (attempt, result) in self.compensations.values().rev() {
            let Some(compensate) = &self.node(attempt.place).compensate else { continue };
            let mut context = self.context(attempt.place.0);
            if let Some(item) = &attempt.item {
                context = with_item(&context, item, attempt.index);
            }
            let first = context! { arguments => Serde(&attempt.call.arguments), result => context_of(result) };
            let node = NodeCall {
                name: format!("{} (undo)", result.name).into(),
                needs: Vec::new(),
                tool: compensate.tool.clone(),
                arguments: compensate.arguments.clone(),
                undoes: Some(result.call),
            };
            calls.push(Ok(UndoCall { node, context: Some(minijinja::value::merge_maps([context, first])) }));
        }
        calls
    }

    fn open(&mut self, nodes: &'a FlowNodes, round: Option<Round>) {
        let mut progress = vec![NodeProgress::default(); nodes.len()];
        for (index, node) in nodes.values().enumerate() {
            progress[index].unmet = node.needs.len();
            if node.needs.is_empty() {
                self.ready.push_back((self.graphs.len(), index));
            }
            for need in node.needs.iter().filter_map(|need| nodes.get_index_of(need)) {
                progress[need].needed_by.push(index);
            }
        }
        let around = round.as_ref().map(|round| {
            (format!("{}#{}/", self.name(round.of), round.number), self.graphs[round.of.0].results.clone())
        });
        let (prefix, results) = around.unwrap_or_default();
        self.graphs.push(Graph { nodes, prefix, progress, unended: nodes.len(), results, round });
    }

    async fn begin(&mut self, place: NodeIndex) -> Result<(), String> {
        let (node, graph, context) = (self.node(place), &self.graphs[place.0], self.context(place.0));
        let needs = node.needs.iter().filter_map(|need| graph.nodes.get_index_of(need));
        let needed = needs.flat_map(|need| &graph.progress[need].sources);
        let after: BTreeSet<Text> = needed.chain(graph.round.iter().flat_map(|round| &round.after)).cloned().collect();
        let holds = match &node.when {
            Some(when) => condition_holds(when, &context).await?,
            None => true,
        };
        let items = match &node.for_each {
            Some(list) if holds => Some(list_items(list, &context).await?),
            _ => None,
        };
        drop(context);
        self.graphs[place.0].progress[place.1].sources.clone_from(&after);
        match &node.action {
            _ if !holds => self.end(place, context! { ok => false, skipped => true, text => "" }, None),
            NodeAction::Repeat { nodes, .. } => {
                self.open(nodes, Some(Round { of: place, number: 1, previous: Context::UNDEFINED, after }))
            }
            NodeAction::Call(call) => {
                let (stem, context) = (self.name(place), self.context(place.0));
                let rendered = match &items {
                    Some(items) => render_each(&call.arguments, &context, items).await?,
                    None => vec![render_any(&call.arguments, &context).await?],
                };
                drop(context);
                let (mut items, mut attempts) = (items.into_iter().flatten(), Vec::new());
                for (index, arguments) in rendered.into_iter().enumerate() {
                    let item = items.next();
                    let name = if item.is_some() { format!("{stem}[{index}]") } else { stem.clone() };
                    let needs = after.iter().cloned().collect();
                    let call = NodeCall { name: name.into(), needs, tool: call.tool.clone(), arguments, undoes: None };
                    attempts.push(Attempt { place, index, item, call, retries_left: node.retry });
                }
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
        self.idle_rounds = 0;
        self.unsent.push(attempt.call.clone());
        self.in_flight.insert(attempt.call.name.clone(), attempt);
    }

    /// Ends a node once all of its calls have ended.
    fn gather(&mut self, place: NodeIndex) {
        let results =
            Vec::from_iter(std::mem::take(&mut self.graphs[place.0].progress[place.1].results).into_iter().flatten());
        let failed = results.iter().find(|result| !result.ok);
        let failure =
            failed.map(|result| format!("node `{}` failed: {}", result.name, summary_line(&result.text, 500)));
        let value = match results.as_slice() {
            [only] if self.node(place).for_each.is_none() => context_of(only),
            each => {
                let text = Vec::from_iter(each.iter().map(|result| &*result.text)).join("\n");
                context! { ok => failure.is_none(), skipped => false, text, each => Context::from_iter(each.iter().map(context_of)) }
            }
        };
        self.end(place, value, failure);
    }

    fn end(&mut self, place: NodeIndex, value: Context, failure: Option<String>) {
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
            self.ended_rounds.push_back(place.0);
        }
    }

    async fn end_round(&mut self, index: usize) {
        self.idle_rounds += 1;
        let graph = &self.graphs[index];
        let Some(Round { of, number, .. }) = graph.round else { return };
        let NodeAction::Repeat { nodes, until, max_rounds } = &self.node(of).action else { return };
        let (results, name) = (Context::from_dyn_object(graph.results.clone()), self.name(of));
        let after: BTreeSet<Text> = graph.progress.iter().flat_map(|node| &node.sources).cloned().collect();
        let failure = match condition_holds(until, &self.context(index)).await {
            Ok(true) => None,
            Ok(_) if self.idle_rounds > MAX_IDLE_ROUNDS => Some(format!(
                "node `{name}` went {MAX_IDLE_ROUNDS} rounds without a call, and did not meet its `until`"
            )),
            Ok(_) if number < *max_rounds => {
                return self.open(nodes, Some(Round { of, number: number + 1, previous: results, after }));
            }
            Ok(_) => Some(format!("node `{name}` did not meet its `until` in {number} round(s)")),
            Err(error) => Some(format!("the `until` of node `{name}` failed: {error}")),
        };
        let text = self.last_result(index).get_attr("text").unwrap_or_default();
        self.graphs[of.0].progress[of.1].sources = after;
        let value = context! { ok => failure.is_none(), skipped => false, text, rounds => number, nodes => results };
        self.end(of, value, failure);
    }

    /// The result of the graph's last node that was not skipped.
    fn last_result(&self, graph: usize) -> Context {
        let graph = &self.graphs[graph];
        let mut results = graph.nodes.keys().rev().filter_map(|name| graph.results.get(name));
        let has_run = |result: &&Context| result.get_attr("skipped").is_ok_and(|skipped| !skipped.is_true());
        results.find(has_run).cloned().unwrap_or_default()
    }

    fn context(&self, graph: usize) -> Context {
        let graph = &self.graphs[graph];
        let (round, previous) =
            graph.round.as_ref().map(|round| (round.number, round.previous.clone())).unwrap_or_default();
        let nodes = Context::from_dyn_object(graph.results.clone());
        context! { input => self.input.clone(), nodes, round, previous }
    }

    fn node(&self, (graph, index): NodeIndex) -> &'a FlowNode {
        &self.graphs[graph].nodes[index]
    }

    fn name(&self, (graph, index): NodeIndex) -> String {
        let graph = &self.graphs[graph];
        format!("{}{}", graph.prefix, graph.nodes.get_index(index).map_or("", |(name, _)| name))
    }
}

fn context_of(result: &NodeResult) -> Context {
    result_context(result.ok, &result.text, result.structured.as_deref())
}
