//! The bundled tools in a large tree: `grep` beside ripgrep, and a shell command beside the same in an empty tree.
//!
//! `cargo bench --bench workspace [-- FOLDER]`, with `rg` on `PATH`. Linux only. `grep` searches FOLDER, or else the
//! sources in Cargo's registry, so that it is not tuned to made-up text.
#![allow(clippy::unwrap_used, dead_code)]

mod harness;
#[path = "../tests/it/support/mod.rs"]
mod support;

use std::{env, path::PathBuf, process::Command};

use harness::*;
use serde_json::json;
use support::{Project, call, script};

const AGENTS: &str = "agents: { worker: { mcp_servers: [workspace] } }\npolicy: [{ tool: '*', action: allow }]\n";
const COMMANDS: usize = 20;

fn main() {
    let registry = || env::home_dir().unwrap().join(".cargo/registry/src");
    grep(env::args().skip(1).find(|word| !word.starts_with('-')).map_or_else(registry, PathBuf::from));
    heading(&["Files", "First command, ms", "Later commands, ms"]);
    for files in [0, 5300, 53_000] {
        shell(files);
    }
}

fn grep(folder: PathBuf) {
    let project = Project::new(&format!("workspace: {}\n{AGENTS}", json!(folder)));
    heading(&["Pattern", "`grep`, CPU ms", "ripgrep, CPU ms", "Ratio"]);
    for pattern in ["fn main", r"\bunsafe\s+impl\s+\w+", "(?i)todo|fixme"] {
        let arguments = json!({"pattern": pattern}).to_string();
        let round = |_| {
            let mut ripgrep = Command::new("rg");
            ripgrep.args(["--hidden", "--count", pattern]).arg(&folder);
            let ours = project.command(&["mcp", "call", "workspace", "grep", &arguments]);
            [ours, ripgrep].map(|command| meter::measure(command, 0).cpu_ms)
        };
        let rounds = Vec::from_iter((0..5).map(round));
        let [ours, theirs] = [0, 1].map(|side| median(rounds.iter().map(|round| round[side])));
        row([
            format!("`{}`", pattern.replace('|', r"\|")),
            figure(ours),
            figure(theirs),
            format!("{:.2}", ours / theirs),
        ]);
    }
}

/// Each command makes a file, as most real ones do.
fn shell(files: usize) {
    let project = Project::new(AGENTS);
    for number in 0..files {
        project.write(&format!("packages/{}/{}/{number}.js", number / 500, number / 10), "");
    }
    let command = |number| call("workspace__shell", json!({"command": format!(": > made-{number}")}));
    project.ok(&["run", &script((0..COMMANDS).map(command))]);
    let times = Vec::from_iter(project.list("calls").iter().map(|call| call["latency_ms"].as_f64().unwrap()));
    row([files as f64, times[0], median(times[1..].iter().copied())].map(figure));
}
