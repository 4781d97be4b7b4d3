//! Forks, undo and `diff`.

use super::*;

#[test]
fn files_follow_a_fork_including_what_the_shell_wrote() {
    for project in projects(CLUSTER) {
        run_to_review(
            &project,
            [shell("echo one > log; rm a.txt"), shell("cat log; ls; echo two >> log; touch extra"), "Done.".into()],
        );
        let second = project.ok(&["diff", "t1", "--step", "2"]).stdout;
        assert!(second.contains(" one\n+two\n") && !second.contains("a.txt"), "{second}");
        project.ok(&["fork", "t1", "--at", "1"]);
        project.exits(3, &["resume"]);
        let seen = project.model.last_asked_by("lead").results().remove(1);
        assert!(seen.starts_with("one\nflightdeck.yaml\nlog\n"), "{seen}");
        project.ok(&["approve", &waiting_review(&project)]);
        project.ok(&["resume"]);
        assert_eq!([project.read("log"), project.read("a.txt")], [Some("one\ntwo\n".into()), None]);
    }
}

#[test]
fn undo_takes_back_applied_changes_after_a_prune_and_spares_later_edits() {
    for project in projects(CLUSTER) {
        project.ok(&["run", &script([write("old.txt", "only in the first run")]), "--on-ask", "deny"]);
        let steps = [delegate("coder", [shell("sed -i s/^1$/one/ a.txt; mkdir new; echo b > new/b")])];
        project.ok(&["run", &script(steps), "--on-ask", "allow"]);
        let old = project
            .state
            .join("copies/objects")
            .join(flightdeck::protocol::Hash::of(b"only in the first run").to_string());
        assert!(old.exists());
        project.ok(&["prune", "--older-than", "0"]);
        assert!(!old.exists());
        project.write("a.txt", &project.read("a.txt").unwrap().replace("12", "twelve"));
        project.ok(&["undo", "t2"]);
        project.ok(&["resume"]);
        assert_eq!(project.read("a.txt").unwrap(), LINES.replace("12", "twelve"));
        assert!(!project.dir.join("new").exists());
        project.ok(&["undo", "t2"]).says("no writes left");
    }
}

#[test]
fn without_isolation_the_diff_covers_the_file_tools_writes() {
    let project = Project::new("agents: { lead: { mcp_servers: [workspace] } }");
    project.write("a.txt", "a\nb\n");
    let edit = call("workspace__edit_file", json!({"path": "a.txt", "old_string": "b", "new_string": "c"}));
    let moved = call("workspace__move_file", json!({"from": "new.txt", "to": "moved.txt"}));
    project.ok(&["run", &script([edit, write("new.txt", "new\n"), moved]), "--on-ask", "allow"]);
    project.write("a.txt", "changed since");
    let expected = "diff --git a/a.txt b/a.txt\n--- a/a.txt\n+++ b/a.txt\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n\
        diff --git a/moved.txt b/moved.txt\nnew file mode 100644\n--- /dev/null\n+++ b/moved.txt\n@@ -0,0 +1,1 @@\n+new\n";
    assert_eq!(project.ok(&["diff", "t1"]).stdout, expected);
}
