//! Running a batch again: after a kill, an approval, a failure or an edit. No write is ever made twice.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::*;

const ALLOW: [&str; 2] = ["--on-ask", "allow"];

#[test]
fn after_a_kill_each_unfinished_run_carries_on() {
    let project = Project::new(WORKER);
    let slow = |id| (id, vec![project.append(id), json!({"text": id, "after": project.path("go")})]);
    write_lines(&project, [("quick", vec![]), slow("a"), slow("b"), slow("c")]);
    let running = project.spawn(&batch(&["--on-ask", "allow", "--concurrency", "2"]));
    for task in ["t2", "t3"] {
        project.await_task(task, "steps", 1);
        project.await_task(task, "waiting_on", "model");
    }
    running.kill();
    project.write("go", "");
    std::fs::rename(project.dir.join("out"), project.dir.join("moved")).unwrap();

    project
        .ok(&["run", "--batch", "lines.jsonl", "--out", "moved", "--on-ask", "allow"])
        .says("4 completed (1 done before)");
    let mut written = project.lines();
    written.sort();
    assert_eq!(written, ["a", "b", "c"]);
    assert_eq!(project.column("tasks", "state"), ["completed"; 4]);
}

#[test]
fn a_parked_line_holds_no_slot_and_goes_on_after_its_approval() {
    let project = Project::new(WORKER);
    write_lines(
        &project,
        [("asks", vec![project.append("once"), json!("written")]), ("bad", vec![http_error(400, "no")])],
    );
    project.exits(3, &batch(&["--concurrency", "1"])).says("1 failed, 1 parked").says("approve c1");
    assert_eq!(result(&project, "asks")["waiting_on"], "operator");
    project.exits(3, &batch(&[]));
    project.ok(&["approve", "c1"]);
    project.exits(1, &batch(&[]));
    assert_eq!((result(&project, "asks")["result"].as_str(), project.lines()), (Some("written"), vec!["once".into()]));
    assert_eq!(project.list("tasks").len(), 2);
}

#[test]
fn a_batch_that_waits_ends_when_its_lines_have_been_answered_from_elsewhere() {
    let project = Project::new(WORKER);
    write_lines(&project, ["a", "b"].map(|id| (id, vec![project.append(id)])));
    let running = project.spawn(&batch(&["--on-ask", "wait", "--concurrency", "1"]));
    project.await_inbox(2);
    project.ok(&["approve", "c2"]);
    project.ok(&["deny", "c1"]);
    running.exits(0);
    assert_eq!(project.lines(), ["b"]);
}

#[test]
fn only_changed_lines_run_again_and_fresh_runs_all() {
    let project = Project::new(WORKER);
    let says = |id, text: &str| (id, vec![json!(text)]);
    write_lines(&project, [says("a", "one"), says("b", "two"), ("c", vec![project.append("never")])]);
    project.exits(3, &batch(&[]));
    write_lines(&project, [says("new", "zero"), says("a", "one"), says("b", "three"), says("c", "four")]);
    project.ok(&batch(&[])).says("4 completed (1 done before)");
    assert_eq!(result(&project, "b")["result"], "three");
    assert_eq!((project.task("t3")["state"].as_str(), project.list("inbox").len()), (Some("canceled"), 0));

    project.write("out/a.json", "{\"id\": \"t");
    project.ok(&batch(&[]));
    assert_eq!((result(&project, "a")["id"].as_str(), project.model.asked().len()), (Some("t1"), 6));
    project.ok(&batch(&["--fresh"]));
    project.ok(&batch(&[]));
    assert_eq!(project.model.asked().len(), 10);
}

#[test]
fn a_result_keeps_its_answer_when_its_task_is_forked() {
    let project = Project::new(WORKER);
    write_lines(&project, [("a", vec![json!("one")])]);
    project.ok(&batch(&[]));
    let before = result(&project, "a");
    project.ok(&["fork", "t1", "--agent", "other"]);
    project.ok(&["resume"]);
    project.ok(&batch(&[]));
    assert_eq!(result(&project, "a"), before);
}

/// Answers `status` once, at turn `turn`.
fn stumbling(cluster: &str, turn: usize, status: u16) -> Project {
    let stumbled = AtomicBool::new(false);
    Project::with_model(&format!("{cluster}{IMPATIENT}"), move |asked| {
        match asked.turn() == turn && !stumbled.swap(true, SeqCst) {
            true => http_error(status, "not now"),
            false => asked.scripted(),
        }
    })
}

#[test]
fn a_failure_that_may_pass_is_retried_where_it_happened() {
    // Before the model has ever answered the task fails, and afterwards it is held behind an outage.
    for turn in [0, 1] {
        let project = stumbling(WORKER, turn, 503);
        write_lines(&project, [("a", vec![project.append("once"), json!("done")])]);
        assert_eq!(project.ok(&batch(&["--on-ask", "allow", "--json"])).json()["retry_rate"], 1.0);
        assert_eq!((&result(&project, "a")["forked_from"], project.lines()), (&json!("t1"), vec!["once".into()]));
        assert_eq!(project.list("inbox").len(), 0);
    }
}

#[test]
fn retries_are_bounded_and_an_empty_account_gets_none() {
    for (status, code, requests) in [(503, 1, 2), (402, 3, 1)] {
        let project = Project::new(&format!("{WORKER}{IMPATIENT}"));
        write_lines(&project, [("a", vec![http_error(status, "no")])]);
        project.exits(code, &batch(&["--retries", "1"]));
        assert_eq!(project.model.asked().len(), requests);
    }
}

#[test]
fn retry_failed_forks_the_task_that_failed_even_below_a_flow() {
    let project = stumbling(WORKER, 1, 400);
    project.write("flow.yaml", "nodes: { work: { agent: worker, description: \"{{ input }}\" } }");
    project.configure(&WORKER.replace("agents: {", "agents: { lead: { flow: flow.yaml, subagents: [worker] },"));
    write_lines(&project, [("a", vec![project.append("once"), json!("done")])]);
    project.exits(1, &batch(&ALLOW));
    project.exits(1, &batch(&ALLOW)).says("1 failed (1 done before)");
    project.ok(&batch(&["--retry-failed"]));
    let a = result(&project, "a");
    assert_eq!((&a["forked_from"], &a["result"], project.lines()), (&json!("t1"), &json!("done"), vec!["once".into()]));
}

#[test]
fn naming_the_entry_agent_or_no_longer_naming_it_changes_no_line() {
    let project = Project::new(WORKER);
    write_lines(&project, [("a", vec![project.append("once")])]);
    project.ok(&batch(&["--on-ask", "allow", "--agent", "worker"]));
    project.ok(&batch(&ALLOW)).says("1 done before");
    assert_eq!(project.lines(), ["once"]);
}

#[test]
fn results_whose_identity_is_lost_are_kept_and_not_made_again() {
    let project = Project::new(WORKER);
    write_lines(&project, [("a", vec![project.append("once")])]);
    project.ok(&batch(&ALLOW));
    std::fs::remove_dir_all(project.dir.join("out/batch")).unwrap();
    project.exits(1, &batch(&ALLOW)).says("identity is missing");
    assert_eq!((project.lines(), &result(&project, "a")["state"]), (vec!["once".into()], &json!("completed")));
    project.ok(&batch(&["--fresh", "--on-ask", "allow"]));
}

#[test]
fn under_another_state_folder_no_line_that_has_begun_starts_over() {
    let mut project = Project::new(WORKER);
    let (own, other) = (project.state.clone(), project.state.with_extension("other"));
    let ending = with_wait(http_error(400, "no"), &project);
    write_lines(&project, [("a", vec![project.append("once"), ending])]);
    let running = project.spawn(&batch(&ALLOW));
    wait_until("the second request", || project.model.asked().len() == 2);
    wait_until("the mark", || project.read("out/batch/unfinished").is_some());
    running.kill();
    project.write("go", "");
    project.state = other.clone();
    project.exits(1, &batch(&ALLOW)).says("unfinished lines in another journal").says(own.to_str().unwrap());
    project.state = own;
    project.exits(1, &batch(&ALLOW)).says("1 failed");

    project.state = other;
    write_lines(
        &project,
        [("a", vec![project.append("once"), with_wait(http_error(400, "no"), &project)]), ("b", vec![])],
    );
    project.exits(1, &batch(&["--retry-failed", "--on-ask", "allow"])).says("another journal").says("1 completed");
    assert_eq!((project.lines(), &result(&project, "a")["state"]), (vec!["once".into()], &json!("failed")));
}

fn with_wait(mut step: Value, project: &Project) -> Value {
    step["after"] = project.path("go").into();
    step
}

#[test]
fn a_line_that_starts_anew_does_not_repeat_a_write_whose_outcome_is_unknown() {
    let project = Project::new(WORKER);
    let fatal = call("test__append_and_die", json!({"path": project.path("log"), "line": "once"}));
    write_lines(&project, [("a", vec![fatal])]);
    project.exits(3, &batch(&ALLOW));
    project.exits(3, &batch(&["--fresh", "--on-ask", "allow"]));
    assert_eq!(project.column("inbox", "kind"), ["unknown-outcome", "approval"]);
    assert_eq!(project.lines(), ["once"]);
}

#[test]
fn a_lines_own_workspace_moves_with_the_folder() {
    let project = Project::new(WORKER);
    write_lines(&project, [("a", vec![call("workspace__write_file", json!({"path": "made", "content": "x"}))])]);
    project.exits(3, &batch(&["--own-workspace"]));
    std::fs::rename(project.dir.join("out"), project.dir.join("moved")).unwrap();
    project.ok(&["run", "--batch", "lines.jsonl", "--out", "moved", "--own-workspace", "--on-ask", "allow"]);
    assert_eq!(project.read("moved/workspaces/a/made").as_deref(), Some("x"));
}

#[test]
fn a_pruned_line_never_runs_again() {
    let project = Project::new(WORKER);
    write_lines(&project, [("a", vec![project.append("once")]), ("b", vec![http_error(400, "no")])]);
    project.exits(1, &batch(&ALLOW));
    project.ok(&["run", "newest"]);
    project.ok(&["prune", "--older-than", "0"]).says("Dropped 2 run");
    project.exits(1, &batch(&ALLOW)).says("1 completed, 1 failed (2 done before)");

    project.exits(1, &batch(&["--retry-failed"])).says("1 completed, 1 refused").says("was pruned");
    assert_eq!(result(&project, "b")["state"], "failed");

    std::fs::remove_file(project.dir.join("out/a.json")).unwrap();
    let rebuild_indexes = "DELETE FROM counters";
    rusqlite::Connection::open(project.state.join("journal.db")).unwrap().execute(rebuild_indexes, []).unwrap();
    project.exits(1, &batch(&ALLOW)).says("1 failed, 1 refused").says("was pruned");
    assert_eq!((project.lines(), project.list("tasks").len()), (vec!["once".into()], 1));

    project.exits(1, &batch(&["--on-ask", "allow", "--fresh"])).says("1 completed, 1 failed");
    assert_eq!(project.lines(), ["once", "once"]);
}
