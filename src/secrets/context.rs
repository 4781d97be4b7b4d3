//! Tells where a short password, or one that is an ordinary word, is being used as a password.

use std::{ops::Range, sync::LazyLock};

use regex::bytes::Regex;

/// How far before a value its name or its URL's scheme is looked for.
pub const LOOK_BACK: usize = 160;
const MAX_WORD_BYTES: usize = 12;

fn regex(pattern: &str) -> Regex {
    Regex::new(&format!("(?i-u){pattern}")).expect("it is valid")
}

/// Whether it reads like a word, such as `postgres` or `changeme`, and not like something generated.
pub fn is_word(value: &str) -> bool {
    let bytes = value.as_bytes();
    let is_vowel = |c: &u8| b"aeiouy".contains(&c.to_ascii_lowercase());
    let is_one_case = bytes.iter().skip(1).all(u8::is_ascii_lowercase) || bytes.iter().all(u8::is_ascii_uppercase);
    bytes.len() <= MAX_WORD_BYTES
        && bytes.iter().all(u8::is_ascii_alphabetic)
        && is_one_case
        && bytes.split(is_vowel).all(|consonants| consonants.len() < 5)
}

/// Whether the text at `at` is the password of a URL, or the whole value of a setting that is named like a password.
pub fn is_password_at(text: &[u8], at: Range<usize>) -> bool {
    const ASSIGNED: &str = r#"\\?["']?[ \t]*[:=][ \t]*\\?["']?$"#;
    static IN_URL: LazyLock<Regex> = LazyLock::new(|| regex(r"://[^\s:/]*:$"));
    static PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
        regex(&format!(r#"(password|passwd|pwd|[\W_]pass|secret){ASSIGNED}|--password[ \t]+["']?$|password '$"#))
    });
    static KEY: LazyLock<Regex> = LazyLock::new(|| regex(&format!("(token|key){ASSIGNED}|bearer $")));

    let (before, value) = (&text[at.start.saturating_sub(LOOK_BACK)..at.start], &text[at.clone()]);
    let next = text.get(at.end).copied().unwrap_or(b'\n');
    if next == b'@' && IN_URL.is_match(before) {
        return true;
    }
    if next.is_ascii_alphanumeric() || b"_-([".contains(&next) {
        return false;
    }
    // In `connect(password=password)` the value is a variable's name.
    let name = before.trim_ascii_end().strip_suffix(b"=").or(before.trim_ascii_end().strip_suffix(b":"));
    if name.is_some_and(|name| name.trim_ascii_end().ends_with(value)) {
        return false;
    }
    // Much that is called a key is no credential, so a plain word or number is left alone there.
    let is_mixed = value.iter().any(u8::is_ascii_digit) && value.iter().any(u8::is_ascii_alphabetic);
    PASSWORD.is_match(before) || (is_mixed && KEY.is_match(before))
}

/// For text that arrives in pieces: where its end may be the lead-up to a password.
pub fn unfinished_from(text: &str) -> usize {
    static UNFINISHED: LazyLock<Regex> =
        LazyLock::new(|| regex(r"([!-~]*(pass|pwd|secret|token|key|bearer)[!-~]*[ \t]*[:=]?[ \t]*)?[!-~]*$"));
    let from = text.floor_char_boundary(text.len().saturating_sub(LOOK_BACK));
    UNFINISHED.find(&text.as_bytes()[from..]).map_or(text.len(), |found| from + found.start())
}
