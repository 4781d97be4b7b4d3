//! A context for unit tests, with its journal in memory and no server.

use std::sync::Arc;

use serde_json::Value;

use super::{Context, task::create};
use crate::{
    config::Cluster,
    journal::{EventStore, JournalError, Payloads},
    protocol::*,
    secrets::Secrets,
    state::{LastIds, State},
};

/// Keeps every text in place, and counts each event as committed at once.
#[derive(Default)]
pub struct MemoryStore {
    last: Seq,
}

impl Payloads for MemoryStore {
    fn bytes(&self, payload: &Payload, offset: u64, limit: u64) -> Result<Vec<u8>, JournalError> {
        Ok(payload.preview().bytes().skip(offset as usize).take(limit as usize).collect())
    }

    fn text(&self, payload: &Payload) -> Result<Text, JournalError> {
        Ok(payload.preview().into())
    }

    fn json(&self, payload: &Payload) -> Result<Value, JournalError> {
        Ok(serde_json::from_str(payload.preview()).unwrap())
    }
}

impl EventStore for MemoryStore {
    fn last(&self) -> Seq {
        self.last
    }

    fn committed(&self) -> Seq {
        self.last
    }

    fn error(&self) -> Option<&JournalError> {
        None
    }

    fn append(&mut self, event: Arc<Event>) {
        self.last = event.seq;
    }

    fn index_run(&mut self, _: RunSummary, _: LastIds) {}

    fn index_usage(&mut self, _: crate::state::UsageEntry) {}

    fn index_outline(&mut self, _: crate::state::OutlineEntry) {}

    fn usage_since(&mut self, _: Time) -> Result<Usage, JournalError> {
        Ok(Usage::default())
    }

    fn require_sync(&mut self) {}

    fn store(&mut self, text: &str) -> Payload {
        Payload::Inline(text.into())
    }

    fn store_bytes(&mut self, bytes: &[u8]) -> Payload {
        self.store(&String::from_utf8_lossy(bytes))
    }

    fn run_of(&self, _: TaskId) -> Result<Option<RunId>, JournalError> {
        Ok(None)
    }

    fn load_run(&self, _: RunId, _: &mut State) -> Result<(), JournalError> {
        Ok(())
    }
}

/// `agents` is the YAML of the cluster's agents. Their model is never called.
pub fn context(agents: &str) -> Box<Context> {
    let folder = tempfile::tempdir().unwrap();
    let (file, secrets) = (folder.path().join("flightdeck.yaml"), Secrets::default());
    let models =
        "models: { default: { provider: openai-compatible, name: unused, base_url: 'http://unused.invalid' } }";
    std::fs::write(&file, format!("{models}\nagents: {agents}")).unwrap();
    let cluster = Cluster::load(&file, &secrets).unwrap_or_else(|errors| panic!("{errors}"));
    let (inputs, _) = tokio::sync::mpsc::unbounded_channel();
    Box::new(Context::new(State::default(), Arc::new(cluster), secrets, inputs, MemoryStore::default()))
}

pub fn start_run(cx: &mut Context, agent: &str) -> TaskId {
    let agent = cx.cluster.agent(agent).unwrap().clone();
    let root = create::new_task(cx, &agent, "work", None);
    create::create_run(cx, root, None)
}

/// Gives a task a step with one call.
pub fn open_call(cx: &mut Context, task: TaskId, tool: &str, arguments: Value) -> CallId {
    let (id, arguments) = (cx.ids().call.advance(), cx.journal.store(&arguments.to_string()));
    let calls = vec![NewCall { id, wire_id: "call".into(), tool: tool.into(), arguments, undoes: None }];
    cx.emit(task, EventKind::StepBegun { task, context_tokens: 0, window: 0 });
    cx.emit(
        task,
        EventKind::Replied {
            task,
            text: Payload::default(),
            reasoning: None,
            extra: None,
            usage: Usage::default(),
            model: None,
            cut_off: false,
            calls,
        },
    );
    id
}
