//! The part of a playback that follows a recorded task step by step: its model's replies, and the messages it was sent.

use std::{
    collections::{HashMap, HashSet},
    sync::LazyLock,
};

use regex::Regex;
use serde_json::Value;
use similar::TextDiff;

use super::{CallKey, Playback};
use crate::{
    protocol::{
        driver::{AgentCall, CallOrigin, DriverReport},
        *,
    },
    state::{Call, PendingMessage, Step, Task},
};

const MAX_DIFFERENCE_BYTES: usize = 4000;

/// What differs between two equal runs: the ids of tasks, calls and artifacts, and today's date.
static VARYING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\b(?:[tca]\d+|\d{4}-\d\d-\d\d)\b").expect("the pattern is valid"));

impl Playback {
    pub fn recorded_task(&self, task: TaskId) -> Option<&Task> {
        Some(&self.recording.state().tasks[locked(&self.progress).tasks.get(&task)?])
    }

    /// Finds the recorded task that `task` stands for: one of the same agent, if possible with the same description.
    pub fn find_task(&self, task: TaskId, agent: &str, description: &str) -> Option<&Task> {
        if let Some(known) = self.recorded_task(task) {
            return Some(known);
        }
        let mut progress = locked(&self.progress);
        let taken: HashSet<TaskId> = progress.tasks.values().copied().collect();
        let free = || self.recording.tasks().filter(|other| *other.agent == *agent && !taken.contains(&other.id));
        let text = |other: &Task| self.recording.text(&other.description).unwrap_or_default();
        let found = free()
            .find(|other| text(other) == description)
            .or_else(|| free().find(|other| without_ids(&text(other)) == without_ids(description)))
            .or_else(|| free().next())?;
        progress.tasks.insert(task, found.id);
        Some(found)
    }

    /// The error shows how the system prompt, the tools or the run's own prompt differ from the recorded ones.
    /// People write these, so a date or a word that looks like an id counts too.
    pub fn check_prompt(&self, recorded: &Task, description: &str, prompt: &str, tools: &Value) -> Result<(), String> {
        let Some(snapshot) = &recorded.prompt else { return Err("the recorded task had no model".into()) };
        let text = |payload| self.recording.text(payload).map_err(|error| error.to_string());
        let old_prompt = text(&snapshot.prompt)?;
        let (old, new) = (split_environment(&old_prompt).0, split_environment(prompt).0);
        if old != new {
            return Err(format!("its prompt has changed:\n{}", difference(old, new)));
        }
        let old_tools = self.recording.json(&snapshot.tools).map_err(|error| error.to_string())?;
        if old_tools != *tools {
            let diff = difference(&format!("{old_tools:#}"), &format!("{tools:#}"));
            return Err(format!("its tools have changed:\n{diff}"));
        }
        let old_description = text(&recorded.description)?;
        if recorded.id == self.recording.root().id && old_description != description {
            return Err(format!("its request has changed:\n{}", difference(&old_description, description)));
        }
        Ok(())
    }

    /// The recorded reply to a step whose request has these new turns, or all of its turns if `is_whole`.
    pub fn reply(&self, recorded: &Task, step: u32, turns: &[Turn], is_whole: bool) -> Result<Reply, String> {
        let state = self.recording.state();
        let reply = recorded.step(step).map(|step| self.recording.reply(step)).transpose();
        let Some(mut reply) = reply.map_err(|error| error.to_string())?.flatten() else {
            return Err("the recording has no reply for this step".into());
        };
        let old = if is_whole { state.transcript(recorded, step) } else { state.turns_added_at(recorded, step) };
        let old: EngineResult<Vec<String>> =
            old.iter().filter_map(input_text).map(|text| self.recording.text(text)).collect();
        let now: Vec<&str> = turns.iter().filter_map(input_text).map(|text| &**text).collect();
        let ids = &mut locked(&self.progress).ids;
        compare(&old.map_err(|error| error.to_string())?.join("\n"), &now.join("\n"), ids)
            .map_err(|diff| format!("its request has changed:\n{diff}"))?;

        // Only built-in tools take our ids as arguments.
        for call in reply.calls.iter_mut().filter(|call| !call.tool.contains("__")) {
            let Ok(Value::Object(mut fields)) = serde_json::from_str(&call.arguments) else { continue };
            for value in fields.values_mut() {
                if let Some(id) = value.as_str().and_then(|old| ids.get(old)) {
                    *value = id.as_str().into();
                }
            }
            call.arguments = Value::Object(fields).to_string();
        }
        Ok(reply)
    }

    /// Turns a step back into what its driver reported, which for an external agent is one report for each call.
    /// `reply` is what [`Self::reply`] gave for this step.
    pub fn reports_of(&self, task: TaskId, recorded: &Task, step: u32, mut reply: Reply) -> Vec<DriverReport> {
        if !recorded.driver.capabilities().has_own_model || reply.calls.is_empty() {
            return vec![DriverReport::Replied(reply)];
        }
        let originals = recorded.step(step).into_iter().flat_map(|step| self.recording.state().get_calls(&step.calls));
        let mut reports = Vec::new();
        for (call, original) in std::mem::take(&mut reply.calls).into_iter().zip(originals) {
            let origin = match original.external {
                None => CallOrigin::Gateway,
                Some(ExternalCall::Gated) => CallOrigin::Permission,
                Some(ExternalCall::Observed) => {
                    let key = CallKey::new(&original.tool, serde_json::from_str(&call.arguments).unwrap_or_default());
                    let output = self.recorded_result(task, &key).unwrap_or_default();
                    CallOrigin::Observed { text: output.text, failed: output.failed, took: Default::default() }
                }
            };
            reports.push(DriverReport::Called(Box::new(AgentCall { reply: std::mem::take(&mut reply), call, origin })));
        }
        reports
    }

    /// The summary of its history that the task's model wrote just before this step, if it wrote one.
    pub fn summary_before(&self, recorded: &Task, step: u32) -> Option<String> {
        let compaction_at = |number| recorded.step(number)?.compaction.as_ref();
        let (now, before) = (compaction_at(step)?, compaction_at(step - 1));
        if before.is_some_and(|before| before.summary == now.summary) {
            return None;
        }
        Some(self.recording.text(now.summary.as_ref()?).ok()?.strip_prefix(SUMMARY_HEADING)?.into())
    }

    /// The operator's messages that are due before step `next`. Each is returned once.
    ///
    /// A live model may take more steps or fewer. So a message that followed an answer waits for an answer, and none
    /// waits longer than that.
    pub fn take_messages(&self, task: TaskId, next: u32, has_answered: bool, is_offline: bool) -> Vec<String> {
        let Some(recorded) = self.recorded_task(task) else { return Vec::new() };
        let mut progress = locked(&self.progress);
        let first_unsent = progress.first_unsent_messages.entry(task).or_insert(1);
        while let Some(step) = recorded.step(*first_unsent) {
            let number = *first_unsent;
            if !step.messages.iter().any(is_from_person) || (is_offline && number < next) {
                *first_unsent += 1;
                continue;
            }
            let before = recorded.step(number - 1);
            let is_due = if is_offline {
                number == next && before.is_none_or(|before| self.refused_apply(before).is_none())
            } else {
                has_answered || (number <= next && !before.is_some_and(Step::is_answer))
            };
            if !is_due {
                break;
            }
            *first_unsent += 1;
            let messages = step.messages.iter().filter(|message| is_from_person(message));
            return messages.filter_map(|message| self.recording.text(&message.text).ok()).collect();
        }
        Vec::new()
    }

    /// The call of `apply_changes` that ended this step in the recording.
    pub fn recorded_apply(&self, task: TaskId, step: u32) -> Option<&Call> {
        self.last_apply(self.recorded_task(task)?.step(step)?)
    }

    /// The messages with which the changes of this step went back to their agent.
    pub fn messages_after_apply(&self, task: TaskId, step: u32) -> Vec<(Participant, String)> {
        let Some(recorded) = self.recorded_task(task) else { return Vec::new() };
        let refusal = recorded.step(step).and_then(|step| self.refused_apply(step)?.output.as_ref());
        let (Some(refusal), Some(next)) = (refusal, recorded.step(step + 1)) else { return Vec::new() };
        let mut messages = Vec::new();
        for message in next.messages.iter().filter(|message| is_from_person(message) || message.text == refusal.text) {
            let from = if is_from_person(message) { Participant::Operator } else { Participant::Engine };
            messages.push((from, self.recording.text(&message.text).unwrap_or_default()));
        }
        messages
    }

    fn last_apply(&self, step: &Step) -> Option<&Call> {
        let last = &self.recording.state().calls[step.calls.last()?];
        (step.reviewed && last.applies_changes()).then_some(last)
    }

    fn refused_apply(&self, step: &Step) -> Option<&Call> {
        self.last_apply(step).filter(|call| !call.succeeded())
    }
}

fn is_from_person(message: &PendingMessage) -> bool {
    matches!(message.from, Participant::Operator | Participant::Caller(_))
}

/// The text of a turn that is not the model's own.
fn input_text<T>(turn: &Turn<T>) -> Option<&T> {
    match turn {
        Turn::User(text) | Turn::Result { text, .. } => Some(text),
        Turn::Assistant { .. } => None,
    }
}

fn without_ids(text: &str) -> String {
    VARYING.replace_all(text, "#").into_owned()
}

/// Adds to `ids` what each id of the recorded text has become. The error shows how the texts differ.
fn compare(recorded: &str, now: &str, ids: &mut HashMap<String, String>) -> Result<(), String> {
    if recorded == now {
        return Ok(());
    }
    if without_ids(recorded) != without_ids(now) {
        return Err(difference(recorded, now));
    }
    for (old, new) in VARYING.find_iter(recorded).zip(VARYING.find_iter(now)) {
        if old.as_str() != new.as_str() {
            ids.insert(old.as_str().into(), new.as_str().into());
        }
    }
    Ok(())
}

/// The lines that differ, as a short unified diff.
fn difference(recorded: &str, now: &str) -> String {
    let (recorded, now) = (format!("{recorded}\n"), format!("{now}\n"));
    let diff =
        TextDiff::from_lines(&recorded, &now).unified_diff().context_radius(1).header("recorded", "now").to_string();
    truncate(diff.trim_end(), MAX_DIFFERENCE_BYTES).into()
}
