//! The same workloads on Flightdeck, rig, adk-rust and deepagents, in turn, with one scripted model and one MCP server.
//!
//! `benches/peers/set-up && cargo bench --bench peers [-- WORKLOAD...]`. Linux only. `PEERS` is where the peers were
//! installed, `PEERS_ONLY=rig,adk-rust` leaves the others out, and `PEERS_RUNS` (3) is how many runs each median is of.
#![allow(clippy::unwrap_used, dead_code)]

#[path = "../harness/mod.rs"]
mod harness;
#[path = "../../tests/it/support/mod.rs"]
mod support;

use std::{env, path::Path, process::Command};

use harness::{stand_in::*, *};
use support::{Project, test_server};

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");
const TOOLS: usize = 2;
const MEASURES: [&str; 4] = ["CPU ms", "Peak MB", "Stored MB", "First request, ms"];
const WORKLOADS: [(&str, Script); 6] = [
    ("start", Script::steps(0)),
    ("steps-20", Script::steps(20)),
    ("steps-200", Script::steps(200)),
    ("writes-200", Script::steps(200).writing()),
    ("fanout-100", Script::steps(5).in_children(100)),
    ("fanout-1000", Script::steps(5).in_children(1000)),
];

#[derive(Clone, Copy, PartialEq)]
enum System {
    Flightdeck,
    Rig,
    Adk,
    Deepagents,
}

impl System {
    fn name(self) -> &'static str {
        match self {
            Self::Flightdeck => "Flightdeck",
            Self::Rig => "rig",
            Self::Adk => "adk-rust",
            Self::Deepagents => "deepagents",
        }
    }

    /// The same work, in this system's names.
    fn translate(self, script: Script) -> Script {
        let tool = script.tool.trim_start_matches("bench__");
        match self {
            Self::Flightdeck => script,
            Self::Rig | Self::Adk => Script { tool, ..script },
            Self::Deepagents => Script { tool, taker: ("subagent_type", "general-purpose"), ..script },
        }
    }

    fn command(self, project: &Project, url: &str, script: Script) -> Command {
        let peers = env::var_os("PEERS").map_or(Path::new(CHECKOUT).join("target/peers"), Into::into);
        let mut command = match self {
            Self::Flightdeck => return project.command(&script.run()),
            Self::Rig | Self::Adk => {
                let folder = peers.join(if self == Self::Rig { "rig" } else { "adk" });
                let mut command = Command::new(folder.join("release/examples/driver"));
                command.arg(script.run()[3]);
                command
            }
            Self::Deepagents => {
                let mut command = Command::new(peers.join("deepagents/bin/python"));
                command.arg(Path::new(CHECKOUT).join("benches/peers/deepagents_driver.py")).arg(&project.state);
                command
            }
        };
        command.args([url, PROMPT]).arg(test_server()).arg(TOOLS.to_string());
        command.current_dir(&project.dir).envs(project.variables());
        command
    }

    /// Each of the [`MEASURES`], from one run in a new folder.
    fn run(self, script: Script) -> [f64; 4] {
        let model = StandIn::start(self.translate(script));
        let project = cluster("openai-compatible", &model.url, TOOLS, ALLOW_WRITES);
        std::fs::create_dir(&project.state).unwrap();
        let cost = meter::measure(self.command(&project, &model.url, script), 0);
        let first_request = model.saw_it_all() - cost.began;
        let files = ignore::WalkBuilder::new(&project.state).standard_filters(false).build().flatten();
        let stored: u64 =
            files.flat_map(|file| file.metadata()).filter(|file| file.is_file()).map(|file| file.len()).sum();
        [cost.cpu_ms, cost.peak_mb, stored as f64 / 1e6, first_request.as_secs_f64() * 1e3]
    }
}

fn main() {
    let runs: usize = env::var("PEERS_RUNS").map_or(3, |runs| runs.parse().unwrap());
    let wanted =
        |peer: &System| env::var("PEERS_ONLY").ok().is_none_or(|only| only.split(',').any(|name| name == peer.name()));
    let peers = [System::Rig, System::Adk, System::Deepagents].into_iter().filter(wanted);
    let systems = Vec::from_iter([System::Flightdeck].into_iter().chain(peers));
    heading(&[&["Workload", "System"][..], &MEASURES, &["CPU, times Flightdeck's"]].concat());
    for (workload, script) in WORKLOADS.into_iter().filter(|(workload, _)| chosen(workload)) {
        let round = |_| Vec::from_iter(systems.iter().map(|system| system.run(script)));
        let rounds = Vec::from_iter((0..runs).map(round));
        let usual = |system: usize, measure: usize| median(rounds.iter().map(|round| round[system][measure]));
        for (place, system) in systems.iter().enumerate() {
            let names = [if place == 0 { format!("`{workload}`") } else { String::new() }, system.name().into()];
            let figures = (0..MEASURES.len()).map(|measure| usual(place, measure));
            row(names.into_iter().chain(figures.chain([usual(place, 0) / usual(0, 0)]).map(figure)));
        }
    }
}
