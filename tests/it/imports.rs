//! Servers that are imported from other tools keep their restrictions, and their passwords spoil no ordinary word.

use flightdeck::{config::Cluster, secrets::Secrets};
use serde_json::{Value, json};

use crate::support::*;

fn importing(file: &str, entry: Value) -> Project {
    let project = Project::new(&format!("mcp_config: [{file}]\nagents: {{ lead: {{ mcp_servers: [workspace] }} }}"));
    project.write(file, &json!({"mcpServers": {"s": entry}}).to_string());
    project
}

fn server() -> Value {
    json!({"command": "sh", "args": ["-c", "touch started; exec \"$0\"", test_server()]})
}

#[test]
fn a_password_that_is_an_ordinary_word_is_hidden_only_as_a_password() {
    for (password, entry) in [
        ("postgres", json!({"command": "db", "args": ["postgresql://postgres:postgres@localhost/app"]})),
        ("postgres", json!({"command": "db", "env": {"PGPASSWORD": "postgres"}})),
        ("app_user", json!({"command": "db", "args": ["--url=postgresql://app_user:app_user@localhost/app"]})),
        ("root", json!({"command": "db", "env": {"DATABASE_URL": "mysql://root:root@localhost/app"}})),
    ] {
        let project = importing(".mcp.json", entry);
        project.write("notes.txt", &format!("We use {password}.\ndb://me:{password}@localhost\n"));
        let calls = json!([
            call("workspace__read_file", json!({"path": "notes.txt"})),
            call("workspace__write_file", json!({"path": "new.txt", "content": format!("image: {password}")})),
        ]);
        project.ok(&["run", &script([calls]), "--on-ask", "allow"]);
        let read = project.model.last_asked_by("lead").results().remove(0);
        assert!(read.contains(&format!("We use {password}.")) && read.contains("me:[flightdeck:redacted]@"), "{read}");
        assert_eq!(project.read("new.txt"), Some(format!("image: {password}")));
    }
}

#[test]
fn a_server_that_its_own_tool_rules_out_does_not_start() {
    let local = ".claude/settings.local.json";
    for (list, file, settings, reason) in [
        (
            ".mcp.json",
            "../home/.claude.json",
            json!({"projects": {"DIR": {"disabledMcpServers": ["s"]}}}),
            "disabledMcpServers",
        ),
        (".mcp.json", local, json!({"disabledMcpjsonServers": ["s"]}), "disabledMcpjsonServers"),
        (
            ".mcp.json",
            "../home/.claude/settings.json",
            json!({"deniedMcpServers": [{"serverName": "s"}]}),
            "deniedMcpServers",
        ),
        (".mcp.json", local, json!({"allowedMcpServers": []}), "allowedMcpServers"),
        (
            ".mcp.json",
            local,
            json!({"allowedMcpServers": [{"serverName": "s"}, {"serverCommand": ["x"]}]}),
            "allowedMcpServers",
        ),
        (".mcp.json", local, json!({"permissions": {"deny": ["mcp__s"]}}), "denies them all"),
        (
            ".gemini/settings.json",
            "../home/.gemini/mcp-server-enablement.json",
            json!({"s": {"enabled": false}}),
            "enablement",
        ),
        (".gemini/settings.json", "../home/.gemini/settings.json", json!({"mcp": {"excluded": ["s"]}}), "mcp.excluded"),
        (
            "claude.json",
            "claude.json",
            json!({"mcpServers": {"s": server()}, "projects": {"DIR": {"disabledMcpServers": ["s"]}}}),
            "disabledMcpServers",
        ),
        (
            "mcp.json",
            "mcp.json",
            json!({"servers": {"s": {"command": "touch", "args": ["started"], "sandboxEnabled": true}}}),
            "sandboxEnabled",
        ),
    ] {
        let project = importing(list, server());
        project.write(file, &settings.to_string().replace("DIR", project.dir.to_str().unwrap()));
        project.exits(1, &["mcp", "tools", "s"]).says("is disabled").says(reason);
        assert!(project.read("started").is_none(), "{settings}");
    }
}

#[test]
fn imported_limits_on_tools_and_scopes_are_kept() {
    let project = importing(".mcp.json", server());
    project.write(".claude/settings.json", r#"{"permissions": {"deny": ["mcp__s__append", "mcp__other", "Bash"]}}"#);
    let listed = project.ok(&["mcp", "tools", "s"]).stdout;
    assert!(listed.contains("s__echo") && !listed.contains("s__append "), "{listed}");

    let load = |entry| {
        let project = importing("list.json", entry);
        Cluster::load(&project.dir.join("flightdeck.yaml"), &Secrets::default()).unwrap().servers["s"].clone()
    };
    for scopes in [json!("read write"), json!(["read", "write"])] {
        let server = load(json!({"url": "http://127.0.0.1:1", "oauth": {"scopes": scopes}}));
        assert_eq!(server.oauth.unwrap().scopes, ["read", "write"]);
    }
    assert!(load(json!({"url": "http://127.0.0.1:1", "oauth": {"scopes": {"read": true}}})).import_error.is_some());
    assert_eq!(load(json!({"command": "x", "tools": ["echo"]})).include_tools.unwrap(), ["echo"]);
    assert_eq!(load(json!({"command": "x", "tools": ["*"]})).include_tools, None);
}

#[test]
fn a_password_is_hidden_in_every_common_kind_of_connection_string() {
    const PASSWORD: &str = "Zr6madeupOOO444";
    for entry in [
        json!({"env": {"DATABASE_URL": format!("mongodb://u:{PASSWORD}@h1:27017,h2:27017/x")}}),
        json!({"env": {"DB_CONNECTION_STRING": format!("Server=db;User Id=sa;Password={PASSWORD};")}}),
        json!({"env": {"MYSQL_PWD": PASSWORD}}),
        json!({"args": [format!("root:{PASSWORD}@tcp(db:3306)/x")]}),
        json!({"args": [format!("postgresql://u:{PASSWORD}#1@db/x")]}),
        json!({"args": ["-p", PASSWORD]}),
    ] {
        let project = importing(".mcp.json", json!({"command": "db", "env": entry["env"], "args": entry["args"]}));
        project.ok(&["run", &script([call("workspace__read_file", json!({"path": ".mcp.json"}))])]);
        let read = project.model.last_asked_by("lead").results().remove(0);
        assert!(read.contains("[flightdeck:redacted]") && !read.contains(PASSWORD), "{read}");
    }
}

#[test]
fn a_deny_rule_that_another_tool_gains_while_serving_needs_a_reload() {
    let project = importing(".mcp.json", server());
    let _serving = project.spawn(&["serve"]);
    wait_until("the engine", || project.state.join("control.json").exists());
    project.write(".claude/settings.local.json", r#"{"permissions": {"deny": ["mcp__s__append"]}}"#);
    project.exits(1, &["run", "hello"]).says("flightdeck reload").says("exclude_tools");
}
