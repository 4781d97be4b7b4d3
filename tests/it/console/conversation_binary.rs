//! Conversations through the real binary: in a terminal, and with `show` and `run --continue`. The model is scripted.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{binary::*, pty::Pty};
use crate::support::*;

pub const WRITER: &str = "agents: { lead: { description: Writes notes., mcp_servers: [workspace] } }";

/// Presses `y` until it is taken, since an item ignores keys in the moment after it appears.
pub fn approve(console: &mut Pty) {
    console.sees("y approve");
    for _ in 0..100 {
        let pause = Instant::now() + Duration::from_millis(600);
        while console.read(pause).is_ok() {}
        if !console.screen().contains("y approve") {
            return;
        }
        console.press("y");
    }
    panic!("the approval was never taken:\n{}", console.screen());
}

/// Three turns, of which the second writes a file.
fn three_turns(answers: [&'static str; 3]) -> Project {
    Project::with_model(WRITER, move |asked| match asked.turn() {
        0 => format!("**{}**", answers[0]).into(),
        1 => call("workspace__write_file", json!({"path": "note.txt", "content": format!("{}\n", answers[0])})),
        turn => answers[turn - 1].into(),
    })
}

#[test]
fn three_turns_with_an_approval_in_the_middle_in_english_and_chinese_at_both_sizes() {
    let english = (["Who leads?", "Write that down", "Anything else?"], ["East leads.", "It is saved.", "No more."]);
    let chinese = (["哪个地区领先？", "请写下来", "还有别的吗？"], ["华东领先。", "已经保存。", "没有了。"]);
    for (questions, answers) in [english, chinese] {
        for size in [(80, 24), (160, 45)] {
            let project = three_turns(answers);
            let mut console = Pty::spawn(&project.command(&[]), size);
            start(console.sees("? help"), questions[0]);
            console.sees("Answer · lead t1").sees(&format!("│ {}", answers[0])).press("\r").sees("Conversation");
            console.press(&format!("m{}\r", questions[1])).sees(&format!("+{}", answers[0])).press("\x1b");
            assert_eq!(project.read("note.txt"), None);
            approve(&mut console);
            console.sees(answers[1]).sees("Changed   note.txt").press(&format!("m{}\r", questions[2]));
            console.sees(answers[2]).sees("Follow up").press("\x1b").sees("? help").press("g").sees(questions[0]);
            console.sees(questions[1]).press("1").sees("lead 3 turns").sees("1/1");
            assert_eq!(console.press("q").finish(), 0);
            assert_eq!(project.read("note.txt"), Some(format!("{}\n", answers[0])));
            assert_eq!(project.model.last_asked_by("lead").messages("user"), questions);
        }
    }
}

#[test]
fn run_continue_goes_on_with_the_newest_run_and_show_prints_all_of_it() {
    let project = three_turns(["One.", "Two.", "Three."]);
    project.exits(1, &["run", "--continue", "Hello"]).says("nothing has run yet");
    project.ok(&["run", "First"]);
    project.exits(2, &["run", "--continue", " "]).says("empty");
    assert_eq!(project.ok(&["run", "--continue", "Second", "--on-ask", "allow"]).stdout, "Two.\n");
    assert_eq!(project.ok(&["run", "--continue", "Third", "--json"]).json()["result"], "Three.");
    let expected = "# lead t3\n\n## You\n\nFirst\n\n## lead\n\n**One.**\n\n## You\n\nSecond\n\n## lead\n\n\
        - c1 `workspace__write_file` `{\"path\":\"note.txt\",\"content\":\"One.\\n\"}`: ok\n\nTwo.\n\n\
        ## You\n\nThird\n\n## lead\n\nThree.\n\n---\n\nt3 completed\n\nChanged files: `note.txt`\n";
    for arguments in [&["show"][..], &["show", "t1"], &["show", "t3"]] {
        assert_eq!(project.ok(arguments).stdout, expected);
    }
    project.ok(&["show", "--full"]).says("```diff\n@@ -0,0 +1 @@\n+One.\n```");
    project.exits(1, &["show", "t9"]).says("t9");
}

#[test]
fn run_continue_gives_a_parked_run_the_message_and_keeps_its_approval_waiting() {
    let project = Project::new(WRITER);
    project.exits(3, &["run", &script([write("a.txt"), json!("done")])]);
    project.exits(3, &["run", "--continue", "Be brief"]);
    project.ok(&["show"]).says("needs you").says("Be brief\n\n*The agent has not seen");
    assert_eq!(project.list("tasks").len(), 1);
}

#[test]
fn a_message_names_a_workspace_file_and_is_finished_in_the_editor() {
    let mut project = Project::new(WRITER);
    project.write("editor", "printf 'and more\\r\\n' >> \"$1\"\n");
    project.write("docs/plan.md", "");
    project.env.push(("VISUAL".into(), "sh editor".into()));
    project.ok(&["run", &script([json!("one"), json!("the second answer")])]);
    let mut console = open(&project);
    console.sees("t1 completed").press("mRead @pla").sees("docs/plan.md").press("\t\x07").sees("and more");
    console.press("\r").sees("t1 completed").sees("✓ completed 2 steps");
    assert_eq!(project.model.last_asked_by("lead").messages("user")[1], "Read @docs/plan.md and more");
}

#[test]
fn the_editor_of_a_message_gets_every_key() {
    let mut project = Project::new(WRITER);
    // It reads only after the keys have been typed, so a console that went on reading would take them first.
    project
        .write("editor", "echo editing; until [ -e go ]; do sleep 0.05; done; read line; echo \"<$line>\" > \"$1\"\n");
    project.env.push(("VISUAL".into(), "sh editor".into()));
    project.ok(&["run", "hi"]);
    let mut console = open(&project);
    console.sees("t1 completed").press("m").sees("Ctrl-g editor").press("\x07").sees("editing");
    console.press("typed there\r").sees("typed there");
    project.write("go", "");
    console.sees("<typed there>");
}

#[test]
#[cfg(target_os = "linux")]
fn the_quit_dialog_shows_the_keys_as_they_are_bound() {
    let mut project = Project::new(WRITER);
    let keys = "keys: [{ scope: confirm, action: submit, keys: [J] }, { scope: confirm, action: back, keys: [Z] }]";
    super::terminal::give_settings(&mut project, keys);
    project.exits(3, &["run", &script([write("a.txt")])]);
    assert_eq!(open(&project).sees("1 needs you").press("q").sees("J yes   Z no   b").press("J").finish(), 0);
}

#[test]
fn progress_says_needs_you_only_of_what_on_ask_leaves_open() {
    for (mode, code, line) in [
        ("allow", 0, "--on-ask allow answers: c1"),
        ("deny", 0, "--on-ask deny answers: c1"),
        ("park", 3, "needs you: c1"),
    ] {
        let ran = Project::new(WRITER).exits(code, &["run", &script([write("a.txt")]), "--on-ask", mode]);
        assert_eq!(ran.says(line).stderr.contains("needs you"), mode == "park");
    }
}

#[test]
fn the_retry_dialog_offers_to_reload_a_cluster_file_that_has_changed() {
    let project = Project::with_model(WRITER, |asked| {
        if asked.messages("system").concat().contains("Try harder") { "fixed".into() } else { http_error(400, "no") }
    });
    project.exits(1, &["run", "Go"]);
    let mut console = open(&project);
    console.sees("t1 failed");
    project.configure(&WRITER.replace("description:", "instructions: Try harder., description:"));
    console
        .press("R")
        .sees("The cluster file has changed")
        .sees("instructions")
        .sees("Enter reload")
        .press("\r")
        .sees("Enter retry");
    console.press("\r").sees("t1 completed").sees("fixed");
}

#[test]
fn a_retry_that_fails_says_so_and_a_retry_of_its_parent_warns_that_the_failure_stays() {
    let project = Project::new(TEAM);
    project.ok(&["run", &script([delegate("worker", [http_error(400, "no")])])]);
    let mut console = open(&project);
    console.sees("t1 completed").press("f").sees("R tries again").press("R").sees("Enter retry").press("\r");
    console.sees("The new attempt, worker t").until("the lead to end", |screen| screen.contains("Answer · lead t"));
    console.press("R").sees("Retry lead").sees("It keeps the failure of worker t");
}

#[test]
fn the_demo_s_failed_task_is_stepped_through_and_repaired_by_reassigning_it() {
    let project = Project::new(TEAM);
    std::fs::remove_file(project.path("flightdeck.yaml")).unwrap();
    project.write("top.txt", "12345");
    project.write("src/below.txt", "not counted");
    let mut console = Pty::spawn(&project.command(&["demo"]), (80, 24));
    console.sees("1 failed").sees("wants to write").sees("f see and repair what failed");
    console.press("a").sees("y approve").press("y").sees("press f to see").sees("t5 failed");
    console.sees("lead may write flightdeck-report.md");
    assert!(project.read("flightdeck-report.md").unwrap().contains("Not counted"));
    console.press("f").sees("Step 2 of 2").sees("Cause     node `read` failed: `.` is a folder");
    console.sees("fails on purpose; layout-fixed works").sees("r gives the task to another agent");
    console.press("[").sees("Step 1 of 2");
    console.press("r").sees("▌layout-fixed").press("\r").sees("Enter reassign");
    console.press("\r").sees("wants to write").press("a").sees("y approve").press("y").sees("t1 completed");
    console.sees("Answer · lead t6");
    assert!(!console.screen().contains("1 failed"), "{}", console.screen());
    assert!(project.read("flightdeck-report.md").unwrap().contains("1 file outside any subfolder, 5 bytes in all."));
}

#[test]
fn a_model_s_reasoning_is_kept_apart_from_its_answer() {
    let project = Project::with_model(WRITER, |_| "<think>Two and two.</think>Four.".into());
    assert_eq!(project.ok(&["run", "Add"]).stdout, "Four.\n");
    assert!(!project.ok(&["show"]).stdout.contains("Two and two"));
    project.ok(&["show", "--full"]).says("> Two and two.\n\nFour.");
}

#[test]
fn a_project_s_command_is_suggested_and_sent_as_a_follow_up() {
    let project = Project::new(WRITER);
    project.write(".claude/commands/review.md", "---\ndescription: Looks it over\n---\nReview $ARGUMENTS closely.");
    project.ok(&["run", &script([json!("one"), json!("two")])]);
    let mut console = open(&project);
    console.sees("t1 completed").press("m/rev").sees("Looks it over").press("\tthe plan\r").sees("✓ completed 2 steps");
    assert_eq!(project.model.last_asked_by("lead").messages("user")[1], "Review the plan closely.");
}

#[test]
fn a_console_command_runs_from_the_composer_and_is_not_sent_to_the_model() {
    let project = Project::new(WRITER);
    project.ok(&["run", &script([json!("| a | b |\n|---|---|\n| 1 | a long cell that no narrow screen can hold in one row, and that goes on to its last words |")])]);
    let mut console = open(&project);
    console
        .sees("t1 completed")
        .press("m")
        .sees("last words")
        .press("/cost")
        .sees("/usage")
        .press("\t\r")
        .sees("Usage in the last 7 days");
    assert_eq!(project.list("tasks").len(), 1);
}

#[test]
fn reassign_lists_the_workspace_tools_that_a_task_would_gain_with_no_engine_running() {
    let project = Project::new(
        "agents:\n  lead: { description: Reads., mcp_servers: [workspace], tools: [read_file] }\n  other: { description: Runs., mcp_servers: [workspace], tools: [shell] }\n",
    );
    project.ok(&["run", &script([json!("done")])]);
    let other = &project.ok(&["reassign", "t1", "--json"]).json()[0];
    assert_eq!((&other["gained"], &other["lost"]), (&json!(["workspace__shell"]), &json!(["workspace__read_file"])));
}
