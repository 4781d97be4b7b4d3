//! Tells an answer from what only looks like one: reasoning in the text, an empty reply, or a call written as text.

use serde_json::Value;

use super::{
    failure::{FailureClass, RequestFailure},
    reply::RawReply,
};

const THINK: &str = "<think>";
const THINK_END: &str = "</think>";
/// How the chat templates of open models start a call.
const CALL_STARTS: [&str; 13] = [
    "<tool_call>",
    "<tool_calls>",
    "<function=",
    "<function_calls>",
    "<invoke name=",
    "<minimax:tool_call>",
    "<seed:tool_call>",
    "[TOOL_CALLS]",
    "<|python_tag|>",
    "<|tool_call",
    "<|channel|>commentary to=",
    "<｜tool▁call",
    "<｜DSML｜",
];
const CALL_ENDS: [&str; 3] = ["</tool_call>", "</function>", "</function_calls>"];

/// Holds back a leading `<think>` element from text that arrives in pieces.
#[derive(Default)]
pub struct ThinkFilter {
    held: String,
    state: ThinkState,
}

#[derive(Default, PartialEq)]
enum ThinkState {
    #[default]
    Undecided,
    Thinking,
    /// The element has ended, and only white space has come since.
    Ended,
    Answering,
}

impl ThinkFilter {
    pub fn push(&mut self, piece: &str, mut show: impl FnMut(&str)) {
        if self.state == ThinkState::Answering {
            return show(piece);
        }
        self.held.push_str(piece);
        if self.state == ThinkState::Undecided {
            let start = self.held.trim_start();
            if start.starts_with(THINK) {
                self.state = ThinkState::Thinking;
            } else if !THINK.starts_with(start) {
                self.state = ThinkState::Answering;
            }
        }
        if self.state == ThinkState::Thinking {
            let end = self.held.find(THINK_END).map(|at| at + THINK_END.len());
            // The last bytes are kept, since they may be the first half of the closing tag.
            let passed = self.held.floor_char_boundary(self.held.len().saturating_sub(THINK_END.len()));
            self.held.drain(..end.unwrap_or(passed));
            if end.is_some() {
                self.state = ThinkState::Ended;
            }
        }
        if self.state == ThinkState::Ended {
            self.held = self.held.trim_start().to_owned();
            if !self.held.is_empty() {
                self.state = ThinkState::Answering;
            }
        }
        if self.state == ThinkState::Answering {
            show(&std::mem::take(&mut self.held));
        }
    }
}

/// Moves a leading `<think>` element out of the text. One that is never closed takes all of it.
pub fn separate_reasoning(answer: &mut RawReply) {
    let text = &mut answer.reply.text;
    if text.trim_start().starts_with(THINK) {
        let rest = text.split_once(THINK_END).map_or(0, |(_, rest)| rest.trim_start().len());
        answer.stored.inline_reasoning = text.drain(..text.len() - rest).collect();
    }
}

/// Fails if a task could neither go on from the reply nor end with it. `tools` are the names of those on offer.
pub fn check(answer: &RawReply, tools: &[String]) -> Result<(), RequestFailure> {
    let reply = &answer.reply;
    if !reply.calls.is_empty() || reply.cut_off {
        Ok(())
    } else if !answer.refusal.is_empty() {
        Err(RequestFailure::new(FailureClass::NoAnswer, format!("it refused: {}", answer.refusal)))
    } else if reply.text.trim().is_empty() {
        let cause = if answer.bytes > reply.text.len() || !answer.stored.inline_reasoning.is_empty() {
            "its reply had only reasoning, and no answer or call"
        } else {
            "its reply was empty"
        };
        Err(RequestFailure::new(FailureClass::NoAnswer, cause))
    } else if !tools.is_empty() && (has_call_markup(&reply.text, tools) || is_call_in_json(&reply.text, tools)) {
        Err(RequestFailure::new(FailureClass::CallAsText, "it wrote a tool call as text"))
    } else {
        Ok(())
    }
}

/// An answer may well explain such markup, so what is in a code block or in mid-sentence does not count.
fn has_call_markup(text: &str, tools: &[String]) -> bool {
    let (mut in_code, mut after_tag) = (false, false);
    for line in text.lines().map(str::trim) {
        if line.starts_with("```") || line.starts_with("~~~") {
            in_code = !in_code;
        } else if !in_code && CALL_STARTS.iter().any(|start| line.starts_with(start)) {
            return true;
        } else if !in_code && after_tag && serde_json::from_str(line).is_ok_and(|call| names_a_tool(&call, tools)) {
            // A weak model makes up a tag of its own.
            return true;
        }
        after_tag = line.starts_with('<') && line.ends_with('>');
    }
    let ends_like_a_call = CALL_ENDS.iter().any(|end| text.trim_end().ends_with(end));
    ends_like_a_call && CALL_STARTS.iter().any(|start| text.contains(start))
}

/// Whether the whole text is `{"name": TOOL, "arguments": …}` for a tool on offer, or a list that starts with that.
fn is_call_in_json(text: &str, tools: &[String]) -> bool {
    let Ok(value) = serde_json::from_str::<Value>(text) else { return false };
    let call = value.get(0).unwrap_or(&value);
    let is_offered = names_a_tool(call, tools);
    let Some(call) = call.as_object() else { return false };
    let has_only_call_fields =
        call.keys().all(|key| ["name", "arguments", "parameters", "type", "id"].contains(&key.as_str()));
    is_offered && has_only_call_fields && (call.contains_key("arguments") || call.contains_key("parameters"))
}

fn names_a_tool(call: &Value, tools: &[String]) -> bool {
    tools.iter().any(|tool| call["name"] == *tool)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_that_is_shown_is_the_text_that_is_kept_however_it_is_cut() {
        let cases = [
            ("\n<think>é é é é é é</think>\n\nYes <think>", "Yes <think>"),
            ("<think>never closed", ""),
            (" <thinker> stays", " <thinker> stays"),
            ("Use <think>x</think>.", "Use <think>x</think>."),
        ];
        for (text, expected) in cases {
            for size in 1..text.len() {
                let (mut filter, mut shown) = (ThinkFilter::default(), String::new());
                for piece in Vec::from_iter(text.chars()).chunks(size) {
                    filter.push(&String::from_iter(piece), |piece| shown.push_str(piece));
                }
                assert_eq!(shown, expected);
            }
            let mut answer = RawReply::default();
            answer.reply.text = text.into();
            separate_reasoning(&mut answer);
            assert_eq!((&*answer.reply.text, answer.stored.inline_reasoning + expected), (expected, text.into()));
        }
    }
}
