//! An agent's memory files, as they go into its prompt.

use std::path::Path;

use crate::config::{Agent, Cluster, read_text};

const MAX_MEMORY_BYTES: usize = 64 << 10;
pub const UNAPPROVED: &str =
    "it appeared during a shell command that no person approved; once that has ended, check it and `touch` it";

/// Returns the text of the agent's memory files as they are now, and a warning for each file that was left out.
pub fn read_memory(cluster: &Cluster, agent: &Agent, is_unapproved: impl Fn(&Path) -> bool) -> (String, Vec<String>) {
    let default_file = cluster.workspace.join("AGENTS.md");
    let files = match &agent.memory {
        Some(files) => files.iter().map(|file| cluster.resolve_path(file)).collect(),
        None if default_file.exists() => vec![default_file],
        None => Vec::new(),
    };
    // Nobody named the default file, so a link there must not carry another file to the model.
    let is_private =
        |real: &Path| !real.starts_with(&cluster.workspace) || real.extension().is_none_or(|ending| ending != "md");
    let (mut text, mut warnings) = (String::new(), Vec::new());
    for file in files {
        let content = match file.canonicalize() {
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
            _ => match read_text(&file) {
                Ok(content) if content.len() > MAX_MEMORY_BYTES => Err("it is larger than 64 KiB".into()),
                content => content.map_err(|error| error.to_string()),
            },
        };
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        match content {
            Ok(content) => text += &format!("# Memory ({name})\n{}\n\n", content.trim().replace("\r\n", "\n")),
            Err(cause) => warnings.push(format!("{} is left out of the prompt: {cause}", file.display())),
        }
    }
    (text, warnings)
}
