//! The `.env` beside the cluster file.

use serde_json::json;

use crate::support::*;

const CLUSTER: &str = "
models:
  default: { provider: openai-compatible, name: \"${CHOSEN}\", base_url: \"$MODEL\", api_key_env: MODEL_KEY }
agents: { lead: { description: Leads., mcp_servers: [workspace] } }
";
const KEY: &str = "sk-0123$HOME456789abcdef";

#[test]
fn it_supplies_named_variables_and_reaches_nothing_else() {
    let mut project = Project::new(CLUSTER);
    project.exits(2, &["run", "hi"]).says("CHOSEN is not set");
    project.write(".env", &format!("\u{feff}CHOSEN=small\r\nexport MODEL_KEY={KEY}\r\nLC_NAME=unnamed\r\n"));
    let steps = [call("workspace__shell", json!({"command": "env"})), json!(format!("The key is {KEY}"))];
    project.ok(&["run", &script(steps), "--on-ask", "allow"]);
    let asked = project.model.last_asked_by("lead");
    assert!(asked.head.contains(&format!("Bearer {KEY}")) && asked.body["model"] == "small");
    assert!(!asked.results()[0].contains("unnamed") && !asked.results()[0].contains("MODEL_KEY"));
    assert!(!project.ok(&["events", "--json"]).stdout.contains(KEY));

    project.env.push(("CHOSEN".into(), "exported".into()));
    project.ok(&["run", "hi"]);
    assert_eq!(project.model.last_asked_by("lead").body["model"], "exported");
}

#[test]
fn it_cannot_trust_the_cluster_and_a_bad_line_is_only_a_warning() {
    let mut project = Project::new(CLUSTER);
    project.write(".env", &format!("CHOSEN=small\n{KEY}\nFLIGHTDECK_TRUST=1\nMODEL_KEY=x\n"));
    let check = project.ok(&["check", "--offline"]);
    assert!(!check.says(".env:2").stdout.contains(KEY) && !check.stderr.contains(KEY));
    project.env.push(("FLIGHTDECK_TRUST".into(), String::new()));
    project.exits(2, &["run", "hi"]).says("trust");
}
