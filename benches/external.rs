//! What Flightdeck adds to an external agent's permission request that a rule allows, as the agent itself times it.
//!
//! `cargo build --release --example test_agent && cargo bench --bench external`. Linux only. The agent is scripted.
#![allow(clippy::unwrap_used, dead_code)]

#[path = "../tests/it/support/mod.rs"]
mod support;

use serde_json::json;
use support::{Project, test_server};

const REQUESTS: usize = 200;

fn main() {
    println!("| Files | Pause between calls, ms | Median, ms | 99th percentile, ms |\n|---|---|---|---|");
    // With no pause, a request also waits for the files to be recorded after the last command.
    for (files, pause) in [(0, 100), (1000, 100), (0, 0), (1000, 0)] {
        let project = Project::new("");
        let sessions = project.path("../sessions");
        let program = test_server().with_file_name("test_agent");
        let agent = json!({"acp": {"command": program, "env": {"SESSIONS": sessions}, "writable": [sessions]}});
        let rule = "{ tool: workspace__shell, args: { command: 'true' }, action: allow }";
        project.configure(&format!("agents: {{ coder: {agent} }}\npolicy: [{rule}]"));
        for number in 0..files {
            project.write(&format!("src/{}/{number}.txt", number / 50), &number.to_string());
        }
        let prompt = format!("script:{}", json!([{"time_requests": [REQUESTS, pause]}]));
        let mut times: Vec<f64> = serde_json::from_str(&project.ok(&["run", &prompt]).stdout).unwrap();
        times.sort_by(f64::total_cmp);
        let [median, slow] = [50, 99].map(|percent| times[REQUESTS * percent / 100 - 1] / 1000.0);
        println!("| {files} | {pause} | {median:.2} | {slow:.2} |");
    }
}
