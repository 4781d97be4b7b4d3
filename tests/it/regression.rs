//! `flightdeck test`, with a scripted model and real servers.

use serde_json::{Value, json};

use crate::support::*;

const CLUSTER: &str = "
mcp_servers:
  test: { command: $SERVER }
agents:
  lead: { description: Splits the work., instructions: Be careful., subagents: [worker] }
  worker: { description: Does the work., mcp_servers: [test, workspace] }
entry: lead
";
const CASE: &str = "flightdeck-tests/job.yaml";

/// A run whose three children each read a long file and append a line. Its ids are not those of a test's run.
fn recorded() -> Project {
    let project = Project::new(CLUSTER);
    project.write("long.txt", &"a line of the file\n".repeat(1500));
    project.ok(&["run", &script([delegate("worker", [json!("warm")])])]);
    let child = |line: &str| {
        let read = call("workspace__read_file", json!({"path": "long.txt"}));
        delegate("worker", [read, project.append(line), json!(line)])
    };
    let prompt = script([Value::from_iter(["a", "b", "c"].map(child)), json!("all three")]);
    let run = project.ok(&["run", &prompt, "--on-ask", "allow", "--json"]).json();
    assert_eq!(project.lines().len(), 3);
    project.ok(&["test", "add", run["id"].as_str().unwrap(), "--name", "job"]).says("holds all that the agents read");
    project
}

fn edit_case(project: &Project, old: &str, new: &str) {
    let case = project.read(CASE).unwrap();
    assert!(case.contains(old), "{case}");
    project.write(CASE, &case.replace(old, new));
}

#[test]
fn a_run_with_parallel_children_passes_offline_every_time_and_writes_nothing() {
    let project = recorded();
    let (requests, tasks) = (project.model.asked().len(), project.list("tasks").len());
    std::fs::remove_file(project.path("long.txt")).unwrap();
    project.ok(&["test", "--offline", "--repeat", "100"]).says("100 of 100 passed (96% to 100%)");
    assert_eq!((project.model.asked().len(), project.list("tasks").len()), (requests, tasks));

    project.ok(&["test", "job"]).says("1 passed, 0 failed");
    assert!(project.model.asked().len() > requests);
    assert_eq!(project.lines().len(), 3);
}

#[test]
fn a_changed_prompt_fails_offline_until_the_case_is_updated() {
    let project = recorded();
    project.configure(&CLUSTER.replace("Be careful.", "Be <quick>."));
    let failed = project.exits(1, &["test", "--offline", "--junit", "out.xml"]);
    failed.says("lead, step 1: its prompt has changed").says("-Be careful.").says("+Be <quick>.");
    assert!(project.read("out.xml").unwrap().contains("+Be &lt;quick&gt;."));
    assert!(project.read("flightdeck-tests/.failed/job.jsonl").is_some());

    project.ok(&["test", "--update"]);
    project.ok(&["test", "--offline"]);
    assert_eq!(project.lines().len(), 3);
}

#[test]
fn a_write_that_was_not_recorded_is_never_sent_and_a_read_needs_permission() {
    let project = recorded();
    edit_case(&project, "long.txt", "other.txt");
    project.write("other.txt", "live");
    project.exits(1, &["test"]).says("worker, step 1: the recording does not have this read");
    edit_case(&project, "expect:", "live_reads: true\nexpect:");
    project.ok(&["test"]);
    project.configure(&format!("{CLUSTER}policy: [{{ tool: read_file, action: ask }}]"));
    project.exits(1, &["test"]).says("the recording does not have this read");

    let write = call("workspace__write_file", json!({"path": "new.txt", "content": "x"}));
    let prompt = script([write, call("workspace__shell", json!({"command": "touch made"}))]);
    project.write(CASE, &format!("\u{feff}agent: worker\r\nlive_reads: true\r\nprompt: {}\r\n", json!(prompt)));
    project
        .exits(1, &["test"])
        .says("it made a write that is not in the recording: workspace__write_file")
        .says("a recorded write is missing");
    project.configure(&CLUSTER.replace("Does the work.,", "Does the work., isolation: copy,"));
    project.exits(1, &["test"]).says("it made a write that is not in the recording: workspace__shell");
    assert_eq!([project.read("new.txt"), project.read("made")], [None, None]);

    project.write(CASE, "agent: worker\nprompt: '[]'\nexpect: { writes: any, never: [{ tool: workspace_shell }] }");
    project.exits(1, &["test"]).says("`never` names `workspace_shell`, which is no tool");
}

#[test]
fn each_expectation_can_hold_and_can_fail() {
    let project = recorded();
    let case = project.read(CASE).unwrap();
    for (holds, fails, why) in [
        ("result: { contains: [three] }", "result: { contains: [four] }", "does not contain `four`"),
        ("result: { matches: ^all }", "result: { matches: ^three }", "does not match"),
        ("result: {}", "result: { schema: { type: object } }", "is not JSON"),
        (
            "calls: [{ tool: read_file, args: { path: '*.txt' } }]",
            "calls: [{ tool: read_file, agent: lead }]",
            "no call",
        ),
        ("never: [{ tool: test__append, args: { line: d } }]", "never: [{ tool: test__append }]", "under `never`"),
        ("in_order: [{ tool: task }, { tool: append }]", "in_order: [{ tool: append }, { tool: task }]", "`in_order`"),
        ("agents: [lead, worker]", "agents: [lead]", "are lead, worker"),
        ("max_steps: 11", "max_steps: 10", "it took 11 steps"),
        ("max_tokens: 1000000", "max_tokens: 1", "`max_tokens` is 1"),
    ] {
        project.write(CASE, &format!("{case}  {holds}\n"));
        project.ok(&["test", "--offline"]);
        project.write(CASE, &format!("{case}  {fails}\n"));
        let report = project.exits(1, &["test", "--offline", "--json"]).json();
        assert!(report[0]["attempts"][0]["failures"][0].as_str().unwrap().contains(why), "{report}");
    }
    project.write(CASE, &format!("{case}  max_step: 3\n"));
    project.exits(2, &["test"]).says("job.yaml:").says("max_steps");
    project.exits(2, &["test", "jbo"]).says("job");
}

#[test]
fn an_offline_test_needs_no_key() {
    let project = recorded();
    let model =
        "models:\n  default: { provider: anthropic, name: any, api_key_env: NOT_SET, context_window: 128000 }\n";
    project.configure(&format!("{model}{CLUSTER}"));
    project.ok(&["test", "--offline"]);
}

#[test]
fn a_run_whose_model_failed_fails_in_the_same_way_offline() {
    let project = Project::new(CLUSTER);
    project.exits(1, &["run", &script([http_error(400, "no such llama")])]);
    project.ok(&["test", "add", "t1", "--name", "job"]);
    project.ok(&["test", "--offline"]).says("1 passed");
}
