use super::*;

#[test]
fn a_waiting_item_and_the_end_of_its_run_are_each_told_once_and_an_item_settled_at_once_is_not() {
    let sink = Sink::start();
    let project = hooked(&sink, "on: [inbox, run-end]", "");
    let prompt = script([project.append("private"), json!("done")]);
    project.exits(3, &["run", "--agent", "worker", &prompt]);
    project.exits(3, &["resume"]);
    let [item] = &sink.bodies()[..] else { panic!("{:?}", sink.bodies()) };
    assert_eq!(item["text"], "t1 worker needs you: c1 (approval) test__append");
    assert_eq!([&item["event"], &item["cluster"], &item["item"]], ["inbox", "shop", "c1"]);

    project.ok(&["cancel", "t1"]);
    project.ok(&["run", "--agent", "worker", "--on-ask", "allow", &prompt]);
    let ends: Vec<_> = sink.bodies()[1..].iter().map(|end| json!([end["event"], end["run"], end["state"]])).collect();
    assert_eq!(ends, [json!(["run-end", "t1", "canceled"]), json!(["run-end", "t2", "completed"])]);
}

#[test]
fn an_unknown_outcome_found_after_a_crash_is_told_while_the_engine_stays_up() {
    let sink = Sink::start();
    let project = hooked(&sink, "on: [inbox]", "policy: [{ tool: 'test__*', action: allow }]");
    let hangs = json!({"path": project.path("log"), "line": "x", "until": project.path("never")});
    let running = project.spawn(&["run", "--agent", "worker", &script([call("test__append_and_wait", hangs)])]);
    wait_until("the write", || !project.lines().is_empty());
    running.kill();
    let _waiting = project.spawn(&["resume", "--on-ask", "wait"]);
    assert_eq!(wait_for("the message", || sink.bodies().pop())["kind"], "unknown-outcome");
}

#[test]
fn a_budget_is_told_once_when_80_percent_of_it_is_spent() {
    let sink = Sink::start();
    let price = "{ provider: openai-compatible, name: m, base_url: '$MODEL', price: { input: 0, output: 100000 } }";
    let project =
        hooked(&sink, "on: [budget]", &format!("limits: {{ max_cost: 9.5 }}\nmodels: {{ default: {price} }}"));
    let steps = (0..9).map(|step| call("test__echo", json!({"text": step.to_string()})));
    project.ok(&["run", "--agent", "worker", &script(steps)]);
    let texts: Vec<_> = sink.bodies().iter().map(|body| body["text"].clone()).collect();
    assert_eq!(texts, ["Run t1 has used 84% of its budget (limits.max_cost: 9.5)."]);
}

#[test]
fn outside_text_mentions_nobody_and_links_nothing_in_a_chat() {
    let prompt = "<!channel> @here <@U1> <a href=x>&\u{1b}";
    let told = |format: &str| {
        let sink = Sink::answering(|_| Some((200, r#"{"errcode":0}"#)));
        let project = hooked(&sink, &format!("format: {format}, on: [run-end]"), "");
        project.ok(&["run", prompt]);
        assert_eq!(notices(&project), [""; 0]);
        sink.bodies().remove(0)
    };
    let (slack, wecom) = (told("slack"), told("wecom"));
    assert!(slack["text"].as_str().unwrap().ends_with(": &lt;!channel&gt; ＠here &lt;＠U1&gt; &lt;a href=x&gt;&amp;␛"));
    assert_eq!([&slack["mrkdwn"], &slack["unfurl_links"]], [false, false]);
    assert!(wecom["text"]["content"].as_str().unwrap().ends_with(": ＜!channel＞ ＠here ＜＠U1＞ ＜a href=x＞&␛"));
    assert_eq!(wecom["msgtype"], "text");
}

#[test]
fn a_passing_failure_is_tried_again_with_the_same_id() {
    let sink = Sink::answering(|earlier| Some((if earlier == 0 { 503 } else { 200 }, "")));
    let ran = hooked(&sink, "on: [run-end]", "").ok(&["run", "hello"]);
    ran.says("HTTP 503").says("Delivery to webhook 1 works again; 0 item(s) dropped");
    let [first, second] = &sink.bodies()[..] else { panic!("{:?}", sink.bodies()) };
    assert_eq!(first, second);
}

#[test]
fn a_refusal_or_a_silence_fails_no_run_is_visible_and_shows_no_key() {
    for (sink, cause) in [
        (Sink::answering(|_| Some((404, ""))), "HTTP 404"),
        (Sink::answering(|_| Some((200, r#"{"errcode":93000,"errmsg":"bad"}"#))), "error 93000, bad"),
        (Sink::answering(|_| None), "not delivered"),
    ] {
        let project = hooked(&sink, "format: wecom, on: [run-end]", "");
        let ran = project.ok(&["run", &script([json!(format!("the key is {KEY}"))])]);
        ran.says(cause);
        let lost = format!("1 item(s) were not delivered to webhook 1 ({}).", sink.url);
        assert_eq!(notices(&project).last(), Some(&lost));
        let logs = std::fs::read_dir(project.state.join("logs")).unwrap();
        let logs: String = logs.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
        assert!(logs.contains(&lost));
        assert!(![ran.stdout, ran.stderr, logs, project.ok(&["events", "--json"]).stdout].concat().contains(KEY));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_end_of_a_call_through_the_gateway_is_told_without_its_arguments() {
    use crate::serve::{outside::*, serve};
    let sink = Sink::start();
    let project = hooked(&sink, "on: [run-end]", "");
    let (_running, url) = serve(&project, &["--no-auth"]);
    let caller = Outsider::connect(&url, "none", NEW).await;
    for tool in ["test__echo", "test__fail"] {
        caller.call(call(tool, json!({"text": "private"}))).await;
    }
    wait_until("both ends", || sink.bodies().len() == 2);
    let told = json!(sink.bodies()).to_string();
    assert!(told.contains("test__fail") && !told.contains("private"), "{told}");
}

#[test]
fn a_chat_that_is_busy_is_tried_again_and_its_reason_is_shown() {
    let slack = Sink::answering(|earlier| Some(if earlier == 0 { (500, "rollup_error") } else { (200, "ok") }));
    let wecom = Sink::answering(|earlier| {
        Some((200, if earlier == 0 { r#"{"errcode":-1,"errmsg":"system busy"}"# } else { r#"{"errcode":0}"# }))
    });
    for (sink, format, reason) in [(slack, "slack", "rollup_error"), (wecom, "wecom", "system busy")] {
        let ran = hooked(&sink, &format!("format: {format}, on: [run-end]"), "").ok(&["run", "hello"]);
        ran.says(reason).says("works again; 0 item(s) dropped");
        assert_eq!(sink.posted().len(), 2);
    }
    let archived = Sink::answering(|_| Some((410, "channel_is_archived")));
    hooked(&archived, "format: slack, on: [run-end]", "").ok(&["run", "hello"]).says("channel_is_archived");
    assert_eq!(archived.posted().len(), 1);
}
