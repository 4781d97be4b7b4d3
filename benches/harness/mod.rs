//! What the benchmarks share: a model that costs next to nothing, a cluster for it, and the measure of a process.

pub mod meter;
pub mod stand_in;
mod wire;

use crate::support::Project;

/// A lead over a worker that has the test server's tools, and no limit that a benchmark would meet.
pub fn cluster(provider: &str, url: &str, tools: usize, more: &str) -> Project {
    Project::new(&format!(
        "
models:
  default: {{ provider: {provider}, name: scripted, base_url: '{url}', context_window: 1000000, max_concurrency: 2000 }}
mcp_servers:
  bench: {{ command: $SERVER, args: ['{tools}'] }}
limits: {{ max_tasks: 20000, max_tokens: 100000000000 }}
agent_defaults: {{ max_iterations: 5000, max_concurrency: 2000, max_tools: 1000 }}
agents:
  lead: {{ description: Splits the work., subagents: [worker] }}
  worker: {{ description: Does the work., mcp_servers: [bench] }}
{more}"
    ))
}

pub const ALLOW_WRITES: &str = "policy: [{ tool: bench__record, action: allow }]";

/// Whether the words after `--`, if there are any, ask for this part.
pub fn chosen(part: &str) -> bool {
    let mut words = std::env::args().skip(1).filter(|word| !word.starts_with('-')).peekable();
    words.peek().is_none() || words.any(|word| word == part)
}

/// One line of a Markdown table.
pub fn row(cells: impl IntoIterator<Item = impl ToString>) {
    println!("| {} |", cells.into_iter().map(|cell| cell.to_string()).collect::<Vec<_>>().join(" | "));
}

pub fn heading(titles: &[&str]) {
    println!();
    row(titles);
    println!("{}|", "|---".repeat(titles.len()));
}

/// With commas between thousands, and a decimal below 10.
pub fn figure(number: f64) -> String {
    match number.round() as u64 {
        ..10 => format!("{number:.1}"),
        whole @ ..1000 => whole.to_string(),
        whole => format!("{},{:03}", figure((whole / 1000) as f64).trim_end_matches(".0"), whole % 1000),
    }
}

pub fn median(figures: impl IntoIterator<Item = f64>) -> f64 {
    let mut figures = Vec::from_iter(figures);
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}
