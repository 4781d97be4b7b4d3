//! Creates tasks: the first of a run, or a child of another task.

use serde_json::{Value, json};

use crate::{
    config::{Agent, suggest},
    drivers::DirectCall,
    engine::{Context, Result, refuse, scheduler::pause, step::final_answer::validate_input},
    gate::sanitize_arguments,
    protocol::*,
};

/// Starts a run for a person, whose prompt may be a command such as `/review 12`.
pub fn start_run(cx: &mut Context, prompt: &str, agent: Option<String>) -> Result<CommandOutput> {
    let prompt = cx.cluster.expand_command(prompt.into()).map_err(EngineError::Invalid)?;
    start_run_verbatim(cx, &prompt, agent)
}

/// Starts a run with the entry agent, unless another is named.
pub fn start_run_verbatim(cx: &mut Context, prompt: &str, agent: Option<String>) -> Result<CommandOutput> {
    if prompt.trim().is_empty() {
        return Err(EngineError::Invalid("the prompt is empty".into()));
    }
    let name = agent.unwrap_or_else(|| cx.cluster.entry.clone());
    let agent = cx.agent(&name)?;
    let description = validate_input(&agent, prompt, None).map_err(EngineError::Invalid)?;
    let new = new_task(cx, &agent, &description, None);
    let task = create_run(cx, new, None);
    Ok(CommandOutput { task: Some(task), message: format!("Started {task} on {name}.") })
}

/// Starts a single call that no agent makes: the operator's by hand, or a caller's through the gateway.
///
/// It is a run of its own, so it is judged, journalled and recovered like any other. The caller stands for its agent.
pub fn start_call(cx: &mut Context, by: &str, call: DirectCall, trace: Option<TraceParent>) -> Result<CommandOutput> {
    let sanitized = sanitize_arguments(json!(call), &cx.secrets);
    if let Some(error) = sanitized.error {
        return Err(EngineError::Invalid(error));
    }
    let (task, description) = (cx.ids().task.advance(), cx.journal.store(&sanitized.arguments));
    create_run(cx, NewTask::new(task, None, by.into(), DriverKind::Direct, description), trace);
    Ok(CommandOutput { task: Some(task), message: format!("{task} calls {}.", call.tool) })
}

/// Starts the task that `call` delegates to the agent `name`. `parent` is the agent that makes the call.
pub fn start_child(
    cx: &mut Context,
    parent: &Agent,
    call: CallId,
    name: &str,
    description: &str,
    input: Option<Value>,
) -> Result<TaskId> {
    let task = cx.state.calls[&call].task;
    check_delegation(cx, parent, task, name)?;
    check_room_for_child(cx, task)?;
    let agent = cx.agent(name)?;
    let description =
        validate_input(&agent, description, input).or_else(|error| refuse(format!("Not run: {error}")))?;
    let new = new_task(cx, &agent, &description, Some(task));
    Ok(create_child(cx, call, new))
}

pub fn new_task(cx: &mut Context, agent: &Agent, description: &str, parent: Option<TaskId>) -> NewTask {
    let description = cx.store_redacted(description);
    NewTask::new(cx.ids().task.advance(), parent, agent.name.clone(), agent.driver(), description)
}

pub fn create_run(cx: &mut Context, root: NewTask, caller: Option<TraceParent>) -> RunId {
    let id = root.task;
    cx.record_new_run(root, caller);
    cx.wake(id);
    pause::break_at_task(cx, id);
    id
}

pub fn create_task(cx: &mut Context, run: RunId, new: NewTask) -> TaskId {
    let id = new.task;
    cx.record(Some(run), EventKind::TaskCreated(Box::new(new)));
    cx.wake(id);
    pause::break_at_task(cx, id);
    id
}

/// Creates a task whose result `call` waits for.
pub fn create_child(cx: &mut Context, call: CallId, new: NewTask) -> TaskId {
    let parent = cx.state.calls[&call].task;
    let run = cx.state.tasks[&parent].run;
    let child = create_task(cx, run, new);
    cx.emit(parent, EventKind::Delegated { call, child });
    child
}

pub fn check_room_for_child(cx: &Context, parent: TaskId) -> Result {
    let (limits, run) = (cx.cluster.limits, &cx.state.runs[&cx.state.tasks[&parent].run]);
    if cx.state.ancestors(parent).count() > limits.max_depth {
        let depth = limits.max_depth;
        return refuse(format!("Not run: tasks may go {depth} levels deep (limits.max_depth). Do this work yourself."));
    }
    if run.tasks.len() >= limits.max_tasks {
        let max = limits.max_tasks;
        return refuse(format!(
            "Not run: the run has reached its {max} tasks (limits.max_tasks). Finish with what you have."
        ));
    }
    Ok(())
}

/// An agent may give work to its sub-agents, and to any peer that is not already above its task.
pub fn check_delegation(cx: &Context, agent: &Agent, task: TaskId, to: &str) -> Result {
    if agent.subagents.iter().any(|own| own == to) {
        return Ok(());
    }
    if !(agent.peers.matches(to) && cx.cluster.agents.contains_key(to)) {
        let known = cx.cluster.agents.keys().filter(|name| agent.peers.matches(name)).chain(&agent.subagents);
        return refuse(format!("Not run: `{to}` is not an agent that you can give work to; {}", suggest(to, known)));
    }
    let mut chain: Vec<&str> = cx.state.ancestors(task).map(|above| &*above.agent).collect();
    if chain.contains(&to) {
        chain.reverse();
        let cycle = chain.join(" -> ");
        return refuse(format!(
            "Not run: that would be a cycle ({cycle} -> {to}). Do it yourself, or say what you could not do."
        ));
    }
    Ok(())
}
