//! A finished run that stands in for the tools, and if asked for the models, while a test runs.

mod playback;
mod replies;

use std::{collections::HashMap, path::Path};

pub use playback::{Departure, Playback, Playbacks, PlayedCall};
use serde_json::Value;

use crate::{
    executor::{OutputFile, ToolOutput},
    gate::bundled_tool,
    journal::ExportedRun,
    protocol::*,
    state::{Call, Run, State, Step, Task},
    workspace::copies::FileWrite,
};

/// A tool, and its arguments as JSON with sorted keys.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, derive_more::Display)]
#[display("{tool} {}", summary_line(arguments, 300))]
pub struct CallKey {
    pub tool: Text,
    pub arguments: String,
}

impl CallKey {
    pub fn new(tool: &Text, mut arguments: Value) -> Self {
        arguments.sort_all_objects();
        Self { tool: tool.clone(), arguments: arguments.to_string() }
    }
}

pub struct Recording {
    export: ExportedRun,
    /// The calls that have a result, oldest first.
    calls: HashMap<CallKey, Vec<CallId>>,
    /// The writes that succeeded.
    pub writes: Vec<CallKey>,
    /// The event that started the first call that may have changed the workspace, or a copy of it.
    first_file_write: Option<Seq>,
}

impl Recording {
    pub fn read(path: &Path) -> EngineResult<Self> {
        let export = ExportedRun::read(path)?;
        let changes_files =
            |call: &&Call| call.writes && (call.applies_changes() || bundled_tool(&call.tool).is_some());
        let first_file_write = export.state.calls.values().filter(changes_files).map(|call| call.started_seq).min();
        let mut recording = Self { export, calls: HashMap::new(), writes: Vec::new(), first_file_write };
        let (mut calls, mut writes) = (HashMap::<CallKey, Vec<CallId>>::new(), Vec::new());
        for call in recording.tasks().flat_map(|task| &task.steps).flat_map(|step| &step.calls) {
            let call = &recording.state().calls[call];
            let arguments = recording.json(call.proposed.as_ref().unwrap_or(&call.arguments))?;
            let key = CallKey::new(&call.tool, arguments);
            if is_tool_write(call) {
                writes.push(key.clone());
            }
            if call.output.is_some() {
                calls.entry(key).or_default().push(call.id);
            }
        }
        (recording.calls, recording.writes) = (calls, writes);
        Ok(recording)
    }

    pub fn state(&self) -> &State {
        &self.export.state
    }

    fn run(&self) -> &Run {
        self.state().runs.values().next().expect("an export holds one run")
    }

    pub fn root(&self) -> &Task {
        &self.state().tasks[&self.run().root]
    }

    pub fn changes_files(&self) -> bool {
        self.first_file_write.is_some()
    }

    /// What the run wrote to the real workspace or proposed for it, in order. A command's writes are not known.
    pub fn file_writes(&self) -> EngineResult<Vec<FileWrite>> {
        let state = self.state();
        let mut calls: Vec<&Call> = state.calls.values().filter(|call| state.copy_for(call).is_none()).collect();
        calls.sort_by_key(|call| call.started_seq);
        let mut writes = Vec::new();
        for call in calls {
            let restore = call.output.as_ref().and_then(|output| output.restore.as_ref());
            if let Some(ProposedChanges { state, .. }) = call.changes.as_deref() {
                writes.push(FileWrite::Applied { undo: CopyState { base: state.files, files: state.base } });
            } else if let Some(restore) = restore.filter(|_| bundled_tool(&call.tool).is_some()) {
                writes.push(FileWrite::Tool { arguments: self.json(&call.arguments)?, restore: self.json(restore)? });
            }
        }
        Ok(writes)
    }

    /// The command of the run's last check, if that passed.
    pub fn passed_check(&self) -> Option<&str> {
        // An external agent is replayed and changes no file, so its check would fail.
        if self.state().tasks.values().any(|task| task.driver.capabilities().has_own_model) {
            return None;
        }
        let checks =
            self.state().calls.values().filter_map(|call| Some((call.id, call.changes.as_ref()?.check.as_ref()?)));
        checks.max_by_key(|(id, _)| *id).filter(|(_, check)| check.passed).map(|(_, check)| check.command.as_str())
    }

    /// For example, `called workspace__read_file {"path":"a"}`.
    fn describe_step(&self, step: &Step) -> String {
        if step.is_answer() {
            return "gave the answer".into();
        }
        let calls = step.calls.iter().map(|id| &self.state().calls[id]);
        let key = |call: &Call| CallKey::new(&call.tool, self.json(&call.arguments).unwrap_or_default()).to_string();
        format!("called {}", summary_line(&calls.map(key).collect::<Vec<_>>().join(", "), 600))
    }

    /// Leaves out undos, and the tasks that a fork has replaced.
    fn tasks(&self) -> impl Iterator<Item = &Task> {
        let tasks = self.run().tasks.iter().map(|id| &self.state().tasks[id]);
        tasks.filter(|task| task.replaced_by.is_none() && task.undo.is_none())
    }

    fn bytes(&self, payload: &Payload) -> EngineResult<Vec<u8>> {
        match payload {
            Payload::Inline(text) => Ok(text.as_bytes().into()),
            Payload::Blob(blob) => self.export.blob(blob.hash, 0, blob.bytes),
        }
    }

    pub fn text(&self, payload: &Payload) -> EngineResult<String> {
        Ok(String::from_utf8_lossy(&self.bytes(payload)?).into_owned())
    }

    fn json(&self, payload: &Payload) -> EngineResult<Value> {
        serde_json::from_slice(&self.bytes(payload)?).map_err(EngineError::invalid)
    }

    fn output(&self, call: &Call) -> ToolOutput {
        self.read_output(call).unwrap_or_else(|error| ToolOutput::error(error.to_string()))
    }

    /// The result as the tool gave it, before the engine moved parts of it into artifacts.
    fn read_output(&self, call: &Call) -> EngineResult<ToolOutput> {
        let output = call.output.clone().unwrap_or_default();
        let mut text = self.text(&output.text)?;
        let mut files = Vec::new();
        for artifact in self.state().artifacts.values().filter(|artifact| artifact.call == call.id) {
            if output.whole == Some(artifact.id) {
                text = self.text(&artifact.content)?;
                continue;
            }
            if let Some(start) = text.rfind(&artifact_line(artifact.id, &artifact.media_type, artifact.content.bytes()))
            {
                text = text[..start].strip_suffix('\n').unwrap_or_default().into();
            }
            files.push(OutputFile {
                name: artifact.name.to_string(),
                media_type: artifact.media_type.to_string(),
                bytes: Binary(self.bytes(&artifact.content)?),
                auxiliary: artifact.auxiliary,
            });
        }
        // For a model, the text has the structured result already.
        let is_for_model = self.state().tasks[&call.task].driver.capabilities().uses_model;
        let structured = output.structured.filter(|_| !is_for_model).map(|json| self.json(&json)).transpose()?;
        Ok(ToolOutput { text, failed: !call.succeeded(), structured, files, restore: None })
    }

    fn reply(&self, step: &Step) -> EngineResult<Option<Reply>> {
        let Some(reply) = &step.reply else { return Ok(None) };
        let mut calls = Vec::new();
        for call in step.calls.iter().filter(|_| !step.reviewed).map(|id| &self.state().calls[id]) {
            let arguments = self.text(call.proposed.as_ref().unwrap_or(&call.arguments))?;
            calls.push(ProposedCall { wire_id: call.wire_id.to_string(), tool: call.tool.to_string(), arguments });
        }
        Ok(Some(Reply { text: self.text(&reply.text)?, calls, usage: reply.usage, ..Reply::default() }))
    }
}

/// Whether the call changed something through a server or a script.
pub fn is_tool_write(call: &Call) -> bool {
    call.writes && call.succeeded() && call.changes.is_none()
}
