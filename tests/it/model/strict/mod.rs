//! Strict stand-ins for the providers. Their replies are scripted, and they refuse what the real service refuses.
//!
//! Each rule names its source: a file of the provider's Python SDK, a file of LiteLLM, or the service's own error
//! message, which the stand-in then repeats. `tests/interop` checks both sides of the exchange against the SDKs.

mod anthropic;
mod chat;
mod gemini;
mod ollama;
mod responses;
pub mod scenario;

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::Bytes,
    extract::DefaultBodyLimit,
    http::{HeaderMap, StatusCode, Uri},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Serialize;
use serde_json::{Value, json};

pub const KEY: &str = "stand-in-key-0123456789";

#[derive(Clone)]
pub enum Step {
    /// Reasoning and calls, in turns where the protocol allows that.
    Calls(Vec<(&'static str, Value)>),
    Answer(&'static str),
    /// HTTP 400, with this message.
    Error(&'static str),
}

#[derive(Clone, Serialize)]
pub struct Exchange {
    pub provider: &'static str,
    pub request: Value,
    /// The stream that was sent back, unless the request got an error.
    pub reply: Option<String>,
    /// The rule that the request broke.
    pub refusal: Option<String>,
}

/// What a protocol's stand-in is given for one request.
struct Received<'a> {
    provider: &'a str,
    path: &'a str,
    headers: &'a HeaderMap,
    body: &'a Value,
    /// Counts the requests to all the stand-ins of a script.
    number: usize,
    /// What has been sent in earlier replies, by an id or a signature in it.
    issued: &'a mut HashMap<String, Value>,
}

type Checked = Result<(), String>;
type Check = fn(&Received) -> Checked;
/// Makes the stream for a text and some calls.
type Respond = fn(&mut Received, &str, &[(&str, Value)]) -> String;

#[derive(Default)]
struct Shared {
    steps: VecDeque<Step>,
    issued: HashMap<&'static str, HashMap<String, Value>>,
    exchanges: Vec<Exchange>,
}

/// Stand-ins that take their replies from one script. A request with no tools gets a summary, and uses no step.
pub struct StandIns {
    shared: Arc<Mutex<Shared>>,
    runtime: tokio::runtime::Runtime,
}

impl StandIns {
    pub fn new(steps: impl IntoIterator<Item = Step>) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        Self {
            shared: Arc::new(Mutex::new(Shared { steps: steps.into_iter().collect(), ..Shared::default() })),
            runtime,
        }
    }

    /// Starts one that behaves as `provider`, and returns its URL.
    pub fn serve(&self, provider: &'static str) -> String {
        let listener = self.runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, shared) = (format!("http://{}", listener.local_addr().unwrap()), self.shared.clone());
        let respond = move |uri: Uri, headers: HeaderMap, body: Bytes| {
            std::future::ready(shared.lock().unwrap().respond(provider, &uri.to_string(), &headers, &body))
        };
        let routes = Router::new().fallback(respond).layer(DefaultBodyLimit::disable());
        self.runtime.spawn(axum::serve(listener, routes).into_future());
        url
    }

    pub fn exchanges(&self) -> Vec<Exchange> {
        self.shared.lock().unwrap().exchanges.clone()
    }

    pub fn refusals(&self) -> Vec<String> {
        self.exchanges().into_iter().filter_map(|exchange| exchange.refusal).collect()
    }
}

impl Shared {
    fn respond(
        &mut self,
        provider: &'static str,
        path: &str,
        headers: &HeaderMap,
        body: &[u8],
    ) -> (StatusCode, String) {
        let (check, respond): (Check, Respond) = match provider {
            "anthropic" | "bedrock" | "vertex-anthropic" => (anthropic::check, anthropic::respond),
            "openai" | "azure" => (responses::check, responses::respond),
            "gemini" | "vertex" => (gemini::check, gemini::respond),
            "ollama" => (ollama::check, ollama::respond),
            _ => (chat::check, chat::respond),
        };
        let request: Value = serde_json::from_slice(body).unwrap_or_default();
        let (number, issued) = (self.exchanges.len(), self.issued.entry(provider).or_default());
        let mut received = Received { provider, path, headers, body: &request, number, issued };
        let refusal = check(&received).err();
        let outcome = match refusal.clone() {
            Some(message) => Err(message),
            None if request["tools"].is_null() => Ok(respond(&mut received, "The files were read.", &[])),
            None => match self.steps.pop_front().unwrap_or(Step::Error("the script has ended")) {
                Step::Calls(calls) => Ok(respond(&mut received, "Working.", &calls)),
                Step::Answer(text) => Ok(respond(&mut received, text, &[])),
                Step::Error(message) => Err(message.to_owned()),
            },
        };
        self.exchanges.push(Exchange { provider, request, reply: outcome.clone().ok(), refusal });
        match outcome {
            Ok(stream) => (StatusCode::OK, stream),
            Err(message) if provider == "ollama" => (StatusCode::BAD_REQUEST, json!({"error": message}).to_string()),
            Err(message) => {
                let error = json!({"error": {"type": "invalid_request_error", "message": message}});
                (StatusCode::BAD_REQUEST, error.to_string())
            }
        }
    }
}

impl Received<'_> {
    fn has_header(&self, name: &str, value: &str) -> bool {
        self.headers.get(name).is_some_and(|sent| sent == value)
    }

    fn has_bearer_token(&self) -> bool {
        self.has_header("authorization", &format!("Bearer {KEY}"))
    }
}

fn require(holds: bool, message: &str) -> Checked {
    if holds { Ok(()) } else { Err(message.into()) }
}

/// `known` has the names of the fields, with spaces between them.
fn only_fields(object: &Value, known: &str) -> Checked {
    for name in object.as_object().ok_or("Input should be an object")?.keys() {
        require(known.split(' ').any(|known| known == name), &format!("{name}: Extra inputs are not permitted"))?;
    }
    Ok(())
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn event(data: Value) -> String {
    let name = data["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
    format!("{name}data: {data}\n\n")
}

fn longest_side(base64: &str) -> Result<u32, String> {
    let bytes = BASE64_STANDARD.decode(base64).map_err(|_| "invalid base64 data")?;
    let image = image::load_from_memory(&bytes).map_err(|_| "Could not process image")?;
    Ok(image.width().max(image.height()))
}
