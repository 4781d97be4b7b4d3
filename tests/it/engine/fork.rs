use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use serde_json::{Value, json};

use crate::support::*;

const ALLOW: &str = "policy: [{ tool: 'test__*', action: allow }, { tool: 'workspace__*', action: allow }]\n";

/// A project whose model refuses each step that is `"FLAKY"` until the flag is set, and then echoes.
fn flaky(cluster: &str) -> (Project, Arc<AtomicBool>) {
    let mended = Arc::new(AtomicBool::new(false));
    let seen = mended.clone();
    let reply = move |asked: &Asked| match asked.scripted() {
        step if step != "FLAKY" => step,
        _ if seen.load(Ordering::SeqCst) => call("test__echo", json!({"text": "mended"})),
        _ => http_error(400, "flaky"),
    };
    (Project::with_model(&format!("{cluster}{ALLOW}"), reply), mended)
}

fn wait_for_file(project: &Project, file: &str) -> Value {
    call("test__wait_for", json!({"path": project.path(file)}))
}

#[test]
fn a_child_that_fails_at_step_9_goes_on_from_there_and_its_sibling_never_notices() {
    let (project, mended) = flaky(TEAM);
    let steps = (1..=8).map(|step| project.append(&step.to_string())).chain([json!("FLAKY"), json!("all ten")]);
    let run = project.spawn(&[
        "run",
        &script([json!([delegate("worker", steps), delegate("other", [wait_for_file(&project, "go")])])]),
    ]);
    project.await_task("t2", "state", "failed");
    mended.store(true, Ordering::SeqCst);
    project.ok(&["fork", "t2"]).says("keeps 8 steps");
    project.await_task("t4", "state", "completed");
    project.write("go", "");
    run.exits(0);
    assert_eq!(project.lines().len(), 8);
    assert_eq!(project.column("tasks", "forked_from"), ["null", "null", "null", "t2"]);
    assert_eq!(project.column("tasks", "state"), ["completed", "failed", "completed", "completed"]);
    assert_eq!(
        (project.model.last_asked_by("lead").results()[0].as_str(), project.model.asked_by("other").len()),
        ("all ten", 2)
    );
}

#[test]
fn one_fix_to_a_grandchild_repairs_a_run_that_has_ended() {
    let (project, mended) = flaky(TEAM);
    let middle = delegate(
        "worker",
        [json!([delegate("other", [project.append("sibling")]), delegate("other", [json!("FLAKY")])])],
    );
    project.ok(&["run", &script([middle])]).says("Task t4 failed");
    let before = project.list("tasks");
    mended.store(true, Ordering::SeqCst);
    project.ok(&["fork", "t4"]).says("2 tasks above it");
    let root = project.ok(&["resume", "--json"]).json();
    assert_eq!(
        (&root[0]["result"], &root[0]["forked_from"], &root[0]["run"]),
        (&json!("mended"), &json!("t1"), &json!("t1"))
    );
    assert_eq!(project.lines(), ["sibling"]);
    for (before, after) in before.iter().zip(project.list("tasks")) {
        ["state", "result", "error", "steps"].iter().for_each(|field| assert_eq!(before[field], after[field]));
    }
}

#[test]
fn a_rewind_lists_dropped_writes_first_and_their_tools_ask_again() {
    let (project, _) = flaky(TEAM);
    project.ok(&["run", &script([project.append("1"), delegate("other", [project.append("2")])]), "--agent", "worker"]);
    project.exits(1, &["fork", "t1", "--at", "1"]).says("c3").says("--yes");
    project.exits(1, &["fork", "t1", "--at", "9"]).says("no step 9");
    assert_eq!(project.list("tasks").len(), 2);
    project.ok(&["fork", "t1", "--at", "1", "--yes", "--note", "carefully"]);
    project.exits(3, &["resume"]);
    assert_eq!(
        project.column("inbox", "reason"),
        ["an attempt before t3 wrote with this tool, so this may be a repeat"]
    );
    assert_eq!(project.lines(), ["1", "2"]);
    assert_eq!(project.model.last_asked_by("worker").messages("user")[1], "carefully");
}

#[test]
fn a_rewind_can_undo_its_dropped_writes_before_it_starts() {
    let (project, _) = flaky(TEAM);
    project.write("a.txt", "original");
    let steps = [
        call("workspace__read_file", json!({"path": "a.txt"})),
        call("workspace__write_file", json!({"path": "a.txt", "content": "spoilt"})),
    ];
    project.ok(&["run", &script(steps), "--agent", "worker"]);
    project.ok(&["fork", "t1", "--at", "0", "--yes", "--undo"]);
    project.exits(3, &["resume"]);
    assert_eq!(project.read("a.txt").unwrap(), "original");
    assert!(project.model.last_asked_by("worker").results()[0].contains("original"));
}

#[test]
fn a_fork_takes_a_corrected_result_and_another_model() {
    let models = "models:\n  default: { provider: openai-compatible, name: small, base_url: \"$MODEL\" }\n  big: { provider: openai-compatible, name: large, base_url: \"$MODEL\" }\n";
    let project = Project::new(&format!("{TEAM}{models}"));
    project.ok(&["run", &script([call("test__echo", json!({"text": "41"}))]), "--agent", "worker"]);
    project.exits(2, &["fork", "t1", "--model", "bug"]).says("big");
    project.ok(&["fork", "t1", "--result", "c1=42", "--model", "big"]);
    assert_eq!(project.ok(&["resume"]).stdout, "42\n");
    assert_eq!(project.model.last_asked_by("worker").body["model"], "large");
    assert_eq!(project.column("calls", "result"), ["41"]);
}

#[test]
fn reassign_works_on_a_queued_task_and_on_one_that_waits_for_approval() {
    let project = Project::new(&format!("{TEAM}agent_defaults: {{ max_concurrency: 1 }}"));
    let children = json!([
        delegate("worker", [wait_for_file(&project, "log")]),
        delegate("worker", [project.append("a"), project.append("b")])
    ]);
    let run = project.spawn(&["run", &script([children]), "--on-ask", "wait"]);
    project.await_task("t2", "waiting_on", "tool");
    project.ok(&["reassign", "t3"]).says("0/1, 0 queued").says("subtask, task");
    project.ok(&["reassign", "t3", "other"]);
    let lapsed = project.await_inbox(1)[0]["id"].as_str().unwrap().to_owned();
    project.ok(&["reassign", "t4", "other"]);
    project.exits(1, &["approve", &lapsed]);
    project.ok(&["approve", project.await_inbox(1)[0]["id"].as_str().unwrap()]);
    run.exits(0);
    assert_eq!(project.lines(), ["b"]);
    assert_eq!(project.column("tasks", "state"), ["completed", "completed", "canceled", "canceled", "completed"]);
}

#[test]
fn forking_a_live_task_lets_its_write_finish_and_adopts_its_children() {
    let (project, _) = flaky(TEAM);
    let slow = call("test__append", json!({"path": project.path("log"), "line": "once", "delay_ms": 1000}));
    let run = project.spawn(&[
        "run",
        &script([json!([slow, delegate("other", [wait_for_file(&project, "go"), json!("adopted")])])]),
        "--agent",
        "worker",
    ]);
    wait_until("the write", || !project.lines().is_empty());
    project.ok(&["fork", "t1"]);
    assert_eq!((&project.task("t2")["parent"], project.list("inbox").len()), (&json!("t3"), 0));
    project.write("go", "");
    assert_eq!(run.exits(0).stdout, "adopted\n");
    assert_eq!(project.lines(), ["once"]);
}

#[test]
fn a_held_failure_keeps_the_parent_waiting_until_it_is_settled() {
    let (project, mended) = flaky(&format!("{TEAM}agent_defaults: {{ on_failure: hold }}\n"));
    project.exits(3, &["run", &script([json!(vec![delegate("worker", [json!("FLAKY")]); 3])])]);
    assert_eq!(project.column("inbox", "kind"), ["held-failure"; 3]);
    project.exits(3, &["resume", "--on-ask", "allow"]);
    mended.store(true, Ordering::SeqCst);
    for settle in [&["approve", "c1"][..], &["deny", "c2"], &["answer", "c3", "by hand"]] {
        project.ok(settle);
    }
    project.ok(&["resume"]);
    let results = project.model.last_asked_by("lead").results();
    assert_eq!(
        (results[0].as_str(), &results[1][..21], results[2].as_str()),
        ("mended", "Error: Task t3 failed", "by hand")
    );
}

#[test]
fn from_a_flow_to_a_model_only_a_summary_carries_over() {
    let project = super::flows::flow_project(
        "nodes:\n  look: { tool: test__echo, arguments: { text: seen } }\n  trip: { needs: [look], tool: test__fail, arguments: { text: no } }",
    );
    project.exits(1, &["run", "the job"]);
    project.ok(&["reassign", "t1", "other"]).says("starts again");
    project.ok(&["resume"]);
    let told = project.model.last_asked_by("other").messages("user").remove(0);
    assert!(told.starts_with("the job") && told.contains("ok: seen"), "{told}");
}
