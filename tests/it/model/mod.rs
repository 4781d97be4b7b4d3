//! The providers, against scripted servers that speak each protocol's wire format.

mod entries;
mod failures;
mod keep_alive;
mod limits;
mod long_tasks;
mod mock;
mod outbound;
mod properties;
mod protocols;
mod real;
mod replies;
mod requests;
mod streams;
mod strict;

use std::time::Duration;

use flightdeck::{
    config::{Cluster, Diagnostics},
    model::{Conversation, ModelError, ModelProgress, Models},
    protocol::{Reply, ToolSpec, Turn, TurnCall},
    secrets::Secrets,
};
use serde_json::json;

/// Tests cannot set variables, so one that is always set serves as the key.
const KEY_VARIABLE: &str = "PATH";
const QUICK_RETRIES: &str = "retry_policy: { max_retries: 2, backoff_base: 0.001 }";

fn key() -> String {
    std::env::var(KEY_VARIABLE).unwrap()
}

fn load(text: &str) -> Result<Cluster, Diagnostics> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("flightdeck.yaml");
    std::fs::write(&file, text).unwrap();
    Cluster::load(&file, &Secrets::default())
}

fn entry(provider: &str, url: &str, more: &str) -> String {
    format!("{{ provider: {provider}, name: m, base_url: '{url}', {QUICK_RETRIES}, {more} }}")
}

/// `entries` is a YAML mapping's content, with `default` among its keys.
fn models(entries: &str) -> Models {
    let cluster = load(&format!("models: {{ {entries} }}\nagents: {{ a: {{}} }}")).unwrap();
    Models::new(&cluster.models, Secrets::default())
}

fn begin(models: &Models) -> Conversation {
    let parameters = json!({"type": "object", "properties": {"path": {"type": "string"}}});
    let tools = [ToolSpec { name: "read".into(), description: "Reads a file.".into(), parameters }];
    let mut conversation = Conversation::new(models.prepare(None, "default", "Be brief.", &tools).unwrap());
    conversation.push(Turn::User("Go.".into()));
    conversation
}

fn talk(provider: &str, url: &str, more: &str) -> Conversation {
    begin(&models(&format!("default: {}", entry(provider, url, more))))
}

fn chat(url: &str, more: &str) -> Conversation {
    talk("openai-compatible", url, more)
}

async fn ask(conversation: &mut Conversation) -> Result<Reply, ModelError> {
    conversation.ask(&mut |_| {}).await
}

/// The reply, the text shown since the last retry, and the wait before each retry.
async fn watch(conversation: &mut Conversation) -> (Result<Reply, ModelError>, String, Vec<Duration>) {
    let (mut shown, mut waits) = (String::new(), Vec::new());
    let mut note = |progress: ModelProgress| match progress {
        ModelProgress::Text(text) => shown.push_str(text),
        ModelProgress::Retrying { wait, .. } => {
            shown.clear();
            waits.push(wait);
        }
    };
    (conversation.ask(&mut note).await, shown, waits)
}

/// The reply and a result for each of its calls, as they are after a trip through the journal.
fn step(reply: &Reply) -> Vec<Turn> {
    let calls = reply.calls.iter().map(|call| TurnCall {
        wire_id: call.wire_id.as_str().into(),
        tool: call.tool.as_str().into(),
        arguments: call.arguments.as_str().into(),
    });
    let assistant = Turn::Assistant {
        text: reply.text.as_str().into(),
        extra: reply.extra.as_deref().map(Into::into),
        calls: calls.collect(),
    };
    let turns: Vec<Turn> =
        [assistant].into_iter().chain(reply.calls.iter().map(|call| result(&call.wire_id, "ok"))).collect();
    serde_json::from_str(&serde_json::to_string(&turns).unwrap()).unwrap()
}

fn result(id: &str, text: &str) -> Turn {
    Turn::Result { wire_id: id.into(), tool: "read".into(), text: text.into(), failed: false, images: Vec::new() }
}

fn calls(reply: &Reply) -> Vec<[&str; 3]> {
    reply.calls.iter().map(|call| [&*call.wire_id, &*call.tool, &*call.arguments]).collect()
}
