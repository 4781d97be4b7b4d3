//! What `run` says of failed children, and how `approve` carries on.

use super::*;
use crate::support::*;

#[test]
fn a_failed_child_is_named_and_fails_a_strict_run() {
    let project = Project::new(PRICED);
    let prompt = script([delegate("worker", [http_error(400, "no")])]);
    project.ok(&["run", &prompt]).says("t1 completed, but 1 task below it failed").says("fork t2");
    let strict = project.exits(1, &["run", "--strict", &prompt]);
    assert!(!strict.stdout.is_empty(), "the result is still printed");
    project.ok(&["run", "--strict", &script([delegate("worker", ["ok".into()])])]);
    project.exits(2, &["run", "--strict", "--batch", "lines.jsonl", "--out", "out"]).says("cannot be used with");
}

#[test]
fn approve_can_carry_on_the_run_that_waited_and_no_other() {
    let project = Project::new(PRICED);
    project.exits(3, &["run", &script([project.append("one")])]);
    project.exits(3, &["run", &script([project.append("two"), "all done".into()])]);
    project.ok(&["approve", "c1"]).says("No engine is running");
    project.ok(&["approve", "c2", "--resume"]).says("all done");
    assert_eq!(project.lines(), ["two"]);
}
