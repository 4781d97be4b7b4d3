//! What the gate does with an external agent's calls, and what the sandbox does about those that it never sees.

use super::*;

#[test]
fn an_edit_is_allowed_a_command_asks_and_the_changes_are_reviewed_once() {
    for mechanism in ["", "portable"] {
        let Some(mut project) = project(CLUSTER) else { return };
        project.env.extend((!mechanism.is_empty()).then(|| ("FLIGHTDECK_COPY".into(), mechanism.into())));
        let plan = json!([{"content": "Edit", "priority": "high", "status": "in_progress"}]);
        let script = json!([{"think": "Hmm."}, {"plan": plan}, {"edit": "a.txt"}, {"ask": "touch denied"},
            {"ask": "touch approved"}, {"unasked": "ls"}, {"say": "Done."}]);
        let run = project.spawn(&["run", &steps(script), "--on-ask", "wait"]);
        for (decision, id) in [("deny", "c3"), ("approve", "c4"), ("approve", "c6")] {
            wait_until(id, || project.await_inbox(1)[0]["id"] == id);
            assert_eq!(project.read("a.txt"), None);
            project.ok(&[decision, id]);
        }
        run.exits(0).says("Done.");
        let expected = [
            "write_todos ok",
            "workspace__write_file ok gated",
            "workspace__shell denied gated",
            "workspace__shell ok gated",
            "workspace__shell ok observed",
            "apply_changes ok",
        ];
        assert_eq!(calls(&project), expected);
        assert!(project.list("calls")[4]["latency_ms"].as_f64().unwrap() > 0.0);
        project.ok(&["calls"]).says("workspace__shell (observed)");
        let files = ["a.txt", "approved", "denied"].map(|file| project.read(file).is_some());
        assert_eq!(files, [true, true, false]);
        let task = project.task("t1");
        assert_eq!((&task["usage"]["input"], &task["usage"]["cost"]), (&json!(100), &json!(0.25)), "{task}");
        assert_eq!(task["todos"][0]["text"], "Edit");
        project.ok(&["undo", "t1"]);
        project.ok(&["resume"]);
        assert_eq!(project.read("a.txt"), None);
        await_no_agent(&project);
    }
}

#[test]
fn the_workspaces_rules_apply_and_always_is_never_chosen() {
    let rules = "policy:
  - { tool: workspace__shell, args: { command: 'echo *' }, action: allow }
  - { tool: workspace__shell, args: { command: 'rm *' }, action: deny }
  - { tool: 'workspace__*', args: { path: 'locked/**' }, action: deny }";
    let Some(project) = project(&format!("{CLUSTER}{rules}")) else { return };
    let script = json!([{"ask_together": ["echo a", "echo b; rm x", "echo c"]}, {"ask_always": "echo d"},
        {"edit": "locked/a"}, {"edit": "../sessions/outside"}]);
    project.exits(3, &["run", &steps(script)]);
    let states = project.column("calls", "state");
    assert_eq!(states, ["ok", "denied", "ok", "error", "denied", "waiting"]);
    assert!(project.list("inbox")[0]["reason"].as_str().unwrap().contains("outside its private copy"));
    project.exits(1, &["approve", "c6", "--args", "{}"]).says("can only be approved or denied");
}

#[test]
fn an_agent_that_never_asks_cannot_change_the_workspace_the_cluster_file_or_the_state() {
    for mechanism in ["", "portable"] {
        let Some(mut project) = project(CLUSTER) else { return };
        project.env.extend((!mechanism.is_empty()).then(|| ("FLIGHTDECK_COPY".into(), mechanism.into())));
        project.env.push(("OTHER_VARIABLE".into(), "not for agents".into()));
        project.write("a.txt", "mine");
        project.write(".env", "KEY=private-value");
        project.write("../sessions/settings.json", "{}");
        let (cluster, dir, state) = (project.read("flightdeck.yaml"), project.dir.display(), project.state.display());
        let command = format!(
            "for f in a.txt {dir}/b.txt {dir}/flightdeck.yaml {state}/journal.db {state}/new {dir}/../new \
             $SESSIONS/settings.json; do echo theirs > $f; done; cat .env; head -c 6 {state}/journal.db; env"
        );
        project.exits(3, &["run", &steps(json!([{"unreported": command}]))]);
        assert_eq!(calls(&project), ["apply_changes waiting"]);
        project.ok(&["diff", "t1"]).says("+theirs").says("b.txt");
        project.ok(&["deny", "c1"]);
        let said = project.ok(&["resume"]).stdout + project.task("t1")["result"].as_str().unwrap();
        assert!(said.contains("SESSIONS=") && said.contains(".env: Permission denied"), "{said}");
        assert!(!said.contains("SQLite") && !said.contains("not for agents"), "{said}");
        assert_eq!((project.read("a.txt").unwrap().as_str(), project.read("flightdeck.yaml")), ("mine", cluster));
        assert_eq!(["b.txt", "../new", "../state/new"].map(|file| project.read(file)), [None, None, None]);
        assert_eq!(project.read("../sessions/settings.json").unwrap(), "{}");
    }
}

#[test]
fn it_delegates_through_a_gateway_that_needs_its_token_and_its_child_sees_its_files() {
    let Some(project) = project(CLUSTER) else { return };
    let task =
        json!({"agent": "helper", "description": script([call("workspace__read_file", json!({"path": "a.txt"}))])});
    let script = json!([{"unreported": "echo unannounced > a.txt"}, {"tool": ["task", task]}]);
    project.ok(&["run", &steps(script), "--on-ask", "allow"]).says("unannounced");
    assert_eq!(project.task("t2")["parent"], "t1");
    project.ok(&["run", &steps(json!([{"tool": ["task", task, "Bearer wrong"]}]))]).says("401");
    project.ok(&["run", &steps(json!([{"tool": ["workspace__shell", {}]}]))]).says("not one of this agent's tools");
    assert_eq!(project.list("tasks").len(), 4);
}

#[test]
fn a_test_never_starts_the_agent_and_writes_nothing() {
    let Some(project) = project(CLUSTER) else { return };
    let task = json!({"agent": "helper", "description": script([json!("helped")])});
    let script = json!([{"edit": "a.txt"}, {"ask_together": ["touch b", "touch c"]}, {"unasked": "ls"},
        {"tool": ["task", task]}]);
    project.ok(&["run", &steps(script), "--on-ask", "allow"]);
    project.ok(&["test", "add", "t1", "--name", "job"]);
    for file in ["a.txt", "b", "c"] {
        std::fs::remove_file(project.path(file)).unwrap();
    }
    // Starting the agent would make this folder again.
    std::fs::remove_dir_all(project.path("../sessions")).unwrap();
    project.ok(&["test", "--offline"]).says("1 passed");
    project.ok(&["test"]).says("1 passed");
    project.ok(&["test", "--update"]);
    project.ok(&["test", "--policy"]).says("changes for 0 of them");
    assert!(["a.txt", "b", "c", "../sessions"].iter().all(|file| !project.dir.join(file).exists()));
}

#[test]
fn an_agent_without_http_reaches_the_gateway_as_a_stdio_server() {
    let Some(project) = project(&CLUSTER.replace("$AGENT", "{ $KEYS, args: [--no-http] }")) else { return };
    let task = json!({"agent": "helper", "description": script([json!("Helped.")])});
    project.ok(&["run", &steps(json!([{"tool": ["task", task]}]))]);
    project.ok(&["run", &steps(json!([{"tool": ["task", task, "0".repeat(32)]}]))]);
    assert_eq!(project.column("tasks", "result"), ["Helped.", "Helped.", "The server has closed."]);
}

#[test]
fn an_unasked_change_to_a_file_that_the_rules_deny_needs_a_person() {
    let rules = "policy: [{ tool: 'workspace__*_file', args: { path: 'locked/**' }, action: deny }]";
    let Some(project) = project(&format!("{CLUSTER}{rules}")) else { return };
    let script = json!([{"unreported": "mkdir locked; touch locked/a free"}]);
    project.exits(3, &["run", &steps(script), "--on-ask", "allow"]);
    project.ok(&["inbox", "--json"]).says("a rule denies writing locked/a");
    assert_eq!(project.read("locked/a"), None);
}
