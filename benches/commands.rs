//! What each command that starts or steers work costs, on a small run and on a very wide and a very long one.
//!
//! `cargo build --release --example test_server && cargo bench --bench commands [-- files|wide|long|flows...]`. Linux only.
//! No engine is running, so each command also pays for reading the run from the journal. The model is scripted.
#![allow(clippy::unwrap_used, dead_code)]

mod harness;
#[path = "../tests/it/support/mod.rs"]
mod support;

use harness::{meter::Cost, stand_in::*, *};
use serde_json::{Map, Value, json};
use support::Project;

const PARKED: i32 = 3;
const UNDO: &str = "undo: { bench__record: { tool: bench__lookup, arguments: { key: '{{ arguments.key }}' } } }";

/// The same commands, at each of several sizes.
#[derive(Default)]
struct Table(indexmap::IndexMap<String, Vec<Cost>>);

impl Table {
    fn time(&mut self, project: &Project, what: &str, code: i32, words: &[&str]) {
        self.0.entry(what.into()).or_default().push(meter::measure(project.command(words), code));
    }

    fn each(&mut self, project: &Project, lines: &[&str]) {
        for line in lines {
            self.time(project, &format!("`{line}`"), 0, &Vec::from_iter(line.split(' ')));
        }
    }

    fn of(part: &str, sizes: &[usize], unit: &str, work: impl Fn(&mut Self, usize)) {
        if !chosen(part) {
            return;
        }
        let mut table = Self::default();
        sizes.iter().for_each(|size| work(&mut table, *size));
        let titles = Vec::from_iter(sizes.iter().map(|size| format!("{} {unit}", figure(*size as f64))));
        heading(
            &[&["CPU ms"][..], &Vec::from_iter(titles.iter().map(String::as_str)), &["Wall ms", "Peak MB"]].concat(),
        );
        for (what, costs) in table.0 {
            let largest = costs[costs.len() - 1];
            let figures = costs.iter().map(|cost| cost.cpu_ms).chain([largest.wall_ms, largest.peak_mb]);
            row([what].into_iter().chain(figures.map(figure)));
        }
    }
}

fn files(table: &mut Table, tools: usize) {
    let model = StandIn::start(Script::steps(0));
    let project = cluster("openai-compatible", &model.url, tools, "");
    table.each(&project, &["--help", "completions bash", "man", "schema", "check --offline", "check", "mcp tools"]);
    table.time(&project, "`mcp call`", 0, &["mcp", "call", "bench", "lookup", r#"{"key": "1"}"#]);
    table.time(&project, "`run` of one reply", 0, &Script::steps(0).run());
    table.each(&project, &["skills list", "demo --headless --on-ask allow"]);
    std::fs::remove_file(project.path("flightdeck.yaml")).unwrap();
    table.time(&project, "`init`", 0, &["init", "--model", "ollama/any"]);
}

/// Each child has one write, which waits for approval.
fn wide(table: &mut Table, children: usize) {
    let script = Script::steps(1).writing().in_children(children);
    let model = StandIn::start(script);
    let project = cluster("openai-compatible", &model.url, 2, UNDO);
    table.time(&project, "`run`, until every child waits for approval", PARKED, &script.run());
    table.time(&project, "`resume`, with nothing to do", PARKED, &["resume"]);
    table.each(&project, &["inspect t1", "pause t1", "continue t1", "priority t1 5", "rules", "break", "reload"]);
    let calls = project.column("inbox", "id");
    let approve = |calls: &[String]| Vec::from_iter(["approve".to_owned()].into_iter().chain(calls.iter().cloned()));
    for (what, calls) in [("`approve` of one", &calls[..1]), ("`approve` of all the rest", &calls[1..])] {
        table.time(&project, what, 0, &Vec::from_iter(approve(calls).iter().map(String::as_str)));
    }
    table.time(&project, "`resume`, to the end", 0, &["resume"]);
    table.each(&project, &["reassign t2", "fork t2"]);
    table.time(&project, "`resume` of that fork", 0, &["resume"]);
    undo(table, &project);

    let project = cluster("openai-compatible", &model.url, 2, "");
    project.exits(PARKED, &script.run());
    table.each(&project, &["steer t2 hello", "step t2", "stop t3"]);
    table.time(&project, "`rules add`, which settles them all", 0, &["rules", "add", "allow", "bench__record"]);
    table.each(&project, &["cancel t1"]);
}

/// Each step is a write.
fn long(table: &mut Table, steps: usize) {
    let script = Script::steps(steps).writing();
    let model = StandIn::start(script);
    let project = cluster("openai-compatible", &model.url, 2, &format!("{UNDO}\n{ALLOW_WRITES}"));
    table.time(&project, "`run`", 0, &script.run());
    model.saw_it_all();
    table.each(&project, &["inspect t1", "inspect t1 --json"]);
    undo(table, &project);
    table.each(&project, &["fork t1 --yes"]);
    table.time(&project, "`resume` of that fork", 0, &["resume"]);
    table.each(&project, &["fork t1 --at 1 --yes"]);
}

fn undo(table: &mut Table, project: &Project) {
    table.each(project, &["undo t1 --dry-run", "undo t1"]);
    table.time(project, "`resume` of that undo", 0, &["resume"]);
}

fn flows(table: &mut Table, calls: usize) {
    let lookup = |key: &str| json!({"tool": "bench__lookup", "arguments": {"key": key, "bytes": 100}});
    let with = |mut node: Value, key: &str, value: Value| {
        node[key] = value;
        node
    };
    let link = |number: usize| match number.checked_sub(1) {
        Some(before) => {
            with(lookup(&format!("after {{{{ nodes.n{before}.ok }}}}")), "needs", json!([format!("n{before}")]))
        }
        None => lookup("first"),
    };
    let nodes =
        |node: &dyn Fn(usize) -> Value| Map::from_iter((0..calls).map(|number| (format!("n{number}"), node(number))));
    let each = with(lookup("item {{ item }}"), "for_each", json!(format!("range({calls})")));
    let rounds = json!({"until": format!("round == {calls}"), "max_rounds": calls, "nodes": {"one": lookup("round {{ round }}")}});
    for (what, nodes) in [
        ("Nodes in a chain", json!(nodes(&link))),
        ("Nodes side by side", json!(nodes(&|number| lookup(&number.to_string())))),
        ("Items of a `for_each`", json!({"all": each})),
        ("Rounds of a `repeat`", json!({"again": {"repeat": rounds}})),
    ] {
        let project = Project::new(
            "mcp_servers: { bench: { command: $SERVER, args: ['2'] } }\n\
             agents: { fixed: { flow: flow.yaml, mcp_servers: [bench] } }",
        );
        project.write("flow.yaml", &format!("{:#}", json!({"nodes": nodes, "result": "ok"})));
        table.time(&project, what, 0, &["run", "go"]);
        assert_eq!(project.list("calls").len(), calls);
        project.ok(&["fork", "t1"]);
        table.time(&project, &format!("{what}, replayed by a fork"), 0, &["resume"]);
    }
}

fn main() {
    Table::of("files", &[10, 500], "tools", files);
    Table::of("wide", &[10, 1000, 10_000], "tasks", wide);
    Table::of("long", &[20, 200, 2000], "steps", long);
    Table::of("flows", &[20, 200, 2000], "calls", flows);
}
