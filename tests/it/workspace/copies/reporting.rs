//! What `diff`, `show`, `undo` and the artifacts say about a task's changes.

use super::*;

#[test]
fn the_diff_has_what_an_interrupted_command_wrote() {
    for project in projects(CLUSTER) {
        let run = project.spawn(&["run", &script([shell("echo half > b.txt; touch started; sleep 100")])]);
        let copy = project.state.join("copies/tasks/t1");
        wait_until("the command", || ["files", "upper"].iter().any(|it| copy.join(it).join("started").exists()));
        run.kill();
        project.ok(&["diff", "t1"]).says("+half");
        project.ok(&["diff", "t1", "--step", "1"]).says("+half");
        assert_eq!(project.column("inbox", "kind"), ["unknown-outcome"]);
        project.ok(&["cancel", "t1"]);
        project.ok(&["diff", "t1"]).says("+half");
    }
}

#[test]
fn after_a_partial_apply_the_applied_and_the_left_out_changes_are_apart() {
    for project in projects(CLUSTER).into_iter().filter(commit_all) {
        let edit = shell("sed -i 's/^1$/one/; s/12/twelve/' a.txt; echo c > c.txt");
        let item = run_to_review(&project, [delegate("coder", [write("b.txt", "b\n")]), edit, "Done.".into()]);
        project.ok(&["approve", &item, "--args", r#"{"files": ["c.txt"], "hunks": {"a.txt": [2]}}"#]);
        project.ok(&["resume"]).says("to 2 files (+2 -1). The changes that were left out, to 2 files (+2 -1), are in");

        let applied = project.ok(&["diff", "t1"]).stdout;
        assert!(applied.contains("+twelve") && !applied.contains("+one") && !applied.contains("b.txt"), "{applied}");
        assert_eq!(project.ok(&["artifact", "a2"]).stdout, applied);
        project.ok(&["show", "t1"]).says("Changed files: `a.txt`, `c.txt`\n").says("a1 `left-out-t1.patch`");
        project.ok(&["undo", "t1", "--dry-run"]).says("the changes to 2 files (+2 -1)");

        project.write("rest.patch", &project.ok(&["artifact", "a1"]).stdout);
        git(&project, &["apply", "rest.patch"]);
        let whole = LINES.replacen("1\n", "one\n", 1).replace("12", "twelve");
        assert_eq!(["a.txt", "b.txt"].map(|file| project.read(file).unwrap()), [whole, "b\n".into()]);
    }
}

#[test]
fn undo_leaves_out_an_approved_command_that_could_not_leave_its_copy() {
    for project in projects(CLUSTER) {
        let long = call("workspace__shell", json!({"command": "echo b > b.txt", "timeout_seconds": 3000}));
        let online = call("workspace__shell", json!({"command": "echo c > c.txt", "network": true}));
        project.ok(&["run", &script([long, online]), "--on-ask", "allow"]);
        let said = project.ok(&["undo", "t1"]).stdout;
        assert!(!said.contains("c1 ") && said.contains("c2 workspace__shell cannot be undone"), "{said}");
    }
}

#[test]
fn a_write_of_the_same_content_is_no_change() {
    let project = Project::new("agents: { lead: { mcp_servers: [workspace] } }");
    let long = "line\n".repeat(5000);
    project.write("a.txt", &long);
    let read = call("workspace__read_file", json!({"path": "a.txt"}));
    project.ok(&["run", &script([read, write("a.txt", &long)]), "--on-ask", "allow"]);
    assert!(project.model.last_asked_by("lead").results()[1].contains("a.txt already had this content."));
    assert!(!project.ok(&["show", "t1"]).stdout.contains("Changed files"));
    project.ok(&["undo", "t1"]).says("no writes left");
}

#[test]
fn searches_and_copies_take_no_rules_from_a_utf16_gitignore_as_git_does() {
    for project in projects(CLUSTER) {
        let rules: Vec<u8> = "\u{feff}*.log\r\nout/\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        std::fs::write(project.dir.join(".gitignore"), rules).unwrap();
        project.write("old.log", "old\n");
        if commit_all(&project) {
            assert!(git(&project, &["ls-files"]).unwrap().contains("old.log"));
        }
        run_to_review(&project, [write("new.log", "new\n"), call("workspace__glob", json!({"pattern": "*.log"}))]);
        let found = project.model.last_asked_by("lead").results().remove(1);
        assert!(found.contains("old.log") && found.contains("new.log"), "{found}");
        project.ok(&["diff", "t1"]).says("+++ b/new.log");
    }
}
