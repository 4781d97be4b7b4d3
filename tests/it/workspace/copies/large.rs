//! A workspace so large that tasks start before its first snapshot is done.

use std::io::Write;

use super::*;

fn large_projects() -> Vec<Project> {
    overlays_with(3000)
}

fn overlays_with(files: usize) -> Vec<Project> {
    let mut projects = projects(&CLUSTER.replace("lead: {", "lead: { skills: ['*'],"));
    projects.retain(|project| project.env.iter().any(|(_, value)| value == "overlay"));
    for project in &projects {
        for index in 0..files {
            project.write(&format!("many/{}/{index}", index / 500), &index.to_string());
        }
    }
    projects
}

/// Changes `a.txt` in place, so that a running command sees the edit.
fn append_twelve(project: &Project) {
    let mut file = std::fs::OpenOptions::new().append(true).open(project.dir.join("a.txt")).unwrap();
    file.write_all(b"twelve\n").unwrap();
}

#[test]
fn steps_that_began_before_the_first_snapshot_have_diffs_and_forks() {
    for project in large_projects() {
        let steps = [shell("echo one > log"), delegate("coder", [shell("echo two >> log")]), "Done.".into()];
        run_to_review(&project, steps);
        let first = project.ok(&["diff", "t1", "--step", "1"]).stdout;
        assert!(first.ends_with("+++ b/log\n@@ -0,0 +1,1 @@\n+one\n") && first.lines().count() == 6, "{first}");
        project.ok(&["fork", "t1", "--at", "1"]);
        project.exits(3, &["resume"]);
        project.ok(&["approve", &waiting_review(&project)]);
        project.ok(&["resume"]);
        assert_eq!(project.read("log").unwrap(), "one\ntwo\n");
    }
}

#[test]
fn a_kill_soon_after_the_first_command_began_loses_neither_its_writes_nor_the_users() {
    for project in large_projects() {
        let run = project.spawn(&["run", &script([shell("echo agent > b.txt; sleep 100"), "Done.".into()])]);
        let written = project.state.join("copies/tasks/t1/upper/b.txt");
        wait_until("the command", || std::fs::read(&written).is_ok_and(|text| !text.is_empty()));
        run.kill();
        project.write("a.txt", "user\n");
        let diff = project.ok(&["diff", "t1"]).stdout;
        assert!(diff.ends_with("+agent\n") && !diff.contains("a.txt"), "{diff}");
        project.ok(&["answer", "c1", "It ran."]);
        project.ok(&["resume", "--on-ask", "allow"]);
        assert_eq!(["a.txt", "b.txt"].map(|file| project.read(file).unwrap()), ["user\n", "agent\n"]);
    }
}

#[test]
fn an_edit_that_a_running_command_copies_along_is_not_the_tasks_change() {
    for by_child in [false, true] {
        for project in large_projects() {
            let edit = shell("touch started; until grep -q twelve a.txt; do sleep 0.05; done; sed -i s/^1$/one/ a.txt");
            let (owner, edit) = if by_child { ("t2", delegate("coder", [edit])) } else { ("t1", edit) };
            let run = project
                .spawn(&["run", &script([shell("true"), edit, shell("touch waiting; sleep 100"), "Done.".into()])]);
            let has_written = |task, name| project.state.join(format!("copies/tasks/{task}/upper/{name}")).exists();
            wait_until("the command", || has_written(owner, "started"));
            append_twelve(&project);
            wait_until("the next command", || has_written("t1", "waiting"));
            project.write("a.txt", LINES);
            for arguments in [&["diff", "t1"][..], &["diff", "t1", "--step", "2"], &["diff", owner]] {
                let diff = project.ok(arguments).stdout;
                assert!(diff.contains("+one") && !diff.contains("twelve"), "{diff}");
            }
            run.kill();
            let unknown = project.list("inbox").remove(0);
            project.ok(&["answer", unknown["id"].as_str().unwrap(), "It ran."]);
            project.ok(&["resume", "--on-ask", "allow"]);
            assert_eq!(project.read("a.txt").unwrap(), LINES.replacen('1', "one", 1));
        }
    }
}

#[test]
fn a_skills_script_does_not_see_the_users_later_edit() {
    // With this many files a copy reads through to the workspace, but its first snapshot is done before it is used.
    for project in overlays_with(600) {
        project.write("skills/keep/SKILL.md", "---\nname: keep\ndescription: Copies a file.\n---\n");
        project.write("skills/keep/run.sh", "#!/bin/sh\ngrep . a.txt > seen.txt\n");
        let wait = shell("touch started; until grep -q twelve a.txt; do sleep 0.05; done");
        let keep = call("run_skill_script", json!({"name": "keep", "path": "run.sh"}));
        let run = project.spawn(&["run", "--on-ask", "allow", &script([shell("true"), wait, keep, "Done.".into()])]);
        wait_until("the command", || project.state.join("copies/tasks/t1/upper/started").exists());
        append_twelve(&project);
        run.exits(0);
        assert_eq!(project.read("seen.txt").unwrap(), LINES);
    }
}
