//! Planning, review, schemas, notes and memory.

use serde_json::json;

use crate::support::*;

fn worker_with(settings: &str) -> String {
    TEAM.replace("Does the work.,", &format!("Does the work., {settings},"))
}

#[test]
fn a_to_do_list_shows_on_its_task_and_is_the_line_of_progress_for_its_parent() {
    let project = Project::new(TEAM);
    let todos = json!([{"text": "read", "status": "done"}, {"text": "write it up", "status": "doing"}]);
    let steps = script([
        call("write_todos", json!({"todos": todos})),
        call("test__wait_for", json!({"path": project.path("never")})),
    ]);
    let check =
        json!({"after": project.path("go"), "calls": [call("subtask", json!({"id": "t2", "action": "check"}))]});
    let run = project.spawn(&[
        "run",
        &script([call("task", json!({"agent": "worker", "description": steps, "background": true})), check]),
    ]);
    project.await_task("t2", "waiting_on", "tool");
    assert_eq!(project.task("t2")["todos"], todos);
    project.write("go", "");
    assert_eq!(run.exits(0).stdout, "Task t2 (worker) is working after 2 step(s): write it up\n");
}

fn reviewed(settings: &str) -> Project {
    let critic = |asked: &Asked| match asked.agent().as_str() {
        "other" if asked.messages("user")[0].contains("# Result\nsecond") => json!("**APPROVED**"),
        "other" => json!("Not approved: cite a source."),
        _ => asked.scripted(),
    };
    Project::with_model(
        &worker_with(&format!("reviewer: {{ agent: other, criteria: Has sources., max_rounds: 2 }}{settings}")),
        critic,
    )
}

#[test]
fn a_reviewer_sends_work_back_until_it_approves() {
    let project = reviewed("");
    assert_eq!(
        project.ok(&["run", &script([json!("first"), json!("second")]), "--agent", "worker"]).stdout,
        "second\n"
    );
    assert!(project.model.last_asked_by("worker").messages("user")[1].contains("cite a source"));
    assert!(project.model.last_asked_by("other").messages("user")[0].contains("Has sources."));
    assert_eq!(project.column("tasks", "agent"), ["worker", "other", "other"]);
}

#[test]
fn review_rounds_are_bounded() {
    let prompt = script([json!("first"), json!("no better")]);
    assert_eq!(reviewed("").exits(1, &["run", &prompt, "--agent", "worker", "--json"]).json()["code"], "review");
    reviewed(", on_limit: finish")
        .ok(&["run", &prompt, "--agent", "worker"])
        .says("no better\n\n[Warning: unfinished; it was not approved");
}

const TYPED: &str = "input_schema: { type: object, required: [city] }, input_fields: [city], output_fields: [celsius],
    output_schema: { type: object, required: [celsius], properties: { celsius: { type: number } } }";

#[test]
fn a_hand_off_is_checked_repaired_and_carries_only_the_chosen_fields() {
    let project = Project::new(&worker_with(TYPED));
    let steps = script([
        json!("mild"),
        json!("{\"celsius\": \"12\"}"),
        json!("```json\n{\"celsius\": 12, \"scratch\": \"private\"}\n```"),
    ]);
    let hand_off = |input| call("task", json!({"agent": "worker", "description": steps, "input": input}));
    let run =
        project.ok(&["run", &script([hand_off(json!({})), hand_off(json!({"city": "Oslo", "card": "private"}))])]);
    assert_eq!(run.says("\"city\" is a required property").stdout, "{\"celsius\":12}\n");
    let told = project.model.last_asked_by("worker").messages("user");
    assert!(
        told[0].ends_with("Input:\n{\"city\":\"Oslo\"}")
            && told[1].contains("not JSON")
            && told[2].contains("`celsius`"),
        "{told:?}"
    );
}

#[test]
fn repairs_are_bounded_and_a_runs_own_input_is_checked() {
    let project = Project::with_model(&worker_with(TYPED), |_| json!("never JSON"));
    project.exits(2, &["run", "Oslo", "--agent", "worker"]).says("takes its input as JSON");
    let run = project.exits(1, &["run", r#"{"city": "Oslo"}"#, "--agent", "worker", "--json"]).json();
    assert_eq!((&run["code"], &run["steps"]), (&json!("output"), &json!(3)));
}

#[test]
fn notes_are_shared_in_a_run_read_on_demand_and_written_only_by_their_writers() {
    let project = Project::new(&format!("{TEAM}notes: {{ writers: [lead] }}"));
    let note = |text: &str| call("notes", json!({"key": "port", "text": text}));
    let run = project
        .ok(&["run", &script([note("8080"), delegate("worker", [note("1"), call("notes", json!({"key": "port"}))])])]);
    assert_eq!(run.says("may read notes, but not write").stdout, "8080\n");
    assert!(!project.model.asked_by("worker")[0].body.to_string().contains("8080"));
    assert_eq!(project.column("notes", "text"), ["8080"]);
    project.ok(&["run", &script([call("notes", json!({}))])]).says("no notes yet");
}

#[test]
fn agents_md_is_in_the_prompt_unless_it_is_a_link_to_something_private() {
    let project = Project::new(TEAM);
    let prompt = || (project.ok(&["run", "hello"]), project.model.last_asked_by("lead").messages("system").remove(0));
    project.write("AGENTS.md", "\u{feff}Always use tabs.\r\n");
    assert!(prompt().1.contains("# Memory (AGENTS.md)\nAlways use tabs."));
    project.write(".env", "PRIVATE=1");
    std::fs::remove_file(project.path("AGENTS.md")).unwrap();
    std::os::unix::fs::symlink(".env", project.path("AGENTS.md")).unwrap();
    let (run, prompt) = prompt();
    assert!(!prompt.contains("PRIVATE") && run.stderr.contains("left out of the prompt"));
}

#[test]
fn the_first_request_with_files_shell_and_delegation_is_small() {
    let project = Project::new(
        "agents: { lead: { description: Leads., mcp_servers: [workspace], subagents: [helper] }, helper: { description: Helps. } }",
    );
    project.ok(&["run", "hello"]);
    let asked = project.model.last_asked_by("lead");
    assert!(
        ["workspace__shell", "workspace__edit_file", "task", "write_todos"]
            .iter()
            .all(|tool| asked.tools().contains(&tool.to_string()))
    );
    assert!(asked.body.to_string().len() < 10_800, "{}", asked.body.to_string().len());
}
