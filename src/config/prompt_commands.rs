//! Prompts that are kept as Markdown files, as in `.claude/commands`, and used as `/name arguments`.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::{Captures, Regex};
use serde::Serialize;

use super::{
    Cluster, FrontMatter, PATH_HINT, YamlSource, is_markdown, is_name_char, markdown_files, read_text, slug, suggest,
};

pub const DEFAULT_COMMAND_DIR: &str = ".claude/commands";
const USED_KEYS: [&str; 3] = ["description", "argument_hint", "arguments"];
const MAX_EXPANDED_BYTES: usize = 64 << 20;
/// Claude Code runs these commands itself. Here the agent does, so that policy and the sandbox apply.
const RUN_NOTE: &str =
    "Where the text above has !`COMMAND`, first run that command, and read its output in that place.";

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$(?:ARGUMENTS\[(\d+)\]|(\d+)\b|([A-Za-z_]\w*))").expect("it is valid"));

#[derive(Debug, Clone, Serialize)]
pub struct PromptCommand {
    pub description: Option<String>,
    pub argument_hint: Option<String>,
    /// Names for its arguments, in order.
    argument_names: Vec<String>,
    body: String,
}

impl PromptCommand {
    fn read(path: &Path, warnings: &mut Vec<String>) -> Result<Self, String> {
        // A link must not carry a file such as `.env` into a prompt.
        if !path.canonicalize().is_ok_and(|real| is_markdown(&real)) {
            return Err("it is a link to a file that is not Markdown".into());
        }
        let text = read_text(path).map_err(|error| error.to_string())?;
        let front = FrontMatter::parse_optional(&text)?;
        if front.body.is_empty() {
            return Err("it has no prompt".into());
        }
        let unused: Vec<&str> =
            front.fields.keys().map(String::as_str).filter(|key| !USED_KEYS.contains(key)).collect();
        if !unused.is_empty() {
            warnings.push(format!("{}: not used: {}", path.display(), unused.join(", ").replace('_', "-")));
        }
        Ok(Self {
            description: front.text("description"),
            argument_hint: front.text("argument_hint"),
            argument_names: front.list("arguments").unwrap_or_default(),
            body: front.body.replace("\r\n", "\n"),
        })
    }

    fn expand(&self, arguments: &str) -> Result<String, String> {
        if PLACEHOLDER.find_iter(&self.body).count().saturating_mul(arguments.len()) > MAX_EXPANDED_BYTES {
            return Err(format!("with these arguments the prompt may be over {} MiB", MAX_EXPANDED_BYTES >> 20));
        }
        // The shell's grammar would drop `#123` as a comment, so quotes are all that is read.
        static WORD: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#""([^"]*)"|'([^']*)'|(\S+)"#).expect("it is valid"));
        let words: Vec<&str> = WORD.captures_iter(arguments).map(|found| found.extract::<1>().1[0]).collect();
        // Claude Code counted from `$1` at first, and counts from `$0` now.
        let counts_from_zero =
            PLACEHOLDER.captures_iter(&self.body).any(|found| found.get(1).is_some() || &found[0] == "$0");
        let mut takes_arguments = false;
        let expanded = PLACEHOLDER.replace_all(&self.body, |found: &Captures| {
            let number = found.get(1).or(found.get(2)).and_then(|digits| digits.as_str().parse::<usize>().ok());
            let value = match (number, found.get(3).map(|name| name.as_str())) {
                (Some(number), _) => {
                    let index = number.checked_sub(usize::from(!counts_from_zero));
                    index.and_then(|index| words.get(index).copied())
                }
                (_, Some("ARGUMENTS")) => Some(arguments),
                (_, name) => {
                    let index = self.argument_names.iter().position(|own| Some(own.as_str()) == name);
                    index.map(|index| words.get(index).copied().unwrap_or_default())
                }
            };
            takes_arguments |= value.is_some();
            value.unwrap_or(&found[0]).to_owned()
        });
        let mut prompt = expanded.into_owned();
        if !takes_arguments && !arguments.is_empty() {
            prompt += &format!("\n\nARGUMENTS: {arguments}");
        }
        if self.body.contains("!`") {
            prompt += &format!("\n\n{RUN_NOTE}");
        }
        Ok(prompt)
    }
}

impl Cluster {
    /// `folders` is the `command_dirs` key. The file `git/sync.md` is the command `git:sync`.
    pub(super) fn load_commands(&mut self, folders: Option<Vec<PathBuf>>, source: &YamlSource) {
        let are_named = folders.is_some();
        for (index, written) in folders.unwrap_or_else(|| vec![DEFAULT_COMMAND_DIR.into()]).iter().enumerate() {
            let Some(folder) = self.resolve_path(written).canonicalize().ok().filter(|folder| folder.is_dir()) else {
                if are_named {
                    let cause = format!("{} is not a folder", written.display());
                    source.report(&["command_dirs", &index.to_string()], cause, PATH_HINT);
                }
                continue;
            };
            self.sources.push(folder.clone());
            for path in markdown_files(&folder, &mut self.warnings) {
                let inner = path.strip_prefix(&folder).unwrap_or(&path).with_extension("");
                let parts: Vec<String> = inner.iter().map(|part| slug(&part.to_string_lossy(), is_name_char)).collect();
                let name = parts.join(":").to_lowercase();
                match PromptCommand::read(&path, &mut self.warnings) {
                    Ok(_) if self.commands.contains_key(&name) => {
                        self.warnings.push(format!("{}: skipped: an earlier file is also `/{name}`", path.display()));
                    }
                    Ok(command) => {
                        self.add_source(&path);
                        self.commands.insert(name, command);
                    }
                    Err(cause) => self.warnings.push(format!("{}: skipped: {cause}", path.display())),
                }
            }
        }
    }

    /// What a person's prompt stands for. One that does not start with `/name` stands for itself.
    pub fn expand_command(&self, prompt: String) -> Result<String, String> {
        let Some(line) = prompt.strip_prefix('/').filter(|_| !self.commands.is_empty()) else { return Ok(prompt) };
        let (written, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let name = written.to_lowercase();
        if let Some(command) = self.commands.get(&name) {
            return command.expand(arguments.trim());
        }
        let ending = format!(":{name}");
        let in_folders: Vec<&str> =
            self.commands.keys().map(String::as_str).filter(|own| own.ends_with(&ending)).collect();
        let is_name = !name.is_empty() && name.chars().all(|c| is_name_char(c) || c == ':');
        match in_folders[..] {
            [only] => self.commands[only].expand(arguments.trim()),
            [] if !is_name || Path::new("/").join(written).exists() => Ok(prompt),
            [] => Err(format!(
                "there is no command `/{written}`; {} (to send the text as it is, start it with a space)",
                suggest(&name, self.commands.keys())
            )),
            _ => Err(format!("`/{written}` could be any of: /{}", in_folders.join(", /"))),
        }
    }
}
