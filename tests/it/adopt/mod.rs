//! What a project has for other agent tools: instructions, agents, commands and server lists. Models are scripted.

mod agents;
mod commands;
mod init;
mod instructions;
mod lists;

use flightdeck::{config::Cluster, secrets::Secrets};
use serde_json::json;

use crate::support::*;

fn load(project: &Project) -> Cluster {
    Cluster::load(&project.dir.join("flightdeck.yaml"), &Secrets::default()).unwrap()
}

/// As an editor on Windows saves it.
fn saved(text: &str) -> String {
    format!("\u{feff}{}\r\n\r\n", text.replace('\n', "\r\n"))
}

fn ask_for_trust(project: &mut Project) {
    project.env.push(("FLIGHTDECK_TRUST".into(), String::new()));
}
