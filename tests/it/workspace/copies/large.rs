//! A workspace so large that tasks start before its first snapshot is done.

use super::*;

fn large_projects() -> Vec<Project> {
    let mut projects = projects(CLUSTER);
    projects.retain(|project| project.env.iter().any(|(_, value)| value == "overlay"));
    for project in &projects {
        for index in 0..3000 {
            project.write(&format!("many/{}/{index}", index / 500), &index.to_string());
        }
    }
    projects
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
