//! Markdown that starts with YAML between `---` lines, read as leniently as the tools that people write it for.

use serde_json::{Map, Value};

use super::yaml_options;

const MAX_FRONT_MATTER_BYTES: usize = 64 << 10;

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
        let fields = parse_mapping(yaml).unwrap_or_else(|| {
            entries(yaml).flat_map(|entry| parse_entry_leniently(&entry, &mut invalid_keys)).collect()
        });
        let fields = fields.into_iter().map(|(key, value)| (key.to_lowercase().replace('-', "_"), value));
        Ok(Self { fields: fields.collect(), invalid_keys, body: body.trim(), yaml })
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
        let text = to_plain_text(self.get(key)?).split_whitespace().collect::<Vec<_>>().join(" ");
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

/// Each top-level key, with the lines that follow it.
fn entries(yaml: &str) -> impl Iterator<Item = String> {
    let is_key = |key: &str| {
        key.starts_with(char::is_alphabetic) && key.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
    };
    let mut lines = yaml.lines().filter(|line| !line.starts_with('#')).peekable();
    std::iter::from_fn(move || {
        let mut entry = lines.next()?.to_owned();
        while let Some(line) =
            lines.next_if(|line| !line.split_once(':').is_some_and(|(key, _)| is_key(key.trim_end())))
        {
            entry.extend(["\n", line]);
        }
        Some(entry)
    })
}

fn parse_entry_leniently(entry: &str, invalid_keys: &mut Vec<String>) -> Map<String, Value> {
    parse_mapping(entry).or_else(|| parse_mapping(&entry.replace("\n\t", "\n  "))).unwrap_or_else(|| {
        let Some((key, text)) = entry.split_once(':') else { return Map::new() };
        invalid_keys.push(key.trim().into());
        Map::from_iter([(key.trim().into(), text.trim().into())])
    })
}

fn to_plain_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        Value::Array(items) => items.iter().map(to_plain_text).collect::<Vec<_>>().join("; "),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| format!("{key}: {}", to_plain_text(value))).collect::<Vec<_>>().join("; ")
        }
        other => other.to_string(),
    }
}

/// Makes a name usable for an agent, a tool or a folder, by joining its allowed parts with `-`.
pub fn slug(name: &str, allowed: impl Fn(char) -> bool) -> String {
    name.split(|c| !allowed(c)).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}
