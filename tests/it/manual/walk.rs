//! `docs/getting-started.md`, followed step by step with a scripted model.

use serde_json::{Value, json};

use super::*;
use crate::support::*;

fn reply(asked: &Asked) -> Value {
    match (asked.agent().as_str(), asked.turn()) {
        ("", _) => call("echo", json!({"text": "ready"})),
        ("lead", 0) => delegate("researcher", []),
        ("lead", 1) => delegate("writer", []),
        ("researcher", 0) => call("workspace__grep", json!({"pattern": "TODO", "glob": "*.rs"})),
        ("writer", 0) => call("workspace__write_file", json!({"path": "todos.md", "content": "- Greet.\n"})),
        _ => "Done.".into(),
    }
}

#[test]
fn getting_started_goes_as_it_says() {
    let project = Project::with_model(TEAM, reply);
    std::fs::remove_file(project.path("flightdeck.yaml")).unwrap();
    project.write("main.rs", "// TODO: Greet.\n");
    let model = format!("openai-compatible/scripted --base-url {}", project.model.url);
    let mut is_written = Vec::new();
    for Block { language, text, .. } in blocks_of(&root().join("docs/getting-started.md")) {
        if language == "yaml" {
            project.write("flightdeck.yaml", &(project.read("flightdeck.yaml").unwrap() + &text));
        }
        for step in text.split("$ flightdeck ").skip(1) {
            let (command, output) = step.split_once('\n').unwrap();
            let words = shlex::split(&command.replace("ollama/qwen3", &model)).unwrap();
            let ran = project.exits(
                if output.contains("Parked") { 3 } else { 0 },
                &Vec::from_iter(words.iter().map(String::as_str)),
            );
            // The page shows only some lines, and `…` for what varies.
            for line in output.lines() {
                let pattern = regex::Regex::new(&format!("(?m)^{}", regex::escape(line).replace('…', ".*"))).unwrap();
                assert!(
                    pattern.is_match(&ran.stdout) || pattern.is_match(&ran.stderr),
                    "{line}\n{}{}",
                    ran.stdout,
                    ran.stderr
                );
            }
            is_written.push(project.read("todos.md").is_some());
        }
    }
    is_written.dedup();
    assert_eq!(is_written, [false, true, false, true], "approved, undone, and then allowed by the rule");
}
