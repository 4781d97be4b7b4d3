//! The official suite's client scenarios. `docs/reference/mcp-conformance.md` gives the reason for each exception.

use std::{
    path::Path,
    process::{Command, Output},
};

use crate::support::BINARY;

fn suite(package: &str, choice: [&str; 2]) -> Output {
    let scratch = tempfile::tempdir().unwrap();
    let script = format!("{}/target/interop/node_modules/{package}/dist/index.js", env!("CARGO_MANIFEST_DIR"));
    let mut command = Command::new("node");
    command.args([&script, "client", "--timeout", "120000"]).args(choice).current_dir(&scratch);
    command.arg("--command").arg(Path::new(BINARY).with_file_name("examples/conformance_client")).output().unwrap()
}

/// The scenarios that fail, and how many there are in all.
fn failures(package: &str) -> (Vec<String>, usize) {
    let output = suite(package, ["--suite", "all"]);
    let said = String::from_utf8_lossy(&output.stdout);
    let summary = said.split_once("SUITE SUMMARY").unwrap_or_else(|| panic!("{output:?}")).1;
    let failed = summary.lines().filter_map(|line| Some(line.strip_prefix("✗ ")?.split(':').next()?.to_owned()));
    // It times a reconnection, and the suite runs all scenarios at once, so on a loaded machine it gets a turn alone.
    let failed = failed.filter(|name| name != "sse-retry" || !suite(package, ["--scenario", name]).status.success());
    (failed.collect(), summary.lines().filter(|line| line.starts_with(['✓', '✗'])).count())
}

#[test]
fn the_stable_and_the_alpha_suite_pass_but_for_the_documented_exceptions() {
    assert_eq!(failures("conformance-stable"), (vec!["auth/2025-03-26-oauth-metadata-backcompat".into()], 26));
    let extensions = ["auth/dpop", "auth/dpop-nonce", "auth/wif-jwt-bearer"];
    assert_eq!(failures("conformance-alpha"), (extensions.map(String::from).into(), 48));
}
