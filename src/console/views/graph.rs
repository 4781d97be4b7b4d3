//! A flow's graph with the live state of each node: a row for a node, and a lane from it to those that need it.

use std::collections::{HashMap, HashSet};

use super::reader::ReaderView;
use crate::console::{dialogs::value_or_placeholder, prelude::*};

const MAX_NODES: usize = 300;

pub fn reader(id: TaskId, cx: &Context) -> ReaderView {
    let outline = cx.load(async move |client| client.flow(id).await);
    let write = move |document: &mut Document| {
        let cx = document.cx;
        let Some((nodes, task)) = value_or_placeholder(document, &outline).zip(cx.store.tasks.get(&id)) else { return };
        if nodes.is_empty() {
            return document.text(Tone::Dim, "No flow of the cluster file drives this task.");
        }
        let order = topological_order(&nodes[..nodes.len().min(MAX_NODES)]);
        let calls = calls_by_node(task, &cx.store);
        let name_width = order.iter().map(|node| node.name.chars().count()).max().unwrap_or(0).min(24);
        for (node, (before, after)) in order.iter().zip(lanes(&order)) {
            let own = calls.get(node.name.as_str()).map_or(&[][..], Vec::as_slice);
            let current = own.iter().rfind(|call| call.output.is_none()).or(own.last());
            let word = if task.is_live() { "to come" } else { "not run" };
            let idle = || StatusMark { shape: "○", tone: Tone::Dim, word: word.into() };
            let mark = current.map_or_else(idle, |call| call_mark(call, &cx.store));
            let succeeded = own.iter().filter(|call| call.succeeded()).count();
            let share = if own.len() > 1 { format!(" {succeeded}/{}", own.len()) } else { String::new() };
            let when = node.when.as_ref().map(|when| format!("  when {when}")).unwrap_or_default();
            document.line([
                Tone::Dim.on(before),
                mark.tone.on(mark.shape),
                Tone::Dim.on(after),
                Tone::Plain.on(format!("{:name_width$}  ", escape_control_line(&node.name))),
                mark.tone.on(format!("{:14}  ", mark.word.clone() + &share)),
                Tone::Dim.on(escape_control_line(&format!("{}{when}", node.work))),
            ]);
        }
        if nodes.len() > order.len() {
            document.text(Tone::Dim, format!("and {} more", nodes.len() - order.len()));
        }
    };
    ReaderView { task: Some(id), ..ReaderView::new(format!("Flow of {} {id}", cx.agent_of(id)), write) }
}

/// Items, rounds, retries and a compensation all count under their node.
fn calls_by_node<'a>(task: &'a Task, state: &'a State) -> HashMap<&'a str, Vec<&'a Call>> {
    let mut calls: HashMap<_, Vec<_>> = HashMap::new();
    for step in &task.steps {
        let node = step.node.as_ref().and_then(|node| node.stem().split('#').next()).unwrap_or_default();
        calls.entry(node.trim_end_matches(" (undo)")).or_default().extend(state.get_calls(&step.calls));
    }
    calls
}

/// The nodes in file order, except that each comes after those that it needs.
fn topological_order(nodes: &[NodeOutline]) -> Vec<&NodeOutline> {
    let (mut left, mut order, mut placed) = (nodes.iter().collect::<Vec<_>>(), Vec::new(), HashSet::new());
    while let Some(next) = left.iter().position(|node| node.needs.iter().all(|need| placed.contains(need))) {
        placed.insert(&left[next].name);
        order.push(left.remove(next));
    }
    order
}

/// For each node, the lines to the left and to the right of its mark.
fn lanes(order: &[&NodeOutline]) -> Vec<(String, String)> {
    let last_use: HashMap<&String, usize> =
        order.iter().enumerate().flat_map(|(row, node)| node.needs.iter().map(move |need| (need, row))).collect();
    let mut open: Vec<Option<&String>> = Vec::new();
    let mut rows = Vec::new();
    for (row, node) in order.iter().enumerate() {
        let is_needed = |lane: &Option<&String>| lane.is_some_and(|name| node.needs.contains(name));
        let ends = |lane: &Option<&String>| lane.is_some_and(|name| last_use[name] == row);
        let own = open.iter().position(ends).or(open.iter().position(Option::is_none)).unwrap_or(open.len());
        open.resize(open.len().max(own + 1), None);
        let joined = || (0..open.len()).filter(|lane| *lane == own || is_needed(&open[*lane]));
        let (first, last) = (joined().min().unwrap_or(own), joined().max().unwrap_or(own));
        let mut cells = Vec::new();
        for (index, lane) in open.iter().enumerate() {
            let [at_first, at_last, between] = if ends(lane) { ['╰', '╯', '┴'] } else { ['├', '┤', '┼'] };
            cells.push(match lane {
                Some(_) if !is_needed(lane) => '│',
                Some(_) if index == first => at_first,
                Some(_) if index == last => at_last,
                Some(_) => between,
                None if (first..last).contains(&index) => '─',
                None => ' ',
            });
            cells.push(if (first..last).contains(&index) { '─' } else { ' ' });
        }
        rows.push((cells, own * 2));
        for lane in open.iter_mut().filter(|lane| ends(lane)) {
            *lane = None;
        }
        open[own] = last_use.contains_key(&node.name).then_some(&node.name);
    }
    let width = open.len() * 2;
    let split = |(mut cells, at): (Vec<char>, usize)| {
        cells.resize(width, ' ');
        (cells[..at].iter().collect(), cells[at + 1..].iter().collect())
    };
    rows.into_iter().map(split).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diamond_forks_and_joins() {
        let node = |(name, needs): (&str, &str)| NodeOutline {
            name: name.into(),
            needs: needs.chars().map(String::from).collect(),
            work: String::new(),
            when: None,
        };
        let nodes = [("d", "bc"), ("a", ""), ("b", "a"), ("c", "a")].map(node);
        let order = topological_order(&nodes);
        let rows =
            lanes(&order).into_iter().zip(order).map(|((before, after), node)| format!("{before}{}{after}", node.name));
        assert_eq!(Vec::from_iter(rows), ["a   ", "├─b ", "c │ ", "d─╯ "]);
    }
}
