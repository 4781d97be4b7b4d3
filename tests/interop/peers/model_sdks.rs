//! Our requests and the stand-ins' replies, judged by the providers' official Python SDKs.

#[allow(dead_code, reason = "the other test binary uses the rest")]
#[path = "../../it/model/strict/mod.rs"]
mod strict;

use std::process::Command;

use strict::scenario::{PAIRS, long_task};

#[test]
fn the_sdks_accept_our_requests_and_read_the_replies_of_the_stand_ins() {
    let exchanges = Vec::from_iter(PAIRS.into_iter().flat_map(|(provider, fallback)| long_task(provider, fallback)));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, serde_json::to_vec(&exchanges).unwrap()).unwrap();
    let root = env!("CARGO_MANIFEST_DIR");
    let mut python = Command::new(format!("{root}/target/interop/model-sdks/bin/python"));
    python.env("NO_PROXY", "127.0.0.1").arg(format!("{root}/tests/interop/peers/model_sdks.py")).arg(file.path());
    let output = python.output().expect("tests/interop/run has installed the SDKs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let replies = exchanges.iter().filter(|exchange| exchange.reply.is_some()).count();
    assert_eq!(String::from_utf8_lossy(&output.stdout), format!("{} requests, {replies} replies\n", exchanges.len()));
}
