//! Follows each page of `docs/guide` step by step in an empty folder, with a scripted model.
//!
//! A `console` block is run, and each line that it shows must start a line of the real output; `…` stands for any
//! text. Another block is saved, appended or applied as a diff if the sentence before it ends in a file's name and `:`.

use std::{path::Path, process::Command};

use regex::Regex;
use serde_json::{Value, json};

use super::*;
use crate::support::*;

const GUIDE_MODEL: &str = "{ provider: ollama, name: qwen3 }";

fn reply(asked: &Asked) -> Value {
    let read = |path: &str| call("workspace__read_file", json!({"path": path}));
    let write = |path: &str, content: &str| call("workspace__write_file", json!({"path": path, "content": content}));
    let has_coder = asked.messages("system").concat().contains("coder");
    match (asked.agent().as_str(), asked.turn()) {
        ("", _) => call("echo", json!({"text": "ready"})),
        ("lead", 0) => delegate(if has_coder { "coder" } else { "researcher" }, []),
        ("lead", 1) => delegate(if has_coder { "reviewer" } else { "writer" }, []),
        ("researcher", 0) => call("workspace__grep", json!({"pattern": "TODO", "glob": "*.rs"})),
        ("writer", 0) => write("todos.md", "- Greet the user.\n"),
        ("coder", 0) => {
            call("workspace__edit_file", json!({"path": "greet.sh", "old_string": "Helo", "new_string": "Hello"}))
        }
        ("coder", 1) => call("workspace__shell", json!({"command": "sh test.sh"})),
        ("reviewer", 0) => read("greet.sh"),
        ("reporter", 0) => read("notes/shop.md"),
        ("reporter", 1) => write("posted/morning-report.md", "# Done\n"),
        ("support", 0) if asked.tools().contains(&"task".into()) => delegate("librarian", []),
        ("support", 1) if asked.tools().contains(&"load_skill".into()) => {
            call("load_skill", json!({"name": "replies"}))
        }
        ("support", 2) if asked.tools().contains(&"workspace__write_file".into()) => {
            write("replies/refund.md", "Refunds take 14 days.\n")
        }
        ("librarian", 0) => call("workspace__list_dir", json!({})),
        ("librarian", 1) => read("refunds.md"),
        ("support" | "librarian", _) => "Refunds take 14 days.".into(),
        ("critic", _) => "APPROVED".into(),
        _ => "Done.".into(),
    }
}

struct Reader {
    project: Project,
    engine: Option<Running>,
}

impl Reader {
    fn edit_file(&self, file: &str, block: &Block) {
        let scripted = format!("{{ provider: openai-compatible, name: m, base_url: '{}' }}", self.project.model.url);
        let text = block.text.replace(GUIDE_MODEL, &scripted);
        let old = self.project.read(file).unwrap_or_default();
        let new = if block.language == "diff" {
            let without = |mark: char| -> String {
                text.lines().filter(|line| !line.starts_with(mark)).map(|line| format!("{}\n", &line[1..])).collect()
            };
            assert!(old.contains(&without('+')), "this diff does not fit {file}:\n{text}");
            old.replacen(&without('+'), &without('-'), 1)
        } else if block.introduction.contains("the end of") {
            old + &text
        } else {
            text
        };
        self.project.write(file, &new);
    }

    fn shell(&self, line: &str) -> Command {
        let model = format!("openai-compatible/scripted --base-url {}", self.project.model.url);
        let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut command = Command::new("sh");
        command.arg("-c").arg(format!("exec {}", line.replace("ollama/qwen3", &model)));
        command.current_dir(&self.project.dir).envs(self.project.variables()).stdin(std::process::Stdio::null());
        // A reader has to trust each cluster file.
        command.env("PATH", path).env_remove("FLIGHTDECK_TRUST");
        command
    }

    fn run(&mut self, line: &str, shown: &str) {
        if line == "flightdeck serve" {
            let mut engine = self.project.spawn_command(self.shell("flightdeck serve --listen 0"));
            engine.url();
            self.engine = Some(engine);
            return;
        }
        let run = || self.project.spawn_command(self.shell(line)).finish();
        // An engine works in the background, so a listing may have to be repeated.
        if self.engine.is_some() && ["flightdeck inbox", "flightdeck runs"].contains(&line) {
            wait_until(&format!("`{line}` to print:\n{shown}"), || missing_line(shown, &run()).is_none());
            return;
        }
        let ran = run();
        let code = if shown.contains("Parked") { 3 } else { i32::from(shown.contains("FAIL")) };
        let outcome = (ran.code, missing_line(shown, &ran));
        assert_eq!(outcome, (Some(code), None), "$ {line}\n{}{}", ran.stdout, ran.stderr);
    }
}

fn missing_line<'a>(shown: &'a str, ran: &Ran) -> Option<&'a str> {
    shown.lines().find(|line| {
        let pattern = Regex::new(&format!("(?m)^{}", regex::escape(line).replace('…', ".*"))).unwrap();
        !pattern.is_match(&ran.stdout) && !pattern.is_match(&ran.stderr)
    })
}

fn follow(page: &str) -> Project {
    let mut reader = Reader { project: Project::with_model(TEAM, reply), engine: None };
    std::fs::remove_file(reader.project.path("flightdeck.yaml")).unwrap();
    let file_name = Regex::new(r"`([^` ]+\.\w+)`:$").unwrap();
    for block in blocks_of(&root().join("docs/guide").join(page)) {
        if block.language == "console" {
            for step in format!("\n{}", block.text).split("\n$ ").skip(1) {
                let (line, shown) = step.split_once('\n').unwrap_or((step, ""));
                reader.run(line, shown);
            }
        } else if let Some(found) = file_name.captures(&block.introduction) {
            reader.edit_file(&found[1], &block);
        }
    }
    reader.project
}

#[test]
fn the_first_run_goes_as_it_says() {
    assert_eq!(follow("first-run.md").read("todos.md").unwrap(), "- Greet the user.\n");
}

#[test]
fn the_coding_team_goes_as_it_says() {
    assert!(follow("coding-team.md").read("greet.sh").unwrap().contains("Hello"));
}

#[test]
fn your_own_agents_go_as_it_says() {
    let project = follow("your-own-agents.md");
    assert!(project.read("replies/refund.md").is_some() && !project.model.asked_by("critic").is_empty());
}

#[test]
fn the_unattended_job_goes_as_it_says() {
    assert!(follow("unattended-job.md").read("posted/morning-report.md").is_some());
}

#[test]
fn repairing_a_failure_goes_as_it_says() {
    let asked = follow("repairing-a-failure.md").model.last_asked_by("librarian");
    assert!(asked.messages("user").concat().contains("Quote the exact sentence."));
}

#[test]
fn testing_a_change_goes_as_it_says() {
    assert!(follow("testing-a-change.md").read("flightdeck-tests/refund.jsonl").is_some());
}
