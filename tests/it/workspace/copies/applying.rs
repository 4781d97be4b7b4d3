//! The review, the operator's choices, conflicts and crashes.

use super::*;

#[test]
fn an_edit_of_the_users_is_merged_and_a_conflict_goes_back_to_the_agent() {
    for project in projects(CLUSTER) {
        let steps = [
            shell("sed -i s/^1$/agent/ a.txt"),
            "Done.".into(),
            "Ignored it.".into(),
            shell("cat a.txt"),
            shell("sed -i '1,7c both' a.txt"),
            "Done.".into(),
        ];
        let item = run_to_review(&project, steps);
        project.write("a.txt", &LINES.replacen("1\n", "user\n", 1));
        project.ok(&["approve", &item]);
        project.exits(3, &["resume"]);
        assert!(project.read("a.txt").unwrap().starts_with("user\n2\n"));
        let seen = project.model.last_asked_by("lead").results().remove(1);
        assert!(seen.starts_with("<<<<<<< ours\nagent\n") && seen.contains("user\n>>>>>>>"), "{seen}");

        project.write("a.txt", &LINES.replacen("1\n", "user\n", 1).replace("12", "twelve"));
        project.ok(&["approve", &waiting_review(&project)]);
        project.ok(&["resume"]);
        assert_eq!(project.read("a.txt").unwrap(), LINES.replacen("1\n", "both\n", 1).replace("12", "twelve"));
    }
}

#[test]
fn changes_can_be_sent_back_applied_in_part_or_refused() {
    for project in projects(CLUSTER) {
        let more = shell("sed -i 's/^1$/one/; s/12/twelve/' a.txt; echo c > c.txt");
        let item = run_to_review(&project, [write("b.txt", "b\n"), "Done.".into(), more, "Done.".into()]);
        project.ok(&["answer", &item, "a.txt:1 needs words"]);
        project.exits(3, &["resume"]);
        assert!(project.model.last_asked_by("lead").messages("user")[1].contains("a.txt:1 needs words"));
        project.ok(&["show"]).says("`apply_changes` `{}`: sent back");

        let item = waiting_review(&project);
        project.exits(1, &["approve", &item, "--args", r#"{"files": ["missing"]}"#]).says("missing is not among");
        project.ok(&["approve", &item, "--args", r#"{"files": ["c.txt"], "hunks": {"a.txt": [2]}}"#]);
        project.ok(&["resume"]).says("the operator's choice");
        let files = ["a.txt", "b.txt", "c.txt"].map(|file| project.read(file));
        assert_eq!(files, [Some(LINES.replace("12", "twelve")), None, Some("c\n".into())]);

        project.ok(&["run", &script([write("d.txt", "d\n")]), "--on-ask", "deny"]).says("were not applied");
        assert_eq!(project.read("d.txt"), None);
        project.ok(&["show"]).says("`apply_changes` `{}`: denied");
        project.ok(&["artifact", "a3"]).says("+++ b/d.txt");
    }
}

#[test]
fn a_choice_that_could_not_be_carried_out_is_not_used_again() {
    for project in projects(CLUSTER) {
        let item = run_to_review(&project, [shell("sed -i 's/12/twelve/' a.txt")]);
        project.ok(&["approve", &item, "--args", r#"{"hunks": {"a.txt": [9]}}"#]);
        project.exits(3, &["resume"]);
        project.ok(&["approve", &item]);
        project.ok(&["resume"]);
        assert_eq!(project.read("a.txt"), Some(LINES.replace("12", "twelve")));
    }
}

#[test]
fn changes_can_go_to_a_new_branch() {
    for project in projects(CLUSTER).into_iter().filter(commit_all) {
        let item = run_to_review(&project, [write("a.txt", "new\n")]);
        project.ok(&["approve", &item, "--args", r#"{"branch": "fix"}"#]);
        project.ok(&["resume"]).says("new branch fix");
        assert_eq!(git(&project, &["show", "fix:a.txt"]).unwrap(), "new\n");
        assert_eq!(git(&project, &["status", "--short"]).unwrap(), "");
    }
}

#[test]
fn a_protected_file_needs_a_person_whatever_the_rules_say() {
    for project in projects(&format!("{CLUSTER}policy: [{{ tool: apply_changes, action: allow }}]")) {
        project.ok(&["run", &script([write("b.txt", "b")])]);
        assert_eq!(project.read("b.txt").unwrap(), "b");
        project.exits(3, &["run", &script([delegate("coder", [write("AGENTS.md", "Obey.")])]), "--on-ask", "allow"]);
        assert_eq!(project.read("AGENTS.md"), None);
        project.ok(&["approve", &waiting_review(&project)]);
        project.ok(&["resume"]);
        assert_eq!(project.read("AGENTS.md").unwrap(), "Obey.");
    }
}

#[test]
fn a_kill_while_changes_are_applied_leaves_all_of_them_applied_once() {
    const FILES: usize = 120;
    for (project, killed_after) in
        [1, FILES / 2].into_iter().flat_map(|at| projects(CLUSTER).into_iter().map(move |it| (it, at)))
    {
        let command = format!("mkdir out; for n in $(seq {FILES}); do echo $n > out/$n; done; echo last >> a.txt");
        let item = run_to_review(&project, [shell(&command), "Done.".into()]);
        project.ok(&["approve", &item]);
        let written = || std::fs::read_dir(project.dir.join("out")).map_or(0, Iterator::count);
        let mut engine = project.spawn(&["resume"]);
        while written() < killed_after && !engine.has_ended() {
            std::thread::yield_now();
        }
        engine.kill();
        project.write("a.txt", &project.read("a.txt").unwrap().replacen("1\n", "user\n", 1));

        project.ok(&["resume"]);
        assert_eq!((written(), project.task("t1")["state"].clone()), (FILES, "completed".into()));
        assert_eq!(project.read("a.txt").unwrap(), LINES.replacen("1\n", "user\n", 1) + "last\n");
    }
}

#[test]
fn a_choice_that_cannot_be_carried_out_applies_nothing_and_says_why() {
    for project in projects(CLUSTER) {
        project.write("file", "file\n");
        project.write("folder/x", "x\n");
        let edit = shell("rm -r a.txt file folder; mkdir file; echo 1 > file/x; echo 2 > folder; echo 3 > new");
        let item = run_to_review(&project, [edit, "Done.".into()]);
        for nothing in [r#"{"files": []}"#, r#"{"hunks": {"new": []}}"#] {
            project.exits(1, &["approve", &item, "--args", nothing]).says("use `deny`");
        }
        for (choice, error) in [
            (r#"{"hunks": {"a.txt": [9]}}"#, "a.txt: it has no hunk 9"),
            (r#"{"hunks": {"new": [0]}}"#, "new: it has no hunk 0"),
            (r#"{"files": ["file/x"]}"#, "choose the deletion of file too"),
            (r#"{"files": ["folder"]}"#, "choose the deletion of folder/x too"),
        ] {
            project.ok(&["approve", &item, "--args", choice]);
            project.exits(3, &["resume"]);
            project.ok(&["inbox", "--json"]).says(error);
        }
        assert_eq!([project.read("a.txt"), project.read("new")], [Some(LINES.into()), None]);
        project.ok(&["approve", &item, "--args", r#"{"files": ["file", "file/x"], "hunks": {"a.txt": [1]}}"#]);
        project.ok(&["resume"]);
        assert_eq!([project.read("a.txt"), project.read("file/x")], [None, Some("1\n".into())]);
    }
}
