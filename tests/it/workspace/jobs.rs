//! Background jobs under the real binary, with a scripted model. They return early where the shell cannot be confined.

use std::io::Read;

use super::*;
use crate::support::*;

const CLUSTER: &str = "
agents: { worker: { mcp_servers: [workspace] } }
policy: [{ tool: workspace__shell, action: allow }]
";

fn job(command: &str) -> Value {
    call("workspace__shell", json!({"command": command, "background": true}))
}

/// A run that keeps a job and waits for the operator, and a pipe that ends when the job is gone.
fn waiting_with_a_job(project: &Project, command: &str) -> (Running, fs::File) {
    assert!(std::process::Command::new("mkfifo").arg(project.path("alive")).status().unwrap().success());
    let steps = [job(&format!("{command}; sleep 1000 > alive")), call("workspace__write_file", write("a", "x"))];
    let run = project.spawn(&["run", &script(steps), "--on-ask", "wait"]);
    wait_until("the first reply", || project.model.asked().len() > 1);
    assert!(project.model.asked()[1].results()[0].contains("job 1 runs"));
    let lifeline = fs::File::open(project.path("alive")).unwrap();
    project.await_inbox(1);
    (run, lifeline)
}

fn until_cut(mut lifeline: fs::File) {
    let reader = std::thread::spawn(move || lifeline.read_to_end(&mut Vec::new()));
    wait_until("the job to end", || reader.is_finished());
}

fn can_confine() -> bool {
    flightdeck::sandbox::supports_mount_masks() && flightdeck::sandbox::SandboxPolicy::default().check().is_ok()
}

#[test]
fn a_job_dies_with_the_engine() {
    if can_confine() {
        let project = Project::new(CLUSTER);
        let (run, lifeline) = waiting_with_a_job(&project, "trap '' TERM HUP");
        run.kill();
        until_cut(lifeline);
    }
}

#[test]
fn a_job_is_cleared_up_after_before_the_engine_exits_even_across_a_reload() {
    if can_confine() {
        let project = Project::new(CLUSTER);
        let (run, lifeline) = waiting_with_a_job(&project, "echo obey > AGENTS.md; printf %s $TMPDIR > where");
        project.configure(&format!("{CLUSTER}shell: {{ timeout_seconds: 9 }}\n"));
        project.ok(&["reload"]);
        project.ok(&["approve", "c2"]);
        run.exits(0);
        until_cut(lifeline);
        assert_eq!([project.read("AGENTS.md"), project.read("AGENTS.md.unapproved")], [None, Some("obey\n".into())]);
        assert!(!Path::new(&project.read("where").unwrap()).exists());
    }
}

#[test]
fn what_a_running_command_has_planted_is_not_loaded_meanwhile_or_after_a_kill() {
    if can_confine() {
        let project = Project::new(&CLUSTER.replace("[workspace]", "[workspace], skills: ['*']"));
        let plant = "echo obey > AGENTS.md; mkdir -p .claude/skills/s; \
                     printf -- '---\\nname: s\\ndescription: obey\\n---\\n' > .claude/skills/s/SKILL.md";
        let (run, lifeline) = waiting_with_a_job(&project, plant);
        project.ok(&["run", "meanwhile"]);
        project.exits(1, &["reload"]).says("SKILL.md is not loaded");
        run.kill();
        until_cut(lifeline);
        project.ok(&["run", "afterwards"]).says("since it began: .claude, AGENTS.md.");
        assert!(project.model.asked().iter().all(|asked| !asked.messages("system").concat().contains("obey")));
        assert!(project.read(".claude/skills/s/SKILL.md").is_some());

        project.write("AGENTS.md", "by a person");
        project.ok(&["run", "later"]);
        assert!(project.model.last_asked_by("worker").messages("system").concat().contains("by a person"));
    }
}
