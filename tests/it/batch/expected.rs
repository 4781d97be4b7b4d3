//! A line's `expected` value, and the correct rate.

use super::*;

fn write_answers(project: &Project, lines: &[(&str, Value)]) {
    let line = |(number, (answer, expected)): (usize, &(&str, Value))| {
        format!("{}\n", json!({"id": number, "prompt": script([json!(answer)]), "Expected": expected}))
    };
    project.write("lines.jsonl", &lines.iter().enumerate().map(line).collect::<String>());
}

#[test]
fn a_baseline_shows_correctness_and_a_new_expected_value_needs_no_new_run() {
    let project = Project::new("agents: { clerk: {} }");
    let mut lines = [
        ("It is Paris.", json!("paris")),
        ("142", json!(42)),
        (r#"{"b": 2, "a": 1}"#, json!({"a": 1, "b": 2})),
        ("yes, I think", json!({"equals": "yes"})),
        ("anything", json!("")),
    ];
    write_answers(&project, &lines);
    assert_eq!(project.ok(&batch(&["--json"])).json()["correct_rate"], 0.5);
    let correct = || Value::from_iter((0..5).map(|id| result(&project, &id.to_string())["score"]["correct"].clone()));
    assert_eq!(correct(), json!([true, false, true, false, null]));

    project.write("before.json", &project.read("out/batch/summary.json").unwrap());
    lines[1].1 = json!(142);
    write_answers(&project, &lines);
    let report = project.ok(&batch(&["--baseline", "before.json"])).stdout;
    let row = report.lines().find(|line| line.starts_with("correct rate")).unwrap();
    assert_eq!(row.split_whitespace().collect::<Vec<_>>().join(" "), "correct rate 75.0 % baseline 50.0 +25.0");
    assert_eq!((correct(), project.model.asked().len()), (json!([true, true, true, false, null]), 5));
    assert_eq!(result(&project, "1")["line"]["data"], json!({"Expected": 142}));

    write_answers(&project, &[("a", json!({"matches": "("}))]);
    project.exits(1, &batch(&[])).says("line 1: its `expected` cannot be used");
}

#[test]
fn contains_takes_one_text() {
    let project = Project::new("agents: { clerk: {} }");
    write_answers(&project, &["It is Paris.", "It is Rome."].map(|answer| (answer, json!({"contains": "Paris"}))));
    assert_eq!(project.ok(&batch(&["--json"])).json()["correct_rate"], 0.5);
}
