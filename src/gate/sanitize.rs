//! Takes a call's arguments in: what is stored, shown and executed from here on is this one redacted value.

use serde_json::{Map, Value};

use super::convert::convert_arguments;
use crate::{
    protocol::json,
    secrets::{REDACTION_MARKER, Secrets},
};

const MAX_ARGUMENT_BYTES: usize = 64 << 20;

pub struct SanitizedArguments {
    /// A JSON object, whatever was proposed: providers refuse a history that holds broken JSON.
    pub arguments: String,
    /// Why the call must not run.
    pub error: Option<String>,
}

/// For arguments as a model wrote them. Broken JSON is never repaired, since a guess could be run,
/// and a number is never rounded. Values that differ from `schema` only in form are converted.
pub fn sanitize_text(text: &str, cut_off: bool, schema: Option<&Value>, secrets: &Secrets) -> SanitizedArguments {
    match json::parse(text) {
        Ok(mut value) => {
            if let Some(schema) = schema {
                convert_arguments(&mut value, schema);
            }
            let mut admitted = sanitize_arguments(value, secrets);
            admitted.error = admitted.error.or_else(|| json::long_number_error(text.as_bytes(), None));
            admitted
        }
        Err(_) if cut_off => {
            refuse("your reply reached its length limit before the arguments were complete. Make a smaller call")
        }
        Err(_) if text.trim().is_empty() => sanitize_arguments(Value::Null, secrets),
        Err(error) => refuse(&format!("the arguments are not valid JSON ({error})")),
    }
}

pub fn sanitize_arguments(value: Value, secrets: &Secrets) -> SanitizedArguments {
    let mut value = match value {
        Value::Object(_) => value,
        Value::Null => Value::Object(Map::new()),
        _ => return refuse("the arguments must be a JSON object"),
    };
    let marked = secrets.redact_value(&mut value);
    let arguments = value.to_string();
    if arguments.len() > MAX_ARGUMENT_BYTES {
        return refuse("the arguments are larger than 64 MiB");
    }
    let error = marked.then(|| {
        format!("the arguments hold a secret, or the marker {REDACTION_MARKER} that stands for one. Leave it out")
    });
    SanitizedArguments { arguments, error }
}

fn refuse(error: &str) -> SanitizedArguments {
    SanitizedArguments { arguments: "{}".into(), error: Some(error.into()) }
}
