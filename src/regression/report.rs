//! The outcome of each case, as text, JSON and JUnit XML.

use std::path::PathBuf;

use serde::Serialize;

use super::Attempt;
use crate::protocol::{escape_control, escape_markup, pluralize};

#[derive(Serialize)]
pub struct CaseReport {
    pub name: String,
    /// Which of two set-ups it ran on, in a comparison.
    pub setup: Option<String>,
    pub passed: usize,
    pub runs: usize,
    /// The range that holds the true pass rate, with 95% confidence.
    pub interval: [f64; 2],
    /// The first run that failed, as a file for `replay`.
    pub failed_run: Option<PathBuf>,
    pub attempts: Vec<Attempt>,
}

impl CaseReport {
    pub fn new(name: String, setup: Option<String>, attempts: Vec<Attempt>) -> Self {
        let (passed, runs) = (attempts.iter().filter(|attempt| attempt.failures.is_empty()).count(), attempts.len());
        Self { name, setup, passed, runs, interval: wilson_interval(passed, runs), failed_run: None, attempts }
    }

    pub fn first_failure(&self) -> Option<&Attempt> {
        self.attempts.iter().find(|attempt| !attempt.failures.is_empty())
    }

    pub fn text(&self) -> String {
        let figures = Figures::of(&self.attempts);
        let verdict = if self.passed == self.runs { "ok  " } else { "FAIL" };
        let setup = self.setup.as_ref().map(|setup| format!(" with {setup}")).unwrap_or_default();
        let mut text = format!("{verdict} {}{setup}: ", self.name);
        if self.runs > 1 {
            text += &format!("{} of {} passed ({}); on average ", self.passed, self.runs, figures.interval());
        }
        text += &format!("{}, {:.0} tokens", pluralize(figures.steps.round() as usize, "step"), figures.tokens);
        if figures.cost > 0.0 {
            text += &format!(", cost {:.4}", figures.cost);
        }
        if let Some(verdict) = self.attempts.iter().find_map(|attempt| attempt.model_judged.as_ref()) {
            text += &format!("; rubric model-judged by {}", verdict.model);
        }
        if let Some(attempt) = self.attempts.first().filter(|attempt| !attempt.not_judged.is_empty()) {
            text += &format!("; not judged offline: {}", attempt.not_judged.join(", "));
        }
        for line in self.details().lines() {
            text += &format!("\n     {line}");
        }
        text
    }

    fn details(&self) -> String {
        let Some(attempt) = self.first_failure() else { return String::new() };
        let mut lines = attempt.failures.clone();
        if let Some(difference) = attempt.first_difference.as_ref().filter(|text| !lines.contains(text)) {
            lines.push(format!("It first left the recording at {difference}"));
        }
        lines.extend(self.failed_run.iter().map(|path| format!("To look at it: flightdeck replay {}", path.display())));
        lines.join("\n")
    }
}

/// How many runs passed, and what one took on average.
struct Figures {
    passed: usize,
    runs: usize,
    steps: f64,
    tokens: f64,
    cost: f64,
}

impl Figures {
    fn of<'a>(attempts: impl IntoIterator<Item = &'a Attempt>) -> Self {
        let attempts = Vec::from_iter(attempts);
        let mean =
            |value: fn(&Attempt) -> f64| attempts.iter().map(|run| value(run)).sum::<f64>() / attempts.len() as f64;
        Self {
            passed: attempts.iter().filter(|attempt| attempt.failures.is_empty()).count(),
            runs: attempts.len(),
            steps: mean(|run| run.steps as f64),
            tokens: mean(|run| run.tokens as f64),
            cost: mean(|run| run.cost),
        }
    }

    fn interval(&self) -> String {
        let [low, high] = wilson_interval(self.passed, self.runs).map(|rate| rate * 100.0);
        format!("{low:.0}% to {high:.0}%")
    }

    fn cells(&self) -> [String; 4] {
        let rate = 100.0 * self.passed as f64 / self.runs as f64;
        [
            format!("{rate:.0}% ({})", self.interval()),
            format!("{:.1}", self.steps),
            format!("{:.0}", self.tokens),
            format!("{:.4}", self.cost),
        ]
    }
}

/// The rows of a table with a column for each set-up: four for each case, and four for all of several cases.
pub fn comparison(first: &[CaseReport], second: &[CaseReport]) -> Vec<Vec<String>> {
    let mut groups = Vec::new();
    for (first, second) in first.iter().zip(second) {
        groups.push((first.name.as_str(), [first, second].map(|report| Figures::of(&report.attempts))));
    }
    if groups.len() > 1 {
        let all = |reports: &[CaseReport]| Figures::of(reports.iter().flat_map(|report| &report.attempts));
        groups.push(("all cases", [all(first), all(second)]));
    }
    let mut rows = Vec::new();
    for (name, figures) in groups {
        let [first, second] = figures.map(|figures| figures.cells());
        for (index, figure) in ["pass rate", "steps", "tokens", "cost"].into_iter().enumerate() {
            let name = if index == 0 { name } else { "" };
            rows.push(vec![name.into(), figure.into(), first[index].clone(), second[index].clone()]);
        }
    }
    rows
}

fn wilson_interval(passed: usize, runs: usize) -> [f64; 2] {
    const Z: f64 = 1.96;
    let (rate, runs) = (passed as f64 / runs as f64, runs as f64);
    let centre = rate + Z * Z / (2.0 * runs);
    let spread = Z * (rate * (1.0 - rate) / runs + Z * Z / (4.0 * runs * runs)).sqrt();
    [centre - spread, centre + spread].map(|bound| (bound / (1.0 + Z * Z / runs)).clamp(0.0, 1.0))
}

pub fn junit(reports: &[CaseReport]) -> String {
    let escape = |text: &str| escape_markup(&escape_control(text));
    let attribute = |text: &str| escape(text).replace('"', "&quot;");
    let failures = reports.iter().filter(|report| report.passed < report.runs).count();
    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    xml += &format!("<testsuite name=\"flightdeck\" tests=\"{}\" failures=\"{failures}\">\n", reports.len());
    for report in reports {
        let (class, name) = (attribute(report.setup.as_deref().unwrap_or("flightdeck")), attribute(&report.name));
        xml += &format!("  <testcase classname=\"{class}\" name=\"{name}\">");
        if report.passed < report.runs {
            let message = format!("{} of {} passed", report.passed, report.runs);
            xml += &format!("<failure message=\"{message}\">{}</failure>", escape(&report.details()));
        }
        xml += "</testcase>\n";
    }
    xml + "</testsuite>\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_wilsons() {
        let percent = |passed, runs| wilson_interval(passed, runs).map(|bound| (bound * 1000.0).round() / 10.0);
        assert_eq!([percent(8, 10), percent(10, 10), percent(0, 10)], [[49.0, 94.3], [72.2, 100.0], [0.0, 27.8]]);
    }
}
