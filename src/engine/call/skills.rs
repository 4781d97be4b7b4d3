//! Runs the calls that skills offer.

use serde_json::Value;

use super::results::finish_at_once;
use crate::{
    engine::{
        context::Context,
        task::{PreparedAgent, create},
    },
    executor::{CallTarget, Executor, ToolOutput},
    protocol::*,
    skills::SkillAction,
};

/// Answers the call, or starts its flow. Returns a script that the dispatcher is to run.
pub fn run(
    cx: &mut Context,
    executor: &Executor,
    prepared: &PreparedAgent,
    call: CallId,
    arguments: &Value,
) -> Option<CallTarget> {
    let (task, tool) = (cx.state.calls[&call].task, cx.state.calls[&call].tool.clone());
    let action = match &prepared.tools.skills {
        Some(skills) => skills.resolve(&tool, arguments),
        None => Err("this agent has no skills".into()),
    };
    let output = match action {
        Ok(SkillAction::Script(script)) => match executor.workspace.clone() {
            Some(workspace) => return Some(CallTarget::Script(Box::new(script), workspace)),
            None => ToolOutput::error("Not run: the workspace cannot be opened. `flightdeck check` says why."),
        },
        Ok(SkillAction::Flow { .. }) => match create::check_room_for_child(cx, task) {
            Ok(()) => {
                // The flow is a child task of the same agent, so it has that agent's tools and no others.
                let new = create::new_task(cx, &prepared.agent, &arguments.to_string(), Some(task));
                create::create_child(cx, call, NewTask { driver: DriverKind::Flow, skill: Some(tool), ..new });
                return None;
            }
            Err(error) => ToolOutput::error(error.to_string()),
        },
        Ok(SkillAction::Loaded { skill, text }) => {
            cx.emit(task, EventKind::SkillLoaded { call, skill: skill.label().into() });
            ToolOutput::ok(cx.secrets.redact(&text))
        }
        Ok(SkillAction::Text(text)) => ToolOutput::ok(cx.secrets.redact(&text)),
        Err(error) => ToolOutput::error(cx.secrets.redact(&error)),
    };
    finish_at_once(cx, call, output);
    None
}
