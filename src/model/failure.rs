//! Why one attempt failed, sorted by what to do next. Providers agree on no error codes, so their words count too.

use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::outbound;

/// The most that a reply's text, calls and attachments may hold.
pub const LARGEST_REPLY: usize = 16 << 20;
/// Each token comes in an envelope of some hundred bytes.
pub const LARGEST_STREAM: usize = 256 << 20;

#[derive(Debug)]
pub struct Failure {
    pub class: Class,
    /// Not yet redacted.
    pub cause: String,
    pub retry_after: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Class {
    /// May well not happen again.
    Passing,
    Unreachable,
    Overflow,
    NoBalance,
    Unauthorized,
    NotFound,
    Refused,
}

const OVERFLOW: [&str; 16] = [
    "context_length_exceeded",
    "exceed_context_size",
    "context length",
    "context size",
    "context window",
    "context_window_exceeded",
    "context limit",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "maximum prompt length",
    "range of input length",
    "input token count",
    "exceeded model token limit",
    "reduce the length of the messages",
    "prompt exceeds max length",
];
const NO_BALANCE: [&str; 9] = [
    "insufficient_quota",
    "insufficient balance",
    "insufficient_balance",
    "insufficient credits",
    "credit balance",
    "exceeded_current_quota",
    "billing_hard_limit",
    "arrearage",
    "余额不足",
];

impl Failure {
    pub fn new(class: Class, cause: impl Into<String>) -> Self {
        Self { class, cause: cause.into(), retry_after: None }
    }

    pub fn cut() -> Self {
        Self::new(Class::Passing, "the connection closed before the reply was complete")
    }

    pub fn too_large() -> Self {
        Self::new(Class::Refused, "its reply is too large to be a real one")
    }

    pub fn of_transport(error: &reqwest::Error) -> Self {
        let cause = outbound::cause(error);
        if error.is_redirect() || error.is_builder() {
            Self::new(Class::Refused, cause)
        } else if error.is_connect() && cause.contains("certificate") {
            Self::new(Class::Refused, format!("{cause} (SSL_CERT_FILE names the certificates to trust)"))
        } else if error.is_connect() {
            Self::new(Class::Unreachable, format!("cannot connect: {cause}"))
        } else {
            Self::new(Class::Passing, format!("the connection broke: {cause}"))
        }
    }

    pub fn of_status(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let message = crate::protocol::json::parse(body).ok().and_then(|body| message_in(&body).map(str::to_owned));
        let cause = format!("HTTP {status}: {}", message.as_deref().unwrap_or(body));
        Self {
            class: classify(status, body),
            cause: cause.trim_end_matches([':', ' ']).into(),
            retry_after: outbound::retry_after(headers),
        }
    }

    /// An error that arrived in the body of a 200.
    pub fn of_event(error: &Value) -> Self {
        let whole = error.to_string();
        let fields = error.get("error").unwrap_or(error);
        let code = ["code", "status", "status_code"].iter().find_map(|key| {
            let code = fields[key].as_u64().or_else(|| fields[key].as_str()?.parse().ok())?;
            u16::try_from(code).ok().filter(|code| (400..600).contains(code))
        });
        let named = [("invalid_request", 400), ("authentication", 401), ("invalid_api_key", 401), ("not_found", 404)];
        let status = code.or_else(|| named.iter().find(|(name, _)| whole.contains(name)).map(|(_, status)| *status));
        let cause = format!("it reported an error: {}", message_in(error).unwrap_or(&whole));
        Self::new(classify(status.unwrap_or(500), &whole), cause)
    }

    /// A reason for stopping that means that the reply is not the model's answer.
    pub fn of_stop_reason(reason: &str) -> Option<Self> {
        let class = match reason.to_ascii_lowercase().as_str() {
            "error" | "abort" | "network_error" | "insufficient_system_resource" | "failed" | "cancelled" => {
                Class::Passing
            }
            "malformed_function_call" => Class::Passing,
            "content_filter" | "sensitive" | "refusal" | "safety" | "recitation" | "prohibited_content" => {
                Class::Refused
            }
            "blocklist" | "spii" => Class::Refused,
            "model_context_window_exceeded" => Class::Overflow,
            _ => return None,
        };
        Some(Self::new(class, format!("the provider stopped the reply, with the reason `{reason}`")))
    }
}

fn classify(status: u16, body: &str) -> Class {
    let body = body.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| body.contains(phrase));
    match status {
        402 => Class::NoBalance,
        _ if says(&NO_BALANCE) => Class::NoBalance,
        401 | 403 | 407 => Class::Unauthorized,
        429 => Class::Passing,
        413 => Class::Overflow,
        _ if says(&OVERFLOW) => Class::Overflow,
        404 | 405 => Class::NotFound,
        501 | 505 => Class::Refused,
        408 | 409 | 425 | 500.. => Class::Passing,
        _ => Class::Refused,
    }
}

fn message_in(body: &Value) -> Option<&str> {
    match body {
        Value::String(message) => Some(message),
        Value::Array(errors) => message_in(errors.first()?),
        _ => ["error", "message", "detail", "msg"].iter().find_map(|key| message_in(body.get(key)?)),
    }
}
