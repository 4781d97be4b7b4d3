//! Takes writes back, one call at a time.

use minijinja::{Value as TemplateContext, context, value::Serde};
use serde_json::Value;

use super::{Driver, DriverChannel, DriverFuture, DriverStart, TaskView, flow::result_context};
use crate::{
    config::{render, render_any},
    gate::restore_tool,
    protocol::{driver::*, summary_line},
    state::Call,
};

/// A call that takes a write back.
pub struct UndoCall {
    pub node: NodeCall,
    /// With one, the node's arguments are templates that have yet to be rendered.
    pub context: Option<TemplateContext>,
}

pub struct UndoDriver;

impl Driver for UndoDriver {
    fn start(&mut self, DriverStart { mut channel, view, .. }: DriverStart) -> Result<DriverFuture, String> {
        let mut calls = Vec::new();
        for write in view.task.undo.iter().flat_map(|job| &job.calls).map(|id| &view.state.calls[id]) {
            // Another undo may have taken it back meanwhile.
            if write.undone_by.is_none_or(|by| view.state.calls[&by].task == view.task.id) {
                calls.push(compensation(view, write).map_err(|blocker| format!("{}: {blocker}", write.id)));
            }
        }
        Ok(Box::pin(async move {
            if let Some(outcome) = compensate(&mut channel, calls).await {
                channel.finish(outcome).await;
            }
        }))
    }
}

/// The call that takes a write back, named after that write, or the reason why there is none.
pub fn compensation(view: TaskView, write: &Call) -> Result<UndoCall, String> {
    let call = |tool, arguments, context| {
        let node =
            NodeCall { name: write.id.to_string().into(), needs: Vec::new(), tool, arguments, undoes: Some(write.id) };
        Ok(UndoCall { node, context })
    };
    let output = write.output.as_ref().filter(|_| write.succeeded()).ok_or("its outcome is not known")?;
    if let Some(restore) = &output.restore {
        let tool = if write.applies_changes() { write.tool.to_string() } else { restore_tool() };
        return call(tool, view.json(restore)?, None);
    }
    let Some(declared) = view.cluster.undo.get(&*write.tool) else {
        return Err(if &*write.tool == crate::shell::SHELL_TOOL {
            "Flightdeck does not record what a shell command changes".into()
        } else if write.external.is_some() {
            "an external agent made it with a tool of its own".into()
        } else if write.server() == Some("workspace") {
            "the file's old content was not kept".into()
        } else {
            "the cluster file has no `undo` entry for this tool".into()
        });
    };
    let mut text = view.text(view.state.whole_result(output))?;
    if output.has_edit_note && output.whole.is_none() {
        text = text.split_once('\n').map_or("", |(_, own)| own).into();
    }
    let structured = output.structured.as_ref().map(|json| view.text(json)).transpose()?;
    let result = result_context(true, &text, structured.as_deref());
    let context = context! { arguments => Serde(view.json(&write.arguments)?), result };
    let template = Value::Object(declared.arguments.clone());
    match render(&template, &context) {
        Ok(arguments) => call(declared.tool.clone(), arguments, None),
        // The undo's driver renders it later, where it cannot hold up the engine.
        Err(error) if error.is_over_limit() => call(declared.tool.clone(), template, Some(context)),
        Err(error) => Err(format!("its `undo` template failed: {error}")),
    }
}

/// Each item is a call to make, or the reason why there is none. One that fails does not hold up the rest.
/// `None` if the driver has been stopped.
pub async fn compensate(
    channel: &mut DriverChannel,
    calls: Vec<Result<UndoCall, String>>,
) -> Option<Result<String, String>> {
    let (mut undone, mut left) = (Vec::new(), Vec::new());
    for call in calls {
        match rendered(call).await {
            Err(reason) => left.push(reason),
            Ok(node) => match channel.call(node).await? {
                result if result.ok => undone.push(result.name),
                result => left.push(format!("{}: {}", result.name, summary_line(&result.text, 300))),
            },
        }
    }
    let done = format!("Undid {}.", if undone.is_empty() { "nothing".into() } else { undone.join(", ") });
    Some(if left.is_empty() { Ok(done) } else { Err(format!("{done} Not undone:\n{}", left.join("\n"))) })
}

async fn rendered(call: Result<UndoCall, String>) -> Result<NodeCall, String> {
    let UndoCall { mut node, context } = call?;
    if let Some(context) = context {
        let arguments = render_any(&node.arguments, &context).await;
        node.arguments = arguments.map_err(|error| format!("{}: its template failed: {error}", node.name))?;
    }
    Ok(node)
}
