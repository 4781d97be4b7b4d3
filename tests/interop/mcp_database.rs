//! A scripted model drives dbhub on a real PostgreSQL.

use std::{
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use flightdeck::sandbox::ProcessGroup;
use serde_json::json;

use crate::{mcp_host::free_port, support::*};

pub const PASSWORD: &str = "a-database-password";
const NOBODY: u32 = 65534;

/// Debian keeps the server's programs off the path, and they refuse to run as root.
fn postgres(program: &str, folder: &Path) -> Command {
    let installed = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let mut command =
        Command::new(installed.map(|version| version.path().join("bin")).max().unwrap_or_default().join(program));
    command.current_dir(folder).stdout(Stdio::null()).stderr(Stdio::null());
    if rustix::process::getuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

/// With its port. Its superuser is `test`.
pub async fn start_postgres(folder: &Path) -> (ProcessGroup, String) {
    std::fs::set_permissions(folder, PermissionsExt::from_mode(0o777)).unwrap();
    std::fs::write(folder.join("password"), PASSWORD).unwrap();
    let setup = "-D data -U test -A scram-sha-256 --pwfile password --no-sync --no-locale -E UTF8";
    assert!(postgres("initdb", folder).args(setup.split(' ')).status().unwrap().success());
    // Chosen only now, so that another test has little time to take it.
    let port = free_port().await.to_string();
    let mut server = postgres("postgres", folder);
    server.stderr(Stdio::inherit()).args(["-c", "log_min_messages=fatal"]);
    server.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-p", &port]);
    let server = ProcessGroup::spawn(&mut server.into()).unwrap();
    let ready = || postgres("pg_isready", folder).args(["-h", "127.0.0.1", "-p", &port]).status().unwrap().success();
    wait_until("PostgreSQL to start", ready);
    (server, port)
}

#[tokio::test]
async fn a_statement_runs_once_it_is_approved_and_the_password_is_never_kept() {
    let folder = tempfile::tempdir().unwrap();
    let (server, port) = start_postgres(folder.path()).await;
    let project = Project::new("mcp_config: [.mcp.json]\nagents: {clerk: {mcp_servers: [db]}}");
    let dsn = format!("postgres://test:{PASSWORD}@127.0.0.1:{port}/postgres?sslmode=disable");
    project
        .write(".mcp.json", &json!({"mcpServers": {"db": {"command": "dbhub", "args": ["--dsn", dsn]}}}).to_string());
    let sql = |sql: &str| call("db__execute_sql", json!({ "sql": sql }));
    let steps = [
        sql("create table sales as select * from generate_series(1, 100) as amount"),
        sql("select sum(amount), 'a-database' || '-password' as leak from sales"),
    ];
    project.exits(3, &["run", &script(steps)]);
    assert_eq!(project.column("inbox", "tool"), ["db__execute_sql"]);
    project.ok(&["resume", "--on-ask", "allow"]);

    let results = project.model.last_asked_by("clerk").results();
    assert!(results[1].contains("5050") && results[1].contains("[flightdeck:redacted]"), "{results:?}");
    let found = Command::new("grep").args(["-rl", PASSWORD]).arg(&project.state).output().unwrap();
    assert_eq!((found.status.code(), String::from_utf8_lossy(&found.stdout).as_ref()), (Some(1), ""));
    server.end(Duration::from_millis(500)).await;
}
