//! A cluster file does nothing until the user trusts it.

mod asking;
mod earlier;
mod growth;

use serde_json::json;

use crate::support::*;

const KEY: &str = "sk-test-0123456789abcdef";

/// Its server leaves the file `started`, and its model is sent a key.
const CLONED: &str = "
models:
  default: { provider: openai-compatible, name: scripted, base_url: \"$MODEL\", api_key_env: MODEL_KEY }
mcp_servers:
  test: { command: sh, args: [-c, 'touch started; exec \"$0\"', $SERVER] }
agents:
  lead: { description: Works., mcp_servers: [test, workspace] }
";

fn untrusted(cluster: &str) -> Project {
    let mut project = Project::new(cluster);
    project.env.extend([("FLIGHTDECK_TRUST".into(), String::new()), ("MODEL_KEY".into(), KEY.into())]);
    project
}

fn trusted(cluster: &str) -> Project {
    let project = untrusted(cluster);
    project.ok(&["trust", "--yes"]);
    project
}

fn home(project: &Project) -> std::path::PathBuf {
    project.dir.with_file_name("home")
}

#[track_caller]
fn refuses(project: &Project, args: &[&str]) -> Ran {
    let ran = project.exits(2, args);
    ran.says("`flightdeck trust`");
    ran
}
