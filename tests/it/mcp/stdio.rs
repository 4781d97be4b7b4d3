use super::*;

#[tokio::test]
async fn many_callers_share_one_start_and_their_calls_arrive_in_order() {
    let folder = tempfile::tempdir().unwrap();
    let (starts, path) = (folder.path().join("starts"), folder.path().join("lines"));
    let host = host(script(&format!("echo >> {}; exec $0", starts.display())));
    assert!(host.known_tools("s").is_none());
    join_all((0..20).map(|_| host.tools("s"))).await;
    let append = |line: u32| call(&host, "append", json!({"path": path, "line": line.to_string()}));
    assert!(join_all((0..20).map(append)).await.iter().all(Result::is_ok));
    assert_eq!(read(&path), (0..20).map(|line| format!("{line}\n")).collect::<String>());
    assert_eq!(read(&starts), "\n");
    host.shutdown().await;
}

#[tokio::test]
async fn a_write_whose_server_dies_is_lost_and_the_next_call_restarts_it() {
    let folder = tempfile::tempdir().unwrap();
    let (host, path) = (host(script("exec $0")), folder.path().join("lines"));
    let tools = host.tools("s").await.unwrap();
    let failure = call(&host, "append_and_die", json!({"path": path, "line": "once"})).await;
    assert_eq!(failure, Err(McpFailure::Lost("the server `s` did not reply: it exited (exit status: 1)".into())));
    assert_eq!(call(&host, "echo", json!({"text": "back"})).await.unwrap(), "back");
    assert_eq!(read(&path), "once\n");
    assert!(std::sync::Arc::ptr_eq(&tools, &host.tools("s").await.unwrap()));
}

#[tokio::test]
async fn an_oversized_reply_costs_one_call() {
    let host = host(script("echo Starting...; printf 'no line end'; exec $0"));
    let failure = call(&host, "big", json!({"bytes": 34_000_000})).await;
    assert_eq!(failure, Err(McpFailure::Lost("the server `s` sent a reply that is longer than 32 MiB".into())));
    assert_eq!(call(&host, "echo", json!({"text": "fine"})).await.unwrap(), "fine");
}

#[tokio::test]
async fn each_way_of_not_starting_is_told_apart() {
    for (entry, told) in [
        (json!({"command": "no-such-program"}), "the command `no-such-program` was not found"),
        (json!({"command": "sh", "cwd": "/no/such/folder"}), "its folder /no/such/folder does not exist"),
        (script("echo 'no token given' >&2; exit 3"), "it exited (exit status: 3); its last stderr: no token given"),
        (script("echo 'usage: serve'"), "on stdout, and not MCP: usage: serve"),
    ] {
        let error = host(entry).tools("s").await.unwrap_err();
        assert!(error.starts_with("the server `s` did not start: ") && error.contains(told), "{error}");
    }
}

#[tokio::test]
async fn a_child_gets_its_own_variables_and_not_ours() {
    let host = host(json!({"command": test_server(), "env": {"GIVEN": "yes"}}));
    assert!(std::env::var("CARGO_PKG_NAME").is_ok());
    assert_eq!(call(&host, "env", json!({"name": "CARGO_PKG_NAME"})).await.unwrap(), "");
    assert_eq!(call(&host, "env", json!({"name": "GIVEN"})).await.unwrap(), "yes");
}

#[tokio::test]
async fn shutdown_ends_a_wrapped_child_that_ignores_eof_and_sigterm() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("pid");
    let host = host(script(&format!("trap '' TERM; sleep 600 & echo $! > {}; $0; wait", file.display())));
    host.tools("s").await.unwrap();
    host.shutdown().await;
    until(|| has_ended(&read(&file))).await;
}

fn has_ended(process: &str) -> bool {
    assert!(!process.is_empty());
    let id = rustix::process::Pid::from_raw(process.trim().parse().unwrap()).unwrap();
    // A container's first process may never reap an orphan.
    rustix::process::test_kill_process(id).is_err() || read(format!("/proc/{id}/stat").as_ref()).contains(") Z ")
}

/// The test runs itself again as the process to be killed.
#[tokio::test]
async fn a_servers_group_ends_when_we_are_killed() {
    if let Ok(file) = std::env::var("VICTIM_FILE") {
        let host = host(script(&format!("trap '' TERM HUP; sleep 600 & echo $! > {file}; $0; wait")));
        _ = call(&host, "wait_for", json!({"path": "/never"})).await;
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("pid");
    let mut victim = tokio::process::Command::new(std::env::current_exe().unwrap());
    victim.arg("a_servers_group_ends_when_we_are_killed").env("VICTIM_FILE", &file);
    let mut victim = victim.stdout(std::process::Stdio::null()).kill_on_drop(true).spawn().unwrap();
    until(|| read(&file).ends_with('\n')).await;
    assert!(!has_ended(&read(&file)));
    victim.kill().await.unwrap();
    until(|| has_ended(&read(&file))).await;
}

#[tokio::test]
async fn noise_and_a_flood_of_stderr_go_redacted_to_a_bounded_log() {
    let secrets = Secrets::default();
    secrets.register("hunter2-hunter2");
    let entry = script(
        "i=0; while [ $i -lt 5000 ]; do echo flood; i=$((i+1)); done >&2; echo key hunter2-hunter2 >&2; exec $0",
    );
    let host = McpHost::new(&[("s".to_owned(), serde_json::from_value(entry).unwrap())].into(), secrets);
    host.tools("s").await.unwrap();
    until(|| host.status()[0].log.last().is_some_and(|line| line == "stderr: key [flightdeck:redacted]")).await;
    assert_eq!(host.status()[0].log.len(), 100);

    let noisy = super::host(script("echo Starting...; exec $0"));
    noisy.tools("s").await.unwrap();
    assert_eq!(noisy.status()[0].log, ["stdout: Starting..."]);
    assert_eq!(noisy.status()[0].warnings, ["it prints text that is not MCP on stdout: Starting..."]);
}

#[tokio::test]
async fn a_server_that_exits_on_the_probe_is_started_again_the_old_way() {
    let host = host(script(
        r#"read -r first; case $first in *discover*) exit 1;; esac; { printf '%s\n' "$first"; cat; } | $0"#,
    ));
    assert_eq!(call(&host, "echo", json!({"text": "old"})).await.unwrap(), "old");
    assert_eq!(host.status()[0].protocol.as_deref(), Some("2025-11-25"));
}

#[tokio::test]
async fn a_reload_keeps_an_unchanged_server_and_lets_a_replaced_one_finish() {
    let folder = tempfile::tempdir().unwrap();
    let (path, go) = (folder.path().join("lines"), folder.path().join("go"));
    let configs = |version| {
        [("s".to_owned(), serde_json::from_value(json!({"command": test_server(), "env": {"V": version}})).unwrap())]
            .into()
    };
    let host = McpHost::new(&configs("1"), Secrets::default());
    let slow = call(&host, "append_and_wait", json!({"path": path, "line": "x", "until": go}));
    let reload = async {
        until(|| path.exists()).await;
        host.reconfigure(&configs("1"));
        assert_eq!(host.status()[0].busy, 1);
        host.reconfigure(&configs("2"));
        assert_eq!(call(&host, "env", json!({"name": "V"})).await.unwrap(), "2");
        std::fs::write(&go, "").unwrap();
    };
    assert_eq!(tokio::join!(slow, reload).0.unwrap(), "appended");
}

#[tokio::test]
async fn a_server_that_hangs_costs_one_call() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("pid");
    let mut entry = script(&format!("echo $$ > {}; exec $0", file.display()));
    entry["tool_timeouts"] = json!({"send": 0.2});
    let host = host(entry);
    host.tools("s").await.unwrap();
    let first = read(&file);
    let id = rustix::process::Pid::from_raw(first.trim().parse().unwrap()).unwrap();
    rustix::process::kill_process(id, rustix::process::Signal::STOP).unwrap();
    assert!(matches!(call(&host, "send", json!({"to": "x"})).await, Err(McpFailure::Lost(_))));
    assert_eq!(call(&host, "echo", json!({"text": "fresh"})).await.unwrap(), "fresh");
    until(|| has_ended(&first)).await;
}

#[tokio::test]
async fn a_log_on_stdout_is_never_taken_for_a_reply() {
    let log = r#"for id in 1 2 3 4; do
        echo '{"id": '$id', "error": "a log line"}'; echo 'saw {"jsonrpc": "2.0", "id": '$id', "result": {}}'; done"#;
    let relay = format!(
        r#"while read -r line; do case $line in *tools/call*) ({log}) >&3;; esac; printf '%s\n' "$line"; done"#
    );
    let host = host(script(&format!("exec 3>&1; {relay} | $0")));
    assert_eq!(call(&host, "echo", json!({"text": "real"})).await.unwrap(), "real");
}
