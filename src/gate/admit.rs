//! Takes a call's arguments in: what is stored, shown and executed from here on is this one redacted value.

use serde_json::{Map, Value};

use crate::{
    protocol::json,
    secrets::{MARKER, Secrets},
};

const LARGEST_ARGUMENTS: usize = 64 << 20;

pub struct Admitted {
    /// A JSON object, whatever was proposed: providers refuse a history that holds broken JSON.
    pub arguments: String,
    /// Why the call must not run.
    pub fault: Option<String>,
}

/// For arguments as a model wrote them. Broken JSON is never repaired, since a guess could be run,
/// and a number is never rounded.
pub fn admit_text(text: &str, cut_off: bool, secrets: &Secrets) -> Admitted {
    match json::parse(text) {
        Ok(value) => {
            let mut admitted = admit(value, secrets);
            admitted.fault = admitted.fault.or_else(|| json::long_number_error(text.as_bytes(), None));
            admitted
        }
        Err(_) if cut_off => {
            refuse("your reply reached its length limit before the arguments were complete. Make a smaller call")
        }
        Err(_) if text.trim().is_empty() => admit(Value::Null, secrets),
        Err(error) => refuse(&format!("the arguments are not valid JSON ({error})")),
    }
}

pub fn admit(value: Value, secrets: &Secrets) -> Admitted {
    let mut value = match value {
        Value::Object(_) => value,
        Value::Null => Value::Object(Map::new()),
        _ => return refuse("the arguments must be a JSON object"),
    };
    let marked = secrets.redact_value(&mut value);
    let arguments = value.to_string();
    if arguments.len() > LARGEST_ARGUMENTS {
        return refuse("the arguments are larger than 64 MiB");
    }
    let fault = marked
        .then(|| format!("the arguments hold a secret, or the marker {MARKER} that stands for one. Leave it out"));
    Admitted { arguments, fault }
}

fn refuse(fault: &str) -> Admitted {
    Admitted { arguments: "{}".into(), fault: Some(fault.into()) }
}
