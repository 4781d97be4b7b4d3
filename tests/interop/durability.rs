//! Watches the real process's system calls, to see when the journal is synced.

use std::process::Command;

use crate::support::*;

/// The syncs and writes of a command that succeeds, a line each.
fn traced(project: &Project, args: &[&str]) -> String {
    let mut strace = Command::new("strace");
    strace.args(["-f", "-y", "-s", "5000", "-e", "trace=fsync,fdatasync,write,writev,pwrite64", "-o", "trace"]);
    strace.args([BINARY, "--state-dir"]).arg(&project.state).args(args);
    strace.current_dir(&project.dir).envs(project.variables());
    project.spawn_command(strace).exits(0);
    project.read("trace").unwrap().replace('\\', "")
}

#[test]
fn the_journal_is_synced_before_each_write_is_sent() {
    let project = Project::new(&format!("{TEAM}policy: [{{ tool: test__append, action: allow }}]"));
    let prompt = script(["one", "two", "three"].map(|line| project.append(line)));
    let trace = traced(&project, &["run", &prompt, "--agent", "worker"]);
    let lines: Vec<&str> = trace.lines().collect();
    let after = |from: usize, parts: &[&str]| {
        from + lines[from..].iter().position(|line| parts.iter().all(|part| line.contains(part))).unwrap()
    };
    let mut sent = 0;
    for call in ["c1", "c2", "c3"] {
        let journalled = after(0, &["journal.db-wal", &format!("\"call-started\",\"call\":\"{call}\"")]);
        let syncing = after(journalled, &["sync(", "journal.db-wal"]);
        let synced = after(syncing, &["sync", "= 0"]);
        sent = after(sent + 1, &["tools/call"]);
        assert!(synced < sent, "{call} was sent on line {sent} of the trace, and synced on line {synced}");
    }
}

#[test]
fn approvals_given_together_share_their_syncs() {
    let project = Project::new(TEAM);
    let children = (0..100).map(|n| delegate("worker", [project.append(&n.to_string())]));
    project.exits(3, &["run", &script([children.collect()])]);
    let calls = project.column("inbox", "id");
    assert_eq!(calls.len(), 100);

    let approve = Vec::from_iter(["approve"].into_iter().chain(calls.iter().map(String::as_str)));
    let syncs = traced(&project, &approve).matches("sync(").count();
    assert!((1..50).contains(&syncs), "{syncs} syncs");
    assert!(project.list("inbox").is_empty());
}
