//! Why one attempt failed, sorted by what to do next. Providers agree on no error codes, so their words count too.

use std::{sync::LazyLock, time::Duration};

use regex::Regex;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::{config::Provider, outbound};

/// The most that a reply's text, calls and attachments may hold.
pub const MAX_REPLY_BYTES: usize = 16 << 20;
pub const MAX_CALLS: usize = 10_000;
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
    /// A limit for each minute was reached, and the server did not say how long to wait.
    Throttled,
    Unreachable,
    Overflow,
    NoBalance,
    Unauthorized,
    NotFound,
    Refused,
    /// The provider's policy forbids the request or the reply.
    Blocked,
    /// The reply is empty, is a refusal, or did not end normally.
    NoAnswer,
    CallAsText,
    /// `api_key_command` gave no token.
    NoToken,
    /// The server refused something in the history that can be changed.
    Repairable(Repair),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Repair {
    /// Signed or encrypted reasoning is no longer valid.
    RemoveReasoning,
    /// With a thinking budget, the last reply must start with thinking, and it has none.
    DisableThinking,
    /// One of Gemini's signatures is missing or not valid.
    SkipSignatures,
    FillReasoning,
    AlternateRoles,
}

/// A refusal that has both phrases of a row calls for its repair.
const REPAIRS: [(&str, &str, Repair); 15] = [
    ("must start with a thinking block", "", Repair::DisableThinking),
    ("thought_signature", "", Repair::SkipSignatures),
    ("thought signature", "", Repair::SkipSignatures),
    ("thinking", "signature", Repair::RemoveReasoning),
    ("thinking", "cannot be modified", Repair::RemoveReasoning),
    ("must contain thinking", "", Repair::RemoveReasoning),
    ("redacted_thinking", "invalid `data`", Repair::RemoveReasoning),
    ("invalid_encrypted_content", "", Repair::RemoveReasoning),
    ("reasoning", "provided without its required", Repair::RemoveReasoning),
    ("reasoning_content", "passed back", Repair::FillReasoning),
    ("reasoning_content", "missing", Repair::FillReasoning),
    ("roles must alternate", "", Repair::AlternateRoles),
    ("role 'user' after role", "", Repair::AlternateRoles),
    ("successive user", "", Repair::AlternateRoles),
    ("should alternate", "role", Repair::AlternateRoles),
];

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
const NO_BALANCE: [&str; 13] = [
    "api usage limits",
    "spend limit",
    "spend_limit",
    "free allocated quota",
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

/// DashScope gives its limit of tokens per minute the code that OpenAI has for an empty balance.
const DASHSCOPE_SIGNS: [&str; 4] = ["allocated quota exceeded", "model-studio", "aliyun", "alibabacloud"];
const POLICY_CODES: [&str; 4] = ["invalid_prompt", "_policy", "content_filter", "data_inspection_failed"];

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

    pub fn from_status(status: u16, headers: &HeaderMap, body: &str, provider: Provider) -> Self {
        let message = crate::protocol::json::parse(body).ok().and_then(|body| message_in(&body).map(str::to_owned));
        let cause = format!("HTTP {status}: {}", message.as_deref().unwrap_or(body));
        Self {
            class: classify(status, body, matches!(provider, Provider::Qwen | Provider::QwenChina)),
            cause: cause.trim_end_matches([':', ' ']).into(),
            retry_after: outbound::retry_after(headers).or_else(|| wait_in(body)),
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
        let named = [
            ("rate_limit", 429),
            ("invalid_request", 400),
            ("authentication", 401),
            ("invalid_api_key", 401),
            ("permission_error", 403),
            ("billing_error", 402),
            ("image_", 400),
            ("invalid_image", 400),
            ("invalid_base64", 400),
            ("data_residency", 400),
            ("not_found", 404),
        ];
        let status = code.or_else(|| named.iter().find(|(name, _)| whole.contains(name)).map(|(_, status)| *status));
        let cause = format!("it reported an error: {}", message_in(error).unwrap_or(&whole));
        let is_blocked =
            fields["code"].as_str().is_some_and(|code| POLICY_CODES.iter().any(|part| code.contains(part)));
        let class = if is_blocked { FailureClass::Blocked } else { classify(status.unwrap_or(500), &whole, false) };
        Self { class, cause, retry_after: wait_in(&whole) }
    }

    /// Fails if an event has an `error` field.
    pub fn check_error(error: Option<&Value>) -> Result<(), Self> {
        error.map_or(Ok(()), |error| Err(Self::from_event(error)))
    }

    /// Whether the reply stopped at the output limit. A reason that is not known to be a normal end is a failure.
    pub fn check_stop_reason(reason: &str) -> Result<bool, Self> {
        let class = match reason.to_ascii_lowercase().as_str() {
            "stop" | "stop_sequence" | "end_turn" | "completed" | "eos" | "eos_token" => return Ok(false),
            "tool_calls" | "tool_call" | "tool_use" | "function_call" => return Ok(false),
            "length" | "max_tokens" | "max_output_tokens" | "model_length" => return Ok(true),
            "error" | "abort" | "network_error" | "insufficient_system_resource" | "failed" | "cancelled" => {
                FailureClass::Transient
            }
            "content_filter" | "sensitive" | "refusal" | "safety" | "recitation" | "prohibited_content" => {
                FailureClass::Blocked
            }
            "blocklist" | "spii" | "model_armor" | "escalation" | "pup_limited_disabled" => FailureClass::Blocked,
            "model_context_window_exceeded" => FailureClass::Overflow,
            _ => FailureClass::NoAnswer,
        };
        Err(Self::new(class, format!("the provider stopped the reply, with the reason `{reason}`")))
    }
}

impl From<serde_json::Error> for RequestFailure {
    fn from(error: serde_json::Error) -> Self {
        if error.is_eof() {
            return Self::closed_early();
        }
        Self::new(FailureClass::Transient, format!("its reply cannot be read: {error}"))
    }
}

impl From<reqwest::Error> for RequestFailure {
    fn from(error: reqwest::Error) -> Self {
        let cause = outbound::root_cause(&error);
        if error.is_redirect() || error.is_builder() {
            Self::new(FailureClass::Refused, cause)
        } else if error.is_connect() && outbound::is_certificate_error(&error) {
            Self::new(FailureClass::Refused, format!("{cause} (SSL_CERT_FILE names the certificates to trust)"))
        } else if error.is_connect() {
            Self::new(FailureClass::Unreachable, format!("cannot connect: {cause}"))
        } else {
            Self::new(FailureClass::Transient, format!("the connection broke: {cause}"))
        }
    }
}

fn classify(status: u16, body: &str, is_dashscope: bool) -> FailureClass {
    let body = body.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| body.contains(phrase));
    // llama.cpp reports a template's refusal as 500.
    if matches!(status, 400 | 422 | 500)
        && let Some((.., repair)) = REPAIRS.iter().find(|(one, other, _)| body.contains(one) && body.contains(other))
    {
        return FailureClass::Repairable(*repair);
    }
    let is_dashscope_throttle = (is_dashscope || says(&DASHSCOPE_SIGNS)) && !says(&["free allocated", "arrearage"]);
    match status {
        402 => FailureClass::NoBalance,
        429 if is_dashscope_throttle => FailureClass::Throttled,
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

/// The wait that an error asks for in its body: Gemini's `retryDelay`, or words such as "try again in 1m2.5s".
fn wait_in(body: &str) -> Option<Duration> {
    const AMOUNT: &str = r"([0-9]+(?:\.[0-9]+)?) ?(ms|milliseconds?|minutes?|mins?|m|seconds?|secs?|s|hours?|h)";
    static PART: LazyLock<Regex> = LazyLock::new(|| Regex::new(AMOUNT).expect("it is valid"));
    static WAIT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(r#"(?:retrydelay[\\": ]+|(?:try again|retry) (?:in|after) )((?:{AMOUNT} ?)+)"#))
            .expect("it is valid")
    });
    let body = body.to_lowercase();
    let mut seconds = 0.0;
    for part in PART.captures_iter(WAIT.captures(&body)?.get(1)?.as_str()) {
        let unit = match &part[2] {
            "ms" | "millisecond" | "milliseconds" => 0.001,
            "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
            "h" | "hour" | "hours" => 3600.0,
            _ => 1.0,
        };
        seconds += part[1].parse::<f64>().ok()? * unit;
    }
    Duration::try_from_secs_f64(seconds).ok()
}

fn message_in(body: &Value) -> Option<&str> {
    match body {
        Value::String(message) => Some(message),
        Value::Array(errors) => message_in(errors.first()?),
        _ => ["error", "message", "detail", "msg"].iter().find_map(|key| message_in(body.get(key)?)),
    }
}
