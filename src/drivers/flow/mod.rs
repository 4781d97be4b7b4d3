//! Runs a flow: each node starts as soon as those it needs have ended.
//!
//! It keeps nothing of its own. After a restart or a fork it asks for every node again, and the engine answers
//! those that have run from the journal.

mod graph;

use std::sync::Arc;

use graph::FlowRun;
use minijinja::{Value as Context, context, value::Serde};

use super::{Driver, DriverChannel, DriverFuture, DriverStart, undo::compensate};
use crate::{
    config::Flow,
    gate::ToolRegistry,
    protocol::{Text, driver::*, json::parse_keeping_digits},
    skills::{Skill, SkillAction},
    state::Task,
};

pub struct FlowDriver;

impl Driver for FlowDriver {
    fn start(&mut self, DriverStart { channel, view, agent, tools, .. }: DriverStart) -> Result<DriverFuture, String> {
        let task = view.task;
        let flow = match &task.skill {
            Some(_) => tools.and_then(|tools| skill_flow(task, tools)).map(|(flow, _)| flow),
            None => agent.flow.clone(),
        };
        let mut flow =
            flow.ok_or_else(|| format!("`{}` no longer has this flow; fork the task to start it afresh", task.agent))?;
        let mut input = view.text(&task.description)?.to_string();
        // The input of a triggered task is everything that triggered it.
        if task.trigger_depth > 0 {
            for message in task.steps.first().map_or(&task.pending_messages, |first| &first.messages) {
                input += &format!("\n{}", view.text(&message.text)?);
            }
        }
        let takes_json = task.skill.is_some() || agent.has_json_input();
        Ok(Box::pin(async move {
            if !flow.agenda_agents.is_empty() {
                match flow.for_agenda(&input) {
                    Ok(agenda) => flow = Arc::new(agenda),
                    Err(error) => return channel.finish(Err(error)).await,
                }
            }
            let data = if takes_json { parse_keeping_digits(&input).ok() } else { None };
            drive(channel, &flow, data.map_or_else(|| input.into(), |data| Serde(data).into())).await;
        }))
    }
}

/// The flow of a task that a typed skill started, and that skill.
pub fn skill_flow(task: &Task, tools: &ToolRegistry) -> Option<(Arc<Flow>, Arc<Skill>)> {
    match tools.skills.as_ref()?.resolve(task.skill.as_ref()?, &serde_json::Value::Null).ok()? {
        SkillAction::Flow { skill, flow } => Some((flow, skill)),
        _ => None,
    }
}

async fn drive(mut channel: DriverChannel, flow: &Flow, input: Context) {
    let mut run = FlowRun::start(flow, input);
    while let Some(nodes) = run.next_calls().await {
        let DriverInstruction::Results(results) = channel.report(DriverReport::Nodes(nodes)).await else { return };
        for result in &results {
            run.record(result);
        }
    }
    let mut outcome = run.outcome(flow.result.as_ref()).await;
    let compensations = run.compensations();
    if let Err(error) = &mut outcome
        && !compensations.is_empty()
    {
        let Some(Ok(undone) | Err(undone)) = compensate(&mut channel, compensations).await else { return };
        *error += &format!("\n{undone}");
    }
    channel.finish(outcome).await;
}

/// A call's result as templates see it.
pub fn result_context(ok: bool, text: &Text, structured: Option<&str>) -> Context {
    let json = parse_keeping_digits(structured.unwrap_or(text));
    context! { ok, skipped => false, text => text.clone(), json => json.map_or(Context::UNDEFINED, |json| Serde(json).into()) }
}
