//! The alert rules, and the episodes in which they fire.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    io,
    path::Path,
};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::webhook::Notification;
use crate::{
    config::{AlertRules, WebhookTopic},
    protocol::*,
    state::{State, Task},
};

/// A rate is over this many of the latest tasks or calls, and says nothing before it has `MIN_SAMPLES`.
const WINDOW: usize = 100;
const MIN_SAMPLES: usize = 10;
/// Against a baseline that was learnt, a smaller delay is noise, whatever its share.
const MIN_SLOWDOWN_SECONDS: f64 = 1.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum AlertKind {
    Completion,
    Slowdown,
    McpSuccess,
    Backlog,
}

impl AlertKind {
    pub const ALL: [Self; 4] = [Self::Completion, Self::Slowdown, Self::McpSuccess, Self::Backlog];

    fn threshold(self, rules: &AlertRules) -> Option<f64> {
        match self {
            Self::Completion => rules.completion_percent,
            Self::Slowdown => rules.slowdown_percent,
            Self::McpSuccess => rules.mcp_success_percent,
            Self::Backlog => rules.backlog.map(f64::from),
        }
    }

    /// How far a value is from the best that it could be.
    fn shortfall(self, value: f64) -> f64 {
        if matches!(self, Self::Completion | Self::McpSuccess) { 100.0 - value } else { value }
    }
}

/// Kept in a file, so that many short commands make one history and a restart begins no new episode.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AlertState {
    completions: VecDeque<bool>,
    /// By server.
    successes: BTreeMap<String, VecDeque<bool>>,
    /// By agent.
    seconds: BTreeMap<String, VecDeque<f64>>,
    /// Each with its agent or server, if its rule has one.
    firing: BTreeSet<(AlertKind, String)>,
}

impl AlertState {
    pub async fn load(file: &Path) -> io::Result<Self> {
        match tokio::fs::read(file).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            bytes => Ok(serde_json::from_slice(&bytes?)?),
        }
    }

    pub async fn save(&self, file: &Path) -> io::Result<()> {
        let draft = file.with_extension("new");
        tokio::fs::write(&draft, serde_json::to_vec(self)?).await?;
        tokio::fs::set_permissions(&draft, std::os::unix::fs::PermissionsExt::from_mode(0o600)).await?;
        tokio::fs::rename(draft, file).await
    }

    pub fn firing(&self, alert: AlertKind, rules: &AlertRules) -> usize {
        self.firing.iter().filter(|(own, _)| *own == alert && alert.threshold(rules).is_some()).count()
    }

    /// The episodes that the event begins or ends.
    pub fn observe(&mut self, state: &State, event: &Event, rules: &AlertRules) -> Vec<Notification> {
        if let Some((_, server, outcome)) = state.server_outcome(event) {
            let calls = self.successes.entry(server.into()).or_default();
            let Some((value, of)) = rate(calls, outcome == CallState::Ok) else { return Vec::new() };
            // Rounded down, so that a rate under its threshold does not read as equal to it.
            let describe = || format!("{}% of the last {of} calls to {server} succeeded", value.floor());
            return Vec::from_iter(self.evaluate(AlertKind::McpSuccess, server, value, rules, describe));
        }
        let EventKind::TaskEnded { task, state: ending, .. } = &event.kind else { return Vec::new() };
        let task = &state.tasks[task];
        let is_counted = match task.driver {
            DriverKind::Model | DriverKind::Flow | DriverKind::Remote | DriverKind::External | DriverKind::Undo => {
                *ending != TaskState::Canceled
            }
            DriverKind::Direct => false,
        };
        if !is_counted {
            return Vec::new();
        }
        let completed = *ending == TaskState::Completed;
        // A repair that has just worked is no moment to raise the alarm. The next task to end may raise it.
        let is_quiet = completed && task.fork.is_some() && self.firing(AlertKind::Completion, rules) == 0;
        let completion = rate(&mut self.completions, completed).filter(|_| !is_quiet).and_then(|(value, of)| {
            let describe = || format!("{}% of the last {of} tasks completed", value.floor());
            self.evaluate(AlertKind::Completion, "", value, rules, describe)
        });
        let is_whole = completed && task.kept_steps() == 0 && task.undo.is_none();
        completion.into_iter().chain(is_whole.then(|| self.check_slowdown(state, task, rules)).flatten()).collect()
    }

    pub fn check_backlog(&mut self, waiting: usize, rules: &AlertRules) -> Option<Notification> {
        let describe = || format!("{waiting} task(s) wait in the queue");
        self.evaluate(AlertKind::Backlog, "", waiting as f64, rules, describe)
    }

    fn check_slowdown(&mut self, state: &State, task: &Task, rules: &AlertRules) -> Option<Notification> {
        let agent = &*task.agent;
        let times = self.seconds.entry(agent.into()).or_default();
        push_bounded(times, state.working_time(task).as_secs_f64(), WINDOW + MIN_SAMPLES);
        let split = times.len().checked_sub(MIN_SAMPLES)?;
        let (earlier, latest) = times.make_contiguous().split_at(split);
        let now = median(latest)?;
        let (baseline, least) = match rules.baseline_seconds.get(agent) {
            Some(given) => (given.0.as_secs_f64(), 0.0),
            None => (median(earlier)?.max(0.001), MIN_SLOWDOWN_SECONDS),
        };
        let value = (now / baseline - 1.0) * 100.0;
        let is_new = !self.firing.contains(&(AlertKind::Slowdown, agent.into()));
        if is_new && now - baseline < least {
            return None;
        }
        let describe =
            || format!("tasks of {agent} take {now:.1} s against a baseline of {baseline:.1} s, {value:+.0}%");
        self.evaluate(AlertKind::Slowdown, agent, value, rules, describe)
    }

    /// An episode ends only half-way back from the threshold, so a value that hovers there makes one episode.
    fn evaluate(
        &mut self,
        alert: AlertKind,
        subject: &str,
        value: f64,
        rules: &AlertRules,
        describe: impl Fn() -> String,
    ) -> Option<Notification> {
        let threshold = alert.threshold(rules)?;
        let (shortfall, allowed) = (alert.shortfall(value), alert.shortfall(threshold));
        let key = (alert, subject.to_owned());
        let (lead, state) = if shortfall > allowed && self.firing.insert(key.clone()) {
            ("Alert", "firing")
        } else if shortfall <= allowed / 2.0 && self.firing.remove(&key) {
            ("Resolved", "resolved")
        } else {
            return None;
        };
        let unit = if alert == AlertKind::Backlog { "" } else { "%" };
        let subject = Some(subject).filter(|subject| !subject.is_empty());
        Some(Notification {
            topic: WebhookTopic::Alert,
            text: format!("{lead}: {} (threshold {threshold}{unit}).", describe()),
            fields: json!({"rule": alert, "state": state, "subject": subject, "value": value, "threshold": threshold}),
        })
    }
}

/// Adds a sample, and gives the percentage that are good and their number.
fn rate(samples: &mut VecDeque<bool>, good: bool) -> Option<(f64, usize)> {
    push_bounded(samples, good, WINDOW);
    let (good, all) = (samples.iter().filter(|good| **good).count(), samples.len());
    (all >= MIN_SAMPLES).then(|| ((good * 100) as f64 / all as f64, all))
}

fn median(samples: &[f64]) -> Option<f64> {
    let middle = (samples.len() >= MIN_SAMPLES).then_some(samples.len() / 2)?;
    Some(*samples.to_vec().select_nth_unstable_by(middle, f64::total_cmp).1)
}
