//! Finds the external agents that are installed, without starting any.

use crate::{config::AgentPreset, sandbox::find_program};

const KEY: &str = "    acp: ";

/// Gives an example's external agents the installed presets in turn. Returns a line on what was found, if anything was.
pub fn use_installed(cluster: &mut String) -> String {
    let presets = AgentPreset::ALL.into_iter().map(AgentPreset::settings);
    let names: Vec<_> =
        presets.filter(|preset| find_program(preset.command).is_some()).map(|preset| preset.name).collect();
    if names.is_empty() {
        return String::new();
    }
    let found = format!("Found these coding agents: {}.", names.join(", "));
    if !cluster.contains(KEY) {
        return format!("{found} To use one, give an agent `acp: {}`, or try `init mixed-team`.\n", names[0]);
    }
    let (mut edited, mut used) = (String::new(), 0);
    for line in cluster.lines() {
        if line.starts_with(KEY) {
            edited += &format!("{KEY}{}\n", names[used % names.len()]);
            used += 1;
        } else {
            edited += &format!("{line}\n");
        }
    }
    *cluster = edited;
    format!("{found}\n")
}
