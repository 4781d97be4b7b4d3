//! The CPU of one `flightdeck run` on each provider's protocol, at usual sizes and at ten times those.
//!
//! `cargo build --release --example test_server && cargo bench --bench providers [-- PROVIDER...]`. Linux only.
#![allow(clippy::unwrap_used, dead_code)]

mod harness;
#[path = "../tests/it/support/mod.rs"]
mod support;

use harness::{stand_in::*, *};

const PROVIDERS: [&str; 5] = ["openai-compatible", "anthropic", "openai", "gemini", "ollama"];

/// With the number of tools on offer.
const WORKLOADS: [(&str, Script, usize); 8] = [
    ("One reply", Script::steps(0), 2),
    ("20 steps", Script::steps(20), 2),
    ("200 steps", Script::steps(200), 2),
    ("2,000 steps, in a window of a million tokens", Script::steps(2000), 2),
    ("200 steps with 500 tools", Script::steps(200), 500),
    ("100 children of 5 steps", Script::steps(5).in_children(100), 2),
    ("20 replies of 5,000 tokens", Script { text_tokens: 5000, ..Script::steps(20) }, 2),
    ("20 calls of 5,000 tokens", Script { argument_tokens: 5000, ..Script::steps(20) }, 2),
];

fn main() {
    let providers = Vec::from_iter(PROVIDERS.into_iter().filter(|provider| chosen(provider)));
    heading(&[&["CPU ms"], &*providers].concat());
    for (what, script, tools) in WORKLOADS {
        let once = |provider| {
            let model = StandIn::start(script);
            let cost = meter::measure(cluster(provider, &model.url, tools, "").command(&script.run()), 0);
            model.saw_it_all();
            cost.cpu_ms
        };
        let runs = if script.steps > 200 { 1 } else { 3 };
        let figures = providers.iter().map(|provider| figure(median((0..runs).map(|_| once(provider)))));
        row([what.to_owned()].into_iter().chain(figures));
    }
}
