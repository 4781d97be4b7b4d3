//! Private copies, through the real binary with a scripted model. Each test runs with both mechanisms.

mod applying;
mod crashes;
mod flows;
mod history;
mod large;
mod no_namespaces;
mod reporting;
mod retention;
mod working;

use std::process::Command;

use flightdeck::{
    protocol::TaskId,
    sandbox::can_enforce_read_only,
    workspace::copies::{CopyStart, CopyStore, Mechanism},
};
use serde_json::{Value, json};

use crate::support::*;

const CLUSTER: &str = "
agent_defaults: { mcp_servers: [workspace] }
agents:
  lead: { isolation: copy, subagents: [coder, reviewer] }
  coder: { description: Edits., isolation: copy }
  reviewer: { description: Reviews. }
";
const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n11\n12\n";

/// A project for each mechanism that works here. None, where commands cannot run unasked.
fn projects(cluster: &str) -> Vec<Project> {
    let [workspace, state] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let store = CopyStore::new(state.path(), Some(Mechanism::Overlay));
    let has_overlay = store.open(TaskId(1), workspace.path(), CopyStart::Workspace).is_ok();
    let mechanisms = [("portable", can_enforce_read_only()), ("overlay", can_enforce_read_only() && has_overlay)];
    let project = |(mechanism, _): (&str, bool)| {
        let mut project = Project::new(cluster);
        project.env.push(("FLIGHTDECK_COPY".into(), mechanism.into()));
        project.write("a.txt", LINES);
        project
    };
    mechanisms.into_iter().filter(|(_, works)| *works).map(project).collect()
}

fn write(path: &str, content: &str) -> Value {
    call("workspace__write_file", json!({"path": path, "content": content}))
}

fn shell(command: &str) -> Value {
    call("workspace__shell", json!({"command": command}))
}

/// Runs until the one approval waits, and returns its id.
#[track_caller]
fn run_to_review(project: &Project, steps: impl IntoIterator<Item = Value>) -> String {
    project.exits(3, &["run", &script(steps)]);
    waiting_review(project)
}

#[track_caller]
fn waiting_review(project: &Project) -> String {
    let inbox = project.list("inbox");
    assert!(inbox.len() == 1 && inbox[0]["tool"] == "apply_changes", "{inbox:#?}");
    inbox[0]["id"].as_str().unwrap().into()
}

fn git(project: &Project, arguments: &[&str]) -> Option<String> {
    let output =
        Command::new("git").current_dir(&project.dir).envs(project.variables()).args(arguments).output().ok()?;
    assert!(output.status.success(), "{output:?}");
    Some(String::from_utf8(output.stdout).unwrap())
}

/// False if Git is not installed.
fn commit_all(project: &Project) -> bool {
    let steps: [&[&str]; 5] = [
        &["init", "-q"],
        &["config", "user.name", "Test"],
        &["config", "user.email", "test@example.com"],
        &["add", "-A"],
        &["commit", "-qm", "start"],
    ];
    steps.into_iter().all(|step| git(project, step).is_some())
}
