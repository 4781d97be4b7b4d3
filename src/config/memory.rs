//! An agent's memory files, as they go into its prompt.

use std::{
    fmt::Write,
    path::{Path, PathBuf},
};

use super::{Agent, Cluster, read_text};

const MAX_MEMORY_BYTES: usize = 64 << 10;
pub const UNAPPROVED: &str =
    "it appeared during a shell command that no person approved; once that has ended, check it and `touch` it";

/// The agent's memory files as they are now, and a line on each that was left out.
pub fn read_memory(cluster: &Cluster, agent: &Agent, is_unapproved: impl Fn(&Path) -> bool) -> (String, Vec<String>) {
    let usual = || Vec::from_iter(Some(cluster.workspace.join("AGENTS.md")).filter(|file| file.exists()));
    let files: Vec<PathBuf> =
        agent.memory.as_ref().map_or_else(usual, |files| files.iter().map(|file| cluster.resolve_path(file)).collect());
    let (mut text, mut left_out) = (String::new(), Vec::new());
    for file in files {
        // Nobody named the usual file, so a link there must not carry another file to the model.
        let is_private = |real: &PathBuf| {
            !real.starts_with(&cluster.workspace) || real.extension().is_none_or(|ending| ending != "md")
        };
        let read = match file.canonicalize() {
            Ok(_) if is_unapproved(&file) => Err(UNAPPROVED.into()),
            Ok(real) if agent.memory.is_none() && is_private(&real) => {
                Err("it leads out of the workspace, or not to Markdown".into())
            }
            Ok(real)
                if agent.memory.is_some()
                    && real != file
                    && !cluster.sources.contains(&real)
                    && cluster.needs_trust_for_prompt(&real) =>
            {
                Err("it has come to lead to another file since the cluster file was loaded; run `reload`".into())
            }
            Ok(real) if !real.is_file() => Err("it is not a file".into()),
            _ => read_text(&file).map_err(|error| error.to_string()),
        };
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        match read.and_then(|read| {
            if read.len() > MAX_MEMORY_BYTES { Err("it is larger than 64 KiB".into()) } else { Ok(read) }
        }) {
            Ok(read) => _ = writeln!(text, "# Memory ({name})\n{}\n", read.trim().replace("\r\n", "\n")),
            Err(cause) => left_out.push(format!("{} is left out of the prompt: {cause}", file.display())),
        }
    }
    (text, left_out)
}
