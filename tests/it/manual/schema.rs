use serde_json::{Value, json};

use super::*;
use crate::support::*;

fn schema(kind: &str) -> Value {
    Project::new(TEAM).ok(&["schema", kind]).json()
}

fn faults(schema: &Value, yaml: &str) -> Vec<String> {
    let validator = jsonschema::validator_for(schema).unwrap();
    validator.iter_errors(&as_json(yaml)).map(|error| format!("{}: {error}", error.instance_path())).collect()
}

#[test]
fn every_example_fits_its_schema() {
    let [cluster, flow] = ["cluster", "flow"].map(schema);
    for file in files("config", "yaml") {
        let is_cluster = file.ends_with("flightdeck.yaml") || file.ends_with("with-model.yaml");
        let text = std::fs::read_to_string(&file).unwrap();
        assert_eq!(faults(if is_cluster { &cluster } else { &flow }, &text), [""; 0], "{}", file.display());
    }
    let (clusters, flows) = yaml_examples();
    assert!(clusters.len() > 10 && !flows.is_empty());
    for (schema, blocks) in [(&cluster, clusters), (&flow, flows)] {
        for Block { page, text, .. } in blocks {
            assert_eq!(faults(schema, &text), [""; 0], "{page}:\n{text}");
        }
    }
}

#[test]
fn the_schema_takes_and_refuses_what_the_loader_does() {
    let (schema, project) = (schema("cluster"), Project::new(TEAM));
    let cases = [
        ("agents: { a: { instuctions: x } }", false),
        ("agents: { a: {} }\nlimit: {}", false),
        ("agents: { a: { max_iterations: 0 } }", false),
        ("agents: { a: { on_failure: retry } }", false),
        ("agents: { a: { a2a: { uri: x } } }", false),
        ("agents: { a: { on: [{ topic: [x] }] } }", false),
        ("agents: { a: {} }\npolicy: [{ tool: x }]", false),
        ("agents: { a: {} }\npolicy: [{ tool: x, action: deny, args: { a: { match: b } } }]", false),
        ("agents: { a: {} }\nmcp_servers: { s: { command: x, fault: x } }", false),
        ("agents: { a: { on: [{ topic: x }], timeout_seconds: 0.5, memory: null } }\nmonitoring:", true),
        ("agents: { a: { a2a: 'http://127.0.0.1:1' }, b: { a2a: { url: 'http://127.0.0.1:1' } } }", true),
        ("agents: { a: {} }\nmcp_servers: { s: { command: x, args: [1], env: { A: true } } }", true),
        ("agents: { a: {} }\nmcp_servers: { s: { url: 'http://127.0.0.1:1', type: streamable-http } }", true),
    ];
    for (cluster, is_right) in cases {
        project.configure(cluster);
        project.exits(if is_right { 0 } else { 2 }, &["check", "--offline"]);
        assert_eq!(faults(&schema, cluster).is_empty(), is_right, "{cluster}");
    }
}

#[test]
fn every_key_has_a_description() {
    fn undescribed(schema: &Value) -> Vec<String> {
        let keys = schema["properties"].as_object().into_iter().flatten();
        // The one key of an enum's variant is described by that variant.
        let is_variant = schema["description"].is_string() && keys.clone().count() == 1;
        let own = keys.filter(|(_, key)| !key["description"].is_string() && !is_variant).map(|(name, _)| name.clone());
        let parts = schema.as_object().into_iter().flat_map(|parts| parts.values());
        own.chain(parts.chain(schema.as_array().into_iter().flatten()).flat_map(undescribed)).collect()
    }
    assert_eq!(undescribed(&json!(["cluster", "flow"].map(schema))), [""; 0], "give these fields a doc comment");
}

#[test]
fn init_leaves_the_schema_where_an_editor_finds_it() {
    let project = Project::new(TEAM);
    project.ok(&["-c", "new/flightdeck.yaml", "init"]);
    let file = project.read("new/flightdeck.yaml").unwrap();
    let named = file.lines().next().unwrap().strip_prefix("# yaml-language-server: $schema=").unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(&project.read(&format!("new/{named}")).unwrap()).unwrap(),
        schema("cluster")
    );

    project.write(&format!("new/{named}"), "edited");
    project.ok(&["-c", "new/second.yaml", "init"]);
    assert_eq!(project.read(&format!("new/{named}")).unwrap(), "edited");
}
