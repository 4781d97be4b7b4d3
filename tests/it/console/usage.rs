//! The usage view.

use super::pty::Pty;
use crate::support::*;

#[test]
fn the_usage_view_shows_cost_by_each_group() {
    let project = Project::new(
        "models:
  default: { provider: openai-compatible, name: scripted, base_url: \"$MODEL\", price: { input: 0, output: 100000 } }
agents: { lead: { description: Leads. } }",
    );
    project.ok(&["run", "one"]);
    project.ok(&["run", "two"]);
    let mut console = Pty::spawn(&project.command(&[]), (80, 24));
    console.sees("? help").press(":usage 30\r").sees("Usage in the last 30 days").sees("tokens, $2.00");
    console.sees("By day").sees("By model").sees("operator").sees("━━━━");
    console.sees(":usage last week").press(":usage last week\r").sees("Usage from 2").sees("No model was used");
    console.press(":usage this month\r").sees("Usage from 2").sees("tokens, $2.00");
    console.press("\x1b").press("\x1b").press("\x1b").until("the board", |screen| !screen.contains("Usage"));
    console.press(":usage soon\r").sees("For another period");
}

#[test]
fn usage_names_the_real_model_and_says_which_requests_have_no_price() {
    let project = Project::new(
        "models:
  default: { provider: openai-compatible, name: scripted, base_url: \"$MODEL\", price: { input: 0, output: 100000 } }
  free: { provider: openai-compatible, name: scripted, base_url: \"$MODEL\", price: { input: 0, output: 0 } }
  other: { provider: openai-compatible, name: scripted, base_url: \"$MODEL\" }
entry: default
agents: { default: {}, free: { model: free }, other: { model: other } }",
    );
    for agent in ["default", "free", "other"] {
        project.ok(&["run", "hi", "--agent", agent]);
    }
    let note = "The costs leave out 1 request to a model with no `price`.";
    let table = project.ok(&["usage", "--by", "model"]).says(note).stdout.clone();
    for (start, end) in
        [("default  scripted-1", "$1.0000"), ("free", "$0.0000"), ("other", "no price"), ("total", "$1.0000+")]
    {
        assert!(table.lines().any(|row| row.starts_with(start) && row.trim_end().ends_with(end)), "{table}");
    }
    project.ok(&["runs"]).says(note);
    let rows = project.ok(&["usage", "--by", "model", "--json"]).json();
    let row = rows.as_array().unwrap().iter().find(|row| row["model"] == "other").unwrap();
    assert!(row["model_name"] == "scripted-1" && row["unpriced_requests"] == 1, "{row}");

    let mut console = Pty::spawn(&project.command(&[]), (80, 24));
    console.sees("? help").press(":usage\r").sees(note).sees("tokens, $1.00+").sees("default (scripted-1)");
}
