use super::{peer::Peer, *};

async fn serve(mut entry: Value) -> (Web, McpHost) {
    let web = Web::serve(Peer::default()).await;
    entry["url"] = web.url("/ws").into();
    entry["trusted"] = true.into();
    (web, host(entry))
}

#[tokio::test]
async fn each_task_keeps_its_own_server_until_it_is_released() {
    let (web, host) = serve(json!({"per_task": true})).await;
    let mut sessions = Vec::new();
    for task in [1, 2, 1] {
        sessions.push(call_as(&host, task, "session", json!({})).await.unwrap());
    }
    assert_eq!(sessions, ["1", "2", "1"]);
    host.release(TaskId(1));
    until(|| web.peer().heard("closed") == [1]).await;
    assert_eq!(host.status()[0].connections, 1);
}

#[tokio::test]
async fn a_pool_grows_only_when_it_is_busy() {
    let (web, host) = serve(json!({"pool_size": 3})).await;
    for _ in 0..3 {
        assert_eq!(call(&host, "session", json!({})).await.unwrap(), "1");
    }
    let mut sessions: Vec<_> =
        join_all((0..6).map(|_| call(&host, "session", json!({})))).await.into_iter().flatten().collect();
    sessions.sort();
    assert_eq!(sessions, ["1", "1", "2", "2", "3", "3"]);
    assert_eq!(web.peer().sessions, 3);
}

#[tokio::test]
async fn no_more_calls_run_at_once_than_allowed() {
    let (web, host) = serve(json!({"max_concurrency": 2})).await;
    host.tools("s").await.unwrap();
    assert!(join_all((0..6).map(|_| call(&host, "slow", json!({"ticks": 3})))).await.iter().all(Result::is_ok));
    assert_eq!(web.peer().most_running, 2);
}

#[tokio::test]
async fn a_server_that_misses_two_health_checks_is_reconnected() {
    let (web, host) = serve(json!({"health_seconds": 0.2})).await;
    web.peer().ignores_pings = true;
    host.tools("s").await.unwrap();
    until(|| web.peer().sessions == 2).await;
    assert!(web.peer().heard("ping").len() >= 2);
    assert!(host.status()[0].log.contains(&"health: it does not answer; reconnecting".into()));
}

#[tokio::test]
async fn a_server_that_keeps_failing_is_left_alone_until_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let mended = folder.path().join("mended");
    let host = host(json!({"command": mended}));
    for _ in 0..5 {
        assert!(!host.tools("s").await.unwrap_err().contains("left alone"));
    }
    assert!(host.tools("s").await.unwrap_err().contains("after 5 failures in a row, it is left alone"));
    assert_eq!(host.status()[0].state, ServerState::Failed);
    std::os::unix::fs::symlink(test_server(), mended).unwrap();
    host.restart("s").await.unwrap();
    assert_eq!((host.status()[0].state, host.status()[0].error.clone()), (ServerState::Ready, None));
}

#[tokio::test]
async fn a_cached_read_is_not_sent_again_until_something_is_written() {
    let (_web, host) = serve(json!({"cache_seconds": 600})).await;
    let mut results = Vec::new();
    for (tool, key) in [("count", 1), ("count", 1), ("count", 2), ("write", 1), ("write", 1), ("count", 1)] {
        results.push(call(&host, tool, json!({"key": key})).await.unwrap());
    }
    assert_eq!(results, ["1", "1", "2", "write", "write", "5"]);
}

#[tokio::test]
async fn a_mount_can_be_narrowed_to_reads_or_to_named_tools() {
    let entry =
        json!({"read_only": true, "include_tools": ["count", "write", "odd"], "exclude_tools": ["odd", "cuont"]});
    let (_web, host) = serve(entry).await;
    assert_eq!(offered(&host).await, ["s__count"]);
    assert_eq!(
        host.status()[0].warnings,
        ["its entry names a tool `cuont`, which it does not have; did you mean `count`?"]
    );
}
