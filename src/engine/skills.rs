//! Keeps the skills library current, and runs the calls that skills offer.

use std::sync::Arc;

use serde_json::Value;

use super::{Engine, Result, outfit::Outfit};
use crate::{
    client::Responder,
    config::Flow,
    executor::{CallTarget, ToolOutput},
    protocol::*,
    skills::{SkillAction, SkillDirs, SkillLibrary},
    state::Task,
};

impl Engine {
    /// Each task that starts gets the skills as they are on disk now.
    pub(super) fn refresh_skills(&mut self) {
        if self.site.refresh_skills() {
            self.outfits.clear();
        }
    }

    pub(super) fn answer_skills(&self, responder: Responder) {
        let cluster = self.cluster.clone();
        tokio::task::spawn_blocking(move || {
            let _ = responder.send(Ok(Answer::Skills(SkillLibrary::scan(cluster, SkillDirs::for_user()).infos())));
        });
    }

    pub(super) fn run_skill_tool(&mut self, call: CallId, outfit: &Outfit, arguments: Value) {
        let (task, tool) = (self.state.calls[&call].task, self.state.calls[&call].tool.clone());
        let action = outfit
            .kit
            .skills
            .as_ref()
            .map_or_else(|| Err("this agent has no skills".into()), |offer| offer.resolve(&tool, &arguments));
        let returned = match action {
            Ok(SkillAction::Script(script)) => match self.site.workspace.clone() {
                Some(workspace) => {
                    return self.start_call(call, CallTarget::Script(Box::new(script), workspace), arguments, outfit);
                }
                None => ToolOutput::error("Not run: the workspace cannot be opened."),
            },
            Ok(SkillAction::Flow { .. }) => match self.room_for_child(task) {
                Ok(()) => return self.start_skill_flow(call, tool, &arguments),
                Err(refusal) => ToolOutput::error(refusal.to_string()),
            },
            Ok(SkillAction::Loaded { skill, text }) => {
                self.emit(task, EventKind::SkillLoaded { call, skill: skill.label().into() });
                ToolOutput::ok(self.secrets.redact(&text))
            }
            Ok(SkillAction::Text(text)) => ToolOutput::ok(self.secrets.redact(&text)),
            Err(error) => ToolOutput::error(self.secrets.redact(&error)),
        };
        self.finish_at_once(call, returned);
    }

    /// The flow is a child task of the same agent, so it has that agent's tools and no others.
    fn start_skill_flow(&mut self, call: CallId, tool: Text, input: &Value) {
        let parent = &self.state.tasks[&self.state.calls[&call].task];
        let (id, run, agent) = (parent.id, parent.run, parent.agent.clone());
        let (child, description) = (self.state.last_ids.task.advance(), self.journal.store(&input.to_string()));
        self.create(
            run,
            NewTask { skill: Some(tool), ..NewTask::new(child, Some(id), agent, DriverKind::Flow, description) },
        );
        self.emit(id, EventKind::Delegated { call, child });
    }

    /// The flow of a task that a typed skill started.
    pub(super) fn skill_flow(task: &Task, outfit: &Outfit) -> Option<(Arc<Flow>, Arc<crate::skills::Skill>)> {
        match outfit.kit.skills.as_ref()?.resolve(task.skill.as_ref()?, &Value::Null).ok()? {
            SkillAction::Flow { skill, flow } => Some((flow, skill)),
            _ => None,
        }
    }

    /// A flow's result, held to its skill's or its agent's output schema.
    pub(super) fn shape_flow_result(&self, task: &Task, result: String) -> Result<String, String> {
        let Some(outfit) = self.seats.get(&task.id).and_then(|seat| seat.outfit(&task.agent)) else {
            return Ok(result);
        };
        let agent = &outfit.agent;
        match Self::skill_flow(task, outfit) {
            Some((_, skill)) => {
                skill.typed.as_ref().map_or(Ok(None), |typed| typed.check_output(&result)).map(|_| result)
            }
            None if matches!(task.driver, DriverKind::Flow | DriverKind::Remote) && agent.has_json_output() => {
                super::answer::shape_output(agent, &result)
                    .map_err(|fault| format!("its result does not fit `output_schema`: {fault}"))
            }
            None => Ok(result),
        }
    }
}
