//! What a cluster needs to run by itself: reports of usage, budgets, retention, backups, a service and `.env`.

mod backup;
mod budget;
mod env_file;
mod outcomes;
mod retention;
mod service;
mod usage;

use crate::support::Project;

/// Each reply of the scripted model has 10 output tokens, so it costs 1 on `default` and 3 on `large`.
const PRICED: &str = "
models:
  default: { provider: openai-compatible, name: scripted, base_url: \"$MODEL\", price: { input: 0, output: 100000 } }
  large: { provider: openai-compatible, name: scripted, base_url: \"$MODEL\", price: { input: 0, output: 300000 } }
mcp_servers:
  test: { command: $SERVER }
agents:
  lead: { description: Leads., subagents: [worker], mcp_servers: [test] }
  worker: { description: Works., model: large }
";

/// Makes all that has happened so far older.
fn backdate(project: &Project, days: i64) {
    let (seconds, micros) = (days * 86_400, days * 86_400_000_000);
    let journal = rusqlite::Connection::open(project.state.join("journal.db")).unwrap();
    let changes = format!(
        "UPDATE events SET at = at - {micros}; UPDATE usage SET second = second - {seconds};
         UPDATE runs SET head = json_set(head, '$.began', (head ->> 'began') - {micros})"
    );
    journal.execute_batch(&changes).unwrap();
}
