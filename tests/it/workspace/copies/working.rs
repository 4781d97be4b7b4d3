//! What a task can do in its copy, and what it cannot.

use super::*;

#[test]
fn a_lead_two_coders_and_a_reviewer_need_one_approval() {
    for project in projects(CLUSTER) {
        project.write(".gitignore", "deps/\n");
        project.write("deps/lib", "installed\n");
        let absolute = project.path("a.txt");
        let first = delegate("coder", [shell(&format!("sed -i s/^1$/one/ {absolute}; echo built > deps/out"))]);
        let edit = json!({"path": absolute, "old_string": "12", "new_string": "twelve"});
        let second = delegate("coder", [call("workspace__edit_file", edit), write("new/b.txt", "b\n")]);
        let review = delegate("reviewer", [shell(&format!("pwd; cat deps/lib new/b.txt {absolute}"))]);
        let item = run_to_review(&project, [json!([first, second]), review, "Done.".into()]);

        let merged = LINES.replacen("1\n", "one\n", 1).replace("12", "twelve");
        let seen = project.model.last_asked_by("reviewer").results().remove(0);
        assert!(seen.starts_with(&format!("{}\ninstalled\nb\n{merged}", project.dir.display())), "{seen}");
        assert_eq!(project.read("a.txt").unwrap(), LINES);
        project.ok(&["diff", "t1"]).says("-1\n+one\n").says("+++ b/new/b.txt");

        project.ok(&["approve", &item]);
        assert_eq!(project.ok(&["resume"]).stdout.trim(), "Done.");
        assert_eq!(
            ["a.txt", "new/b.txt", "deps/out"].map(|file| project.read(file)),
            [Some(merged), Some("b\n".into()), None]
        );
        assert_eq!(project.column("artifacts", "name"), ["changes-t1.patch"]);
        assert_eq!(std::fs::read_dir(project.state.join("copies/tasks")).unwrap().count(), 0);
    }
}

#[test]
fn private_files_the_state_folder_and_rules_hold_in_a_copy() {
    let rules = "policy: [{ tool: workspace__read_file, args: { path: notes.md }, action: deny }]";
    for project in projects(&format!("{CLUSTER}{rules}")) {
        project.write(".env", "WORD=swordfish\n");
        project.write("notes.md", "swordfish\n");
        let absolute = project.path(".env");
        let probe =
            shell(&format!("cat .env {absolute} notes.md; ls {}; echo x >> flightdeck.yaml", project.state.display()));
        let read = call("workspace__read_file", json!({"path": absolute}));
        project.exits(3, &["run", &script([probe, read])]);
        let output = project.model.last_asked_by("lead").results().remove(0);
        assert!(!output.contains("swordfish") && !output.contains("journal.db"), "{output}");
        assert_eq!(project.column("inbox", "tool"), ["workspace__read_file"]);
        assert_eq!(project.ok(&["diff", "t1"]).stdout, "");
    }
}

#[test]
fn git_in_a_copy_sees_the_copy_and_leaves_the_real_repository_alone() {
    for project in projects(CLUSTER).into_iter().filter(commit_all) {
        let index = std::fs::read(project.dir.join(".git/index")).unwrap();
        let status = call("workspace__shell", json!({"command": "git status --short", "read_only": true}));
        run_to_review(&project, [write("a.txt", "new\n"), shell("git diff --stat"), status]);
        let results = project.model.last_asked_by("lead").results();
        assert!(results[1].contains("1 file changed") && results[2].contains(" M a.txt"), "{results:?}");
        assert_eq!(std::fs::read(project.dir.join(".git/index")).unwrap(), index);
    }
}

#[test]
fn a_task_whose_copy_cannot_be_made_fails() {
    for project in projects(CLUSTER) {
        project.ok(&["tasks"]);
        std::fs::write(project.state.join("copies"), "").unwrap();
        let run = ["run", &script([write("a.txt", "new")]), "--on-ask", "allow"];
        project.exits(1, &run).says("private copy of the workspace cannot be made");
        assert_eq!(project.read("a.txt").unwrap(), LINES);
    }
}

#[test]
fn a_failed_check_goes_back_a_bounded_number_of_times() {
    let cluster = CLUSTER.replace("lead: {", "lead: { check: 'cat a.txt; grep -q fixed a.txt', max_check_retries: 1,");
    for project in projects(&cluster) {
        let item = run_to_review(
            &project,
            [write("a.txt", "wrong\n"), "Done.".into(), write("a.txt", "fixed\n"), "Done.".into()],
        );
        let told = project.model.last_asked_by("lead").messages("user").pop().unwrap();
        assert!(told.contains("failed on your changes") && told.contains("wrong"), "{told}");
        project.ok(&["inbox", "--json"]).says("a.txt` passed");
        project.ok(&["deny", &item]);
        run_to_review(&project, [write("a.txt", "wrong\n"), "Done.".into(), "Still done.".into()]);
        project.ok(&["inbox", "--json"]).says("a.txt` failed");
    }
}

#[test]
fn a_model_cannot_apply_changes_itself() {
    for project in projects(CLUSTER) {
        run_to_review(&project, [write("a.txt", "new"), call("apply_changes", json!({}))]);
        assert!(project.model.last_asked_by("lead").results()[1].contains("not one of this agent's tools"));
    }
}
