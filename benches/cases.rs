//! How long `test --offline` takes for 1,000 cases of 10 steps. The recorded model is scripted, and its MCP server is real.
//!
//! `cargo build --release --example test_server && cargo bench --bench cases`. Linux only.
#![allow(clippy::unwrap_used, dead_code)]

mod harness;
#[path = "../tests/it/support/mod.rs"]
mod support;

use harness::{stand_in::*, *};

const CASES: usize = 1000;
/// The answer is the tenth step.
const CALLS: Script = Script::steps(9);

fn main() {
    heading(&["1,000 cases whose calls", "Wall ms, median of 3", "CPU ms", "Peak MB"]);
    for (calls, script) in [("read", CALLS), ("write, and needed approval", CALLS.writing())] {
        let model = StandIn::start(script);
        let project = cluster("openai-compatible", &model.url, 10, "");
        project.ok(&[&script.run()[..], &["--on-ask", "allow"]].concat());
        model.saw_it_all();
        project.ok(&["test", "add", "t1", "--name", "case-0"]);
        for ending in ["yaml", "jsonl"] {
            let content = project.read(&format!("flightdeck-tests/case-0.{ending}")).unwrap();
            for number in 1..CASES {
                project.write(&format!("flightdeck-tests/case-{number}.{ending}"), &content);
            }
        }
        project.ok(&["test", "--offline"]).says("10 steps").says(&format!("{CASES} passed, 0 failed"));
        let costs = [(); 3].map(|()| meter::measure(project.command(&["test", "--offline"]), 0));
        let of = |part: fn(&meter::Cost) -> f64| figure(median(costs.iter().map(part)));
        row([calls.into(), of(|cost| cost.wall_ms), of(|cost| cost.cpu_ms), of(|cost| cost.peak_mb)]);
    }
}
