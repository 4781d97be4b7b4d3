//! A write is never repeated without a person, however the repeat is spelled and whatever the clock says.

use serde_json::json;

use crate::support::*;

#[test]
fn a_write_with_an_unknown_outcome_is_known_by_what_its_arguments_mean() {
    let project = Project::new(&format!("{TEAM}policy: [{{ tool: 'test__*', action: allow }}]"));
    let log = project.path("log");
    let run =
        |arguments| project.exits(3, &["run", &script([call("test__append_and_die", arguments)]), "--agent", "worker"]);
    run(json!({"path": log, "line": "once"}));
    run(json!({"line": "once", "path": log}));
    run(json!({"line": "once", "note": null, "path": project.path("./log")}));
    assert_eq!(project.lines(), ["once"]);
    assert_eq!(project.column("inbox", "kind"), ["unknown-outcome", "approval", "approval"]);
    assert!(project.column("inbox", "reason")[1..].iter().all(|reason| reason.contains("repeats c1")));
}

#[test]
fn a_rule_that_was_made_while_the_clock_was_ahead_is_still_older_than_a_later_fork() {
    let project = Project::new(TEAM);
    project.ok(&["rules", "add", "allow", "test__append"]);
    let journal = rusqlite::Connection::open(project.state.join("journal.db")).unwrap();
    assert_eq!(journal.execute("UPDATE events SET at = at + 3600000000 WHERE body LIKE '%rule-added%'", []), Ok(1));
    drop(journal);
    project.ok(&["run", &script([project.append("once")]), "--agent", "worker"]);
    project.ok(&["fork", "t1", "--at", "0", "--yes"]);
    project.exits(3, &["resume"]);
    assert_eq!(project.lines(), ["once"]);
}

#[test]
fn going_on_without_a_writes_result_does_not_let_the_agent_repeat_it() {
    let project = Project::new(&format!("{TEAM}policy: [{{ tool: 'test__*', action: allow }}]"));
    let write = call("test__append_and_die", json!({"path": project.path("log"), "line": "once"}));
    project.exits(3, &["run", &script([write.clone(), write]), "--agent", "worker"]);
    project.ok(&["deny", "c1"]);
    project.exits(3, &["resume"]);
    assert_eq!(project.lines(), ["once"]);
    assert!(project.column("inbox", "reason")[0].contains("repeats c1"));
}
