//! The real binary at ten times the usual size: a long task's memory, and a large library of skills. The model is scripted.
#![allow(clippy::unwrap_used, dead_code)]

mod harness;
#[path = "../tests/it/support/mod.rs"]
mod support;

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::Instant,
};

use harness::meter;
use serde_json::json;
use support::*;

const STEPS: usize = 2000;
const SKILLS: usize = 2000;

fn long_task() {
    let cluster =
        "models: { default: { provider: openai-compatible, name: x, base_url: \"$MODEL\", context_window: 32000 } }
mcp_servers: { test: { command: $SERVER } }
limits: { max_tokens: 1000000000 }
agents: { solo: { mcp_servers: [test], max_iterations: 5000 } }";
    let (taken, pid) = (AtomicUsize::new(0), Arc::new(OnceLock::new()));
    let engine = pid.clone();
    let project = Project::with_model(cluster, move |asked| {
        if asked.tools().is_empty() {
            return json!("The work so far.");
        }
        let step = taken.fetch_add(1, Ordering::SeqCst);
        if [200, 500, 1000, STEPS].contains(&step) {
            println!(
                "resident at step {step:4}, in a 32k window: {:.1} MB",
                meter::megabytes(*engine.wait(), "VmRSS").unwrap()
            );
        }
        if step < STEPS { call("test__big", json!({"bytes": 1000 + step})) } else { json!("finished") }
    });
    let run = project.spawn(&["run", "go"]);
    pid.set(run.pid()).unwrap();
    assert_eq!(run.exits(0).stdout, "finished\n");
}

fn many_skills() {
    let project = Project::new("agents: { solo: { skills: ['*'] } }");
    for number in 0..SKILLS {
        let (about, body) = ("Use when asked to do this. ".repeat(8), "One more instruction.\n".repeat(250));
        project.write(
            &format!("skills/skill-{number}/SKILL.md"),
            &format!("---\nname: skill-{number}\ndescription: {about}\n---\n{body}"),
        );
    }
    let time = |_| {
        let began = Instant::now();
        let listed = project.ok(&["skills", "list", "--json"]);
        let took = began.elapsed();
        assert!(listed.json().as_array().unwrap().len() >= SKILLS);
        took
    };
    let mut times = Vec::from_iter((0..9).map(time));
    times.sort();
    println!("listing {SKILLS} skills: median {} ms, worst of 9 {} ms", times[4].as_millis(), times[8].as_millis());
}

fn main() {
    long_task();
    many_skills();
}
