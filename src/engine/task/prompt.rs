//! An agent's system prompt.

use std::fmt::Write;

use crate::config::{Agent, Cluster};

pub fn system_prompt(cluster: &Cluster, agent: &Agent, skills: &str, memory: &str) -> String {
    let identity = format!("You are the agent {}. {}", agent.name, agent.description);
    let mut team = String::new();
    for member in agent.subagents.iter().filter_map(|name| cluster.agents.get(name)) {
        if team.is_empty() {
            team += include_str!("../../../assets/prompts/supervisor.md");
        }
        let _ = write!(team, "- {}: {}", member.name, member.description.trim());
        let _ = match (&member.input_schema, &member.input_fields) {
            (Some(schema), _) => writeln!(team, " Its `input`: {}", schema.source),
            (None, fields) if !fields.is_empty() => writeln!(team, " Its `input` has: {}", fields.join(", ")),
            _ => writeln!(team),
        };
    }
    let output = match &agent.output_schema {
        Some(schema) => format!("Your result must be only JSON that fits this schema: {}", schema.source),
        None if agent.output_fields.is_empty() => String::new(),
        None => format!("Your result must be only a JSON object with: {}", agent.output_fields.join(", ")),
    };
    let parts = [
        &identity,
        include_str!("../../../assets/prompts/agent.md"),
        &team,
        skills,
        memory,
        &output,
        &agent.instructions,
    ];
    parts.into_iter().map(str::trim).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}
