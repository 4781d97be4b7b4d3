//! One long task, run by the real binary against two stand-ins.

use super::*;
use crate::support::Project;

/// Each provider with the one that it falls back to. Every protocol is on both sides.
pub const PAIRS: [(&str, &str); 7] = [
    ("anthropic", "deepseek"),
    ("openai", "gemini"),
    ("gemini", "anthropic"),
    ("ollama", "mistral"),
    ("deepseek", "openai"),
    ("mistral", "ollama"),
    ("moonshot", "anthropic"),
];

pub fn read(path: &str) -> (&'static str, Value) {
    ("workspace__read_file", json!({"path": path}))
}

pub fn write(path: &str) -> (&'static str, Value) {
    ("workspace__write_file", json!({"path": path, "content": "x"}))
}

/// An entry under `models`, for a stand-in at `url`.
pub fn entry(provider: &str, url: &str, more: &str) -> String {
    format!("{{ provider: {provider}, name: m, base_url: '{url}', images: true, context_window: 100000, {more} }}")
}

/// A project with two agents, two files to read, and the stand-ins' key in `MODEL_KEY`.
pub fn project(models: &str) -> Project {
    let mut project = Project::new(&format!(
        "models: {{ {models} }}
agents:
  first: {{ description: Starts the work., mcp_servers: [workspace], subagents: [second] }}
  second: {{ description: Ends the work., mcp_servers: [workspace] }}
"
    ));
    project.env.push(("MODEL_KEY".into(), KEY.into()));
    project.write("a.txt", "alpha");
    project.write("b.txt", "beta");
    project
}

/// Parallel calls, an image, a restart, steering, a compaction, a reassignment, and a fallback in mid-task.
pub fn long_task(provider: &'static str, fallback: &'static str) -> Vec<Exchange> {
    let stand_ins = StandIns::new([
        Step::Calls(vec![read("a.txt"), read("b.txt")]),
        Step::Calls(vec![read("tall.png"), read("missing.txt")]),
        Step::Calls(vec![write("one.txt")]),
        Step::Calls(vec![read("one.txt")]),
        Step::Error("prompt is too long"),
        Step::Calls(vec![read("b.txt"), read("a.txt")]),
        Step::Calls(vec![write("two.txt")]),
        Step::Calls(vec![read("tall.png")]),
        Step::Error("this request is declined"),
        Step::Calls(vec![read("a.txt"), read("one.txt")]),
        Step::Calls(vec![read("b.txt")]),
        Step::Answer("All done."),
    ]);
    let own = entry(provider, &stand_ins.serve(provider), "api_key_env: MODEL_KEY, fallbacks: [spare]");
    let spare = entry(fallback, &stand_ins.serve(fallback), "api_key_env: MODEL_KEY");
    let project = project(&format!("default: {own}, spare: {spare}"));
    image::GrayImage::new(64, 2400).save(project.path("tall.png")).unwrap();

    let run = |args: &[&str], code| {
        let ran = project.spawn(args).finish();
        assert_eq!((stand_ins.refusals(), ran.code), (Vec::new(), Some(code)), "{provider}: {}", ran.stderr);
        ran.stdout
    };
    run(&["run", "Read the files.", "--agent", "first"], 3);
    project.ok(&["steer", "t1", "Use metric units."]);
    project.ok(&["approve", project.await_inbox(1)[0]["id"].as_str().unwrap()]);
    run(&["resume"], 3);
    project.ok(&["reassign", "t1", "second"]);
    assert_eq!(run(&["resume"], 0), "All done.\n");

    let exchanges = stand_ins.exchanges();
    let sent = |number: usize, words: &str| exchanges[number].request.to_string().contains(words);
    assert!(sent(1, "alpha") && sent(1, "beta") && sent(2, "iVBOR") && sent(3, "Use metric units."), "{provider}");
    assert!(sent(6, "The files were read.") && sent(6, "Use metric units."), "{provider}");
    assert_eq!((exchanges.len(), exchanges[10].provider), (13, fallback));
    assert!(!sent(10, "\"signed"), "{fallback} was sent the reasoning of {provider}");
    if provider != "mistral" {
        // Reasoning goes back: in the next request, after the restart, and after the fallback has stood in.
        for (request, reply) in [(1, 0), (3, 0), (3, 2), (7, 6), (12, 8), (12, 11)] {
            let is_sent = sent(request, &format!("signed{reply}x")) || sent(request, &format!("signed{reply:05}x"));
            assert!(is_sent, "{provider}: request {request} lacks the reasoning of reply {reply}");
        }
    }
    exchanges
}
