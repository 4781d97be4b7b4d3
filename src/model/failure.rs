//! Why one attempt failed, sorted by what to do next. Providers agree on no error codes, so their words count too.

use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::outbound;

/// The most that a reply's text, calls and attachments may hold.
pub const MAX_REPLY_BYTES: usize = 16 << 20;
/// Each token of a stream comes in some hundred bytes of JSON.
pub const MAX_STREAM_BYTES: usize = 256 << 20;

#[derive(Debug)]
pub struct RequestFailure {
    pub class: FailureClass,
    /// Not yet redacted.
    pub cause: String,
    pub retry_after: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FailureClass {
    /// A retry may succeed.
    Transient,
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

impl RequestFailure {
    pub fn new(class: FailureClass, cause: impl Into<String>) -> Self {
        Self { class, cause: cause.into(), retry_after: None }
    }

    pub fn closed_early() -> Self {
        Self::new(FailureClass::Transient, "the connection closed before the reply was complete")
    }

    pub fn too_large() -> Self {
        Self::new(FailureClass::Refused, "its reply is too large to be a real one")
    }

    pub fn from_transport(error: &reqwest::Error) -> Self {
        let cause = outbound::root_cause(error);
        if error.is_redirect() || error.is_builder() {
            Self::new(FailureClass::Refused, cause)
        } else if error.is_connect() && cause.contains("certificate") {
            Self::new(FailureClass::Refused, format!("{cause} (SSL_CERT_FILE names the certificates to trust)"))
        } else if error.is_connect() {
            Self::new(FailureClass::Unreachable, format!("cannot connect: {cause}"))
        } else {
            Self::new(FailureClass::Transient, format!("the connection broke: {cause}"))
        }
    }

    pub fn from_status(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let message = crate::protocol::json::parse(body).ok().and_then(|body| message_in(&body).map(str::to_owned));
        let cause = format!("HTTP {status}: {}", message.as_deref().unwrap_or(body));
        Self {
            class: classify(status, body),
            cause: cause.trim_end_matches([':', ' ']).into(),
            retry_after: outbound::retry_after(headers),
        }
    }

    /// An error that arrived in the body of a 200.
    pub fn from_event(error: &Value) -> Self {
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
    pub fn from_stop_reason(reason: &str) -> Option<Self> {
        let class = match reason.to_ascii_lowercase().as_str() {
            "error" | "abort" | "network_error" | "insufficient_system_resource" | "failed" | "cancelled" => {
                FailureClass::Transient
            }
            "malformed_function_call" => FailureClass::Transient,
            "content_filter" | "sensitive" | "refusal" | "safety" | "recitation" | "prohibited_content" => {
                FailureClass::Refused
            }
            "blocklist" | "spii" => FailureClass::Refused,
            "model_context_window_exceeded" => FailureClass::Overflow,
            _ => return None,
        };
        Some(Self::new(class, format!("the provider stopped the reply, with the reason `{reason}`")))
    }
}

impl From<reqwest::Error> for RequestFailure {
    fn from(error: reqwest::Error) -> Self {
        Self::from_transport(&error)
    }
}

fn classify(status: u16, body: &str) -> FailureClass {
    let body = body.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| body.contains(phrase));
    match status {
        402 => FailureClass::NoBalance,
        _ if says(&NO_BALANCE) => FailureClass::NoBalance,
        401 | 403 | 407 => FailureClass::Unauthorized,
        429 => FailureClass::Transient,
        413 => FailureClass::Overflow,
        _ if says(&OVERFLOW) => FailureClass::Overflow,
        404 | 405 => FailureClass::NotFound,
        501 | 505 => FailureClass::Refused,
        408 | 409 | 425 | 500.. => FailureClass::Transient,
        _ => FailureClass::Refused,
    }
}

fn message_in(body: &Value) -> Option<&str> {
    match body {
        Value::String(message) => Some(message),
        Value::Array(errors) => message_in(errors.first()?),
        _ => ["error", "message", "detail", "msg"].iter().find_map(|key| message_in(body.get(key)?)),
    }
}
