use serde_json::json;

use crate::support::*;

#[test]
fn a_missing_server_fails_only_the_tasks_that_need_it() {
    let project = Project::new(
        "mcp_servers: { gone: { command: no-such-program-here } }
agents: { lead: { subagents: [needy, fine] }, needy: { mcp_servers: [gone] }, fine: {} }",
    );
    project.ok(&["run", &script([json!([delegate("needy", []), delegate("fine", [])])])]);
    assert_eq!(project.column("tasks", "state"), ["completed", "failed", "completed"]);
    let told = &project.model.last_asked_by("lead").results()[0];
    assert!(told.contains("gone") && told.contains("no-such-program-here"), "{told}");
    project.exits(1, &["check"]).says("no-such-program-here");
}

#[test]
fn a_dead_endpoint_fails_only_the_tasks_that_use_it() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let project = Project::new(&format!(
        "models:
  default: {{ provider: openai-compatible, name: scripted, base_url: \"$MODEL\" }}
  dead: {{ provider: openai-compatible, name: none, base_url: \"http://{closed}/v1\", retry_policy: {{ max_retries: 1, backoff_base: 0 }} }}
agents: {{ lead: {{ subagents: [cut_off, fine] }}, cut_off: {{ model: dead }}, fine: {{}} }}"
    ));
    project.ok(&["run", &script([json!([delegate("cut_off", []), delegate("fine", [])])])]).says(&closed.to_string());
    assert_eq!(project.column("tasks", "state"), ["completed", "failed", "completed"]);
    assert_eq!(project.ok(&["inspect", "t2", "--json"]).json()["retries"].as_array().unwrap().len(), 1);
}

#[test]
fn a_401_fails_the_task_at_once_and_says_so() {
    let project = Project::new(TEAM);
    project.exits(1, &["run", &script([http_error(401, "Incorrect API key")])]).says("401").says("Incorrect API key");
    assert_eq!(project.model.asked().len(), 1);
}

#[test]
fn the_model_is_told_of_bad_calls_and_goes_on() {
    let project = Project::new(&TEAM.replace("Also works.,", "Also works., tools: [echo],"));
    let bad = json!([
        call("test__echo", json!({"text": [5]})),
        call("test__echo", json!("{\"text\": ")),
        call("test__ecko", json!({})),
        project.append("not its tool"),
        call("task", json!({"agent": "lead", "description": "x"})),
    ]);
    assert_eq!(
        project.ok(&["run", &script([bad, json!("went on")]), "--agent", "other", "--on-ask", "allow"]).stdout,
        "went on\n"
    );
    let results = project.model.last_asked_by("other").results();
    let expected = [
        "`text`: [5] is not of type \"string\"",
        "not valid JSON",
        "did you mean `test__echo`?",
        "not one of this agent's tools",
        "not one of this agent's tools",
    ];
    results.iter().zip(expected).for_each(|(result, expected)| assert!(result.contains(expected), "{result}"));
    assert_eq!(project.column("calls", "state"), ["error"; 5]);
    assert!(project.lines().is_empty());
}

#[test]
fn cut_off_arguments_are_neither_run_nor_sent_back() {
    let project = Project::new(TEAM);
    let cut = json!({"calls": [call("test__append", json!("{\"path\": \"log\", \"line\": \"ha"))], "finish": "length"});
    project.ok(&["run", &script([cut]), "--agent", "worker", "--on-ask", "allow"]).says("length limit");
    assert_eq!(
        project.model.last_asked_by("worker").body["messages"][2]["tool_calls"][0]["function"]["arguments"],
        "{}"
    );
    assert!(project.lines().is_empty());
}

#[test]
fn an_answer_that_was_cut_off_is_not_the_result() {
    let project = Project::new(TEAM);
    assert_eq!(
        project.ok(&["run", &script([json!({"text": "The total is 12", "finish": "length"}), json!("1234")])]).stdout,
        "1234\n"
    );
}

#[test]
fn empty_arguments_run_as_an_empty_object() {
    let project = Project::new(TEAM);
    project
        .ok(&["run", &script([call("workspace__list_dir", json!(""))]), "--agent", "worker"])
        .says("flightdeck.yaml");
    assert_eq!(project.column("calls", "arguments"), ["{}"]);
}

#[test]
fn outside_text_reaches_the_terminal_inert() {
    let project = Project::new(TEAM);
    let nasty = "\u{1b}]0;owned\u{7}\u{202e}\u{9b}";
    let run = project.exits(
        3,
        &[
            "run",
            &script([json!([call("test__fail", json!({"text": nasty})), project.append(nasty)])]),
            "--agent",
            "worker",
        ],
    );
    let listings = [&["calls"][..], &["calls", "--json"], &["inbox"], &["events"], &["inspect", "t1"]]
        .map(|args| project.ok(args).stdout);
    assert!(!(listings.concat() + &run.stderr).contains(['\u{1b}', '\u{7}', '\u{202e}', '\u{9b}']));
}

#[test]
fn bad_usage_exits_with_2_and_a_refusal_with_1() {
    let project = Project::new(TEAM);
    project.exits(2, &["run", "x", "--agent", "wroker"]).says("did you mean `worker`?");
    project.exits(2, &["cancel", "banana"]).says("looks like t12");
    project.exits(1, &["cancel", "t9"]).says("there is no task t9");
    project.exits(1, &["approve", "c9"]).says("c9 is not in the inbox");
}
