//! Metrics, traces, alerts and webhooks, on the real binary with a scripted model.

mod alerts;
mod metrics;
pub mod sink;
mod traces;
mod webhooks;

use serde_json::{Value, json};
use sink::Sink;

use crate::support::*;

/// The part of a webhook's URL that is its secret.
const KEY: &str = "Zq8hookkey0123456789abcd";

impl Sink {
    fn bodies(&self) -> Vec<Value> {
        self.posted().iter().map(|posted| serde_json::from_slice(&posted.body).unwrap()).collect()
    }
}

/// The team, with a webhook at `sink` that has these further settings.
fn hooked(sink: &Sink, settings: &str, more: &str) -> Project {
    let mut project = Project::new(&format!(
        "name: shop{TEAM}monitoring:\n  webhooks: [{{ url: '${{HOOK}}', {settings} }}]\n{more}\n"
    ));
    project.env.push(("HOOK".into(), format!("{}/services/{KEY}", sink.url)));
    project
}

fn notices(project: &Project) -> Vec<String> {
    let notices = project.list("events").into_iter().filter(|event| event["kind"] == "noticed");
    notices.map(|event| event["text"].as_str().unwrap().to_owned()).collect()
}

/// One step of as many calls.
fn calls(count: usize, tool: &str) -> Value {
    (0..count).map(|number| call(tool, json!({"text": number.to_string()}))).collect()
}
