//! Which state and which definitions a command works with, and input that must not bring the engine down.

mod copied;
mod folder;
mod identity;
mod live_engine;
mod templates;
mod unattended;

use crate::support::*;

const WORKER: &str = "mcp_servers: { test: { command: $SERVER } }\nagents: { worker: { mcp_servers: [test] } }\n";
const ALLOW: &str = "policy: [{ tool: test__append, action: allow }]\n";

fn serve(project: &Project) -> Running {
    let mut running = project.spawn(&["serve", "--listen", "127.0.0.1:0"]);
    running.url();
    running
}
