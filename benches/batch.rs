//! The memory and the cost per line of `run --batch`, at several sizes. The model is scripted.
//!
//! `cargo bench --bench batch [-- LINES...]`. Linux only.
#![allow(clippy::unwrap_used, dead_code)]

mod harness;
#[path = "../tests/it/support/mod.rs"]
mod support;

use harness::{stand_in::*, *};
use serde_json::json;
use support::Project;

fn main() {
    let asked: Vec<u32> = std::env::args().filter_map(|argument| argument.parse().ok()).collect();
    let model = StandIn::start(Script::steps(0));
    heading(&["Lines", "Pass", "CPU ms for each", "Wall ms for each", "Peak MB"]);
    for lines in if asked.is_empty() { vec![1_000, 100_000] } else { asked } {
        let project = Project::new(&format!(
            "models: {{ default: {{ provider: openai-compatible, name: scripted, base_url: '{}' }} }}\n\
             agents: {{ clerk: {{ max_concurrency: 16 }} }}",
            model.url
        ));
        let line =
            |number| format!("{}\n", json!({"id": format!("line-{number}"), "prompt": format!("{PROMPT} {number}")}));
        project.write("lines.jsonl", &String::from_iter((1..=lines).map(line)));
        for pass in ["First", "Again, with all done"] {
            let cost = meter::measure(project.command(&["run", "--batch", "lines.jsonl", "--out", "out"]), 0);
            assert!(project.read(&format!("out/line-{lines}.json")).is_some());
            let each = |total: f64| format!("{:.3}", total / f64::from(lines));
            row([figure(lines.into()), pass.into(), each(cost.cpu_ms), each(cost.wall_ms), figure(cost.peak_mb)]);
        }
    }
}
