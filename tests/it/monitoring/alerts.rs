use super::*;

fn episodes(sink: &Sink) -> Vec<String> {
    let words = |body: &Value| ["rule", "subject", "state"].map(|key| body[key].as_str().unwrap_or("-")).join(" ");
    sink.bodies().iter().map(words).collect()
}

fn children(count: usize, reply: Value) -> Value {
    (0..count).map(|_| delegate("worker", [reply.clone()])).collect()
}

#[test]
fn a_failing_server_is_one_episode_across_commands_and_ends_only_well_clear_of_the_threshold() {
    let sink = Sink::start();
    let project = hooked(&sink, "", "");
    let work = |step| project.ok(&["run", "--agent", "worker", &script([step, json!("done")])]);
    work(calls(95, "test__echo"));
    work(calls(5, "test__fail"));
    assert_eq!(episodes(&sink), [""; 0], "95% is not under 95%");
    let alert = "Alert: 94% of the last 100 calls to test succeeded (threshold 95%).";
    work(calls(1, "test__fail")).says(alert);
    work(calls(4, "test__fail"));
    work(calls(97, "test__echo"));
    assert_eq!(episodes(&sink), ["mcp-success test firing"]);
    work(calls(1, "test__echo"));
    assert_eq!(episodes(&sink), ["mcp-success test firing", "mcp-success test resolved"]);
    assert_eq!(notices(&project), [alert, "Resolved: 98% of the last 100 calls to test succeeded (threshold 95%)."]);
}

#[test]
fn completion_under_90_percent_fires_unless_the_rule_is_off() {
    for (rules, expected) in [("{}", &["completion - firing"][..]), ("{ completion_percent: null }", &[])] {
        let sink = Sink::start();
        let project = hooked(&sink, "", &format!("  alerts: {rules}"));
        project.ok(&["run", &script([children(9, json!("fine")), children(3, http_error(400, "no")), json!("done")])]);
        assert_eq!(episodes(&sink), expected);
    }
}

#[test]
fn a_backlog_fires_while_tasks_queue_and_resolves_when_they_have_run() {
    let sink = Sink::start();
    let project = hooked(&sink, "", "  alerts: { backlog: 3 }\nagent_defaults: { max_concurrency: 1 }");
    let held = json!({"text": "fine", "after": project.path("go")});
    let running = project.spawn(&["run", &script([children(6, held), json!("done")])]);
    wait_until("the alert", || !sink.posted().is_empty());
    project.write("go", "");
    running.exits(0).says("Alert: 5 task(s) wait in the queue (threshold 3).");
    assert_eq!(episodes(&sink), ["backlog - firing", "backlog - resolved"]);
}

#[test]
fn tasks_slower_than_a_given_or_a_learnt_baseline_fire() {
    let learnt = json!({"seconds": {"worker": vec![0.01; 100]}}).to_string();
    for (rules, history) in [("{ baseline_seconds: { worker: 0.5 } }", "{}"), ("{}", &learnt)] {
        let sink = Sink::start();
        let more = format!("  alerts: {rules}\nagent_defaults: {{ max_concurrency: 10 }}");
        let project = hooked(&sink, "", &more);
        project.ok(&["tasks"]);
        std::fs::write(project.state.join("alerts.json"), history).unwrap();
        let slow = call("test__append", json!({"path": project.path("log"), "line": "x", "delay_ms": 1100}));
        project.ok(&["run", "--on-ask", "allow", &script([children(10, slow), json!("done")])]);
        assert_eq!(episodes(&sink), ["slowdown worker firing"], "{rules}");
    }
}

#[test]
fn faults_in_the_block_name_their_place_and_never_quote_a_webhook() {
    for (block, fault) in [
        ("alerts: { completion_percent: 0.9 }", "write 90 for 90%"),
        ("alerts: { baseline_seconds: { wroker: 5 } }", "did you mean `worker`?"),
        ("traces: { endpoint: 'collector:4318' }", "not an http or https URL"),
        (&format!("webhooks: [{{ url: 'hooks/{KEY}' }}]"), "not an http or https URL"),
        (&format!("webhooks: [{{ url: 'hooks/{KEY}', fromat: slack }}]"), "format"),
    ] {
        let ran = Project::new(&format!("{TEAM}monitoring:\n  {block}\n")).exits(2, &["check", "--offline"]);
        let said = format!("{}{}", ran.says(fault).says("flightdeck.yaml:9:").stdout, ran.stderr);
        assert!(!said.contains(KEY), "{said}");
    }
}

#[test]
fn a_retry_that_completes_does_not_set_off_the_completion_alert() {
    let sink = Sink::start();
    let project = hooked(&sink, "", "");
    project.ok(&["run", &script([children(6, json!("fine")), children(2, http_error(400, "no")), json!("done")])]);
    project.ok(&["run", "--continue", &script([json!("again")])]);
    assert_eq!(episodes(&sink), [""; 0]);
    project.ok(&["run", &script([json!("another")])]);
    assert_eq!(episodes(&sink), ["completion - firing"]);
}
