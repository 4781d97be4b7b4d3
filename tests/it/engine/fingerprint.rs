//! The fingerprint by which a journal tells which definitions have changed.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use flightdeck::{
    config::{Cluster, Fingerprint},
    protocol::Hash,
    secrets::Secrets,
};
use serde_json::json;

use crate::support::*;

fn fingerprint(project: &Project) -> Fingerprint {
    let cluster = Cluster::load(project.path("flightdeck.yaml").as_ref(), &Secrets::default()).unwrap();
    Fingerprint::from_cluster(&cluster, &Secrets::default())
}

#[test]
fn a_setting_is_hashed_as_the_cluster_file_spells_it() {
    let project = Project::new("agents: { lead: { reviewer: { agent: critic, criteria: x } }, critic: {} }");
    let hashes = &json!(fingerprint(&project))["agent lead"];
    for (key, spelling) in [
        ("reviewer", r#"{"agent":"critic","criteria":"x","max_rounds":3}"#),
        ("on_failure", r#""report""#),
        ("timeout_seconds", "900.0"),
    ] {
        assert_eq!(hashes[key], json!(Hash::of(spelling.as_bytes())), "{key}");
    }
}

#[test]
fn an_external_agents_paths_are_hashed_in_a_folder_whose_name_is_not_utf8() {
    let file = Path::new(OsStr::from_bytes(b"/nowhere/caf\xe9/flightdeck.yaml"));
    let text = "agents: { lead: { acp: { command: x, writable: [a], readable: [b] } } }";
    let (cluster, _) = Cluster::from_text(file, text, &Secrets::default());
    assert!(json!(Fingerprint::from_cluster(&cluster, &Secrets::default()))["agent lead"]["acp"].is_string());
}

#[test]
fn a_run_starts_when_memory_imports_a_file_whose_real_name_is_not_utf8() {
    let project = Project::new("agents: { lead: { memory: [notes.md] } }");
    let real = project.dir.join(OsStr::from_bytes(b"caf\xe9.txt"));
    // Some file systems refuse such a name.
    let Ok(()) = std::fs::write(&real, "THE IMPORT") else { return };
    std::os::unix::fs::symlink(real, project.dir.join("more.txt")).unwrap();
    project.write("notes.md", "See @more.txt\n");
    project.ok(&["run", "hello"]);
    assert!(project.model.last_asked_by("lead").messages("system")[0].contains("THE IMPORT"));
}

#[test]
fn a_change_in_any_loaded_file_is_found() {
    let project = Project::new("mcp_config: [servers.json]\nagent_dirs: [team]\nagents: { lead: { flow: flow.yaml } }");
    let write = |word: &str| {
        project.write("servers.json", &json!({"mcpServers": {"other": {"command": word}}}).to_string());
        project.write("team/coder.md", &format!("---\ndescription: Codes.\n---\n{word}"));
        project.write("flow.yaml", &format!("nodes: {{ a: {{ tool: {word} }} }}"));
    };
    write("one");
    let old: Fingerprint = serde_json::from_value(json!(fingerprint(&project))).unwrap();
    assert_eq!(fingerprint(&project), old);
    write("two");
    let changes = ["~ agent lead: flow", "~ agent coder: instructions", "~ server other: command"];
    assert_eq!(fingerprint(&project).changes_since(&old), changes);
}

#[test]
fn a_fingerprint_of_another_version_cannot_be_compared() {
    let mut stored = json!(fingerprint(&Project::new("agents: { lead: {} }")));
    stored["version"] = json!("3");
    assert!(serde_json::from_value::<Fingerprint>(stored.clone()).is_err());
    // The first version had no `version` field.
    stored.as_object_mut().unwrap().remove("version");
    assert!(serde_json::from_value::<Fingerprint>(stored).is_err());
}
