//! Known secret values, and their redaction from text as it enters.

mod connection_string;
mod context;

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::{Arc, OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
};

use aho_corasick::{AhoCorasick, MatchKind};
use base64::{Engine, prelude::BASE64_STANDARD};
pub use connection_string::passwords_in;
use serde_json::Value;

use crate::protocol::splice;

/// Replaces a secret in redacted text.
pub const REDACTION_MARKER: &str = "[flightdeck:redacted]";

/// Shorter values occur in ordinary text, so they are hidden only where they are used as a password.
const MIN_SECRET_BYTES: usize = 8;
/// Of a shorter value, too little is left in Base64 to tell it from other text.
const MIN_BASE64_SECRET_BYTES: usize = 12;

/// Whether a variable, header or parameter with this name usually holds a credential.
pub fn is_secret_name(name: &str) -> bool {
    const ENDINGS: [&str; 7] = ["token", "secret", "password", "passwd", "apikey", "credential", "credentials"];
    const WORDS: [&str; 7] = ["key", "pass", "pat", "auth", "authorization", "cookie", "dsn"];
    let name = name.to_ascii_lowercase();
    let words: Vec<&str> = name.split(|c: char| !c.is_ascii_alphanumeric()).collect();
    let names_a_place = words.last().is_some_and(|last| ["file", "path", "dir", "sock", "url", "env"].contains(last));
    // `PWD` alone is the working folder.
    if words.len() > 1 && words.last() == Some(&"pwd") {
        return true;
    }
    !names_a_place
        && words.iter().any(|word| WORDS.contains(word) || ENDINGS.iter().any(|ending| word.ends_with(ending)))
}

/// A shared set that only grows: a clone sees what any other clone registers.
#[derive(Clone, Default, derive_more::Debug)]
#[debug("Secrets")]
pub struct Secrets(Arc<RwLock<KnownSecrets>>);

#[derive(Default)]
struct KnownSecrets {
    /// Hidden wherever they are.
    everywhere: SecretPatterns,
    /// Hidden only where they are used as a password.
    as_password: SecretPatterns,
    /// The variables of the `.env` beside the cluster file. They never enter the environment of a process by themselves.
    file_variables: BTreeMap<String, String>,
    /// The names that have been looked up.
    used_variables: BTreeSet<String>,
}

#[derive(Default)]
struct SecretPatterns {
    spellings: BTreeSet<String>,
    /// Built at the first search after a change.
    finder: OnceLock<AhoCorasick>,
}

impl SecretPatterns {
    fn add(&mut self, spelling: String) {
        if self.spellings.insert(spelling) {
            self.finder.take();
        }
    }

    /// Adds the value, and its spellings in JSON and in URLs.
    fn add_value(&mut self, value: &str) {
        let json = Value::from(value).to_string();
        let in_form: String = url::form_urlencoded::byte_serialize(value.as_bytes()).collect();
        for spelling in [value.to_owned(), json[1..json.len() - 1].to_owned(), in_form.replace('+', "%20"), in_form] {
            self.add(spelling);
        }
    }

    fn max_len(&self) -> Option<usize> {
        self.spellings.iter().map(String::len).max()
    }

    fn find<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
        let build = || {
            let finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&self.spellings);
            finder.expect("the automaton's limits are far above the size of an environment")
        };
        let finder = (!self.spellings.is_empty()).then(|| self.finder.get_or_init(build));
        finder.into_iter().flat_map(move |finder| finder.find_iter(text)).map(|found| found.range())
    }
}

impl KnownSecrets {
    fn find<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
        let passwords = self.as_password.find(text).filter(move |at| context::is_password_at(text, at.clone()));
        self.everywhere.find(text).chain(passwords)
    }

    /// Where the end of the text may be the start of a secret. Its length if there is no such place.
    fn unfinished_from(&self, text: &str) -> usize {
        let spellings = &self.everywhere.spellings;
        let starts_secret =
            |end: &str| spellings.iter().any(|secret| secret.len() > end.len() && secret.starts_with(end));
        let from = text.floor_char_boundary(text.len().saturating_sub(self.everywhere.max_len().unwrap_or(0)));
        let mut starts = text[from..].char_indices().map(|(offset, _)| from + offset);
        let open = starts.find(|start| starts_secret(&text[*start..])).unwrap_or(text.len());
        if self.as_password.spellings.is_empty() { open } else { context::unfinished_from(&text[..open]) }
    }
}

/// The Base64 characters that depend on the value alone, for each of the three places where it can start in a group.
fn in_base64(value: &str) -> [String; 3] {
    [0, 1, 2].map(|offset| {
        let bytes = [&[0; 2][..offset], value.as_bytes()].concat();
        BASE64_STANDARD.encode(&bytes)[(offset * 8).div_ceil(6)..bytes.len() * 8 / 6].to_owned()
    })
}

impl Secrets {
    /// Registers a value, also as JSON, URLs and Base64 spell it. A short value or an ordinary word is hidden only
    /// where it is used as a password.
    pub fn register(&self, value: &str) {
        let value = value.trim();
        if value.len() < MIN_SECRET_BYTES || context::is_word(value) {
            return self.register_as_password(value);
        }
        let mut known = self.write();
        if known.everywhere.spellings.contains(value) {
            return;
        }
        known.everywhere.add_value(value);
        if value.len() >= MIN_BASE64_SECRET_BYTES {
            for spelling in in_base64(value) {
                known.everywhere.add(spelling);
            }
        }
    }

    /// The value of a variable that the cluster file names: from the environment, or else from its `.env`.
    pub fn variable(&self, name: &str) -> Option<String> {
        self.write().used_variables.insert(name.into());
        let exported = std::env::var(name).ok();
        if exported.as_ref().is_some_and(|value| !value.is_empty()) {
            return exported;
        }
        self.read().file_variables.get(name).cloned().or(exported)
    }

    /// The names that [`Self::variable`] has been asked for.
    pub fn used_variables(&self) -> BTreeSet<String> {
        self.read().used_variables.clone()
    }

    /// Replaces the variables of the `.env` file, and registers the credentials among them.
    pub fn set_file_variables(&self, variables: BTreeMap<String, String>) {
        for (name, value) in &variables {
            self.register_credentials_in(value);
            self.register_variable(name, value);
        }
        self.write().file_variables = variables;
    }

    fn register_as_password(&self, value: &str) {
        let is_switch = ["true", "false", "none", "null", "yes", "off"].contains(&value.to_lowercase().as_str());
        if value.len() >= 3 && !is_switch {
            self.write().as_password.add_value(value);
        }
    }

    /// Registers the values of all variables that are named like credentials. Many of them hold a plain setting,
    /// so a value that is too short for a key is hidden only where it is used as a password.
    pub fn register_from_environment(&self) {
        let variables =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        for (name, value) in variables {
            self.register_variable(&name, &value);
        }
    }

    fn register_variable(&self, name: &str, value: &str) {
        if is_secret_name(name) && !value.starts_with('/') {
            if value.len() >= 2 * MIN_SECRET_BYTES {
                self.register(value);
            } else {
                self.register_as_password(value.trim());
            }
        }
    }

    /// Registers the whole value if `name` is that of a credential, and in any case the credentials inside it.
    pub fn register_setting(&self, name: &str, value: &str) {
        self.register_credentials_in(value);
        if is_secret_name(name) {
            self.register(value);
        }
    }

    /// Registers the password in a URL or another connection string, and a URL's parameters that are named like credentials.
    pub fn register_credentials_in(&self, text: &str) {
        let url = url::Url::parse(text).ok();
        if url.as_ref().is_none_or(|url| url.password().is_none()) {
            for password in passwords_in(text) {
                self.register_password(password, text.matches(password).count() > 1);
            }
        }
        let Some(url) = url else { return };
        if let Some(password) = url.password() {
            let is_also_a_name =
                [url.username(), url.host_str().unwrap_or_default(), url.path().trim_matches('/')].contains(&password);
            for spelling in [password, &percent_encoding::percent_decode_str(password).decode_utf8_lossy()] {
                self.register_password(spelling, is_also_a_name);
            }
        }
        for (_, value) in url.query_pairs().filter(|(name, _)| is_secret_name(name)) {
            self.register(&value);
        }
    }

    /// Hiding it everywhere would hide a user, host or database of the same name too, and so give it away.
    fn register_password(&self, password: &str, is_also_a_name: bool) {
        if is_also_a_name && password.len() < 2 * MIN_SECRET_BYTES {
            self.register_as_password(password);
        } else {
            self.register(password);
        }
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let spans = self.spans(text);
        if spans.is_empty() { Cow::Borrowed(text) } else { splice(text, spans, |_| REDACTION_MARKER).into() }
    }

    pub fn redact_owned(&self, text: String) -> String {
        if let Cow::Owned(redacted) = self.redact(&text) { redacted } else { text }
    }

    /// Redacts every key and string, and tells whether any now holds the marker.
    pub fn redact_value(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) => {
                *text = self.redact_owned(std::mem::take(text));
                text.contains(REDACTION_MARKER)
            }
            Value::Array(items) => items.iter_mut().fold(false, |marked, item| self.redact_value(item) | marked),
            Value::Object(fields) => {
                if fields.keys().any(|key| self.found_in(key.as_bytes())) {
                    *fields = std::mem::take(fields)
                        .into_iter()
                        .map(|(key, value)| (self.redact(&key).into_owned(), value))
                        .collect();
                }
                fields.iter_mut().fold(false, |marked, (key, value)| {
                    self.redact_value(value) | marked | key.contains(REDACTION_MARKER)
                })
            }
            Value::Number(number) if self.found_in(number.to_string().as_bytes()) => {
                *value = REDACTION_MARKER.into();
                true
            }
            _ => false,
        }
    }

    pub fn found_in(&self, bytes: &[u8]) -> bool {
        self.read().find(bytes).next().is_some()
    }

    /// Where the secrets in `text` are, in order.
    pub fn spans(&self, text: &str) -> Vec<Range<usize>> {
        let mut spans: Vec<_> = self.read().find(text.as_bytes()).collect();
        spans.sort_by_key(|span| span.start);
        spans.dedup_by(|later, earlier| {
            let overlaps = later.start < earlier.end;
            if overlaps {
                earlier.end = earlier.end.max(later.end);
            }
            overlaps
        });
        spans
    }

    /// The length in bytes of the longest text that `spans` needs to see in order to find a secret.
    pub fn max_match_len(&self) -> usize {
        let known = self.read();
        let with_context = known.as_password.max_len().map(|length| context::LOOK_BACK + length + 1);
        known.everywhere.max_len().max(with_context).unwrap_or(0)
    }

    /// For text that arrives in pieces: takes from `pending`, redacted, all that cannot be the start of a secret.
    /// What is left in `pending` at the end has to be redacted too.
    pub fn take_redacted(&self, pending: &mut String) -> String {
        let mut open = self.read().unfinished_from(pending);
        if let Some(cut) = self.spans(pending).into_iter().find(|span| span.contains(&open)) {
            open = cut.start;
        }
        let rest = pending.split_off(open);
        self.redact_owned(std::mem::replace(pending, rest))
    }

    fn read(&self) -> RwLockReadGuard<'_, KnownSecrets> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, KnownSecrets> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn knowing(value: &str) -> Secrets {
        let secrets = Secrets::default();
        secrets.register(value);
        secrets
    }

    #[test]
    fn a_secret_is_found_as_json_and_urls_spell_it() {
        let secrets = knowing("pa\"ss/word 1");
        assert_eq!(
            secrets.redact(r#"pa"ss/word 1, pa\"ss/word 1, pa%22ss%2Fword+1"#),
            [REDACTION_MARKER; 3].join(", ")
        );
    }

    #[test]
    fn a_secret_split_across_pieces_is_never_released() {
        let (secrets, mut pending, mut shown) = (knowing("sk-0123456789"), String::new(), String::new());
        for c in "key sk-0123456789, not sk-01x.".chars() {
            pending.push(c);
            shown += &secrets.take_redacted(&mut pending);
        }
        assert_eq!(shown, format!("key {REDACTION_MARKER}, not sk-01x."));
    }

    #[test]
    fn a_weak_password_is_hidden_only_where_it_is_a_password_however_the_text_is_split() {
        for (password, text) in [
            ("postgres", "postgresql://postgres:#@localhost/postgres uses postgres\n"),
            ("postgres", "image: postgres\nPOSTGRES_PASSWORD: #\n{\"password\": \"#\"} key: postgres\n"),
            ("password", "connect(password=password) DB_PASSWORD=# redis://:#@cache\n"),
            ("root", "mysql --password # --user root; password = rooted\n"),
            ("abc123", "API_TOKEN=# in commit abc123\n"),
            ("xkqjzmwp", "a generated one, #, anywhere\n"),
        ] {
            let (secrets, whole) = (knowing(password), text.replace('#', password));
            assert_eq!(secrets.redact(&whole), text.replace('#', REDACTION_MARKER));
            let (mut pending, mut shown) = (String::new(), String::new());
            for c in whole.chars() {
                pending.push(c);
                shown += &secrets.take_redacted(&mut pending);
            }
            assert_eq!(shown, text.replace('#', REDACTION_MARKER));
        }
    }

    #[test]
    fn a_key_is_found_in_base64_wherever_it_starts() {
        let secrets = knowing("sk-0123456789");
        for before in ["", "a", "ab", "user:"] {
            assert!(secrets.found_in(BASE64_STANDARD.encode(format!("{before}sk-0123456789\n")).as_bytes()));
        }
    }

    #[test]
    fn keys_and_nested_strings_are_redacted() {
        let mut value = json!({"sk-0123456789": [{"a": "x sk-0123456789"}], "b": 1});
        assert!(knowing("sk-0123456789").redact_value(&mut value));
        assert_eq!(value, json!({REDACTION_MARKER: [{"a": format!("x {REDACTION_MARKER}")}], "b": 1}));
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
