//! How one line went, and the figures of a whole batch.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ResultTests;
use crate::{
    protocol::*,
    state::{Latencies, Run, State},
};

/// Under `score` in a result. It covers the line's whole run, where the record beside it covers the root task.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct LineStats {
    pub state: TaskState,
    pub seconds: f64,
    /// Forks of its root, holds behind an outage, and model requests and calls that were made again.
    pub retries: usize,
    /// `None` if it gave no answer.
    pub valid_output: Option<bool>,
    /// Whether it completed with its `expected` value. `None` if the line has none.
    #[serde(default)]
    pub correct: Option<bool>,
    pub usage: Usage,
}

impl LineStats {
    /// `repeats` is how many of the run's events recorded a retry or an outage.
    pub fn from_run(state: &State, run: &Run, repeats: usize) -> Self {
        let root = &state.tasks[&run.root];
        let attempts =
            || run.tasks.iter().map(|id| &state.tasks[id]).filter(|task| task.parent.is_none() && task.undo.is_none());
        let time: Duration = attempts().filter_map(|task| Some(task.end.as_ref()?.at.since(task.created))).sum();
        let valid_output = root.end.as_ref().and_then(|end| match end.state {
            TaskState::Completed => {
                Some(root.limit.is_none() && end.result.as_ref().is_some_and(|text| text.bytes() > 0))
            }
            _ => (end.code == Some(FailureCode::Output)).then_some(false),
        });
        let (seconds, retries) = (time.as_secs_f64(), repeats + attempts().count() - 1);
        Self { state: root.state(), seconds, retries, valid_output, correct: None, usage: run.usage }
    }

    pub fn judged(self, expected: Option<&ResultTests>, result: Option<&str>) -> Self {
        let result = result.filter(|_| self.state == TaskState::Completed);
        Self { correct: expected.map(|tests| result.is_some_and(|result| tests.unmet(result).is_empty())), ..self }
    }
}

#[derive(Default)]
pub struct BatchTotals {
    pub counts: LineCounts,
    /// Ended lines whose results were in the folder already.
    pub reused: u64,
    latencies: Latencies,
    seconds: f64,
    retried: u64,
    answered: u64,
    valid: u64,
    judged: u64,
    correct: u64,
    usage: Usage,
}

/// A rate or a time is `None` when no line has one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BatchSummary {
    pub lines: u64,
    #[serde(flatten)]
    pub counts: LineCounts,
    pub reused: u64,
    pub completion_rate: Option<f64>,
    pub mean_seconds: Option<f64>,
    pub p95_seconds: Option<f64>,
    pub retry_rate: Option<f64>,
    pub valid_output_rate: Option<f64>,
    #[serde(default)]
    pub correct_rate: Option<f64>,
    pub tokens: u64,
    pub cost: f64,
}

impl BatchTotals {
    pub fn add(&mut self, stats: &LineStats) {
        self.usage += stats.usage;
        match stats.state {
            TaskState::Completed => self.counts.completed += 1,
            state if state.has_ended() => self.counts.failed += 1,
            _ => {
                self.counts.parked += 1;
                return;
            }
        }
        self.latencies.record(Duration::try_from_secs_f64(stats.seconds).unwrap_or_default());
        self.seconds += stats.seconds;
        self.retried += u64::from(stats.retries > 0);
        self.answered += u64::from(stats.valid_output.is_some());
        self.valid += u64::from(stats.valid_output == Some(true));
        self.judged += u64::from(stats.correct.is_some());
        self.correct += u64::from(stats.correct == Some(true));
    }

    pub fn summary(&self) -> BatchSummary {
        let (counts, ended) = (self.counts, self.counts.completed + self.counts.failed);
        let over = |part: f64, whole: u64| (whole > 0).then(|| part / whole as f64);
        BatchSummary {
            lines: counts.sum(),
            counts,
            reused: self.reused,
            completion_rate: over(counts.completed as f64, counts.sum()),
            mean_seconds: over(self.seconds, ended),
            p95_seconds: self.latencies.quantile(0.95).map(|time| time.as_secs_f64()),
            retry_rate: over(self.retried as f64, ended),
            valid_output_rate: over(self.valid as f64, self.answered),
            correct_rate: over(self.correct as f64, self.judged),
            tokens: self.usage.tokens(),
            cost: self.usage.cost,
        }
    }
}

impl BatchSummary {
    /// Each figure's name, value, decimals and unit.
    fn measures<'a>(&self, currency: &'a str) -> [(&'static str, Option<f64>, usize, &'a str); 8] {
        let percent = |rate: Option<f64>| rate.map(|rate| rate * 100.0);
        [
            ("completion rate", percent(self.completion_rate), 1, "%"),
            ("mean time", self.mean_seconds, 3, "s"),
            ("p95 time", self.p95_seconds, 3, "s"),
            ("retry rate", percent(self.retry_rate), 1, "%"),
            ("valid-output rate", percent(self.valid_output_rate), 1, "%"),
            ("correct rate", percent(self.correct_rate), 1, "%"),
            ("tokens", Some(self.tokens as f64), 0, ""),
            ("cost", Some(self.cost), 4, currency),
        ]
    }

    pub fn report(&self, baseline: Option<&Self>, currency: &str) -> String {
        let mut lines = vec![format!("{} line(s): {}", self.lines, self.counts)];
        if self.reused > 0 {
            lines[0] += &format!(" ({} done before)", self.reused);
        }
        for (index, (name, value, decimals, unit)) in self.measures(currency).into_iter().enumerate() {
            let show = |value: Option<f64>| value.map_or("-".into(), |value| format!("{value:.decimals$}"));
            let mut line = format!("{name:<18}{:>12} {unit:<3}", show(value));
            if let Some((_, old, ..)) = baseline.map(|baseline| baseline.measures(currency)[index]) {
                let change = value.zip(old).map(|(new, old)| format!("{:+.decimals$}", new - old));
                line += &format!("  baseline {:>12}  {}", show(old), change.unwrap_or_default());
            }
            lines.push(line.trim_end().into());
        }
        lines.join("\n")
    }
}
