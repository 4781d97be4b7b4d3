//! A running engine never works by another cluster file, or an older one, than the user means.

use serde_json::json;

use super::*;

const DENY: &str = "policy: [{ tool: test__append, action: deny }]\n";

#[test]
fn a_new_deny_rule_needs_a_reload_before_any_work_starts_or_goes_on() {
    let project = Project::new(WORKER);
    let _engine = serve(&project);
    let prompt = script([project.append("x")]);
    project.exits(3, &["run", &prompt]);
    project.configure(&format!("{WORKER}{DENY}"));
    project.write("lines.jsonl", r#"{"id": "a", "prompt": "go"}"#);
    let commands: [&[&str]; 6] = [
        &["run", &prompt, "--on-ask", "allow"],
        &["resume", "--on-ask", "allow"],
        &["run", "--batch", "lines.jsonl", "--out", "results"],
        &["approve", "c1"],
        &["fork", "t1"],
        &["continue"],
    ];
    for command in commands {
        project.exits(1, command).says("flightdeck reload").says("+ policy rule: deny test__append");
    }
    project.ok(&["cancel", "t1"]);
    project.ok(&["reload"]);
    project.ok(&["run", &prompt, "--on-ask", "allow"]);
    assert!(project.lines().is_empty());
}

#[test]
fn an_edit_to_an_imported_file_or_a_faulty_edit_counts_but_a_comment_does_not() {
    let cluster = "mcp_config: [servers.json]\nagents: { worker: {} }\n";
    let project = Project::new(cluster);
    let list = |name: &str| json!({"mcpServers": {name: {"command": test_server()}}}).to_string();
    project.write("servers.json", &list("one"));
    let _engine = serve(&project);
    project.configure(&format!("# A comment.\n{cluster}"));
    project.ok(&["run", "go"]);
    project.write("servers.json", &list("two"));
    project.exits(1, &["run", "go"]).says("flightdeck reload").says("- server one");
    project.ok(&["reload"]);
    project.configure(&format!("{cluster}polcy: []\n"));
    project.exits(2, &["run", "go"]).says("flightdeck reload").says("polcy");
}

#[test]
fn another_cluster_file_is_refused() {
    let project = Project::new(&format!("{WORKER}{ALLOW}"));
    let _engine = serve(&project);
    project.write("b.yaml", &project.read("flightdeck.yaml").unwrap().replace("allow", "deny"));
    let prompt = script([project.append("x")]);
    for command in [&["run", &prompt][..], &["resume"], &["reload"]] {
        project.exits(2, &[&["-c", "b.yaml"], command].concat()).says("runs another cluster file");
    }
    assert!(project.lines().is_empty());
    std::os::unix::fs::symlink("flightdeck.yaml", project.path("link.yaml")).unwrap();
    project.ok(&["-c", "link.yaml", "run", &prompt]);
}
