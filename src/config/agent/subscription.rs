//! What starts a task for an agent: an entry under its `on`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Timing;
use crate::config::{Globs, NonZeroSeconds, PathGlob};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", try_from = "SubscriptionEntry")]
#[schemars(with = "SubscriptionEntry")]
pub enum Subscription {
    Artifact(Globs),
    Topic(Globs),
    File(PathGlob),
    Schedule(Schedule),
    Webhook(IncomingWebhook),
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Schedule {
    pub name: Option<String>,
    pub timing: Timing,
    pub prompt: String,
    pub overlap: Overlap,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct IncomingWebhook {
    pub name: String,
    pub prompt: Option<String>,
    pub callers: Option<Vec<String>>,
    pub github_secret_env: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Overlap {
    /// Start nothing, and leave a notice.
    Skip,
    /// Start another run.
    Allow,
}

/// It has one of `artifact`, `topic`, `file`, `cron`, `every_seconds` and `webhook`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SubscriptionEntry {
    /// Starts a task when an artifact whose name fits this glob is published.
    artifact: Option<String>,
    /// Starts a task when an agent announces a topic that fits this glob.
    topic: Option<String>,
    /// Starts a run when a file changes whose path in the workspace fits this glob.
    file: Option<PathGlob>,
    /// Starts a run on a schedule of minute, hour, day, month and weekday, such as `0 7 * * 1-5`.
    cron: Option<String>,
    /// Starts a run at this fixed interval.
    every_seconds: Option<NonZeroSeconds>,
    /// Starts a run when a request is posted to `/hooks/` followed by this name.
    webhook: Option<String>,
    /// The time zone of `cron`, such as `Europe/Paris`. Default: the machine's.
    timezone: Option<String>,
    /// The task that a schedule starts, or the text that comes before a webhook's body.
    prompt: Option<String>,
    /// The schedule's name. Default: the agent's name, with `-2`, `-3` and so on for further schedules.
    name: Option<String>,
    /// What a schedule does while its last run is still open. Default: `skip`.
    overlap: Option<Overlap>,
    /// The only callers that may post to the webhook. Default: every token that may use this agent.
    callers: Option<Vec<String>>,
    /// The variable that holds the secret with which GitHub signs the webhook's requests.
    github_secret_env: Option<String>,
}

impl SubscriptionEntry {
    fn check_keys(&self) -> Result<(), String> {
        let kinds = [
            ("artifact", self.artifact.is_some()),
            ("topic", self.topic.is_some()),
            ("file", self.file.is_some()),
            ("cron", self.cron.is_some()),
            ("every_seconds", self.every_seconds.is_some()),
            ("webhook", self.webhook.is_some()),
        ];
        let given: Vec<&str> = kinds.iter().filter(|(_, is_set)| *is_set).map(|(kind, _)| *kind).collect();
        let [kind] = given[..] else {
            return Err(format!("an entry under `on` needs exactly one of: {}", kinds.map(|kind| kind.0).join(", ")));
        };
        let options: [(&str, bool, &[&str]); 6] = [
            ("timezone", self.timezone.is_some(), &["cron"]),
            ("prompt", self.prompt.is_some(), &["cron", "every_seconds", "webhook"]),
            ("name", self.name.is_some(), &["cron", "every_seconds"]),
            ("overlap", self.overlap.is_some(), &["cron", "every_seconds"]),
            ("callers", self.callers.is_some(), &["webhook"]),
            ("github_secret_env", self.github_secret_env.is_some(), &["webhook"]),
        ];
        for (key, is_set, applies_to) in options {
            if is_set && !applies_to.contains(&kind) {
                return Err(format!("`{key}` would do nothing with `{kind}`; it is for {}", applies_to.join(" or ")));
            }
        }
        Ok(())
    }
}

impl TryFrom<SubscriptionEntry> for Subscription {
    type Error = String;

    fn try_from(entry: SubscriptionEntry) -> Result<Self, String> {
        entry.check_keys()?;
        if let Some(glob) = entry.artifact {
            return Globs::one(&glob).map(Self::Artifact);
        }
        if let Some(glob) = entry.topic {
            return Globs::one(&glob).map(Self::Topic);
        }
        if let Some(glob) = entry.file {
            return Ok(Self::File(glob));
        }
        let prompt = entry.prompt.filter(|prompt| !prompt.trim().is_empty());
        if let Some(name) = entry.webhook {
            let (callers, github_secret_env) = (entry.callers, entry.github_secret_env);
            return Ok(Self::Webhook(IncomingWebhook { name, prompt, callers, github_secret_env }));
        }
        let timing = match entry.every_seconds {
            Some(interval) => Timing::Interval(interval.0),
            None => Timing::cron(&entry.cron.unwrap_or_default(), entry.timezone.as_deref())?,
        };
        let prompt = prompt.ok_or("a schedule needs a `prompt`, which is the task that it starts")?;
        let overlap = entry.overlap.unwrap_or(Overlap::Skip);
        Ok(Self::Schedule(Schedule { name: entry.name, timing, prompt, overlap }))
    }
}
