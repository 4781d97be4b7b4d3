//! A conversation with a scripted model, whose tools really run.

use serde_json::json;

use super::{Camera, THEMES};
use crate::support::*;

const CLUSTER: &str = "
name: shop
agents:
  lead: { description: Answers questions about the shop., mcp_servers: [workspace], subagents: [checker] }
  checker: { description: Checks figures., mcp_servers: [workspace] }
";
const ANSWER: &str =
    "**East** sold the most in March:\n\n| Region | Orders |\n|---|--:|\n| East | 480 |\n| North | 120 |";

#[test]
#[ignore = "writes pictures; run by assets/screenshots/make"]
fn of_a_conversation() {
    for theme in THEMES {
        let mut project = Project::with_model(CLUSTER, |asked| match (asked.agent().as_str(), asked.turn()) {
            (_, 0) => call("workspace__read_file", json!({"path": "orders.csv"})),
            ("checker", _) => "The figures match orders.csv.".into(),
            (_, 1) => call("task", json!({"agent": "checker", "description": "Check the totals for March"})),
            (_, 2) => ANSWER.into(),
            (_, 3) => {
                let edit =
                    json!({"path": "report.md", "old_string": "To do.", "new_string": "East leads, with 480 orders."});
                call("workspace__edit_file", edit)
            }
            _ => "I added it to `report.md`.".into(),
        });
        project.write("orders.csv", "region,orders\nEast,480\nNorth,120\n");
        project.write("report.md", "# March\nTo do.\n");
        project.ok(&["run", "Which region sold the most in March?"]);
        let mut camera = Camera::open(&mut project, &[], theme);
        camera.tour(&[
            ("", "Answer", "answer"),
            ("mPut that in the report\r", "Needs you", "conversation-typing"),
            ("\x03", "y approve", "conversation-approval"),
            ("y", "I added it", "conversation-done"),
            ("kkk\rGmNow compare it with @", "orders.csv", "conversation-suggestions"),
            ("\x15Now compare it with February", "February", "conversation"),
            ("\x15/usage\r", "By agent", "usage"),
        ]);
    }
}
