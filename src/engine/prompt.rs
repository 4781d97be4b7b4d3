//! An agent's system prompt.

use std::{
    fmt::Write,
    path::{Path, PathBuf},
};

use crate::config::{Agent, Cluster, read_text};

const LARGEST_MEMORY: usize = 64 << 10;
pub const UNAPPROVED: &str = "it has appeared while a shell command runs that no person approved";

pub fn prompt(cluster: &Cluster, agent: &Agent, skills: &str, memory: &str) -> String {
    let identity = format!("You are the agent {}. {}", agent.name, agent.description);
    let mut team = String::new();
    for member in agent.subagents.iter().filter_map(|name| cluster.agents.get(name)) {
        if team.is_empty() {
            team += include_str!("../../assets/prompts/supervisor.md");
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
    let parts =
        [&identity, include_str!("../../assets/prompts/agent.md"), &team, skills, memory, &output, &agent.instructions];
    parts.into_iter().map(str::trim).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// The agent's memory files as they are now, and a line on each that was left out.
pub fn memory(cluster: &Cluster, agent: &Agent, is_unapproved: impl Fn(&Path) -> bool) -> (String, Vec<String>) {
    let usual = || Vec::from_iter(Some(cluster.workspace.join("AGENTS.md")).filter(|file| file.exists()));
    let files: Vec<PathBuf> =
        agent.memory.as_ref().map_or_else(usual, |files| files.iter().map(|file| cluster.resolve(file)).collect());
    let (mut text, mut left_out) = (String::new(), Vec::new());
    for file in files {
        // Nobody named the usual file, so a link there must not carry another file to the model.
        let is_private = |real: &PathBuf| {
            !real.starts_with(&cluster.workspace) || real.extension().is_none_or(|ending| ending != "md")
        };
        let read = match file.canonicalize() {
            _ if is_unapproved(&file) => Err(UNAPPROVED.into()),
            Ok(real) if agent.memory.is_none() && is_private(&real) => {
                Err("it leads out of the workspace, or not to Markdown".into())
            }
            Ok(real) if !real.is_file() => Err("it is not a file".into()),
            _ => read_text(&file).map_err(|error| error.to_string()),
        };
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        match read.and_then(
            |read| if read.len() > LARGEST_MEMORY { Err("it is larger than 64 KiB".into()) } else { Ok(read) },
        ) {
            Ok(read) => _ = writeln!(text, "# Memory ({name})\n{}\n", read.trim().replace("\r\n", "\n")),
            Err(cause) => left_out.push(format!("{} is left out of the prompt: {cause}", file.display())),
        }
    }
    (text, left_out)
}
