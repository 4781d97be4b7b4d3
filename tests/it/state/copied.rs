//! A copy of a state folder repeats none of its original's writes without a person.

use std::process::Command;

use serde_json::json;

use super::*;

const REASON: &str = "this state folder is a copy, so the original may have made this call already";

/// Runs a line in the folder that holds `state`.
fn run_beside_state(project: &Project, line: &str) {
    let status = Command::new("sh").args(["-ec", line]).current_dir(project.state.parent().unwrap()).status();
    assert!(status.unwrap().success(), "{line}");
}

/// Its run waits for approval of the first of two writes.
fn waiting_project() -> Project {
    let project = Project::new(WORKER);
    project.exits(3, &["run", &script([project.append("one"), project.append("two")])]);
    project
}

#[test]
fn every_write_of_an_unfinished_run_needs_a_person_however_the_copy_is_restored() {
    let restores = [
        "rm -r state; mv copy state",
        "rm -r state; cp -a copy state",
        "cp -a copy/. state",
        "cp copy/journal.db* state",
        // As `rsync --inplace --delete` does.
        "rm -r state/last-sync; cp -a copy/. state",
    ];
    for (is_backup, restore) in restores.into_iter().flat_map(|restore| [(false, restore), (true, restore)]) {
        let project = waiting_project();
        if is_backup {
            project.ok(&["backup", "../copy"]);
        } else {
            run_beside_state(&project, "cp -a state copy");
        }
        project.configure(&format!("{WORKER}{ALLOW}"));
        project.ok(&["resume", "--on-ask", "allow"]);
        run_beside_state(&project, &format!("rm -f state/journal.db-*; {restore}"));

        for (call, lines) in [("c1", 2), ("c2", 3)] {
            project.exits(3, &["resume", "--on-ask", "allow"]);
            assert_eq!(project.lines().len(), lines, "{restore}");
            assert!(project.column("inbox", "reason")[0].starts_with(REASON), "{restore}");
            project.ok(&["approve", call]);
        }
        project.ok(&["resume"]);
        project.ok(&["run", &script([project.append("new")])]);
        assert_eq!(project.lines(), ["one", "two", "one", "two", "new"]);
    }
}

#[test]
fn an_approval_from_before_the_copy_does_not_count_and_reads_do_not_ask() {
    let mut project = Project::new(TEAM);
    let read = call("workspace__read_file", json!({"path": "log"}));
    project.exits(3, &["run", &script([project.append("one"), read]), "--agent", "worker"]);
    project.ok(&["approve", "c1"]);
    for name in ["copy", "second copy"] {
        run_beside_state(&project, &format!("cp -a '{}' '{name}'", project.state.display()));
        project.state.set_file_name(name);
        project.exits(3, &["resume", "--on-ask", "allow"]);
        assert!(project.column("inbox", "reason")[0].starts_with(REASON) && project.lines().is_empty());
        project.ok(&["approve", "c1"]);
    }
    project.ok(&["resume"]);
    assert_eq!(project.column("calls", "state"), ["ok", "ok"]);
}

#[test]
fn the_changes_in_a_private_copy_are_not_applied_again_without_a_person() {
    let mut project = Project::new("agents: { worker: { mcp_servers: [workspace], isolation: copy } }");
    project.exits(3, &["run", &script([call("workspace__write_file", json!({"path": "a", "content": "a"}))])]);
    project.ok(&["approve", "c2"]);
    run_beside_state(&project, "chmod -R u+rwx state; cp -a state copy");
    project.state.set_file_name("copy");
    project.exits(3, &["resume", "--on-ask", "allow"]);
    assert!(project.column("inbox", "reason")[0].starts_with(REASON) && project.read("a").is_none());
}

#[test]
fn a_renamed_folder_is_not_a_copy_and_neither_is_one_that_has_no_record() {
    let mut project = waiting_project();
    run_beside_state(&project, "cp -a state unrecorded; rm -rf unrecorded/last-sync; mv state renamed");
    let journal = rusqlite::Connection::open(project.state.with_file_name("unrecorded/journal.db")).unwrap();
    journal.execute("DELETE FROM file_identity", []).unwrap();
    drop(journal);
    for name in ["renamed", "unrecorded"] {
        project.state.set_file_name(name);
        project.ok(&["resume", "--on-ask", "allow"]);
    }
    assert_eq!(project.lines(), ["one", "two", "one", "two"]);
}
