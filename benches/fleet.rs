//! Workers over a real NATS server on loopback: how throughput grows with them, what a remote step adds, how soon a lost
//! worker's task goes on, and the ceiling of one engine. The model is scripted; no LLM is involved.
//!
//! `cargo build --release --example test_server && cargo bench --bench fleet`, with `nats-server` on PATH. Linux only.
#![allow(clippy::unwrap_used)]

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/it/support/mod.rs"]
mod support;

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use support::*;

const MODEL_TIME: Duration = Duration::from_millis(200);

/// When each request of the agent `hand` reached the model.
type Arrivals = Arc<Mutex<Vec<Instant>>>;

struct Work {
    tasks: usize,
    steps: usize,
    model_time: Duration,
    concurrency: usize,
}

/// With no workers, everything runs in the engine. Returns the arrivals, and the engine's CPU time.
fn run(workers: usize, Work { tasks, steps, model_time, concurrency }: Work) -> (Vec<Instant>, Duration) {
    let (nats, arrivals) = (Nats::start(&[]), Arrivals::default());
    let cluster = format!(
        "mcp_servers: {{ test: {{ command: $SERVER }} }}\nlimits: {{ max_tasks: 100000, max_tokens: 9000000000 }}\n\
         agents:\n  lead: {{ subagents: [hand] }}\n  \
         hand: {{ mcp_servers: [test], tools: [echo], max_concurrency: {concurrency}, max_iterations: 1000 }}{}",
        if workers > 0 { nats.fleet(&["hand"]) } else { String::new() }
    );
    // By its turn the lead would begin again, since its history is compacted.
    let (seen, begun) = (arrivals.clone(), AtomicBool::new(false));
    let project = Project::with_model(&cluster, move |asked| match (asked.agent().as_str(), asked.turn()) {
        ("lead", _) if !begun.swap(true, Ordering::SeqCst) => {
            (0..tasks).map(|n| call("task", json!({"agent": "hand", "description": n.to_string()}))).collect()
        }
        ("lead", _) => Value::from("done"),
        (_, turn) => {
            seen.lock().unwrap().push(Instant::now());
            std::thread::sleep(model_time);
            if turn + 1 < steps { call("test__echo", json!({"text": format!("{turn:0200}")})) } else { "done".into() }
        }
    });
    let mut engine = project.spawn(&["serve", "--listen", "0"]);
    engine.url();
    let _workers = Vec::from_iter((0..workers).map(|n| project.worker(&n.to_string())));
    if workers > 0 {
        project.await_workers(workers);
    }
    let before = engine.cpu();
    project.ok(&["run", "go"]);
    (arrivals.lock().unwrap().clone(), engine.cpu() - before)
}

fn throughput(workers: usize) -> f64 {
    let work = Work { tasks: 100 * workers, steps: 3, model_time: MODEL_TIME, concurrency: 10 };
    let (tasks, (arrivals, _)) = (work.tasks, run(workers, work));
    tasks as f64 / (*arrivals.last().unwrap() + MODEL_TIME - arrivals[0]).as_secs_f64()
}

/// From one request of a task to its next, in milliseconds.
fn median_step(workers: usize) -> f64 {
    let (arrivals, _) = run(workers, Work { tasks: 100, steps: 11, model_time: Duration::ZERO, concurrency: 1 });
    let mut steps = Vec::from_iter(arrivals.chunks(11).flat_map(|task| task.windows(2).map(|pair| pair[1] - pair[0])));
    steps.sort();
    steps[steps.len() / 2].as_secs_f64() * 1000.0
}

fn takeover(signal: rustix::process::Signal) -> Duration {
    let nats = Nats::start(&[]);
    let project = Project::new(&format!("{TEAM}{}", nats.fleet(&["worker"])));
    let doomed = project.worker("doomed");
    let run = project.spawn(&["run", &script([call("test__wait_for", json!({"path": "go"}))]), "--agent", "worker"]);
    project.await_task("t1", "waiting_on", "tool");
    let _heir = project.worker("heir");
    let began = Instant::now();
    doomed.signal(signal);
    project.write("go", "");
    run.exits(0);
    began.elapsed()
}

fn main() {
    let (one, four) = (throughput(1), throughput(4));
    println!("Tasks a second: {one:.1} on one worker, {four:.1} on four ({:.2}x)", four / one);
    let (here, away) = (median_step(0), median_step(1));
    println!("A read-only step, median: {here:.2} ms in the engine, {away:.2} ms on a worker (+{:.2} ms)", away - here);
    for workers in [0, 4] {
        let (arrivals, cpu) = run(workers, Work { tasks: 4000, steps: 5, model_time: Duration::ZERO, concurrency: 25 });
        let (steps, wall) = (arrivals.len() as f64, (*arrivals.last().unwrap() - arrivals[0]).as_secs_f64());
        let each = cpu.as_secs_f64() * 1000.0 / steps;
        println!(
            "With {workers} workers: {:.0} steps a second, and {each:.3} ms of the engine's CPU each",
            steps / wall
        );
    }
    for (fate, signal) in [("killed", rustix::process::Signal::KILL), ("frozen", rustix::process::Signal::STOP)] {
        println!("From a worker being {fate} to the end of its task elsewhere: {:.1?}", takeover(signal));
    }
}
