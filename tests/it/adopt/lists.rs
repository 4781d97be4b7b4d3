//! The server lists of Codex, OpenCode and Zed, and what `check` says of any list.

use super::*;

fn importing(file: &str, text: &str, servers: &str) -> Project {
    let project = Project::new(&format!("mcp_config: [{file}]\nagents: {{ lead: {{ mcp_servers: [{servers}] }} }}"));
    project.write(file, &saved(text));
    project
}

/// Cargo sets `CARGO_PKG_NAME` for every test, so the files have a variable to read.
#[test]
fn codex_opencode_and_zed_are_read_with_their_restrictions() {
    let codex = r#"# mine
[mcp_servers.local]
command = "npx"
args = ["-y", "${literal}"]
env_vars = ["CARGO_PKG_NAME", "NO_SUCH_VARIABLE"]
disabled_tools = ["drop"]
[mcp_servers.remote]
url = "http://127.0.0.1:1/mcp"
env_http_headers = { X-Team = "CARGO_PKG_NAME" }
enabled = false"#;
    let opencode = r#"{ // mine
"mcp": {
  "local": {"type": "local", "command": ["npx", "-y", "${literal}"], "environment": {"CARGO_PKG_NAME": "{env:CARGO_PKG_NAME}"}},
  "remote": {"type": "remote", "url": "http://127.0.0.1:1/mcp", "headers": {"X-Team": "{env:CARGO_PKG_NAME}"}},
}, "tools": {"local_drop": false, "remote*": false}, "permission": {"bash": "allow"}}"#;
    let zed = r#"{"context_servers": {
  "local": {"command": {"path": "npx", "args": ["-y", "${literal}"], "env": {"CARGO_PKG_NAME": "flightdeck"}}},
  "remote": {"url": "http://127.0.0.1:1/mcp", "headers": {"X-Team": "flightdeck"}, "enabled": false},
}, "agent": {"tool_permissions": {"tools": {"mcp:local:drop": {"default": "deny"}}}}}"#;
    for (file, text) in [(".codex/config.toml", codex), ("opencode.jsonc", opencode), (".zed/settings.json", zed)] {
        let project = importing(file, text, "");
        let cluster = load(&project);
        let local = json!({
            "command": "npx", "args": ["-y", "${literal}"], "env": {"CARGO_PKG_NAME": "flightdeck"},
            "exclude_tools": ["drop"], "cwd": project.dir,
        });
        assert_eq!(cluster.servers["local"], serde_json::from_value(local).unwrap(), "{file}");
        let remote = &cluster.servers["remote"];
        assert!(remote.disabled && remote.headers["X-Team"] == "flightdeck" && cluster.policy.is_empty(), "{file}");
    }
}

#[test]
fn codex_passes_on_a_variable_that_is_only_in_the_env_file() {
    let codex = "[mcp_servers.local]\ncommand = 'npx'\nenv_vars = ['ONLY_IN_FILE']";
    let project = importing(".codex/config.toml", codex, "");
    project.write(".env", "ONLY_IN_FILE=here\n");
    assert_eq!(load(&project).servers["local"].env["ONLY_IN_FILE"], "here");
}

#[test]
fn broken_toml_is_named_with_its_line() {
    importing("c.toml", "[mcp_servers.s]\ncommand = npx", "").exits(2, &["check", "--offline"]).says("c.toml:2:");
}

#[test]
fn a_variable_of_the_entrys_own_env_is_left_for_the_server_to_expand() {
    let entry = json!({
        "command": "npx", "args": ["mcp-remote", "--header", "Authorization:${AUTH_HEADER}"],
        "env": {"AUTH_HEADER": "Bearer token-0123456789"},
    });
    let cluster = load(&importing(".mcp.json", &json!({"mcpServers": {"s": entry}}).to_string(), "s"));
    let server = &cluster.servers["s"];
    assert_eq!((&server.import_error, &*server.args[2]), (&None, "Authorization:${AUTH_HEADER}"));
}

#[test]
fn check_offline_names_a_disabled_entry_and_each_key_that_is_not_used() {
    let list = r#"{"theme": "dark", "mcpServers": {"s": {"command": "x", "args": ["${NO_SUCH_VARIABLE}"], "autoApprove": ["a"]}}}"#;
    importing(".mcp.json", list, "s")
        .exits(1, &["check", "--offline"])
        .says("agent lead needs `s`")
        .says("NO_SUCH_VARIABLE");
    let unused = importing(".mcp.json", list, "").ok(&["check", "--offline"]);
    unused.says("the server `s` is disabled").says("server s: not used: autoApprove").says("not used: theme");
}
