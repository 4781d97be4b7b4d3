//! Private copies where user namespaces are off, so that only Landlock and seccomp confine a command.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

#[test]
fn a_run_takes_one_approval_and_check_says_what_is_weaker() {
    without_user_namespaces(|| {
        let project = Project::new(&CLUSTER.replace("lead: {", "lead: { check: grep -q one a.txt,"));
        project.write("a.txt", LINES);
        project.write(".gitignore", "deps/\n");
        project.write("deps/lib", "");
        symlink(project.path("a.txt"), project.path("deps/linked")).unwrap();
        commit_all(&project);
        let first = delegate("coder", [shell("sed -i s/^1$/one/ a.txt; touch run.sh; chmod +x run.sh")]);
        let second = delegate("coder", [write("b.txt", "b\n")]);
        let review = delegate("reviewer", [shell("cat b.txt deps/linked; git diff --stat")]);
        let item = run_to_review(&project, [json!([first, second]), review, "Done.".into()]);
        let seen = project.model.last_asked_by("reviewer").results().remove(0);
        assert!(seen.starts_with("b\none\n2\n") && seen.contains("1 file changed"), "{seen}");
        project.ok(&["inbox", "--json"]).says("a.txt` passed");
        assert_eq!(project.read("a.txt").unwrap(), LINES);

        project.ok(&["approve", &item]);
        project.ok(&["resume"]);
        assert!(project.read("a.txt").unwrap().starts_with("one\n") && project.read("b.txt").is_some());
        assert_ne!(project.dir.join("run.sh").metadata().unwrap().permissions().mode() & 0o100, 0);
        project.ok(&["check", "--offline"]).says("user namespaces are off").says("no localhost");
    });
}

#[test]
fn a_command_reaches_only_its_copy_and_no_private_file() {
    without_user_namespaces(|| {
        let project = Project::new(CLUSTER);
        project.write("a.txt", LINES);
        project.write(".env", "WORD=swordfish\n");
        commit_all(&project);
        let (real, before) = (project.path("a.txt"), project.dir.join("a.txt").metadata().unwrap());
        let commands = [
            format!("echo x >> {real}"),
            format!("chmod +x {real}"),
            format!("touch -c -d 2001-01-01 {real}"),
            format!("cat .env {}", project.path(".env")),
            "git show HEAD:.env".into(),
            format!("ls {}", project.state.display()),
            "echo x >> flightdeck.yaml".into(),
        ];
        project.ok(&["run", &script(commands.iter().map(|command| shell(command)))]);
        for result in project.model.last_asked_by("lead").results() {
            assert!(!result.contains("exit code 0") && !result.contains("swordfish"), "{result}");
        }
        let after = project.dir.join("a.txt").metadata().unwrap();
        assert_eq!(
            (after.permissions(), after.modified().unwrap()),
            (before.permissions(), before.modified().unwrap())
        );
        assert_eq!(project.ok(&["diff", "t1"]).stdout, "");
    });
}

#[test]
fn a_file_that_a_rule_hides_makes_a_command_wait_for_a_person() {
    without_user_namespaces(|| {
        let deny = "{ tool: workspace__read_file, args: { path: notes.md }, action: deny }";
        let project = Project::new(&format!("{CLUSTER}policy: [{deny}]"));
        project.write("notes.md", "swordfish\n");
        project.exits(3, &["run", &script([shell("cat notes.md")])]);
        assert_eq!(project.column("inbox", "tool"), ["workspace__shell"]);

        let project = Project::new(&format!("{CLUSTER}policy: [{deny}, {{ tool: workspace__shell, action: allow }}]"));
        project.write("notes.md", "swordfish\n");
        project.ok(&["run", &script([shell("cat notes.md")])]);
        let result = project.model.last_asked_by("lead").results().remove(0);
        assert!(result.contains("a person must approve") && !result.contains("swordfish"), "{result}");
    });
}

#[test]
fn a_file_that_was_staged_and_unstaged_cannot_be_read_from_git() {
    without_user_namespaces(|| {
        let packed_with_the_rest = "git repack -qad; git reset -q";
        for then in ["git reset -q", "git reset -q; git repack -qad --cruft || true", packed_with_the_rest] {
            let project = Project::new(CLUSTER);
            project.write("a.txt", LINES);
            commit_all(&project);
            let line = format!("echo swordfish > .env; git add .env; {then}");
            let mut user = std::process::Command::new("sh");
            assert!(
                user.args(["-ec", &line])
                    .current_dir(&project.dir)
                    .envs(project.variables())
                    .status()
                    .unwrap()
                    .success()
            );
            let lines = ["git cat-file --batch-all-objects --batch", "git show HEAD:a.txt"];
            project.ok(&["run", &script(lines.map(shell))]);
            let told = project.model.last_asked_by("lead").results();
            let expected = if then == packed_with_the_rest { "history is closed" } else { LINES };
            assert!(!told[0].contains("swordfish") && told[1].contains(expected), "{then}: {told:?}");
        }
    });
}

#[test]
fn the_history_of_a_linked_work_tree_is_closed_because_the_copy_does_not_hold_it() {
    without_user_namespaces(|| {
        let project = Project::new(&format!("{CLUSTER}workspace: linked"));
        project.write("a.txt", LINES);
        commit_all(&project);
        let mut git = std::process::Command::new("git");
        git.args(["worktree", "add", "-q", "linked"]).current_dir(&project.dir).envs(project.variables());
        assert!(git.status().unwrap().success());
        project.ok(&["run", &script([shell("git show HEAD:a.txt")])]);
        let told = project.model.last_asked_by("lead").results().remove(0);
        assert!(!told.contains(LINES) && told.contains("history is closed"), "{told}");
    });
}
