//! Crashes on either side, and agents that hang, flood or print noise.

use super::*;

#[test]
fn after_a_kill_an_approved_command_is_unknown_and_the_session_goes_on() {
    for flag in ["", "--no-load", "--bad-load"] {
        let (settings, loads) = (format!("{{ $KEYS, args: [{flag}] }}"), flag.is_empty());
        let Some(project) = project(&CLUSTER.replace("$AGENT", &settings)) else { return };
        let script = json!([{"edit": "a.txt"}, {"ask": STUCK}]);
        let run = project.spawn(&["run", &steps(script), "--on-ask", "allow"]);
        await_stuck(&project);
        run.kill();
        await_no_agent(&project);
        project.exits(3, &["resume", "--on-ask", "allow"]);
        assert_eq!(project.list("inbox")[0]["kind"], "unknown-outcome");
        project.ok(&["answer", "c2", &steps(json!([{"say": "Resumed."}]))]);
        project.ok(&["resume", "--on-ask", "allow"]);
        assert_eq!(project.task("t1")["result"], "Resumed.");
        let prompts = prompts(&project);
        assert_eq!(prompts[0]["session"] == prompts[1]["session"], loads);
        assert_eq!(last_prompt(&project).contains("# Work on this task so far"), !loads);
        assert!(project.read("a.txt").is_some());
    }
}

#[test]
fn an_approval_given_while_nothing_runs_permits_the_command_once() {
    let Some(project) = project(CLUSTER) else { return };
    let ask = json!({"ask": "echo ran >> $SESSIONS/ran"});
    project.exits(3, &["run", &steps(json!([ask, ask, ask]))]);
    project.ok(&["approve", "c1"]);
    project.exits(3, &["resume"]);
    assert_eq!(project.column("calls", "state"), ["canceled", "ok", "waiting"]);
    assert!(last_prompt(&project).contains("make the same call again"));
    assert_eq!(project.read("../sessions/ran").unwrap(), "ran\n");
}

#[test]
fn an_agent_that_exits_is_started_again_twice() {
    let Some(project) = project(CLUSTER) else { return };
    let script = json!([{"unasked": "true"}, {"exit": true}, {"exit": true}, {"say": "Survived."}]);
    project.ok(&["run", &steps(script)]).says("Survived.");
    project.exits(1, &["run", &steps(json!([{"exit": true}]))]).says("exit code 7");
    assert_eq!(prompts(&project).len(), 6);

    project.exits(3, &["run", &steps(json!([{"ask": "kill -9 $PPID"}])), "--on-ask", "allow"]);
    assert_eq!(project.list("inbox")[0]["kind"], "unknown-outcome");
}

#[test]
fn one_that_hangs_or_floods_costs_only_its_own_task() {
    let cluster = "
agents:
  lead: { subagents: [coder, brief] }
  coder: { description: Floods., acp: $AGENT }
  brief: { description: Hangs., acp: $AGENT, timeout_seconds: 1 }";
    let Some(project) = project(cluster) else { return };
    let cases = [
        ("brief", json!({"hang": true}), "timed out"),
        ("coder", json!({"flood": "text"}), "4 MiB in one step"),
        ("coder", json!({"flood": "noise"}), "not the protocol"),
        ("coder", json!({"flood": "line"}), "a line of more than"),
        ("coder", json!({"flood": "calls"}), "calls open"),
        ("coder", json!({"flood": "requests"}), "messages unread"),
        ("coder", json!({"noise": true}), "-32601"),
    ];
    let tasks =
        cases.iter().map(|(agent, step, _)| call("task", json!({"agent": agent, "description": steps(json!([step]))})));
    project.ok(&["run", &script([Value::from_iter(tasks), json!("Went on.")])]).says("Went on.");
    let results = project.model.last_asked_by("lead").results();
    assert_eq!(results.len(), cases.len());
    for (result, (_, _, expected)) in results.iter().zip(&cases) {
        assert!(result.contains(expected), "{result}");
    }
    await_no_agent(&project);
}
