use super::*;

/// A served agent that has begun these steps, and the sink of its inbox webhook.
fn started(settings: &str, steps: impl IntoIterator<Item = Value>) -> (Project, Sink, Running, String) {
    let sink = Sink::start();
    let project = project(&format!(
        "agents: {{ a: {{ mcp_servers: [workspace], on: [{{ webhook: go }}] }} }}\n\
         monitoring: {{ webhooks: [{{ url: '{}/alerts', on: [inbox], {settings} }}] }}",
        sink.url
    ));
    let (running, url) = serve(&project, &[]);
    assert_eq!(send(http().post(format!("{url}/hooks/go")).bearer_auth(TOKEN).body(script(steps))).0, 202);
    (project, sink, running, url)
}

fn link(sink: &Sink, number: usize) -> String {
    message(sink, number)["url"].as_str().unwrap().into()
}

fn form(link: &str, fields: &'static str) -> reqwest::RequestBuilder {
    http().post(link).header("content-type", "application/x-www-form-urlencoded").body(fields)
}

const APPROVE: &str = "decision=approve";

#[test]
fn a_link_shows_markup_as_text_and_decides_once_but_not_when_altered_or_posted_from_another_site() {
    let markup = "</pre><script>alert(1)</script>\u{202e}\n";
    let (project, sink, running, url) = started("approval_links: true", [write("<img src=x>.txt", markup)]);
    let link = link(&sink, 0);
    let (status, page) = send(http().get(&link));
    assert_eq!(status, 200);
    assert!(page.contains("<ins>+&lt;/pre&gt;&lt;script&gt;alert(1)&lt;/script&gt;&lt;U+202E&gt;</ins>"), "{page}");
    assert!(page.contains(">Approve</button>") && page.contains(">Deny</button>"));
    assert!(!page.contains("<script") && !page.contains("<img"));
    assert_eq!(send(http().get(format!("{link}?{APPROVE}"))).0, 200);

    let client = http();
    for at in url.len() + "/inbox/".len()..link.len() {
        let other = if &link[at..=at] == "A" { "B" } else { "A" };
        assert_eq!(send(client.post(format!("{}{other}{}", &link[..at], &link[at + 1..])).body(APPROVE)).0, 404);
    }
    for (name, value) in [("origin", "https://other.example"), ("origin", "null"), ("sec-fetch-site", "cross-site")] {
        assert_eq!(send(form(&link, APPROVE).header(name, value)).0, 403, "{value}");
    }
    assert_eq!(send(form(&link, "decision=maybe")).0, 400);
    assert_eq!((project.list("inbox").len(), project.read("<img src=x>.txt")), (1, None));

    running.kill();
    let (_running, new_url) = serve(&project, &[]);
    let link = link.replace(&url, &new_url);
    assert_eq!(send(form(&link, APPROVE).header("origin", &new_url)).0, 200);
    project.await_task("t1", "state", "completed");
    assert_eq!(project.read("<img src=x>.txt").unwrap(), markup);
    assert_eq!([send(form(&link, APPROVE)).0, send(http().get(&link)).0], [410, 410]);
    let [approval] = &events(&project, "approved")[..] else { panic!() };
    assert_eq!(approval["actor"], "approval link");
}

#[test]
fn a_link_stops_working_when_its_item_changes() {
    let (project, sink, _running, _) = started("approval_links: true", [write("a.txt", "new\n")]);
    let stale = link(&sink, 0);
    project.write("a.txt", "the user's own\n");
    project.ok(&["approve", "c1"]);
    let current = link(&sink, 1);
    let (status, page) = send(form(&stale, APPROVE));
    assert!(status == 410 && page.contains("has changed"), "{page}");
    assert_eq!(send(form(&current, "decision=deny&text=Keep+mine.")).0, 200);
    project.await_task("t1", "state", "completed");
    assert!(project.model.last_asked_by("a").results()[0].contains("Keep mine."));
    assert_eq!(project.read("a.txt").unwrap(), "the user's own\n");
}

#[test]
fn an_expired_link_decides_nothing() {
    let (project, sink, _running, _) = started("approval_links: true, link_seconds: 0.001", [write("a.txt", "x")]);
    let link = link(&sink, 0);
    wait_until("its expiry", || send(http().get(&link)).0 == 410);
    assert!(send(form(&link, APPROVE)).1.contains("has expired"));
    assert_eq!(project.list("inbox").len(), 1);
}

#[test]
fn links_are_off_unless_asked_for_and_can_be_revoked() {
    let (_project, sink, _running, _) = started("", [write("a.txt", "x")]);
    assert_eq!(message(&sink, 0).get("url"), None);

    let (project, sink, _running, _) = started("approval_links: true", [write("a.txt", "x")]);
    let link = link(&sink, 0);
    std::fs::remove_file(project.state.join("link-key")).unwrap();
    assert_eq!(send(form(&link, APPROVE)).0, 404);
}

/// ntfy takes JSON only at its root, with the topic in the body.
#[test]
fn a_question_is_answered_from_an_ntfy_message() {
    let question = call("ask", json!({"question": "Which <b>region</b>?"}));
    let (project, sink, _running, _) = started("approval_links: true, format: ntfy", [question]);
    let told = message(&sink, 0);
    assert_eq!((&*sink.posted()[0].path, &told["topic"]), ("/", &json!("alerts")));
    assert!(told["message"].as_str().unwrap().contains("needs you"));
    let link = told["click"].as_str().unwrap();
    assert!(send(http().get(link)).1.contains("Which &lt;b&gt;region"));
    assert_eq!(send(form(link, APPROVE)).0, 409);
    assert_eq!(send(form(link, "decision=answer&text=West%0D%0Aonly")).0, 200);
    project.await_task("t1", "state", "completed");
    assert!(project.model.last_asked_by("a").results()[0].contains("West\nonly"));
}

#[test]
fn a_chat_message_ends_with_its_link() {
    let (_project, sink, _running, url) = started("approval_links: true, format: slack", [write("a.txt", "x")]);
    let told = message(&sink, 0);
    let link = told["text"].as_str().unwrap().lines().last().unwrap();
    assert!(link.starts_with(&url) && send(http().get(link)).0 == 200, "{told}");
}

#[test]
fn the_review_of_a_private_copy_shows_its_whole_patch() {
    let sink = Sink::start();
    let project = project(&format!(
        "agents: {{ a: {{ mcp_servers: [workspace], isolation: copy, on: [{{ webhook: go }}] }} }}\n\
         monitoring: {{ webhooks: [{{ url: '{}', on: [inbox], approval_links: true }}] }}",
        sink.url
    ));
    let (_running, url) = serve(&project, &[]);
    let steps = script([write("a.txt", "one\n"), write("b.txt", "two\n")]);
    send(http().post(format!("{url}/hooks/go")).bearer_auth(TOKEN).body(steps));
    let link = link(&sink, 0);
    let page = send(http().get(&link)).1;
    assert!(page.contains("<ins>+one</ins>") && page.contains("<ins>+two</ins>"), "{page}");
    assert_eq!(send(form(&link, APPROVE)).0, 200);
    project.await_task("t1", "state", "completed");
    assert_eq!(project.read("b.txt").unwrap(), "two\n");
}
