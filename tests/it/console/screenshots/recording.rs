//! The README's recording: a coding team with a scripted model, whose tools and tests really run.

use std::path::Path;

use serde_json::{Value, json};

use super::{Camera, THEMES, svg};
use crate::support::*;

const CLUSTER: &str = "
name: shop
agent_defaults: { mcp_servers: [workspace] }
agents:
  lead: { description: Splits the work., subagents: [coder, reviewer], isolation: copy, check: sh test.sh }
  coder: { description: Makes one change., isolation: copy }
  reviewer: { description: Reads the changes. }
";
const SHIPPING: &str =
    "# Prints the shipping fee for an order's total.\nif [ \"$1\" -gt 50 ]; then\n  echo 0\nelse\n  echo 5\nfi\n";
const ANSWER: &str = "Orders of exactly **$50** now ship free.\n\n- `shipping.sh` compared with `-gt`, and now uses `-ge`.\n\
    - `test.sh` has a new case for $50, and it passes.";

/// The keys to press, the text that then appears, and the caption.
const SCENES: [(&str, &str, &str); 5] = [
    ("\r", "press a to review", "A team has fixed a bug in private copies. Your files have not changed yet."),
    ("a", "apply all", "Press a. The whole run needs one approval."),
    ("\r", "next hunk", "Review it hunk by hunk. Your tests have already passed."),
    ("y", "t1 completed", "Press y to apply it. You can still undo it later."),
    ("\r", "Conversation", "Open any task as a conversation, and reply to it."),
];

fn reply(asked: &Asked) -> Value {
    let task = |agent: &str, text: &str| call("task", json!({"agent": agent, "description": text}));
    let edit = |path: &str, old: &str, new: &str| {
        call("workspace__edit_file", json!({"path": path, "old_string": old, "new_string": new}))
    };
    match (asked.agent().as_str(), asked.turn()) {
        ("lead", 0) => json!([task("coder", "Fix the limit in shipping.sh"), task("coder", "Add a test for $50")]),
        ("lead", 1) => task("reviewer", "Check both changes"),
        ("lead", _) => ANSWER.into(),
        ("coder", 0) if asked.messages("user")[0].contains("Fix") => edit("shipping.sh", "-gt", "-ge"),
        ("coder", 0) => edit("test.sh", "= 5\n", "= 5\ntest \"$(sh shipping.sh 50)\" = 0\n"),
        ("coder", _) => "The edit is made.".into(),
        (_, 0) => call("workspace__shell", json!({"command": "sh test.sh"})),
        _ => "Both changes are right, and the tests pass.".into(),
    }
}

#[test]
#[ignore = "writes pictures; run by assets/screenshots/make"]
fn of_a_coding_team() {
    let mut project = Project::with_model(CLUSTER, reply);
    project.write("shipping.sh", SHIPPING);
    project.write("test.sh", "set -e\ntest \"$(sh shipping.sh 20)\" = 5\n");
    let mut camera = Camera::open(&mut project, &[], THEMES[0]);
    camera.console.resize((110, 26));
    camera.expose();
    camera.console.press("n").sees("New task").press("Orders of exactly $50 should ship free").sees("ship free");
    let mut frames = Vec::new();
    for (keys, sign, caption) in SCENES {
        camera.expose();
        camera.console.press(keys).sees(sign);
        // The inbox ignores a key that comes within half a second of typing.
        camera.expose();
        camera.expose();
        frames.push((camera.console.parser.screen().clone(), caption));
    }
    let recording = svg::animate(&frames, &svg::DARK);
    std::fs::write(Path::new(&std::env::var("SCREENSHOT_DIR").unwrap()).join("recording.svg"), recording).unwrap();
}
