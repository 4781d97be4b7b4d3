use flightdeck::config::{Cluster, Diagnostics, TransportKind};

use super::*;

const AGENTS: &str =
    "models: {default: {provider: openai-compatible, name: m, base_url: 'http://127.0.0.1:1'}}\nagents: {lead: {}}\n";

struct Loaded {
    cluster: Result<Cluster, Diagnostics>,
    secrets: Secrets,
    folder: PathBuf,
}

/// Cargo sets `CARGO_PKG_NAME` for every test, so the files have a variable to read.
fn load(settings: &str, files: &[(&str, &str)]) -> Loaded {
    let (temporary, secrets) = (tempfile::tempdir().unwrap(), Secrets::default());
    let folder = temporary.path().canonicalize().unwrap();
    for (name, text) in files.iter().chain(&[("flightdeck.yaml", &*format!("{settings}\n{AGENTS}"))]) {
        std::fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        std::fs::write(folder.join(name), text).unwrap();
    }
    Loaded { cluster: Cluster::load(&folder.join("flightdeck.yaml"), &secrets), secrets, folder }
}

fn import(name: &str, text: &str) -> Loaded {
    load(&format!("mcp_config: [{name}]"), &[(name, text), ("app/.env", "# keys\nAPI_KEY=\"from-the-file\"\n")])
}

#[test]
fn each_tools_file_is_read_as_it_is() {
    for (file, text) in [
        (
            ".mcp.json",
            r#"{"mcpServers": {"s": {"type": "streamable-http", "url": "https://${UNSET_HOST:-example.com}/${CARGO_PKG_NAME}"}}}"#,
        ),
        (".mcp.json", r#"{"s": {"url": "https://example.com/flightdeck"}}"#),
        (
            ".cursor/mcp.json",
            r#"{"mcpServers": {"s": {"url": "https://example.com/${env:CARGO_PKG_NAME}", "env": {}}}}"#,
        ),
        (
            "mcp_config.json",
            r#"{"mcpServers": {"s": {"serverUrl": "https://example.com/flightdeck", "disabled": false}}}"#,
        ),
        (
            "cline.json",
            r#"{"mcpServers": {"s": {"type": "streamableHttp", "url": "https://example.com/flightdeck", "autoApprove": ["x"]}}}"#,
        ),
        (
            ".gemini/settings.json",
            r#"{"theme": "x", "mcpServers": {"s": {"httpUrl": "https://example.com/$CARGO_PKG_NAME", "trust": true}}}"#,
        ),
        (
            ".vscode/mcp.json",
            "\u{feff}{\r\n// mine\r\n\"servers\": {\"s\": {\"type\": \"http\", \"url\": \"https://example.com/${input:cargo-pkg-name}\",},},\r\n}",
        ),
    ] {
        let Loaded { cluster, folder, .. } = import(file, text);
        let (cluster, url) = (cluster.unwrap(), "https://example.com/flightdeck".into());
        assert_eq!(
            cluster.servers["s"],
            ServerConfig { url, cwd: folder.clone(), ..ServerConfig::default() },
            "{file}"
        );
        assert!(cluster.sources.contains(&folder.join(file)) && cluster.policy.is_empty());
    }
}

#[test]
fn a_command_runs_in_its_project_with_its_variables_and_limits() {
    let text = r#"{"servers": {"My Files @2": {"command": "npx", "args": ["${workspaceFolder}/src", 8080, "pa$word"],
        "env": {"DEBUG": true}, "envFile": "${workspaceFolder}/.env", "timeout": 60, "disabledTools": ["delete"]}}}"#;
    let Loaded { cluster, folder, secrets } = import("app/.vscode/mcp.json", text);
    let expected = json!({
        "command": "npx", "args": [folder.join("app/src"), "8080", "pa$word"], "cwd": folder.join("app"),
        "env": {"DEBUG": "true", "API_KEY": "from-the-file"}, "timeout_seconds": 60, "exclude_tools": ["delete"],
    });
    assert_eq!(cluster.unwrap().servers["My Files @2"], serde_json::from_value(expected).unwrap());
    assert!(secrets.found_in(b"from-the-file"));
}

#[tokio::test]
async fn a_faulty_entry_disables_only_itself_and_says_why() {
    let text = json!({"mcpServers": {
        "s": {"command": test_server()},
        "unset": {"command": "x", "env": {"KEY": "${NO_SUCH_VARIABLE}"}},
        "shape": {"command": "x", "args": "-y thing"},
        "empty": {},
        "off": {"command": "x", "disabled": true},
    }});
    let Loaded { cluster, secrets, folder } = import(".mcp.json", &text.to_string());
    let mut servers = cluster.unwrap().servers;
    servers["s"].cwd = folder.parent().unwrap().into();
    let host = McpHost::new(&servers, secrets);
    assert_eq!(call(&host, "echo", json!({"text": "fine"})).await.unwrap(), "fine");
    let causes =
        ["NO_SUCH_VARIABLE is not set", "`args` is not a list", "neither `command` nor `url`", "its entry says so"];
    for (status, cause) in host.status()[1..].iter().zip(causes) {
        assert_eq!(status.state, if status.name == "off" { ServerState::Disabled } else { ServerState::Failed });
        assert!(status.error.as_ref().unwrap().contains(cause), "{status:?}");
        assert_eq!(host.tools(&status.name).await.err(), status.error);
    }
}

#[test]
fn passwords_written_inline_are_learned_and_flagged() {
    let text = r#"{"mcpServers": {
        "a": {"command": "x", "env": {"GITHUB_TOKEN": "password-1", "LEVEL": "harmless-text"}, "args": ["--api-key", "password-2",
            "--token=password-3", "--dsn=postgres://me:password-4@db/x", "--header", "Authorization: Bearer password-5", "--port", "12345678"]},
        "b": {"url": "wss://example.com/?token=password-6", "headers": {"Authorization": "Bearer password-7"}}}}"#;
    let Loaded { cluster, secrets, .. } = import(".mcp.json", text);
    assert_eq!((1..=7).find(|number| !secrets.found_in(format!("password-{number}").as_bytes())), None);
    assert!(!secrets.found_in(b"harmless-text 12345678"));
    let servers = cluster.unwrap().servers;
    assert_eq!((servers["a"].warnings.len(), servers["b"].warnings.len()), (5, 2));
}

#[test]
fn the_cluster_file_adds_its_settings_to_an_imported_entry() {
    let settings = "mcp_config: [m.json]\nmcp_servers: {s: {trusted: true}}";
    let loaded =
        load(settings, &[("m.json", r#"{"mcpServers": {"s": {"type": "sse", "url": "https://example.com"}}}"#)]);
    let server = &loaded.cluster.unwrap().servers["s"];
    assert_eq!(
        (server.url.as_str(), server.transport, server.is_trusted()),
        ("https://example.com", Some(TransportKind::Sse), true)
    );
}

#[test]
fn a_broken_file_or_entry_is_named_with_its_line() {
    let told = import("m.json", "{\n\"mcpServers\": {\n\"s\": ]").cluster.unwrap_err().to_string();
    assert!(told.contains("m.json:3:"), "{told}");
    for (entry, cause) in [
        ("{command: x, url: 'https://example.com'}", "both `command` and `url`"),
        ("{url: example.com}", "`url` is not a web address"),
        ("{command: npx, args: ['@playwright/mcp'], pool_size: 2}", "has no pool"),
        ("{url: 'https://example.com', read_only: true}", "add `trusted: true`"),
        ("{command: x, timeout_seconds: 0}", "a number of seconds"),
    ] {
        let told = load(&format!("mcp_servers:\n  s: {entry}"), &[]).cluster.unwrap_err().to_string();
        assert!(told.contains("flightdeck.yaml:2:") && told.contains(cause), "{told}");
    }
}
