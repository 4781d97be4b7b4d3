//! Seeded scripts for the model: what the agents and the gateway's callers do.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::*;

pub const AGENTS: [&str; 6] = ["plain", "held", "undone", "loner", "fixed", "partner"];
/// What may run while no task does: the pool of two shared servers, each with the `sh` that watches over it.
pub const SHARED_PROCESSES: u64 = 4;

pub fn server_call(random: &mut Rng) -> Value {
    let web = random.choice(["new", "sse", "ws"]).unwrap();
    let file = format!("files/{}", random.u32(0..20));
    let shell =
        |command: &str, background| call("workspace__shell", json!({"command": command, "background": background}));
    match random.u32(0..100) {
        0 => call("test__append_and_die", json!({"path": "log", "line": "last"})),
        1 | 2 => call(&format!("{web}__hang"), json!({})),
        3 => call(&format!("{web}__broken"), json!({})),
        4 => shell("sleep 600", false),
        5 => shell("sleep 600", true),
        6 | 7 => shell("ls | wc -l", false),
        8..=11 => call("test__big", json!({"bytes": random.u32(1000..100_000)})),
        12..=15 => call("new__ask", json!({})),
        16..=20 => call("test__fail", json!({"text": "no"})),
        21..=28 => call("workspace__write_file", json!({"path": file, "content": random.u64(..).to_string()})),
        29..=36 => call("workspace__read_file", json!({"path": file})),
        37..=44 => call(&format!("{web}__write"), json!({})),
        45..=52 => call(&format!("{web}__slow"), json!({"ticks": 3})),
        53..=64 => call(&format!("{web}__session"), json!({})),
        65..=80 => call("test__append", json!({"path": "log", "line": random.u32(..).to_string(), "delay_ms": 20})),
        _ => call("test__echo", json!({"text": random.u64(..).to_string()})),
    }
}

fn any_call(random: &mut Rng, agent: &str, depth: u32) -> Value {
    match random.u32(0..if depth < 2 { 16 } else { 13 }) {
        0 => call("ask", json!({"question": "?", "to": random.choice(["parent", "operator"])})),
        1 => call("publish_artifact", json!({"name": "out.md", "content": random.u64(..).to_string().repeat(60)})),
        2 if agent == "loner" => call("own__append_and_die", json!({"path": "log", "line": "last"})),
        2..=7 if agent == "loner" => call("own__echo", json!({"text": "x"})),
        8..=12 if agent == "loner" => call("old__session", json!({})),
        2..=12 => server_call(random),
        _ => {
            let agent = random.choice(AGENTS).unwrap();
            let description = prompt(random, agent, depth + 1);
            call("task", json!({"agent": agent, "description": description, "background": random.u32(0..5) == 0}))
        }
    }
}

pub fn prompt(random: &mut Rng, agent: &str, depth: u32) -> String {
    let step = |random: &mut Rng| match random.u32(0..25) {
        0 => http_error(400, "refused"),
        _ => (0..random.u32(1..4)).map(|_| any_call(random, agent, depth)).collect(),
    };
    script((0..random.u32(1..4)).map(|_| step(random)).chain([json!("done")]).collect::<Vec<_>>())
}
