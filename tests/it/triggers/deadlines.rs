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
