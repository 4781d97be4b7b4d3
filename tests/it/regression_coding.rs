//! `flightdeck test` on runs that changed files, were steered or were summarised. The model is scripted.

use std::sync::atomic::{AtomicUsize, Ordering};

use flightdeck::sandbox::can_enforce_read_only;
use serde_json::{Value, json};

use crate::support::*;

const CASE: &str = "flightdeck-tests/job.yaml";
const PLAIN: &str = "agents: { coder: { mcp_servers: [workspace] } }";
const ISOLATED: &str =
    "agents: { coder: { mcp_servers: [workspace], isolation: copy, check: 'date +%N; grep right a.txt' } }";

fn edit(old: &str, new: &str) -> Value {
    call("workspace__edit_file", json!({"path": "a.txt", "old_string": old, "new_string": new}))
}

fn read() -> Value {
    call("workspace__read_file", json!({"path": "a.txt"}))
}

/// Runs the steps on a file that says `wrong`, applies their changes, and saves the run.
fn record(project: &Project, steps: impl IntoIterator<Item = Value>) {
    project.write("a.txt", "wrong\n");
    project.ok(&["run", &script(steps), "--on-ask", "allow"]);
    assert_eq!(project.read("a.txt").unwrap(), "right\n");
    project.ok(&["test", "add", "t1", "--name", "job"]);
}

fn write_case(project: &Project, steps: impl IntoIterator<Item = Value>, expect: &str) {
    project.write(CASE, &format!("agent: coder\nprompt: {}\nexpect: {{ {expect} }}\n", json!(script(steps))));
}

#[test]
fn a_case_passes_after_its_changes_were_applied_and_the_files_have_moved_on() {
    let mut clusters = vec![PLAIN];
    clusters.extend(can_enforce_read_only().then_some(ISOLATED));
    for (cluster, mechanism) in clusters.into_iter().flat_map(|cluster| [(cluster, ""), (cluster, "portable")]) {
        let mut project = Project::new(cluster);
        project.env.push(("FLIGHTDECK_COPY".into(), mechanism.into()));
        let new_file = call("workspace__write_file", json!({"path": "new/b.txt", "content": "b"}));
        record(&project, [read(), edit("wrong", "right"), new_file, read(), json!("fixed")]);
        project.ok(&["test"]);
        project.write("a.txt", "rewritten since\n");
        std::fs::remove_dir_all(project.path("new")).unwrap();
        for arguments in [&["test", "--offline"][..], &["test", "--update"], &["test", "--offline"], &["test"]] {
            project.ok(arguments).says("1 passed");
            assert_eq!([project.read("a.txt"), project.read("new/b.txt")], [Some("rewritten since\n".into()), None]);
        }
        let results = project.model.last_asked_by("coder").results();
        assert!(results[0].contains("wrong") && results[3].contains("right"), "{results:?}");
    }
}

#[test]
fn the_check_judges_a_live_run_that_takes_another_way() {
    if !can_enforce_read_only() {
        return;
    }
    for cluster in [PLAIN, ISOLATED] {
        let project = Project::new(cluster);
        record(&project, [edit("wrong", "right"), json!("fixed")]);
        assert_eq!(project.read(CASE).unwrap().contains("\n  check: \"date"), cluster == ISOLATED);
        let expect = "writes: any, check: grep right a.txt";
        let shell = call("workspace__shell", json!({"command": "echo all right > a.txt; touch made"}));
        write_case(&project, [call("workspace__list_dir", json!({})), shell, json!("fixed")], expect);
        project.ok(&["test"]);
        // The real file passes the check by now, which must not help a run that does nothing or does it badly.
        for steps in [vec![json!("fixed")], vec![edit("wrong", "worse"), json!("fixed")]] {
            write_case(&project, steps, expect);
            project.exits(1, &["test"]).says("the check `grep right a.txt` failed");
        }
        assert_eq!([project.read("a.txt"), project.read("made")], [Some("right\n".into()), None]);
    }
}

#[test]
fn a_command_that_has_the_network_is_not_run_even_in_a_copy() {
    let policy = "policy: [{ tool: workspace__shell, args: { network: { equals: true } }, action: allow }]";
    let allowed = "policy: [{ tool: workspace__shell, action: allow }]";
    for (more, asks) in [(policy.to_owned(), true), (format!("{allowed}\nshell: {{ network: true }}"), false)] {
        let project = Project::new(&format!("{PLAIN}\n{more}"));
        record(&project, [edit("wrong", "right"), json!("fixed")]);
        let shell = call("workspace__shell", json!({"command": "echo it ran", "network": asks}));
        write_case(&project, [shell], "writes: any, result: { equals: Done. }");
        project.ok(&["test"]);
    }
}

#[test]
fn a_team_with_copies_and_a_failed_check_passes_offline() {
    if !can_enforce_read_only() {
        return;
    }
    for lead in ["isolation: copy,", ""] {
        let cluster = format!(
            "agents:\n  lead: {{ {lead} subagents: [coder] }}\n  coder: {{ description: Edits., mcp_servers: [workspace], \
             isolation: copy, check: 'date +%N; grep right a.txt' }}\nentry: lead"
        );
        let project = Project::new(&cluster);
        let coder = delegate("coder", [edit("wrong", "worse"), json!("one"), edit("worse", "right"), json!("two")]);
        record(&project, [coder, json!("fixed")]);
        project.ok(&["test", "--offline", "--repeat", "5"]).says("5 of 5 passed").says("not judged offline: check");
        project.ok(&["test"]);
        project.configure(&cluster.replace("date +%N; ", ""));
        project.exits(1, &["test", "--offline"]).says("its check is no longer");
    }
}

#[test]
fn a_file_that_was_moved_and_edited_is_saved_as_the_run_found_it() {
    let project = Project::new(PLAIN);
    project.write("old.txt", "first\n");
    let moved = call("workspace__move_file", json!({"from": "old.txt", "to": "new.txt"}));
    let rewritten = call("workspace__write_file", json!({"path": "new.txt", "content": "second"}));
    record(&project, [moved, rewritten, edit("wrong", "worse"), edit("worse", "right"), json!("fixed")]);
    let saved: Value = serde_json::from_str(&project.read("flightdeck-tests/job.files.json").unwrap()).unwrap();
    assert_eq!(saved, json!({"a.txt": {"text": "wrong\n"}, "new.txt": null, "old.txt": {"text": "first\n"}}));
    project.ok(&["test"]);
}

#[test]
fn a_saved_file_cannot_lie_outside_the_workspace() {
    let project = Project::new(PLAIN);
    record(&project, [edit("wrong", "right"), json!("fixed")]);
    project.write("flightdeck-tests/job.files.json", r#"{"../a.txt": {"text": "x"}}"#);
    project.exits(1, &["test"]).says("`../a.txt` is not a path inside the workspace");
}

#[test]
fn what_the_operator_wrote_is_sent_again() {
    let project = Project::new(PLAIN);
    project.write("a.txt", "text");
    let first = json!({"after": project.path("go"), "calls": [read()]});
    let run = project.spawn(&["run", &script([first, json!("in metres"), json!("in feet")])]);
    project.await_task("t1", "waiting_on", "model");
    project.ok(&["steer", "t1", "use metric units"]);
    project.write("go", "");
    run.exits(0);
    project.ok(&["run", "--continue", "and in feet?"]).says("in feet");
    project.ok(&["test", "add", "t1", "--name", "job"]);
    project.write(CASE, &format!("{}  result: {{ equals: in feet }}\n", project.read(CASE).unwrap()));
    project.ok(&["test", "--offline"]);
    let before = project.model.asked().len();
    project.ok(&["test"]);
    let told = project.model.last_asked_by("coder").messages("user");
    assert_eq!(
        (project.model.asked().len(), &told[1..]),
        (before + 3, &["use metric units".into(), "and in feet?".into()][..])
    );
}

#[test]
fn a_run_that_was_summarised_passes_offline() {
    // With the larger window, it is the model's refusal that leads to the summary.
    for window in [8000, 100_000] {
        let cluster = format!(
            "models: {{ default: {{ provider: openai-compatible, name: x, base_url: \"$MODEL\", context_window: {window} }} }}
mcp_servers: {{ test: {{ command: $SERVER }} }}
agents: {{ solo: {{ mcp_servers: [test], tools: [echo], max_iterations: 500 }} }}"
        );
        let taken = AtomicUsize::new(0);
        let project = Project::with_model(&cluster, move |asked| {
            if asked.body.to_string().len() / 4 > 8000 {
                return http_error(400, "This model's maximum context length is exceeded");
            } else if asked.tools().is_empty() {
                return json!(format!("The summary\nof {} steps", taken.load(Ordering::SeqCst)));
            }
            match taken.fetch_add(1, Ordering::SeqCst) {
                step @ ..40 => call("test__echo", json!({"text": format!("{step} {}", "x".repeat(900))})),
                _ => json!("finished"),
            }
        });
        project.ok(&["run", "Do the job"]);
        assert!(project.column("events", "kind").iter().filter(|kind| *kind == "compacted").count() > 1);
        project.ok(&["test", "add", "t1", "--name", "job"]);
        project.ok(&["test", "--offline"]).says("41 steps");
    }
}
