//! Chromium, at a phone's size, opens the link in a webhook's message and approves a write.

use serde_json::{Value, json};

use crate::{
    mcp_host::{call as browse, host},
    monitoring::sink::Sink,
    support::*,
};

#[tokio::test(flavor = "multi_thread")]
async fn a_phone_shows_the_diff_and_approves_the_write_once() {
    let sink = Sink::start();
    let project = Project::new(&format!(
        "name: shop\nagents: {{ reporter: {{ mcp_servers: [workspace] }} }}\n\
         monitoring: {{ webhooks: [{{ url: '{}', on: [inbox], approval_links: true }}] }}",
        sink.url
    ));
    project.write("report.md", "# Morning report\n\nRefunds are blocked.\n");
    let content =
        format!("# Morning report\n\nRefunds work again. <script>document.title = 1</script>\n{}\n", "long".repeat(30));
    let mut serving = project.spawn(&["serve", "--listen", "127.0.0.1:0"]);
    serving.url();
    let read = call("workspace__read_file", json!({"path": "report.md"}));
    let write = call("workspace__write_file", json!({"path": "report.md", "content": content}));
    let _run = project.spawn(&["run", "--on-ask", "wait", &script([read, write])]);
    let message: Value = serde_json::from_slice(&wait_for("the message", || sink.posted().pop()).body).unwrap();

    let folder = tempfile::tempdir().unwrap();
    let args = "--headless --isolated --no-sandbox --executable-path /usr/bin/chromium --viewport-size 390x844";
    let args: Vec<&str> = args.split(' ').collect();
    let browser =
        host(json!({"command": "playwright-mcp", "args": args, "cwd": folder.path(), "timeout_seconds": 120}));
    browse(&browser, 1, "browser_navigate", json!({"url": message["url"]})).await;
    let facts = "() => ['width', innerWidth, document.documentElement.scrollWidth, 'scripts', document.scripts.length, \
        [...document.querySelectorAll('del, ins')].map(line => line.innerText)].join(' ')";
    let facts = browse(&browser, 1, "browser_evaluate", json!({"function": facts})).await;
    for expected in ["width 390 390 scripts 0", "-Refunds are blocked.", "+Refunds work again. <script>"] {
        assert!(facts.contains(expected), "{facts}");
    }
    browse(&browser, 1, "browser_take_screenshot", json!({"filename": "page.png", "fullPage": true})).await;
    std::fs::copy(folder.path().join("page.png"), concat!(env!("CARGO_TARGET_TMPDIR"), "/approval-page.png")).unwrap();
    assert_eq!(project.list("inbox").len(), 1);

    browse(&browser, 1, "browser_click", json!({"target": "button.approve"})).await;
    let snapshot = browse(&browser, 1, "browser_snapshot", json!({})).await;
    assert!(snapshot.contains("Approved c2: "), "{snapshot}");
    project.await_task("t1", "state", "completed");
    browse(&browser, 1, "browser_navigate", json!({"url": message["url"]})).await;
    assert!(browse(&browser, 1, "browser_snapshot", json!({})).await.contains("no longer waits"));
    browser.shutdown().await;
    assert_eq!(project.read("report.md").unwrap(), content);
    let writes =
        project.list("events").into_iter().filter(|event| event["kind"] == "call-started" && event["writes"] == true);
    assert_eq!(writes.count(), 1);
}
