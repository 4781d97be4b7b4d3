use super::*;

#[test]
fn an_item_is_denied_at_its_deadline_after_one_reminder_and_the_agent_is_told() {
    let sink = Sink::start();
    let project = project(&format!(
        "agents: {{ a: {{ mcp_servers: [workspace], inbox_deadline_seconds: 6 }} }}\n\
         monitoring: {{ webhooks: [{{ url: '{}', on: [inbox] }}] }}",
        sink.url
    ));
    project.ok(&["run", "--on-ask", "wait", &script([write("a.txt", "x")])]).says("The deadline passed");
    assert_eq!((project.read("a.txt"), project.column("calls", "state")), (None, vec!["denied".to_owned()]));
    assert_eq!(events(&project, "call-ended")[0]["actor"], "deadline");
    assert_eq!(events(&project, "inbox-reminder-sent").len(), 1);
    let reminder = message(&sink, 1);
    assert!(reminder["reminder"] == true && reminder["deadline"].is_string(), "{reminder}");
}

#[test]
fn a_deadline_that_passed_without_an_engine_applies_when_one_starts_but_not_to_an_unknown_outcome() {
    let cluster = format!("{TEAM}policy: [{{ tool: 'test__*', action: allow }}]\n");
    let project = project(&cluster);
    let hangs = json!({"path": project.path("log"), "line": "x", "until": project.path("never")});
    let running = project.spawn(&["run", "--agent", "worker", &script([call("test__append_and_wait", hangs)])]);
    wait_until("the write", || !project.lines().is_empty());
    running.kill();
    project.exits(3, &["run", "--agent", "worker", &script([call("ask", json!({"question": "Which?"}))])]);
    project.configure(&format!("{cluster}agent_defaults: {{ inbox_deadline_seconds: 0.001 }}"));
    let _serving = serve(&project, &[]);
    project.await_task("t2", "state", "completed");
    assert_eq!(project.column("inbox", "kind"), ["unknown-outcome"]);
}

#[test]
fn the_inbox_shows_the_deadline_with_and_without_an_engine() {
    let project = project(
        "agents: { a: { mcp_servers: [workspace], inbox_deadline_seconds: 86400 }, b: { mcp_servers: [workspace] } }",
    );
    for agent in ["a", "b"] {
        project.exits(3, &["run", "--agent", agent, &script([write("a.txt", "x")])]);
    }
    let items = project.list("inbox");
    let [raised, deadline] =
        ["time", "deadline"].map(|key| items[0][key].as_str().unwrap().parse::<jiff::Timestamp>().unwrap());
    assert_eq!((deadline.as_second() - raised.as_second(), &items[1]["deadline"]), (86_400, &Value::Null));
    let shown = deadline.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %T").to_string();
    project.ok(&["inbox"]).says(&shown);

    let mut console = crate::console::pty::Pty::spawn(&project.command(&[]), (100, 30));
    console.sees("2 need you").press("a").sees(&format!("It is denied at {shown}."));
    assert_eq!(project.list("inbox"), items);
}
