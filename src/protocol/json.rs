//! Reads JSON from outside where `serde_json` alone would lose something.
//!
//! It refuses a lone surrogate escape, which JavaScript and Python write when they cut a text inside an emoji, and it
//! rounds a number that does not fit in 64 bits.

use std::{borrow::Cow, fmt, ops::Range};

use indexmap::IndexMap;
use serde::{Serialize, Serializer, de::DeserializeOwned, ser::Error as _};
use serde_json::{Value, value::RawValue};

use super::summary_line;

const ESCAPE_LENGTH: usize = 6;
pub const HIGH_SURROGATES: Range<u16> = 0xd800..0xdc00;
pub const LOW_SURROGATES: Range<u16> = 0xdc00..0xe000;
/// The most significant digits that a program prints for a 64-bit float.
const FLOAT_DIGITS: usize = 17;

/// The UTF-16 code unit of the `\uXXXX` escape at `at`.
fn escaped_unit(json: &[u8], at: usize) -> Option<u16> {
    let digits = json.get(at..at + ESCAPE_LENGTH)?.strip_prefix(b"\\u")?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

/// The place and the code unit of each surrogate escape that lacks its other half.
pub fn lone_surrogates(json: &[u8]) -> impl Iterator<Item = (Range<usize>, u16)> {
    // Most JSON has many escapes, but none of this kind.
    let mut next = if memchr::memmem::find(json, b"\\u").is_some() { 0 } else { json.len() };
    std::iter::from_fn(move || {
        loop {
            let at = next + memchr::memchr(b'\\', json.get(next..)?)?;
            next = at + 2;
            let Some(unit) = escaped_unit(json, at) else { continue };
            next = at + ESCAPE_LENGTH;
            let is_high = HIGH_SURROGATES.contains(&unit);
            if is_high && escaped_unit(json, next).is_some_and(|low| LOW_SURROGATES.contains(&low)) {
                next += ESCAPE_LENGTH;
            } else if is_high || LOW_SURROGATES.contains(&unit) {
                return Some((at..next, unit));
            }
        }
    })
}

/// Replaces each lone surrogate escape with that of U+FFFD.
pub fn repair_bytes(json: &[u8]) -> Cow<'_, [u8]> {
    let mut repaired = Cow::Borrowed(json);
    for (place, _) in lone_surrogates(json) {
        repaired.to_mut()[place].copy_from_slice(b"\\ufffd");
    }
    repaired
}

/// As [`repair_bytes`], for text.
pub fn repair(json: &str) -> Cow<'_, str> {
    match repair_bytes(json.as_bytes()) {
        Cow::Borrowed(_) => Cow::Borrowed(json),
        Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()),
    }
}

/// Parses repaired JSON. A long number is rounded.
pub fn parse<T: DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    serde_json::from_str(&repair(json))
}

/// Parses repaired JSON, and refuses a long number. This is for the arguments of a call.
pub fn parse_exact<T: DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    let parsed = parse(json)?;
    match long_number_error(json.as_bytes(), None) {
        Some(error) => Err(serde::de::Error::custom(error)),
        None => Ok(parsed),
    }
}

/// Parses repaired JSON. A long number becomes a string of the same digits.
pub fn parse_keeping_digits(json: &str) -> serde_json::Result<Value> {
    serde_json::from_slice(&quote_long_numbers(&repair_bytes(json.as_bytes()), None))
}

/// The places of the strings, numbers, brackets and colons. The JSON need not be valid.
fn tokens(json: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let starts_token =
            |byte: &u8| matches!(byte, b'"' | b'-' | b'0'..=b'9' | b'[' | b']' | b'{' | b'}' | b':' | b',');
        let start = next + json.get(next..)?.iter().position(starts_token)?;
        next = start + 1;
        match json[start] {
            b'"' => loop {
                next += memchr::memchr2(b'"', b'\\', json.get(next..)?)? + 1;
                if json[next - 1] == b'"' {
                    break;
                }
                next += 1;
            },
            b'-' | b'0'..=b'9' => {
                while matches!(json.get(next), Some(b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-')) {
                    next += 1;
                }
            }
            _ => {}
        }
        Some(start..next)
    })
}

/// About how many values the JSON holds, without parsing it.
pub fn count_values(json: &[u8]) -> usize {
    tokens(json).filter(|token| matches!(json[token.start], b',' | b':' | b'[' | b'{')).count()
}

fn significant_digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
}

/// Whether a `Value` would hold another number than the one that is written.
fn is_long(number: &str) -> bool {
    let Ok(float) = number.parse::<f64>() else { return false };
    if !number.contains(['.', 'e', 'E']) {
        return number.parse::<i64>().is_err() && number.parse::<u64>().is_err();
    }
    let written = significant_digits(number);
    if written == significant_digits(&format!("{float:e}")) {
        return false;
    }
    // C prints the float 0.1 as 0.10000000000000001, which is still that float.
    let precision = written.len().saturating_sub(1);
    written.len() > FLOAT_DIGITS || written != significant_digits(&format!("{float:.precision$e}"))
}

/// The places of the long numbers. With a `key`, only of those within a field of that name, at any depth.
fn long_numbers(json: &[u8], key: Option<&str>) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let (mut depth, mut field_depth, mut last_string) = (0, None, &json[..0]);
    for token in tokens(json) {
        match json[token.start] {
            b'"' => last_string = &json[token.start + 1..token.end - 1],
            b':' if field_depth.is_none() && key.map(str::as_bytes) == Some(last_string) => field_depth = Some(depth),
            b':' => {}
            b'[' | b'{' => depth += 1,
            byte @ (b']' | b'}' | b',') => {
                if field_depth == Some(depth) {
                    field_depth = None;
                }
                depth -= i64::from(byte != b',');
            }
            _ if key.is_some() && field_depth.is_none() => {}
            _ if str::from_utf8(&json[token.clone()]).is_ok_and(is_long) => found.push(token),
            _ => {}
        }
    }
    found
}

pub fn has_long_number(json: &str) -> bool {
    !long_numbers(json.as_bytes(), None).is_empty()
}

/// Why a call cannot be made with these arguments, which are the field `key` if there is one.
pub fn long_number_error(json: &[u8], key: Option<&str>) -> Option<String> {
    let number = String::from_utf8_lossy(&json[long_numbers(json, key).into_iter().next()?]);
    Some(format!(
        "the number {} has too many digits to be passed on exactly. Send it as a string, or with fewer digits",
        summary_line(&number, 60)
    ))
}

/// Puts quotes around the long numbers. With a `key`, only around those within a field of that name.
pub fn quote_long_numbers<'a>(json: &'a [u8], key: Option<&str>) -> Cow<'a, [u8]> {
    if key.is_some_and(|key| memchr::memmem::find(json, key.as_bytes()).is_none()) {
        return Cow::Borrowed(json);
    }
    let (mut quoted, mut copied) = (Vec::new(), 0);
    for number in long_numbers(json, key) {
        for piece in [&json[copied..number.start], b"\"", &json[number.clone()], b"\""] {
            quoted.extend_from_slice(piece);
        }
        copied = number.end;
    }
    if quoted.is_empty() {
        return Cow::Borrowed(json);
    }
    quoted.extend_from_slice(&json[copied..]);
    Cow::Owned(quoted)
}

/// A JSON value whose numbers stay as they were written.
#[derive(Debug, Clone, PartialEq)]
pub enum Exact {
    Number(String),
    Array(Vec<Exact>),
    Object(IndexMap<String, Exact>),
    /// A string, a boolean or null.
    Other(Value),
}

impl Exact {
    pub fn parse(json: &str) -> serde_json::Result<Self> {
        let json = repair(json);
        let value = serde_json::from_slice(&quote_long_numbers(json.as_bytes(), None))?;
        Self::of(value, serde_json::from_str(&json)?)
    }

    /// `value` is `raw` parsed, which has shown that it is valid and not nested too deeply.
    fn of(value: Value, raw: &RawValue) -> serde_json::Result<Self> {
        Ok(match value {
            Value::Array(items) => {
                let raws: Vec<&RawValue> = serde_json::from_str(raw.get())?;
                Self::Array(
                    items.into_iter().zip(raws).map(|(item, raw)| Self::of(item, raw)).collect::<Result<_, _>>()?,
                )
            }
            Value::Object(fields) => {
                let raws: IndexMap<String, &RawValue> = serde_json::from_str(raw.get())?;
                let mut exact = IndexMap::new();
                for ((key, field), raw) in fields.into_iter().zip(raws.into_values()) {
                    exact.insert(key, Self::of(field, raw)?);
                }
                Self::Object(exact)
            }
            _ if matches!(raw.get().as_bytes().first(), Some(b'-' | b'0'..=b'9')) => Self::Number(raw.get().into()),
            other => Self::Other(other),
        })
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::Other(value) = self { value.as_str() } else { None }
    }

    /// Rewrites every key and string. A number that `rewrite` changes becomes a string.
    pub fn rewrite(&mut self, rewrite: &impl Fn(&str) -> String) {
        match self {
            Self::Number(number) => {
                let text = rewrite(number);
                if text != *number {
                    *self = Self::Other(text.into());
                }
            }
            Self::Array(items) => items.iter_mut().for_each(|item| item.rewrite(rewrite)),
            Self::Object(fields) => {
                for (key, mut field) in std::mem::take(fields) {
                    field.rewrite(rewrite);
                    fields.insert(rewrite(&key), field);
                }
            }
            Self::Other(Value::String(text)) => *text = rewrite(text),
            Self::Other(_) => {}
        }
    }
}

impl Serialize for Exact {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Number(number) => {
                RawValue::from_string(number.clone()).map_err(S::Error::custom)?.serialize(serializer)
            }
            Self::Array(items) => items.serialize(serializer),
            Self::Object(fields) => fields.serialize(serializer),
            Self::Other(value) => value.serialize(serializer),
        }
    }
}

impl fmt::Display for Exact {
    /// Compact JSON. Only long numbers keep their spelling, so that without one it is what `Value` would print.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let written = serde_json::to_string(self).map_err(|_| fmt::Error)?;
        if has_long_number(&written) {
            return f.write_str(&written);
        }
        serde_json::from_str::<Value>(&written).map_err(|_| fmt::Error)?.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::any, sample::select, test_runner::TestRunner};

    use super::*;

    #[test]
    fn escapes_decode_as_lossy_utf_16_does() {
        let units = vec(select(vec![0xd83d_u16, 0xde00, 0xdbff, 0x5c, 0x75, 0x22, 0xe9]), 0..8);
        let holds = |units: Vec<u16>| {
            let escapes: String = units.iter().map(|unit| format!("\\u{unit:04X}")).collect();
            let read: String = parse(&format!(r#""{escapes}\\ud83d""#)).unwrap();
            assert_eq!(read, String::from_utf16_lossy(&units) + r"\ud83d");
            Ok(())
        };
        TestRunner::deterministic().run(&units, holds).unwrap();
    }

    #[test]
    fn a_number_is_long_only_if_it_would_change() {
        for number in [
            "18446744073709551616",
            "-9223372036854775809",
            "0.1234567890123456789",
            "9007199254740993.0",
            "1e999",
            "1e-999",
        ] {
            assert!(has_long_number(number), "{number}");
            assert_eq!(Exact::parse(&format!(" [ {number} ]")).unwrap().to_string(), format!("[{number}]"));
        }
        for number in ["18446744073709551615", "-0", "0.0", "1.10", "1E3", "0.10000000000000001", r#""1e999\"1e999""#] {
            assert!(!has_long_number(number), "{number}");
        }
        let holds = |float: f64| {
            assert!(!has_long_number(&format!("[{}, {float:.16e}]", Value::from(float))));
            Ok(())
        };
        TestRunner::deterministic().run(&any::<f64>(), holds).unwrap();
    }

    #[test]
    fn only_the_named_field_is_quoted() {
        let json = br#"{"a": 1e999, "data": {"b": [1e999, 1], "c": 1e999}, "d": [{"data": 1e999}, 1e999]}"#;
        let quoted = br#"{"a": 1e999, "data": {"b": ["1e999", 1], "c": "1e999"}, "d": [{"data": "1e999"}, 1e999]}"#;
        assert_eq!(*quote_long_numbers(json, Some("data")), *quoted);
    }
}
