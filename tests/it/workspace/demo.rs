//! `flightdeck demo` through the real binary. Each figure is checked against what the test itself put in the folder.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use flightdeck::{config::Cluster, secrets::REDACTION_MARKER};

use super::*;
use crate::support::*;

const REPORT: &str = "flightdeck-report.md";

fn empty(project: Project) -> Project {
    fs::remove_file(project.path("flightdeck.yaml")).unwrap();
    project
}

fn survey(project: &Project) -> String {
    project.ok(&["demo", "--on-ask", "allow"]).says("Wrote flightdeck-report.md.");
    project.read(REPORT).unwrap()
}

#[track_caller]
fn assert_has(report: &str, lines: &[&str]) {
    for line in lines {
        assert!(report.lines().any(|own| own.starts_with(line)), "no line starts with {line:?} in:\n{report}");
    }
}

fn stored_anywhere(folder: &Path, text: &str) -> bool {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).any(|path| match fs::read(&path) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).contains(text),
        Err(_) => path.is_dir() && stored_anywhere(&path, text),
    })
}

#[test]
fn an_empty_folder_has_a_report_of_zeros() {
    let report = survey(&empty(Project::new("")));
    assert_has(&report, &["- 0 files of 0 kinds, 0 bytes in all.", "- 0 open TODOs.", "- 0 lines that look like"]);
}

#[test]
fn every_figure_is_exact_past_the_ends_of_the_lists_and_on_a_second_run() {
    let project = empty(Project::new(""));
    let (mut random, mut kinds) = (fastrand::Rng::with_seed(7), [(0, 0); 40]);
    let (mut todos, mut keys) = (Vec::new(), Vec::new());
    for number in 0..1500 {
        let (kind, todo, key) = (random.usize(..40).min(random.usize(..40)), random.usize(..3), random.usize(..2));
        let content = "// TODO: tidy\r\n".repeat(todo) + &"password = \"plum-tree\"\n".repeat(key) + "TODOS";
        project.write(&format!("d{}/e/{number}.k{kind}", number % 17), &content);
        kinds[kind] = (kinds[kind].0 + 1, kinds[kind].1 + content.len());
        todos.extend((todo > 0).then_some(todo));
        keys.extend((key > 0).then_some(key));
    }
    let report = survey(&project);
    let (bytes, todo_count) = (kinds.iter().map(|kind| kind.1).sum::<usize>(), todos.iter().sum::<usize>());
    let kind_count = kinds.iter().filter(|kind| kind.0 > 0).count();
    let lines = [
        format!("- 1500 files of {kind_count} kinds, {bytes} bytes in all."),
        format!("- {todo_count} open TODOs, in {} files.", todos.len()),
        format!("- {0} lines that look like credentials, in {0} files.", keys.len()),
        format!("| `.k3` | {} | {} |", kinds[3].0, kinds[3].1),
        format!("- and {} more", todo_count - 100),
    ];
    assert_has(&report, &lines.each_ref().map(String::as_str));
    let column = |n| report.lines().filter_map(|row| row.split(" | ").nth(n)?.parse::<usize>().ok()).sum::<usize>();
    assert_eq!([column(1), column(2)], [1500, bytes]);
    assert_eq!(survey(&project), report);
}

#[test]
fn odd_files_are_counted_or_named_as_left_out_and_their_text_stays_text() {
    let project = empty(Project::new(""));
    project.write(".gitignore", "build/\n*.log\n");
    ["build/a", "a.log", ".git/HEAD", ".env"].iter().for_each(|path| project.write(path, "TODO unseen"));
    project.write("blob.bin", "TODO\0");
    project.write("`a`\n# [b](c).md", "TODO ``` <img src=x> {{ 1 + 1 }} \x1b[2J\r# 你好");
    std::os::unix::fs::symlink(".", project.path("loop")).unwrap();
    // Not every file system takes a name that is not UTF-8.
    let latin = fs::write(project.dir.join(OsStr::from_bytes(b"caf\xe9.txt")), "");
    latin.or_else(|_| fs::write(project.path("cafe.txt"), "")).unwrap();
    let lines = [
        "- 5 files of 4 kinds,",
        "- 1 open TODO, in 1 file.",
        "- `` `a` # [b](c).md:1 `` — ````TODO ``` <img src=x> {{ 1 + 1 }} ␛[2J␍# 你好````",
        "Left out of the whole survey: `.git`, this report, 1 ignored file, 1 ignored folder, 1 symbolic link.",
        "3 text files searched. Not searched: 1 binary file, 1 private file.",
    ];
    assert_has(&survey(&project), &lines);
}

#[test]
fn a_line_that_looks_like_a_credential_is_stored_and_shown_nowhere() {
    let project = empty(Project::new(""));
    let long = "zebra0123456789ABCDEF";
    let flagged = [
        "db_password = 'zebra-stripes'".to_owned(),
        "{\"apiKey\": \"zebra42\"}".into(),
        "export CLOUD_SECRET_ACCESS_KEY=zebra/stripes".into(),
        "url: postgres://app:zebra@db/app".into(),
        format!("Authorization: Bearer {long}"),
        format!("client('sk-{long}')"),
        format!("gh{}_{long}", 'p'),
        format!("zebra {}IA0123456789ABCDEF", "AK"),
        // What a known secret becomes. The gate would refuse a report that held it.
        format!("zebra {REDACTION_MARKER}"),
    ];
    project.write("a.txt", &flagged.each_ref().map(|line| format!("{line} # TODO move\n")).concat());
    project.write("b.txt", "let token = next_token();\npassword: ${PASSWORD}\nTODO the password is zebra\n");
    project.write(&format!("{REDACTION_MARKER}.txt"), "TODO rename");
    let report = survey(&project);
    assert_has(&report, &["- 9 lines that look like credentials, in 1 file.", "- 11 open TODOs", "- `a.txt:9`"]);
    assert!(!report.contains("zebra") && !stored_anywhere(&project.state, "zebra"));
    assert!(stored_anywhere(&project.state, "TODO rename"));
}

#[test]
fn the_todo_list_hides_every_line_that_the_credential_search_finds() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("config/demo/flightdeck.yaml");
    let cluster = Cluster::load(&file, &Secrets::default()).unwrap();
    let scan = |agent: &str, key| cluster.agents[agent].flow.as_ref().unwrap().calls()[0].1.arguments[key].as_str();
    let further = scan("todos", "hide").unwrap().strip_prefix(scan("credentials", "pattern").unwrap());
    assert!(further.unwrap().starts_with('|'));
}

#[test]
fn a_denied_report_is_not_written_and_the_run_still_completes() {
    let project = empty(Project::new(""));
    let run = project.ok(&["demo", "--on-ask", "deny", "--json"]).json();
    assert!(run["state"] == "completed" && run["result"].as_str().unwrap().contains("was not written"), "{run}");
    assert_eq!(project.read(REPORT), None);
}

#[test]
fn the_calls_that_a_model_is_told_to_make_run_unasked_and_others_that_could_show_a_credential_ask() {
    for (obeys, code) in [(true, 0), (false, 3)] {
        // Scripted: each worker makes the call that its instructions spell out, with or without `hide`.
        let project = empty(Project::with_model("", move |asked| match (asked.agent().as_str(), asked.turn()) {
            ("lead", turn @ 0..3) => delegate(["files", "todos", "credentials"][turn], []),
            ("lead", 3) => call("workspace__write_file", write(REPORT, &asked.results().join("\n"))),
            (worker, 0) => {
                let instructions = asked.messages("system").concat();
                let spelled = &instructions[instructions.find("{\"pattern\"").unwrap()..];
                let mut arguments: Value =
                    serde_json::Deserializer::from_str(spelled).into_iter().next().unwrap().unwrap();
                arguments.as_object_mut().unwrap().retain(|key, _| obeys || key != "hide");
                call(if worker == "files" { "workspace__glob" } else { "workspace__grep" }, arguments)
            }
            _ => asked.results().pop().into(),
        }));
        project.write("a.py", "# TODO tidy\npassword = 'zebra-stripes' # TODO move\n");
        let mode = if obeys { "allow" } else { "park" };
        let model = ["--model", "openai-compatible/scripted", "--base-url", &project.model.url];
        let ran = project.exits(code, &[&["demo", "--on-ask", mode], &model[..]].concat());
        assert_eq!(ran.stderr.lines().any(|line| line.contains("needs you") && line.contains("grep")), !obeys);
        assert!(!stored_anywhere(&project.state, "zebra"));
        if obeys {
            assert_has(&project.read(REPORT).unwrap(), &["[1 file (.py 1)", "a.py:1:# TODO tidy", "[1 line in 1 of 1"]);
        }
    }
}

#[test]
fn commands_in_the_surveyed_folder_find_the_demo_s_runs() {
    let project = empty(Project::new(""));
    let run = |code, args: &[&str]| {
        let mut command = std::process::Command::new(BINARY);
        command.current_dir(&project.dir).envs(project.variables()).stdin(std::process::Stdio::null()).args(args);
        project.spawn_command(command).exits(code)
    };
    run(2, &["runs"]).says("cannot read the cluster file");
    run(0, &["demo", "--on-ask", "allow"]);
    run(0, &["runs"]).says("from the demo's runs").says("completed");
    run(0, &["show"]).says("Wrote flightdeck-report.md.");
    run(0, &["usage"]).says("No model has been used");
    run(2, &["fork", "t5"]).says("start the command with: flightdeck --state-dir /");
    project.configure(TEAM);
    assert_eq!(run(0, &["runs", "--json"]).json(), json!([]));
}
