use serde_json::{Value, json};

use crate::support::*;

const ALLOW: &str = "policy: [{ tool: 'test__*', action: allow }]\n";

/// Appends at once, and replies only when the file `go` exists.
fn hanging(project: &Project, line: &str) -> Value {
    call("test__append_and_wait", json!({"path": project.path("log"), "line": line, "until": project.path("go")}))
}

#[test]
fn a_write_cut_short_by_kill_9_is_an_unknown_outcome_that_only_a_person_settles() {
    for (settle, lines, told) in [
        (&["deny", "c1"][..], 1, "outcome is unknown"),
        (&["answer", "c1", "it worked"], 1, "it worked"),
        (&["approve", "c1"], 2, ""),
    ] {
        let project = Project::new(TEAM);
        let run =
            project.spawn(&["run", &script([hanging(&project, "once")]), "--agent", "worker", "--on-ask", "allow"]);
        wait_until("the write", || !project.lines().is_empty());
        run.kill();
        project.write("go", "");
        assert_eq!(
            (project.column("inbox", "kind"), project.column("calls", "state")),
            (vec!["unknown-outcome".into()], vec!["unknown".into()])
        );
        project.exits(3, &["resume", "--on-ask", "allow"]);
        assert_eq!(project.lines(), ["once"]);
        project.ok(settle);
        project.ok(&["resume"]).says(told);
        assert_eq!(project.lines().len(), lines);
    }
}

#[test]
fn dying_in_the_third_write_of_a_step_repeats_none() {
    let project = Project::new(&format!("{TEAM}{ALLOW}"));
    let run = project.spawn(&[
        "run",
        &script([json!([project.append("1"), project.append("2"), hanging(&project, "3")])]),
        "--agent",
        "worker",
    ]);
    wait_until("the third write", || {
        project.lines().len() == 3 && project.column("calls", "state") == ["ok", "ok", "running"]
    });
    run.kill();
    project.exits(3, &["resume"]);
    assert_eq!((project.column("inbox", "id"), project.lines().len()), (vec!["c3".into()], 3));
}

#[test]
fn a_read_cut_short_is_simply_made_again() {
    let project = Project::new(TEAM);
    let run = project.spawn(&[
        "run",
        &script([call("test__wait_for", json!({"path": project.path("go")}))]),
        "--agent",
        "worker",
    ]);
    project.await_task("t1", "waiting_on", "tool");
    run.kill();
    project.write("go", "");
    project.ok(&["resume"]);
    assert_eq!((project.column("calls", "state"), project.model.asked().len()), (vec!["ok".into()], 2));
}

#[test]
fn a_write_whose_server_dies_is_not_retried() {
    let project = Project::new(&format!("{TEAM}{ALLOW}"));
    project.exits(
        3,
        &[
            "run",
            &script([call("test__append_and_die", json!({"path": project.path("log"), "line": "once"}))]),
            "--agent",
            "worker",
        ],
    );
    assert_eq!(
        (project.column("inbox", "kind"), project.lines()),
        (vec!["unknown-outcome".into()], vec!["once".into()])
    );
}

#[test]
fn after_a_cancel_every_call_has_a_result_and_the_unknown_write_is_not_repeated_unasked() {
    let project = Project::new(&format!("{TEAM}{ALLOW}"));
    let slow = json!([hanging(&project, "once"), call("test__wait_for", json!({"path": project.path("go")}))]);
    let run = project.spawn(&["run", &script([slow, hanging(&project, "once")]), "--agent", "worker"]);
    wait_until("the write", || !project.lines().is_empty());
    project.ok(&["cancel", "t1"]);
    run.exits(1).says("Still in the inbox");
    assert_eq!(project.column("calls", "state"), ["unknown", "canceled"]);

    project.write("go", "");
    project.ok(&["fork", "t1"]);
    project.exits(3, &["resume", "--on-ask", "allow"]);
    assert_eq!(project.model.last_asked_by("worker").results().len(), 2);
    assert_eq!(project.column("inbox", "reason")[1], "it repeats c1, which may have taken effect already");
    project.ok(&["deny", "c3"]);
    project.ok(&["approve", "c1"]);
    project.ok(&["resume"]);
    assert_eq!((project.lines().len(), project.list("inbox").len()), (2, 0));
}

#[test]
fn a_full_disk_stops_new_calls_and_loses_nothing() {
    let project = Project::new(&format!("{TEAM}{ALLOW}agent_defaults: {{ max_iterations: 99 }}"));
    // The large results make the journal outgrow the limit, however its log is reused.
    let step =
        |line: u32| json!([project.append(&line.to_string()), call("test__big", json!({"bytes": 100_000 + line}))]);
    let prompt = script((0..60).map(step));
    let mut limited = std::process::Command::new("sh");
    limited
        .args(["-c", "ulimit -f 800; exec \"$@\"", "sh", BINARY, "--state-dir"])
        .arg(&project.state)
        .args(["run", &prompt, "--agent", "worker"]);
    limited.current_dir(&project.dir).envs(project.variables());
    project.spawn_command(limited).exits(1).says("cannot be written");
    let written = project.lines().len();
    assert!((1..60).contains(&written) && written <= project.list("calls").len(), "{written}");

    for unknown in project.column("inbox", "id") {
        project.ok(&["answer", &unknown, "it was written"]);
    }
    project.ok(&["resume"]);
    assert_eq!(project.lines(), Vec::from_iter((0..60).map(|line| line.to_string())));
}

fn parked_with_approval() -> (Project, std::path::PathBuf) {
    let project = Project::new(TEAM);
    project.ok(&["run", "hello"]);
    project.exits(3, &["run", &script([project.append("intended")]), "--agent", "worker"]);
    project.ok(&["approve", "c1"]);
    let journal = project.state.join("journal.db");
    (project, journal)
}

#[test]
fn a_damaged_journal_starts_no_call_and_is_left_as_it_is() {
    let tamper = |bytes: &mut Vec<u8>| {
        let places: Vec<usize> = (0..bytes.len()).filter(|at| bytes[*at..].starts_with(b"intended")).collect();
        places.into_iter().for_each(|at| bytes[at] = b'X');
    };
    let damages: [fn(&mut Vec<u8>); 3] = [tamper, |bytes| bytes[..100].fill(7), |bytes| bytes.truncate(9000)];
    for damage in damages {
        let (project, journal) = parked_with_approval();
        let mut bytes = std::fs::read(&journal).unwrap();
        damage(&mut bytes);
        std::fs::write(&journal, &bytes).unwrap();
        project.exits(1, &["resume"]).says("is damaged");
        project.exits(1, &["check", "--offline"]).says("is damaged");
        assert!(project.lines().is_empty() && std::fs::read(&journal).unwrap() == bytes);
    }
}

#[test]
fn a_journal_from_a_later_version_is_refused() {
    let (project, journal) = parked_with_approval();
    rusqlite::Connection::open(journal).unwrap().pragma_update(None, "user_version", 999).unwrap();
    project.exits(1, &["tasks"]).says("newer Flightdeck");
}

#[test]
fn the_indexes_are_rebuilt_from_the_events() {
    let (project, journal) = parked_with_approval();
    rusqlite::Connection::open(journal)
        .unwrap()
        .execute_batch("DELETE FROM runs; DELETE FROM tasks; DELETE FROM counters")
        .unwrap();
    project.ok(&["resume"]);
    assert_eq!(
        (project.lines(), project.ok(&["fork", "t1", "--json"]).json()["id"].clone()),
        (vec!["intended".into()], json!("t3"))
    );
}
