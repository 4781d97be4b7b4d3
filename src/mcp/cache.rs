//! Recent results of one server's read-only calls, where `cache_seconds` asks for them.

use std::time::{Duration, Instant};

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{McpCaller, ToolDef};
use crate::protocol::Hash;

const MAX_ENTRIES: usize = 1024;
const MAX_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct ResultCache {
    /// Oldest first, as JSON.
    results: IndexMap<Hash, (Instant, String)>,
    bytes: usize,
    /// Counts the times it was cleared: a read that overlapped a write may be out of date already.
    pub epoch: u64,
}

/// A server is told who calls, and may answer each agent differently.
pub fn key(tool: &ToolDef, arguments: &Value, caller: &McpCaller, per_task: bool) -> Hash {
    let mut call = json!([tool.definition, arguments, caller.agent, per_task.then_some(caller.task)]);
    call.sort_all_objects();
    Hash::of(call.to_string().as_bytes())
}

impl ResultCache {
    pub fn get(&self, key: Hash, lifetime: Duration) -> Option<Value> {
        let (_, result) = self.results.get(&key).filter(|(stored, _)| stored.elapsed() < lifetime)?;
        serde_json::from_str(result).ok()
    }

    /// `epoch` is from when the call began.
    pub fn put(&mut self, key: Hash, epoch: u64, result: &Value) {
        if epoch != self.epoch || result["isError"] == true {
            return;
        }
        let result = result.to_string();
        self.bytes += result.len();
        self.bytes -= self.results.shift_remove(&key).map_or(0, |(_, old)| old.len());
        self.results.insert(key, (Instant::now(), result));
        while self.bytes > MAX_BYTES || self.results.len() > MAX_ENTRIES {
            self.bytes -= self.results.shift_remove_index(0).map_or(0, |(_, (_, old))| old.len());
        }
    }

    pub fn clear(&mut self) {
        *self = Self { epoch: self.epoch + 1, ..Self::default() };
    }
}
