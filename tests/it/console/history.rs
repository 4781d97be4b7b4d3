//! Runs are exported, replayed and pruned.

use serde_json::json;

use super::{binary::write, pty::Pty};
use crate::support::*;

fn publish(project: &Project, texts: &[&str]) {
    let publish = |text: &&str| call("publish_artifact", json!({"name": "report.txt", "content": text.repeat(200)}));
    project.ok(&["run", &script(texts.iter().map(publish).chain([json!("published")]))]);
}

#[test]
fn an_exported_run_is_replayed_elsewhere_wound_back_and_never_changed() {
    let (project, elsewhere) = (Project::new(TEAM), Project::new(TEAM));
    publish(&project, &["a long report\n"]);
    project.ok(&["export", "t1"]);
    let exported = project.read("run-t1.jsonl").unwrap();
    project.exits(1, &["export", "t1"]).says("cannot create run-t1.jsonl");
    elsewhere.write("run", &format!("\u{feff}{}\r\n", exported.replace('\n', "\r\n")));

    let mut console = Pty::spawn(&elsewhere.command(&["replay", "run"]), (100, 30));
    console.sees("t1 completed").sees("replay").sees("│ a long report");
    console.press(&"<".repeat(21)).sees("No artifacts yet").press("p").sees("This is a replay");
    console.press(&".".repeat(50)).sees("t1 completed").sees("│ a long report").press(",").sees("1 working");
    assert_eq!(console.press("q").finish(), 0);
    assert!(!elsewhere.state.exists());
}

#[test]
fn a_file_that_is_not_a_whole_export_is_refused() {
    let project = Project::new(TEAM);
    publish(&project, &["text"]);
    project.ok(&["export", "t1", "-o", "run"]);
    let exported = project.read("run").unwrap();
    let lines: Vec<_> = exported.lines().collect();
    for (content, cause) in [
        ("hello".into(), "not a file that `flightdeck export` wrote"),
        (lines[..3].join("\n"), "cut short"),
        ([lines[0], lines[2]].join("\n"), "line 2: event"),
        (exported.replacen(r#""format":3"#, r#""format":99"#, 1), "another version"),
    ] {
        project.write("faulty", &content);
        project.exits(2, &["replay", "faulty"]).says(cause);
    }
}

#[test]
fn pruning_drops_old_runs_and_their_own_blobs_but_no_unfinished_run() {
    let project = Project::new(TEAM);
    publish(&project, &["only in the old run\n", "shared\n"]);
    project.exits(3, &["run", &script([delegate("worker", [write("note.txt")])])]);
    publish(&project, &["shared\n"]);
    let on_disk = || String::from_utf8_lossy(&std::fs::read(project.state.join("journal.db")).unwrap()).into_owned();

    project.ok(&["prune", "--older-than", "1"]).says("No finished run");
    project.ok(&["prune", "--older-than", "0", "--dry-run"]).says("1 run(s) would be dropped");
    assert!(on_disk().contains("only in the old run"));
    project.ok(&["prune", "--older-than", "0"]).says("Dropped 1 run(s)");
    assert!(!on_disk().contains("only in the old run"));
    assert_eq!(project.ok(&["artifact", "a3"]).stdout, "shared\n".repeat(200));

    let item = project.list("inbox")[0]["id"].as_str().unwrap().to_owned();
    project.ok(&["approve", &item]);
    project.ok(&["resume"]);
    publish(&project, &["new\n"]);
    assert_eq!(project.column("tasks", "id"), ["t2", "t3", "t4", "t5"]);
    assert_eq!(project.read("note.txt").unwrap(), "hello\n");

    let _console = super::binary::open(&project);
    project.exits(1, &["prune", "--older-than", "0"]).says("an engine is running");
}
