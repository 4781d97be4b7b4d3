//! Private copies on workers, on a real NATS server. A scripted model drives the agents.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

const CLUSTER: &str = "
agent_defaults: { mcp_servers: [workspace] }
agents:
  lead: { isolation: copy, subagents: [coder, reviewer] }
  coder: { description: Edits., isolation: copy }
  reviewer: { description: Reviews. }
";
const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";

fn shell(command: &str) -> Value {
    call("workspace__shell", json!({"command": command}))
}

/// The engine's project, and another checkout with its own state folder, as on another machine.
fn two_machines(nats: &Nats, more: &str) -> [Project; 2] {
    let [project, other] =
        [(); 2].map(|()| Project::new(&format!("{CLUSTER}{more}{}", nats.fleet(&["coder", "reviewer"]))));
    other.write("flightdeck.yaml", &project.read("flightdeck.yaml").unwrap());
    for machine in [&project, &other] {
        machine.write(".gitignore", "deps/\n");
        machine.write("a.txt", LINES);
    }
    [project, other]
}

fn mirrors_of(machine: &Project) -> usize {
    let workers = std::fs::read_dir(machine.state.join("copies/workers")).unwrap().flatten();
    workers.filter_map(|worker| std::fs::read_dir(worker.path().join("tasks")).ok()).flatten().count()
}

#[test]
fn the_changes_of_workers_come_back_to_the_engine_as_one_patch() {
    for mechanism in ["overlay", "portable"] {
        let nats = Nats::start(&[]);
        let [project, mut other] = two_machines(&nats, "");
        other.env.push(("FLIGHTDECK_COPY".into(), mechanism.into()));
        project.write("new/deep/uncommitted", "the user's\n");
        other.write("deps/lib", "the worker's\n");
        other.write("outdated", "");
        let _worker = other.worker("north");

        let first = delegate(
            "coder",
            [shell(r"sed -i s/^1$/one/ a.txt; printf '\0\377' > bin; chmod +x bin; ln -s a.txt link")],
        );
        let edit = json!({"path": "a.txt", "old_string": "9", "new_string": "nine"});
        let second = delegate("coder", [call("workspace__edit_file", edit)]);
        let review =
            delegate("reviewer", [shell("cat new/deep/uncommitted deps/lib link; test -x bin -a ! -e outdated")]);
        project.exits(3, &["run", &script([json!([first, second]), review, "Done.".into()])]);
        let merged = LINES.replace('1', "one").replace('9', "nine");
        let seen = project.model.last_asked_by("reviewer").results().remove(0);
        assert_eq!(seen, format!("the user's\nthe worker's\n{merged}[exit code 0]"));
        assert_eq!(project.column("tasks", "worker"), ["null", "north", "north", "north"]);
        assert_eq!(project.column("inbox", "tool"), ["apply_changes"]);
        project.ok(&["diff", "t2"]).says("-1\n+one\n").says("GIT binary patch");
        assert_eq!(project.read("a.txt").unwrap(), LINES);

        project.ok(&["resume", "--on-ask", "allow"]);
        assert_eq!((project.read("link"), other.read("a.txt")), (Some(merged), Some(LINES.into())));
        assert_eq!(std::fs::read(project.dir.join("bin")).unwrap(), b"\0\xff");
        wait_until("the mirrors to be removed", || mirrors_of(&other) == 0);
    }
}

#[test]
fn a_task_takes_its_files_to_another_worker() {
    let nats = Nats::start(&[]);
    let [project, other] = two_machines(&nats, "policy: [{ tool: workspace__list_dir, action: ask }]\n");
    let first = other.worker("first");
    let steps = [shell("echo first >> a.txt"), call("workspace__list_dir", json!({})), shell("echo second >> a.txt")];
    let _engine = project.spawn(&["serve", "--listen", "127.0.0.1:0"]);
    project.await_workers(1);
    let _run = project.spawn(&["run", &script(steps), "--agent", "coder", "--on-ask", "wait"]);
    let item = project.await_inbox(1).remove(0);
    first.signal(Signal::TERM);
    first.exits(0);
    assert_eq!(std::fs::read_dir(other.state.join("copies/workers")).unwrap().count(), 0);

    // This one shares the engine's workspace and state folder.
    let _second = project.worker("second");
    project.ok(&["approve", item["id"].as_str().unwrap()]);
    let review = wait_for("the review", || project.list("inbox").into_iter().find(|it| it["tool"] == "apply_changes"));
    assert_eq!(project.read("a.txt").unwrap(), LINES);
    project.ok(&["approve", review["id"].as_str().unwrap()]);
    project.await_task("t1", "state", "completed");
    assert_eq!(project.read("a.txt").unwrap(), format!("{LINES}first\nsecond\n"));
}

#[test]
fn a_secret_of_the_workers_does_not_leave_it_in_a_patch() {
    let nats = Nats::start(&[]);
    let [project, mut other] = two_machines(&nats, "shell: { env: { SHOP_TOKEN: '${SHOP_TOKEN:-}' } }\n");
    other.env.push(("SHOP_TOKEN".into(), "made-up-value-1234".into()));
    let _worker = other.worker("north");
    let steps = [shell("echo $SHOP_TOKEN > leak"), shell("test ! -e leak && echo fine > b.txt")];
    project.ok(&["run", &script(steps), "--agent", "coder", "--on-ask", "allow"]);
    assert!(project.model.last_asked_by("coder").results()[0].contains("leak holds a secret"));
    assert_eq!((project.read("leak"), project.read("b.txt")), (None, Some("fine\n".into())));
}
