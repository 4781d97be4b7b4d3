//! Known secret values, and their redaction from text as it enters.

use std::{
    borrow::Cow,
    collections::BTreeSet,
    sync::{Arc, PoisonError, RwLock},
};

use aho_corasick::{AhoCorasick, MatchKind};
use serde_json::Value;

/// Stands where a secret was.
pub const MARKER: &str = "[flightdeck:redacted]";

/// Shorter values turn up in ordinary text too often to be told from it.
const SHORTEST: usize = 8;

/// Whether a variable, header or parameter with this name usually holds a credential.
pub fn is_secret_name(name: &str) -> bool {
    const ENDINGS: [&str; 7] = ["token", "secret", "password", "passwd", "apikey", "credential", "credentials"];
    const WORDS: [&str; 7] = ["key", "pass", "pat", "auth", "authorization", "cookie", "dsn"];
    let name = name.to_ascii_lowercase();
    let words: Vec<&str> = name.split(|letter: char| !letter.is_ascii_alphanumeric()).collect();
    let names_a_place = words.last().is_some_and(|last| ["file", "path", "dir", "sock", "url", "env"].contains(last));
    !names_a_place
        && words.iter().any(|word| WORDS.contains(word) || ENDINGS.iter().any(|ending| word.ends_with(ending)))
}

/// A shared set that only grows: a clone sees what any other clone learns.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Known>>);

#[derive(Default)]
struct Known {
    spellings: BTreeSet<String>,
    finder: Option<AhoCorasick>,
}

impl std::fmt::Debug for Secrets {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Secrets")
    }
}

impl Secrets {
    /// Learns a value, also as JSON and URLs spell it.
    pub fn learn(&self, value: &str) {
        let value = value.trim();
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if value.len() < SHORTEST || known.spellings.contains(value) {
            return;
        }
        let json = Value::from(value).to_string();
        let in_url = url::form_urlencoded::byte_serialize(value.as_bytes()).collect();
        known.spellings.extend([value.to_owned(), json[1..json.len() - 1].to_owned(), in_url]);
        let finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&known.spellings);
        known.finder = Some(finder.expect("the automaton's limits are far above the size of an environment"));
    }

    /// Learns the long values of all variables that are named like credentials. A short one, such as a local
    /// database's password, is too often an ordinary word to be kept from every call.
    pub fn learn_from_environment(&self) {
        let variables =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let is_key = |value: &str| value.len() >= 2 * SHORTEST && !value.starts_with('/');
        variables
            .filter(|(name, value)| is_secret_name(name) && is_key(value))
            .for_each(|(_, value)| self.learn(&value));
    }

    /// Learns the password in a URL, and the values of parameters that are named like credentials.
    pub fn learn_from_url(&self, text: &str) {
        let Ok(url) = url::Url::parse(text) else { return };
        if let Some(password) = url.password() {
            self.learn(password);
            self.learn(&percent_encoding::percent_decode_str(password).decode_utf8_lossy());
        }
        url.query_pairs().filter(|(name, _)| is_secret_name(name)).for_each(|(_, value)| self.learn(&value));
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.read(|known| match &known.finder {
            Some(finder) if finder.is_match(text) => {
                Cow::Owned(finder.replace_all(text, &vec![MARKER; finder.patterns_len()]))
            }
            _ => Cow::Borrowed(text),
        })
    }

    pub fn redact_owned(&self, text: String) -> String {
        if let Cow::Owned(redacted) = self.redact(&text) { redacted } else { text }
    }

    /// Redacts every key and string, and tells whether any now holds the marker.
    pub fn redact_value(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) => {
                *text = self.redact_owned(std::mem::take(text));
                text.contains(MARKER)
            }
            Value::Array(items) => items.iter_mut().fold(false, |marked, item| self.redact_value(item) | marked),
            Value::Object(fields) => {
                if fields.keys().any(|key| self.found_in(key.as_bytes())) {
                    *fields = std::mem::take(fields)
                        .into_iter()
                        .map(|(key, value)| (self.redact(&key).into_owned(), value))
                        .collect();
                }
                fields
                    .iter_mut()
                    .fold(false, |marked, (key, value)| self.redact_value(value) | marked | key.contains(MARKER))
            }
            Value::Number(number) if self.found_in(number.to_string().as_bytes()) => {
                *value = MARKER.into();
                true
            }
            _ => false,
        }
    }

    pub fn found_in(&self, bytes: &[u8]) -> bool {
        self.read(|known| known.finder.as_ref().is_some_and(|finder| finder.is_match(bytes)))
    }

    /// Where the secrets in `text` are, in order.
    pub fn spans(&self, text: &str) -> Vec<std::ops::Range<usize>> {
        self.read(|known| known.finder.iter().flat_map(|finder| finder.find_iter(text)).map(|at| at.range()).collect())
    }

    /// The length in bytes of the longest text that `spans` can find.
    pub fn longest(&self) -> usize {
        self.read(|known| known.finder.as_ref().map_or(0, AhoCorasick::max_pattern_len))
    }

    /// For text that arrives in pieces: takes from `pending`, redacted, all that cannot be the start of a secret.
    pub fn release(&self, pending: &mut String) -> String {
        let mut ready = self.redact(pending).into_owned();
        let open = self.read(|known| {
            let longest = known.spellings.iter().map(String::len).max().unwrap_or(0);
            let from = ready.floor_char_boundary(ready.len().saturating_sub(longest));
            let mut starts = ready[from..].char_indices().map(|(offset, _)| from + offset);
            starts.find(|start| known.spellings.iter().any(|secret| secret.starts_with(&ready[*start..])))
        });
        *pending = ready.split_off(open.unwrap_or(ready.len()));
        ready
    }

    fn read<T>(&self, look: impl FnOnce(&Known) -> T) -> T {
        look(&self.0.read().unwrap_or_else(PoisonError::into_inner))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn knowing(value: &str) -> Secrets {
        let secrets = Secrets::default();
        secrets.learn(value);
        secrets
    }

    #[test]
    fn a_secret_is_found_as_json_and_urls_spell_it() {
        let secrets = knowing("pa\"ss/word 1");
        assert_eq!(secrets.redact(r#"pa"ss/word 1, pa\"ss/word 1, pa%22ss%2Fword+1"#), [MARKER; 3].join(", "));
    }

    #[test]
    fn a_secret_split_across_pieces_is_never_released() {
        let (secrets, mut pending, mut shown) = (knowing("sk-0123456789"), String::new(), String::new());
        for letter in "key sk-0123456789, not sk-01x.".chars() {
            pending.push(letter);
            shown += &secrets.release(&mut pending);
        }
        assert_eq!(shown, format!("key {MARKER}, not sk-01x."));
    }

    #[test]
    fn keys_and_nested_strings_are_redacted() {
        let mut value = json!({"sk-0123456789": [{"a": "x sk-0123456789"}], "b": 1});
        assert!(knowing("sk-0123456789").redact_value(&mut value));
        assert_eq!(value, json!({MARKER: [{"a": format!("x {MARKER}")}], "b": 1}));
    }

    #[test]
    fn names_of_credentials_are_told_from_names_of_places() {
        let names = [
            "OPENAI_API_KEY",
            "x-api-key",
            "PGPASSWORD",
            "Authorization",
            "PATH",
            "SSH_AUTH_SOCK",
            "TOKEN_FILE",
            "KEYBOARD",
        ];
        assert_eq!(names.map(is_secret_name), [true, true, true, true, false, false, false, false]);
    }
}
