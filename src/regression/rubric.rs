//! Has a model judge a run against criteria that are written in words.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::expect::FinishedRun;
use crate::{
    config::{Cluster, suggest},
    model::{Conversation, Models},
    protocol::{Turn, summary_line},
    recording::CallKey,
    secrets::Secrets,
};

const PROMPT: &str = include_str!("../../assets/prompts/rubric.md");
const MAX_CALLS_SHOWN: usize = 200;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rubric {
    /// An entry of `models`.
    model: String,
    criteria: String,
}

/// A model's opinion, and not a measurement.
#[derive(Clone, Serialize)]
pub struct Verdict {
    pub model: String,
    pub passed: bool,
    pub reason: String,
}

/// It keeps the cluster's own models, so that both sides of a comparison have the same judge.
pub struct Judge {
    models: Models,
    names: Vec<String>,
    secrets: Secrets,
}

impl Judge {
    pub fn new(cluster: &Cluster, secrets: &Secrets) -> Self {
        let models = Models::new(&cluster.models, secrets.clone());
        Self { models, names: cluster.models.keys().cloned().collect(), secrets: secrets.clone() }
    }

    pub(super) fn check_model(&self, Rubric { model, .. }: &Rubric) -> Result<(), String> {
        if self.names.contains(model) {
            return Ok(());
        }
        Err(format!(
            "its rubric names the model `{model}`, which is not under `models`; {}",
            suggest(model, &self.names)
        ))
    }

    pub(super) async fn judge(&self, rubric: &Rubric, task: &str, run: &FinishedRun<'_>) -> Result<Verdict, String> {
        let shown = run.calls.iter().take(MAX_CALLS_SHOWN);
        let mut calls: Vec<String> = shown
            .map(|(call, arguments)| format!("{}: {}", call.state(), CallKey::new(&call.tool, arguments.clone())))
            .collect();
        if run.calls.len() > calls.len() {
            calls.push(format!("and {} more", run.calls.len() - calls.len()));
        }
        let criteria = self.secrets.redact(&rubric.criteria);
        let request = json!({"criteria": criteria, "task": task, "calls": calls, "result": run.result});
        let prefix = self.models.prepare(None, &rubric.model, PROMPT, &[]).map_err(|error| error.message)?;
        let mut conversation = Conversation::new(prefix);
        conversation.push(Turn::User(format!("{request:#}").into()));
        let reply = conversation.ask(&mut |_| {}).await.map_err(|error| self.secrets.redact_owned(error.message))?;
        let text = self.secrets.redact(&reply.text);
        let unclear = || format!("{} began with neither PASS nor FAIL: {}", rubric.model, summary_line(&text, 200));
        let (passed, reason) = parse_verdict(&text).ok_or_else(unclear)?;
        Ok(Verdict { model: rubric.model.clone(), passed, reason: summary_line(reason, 500) })
    }
}

/// Whether the reply begins with PASS or with FAIL, and the rest of it.
fn parse_verdict(reply: &str) -> Option<(bool, &str)> {
    let is_separator = |character: char| !character.is_alphanumeric();
    let reply = reply.trim_start_matches(is_separator);
    let (word, rest) = reply.split_once(is_separator).unwrap_or((reply, ""));
    let reason = rest.trim_start_matches(|character: char| character.is_whitespace() || "*:.-".contains(character));
    match word.to_uppercase().as_str() {
        "PASS" => Some((true, reason)),
        "FAIL" => Some((false, reason)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_word_decides() {
        assert_eq!(parse_verdict("**PASS**\nIt names both."), Some((true, "It names both.")));
        assert_eq!(parse_verdict("fail: it would pass with a date"), Some((false, "it would pass with a date")));
        assert_eq!([parse_verdict("It does not PASS"), parse_verdict("Passable"), parse_verdict("")], [None; 3]);
    }
}
