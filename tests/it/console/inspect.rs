//! The `inspect` command shows a step as the console's inspector does.

use serde_json::json;

use crate::support::*;

#[test]
fn inspect_shows_the_corrected_result_in_a_fork_and_the_real_one_in_the_original() {
    let project = Project::new(TEAM);
    project.ok(&["run", &script([call("test__echo", json!({"text": "41"}))]), "--agent", "worker"]);
    project.ok(&["fork", "t1", "--result", "c1=42"]);
    let shown = |task| project.ok(&["inspect", task, "--step", "1", "--json"]).json()["calls"][0].clone();
    let (original, fork) = (shown("t1"), shown("t2"));
    assert_eq!((&fork["result"], &fork["corrected"]), (&json!("42"), &json!(true)));
    assert_eq!((&original["result"], &original["corrected"]), (&json!("41"), &json!(false)));
    project.ok(&["inspect", "t2", "--step", "1"]).says("Result: ok, corrected").says("\n  42");
}
