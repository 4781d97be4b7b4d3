//! The outcome of each case, as text, JSON and JUnit XML.

use std::path::PathBuf;

use serde::Serialize;

use super::Attempt;
use crate::protocol::escape_control;

#[derive(Serialize)]
pub struct CaseReport {
    pub name: String,
    pub passed: usize,
    pub runs: usize,
    /// The range that holds the true pass rate, with 95% confidence.
    pub interval: [f64; 2],
    /// The first run that failed, as a file for `replay`.
    pub failed_run: Option<PathBuf>,
    pub attempts: Vec<Attempt>,
}

impl CaseReport {
    pub fn new(name: String, attempts: Vec<Attempt>) -> Self {
        let (passed, runs) = (attempts.iter().filter(|attempt| attempt.failures.is_empty()).count(), attempts.len());
        Self { name, passed, runs, interval: wilson_interval(passed, runs), failed_run: None, attempts }
    }

    pub fn first_failure(&self) -> Option<&Attempt> {
        self.attempts.iter().find(|attempt| !attempt.failures.is_empty())
    }

    pub fn text(&self) -> String {
        let mean = |value: fn(&Attempt) -> f64| self.attempts.iter().map(value).sum::<f64>() / self.runs as f64;
        let verdict = if self.passed == self.runs { "ok  " } else { "FAIL" };
        let mut text = format!("{verdict} {}: ", self.name);
        if self.runs > 1 {
            let [low, high] = self.interval.map(|rate| rate * 100.0);
            text += &format!("{} of {} passed ({low:.0}% to {high:.0}%); on average ", self.passed, self.runs);
        }
        text += &format!("{:.0} steps, {:.0} tokens", mean(|run| run.steps as f64), mean(|run| run.tokens as f64));
        if mean(|run| run.cost) > 0.0 {
            text += &format!(", cost {:.4}", mean(|run| run.cost));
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

fn wilson_interval(passed: usize, runs: usize) -> [f64; 2] {
    const Z: f64 = 1.96;
    let (rate, runs) = (passed as f64 / runs as f64, runs as f64);
    let centre = rate + Z * Z / (2.0 * runs);
    let spread = Z * (rate * (1.0 - rate) / runs + Z * Z / (4.0 * runs * runs)).sqrt();
    [centre - spread, centre + spread].map(|bound| (bound / (1.0 + Z * Z / runs)).clamp(0.0, 1.0))
}

pub fn junit(reports: &[CaseReport]) -> String {
    let escape = |text: &str| minijinja::HtmlEscape(&escape_control(text)).to_string();
    let failures = reports.iter().filter(|report| report.passed < report.runs).count();
    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    xml += &format!("<testsuite name=\"flightdeck\" tests=\"{}\" failures=\"{failures}\">\n", reports.len());
    for report in reports {
        xml += &format!("  <testcase classname=\"flightdeck\" name=\"{}\">", escape(&report.name));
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
