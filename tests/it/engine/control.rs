use serde_json::{Value, json};

use crate::support::*;

const ALLOW: &str = "policy: [{ tool: 'test__*', action: allow }]\n";

fn after(project: &Project, file: &str, step: Value) -> Value {
    json!({"after": project.path(file), "calls": [step]})
}

#[test]
fn a_paused_subtree_starts_nothing_and_goes_one_step_at_a_time() {
    let project = Project::new(&format!("{TEAM}{ALLOW}"));
    let steps = [after(&project, "go", project.append("1")), project.append("2"), project.append("3")];
    let run = project.spawn(&["run", &script([delegate("worker", steps)]), "--on-ask", "wait"]);
    project.await_task("t2", "waiting_on", "model");
    project.ok(&["pause", "t1"]);
    assert_eq!(project.task("t2")["pausing"], true);
    project.write("go", "");
    project.await_task("t2", "waiting_on", "pause");
    assert_eq!((project.task("t2")["steps"].clone(), project.lines().len()), (json!(1), 0));

    project.ok(&["step", "t2"]);
    wait_until("one more step", || project.task("t2")["steps"] == 2 && project.task("t2")["waiting_on"] == "pause");
    assert_eq!(project.lines(), ["1"]);
    project.ok(&["continue", "t1"]);
    run.exits(0);
    assert_eq!(project.lines(), ["1", "2", "3"]);
}

#[test]
fn a_paused_cluster_parks_new_runs_too() {
    let project = Project::new(TEAM);
    project.ok(&["pause"]);
    project.exits(3, &["run", "hello"]).says("continue t1");
    assert!(project.model.asked().is_empty());
    project.ok(&["continue"]);
    project.ok(&["resume"]);
}

#[test]
fn breakpoints_stop_at_an_agent_a_tool_and_a_failure() {
    let project = Project::new(&format!("{TEAM}{ALLOW}"));
    for on in [&["agent", "worker"][..], &["tool", "*append"], &["failure"]] {
        project.ok(&[&["break"], on].concat());
    }
    let steps = [project.append("1"), call("test__fail", json!({"text": "no"})), http_error(400, "refused")];
    project.exits(3, &["run", &script([delegate("worker", steps)])]).says("breakpoint on agent worker");
    let go_on = || (project.ok(&["continue", "t2"]), project.exits(3, &["resume"])).1;
    go_on().says("breakpoint on tool *append");
    assert!(project.lines().is_empty());
    go_on().says("breakpoint on failure");
    go_on().says("held-failure");
    project.ok(&["break", "failure", "--clear"]);
    assert_eq!(project.ok(&["break"]).stdout, "BREAKPOINT ON\nagent worker\ntool *append\n");
}

#[test]
fn a_steering_message_is_never_lost_to_a_final_answer() {
    let project = Project::new(TEAM);
    let run = project
        .spawn(&["run", &script([json!({"after": project.path("go"), "text": "too soon"}), json!("as steered")])]);
    project.await_task("t1", "waiting_on", "model");
    project.ok(&["steer", "t1", "use metric units"]);
    project.write("go", "");
    assert_eq!(run.exits(0).stdout, "as steered\n");
    assert_eq!(project.model.last_asked_by("lead").messages("user")[1], "use metric units");
}

#[test]
fn stop_gives_the_parent_the_partial_result() {
    let project = Project::new(TEAM);
    let steps = [
        json!({"text": "Found three so far.", "calls": [call("test__wait_for", json!({"path": project.path("never")}))]}),
    ];
    let run = project.spawn(&["run", &script([delegate("worker", steps)])]);
    project.await_task("t2", "waiting_on", "tool");
    project.ok(&["stop", "t2"]);
    assert!(run.exits(0).stdout.contains("Found three so far."));
    assert_eq!(project.task("t2")["result"], "Found three so far.");
}

#[test]
fn reload_applies_policy_at_once_and_a_bad_file_changes_nothing() {
    let project = Project::new(TEAM);
    let run = project.spawn(&[
        "run",
        &script([project.append("1"), delegate("other", [])]),
        "--agent",
        "worker",
        "--on-ask",
        "wait",
    ]);
    project.await_inbox(1);
    project.configure(&format!("{TEAM}{ALLOW}limitz: {{}}"));
    project.exits(2, &["reload"]).says("did you mean `limits`?").says("Nothing was changed");
    assert_eq!(project.list("inbox").len(), 1);

    project.configure(&format!("{}{ALLOW}", TEAM.replace("Also works.,", "Also works., instructions: Be brief.,")));
    project.ok(&["reload"]).says("~ agent other: instructions").says("+ policy rule: allow test__*");
    run.exits(0);
    assert!(project.model.last_asked_by("other").messages("system")[0].contains("Be brief.\n\n# Environment"));
    assert!(
        project
            .list("events")
            .iter()
            .any(|event| event["kind"] == "reloaded" && event["changes"][0] == "~ agent other: instructions")
    );
}

#[test]
fn inspect_shows_exactly_what_the_model_was_sent() {
    let project = Project::new(TEAM);
    project.exits(
        1,
        &["run", &script([call("test__big", json!({"bytes": 3000})), http_error(400, "refused")]), "--agent", "worker"],
    );
    let (step, asked) = (project.ok(&["inspect", "t1", "--json"]).json(), project.model.last_asked_by("worker"));
    assert_eq!((&step["step"], &step["sent"]["prompt"]), (&json!(2), &json!(asked.messages("system")[0])));
    let sent = |field: &str, of: &str| {
        Vec::from_iter(step["sent"][of].as_array().unwrap().iter().map(|one| one[field].as_str().unwrap().to_owned()))
    };
    assert_eq!(sent("text", "turns"), [asked.messages("user").remove(0), String::new(), asked.results().remove(0)]);
    assert_eq!(sent("name", "tools"), asked.tools());
    project.ok(&["inspect", "t1"]).says("Cause").says("refused");
    project.ok(&["inspect", "t1", "--step", "1"]).says("Call c1 test__big").says("Result: ok");
}

#[test]
fn a_second_run_goes_to_the_running_engine_and_takes_over_when_it_stops() {
    let project = Project::new(TEAM);
    let waiting =
        |line: &str| project.spawn(&["run", &script([project.append(line)]), "--agent", "worker", "--on-ask", "wait"]);
    let first = waiting("first");
    project.await_inbox(1);
    let second = waiting("second");
    project.await_inbox(2);
    project.ok(&["approve", "c1"]);
    first.exits(0);
    project.ok(&["approve", "c2"]);
    second.exits(0);
    assert_eq!(project.lines(), ["first", "second"]);
}

#[test]
fn a_signal_saves_without_cancelling() {
    let project = Project::new(TEAM);
    let run = project.spawn(&[
        "run",
        &script([call("test__wait_for", json!({"path": project.path("go")})), json!("finished")]),
        "--agent",
        "worker",
    ]);
    project.await_task("t1", "waiting_on", "tool");
    rustix::process::kill_process(run.pid(), rustix::process::Signal::TERM).unwrap();
    run.exits(143);
    project.write("go", "");
    assert_eq!(project.ok(&["resume"]).stdout, "finished\n");
}
