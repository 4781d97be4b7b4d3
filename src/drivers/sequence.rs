//! Runs calls that are known beforehand: the one that the operator makes by hand, or those of an undo.

use minijinja::Value as Context;

use super::DriverChannel;
use crate::{
    config::render_any,
    protocol::{driver::*, summary_line},
};

/// A call that takes a write back.
pub struct UndoCall {
    pub node: NodeCall,
    /// With one, the node's arguments are templates that have yet to be rendered.
    pub context: Option<Context>,
}

impl UndoCall {
    async fn render(self) -> Result<NodeCall, String> {
        let Self { mut node, context } = self;
        if let Some(context) = context {
            let rendered = render_any(&node.arguments, &context).await;
            node.arguments = rendered.map_err(|error| format!("{}: its template failed: {error}", node.name))?;
        }
        Ok(node)
    }
}

pub async fn call(mut link: DriverChannel, node: NodeCall) {
    let DriverInstruction::Results(results) = link.report(DriverReport::Nodes(vec![node])).await else { return };
    let Some(NodeResult { ok, text, .. }) = results.first() else { return };
    link.finish(if *ok { Ok(text.to_string()) } else { Err(text.to_string()) }).await;
}

pub async fn undo(mut link: DriverChannel, calls: Vec<Result<UndoCall, String>>) {
    if let Some(outcome) = compensate(&mut link, calls).await {
        link.finish(outcome).await;
    }
}

/// Each item is a call to make, or the reason why there is none. One that fails does not hold up the rest.
/// `None` if the driver has been stopped.
pub async fn compensate(
    link: &mut DriverChannel,
    calls: Vec<Result<UndoCall, String>>,
) -> Option<Result<String, String>> {
    let (mut undone, mut left) = (Vec::new(), Vec::new());
    for call in calls {
        let node = match call {
            Ok(call) => call.render().await,
            Err(reason) => Err(reason),
        };
        match node {
            Err(reason) => left.push(reason),
            Ok(node) => {
                let DriverInstruction::Results(results) = link.report(DriverReport::Nodes(vec![node])).await else {
                    return None;
                };
                for result in results {
                    if result.ok {
                        undone.push(result.name)
                    } else {
                        left.push(format!("{}: {}", result.name, summary_line(&result.text, 300)))
                    }
                }
            }
        }
    }
    let done = format!("Undid {}.", if undone.is_empty() { "nothing".into() } else { undone.join(", ") });
    Some(if left.is_empty() { Ok(done) } else { Err(format!("{done} Not undone:\n{}", left.join("\n"))) })
}
