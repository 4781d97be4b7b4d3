//! Tests of a run's result. A batch line's `expected` value and a test case's `result` are both judged here.

use regex::Regex;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::input::LineFields;
use crate::{
    config::CompiledSchema,
    protocol::{json::Exact, summary_line},
};

const KEYS: [&str; 5] = ["contains", "words", "equals", "matches", "schema"];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ResultTests {
    #[serde(deserialize_with = "one_or_many")]
    contains: Vec<String>,
    /// Like `contains`, but in any letter case, and not as part of a longer word or number.
    #[serde(deserialize_with = "one_or_many")]
    words: Vec<String>,
    /// Text, apart from the space around it, or any other JSON value.
    equals: Option<Value>,
    matches: Option<Pattern>,
    schema: Option<CompiledSchema>,
}

/// A fraction is refused, since `3.50` would be read as `3.5`.
fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    struct Texts;

    impl<'de> de::Visitor<'de> for Texts {
        type Value = Vec<String>;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("a text, or a list of texts")
        }

        fn visit_str<E>(self, text: &str) -> Result<Vec<String>, E> {
            Ok(vec![text.into()])
        }

        fn visit_u64<E>(self, number: u64) -> Result<Vec<String>, E> {
            Ok(vec![number.to_string()])
        }

        fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Vec<String>, A::Error> {
            Vec::deserialize(de::value::SeqAccessDeserializer::new(items))
        }
    }

    deserializer.deserialize_any(Texts)
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Pattern(Regex);

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Regex::new(&text).map(Self)
    }
}

impl ResultTests {
    /// The tests that a line's `expected` field stands for. `None` if it has none, or it is blank.
    pub fn of_line(fields: &LineFields) -> Result<Option<Self>, String> {
        let Some((_, expected)) = fields.iter().find(|(name, _)| name.trim().eq_ignore_ascii_case("expected")) else {
            return Ok(None);
        };
        let invalid = |error: serde_json::Error| format!("its `expected` cannot be used: {error}");
        let json = || serde_json::to_value(expected).map_err(invalid);
        Ok(Some(match expected {
            Exact::Other(Value::Null) => return Ok(None),
            Exact::Other(Value::String(text)) if text.trim().is_empty() => return Ok(None),
            Exact::Object(fields) if !fields.is_empty() && fields.keys().all(|key| KEYS.contains(&key.as_str())) => {
                Self::deserialize(json()?).map_err(invalid)?
            }
            Exact::Object(_) | Exact::Array(_) => Self { equals: Some(json()?), ..Self::default() },
            Exact::Other(Value::String(text)) => Self { words: vec![text.trim().into()], ..Self::default() },
            Exact::Number(_) | Exact::Other(_) => Self { words: vec![expected.to_string()], ..Self::default() },
        }))
    }

    /// A sentence for each test that the result fails.
    pub fn unmet(&self, result: &str) -> Vec<String> {
        let (mut unmet, shown) = (Vec::new(), summary_line(result, 200));
        for text in self.contains.iter().filter(|text| !result.contains(*text)) {
            unmet.push(format!("the result does not contain `{text}`: {shown}"));
        }
        for words in self.words.iter().filter(|words| !has_words(result, words)) {
            unmet.push(format!("the result does not have the words `{words}`: {shown}"));
        }
        if let Some(expected) = self.equals.as_ref().filter(|expected| !equals(result, expected)) {
            unmet.push(format!("the result does not equal `{expected}`: {shown}"));
        }
        if let Some(Pattern(regex)) = self.matches.as_ref().filter(|pattern| !pattern.0.is_match(result)) {
            unmet.push(format!("the result does not match `{regex}`: {shown}"));
        }
        if let Some(schema) = &self.schema {
            let value = serde_json::from_str(result).map_err(|error| format!("it is not JSON: {error}"));
            if let Err(error) = value.and_then(|value| schema.check(&value)) {
                unmet.push(format!("the result does not fit the schema: {error}"));
            }
        }
        unmet
    }
}

fn equals(result: &str, expected: &Value) -> bool {
    match expected {
        Value::String(text) => result.trim() == text.trim(),
        _ => serde_json::from_str(result).is_ok_and(|value: Value| value == *expected),
    }
}

/// `42` is in "It is 42." but not in "142", "-42" or "42.5".
fn has_words(result: &str, words: &str) -> bool {
    let (result, words) = (result.to_lowercase(), words.to_lowercase());
    result.match_indices(&words).any(|(start, _)| {
        let (before, after) = (&result[..start], &result[start + words.len()..]);
        let has_sign = before.strip_suffix('-').is_some_and(|rest| !rest.ends_with(char::is_alphanumeric));
        let is_negated = has_sign && words.starts_with(|first: char| first.is_ascii_digit());
        !is_negated
            && !runs_on(words.chars().next(), before.chars().rev())
            && !runs_on(words.chars().last(), after.chars())
    })
}

/// Whether the characters next to `edge` carry on its word or number. Chinese and Japanese put no space between words.
fn runs_on(edge: Option<char>, mut next: impl Iterator<Item = char>) -> bool {
    let is_spelled = |character: char| character.is_lowercase() || character.is_ascii_digit();
    match (edge, next.next()) {
        (Some('0'..='9'), Some('.' | ',')) => next.next().is_some_and(|character| character.is_ascii_digit()),
        (Some(edge), Some(neighbour)) => is_spelled(edge) && is_spelled(neighbour),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_text_is_read_like_a_list_of_one() {
        for yaml in
            ["{ contains: '42', words: '42' }", "{ contains: 42, words: 42 }", "{ contains: [42], words: [42] }"]
        {
            let tests: ResultTests = crate::config::YamlSource::new("case".as_ref(), yaml.into()).parse().unwrap();
            assert_eq!(["It is 42.", "142", "none"].map(|result| tests.unmet(result).len()), [0, 1, 2], "{yaml}");
        }
    }

    #[test]
    fn words_are_not_found_inside_longer_ones() {
        for (result, words) in
            [("It is 42.", "42"), ("PARIS, France", "Paris"), ("答案是北京。", "北京"), ("INC-7", "7")]
        {
            assert!(has_words(result, words), "{result}");
        }
        for result in ["142", "-42", "42.5", "1,42", "0.42", "42nd", ""] {
            assert!(!has_words(result, "42"), "{result}");
        }
        assert!(!has_words("incorrect", "correct"));
    }
}
