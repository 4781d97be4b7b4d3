//! Half an emoji and long numbers in a server's result, on every transport.

use super::{peer::Peer, *};
use crate::support::Project;

fn call_cut(entry: Value) -> String {
    let project = Project::new(&format!("mcp_servers: {{ s: {entry} }}\nagents: {{ a: {{ mcp_servers: [s] }} }}"));
    let steps = ["s__cut", "s__long"].map(|tool| crate::support::call(tool, json!({})));
    project.ok(&["run", &crate::support::script(steps), "--on-ask", "allow"]);
    project.model.last_asked_by("a").results().join("\n")
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn over_http_and_websocket() {
    for (path, stateless) in
        [("/mcp", false), ("/mcp", true), ("/json", false), ("/json", true), ("/old", false), ("/ws", false)]
    {
        let tool =
            |name| json!({"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}});
        let web = Web::serve(Peer { stateless, more_tools: vec![tool("cut"), tool("long")], ..Peer::default() }).await;
        let results = call_cut(json!({"url": web.url(path), "timeout_seconds": 5}));
        assert!(
            results.starts_with("Launch notes \u{fffd}\n{\"id\":\"12345678901234567890123\"}"),
            "{path}: {results}"
        );
        assert_eq!(web.peer().heard("tools/call").len(), 2, "{path}");
    }
}

#[test]
fn over_stdio() {
    let server = r#"while read -r line; do
        id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9][0-9]*\).*/\1/p')
        case $line in
        *'"initialize"'*) reply='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
        *tools/list*) reply='"result":{"tools":[{"name":"cut","description":"\ud83d","inputSchema":{"type":"object"}}]}' ;;
        *tools/call*) reply='"result":{"content":[{"type":"text","text":"Launch notes \ud83d"}]}' ;;
        *) reply='"error":{"code":-32601,"message":"no such method"}' ;;
        esac
        [ -z "$id" ] || printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$reply"
    done"#;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, server).unwrap();
    let results = call_cut(json!({"command": "sh", "args": [file.path()]}));
    assert!(results.starts_with("Launch notes \u{fffd}\n"), "{results}");
}
