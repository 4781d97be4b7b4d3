//! `flightdeck test` with a rubric, with two set-ups, and on a changed policy. The models are scripted.

use serde_json::{Value, json};

use crate::support::*;

const CASE: &str = "flightdeck-tests/job.yaml";
const MODELS: &str = "
models:
  default: { provider: openai-compatible, name: large, base_url: \"$MODEL\", price: { input: 10, output: 10 } }
  small: { provider: openai-compatible, name: small, base_url: \"$MODEL\" }
  judge: { provider: openai-compatible, name: judge, base_url: \"$MODEL\" }
agents: { clerk: { instructions: Be exact. } }
";

/// The large model is right unless it is told to guess. The judge passes only the right answer.
fn recorded(expect: &str) -> Project {
    let project = Project::with_model(MODELS, |asked| match asked.body["model"].as_str().unwrap() {
        "judge" if asked.messages("user")[0].contains("Mumble") => json!("Hard to say."),
        "judge" if asked.messages("user")[0].contains("\"result\": \"Paris\"") => json!("PASS\nIt is the capital."),
        "judge" => json!("FAIL\nIt is another city."),
        "large" if !asked.messages("system")[0].contains("Guess.") => json!("Paris"),
        _ => json!("Lyon"),
    });
    project.ok(&["run", "What is the capital of France?"]);
    project.ok(&["test", "add", "t1", "--name", "job"]);
    project.write(CASE, &format!("{}  {expect}\n", project.read(CASE).unwrap()));
    project
}

fn table_row(output: &str, figure: &str) -> String {
    let row = output.lines().rfind(|line| line.contains(figure)).unwrap();
    row.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_rubric_is_judged_by_its_own_model_and_labelled() {
    let project = recorded("rubric: { model: judge, criteria: It names the capital. }");
    project.ok(&["test"]).says("rubric model-judged by judge");
    assert!(project.model.asked().pop().unwrap().messages("user")[0].contains("It names the capital."));
    let reports = project.exits(1, &["test", "--model", "small", "--json"]).json();
    let verdict = json!({"model": "judge", "passed": false, "reason": "It is another city."});
    assert_eq!(
        json!([reports[1]["setup"], reports[1]["attempts"][0]["model_judged"]]),
        json!(["model small", verdict])
    );

    let requests = project.model.asked().len();
    project.ok(&["test", "--offline"]).says("not judged offline: rubric");
    assert_eq!(project.model.asked().len(), requests);
    let case = project.read(CASE).unwrap();
    project.write(CASE, &case.replace("It names the capital.", "Mumble"));
    project.exits(1, &["test"]).says("judge began with neither PASS nor FAIL");
    project.write(CASE, &case.replace("model: judge", "model: jugde"));
    project.exits(2, &["test"]).says("case `job`").says("`jugde`");
}

#[test]
fn two_set_ups_are_shown_side_by_side() {
    let project = recorded("result: { words: [paris] }");
    let compared = project.exits(1, &["test", "--model", "small", "--repeat", "10"]).stdout;
    assert_eq!(table_row(&compared, "set-up"), "set-up flightdeck.yaml model small");
    assert_eq!(table_row(&compared, "pass rate"), "job pass rate 100% (72% to 100%) 0% (0% to 28%)");
    assert_eq!(table_row(&compared, "steps"), "steps 1.0 1.0");
    let cost = table_row(&compared, "cost");
    assert!(cost.ends_with(" 0.0000") && !cost.starts_with("cost 0.0000"), "{cost}");

    let other = project.read("flightdeck.yaml").unwrap().replace("Be exact.", "Guess.");
    project.write("a&\"b.yaml", &other);
    let compared = project.exits(1, &["test", "--against", "a&\"b.yaml", "--junit", "out.xml"]);
    compared.says("ok   job with flightdeck.yaml").says("FAIL job with a&\"b.yaml").says("job.other.jsonl");
    assert!(project.read("out.xml").unwrap().contains("classname=\"a&amp;&quot;b.yaml\""));
    project.exits(2, &["test", "--against", "missing.yaml"]).says("missing.yaml");
}

#[test]
fn a_changed_date_in_a_prompt_fails_offline() {
    let project = Project::new("agents: { clerk: { instructions: Count from 2024-01-01. } }");
    project.ok(&["run", "Count"]);
    project.ok(&["test", "add", "t1", "--name", "job"]);
    project.configure("agents: { clerk: { instructions: Count from 2025-01-01. } }");
    project.exits(1, &["test", "--offline"]).says("+Count from 2025-01-01.");
}

#[test]
fn a_changed_policy_is_checked_against_the_calls_in_the_journal() {
    let cluster =
        "mcp_servers: { test: { command: $SERVER } }\nagents: { clerk: { mcp_servers: [test, workspace] } }\n";
    let project = Project::new(&format!("{cluster}policy: [{{ tool: delete_file, action: deny }}]"));
    project.write("a.txt", "text");
    let on_file = |tool| call(tool, json!({"path": "./a.txt"}));
    let calls =
        [project.append("a"), project.append("b"), on_file("workspace__read_file"), on_file("workspace__delete_file")];
    project.ok(&["run", &script(calls), "--on-ask", "allow"]);
    project
        .ok(&["test", "--policy"])
        .says("1 would now be allowed, 2 asked and 1 denied. The ruling changes for 0 of them.");

    let before = project.read("flightdeck.yaml").unwrap();
    let policy = "policy:\n- { tool: test__append, args: { line: a }, action: allow }\n- { tool: read_file, args: { path: a.txt }, action: deny }";
    project.configure(&format!("{cluster}{policy}"));
    let report = project.ok(&["test", "--policy", "--json"]).json();
    let changes =
        report["changed"].as_array().unwrap().iter().map(|call| json!([call["call"], call["was"], call["now"]]));
    let expected = json!([["c1", "asked", "allowed"], ["c3", "allowed", "denied"], ["c4", "denied", "asked"]]);
    assert_eq!(Value::from_iter(changes), expected);
    project.ok(&["test", "--policy"]).says("policy rule 2").says("The ruling changes for 3 of them.");
    project.write("before.yaml", &before);
    project.ok(&["test", "--policy", "--against", "before.yaml"]).says("The ruling changes for 0 of them.");
    assert_eq!((project.lines().len(), project.read("a.txt").is_some()), (2, true));
}

#[test]
fn a_server_starts_once_for_all_cases() {
    let project = Project::new("agents: { clerk: {} }");
    let command = format!("echo started >> {}; exec {}", project.path("starts"), test_server().display());
    let server = json!({"command": "/bin/sh", "args": ["-c", command]});
    project.configure(&format!("mcp_servers: {{ test: {server} }}\nagents: {{ clerk: {{ mcp_servers: [test] }} }}"));
    project.ok(&["run", &script([call("test__echo", json!({"text": "a"}))])]);
    for number in 0..8 {
        project.ok(&["test", "add", "t1", "--name", &format!("job-{number}")]);
    }
    project.write("starts", "");
    project.ok(&["test", "--offline"]).says("8 passed");
    assert_eq!(project.read("starts").unwrap(), "started\n");
}
