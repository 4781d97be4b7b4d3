//! Puts a call in the inbox for approval, with the diff of what it would change, and checks the operator's edits to it.

use serde_json::Value;

use super::{Dispatcher, results::finish_call};
use crate::{
    config::CompiledSchema,
    engine::{Backends, Context, Input, inbox, task::Runtimes},
    executor::{PreviewJob, ToolOutput},
    protocol::*,
    state::{Call, Task},
    workspace::ChangePreview,
};

impl Dispatcher {
    pub(super) fn request_approval(&mut self, cx: &mut Context, call: CallId, request: InboxRequest, job: PreviewJob) {
        self.previewing.insert(call, request);
        if matches!(job, PreviewJob::Done(_)) && self.previewing.len() == 1 {
            return self.on_preview(cx, call, job.make());
        }
        let (turn, inputs) = (self.preview_turn.clone(), cx.inputs.clone());
        tokio::spawn(async move {
            let _turn = turn.lock().await;
            let preview = tokio::task::spawn_blocking(|| job.make()).await;
            let _ = inputs.send(Input::PreviewReady(call, preview.unwrap_or_else(|error| Err(error.to_string()))));
        });
    }

    /// An error in place of the diff means that the call could not succeed, so nobody is asked.
    pub fn on_preview(&mut self, cx: &mut Context, call: CallId, preview: Result<Option<ChangePreview>, String>) {
        // Its task may have ended meanwhile.
        let Some(request) = self.previewing.remove(&call) else { return };
        let preview = match preview.map_err(|error| cx.secrets.redact_owned(error)) {
            Ok(preview) => preview,
            Err(error) => return finish_call(cx, call, ToolOutput::error(error)),
        };
        let change = preview.map(|ChangePreview { path, diff, added, removed, base }| FileChange {
            path,
            diff: cx.store_redacted(&diff),
            added,
            removed,
            base,
        });
        let task = cx.state.calls[&call].task;
        inbox::enqueue(cx, call, task, InboxRequest { change, ..request });
    }

    pub fn is_previewing_for(&self, task: &Task) -> bool {
        !self.previewing.is_empty() && task.open.ready.iter().any(|call| self.previewing.contains_key(call))
    }
}

/// Why a call could not run with these arguments, if that is known now. The gate checks it again when it starts.
pub fn check_edit(
    cx: &Context,
    backends: &mut Backends,
    runtimes: &Runtimes,
    call: &Call,
    edited: &Value,
) -> Option<String> {
    if call.external.is_some() {
        return Some("the external agent runs this call itself, so it can only be approved or denied".into());
    }
    if let Some(changes) = call.changes.as_ref().filter(|_| call.undoes.is_none()) {
        return changes.check_choice(edited).err();
    }
    let schema_error =
        match runtimes.get(call.task).and_then(|runtime| runtime.prepared(&cx.state.author_of(call).agent)) {
            Some(prepared) => prepared.tools.get(&call.tool).and_then(|tool| tool.validate(edited).err()),
            None => journalled_schema(cx, call).and_then(|schema| schema.check(edited).err()),
        };
    // Another host looks at the paths of an edit only when the call could start.
    if schema_error.is_some() || backends.is_remote_workspace_call(cx, call) {
        return schema_error;
    }
    let inspection = backends.executor.inspect(backends.root_for(cx, call).as_deref(), &call.tool, edited);
    let rule = backends.gate.matching_rule(&cx.state, call, edited, inspection.as_ref())?;
    (rule.action == Action::Deny).then(|| format!("it is denied by {}", rule.reason))
}

/// The schema that the model was given, for when no server is running.
fn journalled_schema(cx: &Context, call: &Call) -> Option<CompiledSchema> {
    let prompt = cx.state.tasks[&call.task].step(call.step)?.prompt.as_ref()?;
    let tools: Vec<ToolSpec> = serde_json::from_value(cx.journal.json(&prompt.tools).ok()?).ok()?;
    tools.into_iter().find(|tool| *tool.name == *call.tool)?.parameters.try_into().ok()
}
