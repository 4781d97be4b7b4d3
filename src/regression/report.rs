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
        let (steps, tokens, cost) = self.means();
        let verdict = if self.passed == self.runs { "ok  " } else { "FAIL" };
        let setup = self.setup.as_ref().map(|setup| format!(" with {setup}")).unwrap_or_default();
        let mut text = format!("{verdict} {}{setup}: ", self.name);
        if self.runs > 1 {
            text += &format!("{} of {} passed ({}); on average ", self.passed, self.runs, self.interval_text());
        }
        text += &format!("{}, {tokens:.0} tokens", pluralize(steps.round() as usize, "step"));
        if cost > 0.0 {
            text += &format!(", cost {cost:.4}");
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

    /// The steps, tokens and cost that a run took on average.
    fn means(&self) -> (f64, f64, f64) {
        let mean = |value: fn(&Attempt) -> f64| self.attempts.iter().map(value).sum::<f64>() / self.runs as f64;
        (mean(|run| run.steps as f64), mean(|run| run.tokens as f64), mean(|run| run.cost))
    }

    fn interval_text(&self) -> String {
        let [low, high] = self.interval.map(|rate| rate * 100.0);
        format!("{low:.0}% to {high:.0}%")
    }

    fn cells(&self) -> [String; 4] {
        let (steps, tokens, cost) = self.means();
        let rate = format!("{:.0}% ({})", 100.0 * self.passed as f64 / self.runs as f64, self.interval_text());
        [rate, format!("{steps:.1}"), format!("{tokens:.0}"), format!("{cost:.4}")]
    }
}

/// The rows of a table with a column for each set-up: four for each case, and four for all of several cases.
pub fn comparison(first: &[CaseReport], second: &[CaseReport]) -> Vec<Vec<String>> {
    let totals = [first, second].map(|reports| {
        CaseReport::new("all cases".into(), None, reports.iter().flat_map(|report| report.attempts.clone()).collect())
    });
    let mut pairs = Vec::from_iter(first.iter().zip(second));
    if pairs.len() > 1 {
        pairs.push((&totals[0], &totals[1]));
    }
    let mut rows = Vec::new();
    for (first, second) in pairs {
        let (of_first, of_second) = (first.cells(), second.cells());
        for (index, figure) in ["pass rate", "steps", "tokens", "cost"].into_iter().enumerate() {
            let name = if index == 0 { first.name.as_str() } else { "" };
            rows.push(vec![name.into(), figure.into(), of_first[index].clone(), of_second[index].clone()]);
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
