//! `runs`, `usage` and `--since`.

use serde_json::{Value, json};

use super::*;
use crate::support::*;

fn costs(project: &Project, by: &str, more: &[&str]) -> Value {
    let rows = project.ok(&[&["usage", "--json", "--by", by], more].concat()).json();
    rows.as_array().unwrap().iter().map(|row| json!([row[by], row["cost"].as_f64().unwrap().round() as u64])).collect()
}

#[test]
fn usage_adds_up_by_each_group_and_outlives_pruning() {
    let project = Project::new(PRICED);
    project.ok(&["usage"]).says("No model has been used");
    project.ok(&["run", &script([delegate("worker", [json!("ok")])])]);
    backdate(&project, 10);
    project.write("lines.jsonl", "{\"id\": \"a\", \"prompt\": \"hi\"}\n");
    project.ok(&["run", "--batch", "lines.jsonl", "--out", "out"]);

    assert_eq!(costs(&project, "model", &["--since", "7d"]), json!([["default", 1]]));
    assert_eq!(costs(&project, "trigger", &[]), json!([["operator", 5], ["batch", 1]]));
    assert_eq!(costs(&project, "trigger", &["--since", "2w", "--until", "7d"]), json!([["operator", 5]]));
    project.exits(2, &["usage", "--since", "7d", "--until", "2w"]).says("later than --since");
    let days = costs(&project, "day", &[]);
    assert!(days[0][0].as_str() < days[days.as_array().unwrap().len() - 1][0].as_str(), "{days}");
    project.ok(&["usage", "--by", "agent,model"]).says("total").says("$6.0000");
    project.exits(2, &["usage", "--since", "soon"]).says("7d");

    let sum = |what, field: fn(&Value) -> u64| project.list(what).iter().map(field).sum::<u64>();
    let of_tasks = sum("tasks", |task| ["input", "output"].iter().map(|it| task["usage"][it].as_u64().unwrap()).sum());
    assert_eq!(sum("usage", |row| row["tokens"].as_u64().unwrap()), of_tasks);
    assert_eq!(sum("runs", |row| row["tokens"].as_u64().unwrap()), of_tasks);

    let before = project.list("usage");
    project.ok(&["prune", "--older-than", "7"]).says("Dropped 1 run");
    assert_eq!(project.list("usage"), before);
}

#[test]
fn runs_have_their_totals_while_parked_and_after_a_fork() {
    let project = Project::new(PRICED);
    project.ok(&["run", "hi"]);
    project.ok(&["fork", "t1"]);
    project.ok(&["resume"]);
    project.exits(3, &["run", &script([project.append("x")])]);
    assert_eq!(project.column("runs", "state"), ["completed", "input-required"]);
    let costs: Vec<f64> = project.list("runs").iter().map(|run| run["cost"].as_f64().unwrap().round()).collect();
    assert_eq!(costs, [2.0, 1.0]);
    project.ok(&["runs"]).says("operator").says("$2.0000");
}

#[test]
fn since_narrows_the_listings() {
    let project = Project::new(PRICED);
    project.exits(3, &["run", &script([project.append("old")])]);
    backdate(&project, 3);
    project.exits(3, &["run", &script([project.append("new")])]);
    for listing in ["runs", "tasks", "calls", "messages", "inbox", "events"] {
        let [recent, all] = ["2d", "4d"].map(|since| project.ok(&[listing, "--since", since, "--json"]).json());
        let [recent, all] = [&recent, &all].map(|rows| rows.as_array().unwrap());
        assert_eq!(*all, project.list(listing));
        assert!(!recent.is_empty() && recent.len() < all.len() && all.ends_with(recent), "{listing}");
    }
}

#[test]
fn a_journal_from_before_the_index_gets_one() {
    let project = Project::new(PRICED);
    project.ok(&["run", &script([delegate("worker", [json!("ok")])])]);
    let before = ["usage", "runs"].map(|listing| project.list(listing));
    let undo =
        "DROP TABLE usage; UPDATE runs SET head = json_remove(head, '$.usage', '$.trigger'); PRAGMA user_version = 2";
    rusqlite::Connection::open(project.state.join("journal.db")).unwrap().execute_batch(undo).unwrap();
    assert_eq!(["usage", "runs"].map(|listing| project.list(listing)), before);
}
