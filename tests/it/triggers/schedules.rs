use super::*;

#[test]
fn an_interval_fires_under_serve_and_each_firing_has_one_run_across_kills() {
    let project = project("agents: { a: { on: [{ every_seconds: 0.2, prompt: Check the queue. }] } }");
    project.ok(&["run", "by hand"]);
    assert!(events(&project, "schedule-changed").is_empty());
    for round in 1..=3 {
        let (running, _) = serve(&project, &[]);
        wait_until("two more firings", || events(&project, "schedule-fired").len() >= 2 * round);
        running.kill();
    }
    let firings: Vec<Value> =
        events(&project, "schedule-fired").iter().map(|it| it["schedule"]["last_firing"].clone()).collect();
    assert!(firings.windows(2).all(|pair| pair[0]["at"].as_i64() < pair[1]["due"].as_i64()), "{firings:?}");
    let triggered = events(&project, "task-created").iter().filter(|event| event["trigger"] == "schedule:a").count();
    assert_eq!(triggered, firings.iter().filter(|firing| firing["skipped"] == false).count());
    assert_eq!(project.list("tasks").len(), triggered + 1);
}

#[test]
fn a_schedule_is_listed_paused_run_by_hand_and_reloaded() {
    let cluster =
        |cron: &str| format!("agents: {{ a: {{ on: [{{ cron: '{cron}', timezone: Asia/Tokyo, prompt: go }}] }} }}");
    let project = project(&cluster("0 7 29 2 *"));
    let listed = || project.list("schedules").remove(0);
    assert_eq!(listed()["agent"], "a");
    assert!(listed()["next"].as_str().unwrap().ends_with("-02-28T22:00:00Z"), "{}", listed());
    project.exits(1, &["schedules", "pause", "b"]).says("there is no schedule `b`");
    project.ok(&["schedules", "pause", "a"]);

    let _serving = serve(&project, &[]);
    assert_eq!((&listed()["paused"], &listed()["next"]), (&json!(true), &Value::Null));
    project.ok(&["schedules", "run", "a"]).says("Started t1 on a.");
    wait_until("the outcome", || listed()["last_outcome"] == "completed");
    project.ok(&["schedules"]).says("t1 completed").says("paused");
    project.ok(&["schedules", "continue", "a"]);
    project.configure(&cluster("0 8 29 2 *"));
    project.ok(&["reload"]);
    wait_until("the new time", || listed()["next"].as_str().unwrap().ends_with("T23:00:00Z"));
    project.configure("agents: { a: {} }");
    project.ok(&["reload"]);
    wait_until("its removal", || project.list("schedules").is_empty());
}

#[test]
fn a_wrong_trigger_is_refused_with_its_line_and_cause() {
    let project = project(TEAM);
    for (entries, cause) in [
        ("{ cron: '0 25 * * *', prompt: x }", "is not a cron expression"),
        ("{ cron: '', prompt: x }", "is not a cron expression"),
        ("{ cron: '0 0 30 2 *', prompt: x }", "no date fits"),
        ("{ cron: '0 7 * * *', timezone: Mars/Base, prompt: x }", "no time zone `Mars/Base`"),
        ("{ cron: '0 7 * * *' }", "needs a `prompt`"),
        ("{ every_seconds: 0, prompt: x }", "number of seconds"),
        ("{ every_seconds: 0.01, prompt: x }", "less than 0.1"),
        ("{ every_seconds: 5, timezone: UTC, prompt: x }", "`timezone` would do nothing"),
        ("{ every_seconds: 5, webhook: w }", "exactly one of"),
        ("{ every_seconds: 5, prompt: x }, { every_seconds: 6, prompt: x, name: a }", "two schedules are named"),
        ("{ webhook: w }, { webhook: w }", "two webhooks are named"),
        ("{ webhook: a/b }", "cannot be a webhook's name"),
        ("{ webhook: w, callers: [ci] }", "no caller `ci`"),
    ] {
        project.configure(&format!("agents:\n  a:\n    on: [{entries}]"));
        project.exits(2, &["check", "--offline"]).says(cause).says("flightdeck.yaml:3");
    }
    for cron in ["@daily", "*/15 9-17 * * mon-fri", " 0  7 * * SUN ", "0 0 * * 7", "5/10 * * * *"] {
        project.configure(&format!("agents: {{ a: {{ on: [{{ cron: '{cron}', prompt: x }}] }} }}"));
        assert!(project.list("schedules")[0]["next"].is_string(), "{cron}");
    }
}

#[test]
fn the_morning_report_reads_reports_and_posts_once_approved() {
    let project = Project::with_model(TEAM, |asked| match asked.turn() {
        0 => call("workspace__read_file", json!({"path": "notes/shop.md"})),
        1 => call(
            "publish_artifact",
            json!({"name": "morning-report.md", "summary": "Today", "content": asked.results()[0]}),
        ),
        2 => write("posted/morning-report.md", &asked.results()[0]),
        _ => json!("Posted."),
    });
    std::fs::remove_file(project.path("flightdeck.yaml")).unwrap();
    project.ok(&["init", "morning-report", "--model", "openai-compatible/scripted", "--base-url", &project.model.url]);
    let _serving = serve(&project, &[]);
    project.ok(&["schedules", "pause", "morning-report"]);
    project.ok(&["schedules", "run", "morning-report"]);
    let item = project.await_inbox(1).remove(0);
    project.exits(1, &["schedules", "run", "morning-report"]).says("is still open");
    project.ok(&["schedules"]).says("t1 needs you");
    assert_eq!(project.read("posted/morning-report.md"), None);
    project.ok(&["approve", item["id"].as_str().unwrap()]);
    project.await_task("t1", "state", "completed");
    assert!(project.read("posted/morning-report.md").unwrap().contains("checkout page"));
    assert!(project.column("artifacts", "name").contains(&"morning-report.md".into()));
}
