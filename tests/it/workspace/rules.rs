//! A search leaves out what policy keeps its agent from.

use super::*;
use crate::support::{Project, TEAM, call, delegate, script};

fn project(policy: &str) -> Project {
    let project = Project::new(&format!("{TEAM}policy: {policy}\n"));
    ["d/a.txt", "d/b.dat", "d/hr/pay.txt"].iter().for_each(|name| project.write(name, "needle\n"));
    project
}

fn grep(path: &str) -> Value {
    call("workspace__grep", json!({"pattern": "needle", "path": path}))
}

/// The files that the last search by `worker` named.
fn named(project: &Project) -> Vec<&'static str> {
    let result = project.model.last_asked_by("worker").results().pop().unwrap();
    ["a.txt", "b.dat", "hr"].into_iter().filter(|name| result.contains(name)).collect()
}

fn search(project: &Project, call: Value) -> Vec<&'static str> {
    project.ok(&["run", &script([call]), "--agent", "worker", "--on-ask", "allow"]);
    named(project)
}

#[test]
fn grep_leaves_out_the_files_that_a_rule_keeps_from_a_read_or_a_search() {
    let rule = |tool, path, action| format!("{{ tool: '{tool}', args: {{ path: {path} }}, action: {action} }}");
    let read = |path, action| rule("workspace__read_file", path, action);
    for (policy, found) in [
        (rule("*", "'**/*.dat'", "deny"), &["a.txt", "hr"][..]),
        (rule("read_file", "'**/*.dat'", "ask"), &["a.txt", "hr"]),
        (rule("workspace__grep", "d/hr", "deny"), &["a.txt", "b.dat"]),
        (rule("workspace__write_file", "'**'", "deny"), &["a.txt", "b.dat", "hr"]),
        (read("{ lacks: 'pay' }", "deny"), &["hr"]),
        (read("d/a.txt", "allow") + ", " + &read("'d/**'", "ask"), &["a.txt"]),
        (read("d/a.txt", "allow") + ", " + &read("'d/*'", "deny"), &["hr"]),
        // The rule that asks about the search itself has been answered.
        (rule("*", "'**'", "ask") + ", " + &read("'**/*.dat'", "ask"), &["a.txt", "hr"]),
    ] {
        assert_eq!(search(&project(&format!("[{policy}]")), grep("d")), found, "{policy}");
    }
}

#[test]
fn names_are_left_out_only_by_a_rule_for_the_tool_that_lists_them() {
    let glob = || call("workspace__glob", json!({"pattern": "*", "path": "d"}));
    let list = || call("workspace__list_dir", json!({"path": "d"}));
    let project = project("[{ tool: workspace__read_file, args: { path: '**/*.dat' }, action: deny }]");
    assert!(search(&project, grep("d/b.dat")).is_empty());
    assert_eq!([search(&project, glob()).len(), search(&project, list()).len()], [3, 3]);
    project.ok(&["rules", "add", "deny", "workspace__*", "--arg", "path=**/a.txt"]);
    for call in [glob(), list()] {
        assert_eq!(search(&project, call), ["b.dat", "hr"]);
        assert!(project.model.last_asked_by("worker").results()[0].contains("left out by policy: 1"));
    }
}

#[test]
fn a_rule_for_some_agents_limits_only_their_searches() {
    let project = project(
        "[{ tool: '*', under: lead, args: { path: '**/*.dat' }, action: deny },
          { tool: '*', agent: other, args: { path: '**/*.txt' }, action: deny }]",
    );
    assert_eq!(search(&project, grep("d")), ["a.txt", "b.dat", "hr"]);
    project.ok(&["run", &script([delegate("worker", [grep("d")])]), "--agent", "lead"]);
    assert_eq!(named(&project), ["a.txt", "hr"]);
}

#[test]
fn a_file_cannot_be_moved_out_from_under_a_rule_about_reading_it() {
    for action in ["deny", "ask"] {
        let read = format!("{{ tool: workspace__read_file, args: {{ path: 'd/hr/**' }}, action: {action} }}");
        let project = project(&format!("[{read}, {{ tool: workspace__move_file, action: allow }}]"));
        let moves = [("d/hr/pay.txt", "pay.txt"), ("d/a.txt", "d/hr/a.txt")];
        let calls = moves.map(|(from, to)| call("workspace__move_file", json!({"from": from, "to": to})));
        project.ok(&["run", &script(calls), "--agent", "worker"]);
        let refusal = &project.model.last_asked_by("worker").results()[0];
        assert!(refusal.contains("keeps this agent from reading d/hr/pay.txt"), "{refusal}");
        assert_eq!((project.read("pay.txt"), project.read("d/hr/a.txt")), (None, Some("needle\n".into())));
    }
}

#[test]
fn a_write_that_changes_nothing_says_so() {
    let project = project("[]");
    let write = call("workspace__write_file", json!({"path": "d/a.txt", "content": "needle\n"}));
    project.exits(3, &["run", &script([write]), "--agent", "worker"]).says("d/a.txt, with no change to its text");
}
