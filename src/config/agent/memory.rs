//! An agent's memory files, and the files that they import with `@path`, as they go into its prompt.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use pulldown_cmark::{Event, Parser, Tag};
use regex::Regex;

use crate::config::{Agent, Cluster, expand_home, read_text};

/// As in Claude Code and Gemini CLI.
const MAX_IMPORT_DEPTH: usize = 5;
const MAX_FILES: usize = 100;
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
    let is_named = |real: &Path| agent.memory.iter().flatten().any(|file| cluster.resolve_path(file) == real);
    let mut seen = HashSet::new();
    // Each file with its depth. It is a stack, so that what a file imports comes right after that file.
    let mut pending: Vec<(PathBuf, usize)> = files.into_iter().rev().map(|file| (file, 0)).collect();
    while let Some((file, depth)) = pending.pop() {
        let content = match file.canonicalize() {
            Ok(real) if !seen.insert(real.clone()) => continue,
            Ok(_) if is_unapproved(&file) => Err(UNAPPROVED.into()),
            Ok(_) if depth > MAX_IMPORT_DEPTH => Err(format!("imports may go {MAX_IMPORT_DEPTH} files deep")),
            Ok(_) if depth > 0 && seen.len() > MAX_FILES => Err(format!("a prompt may have {MAX_FILES} files")),
            Ok(real) if depth > 0 && cluster.needs_trust_for_prompt(&real) && !is_named(&real) => {
                Err("it needs trust, and was not imported when the cluster file was loaded; run `reload`".into())
            }
            Ok(real) if agent.memory.is_none() && is_private(&real) => {
                Err("it leads out of the workspace, or not to Markdown".into())
            }
            Ok(real)
                if agent.memory.is_some()
                    && depth == 0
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
        if let (Some(_), Ok(content)) = (&agent.memory, &content) {
            pending.extend(imports_in(&file, content).into_iter().rev().map(|import| (import, depth + 1)));
        }
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        match content {
            Ok(content) => text += &format!("# Memory ({name})\n{}\n\n", content.trim().replace("\r\n", "\n")),
            Err(cause) => warnings.push(format!("{} is left out of the prompt: {cause}", file.display())),
        }
    }
    (text, warnings)
}

/// The files that `@path` names in a text, outside code. A word such as `@team` is no import, unless a file has that name.
fn imports_in(file: &Path, text: &str) -> Vec<PathBuf> {
    static IMPORT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?:^|\s)@((?:\\ |\S)+)").expect("it is valid"));
    if !text.contains('@') {
        return Vec::new();
    }
    let (mut prose, mut end) = (String::new(), 0);
    for (event, range) in Parser::new(text).into_offset_iter() {
        if matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_))) && range.start >= end {
            prose.extend([&text[end..range.start], " "]);
            end = range.end;
        }
    }
    prose += &text[end..];
    let mut imports = Vec::new();
    for (_, [written]) in IMPORT.captures_iter(&prose).map(|found| found.extract()) {
        let written =
            written.split('#').next().unwrap_or(written).trim_end_matches(['.', ',', ';', ':', '!', '?', ')', '*']);
        let path = file.with_file_name("").join(expand_home(written.replace("\\ ", " ")));
        if path.is_file() || written.ends_with(".md") {
            imports.push(path);
        }
    }
    imports
}

impl Cluster {
    /// Makes each imported file a source. One that needs trust joins the agent's `memory`, which is what the user is asked about.
    pub(in crate::config) fn load_memory_imports(&mut self) {
        let mut agents = std::mem::take(&mut self.agents);
        let (folder, mut by_list) = (self.file.with_file_name(""), HashMap::new());
        for agent in agents.values_mut() {
            let Some(named) = agent.memory.clone() else { continue };
            let imports: &BTreeSet<PathBuf> =
                by_list.entry(named).or_insert_with_key(|named: &Vec<PathBuf>| self.imports_of(named));
            for import in imports.iter().filter(|import| self.needs_trust_for_prompt(import)) {
                let path = import.strip_prefix(&folder).unwrap_or(import);
                Arc::make_mut(agent).memory.get_or_insert_default().push(path.into());
            }
        }
        self.agents = agents;
        self.sources.extend(by_list.into_values().flatten());
    }

    /// The canonical path of each file that these files import, directly or not.
    fn imports_of(&self, files: &[PathBuf]) -> BTreeSet<PathBuf> {
        let mut level: BTreeSet<PathBuf> = files.iter().map(|file| self.resolve_path(file)).collect();
        let mut found = BTreeSet::new();
        for _ in 0..MAX_IMPORT_DEPTH {
            for file in std::mem::take(&mut level).into_iter().filter(|file| file.is_file()) {
                for import in imports_in(&file, &read_text(&file).unwrap_or_default()) {
                    if import.canonicalize().is_ok_and(|real| real.is_file() && found.insert(real)) {
                        level.insert(import);
                    }
                }
            }
        }
        found
    }
}
