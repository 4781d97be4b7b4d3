//! The operator's commands on an external agent's task, and its place among other agents.

use super::*;

#[test]
fn a_message_interrupts_its_turn_and_a_pause_holds_its_next_request() {
    let Some(project) = project(CLUSTER) else { return };
    let wait = "touch $SESSIONS/stuck; until test -e $SESSIONS/go; do sleep 0.02; done";
    let script = json!([{"unreported": wait}, {"edit": "a.txt"}, {"await_cancel": true}]);
    let run = project.spawn(&["run", &steps(script), "--on-ask", "wait"]);
    await_stuck(&project);
    project.ok(&["pause", "t1"]);
    project.ok(&["steer", "t1", &steps(json!([{"say": "Steered."}]))]);
    project.write("../sessions/go", "");
    project.await_task("t1", "waiting_on", "pause");
    assert_eq!(calls(&project), ["workspace__write_file waiting gated"]);
    project.ok(&["continue", "t1"]);
    project.await_inbox(1);
    project.ok(&["approve", "c2"]);
    run.exits(0).says("Steered.");
    assert_eq!(prompts(&project).len(), 2);
}

#[test]
fn canceling_it_leaves_no_process() {
    let Some(project) = project(CLUSTER) else { return };
    let run = project.spawn(&["run", &steps(json!([{"unreported": format!("setsid sleep 1000 & {STUCK}")}]))]);
    await_stuck(&project);
    assert!(agent_processes(&project).len() > 2);
    project.ok(&["cancel", "t1"]);
    run.finish();
    await_no_agent(&project);
}

#[test]
fn a_follow_up_goes_to_the_same_session_and_a_rewind_to_a_new_one() {
    let Some(project) = project(CLUSTER) else { return };
    project.ok(&["run", &steps(json!([{"tool": ["write_todos", {"todos": []}]}, {"say": "First."}]))]);
    let note = steps(json!([{"say": "Second."}]));
    project.ok(&["fork", "t1", "--at", "2", "--note", &note]);
    project.ok(&["resume"]);
    assert_eq!(project.task("t2")["result"], "Second.");
    project.ok(&["fork", "t2", "--at", "1", "--note", &note]);
    project.ok(&["resume"]);
    let prompts = prompts(&project);
    assert_eq!((&prompts[1]["session"], &prompts[1]["text"]), (&prompts[0]["session"], &json!(note)));
    assert_ne!(prompts[2]["session"], prompts[0]["session"]);
    assert!(last_prompt(&project).contains("Called write_todos") && !last_prompt(&project).contains("Said: First."));
}

#[test]
fn a_reassigned_task_keeps_its_files_from_one_external_agent_to_another_and_to_a_model() {
    let Some(project) = project(&format!("{CLUSTER}  other: {{ acp: $AGENT }}")) else { return };
    let script = json!([{"edit": "a.txt"}, {"unreported": format!("touch b.txt; {STUCK}")}]);
    let run = project.spawn(&["run", &steps(script), "--on-ask", "wait"]);
    await_stuck(&project);
    project.ok(&["reassign", "t1", "other", "--note", &steps(json!([{"edit": "c.txt"}, {"ask": "true"}]))]);
    project.await_inbox(1);
    assert!(last_prompt(&project).contains("Called workspace__write_file"));
    project.ok(&["reassign", "t2", "helper"]);
    wait_until("the review", || project.await_inbox(1)[0]["tool"] == "apply_changes");
    assert_eq!(project.model.last_asked_by("helper").results().len(), 3);
    project.ok(&["approve", project.list("inbox")[0]["id"].as_str().unwrap()]);
    run.exits(0);
    assert!(["a.txt", "b.txt", "c.txt"].iter().all(|file| project.read(file).is_some()));
}

#[test]
fn it_is_reviewed_by_another_external_agent_and_its_cost_counts() {
    let criteria = steps(json!([{"unreported": "cat verdict"}]));
    let cluster = format!(
        "agents:\n  coder: {{ acp: $AGENT, reviewer: {{ agent: judge, criteria: x }} }}\n  judge: {{ acp: $AGENT, instructions: '{criteria}' }}\n"
    );
    let Some(project) = project(&cluster) else { return };
    project.ok(&["run", &steps(json!([{"unreported": "echo APPROVED > verdict"}])), "--on-ask", "allow"]);
    assert_eq!(project.task("t2")["result"], "APPROVED\n");

    configure(&project, &format!("{cluster}limits: {{ max_cost: 0.2 }}"));
    project.exits(1, &["run", &steps(json!([{"say": "Done."}]))]).says("max_cost");
}

#[test]
fn it_is_a_flows_node_and_takes_back_a_failed_check() {
    let cluster = "agents:
  flow: { flow: flow.yaml, subagents: [coder] }
  coder: { description: Edits., acp: $AGENT, check: sh check }";
    let Some(project) = project(cluster) else { return };
    project.write("flow.yaml", "nodes: { edit: { agent: coder, description: '{{ input }}' } }");
    project.write("check", &format!("test -e b.txt || {{ echo '{}'; exit 1; }}", steps(json!([{"edit": "b.txt"}]))));
    project.ok(&["run", &steps(json!([{"edit": "a.txt"}])), "--on-ask", "allow"]);
    assert!(last_prompt(&project).starts_with("The check `sh check` failed"));
    assert!(project.read("a.txt").is_some() && project.read("b.txt").is_some());
}
