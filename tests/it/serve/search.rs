//! Rules about paths limit a search that comes through the gateway.

use serde_json::json;

use super::{outside::*, *};

#[tokio::test]
async fn a_caller_s_search_leaves_out_denied_files() {
    let project = project(&format!("{TEAM}policy: [{{ tool: '*', args: {{ path: '**/*.dat' }}, action: deny }}]\n"));
    ["d/a.txt", "d/b.dat"].iter().for_each(|name| project.write(name, "needle\n"));
    let (_running, url) = serve(&project, &[]);
    let caller = Outsider::connect(&url, TOKEN, NEW).await;
    let found = caller.call(call("workspace__grep", json!({"pattern": "needle", "path": "d"}))).await;
    assert_eq!(found["content"][0]["text"], "d/a.txt:1:needle\n[1 line in 1 of 1 file; left out by policy: 1]");
    assert_eq!(found["structuredContent"]["skipped"]["denied"], 1);
}
