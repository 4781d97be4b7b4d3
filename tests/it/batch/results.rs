//! What a batch writes, how much it does at once, and the figures that it ends with.

use std::sync::{
    Arc, Barrier,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use super::*;

#[test]
fn each_line_has_a_task_record_a_log_and_its_artifacts_and_a_failure_stops_nothing() {
    let project = Project::new(WORKER);
    let publish = |name: &str| call("publish_artifact", json!({"name": name, "content": name}));
    write_lines(
        &project,
        [
            ("bad", vec![http_error(400, "no")]),
            ("a", vec![json!([publish("notes.md"), publish("../up"), publish("Notes.md")]), json!("first")]),
            ("b", vec![json!("second")]),
        ],
    );
    let ran = project.exits(1, &batch(&["--json"]));
    ran.says("bad (line 1, t1) failed");

    let a = result(&project, "a");
    let task = project.task(a["id"].as_str().unwrap());
    task.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&a[key], value, "{key}"));
    assert_eq!((&a["result"], &a["line"]["id"], &a["line"]["number"]), (&json!("first"), &json!("a"), &json!(2)));
    assert_eq!(a["files"], json!(["artifacts/a/notes.md", "artifacts/a/_up", "artifacts/a/a3-Notes.md"]));
    assert_eq!(project.read("out/artifacts/a/_up").unwrap(), "../up");
    assert!(project.read("out/logs/a.log").unwrap().contains("publishes a1 notes.md"));
    assert_eq!(result(&project, "bad")["state"], "failed");
    assert_eq!(project.model.asked().len(), 4, "a refusal is not retried");

    let figures = ran.json();
    assert_eq!(figures, serde_json::from_str::<Value>(&project.read("out/batch/summary.json").unwrap()).unwrap());
    let rates = ["completion_rate", "retry_rate", "valid_output_rate"].map(|rate| figures[rate].as_f64().unwrap());
    assert_eq!(rates, [2.0 / 3.0, 0.0, 1.0]);
    let seconds = ["bad", "a", "b"].map(|id| result(&project, id)["score"]["seconds"].as_f64().unwrap());
    assert!((figures["mean_seconds"].as_f64().unwrap() - seconds.iter().sum::<f64>() / 3.0).abs() < 1e-9);
    assert!((figures["p95_seconds"].as_f64().unwrap() / seconds.into_iter().fold(0.0, f64::max) - 1.0).abs() < 0.02);
}

#[test]
fn as_many_lines_are_at_work_as_were_asked_for_and_no_more() {
    let (barrier, counts) = (Barrier::new(3), Arc::new([AtomicUsize::new(0), AtomicUsize::new(0)]));
    let seen = counts.clone();
    let project = Project::with_model(WORKER, move |_| {
        seen[1].fetch_max(seen[0].fetch_add(1, SeqCst) + 1, SeqCst);
        barrier.wait();
        seen[0].fetch_sub(1, SeqCst);
        json!("done")
    });
    let ids: Vec<String> = (0..12).map(|id| id.to_string()).collect();
    write_lines(&project, ids.iter().map(|id| (id.as_str(), vec![])));
    project.ok(&batch(&["--concurrency", "3"])).says("12 line(s): 12 completed");
    assert_eq!(counts[1].load(SeqCst), 3);
}

#[test]
fn a_spent_budget_starts_no_line_and_counts_what_earlier_commands_spent() {
    let price = "retry_policy: { max_retries: 0 }";
    let project = Project::new(&format!("{WORKER}{}", IMPATIENT.replace(price, "price: { input: 0, output: 100000 }")));
    write_lines(&project, ["a", "b", "c", "d"].map(|id| (id, vec![])));
    let within = |code, cost| project.exits(code, &batch(&["--concurrency", "1", "--max-cost", cost]));
    within(1, "1.5").says("2 completed, 2 left").says("budget is spent");
    within(1, "1.5").says("2 completed, 2 left");
    project.exits(1, &batch(&["--max-tokens", "10"])).says("2 completed, 2 left");
    within(0, "9").says("4 completed (2 done before)").says("4.0000");
    assert_eq!(project.model.asked().len(), 4);

    project.configure(WORKER);
    within(2, "9").says("has no `price`");
}

#[test]
fn the_figures_are_compared_with_a_baseline_and_an_answer_that_does_not_fit_is_invalid() {
    let project = Project::new("agents: { clerk: { output_schema: { type: object }, max_repairs: 0 } }");
    write_lines(&project, [("a", vec![json!("{}")]), ("b", vec![json!("prose")])]);
    assert_eq!(project.exits(1, &batch(&["--json"])).json()["valid_output_rate"], 0.5);
    write_lines(&project, [("a", vec![json!("{}")]), ("b", vec![json!("{}")])]);
    let report = project.ok(&batch(&["--baseline", "out/batch/summary.json"])).stdout;
    let row = report.lines().find(|row| row.starts_with("valid-output")).unwrap();
    assert_eq!(Vec::from_iter(row.split_whitespace().skip(2)), ["100.0", "%", "baseline", "50.0", "+50.0"]);
    project.exits(2, &batch(&["--baseline", "lines.jsonl"])).says("is not the summary.json of a batch");
}

#[test]
fn a_line_with_its_own_workspace_keeps_it_through_an_approval_and_reaches_no_other() {
    let project = Project::new(WORKER);
    project.write("out/workspaces/a/report.md", "seed\n");
    let steps = |text: &str| {
        let write = call("workspace__write_file", json!({"path": "report.md", "content": text}));
        vec![write, call("workspace__read_file", json!({"path": "../a/report.md"}))]
    };
    write_lines(&project, [("b", steps("of b\n")), ("a", steps("of a\n"))]);
    project.exits(3, &batch(&["--own-workspace"]));
    assert!(project.column("inbox", "diff").iter().any(|diff| diff.contains("-seed\n+of a")));
    project.ok(&["resume", "--on-ask", "allow"]);
    project.ok(&batch(&["--own-workspace"]));

    let reports = ["out/workspaces/a/", "out/workspaces/b/", ""].map(|at| project.read(&format!("{at}report.md")));
    assert_eq!(reports, [Some("of a\n".into()), Some("of b\n".into()), None]);
    assert!(result(&project, "b")["result"].as_str().unwrap().contains("outside the workspace"));
}

#[test]
fn a_file_that_is_no_result_is_never_overwritten_and_a_folder_takes_one_batch_at_a_time() {
    let project = Project::new(WORKER);
    project.write("out/package.json", r#"{"name": "mine"}"#);
    write_lines(&project, [("package", vec![]), ("slow", vec![json!({"text": "done", "after": project.path("go")})])]);
    let first = project.spawn(&batch(&[]));
    project.await_task("t1", "waiting_on", "model");
    project.exits(1, &batch(&[])).says("another batch is writing to out");
    project.write("go", "");
    first.exits(1).says("line 1: ").says("is not a result of this batch");
    assert_eq!(result(&project, "package"), json!({"name": "mine"}));
}

#[test]
fn options_of_a_batch_are_refused_without_one() {
    let project = Project::new(WORKER);
    for words in
        [&["run", "hi", "--fresh"][..], &["run", "--out", "out"], &["run", "--batch", "lines.jsonl"], &batch(&["hi"])]
    {
        project.exits(2, words);
    }
    project.exits(2, &batch(&[])).says("cannot read lines.jsonl");
    assert!(!project.dir.join("out").exists());
}

#[test]
fn only_a_result_or_what_a_power_cut_left_of_one_is_replaced() {
    let project = Project::new(WORKER);
    let mine = [("bom", "\u{feff}{\"a\": 1}"), ("notes", "// mine\n{}"), ("draft", "{\"name\": "), ("wide", "{\0}\0")];
    let torn = [("empty", ""), ("zeros", "\0\0\0"), ("cut", "{\n  \"id\": \"t1\",\n  \"ru\0\0")];
    mine.iter().chain(&torn).for_each(|(id, text)| project.write(&format!("out/{id}.json"), text));
    write_lines(&project, mine.iter().chain(&torn).map(|(id, _)| (*id, vec![])));
    project.exits(1, &batch(&[])).says("3 completed, 4 refused");
    for (id, text) in mine {
        assert_eq!(project.read(&format!("out/{id}.json")).unwrap(), text);
    }
    project.write("out/cut.json", &format!("\u{feff}{}", project.read("out/cut.json").unwrap()));
    project.exits(1, &batch(&[])).says("3 done before");
}

#[test]
fn a_secret_in_the_file_reaches_neither_the_results_nor_the_screen() {
    const KEY: &str = "a-key-0123456789abcdef";
    let mut project = Project::new(WORKER);
    project.env.push(("SOME_API_KEY".into(), KEY.into()));
    let lines = [json!({"id": "a", "prompt": KEY, "note": [KEY]}), json!({"id": KEY, "prompt": "x"})];
    project.write("lines.jsonl", &format!("{0}\n{1}\n{1}\n", lines[0], lines[1]));
    let ran = project.exits(1, &batch(&[]));
    ran.says("line 2: its `id` holds a secret").says("1 completed, 2 refused");
    assert!(!ran.stderr.contains(KEY) && !project.read("out/a.json").unwrap().contains(KEY), "{ran:?}");
}
