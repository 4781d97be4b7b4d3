//! The real Claude and Codex adapters, against a scripted model. `scenario.py` has the steps, and runs the others too.

use std::{path::Path, process::Command};

fn run_scenario(agent: &str) {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/interop/external_agents/scenario.py");
    let output =
        Command::new("python3").arg("-B").arg(script).args([env!("CARGO_BIN_EXE_flightdeck"), agent]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

#[test]
fn claude_delegates_edits_asks_and_survives_a_kill() {
    run_scenario("claude");
}

#[test]
fn claude_with_our_tools_makes_only_gated_calls_that_can_be_undone() {
    run_scenario("claude-with-our-tools");
}

#[test]
fn codex_delegates_edits_asks_and_survives_a_kill() {
    run_scenario("codex");
}
