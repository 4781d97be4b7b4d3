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
    console.press(":usage soon\r").sees("Give a number of days");
}
