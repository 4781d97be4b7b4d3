//! Says why a YAML file could not be read, in the words of someone who writes one.

use serde::de::DeserializeOwned;
use serde_saphyr::{Error, MessageFormatter, UserMessageFormatter};

use super::yaml_options;
use crate::config::{SettingError, suggest};

const MAPPING_HINT: &str = "write `{ key: value }`, or each key on an indented line";
const QUOTE_HINT: &str = "quote text that holds `: ` or starts with `*`, `{` or `[`";

/// Never quotes a value, since it might be a secret.
pub fn explain_yaml_error<T: DeserializeOwned>(error: &Error, text: &str) -> SettingError {
    let message = UserMessageFormatter.format_message(error.original_error());
    let (cause, hint): (&str, &str) = match error.original_error() {
        Error::SerdeUnknownField { field, .. } if field == "api_key" => {
            ("unknown key `api_key`", "keys come only from the environment: name the variable with `api_key_env`")
        }
        Error::SerdeUnknownField { field, .. } if field.parse::<u16>().is_ok() => {
            (&format!("unknown key `{field}`"), "write numbers without commas, as 5000 or 5_000")
        }
        Error::SerdeUnknownField { field, expected, .. } => {
            (&format!("unknown key `{field}`"), &suggest(field, expected))
        }
        Error::SerdeUnknownVariant { variant, expected, .. } => {
            (&format!("unknown value `{variant}`"), &suggest(variant, expected))
        }
        Error::DuplicateMappingKey { .. } => (&message, "move its entries under the first one"),
        Error::SerdeMissingField { field, .. } => {
            (&format!("`{field}` is missing"), &format!("add `{field}:` to this entry"))
        }
        _ if text.trim().is_empty() => ("the file is empty", "`flightdeck init` writes an example"),
        _ if text.trim_start().starts_with("```") => {
            ("the file starts with a Markdown fence", "remove the lines with three backquotes")
        }
        _ if text.contains(":\u{a0}") => ("a colon is followed by a no-break space", "type a plain space in its place"),
        Error::Unexpected { .. } | Error::NullIntoString { .. } if is_left_blank(error, text) => {
            ("this key has no value", "indent its entries below it, write `{}` or `[]` for none, or remove the key")
        }
        Error::Unexpected { expected: "sequence start", .. } => {
            ("expected a list", "write `[one, two]`, or each item on a line that starts with `- `")
        }
        Error::Unexpected { expected: "mapping start", .. } => {
            ("expected keys with values", &keys_hint::<T>(error, text).unwrap_or(MAPPING_HINT.into()))
        }
        Error::SerdeInvalidType { expected, .. } => {
            (&format!("expected {expected}"), "change the value, or put it in quotes if it is meant as text")
        }
        Error::Unexpected { expected: "string scalar", .. } => ("expected text", QUOTE_HINT),
        Error::InvalidBooleanStrict { .. } | Error::InvalidScalar { ty: "boolean", .. } => {
            ("expected true or false", "`yes`, `no`, `on` and `off` are text")
        }
        Error::InvalidScalar { ty: "floating point", .. } => {
            ("expected a number", "write it like 30 or 0.5, with no unit; times are in seconds")
        }
        Error::InvalidScalar { ty: "u16", .. } => ("expected a whole number, up to 65535", "write only digits"),
        Error::InvalidScalar { ty, .. } if ty.starts_with('u') => {
            ("expected a whole number that is not negative or huge", "write only digits, with no unit")
        }
        Error::SerdeInvalidValue { expected, .. } if expected.contains("nonzero") => {
            ("expected a nonzero number", "give 1 or more, or remove the key")
        }
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
            (&message, "a file may nest 64 deep, and hold a million values once its aliases are expanded")
        }
        _ => (&message, &format!("check the value and the indentation (spaces, not tabs), and {QUOTE_HINT}")),
    };
    SettingError::new(cause, hint)
}

/// Names the keys of the block that a scalar stands in place of.
///
/// Serde lists a block's keys only for an unknown one, so the file is read again with such a key in that place.
fn keys_hint<T: DeserializeOwned>(error: &Error, text: &str) -> Option<String> {
    let span = error.location()?.span();
    let before: String = text.chars().take(span.offset() as usize).collect();
    let after: String = text.chars().skip((span.offset() + span.len()) as usize).collect();
    let probe = format!("{before}{{ '?': 0 }}{after}");
    match serde_saphyr::from_str_with_options::<T>(&probe, yaml_options()).err()?.original_error() {
        Error::SerdeUnknownField { field, expected, .. } if field == "?" => {
            Some(format!("{MAPPING_HINT}. The keys are: {}", expected.join(", ")))
        }
        _ => None,
    }
}

/// The parser reports a missing value at its key's colon.
fn is_left_blank(error: &Error, text: &str) -> bool {
    let Some(position) = error.location().filter(|position| position.line() > 0) else { return false };
    let line = text.lines().nth(position.line() as usize - 1).unwrap_or_default();
    let rest = line.chars().skip(position.column().saturating_sub(1) as usize);
    rest.take_while(|c| *c != '#').all(|c| c == ':' || c.is_whitespace())
}
