//! Puts a task's history into words for an external agent, which takes only messages.

use std::collections::HashMap;

use crate::protocol::{Turn, summary_line, truncate};

/// Of the results before the last step's, and of all arguments.
const DETAIL_BYTES: usize = 300;
/// Older calls and replies are left out past this. Messages never are.
const MAX_HISTORY_BYTES: usize = 96 << 10;
const GO_ON: &str = "Go on with the task from here. Your files are as these steps left them.";

/// The first prompt of a new session. `turns` is the whole conversation, and starts with the task.
pub fn for_new_session(instructions: &str, turns: &[Turn]) -> Vec<String> {
    let Some((Turn::User(task), history)) = turns.split_first() else { return vec![instructions.into()] };
    let mut blocks = vec![task.to_string(), format!("\n\n# Your role\n{instructions}")];
    if !history.is_empty() {
        blocks.push(format!("\n\n{}", describe("# Work on this task so far", history)));
    }
    blocks
}

/// For a session that remembers all but perhaps its last step.
pub fn for_loaded_session(turns: &[Turn]) -> Vec<String> {
    for_next_turn(&turns[last_reply(turns).unwrap_or(1).min(turns.len())..])
}

/// For the turns that have been added since the agent's last step.
pub fn for_next_turn(turns: &[Turn]) -> Vec<String> {
    let mut messages = Vec::new();
    for turn in turns {
        match turn {
            Turn::User(text) => messages.push(&**text),
            Turn::Assistant { .. } => {}
            Turn::Result { .. } => return vec![describe("Your turn was interrupted. Its last step:", turns)],
        }
    }
    vec![if messages.is_empty() { GO_ON.into() } else { messages.join("\n\n") }]
}

fn last_reply(turns: &[Turn]) -> Option<usize> {
    turns.iter().rposition(|turn| matches!(turn, Turn::Assistant { .. }))
}

fn describe(heading: &str, turns: &[Turn]) -> String {
    let (last_step, mut arguments) = (last_reply(turns).unwrap_or(0), HashMap::new());
    let mut lines = Vec::new();
    for (index, turn) in turns.iter().enumerate() {
        match turn {
            Turn::User(text) => lines.push((true, format!("A message for you: {text}"))),
            Turn::Assistant { text, calls, .. } => {
                arguments = calls.iter().map(|call| (&call.wire_id, &*call.arguments)).collect();
                if !text.trim().is_empty() {
                    lines.push((false, format!("Said: {}", truncate(text, MAX_HISTORY_BYTES / 4))));
                }
            }
            Turn::Result { wire_id, tool, text, failed, .. } => {
                let arguments = summary_line(arguments.get(wire_id).unwrap_or(&""), DETAIL_BYTES);
                let result = if index > last_step { text.to_string() } else { summary_line(text, DETAIL_BYTES) };
                let outcome = if *failed { "failed" } else { "result" };
                lines.push((false, format!("Called {tool} {arguments}; {outcome}: {result}")));
            }
        }
    }
    let (mut kept, mut bytes) = (Vec::new(), 0);
    for (is_message, line) in lines.into_iter().rev() {
        bytes += line.len();
        if is_message || bytes <= MAX_HISTORY_BYTES {
            kept.push(line);
        }
    }
    if bytes > MAX_HISTORY_BYTES {
        kept.push("(Earlier steps are left out.)".into());
    }
    kept.reverse();
    format!("{heading}\n{}\n\n{GO_ON}", kept.join("\n"))
}
