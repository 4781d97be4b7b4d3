//! What a model reads: its prompt, its tools, and the errors of its calls. The model is scripted.

use flightdeck::protocol::{Time, split_environment};
use serde_json::{Value, json};

use crate::support::*;

const SOLO: &str = "agents: { lead: { description: Works., mcp_servers: [workspace] } }\n";

/// The result of each call, made in one step.
fn results(project: &Project, calls: Value, on_ask: &str) -> Vec<String> {
    project.ok(&["run", &script([calls]), "--on-ask", on_ask]);
    project.model.last_asked_by("lead").results()
}

fn read(path: &str) -> Value {
    call("workspace__read_file", json!({"path": path}))
}

fn edit(path: &str, old: &str) -> Value {
    call("workspace__edit_file", json!({"path": path, "old_string": old, "new_string": "new"}))
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected `{part}` in:\n{text}");
}

fn assert_described(tool: &Value, schema: &Value) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        assert!(property["description"].as_str().is_some_and(|text| !text.is_empty()), "{tool}: {name}");
        assert!(property["type"].is_string(), "{tool}: {name}");
        assert_described(tool, &property["items"]);
    }
}

#[test]
fn every_parameter_has_a_type_and_a_description() {
    let project = Project::new(
        "notes: {}
agents:
  lead: { mcp_servers: [workspace], subagents: [typed], peers: [typed], skills: [code-review] }
  typed: { input_fields: [city], mcp_servers: [workspace], max_tools: 1 }",
    );
    project.ok(&[
        "run",
        &script([call("task", json!({"agent": "typed", "description": "Go", "input": {"city": "Oslo"}}))]),
    ]);
    for agent in ["lead", "typed"] {
        for tool in project.model.last_asked_by(agent).body["tools"].as_array().unwrap() {
            assert_described(&tool["function"]["name"], &tool["function"]["parameters"]);
        }
    }
    assert_eq!(project.model.last_asked_by("lead").tools()[0], "workspace__list_dir");
}

#[test]
fn the_environment_ends_the_prompt_and_a_task_keeps_the_one_it_began_with() {
    let project = Project::new(SOLO);
    let prompt = || project.model.last_asked_by("lead").messages("system").remove(0);
    project.write(".git/HEAD", "ref: refs/heads/fix/rounding\n");
    let before = Time::now().utc_date();
    project.exits(3, &["run", &script([call("ask", json!({"question": "Which?"}))])]);
    let first = prompt();
    let (stable, environment) = split_environment(&first);
    assert!(environment.contains(&before) || environment.contains(&Time::now().utc_date()), "{environment}");
    for fact in [std::env::consts::OS, project.dir.to_str().unwrap(), "Git branch: fix/rounding"] {
        assert!(environment.contains(fact) && !stable.contains(fact), "{fact}: {first}");
    }

    project.write(".git/HEAD", "ref: refs/heads/main\n");
    project.ok(&["answer", &project.column("inbox", "id")[0], "That one."]);
    project.ok(&["resume"]);
    assert_eq!((project.model.last_asked_by("lead").turn(), prompt()), (1, first.clone()));

    std::fs::remove_dir_all(project.path(".git")).unwrap();
    project.write(".git", "gitdir: ../elsewhere\n");
    project.write("../elsewhere/HEAD", "ref: refs/heads/linked\n");
    project.ok(&["run", "hello"]);
    assert_eq!(split_environment(&prompt()).0, stable);
    assert_has(&prompt(), "Git branch: linked");
}

#[test]
fn a_supervisor_knows_who_has_the_shell_and_only_a_child_can_ask_its_parent() {
    let project = Project::new(
        "agents:
  lead: { subagents: [reader, coder, barred] }
  reader: { mcp_servers: [workspace], tools: [read_file, grep] }
  coder: { mcp_servers: [workspace] }
  barred: { mcp_servers: [workspace] }
policy: [{ tool: workspace__shell, agent: barred, action: deny }]",
    );
    project.ok(&["run", &script([delegate("reader", [])])]);
    let prompt = project.model.last_asked_by("lead").messages("system").remove(0);
    let about = |name: &str| prompt.split(&format!("- {name}:")).nth(1).unwrap().lines().nth(1).unwrap();
    assert_has(about("reader"), "read_file, grep. It cannot edit files, and has no shell");
    assert_has(about("coder"), "It can run commands");
    assert_has(about("barred"), "has no shell");
    let offers_parent = |agent| project.model.last_asked_by(agent).body["tools"].to_string().contains("\"parent\"");
    assert_eq!((offers_parent("lead"), offers_parent("reader")), (false, true));
}

#[test]
fn a_wrong_path_or_tool_gets_an_error_that_says_what_to_do() {
    let project = Project::new(SOLO);
    project.write("README.md", "one\n");
    project.write("src/shop.py", "def total(order):\n    return order.net + order.tax\n");
    let cases = [
        (read("readme.md"), "Did you mean `README.md`?"),
        (read("README"), "Did you mean `README.md`?"),
        (read("/path/to/shop.py"), "Did you mean `src/shop.py`?"),
        (read("lib/shop.py"), "Did you mean `src/shop.py`?"),
        (read("src/shpo.py"), "Did you mean `src/shop.py`?"),
        (read("nothing.txt"), "README.md, flightdeck.yaml, src/."),
        (read("src"), "list_dir"),
        (call("workspace__list_dir", json!({"path": "README.md"})), "read_file"),
        (call("workspace__grep", json!({"pattern": "x", "path": "Src"})), "Did you mean `src`?"),
        (edit("shop.py", "x"), "Did you mean `src/shop.py`?"),
        (edit("src/shop.py", "\treturn order.net+order.tax"), "line 2:\n    return order.net + order.tax"),
        (call("read_artifact", json!({"id": "README.md"})), "workspace__read_file"),
    ];
    for rules in ["", "policy: [{ tool: workspace__edit_file, action: allow }]"] {
        project.configure(&format!("{SOLO}{rules}"));
        let found = results(&project, cases.iter().map(|(call, _)| call.clone()).collect(), "deny");
        assert_eq!(found.len(), cases.len());
        for (result, (_, expected)) in found.iter().zip(&cases) {
            assert_has(result, expected);
        }
    }
}

#[test]
fn a_hint_shows_nothing_that_the_agent_could_not_read() {
    let project = Project::new(&format!(
        "{SOLO}policy: [{{ tool: workspace__read_file, args: {{ path: 'hr/**' }}, action: deny }}]"
    ));
    project.write("hr/salaries.txt", "the director earns 90210\n");
    project.write(".env", "THE_DOOR_CODE=90210\n");
    let calls =
        [read("salaries.txt"), edit("hr/salaries.txt", "the director earns 0"), edit(".env", "THE_DOOR_CODE=0")];
    let found = results(&project, json!(calls), "deny");
    assert!(!found[0].contains("hr/sal") && !found.concat().contains("90210"), "{found:?}");
    assert_has(&found[1], "was not found");
}

#[test]
fn a_model_sees_line_numbers_and_other_callers_get_the_plain_text() {
    let project = Project::new(SOLO);
    project.write("a.txt", "one\ntwo\r\n\nfour");
    let page = call("workspace__read_file", json!({"path": "a.txt", "offset": "2", "limit": 2.0, "column": null}));
    assert_eq!(
        results(&project, json!([read("a.txt"), page]), "deny"),
        ["1\tone\n2\ttwo\r\n3\t\n4\tfour", "2\ttwo\r\n3\t\n[lines 2-3 of 4; go on with offset 4]"]
    );
    project.configure("agents: { lead: { flow: flow.yaml, mcp_servers: [workspace] } }");
    project.write("flow.yaml", "nodes: { read: { tool: workspace__read_file, arguments: { path: a.txt } } }");
    assert!(project.ok(&["run", "go"]).stdout.starts_with("one\ntwo"));
}

#[test]
fn policy_judges_arguments_after_they_are_converted() {
    let project = Project::new(&format!(
        "{SOLO}policy: [{{ tool: workspace__edit_file, args: {{ replace_all: {{ equals: true }} }}, action: deny }}]"
    ));
    project.write("a.txt", "x x");
    let all = json!({"path": "a.txt", "old_string": "x", "new_string": "y", "replace_all": "true"});
    let todos = json!({"todos": r#"[{"text": "Test", "status": "Done"}]"#});
    let found = results(&project, json!([call("workspace__edit_file", all), call("write_todos", todos)]), "allow");
    assert_has(&found[0], "Denied by");
    assert_eq!((found[1].as_str(), project.read("a.txt")), ("Noted: 1 of 1 done.", Some("x x".into())));
}
