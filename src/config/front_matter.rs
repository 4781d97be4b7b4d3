//! Markdown that starts with YAML between `---` lines, read as leniently as the tools that people write it for.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::{Map, Value};

use super::yaml_options;

const MAX_DEPTH: usize = 6;
const MAX_FRONT_MATTER_BYTES: usize = 64 << 10;
/// Words that start a line of an example in a description, where YAML sees a key.
const DIALOGUE_WORDS: [&str; 11] = [
    "user",
    "assistant",
    "human",
    "User",
    "Assistant",
    "Human",
    "Context",
    "Example",
    "Examples",
    "Commentary",
    "Note",
];

pub struct FrontMatter<'a> {
    /// Keys are in lower case, with `_` in place of `-`.
    pub fields: Map<String, Value>,
    /// Keys whose values were not valid YAML, and were taken as text.
    pub invalid_keys: Vec<String>,
    pub body: &'a str,
    yaml: &'a str,
}

impl<'a> FrontMatter<'a> {
    pub fn parse(text: &'a str) -> Result<Self, String> {
        let (yaml, body) = split(text)?;
        if yaml.len() > MAX_FRONT_MATTER_BYTES {
            return Err("its front matter is larger than 64 KiB".into());
        }
        let mut invalid_keys = Vec::new();
        let entries = entries(yaml);
        let whole = if entries.iter().any(|entry| entry.has_dialogue) { None } else { parse_mapping(yaml) };
        let fields = whole.unwrap_or_else(|| {
            entries.iter().flat_map(|entry| parse_entry_leniently(entry, &mut invalid_keys)).collect()
        });
        let fields = fields.into_iter().map(|(key, value)| (key.to_lowercase().replace('-', "_"), value));
        Ok(Self { fields: fields.collect(), invalid_keys, body: body.trim(), yaml })
    }

    /// For a file that need not have front matter.
    pub fn parse_optional(text: &'a str) -> Result<Self, String> {
        if text.trim_start().lines().next().is_some_and(|line| line.trim_end() == "---") {
            return Self::parse(text);
        }
        Ok(Self { fields: Map::new(), invalid_keys: Vec::new(), body: text.trim(), yaml: "" })
    }

    /// Also looks under `metadata`, where the Agent Skills format puts a client's own keys.
    pub fn get(&self, key: &str) -> Option<&Value> {
        let in_metadata = || {
            let metadata = self.fields.get("metadata")?;
            metadata.get(key).or_else(|| metadata.get(key.replace('_', "-")))
        };
        self.fields.get(key).or_else(in_metadata).filter(|value| !value.is_null())
    }

    /// The value on one line, or `None` if it is blank.
    pub fn text(&self, key: &str) -> Option<String> {
        let text = to_plain_text(self.get(key)?).split_whitespace().join(" ");
        (!text.is_empty()).then_some(text)
    }

    pub fn flag(&self, key: &str) -> bool {
        self.text(key).is_some_and(|text| !["false", "no", "off", "0"].contains(&text.to_lowercase().as_str()))
    }

    /// A list, or text with commas or spaces between its items. Brackets hold an item together: `Bash(git add:*)`.
    pub fn list(&self, key: &str) -> Option<Vec<String>> {
        let mut depth = 0;
        let between_items = |c: char| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            depth <= 0 && (c == ',' || c.is_whitespace())
        };
        Some(match self.get(key)? {
            Value::Array(items) => items.iter().map(to_plain_text).collect(),
            other => {
                to_plain_text(other).split(between_items).filter(|item| !item.is_empty()).map(Into::into).collect()
            }
        })
    }

    /// The version as it is written, since YAML reads `1.10` as the number 1.1.
    pub fn version(&self) -> Option<String> {
        let number = self.get("version")?.as_f64();
        let values =
            self.yaml.split(':').filter_map(|rest| rest.trim_start().split([' ', ',', '}', '\r', '\n']).next());
        let mut written = values.filter(|text| text.contains('.') && number.is_some() && text.parse().ok() == number);
        written.next().map(Into::into).or_else(|| self.text("version"))
    }
}

fn split(text: &str) -> Result<(&str, &str), &'static str> {
    let is_fence = |line: &str| line.trim_end() == "---";
    let opened = text.trim_start().split_once('\n').filter(|(first, _)| is_fence(first));
    let (_, rest) =
        opened.ok_or("it has no front matter; start it with `---`, `name:`, `description:` and `---`, a line each")?;
    let mut length = 0;
    for line in rest.split_inclusive('\n') {
        if is_fence(line) {
            return Ok((&rest[..length], &rest[length + line.len()..]));
        }
        length += line.len();
    }
    Err("its front matter is never closed; add a `---` line after it")
}

fn parse_mapping(yaml: &str) -> Option<Map<String, Value>> {
    // Skills come from anywhere, so aliases may not make one much larger than its text.
    let (mut options, size) = (yaml_options(), yaml.len() + 100);
    options.budget = serde_saphyr::budget! { max_events: 4 * size, max_total_scalar_bytes: 16 * size };
    serde_saphyr::from_str_with_options(yaml, options).ok()
}

/// A top-level key, with the lines that follow it.
struct Entry {
    text: String,
    /// It is a description with lines such as `user: …` in it.
    has_dialogue: bool,
}

fn entries(yaml: &str) -> Vec<Entry> {
    let is_key = |key: &&str| {
        key.starts_with(char::is_alphabetic) && key.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
    };
    let lines: Vec<&str> = yaml.lines().filter(|line| !line.starts_with('#')).collect();
    let last_example_end = lines.iter().rposition(|line| line.contains("</example>")).unwrap_or(0);
    let (mut entries, mut in_description, mut in_example) = (Vec::<Entry>::new(), false, false);
    for (index, line) in lines.into_iter().enumerate() {
        let key = line.split_once(':').map(|(key, _)| key.trim_end()).filter(is_key);
        let is_dialogue = in_description
            && key.is_some_and(|key| DIALOGUE_WORDS.contains(&key) || (in_example && index <= last_example_end));
        match entries.last_mut() {
            Some(entry) if key.is_none() || is_dialogue => {
                entry.text.extend(["\n", line]);
                entry.has_dialogue |= is_dialogue;
            }
            _ => {
                in_description = key.is_some_and(|key| key.eq_ignore_ascii_case("description"));
                entries.push(Entry { text: line.into(), has_dialogue: false });
            }
        }
        if line.contains("example>") {
            in_example = line.rfind("<example>") > line.rfind("</example>");
        }
    }
    entries
}

fn parse_entry_leniently(entry: &Entry, invalid_keys: &mut Vec<String>) -> Map<String, Value> {
    let parsed = parse_mapping(&entry.text).or_else(|| parse_mapping(&entry.text.replace("\n\t", "\n  ")));
    parsed.filter(|fields| !entry.has_dialogue || fields.len() == 1).unwrap_or_else(|| {
        let Some((key, text)) = entry.text.split_once(':') else { return Map::new() };
        invalid_keys.push(key.trim().into());
        Map::from_iter([(key.trim().into(), text.trim().into())])
    })
}

fn to_plain_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        Value::Array(items) => items.iter().map(to_plain_text).join("; "),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| format!("{key}: {}", to_plain_text(value))).join("; ")
        }
        other => other.to_string(),
    }
}

/// Makes a name usable for an agent, a tool or a folder, by joining its allowed parts with `-`.
pub fn slug(name: &str, allowed: impl Fn(char) -> bool) -> String {
    name.split(|c| !allowed(c)).filter(|word| !word.is_empty()).join("-")
}

/// The Markdown files below a folder, by name.
pub(super) fn markdown_files(folder: &Path, warnings: &mut Vec<String>) -> Vec<PathBuf> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).hidden(true).follow_links(true).max_depth(Some(MAX_DEPTH)).sort_by_file_name(Ord::cmp);
    let mut files = Vec::new();
    for entry in walk.build() {
        match entry {
            Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_file()) => files.push(entry.into_path()),
            Ok(_) => {}
            Err(error) => warnings.push(format!("skipped: {error}")),
        }
    }
    files.retain(|path| is_markdown(path));
    files
}

pub(super) fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("md"))
}
