//! A template or a schema that loops, grows or nests without end fails only its own task.

use std::process::Command;

use serde_json::{Map, Value, json};

use super::*;

const FLOW: &str = "agents: { a: { flow: flow.yaml }, plain: {} }\n";
const FOREVER: &str = "{% set n = namespace(all=[]) %}{% for i in range(99999) %}{% for j in range(99999) %}\
                       {% set n.all = [j] %}{% endfor %}{% endfor %}";

/// With 400 MB of data and 30 s of CPU.
#[track_caller]
fn capped(project: &Project, code: i32, args: &[&str]) -> Ran {
    let mut command = Command::new("sh");
    command.args(["-c", "ulimit -d 400000 && ulimit -t 30 && exec \"$@\"", "sh", BINARY, "--state-dir"]);
    command.arg(&project.state).args(args).current_dir(&project.dir).envs(project.variables());
    project.spawn_command(command).exits(code)
}

fn publish(content: &str) -> Value {
    json!({"tool": "publish_artifact", "arguments": {"name": "a", "content": content}})
}

fn with_key(mut node: Value, key: &str, value: &str) -> Value {
    node[key] = value.into();
    node
}

fn write_flow(project: &Project, flow: &Value) {
    project.write("flow.yaml", &format!("{flow:#}"));
}

#[test]
fn a_template_that_overflows_the_stack_or_the_memory_fails_its_task() {
    let nodes = [
        publish(
            "{% set n = namespace() %}{% set n.me = n %}{% set n.all = [0] %}{% for i in range(99999) %}{% set n.all = [n.all] %}{% endfor %}{{ n | tojson }}",
        ),
        publish("{% set n = namespace(s='x') %}{% for i in range(40) %}{% set n.s = n.s ~ n.s %}{% endfor %}"),
        publish("{{ [['x' * 9000] * 9000] * 9000 }}"),
        publish("{{ [0] * 99999999 }}"),
        with_key(publish("x"), "when", "([['x' * 9000] * 9000] * 9000) | tojson"),
        with_key(publish("{{ input }}"), "for_each", "range(10000)"),
    ];
    for node in nodes {
        let project = Project::new(FLOW);
        write_flow(&project, &json!({"nodes": {"n": node}}));
        capped(&project, 1, &["run", &"x".repeat(100_000)]).says("a template of node `n` failed");
        capped(&project, 0, &["resume"]);
    }
}

#[test]
fn a_template_that_slices_a_list_over_and_over_or_holds_itself_ends_its_task() {
    for result in [
        "{% set n = namespace(rest=range(10001)) %}{% for i in range(10000) %}{% set n.rest = n.rest[1:] %}{% endfor %}{{ n.rest | list }}",
        "{% set n = namespace() %}{% set n.me = n %}{{ n }}",
    ] {
        let project = Project::new("agents: { a: { flow: flow.yaml, timeout_seconds: 3 } }");
        write_flow(&project, &json!({"nodes": {"n": publish("x")}, "result": result}));
        let ran = project.spawn(&["run", "go"]).finish();
        assert!(matches!(ran.code, Some(0 | 1)), "{ran:?}");
        project.ok(&["resume"]);
    }
}

#[test]
fn a_slow_template_times_out() {
    let appending =
        "{% set n = namespace(all=[]) %}{% for i in range(40000) %}{% set n.all = n.all + [i] %}{% endfor %}";
    for flow in [
        json!({"nodes": {"n": publish(FOREVER)}}),
        json!({"nodes": {"n": publish("x")}, "result": FOREVER}),
        json!({"nodes": {"n": with_key(publish(appending), "for_each", "range(100)")}}),
    ] {
        let project = Project::new("agents: { a: { flow: flow.yaml, timeout_seconds: 0.3 } }");
        write_flow(&project, &flow);
        capped(&project, 1, &["run", "go"]).says("timeout_seconds");
    }
}

#[test]
fn rounds_that_make_no_call_come_to_an_end() {
    let project = Project::new(FLOW);
    let nodes = json!({"n": with_key(publish("x"), "when", "false")});
    let repeat = json!({"nodes": nodes, "until": "false", "max_rounds": u32::MAX});
    write_flow(&project, &json!({"nodes": {"r": {"repeat": repeat}}}));
    capped(&project, 1, &["run", "go"]).says("1000 rounds without a call");
}

#[test]
fn other_runs_go_on_beside_a_slow_template() {
    let project = Project::new(FLOW);
    write_flow(
        &project,
        &json!({"nodes": {"n": with_key(publish(&FOREVER.replace("j in range(99999)", "j in range(20)")), "for_each", "range(9999)")}}),
    );
    let _engine = serve(&project);
    let slow = project.spawn(&["run", "go"]);
    wait_until("the slow run", || !project.list("tasks").is_empty());
    project.ok(&["run", "go", "--agent", "plain"]);
    project.ok(&["cancel", "t1"]);
    slow.exits(1).says("canceled");
}

#[test]
fn a_template_reads_the_same_data_in_a_subprocess() {
    let project = Project::new("agents: { a: { flow: flow.yaml, input_schema: { type: object } } }");
    let text = "{{ input.rows[1] }} {{ input['odd key'] }} {{ input.deep.number }} {{ nodes.first.json is defined }} \
                {{ nodes.first.each | length }} {{ nodes.first.each[0].json is defined }} {{ input.absent | default('-') }}";
    let result = json!({"simple": text, "whole": "{{ input.deep }}"});
    let nodes = json!({"first": with_key(publish("{{ item }}{{ index * 2 }}"), "for_each", "input.rows | reverse")});
    let input =
        json!({"rows": ["a", "b"], "odd key": null, "deep": {"number": 0.1 + 0.2, "big": u64::MAX}}).to_string();
    write_flow(&project, &json!({"nodes": nodes, "result": result}));
    let in_place = project.ok(&["run", &input]).json();
    assert!(in_place["simple"].as_str().unwrap().contains("0.30000000000000004"), "{in_place}");
    let result = json!({"simple": format!("{{% set unused = 1 %}}{text}"), "whole": "{{ input.deep }}"});
    write_flow(&project, &json!({"nodes": nodes, "result": result}));
    assert_eq!(project.ok(&["run", &input]).json(), in_place);
}

#[test]
fn an_undo_template_is_bounded_too() {
    let cluster = |line: &str| {
        let arguments = json!({"path": "{{ arguments.path }}", "line": line});
        format!(
            "{WORKER}policy: [{{ tool: 'test__*', action: allow }}]\nundo: {{ test__append: {{ tool: test__remove_line, arguments: {arguments} }} }}\n"
        )
    };
    let project = Project::new(&cluster("{{ [['x' * 9000] * 9000] * 9000 }}"));
    project.ok(&["run", &script([project.append("x")])]);
    capped(&project, 0, &["undo", "t1"]);
    capped(&project, 1, &["resume"]).says("its template failed");
    project.configure(&cluster("{% for letter in arguments.line %}{{ letter }}{% endfor %}"));
    project.ok(&["undo", "t1"]);
    project.ok(&["resume"]);
    assert!(project.lines().is_empty());
}

#[test]
fn check_survives_a_template_that_is_costly_to_compile() {
    let project = Project::new(FLOW);
    for content in [
        format!("{{% if 1 %}}{}{{% endif %}}", "{% elif input %}".repeat(100_000)),
        format!("{{# {{{{ \" #}}{{{{ {}1 }}}}{{# \" #}}", "1+".repeat(500_000)),
        "{{ 1 in [0] * 99999999 }}".repeat(100),
    ] {
        write_flow(&project, &json!({"nodes": {"n": publish(&content)}}));
        capped(&project, 2, &["check", "--offline"]).says("the template cannot be compiled");
    }
}

#[test]
fn a_schema_whose_references_multiply_or_never_end_refuses_only_the_value() {
    let chain = |links: usize, link: fn(Value) -> Value| {
        let next = |index: usize| json!({"$ref": format!("#/$defs/d{}", index + 1)});
        let mut definitions = Map::from_iter((0..links).map(|index| (format!("d{index}"), link(next(index)))));
        definitions.insert(format!("d{links}"), json!({"type": "string"}));
        json!({"type": "object", "$ref": "#/$defs/d0", "$defs": definitions})
    };
    let branch = json!({"properties": {"a": {"$ref": "#"}}});
    let recursive = json!({"type": "object", "required": ["z"], "anyOf": [branch, branch]});
    let deep = (0..40).fold(json!({}), |inner, _| json!({"a": inner}));
    for schema in [chain(10_000, |next| next), chain(40, |next| json!({"anyOf": [next, next]})), recursive] {
        let project = Project::new(&format!("agents: {{ a: {{ input_schema: {schema} }} }}"));
        capped(&project, 2, &["run", &deep.to_string()]).says("does not fit the `input_schema`");
    }
    let project = Project::new(&format!(
        "agents: {{ a: {{ input_schema: {} }} }}",
        json!({"type": "object", "properties": {"a": {"$ref": "#"}}, "unevaluatedProperties": false})
    ));
    project.ok(&["run", &deep.to_string()]);
    project.exits(2, &["run", r#"{"a": 1}"#]).says("`a`: 1 is not of type");
}
