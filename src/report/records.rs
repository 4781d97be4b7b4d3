//! Tasks, calls, messages, notes, artifacts and inbox items as `--json` gives them, with their text in full.

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    a2a,
    client::Client,
    protocol::*,
    state::{Call, InboxItem, Message, Note, State, Task},
};

#[derive(Serialize)]
pub struct TaskRecord {
    id: TaskId,
    run: RunId,
    parent: Option<TaskId>,
    agent: Text,
    driver: DriverKind,
    description: String,
    pub state: TaskState,
    waiting_on: Option<WaitingOn>,
    pausing: bool,
    /// The worker that it last ran on.
    worker: Option<Text>,
    priority: i32,
    steps: u32,
    pub result: Option<String>,
    error: Option<Text>,
    code: Option<FailureCode>,
    /// The limit at which it completed with what it had.
    warning: Option<Text>,
    todos: std::sync::Arc<[Todo]>,
    skills: Vec<Text>,
    context: Option<Value>,
    forked_from: Option<TaskId>,
    replaced_by: Option<TaskId>,
    pub artifacts: Vec<Value>,
    usage: Usage,
    created: String,
    ended: Option<String>,
}

impl TaskRecord {
    pub async fn load(client: &Client, state: &State, task: &Task) -> EngineResult<Self> {
        let end = task.end.as_ref();
        Ok(Self {
            id: task.id,
            run: task.run,
            parent: task.parent,
            agent: task.agent.clone(),
            driver: task.driver,
            description: client.text(&task.description).await?,
            state: task.state(),
            waiting_on: task.waiting_on(),
            pausing: task.is_pausing(),
            worker: task.worker.clone(),
            priority: task.priority,
            steps: task.steps_taken(),
            result: text(client, end.and_then(|end| end.result.as_ref())).await?,
            error: end.and_then(|end| end.error.clone()),
            code: end.and_then(|end| end.code),
            warning: task.limit.clone(),
            todos: task.todos.clone(),
            skills: task.calls().filter_map(|call| state.calls[&call].skill.clone()).collect(),
            context: task
                .steps
                .last()
                .filter(|step| step.window > 0)
                .map(|step| json!({"tokens": step.context_tokens, "window": step.window})),
            forked_from: task.fork.as_ref().map(|fork| fork.from),
            replaced_by: task.replaced_by,
            artifacts: state.outputs(task.id).into_iter().map(|output| artifact(state, output)).collect(),
            usage: task.usage,
            created: time(task.created),
            ended: end.map(|end| time(end.at)),
        })
    }
}

pub fn time(time: Time) -> String {
    time.timestamp().to_string()
}

pub async fn text(client: &Client, payload: Option<&Payload>) -> EngineResult<Option<String>> {
    Ok(match payload {
        Some(payload) => Some(client.text(payload).await?),
        None => None,
    })
}

pub async fn parsed(client: &Client, payload: Option<&Payload>) -> EngineResult<Value> {
    let Some(json) = text(client, payload).await? else { return Ok(Value::Null) };
    serde_json::from_str(&json).map_err(EngineError::refused)
}

pub async fn call(client: &Client, state: &State, call: &Call) -> EngineResult<Value> {
    Ok(json!({
        "id": call.id,
        "task": call.task,
        "agent": state.tasks[&call.task].agent,
        "step": call.step,
        "tool": call.tool,
        "arguments": parsed(client, Some(&call.arguments)).await?,
        "proposed_arguments": parsed(client, call.proposed.as_ref()).await?,
        "state": call.state(),
        "latency_ms": call.latency().map(|latency| latency.as_micros() as f64 / 1000.0),
        "result": text(client, call.output.as_ref().map(|output| &output.text)).await?,
        "external": call.external,
        "decided_by": call.decided_by,
        "child": call.child,
        "undone_by": call.undone_by,
        "opened": time(call.opened),
    }))
}

pub async fn message(client: &Client, state: &State, run: RunId, message: &Message) -> EngineResult<Value> {
    let text = client.text(&message.text).await?;
    Ok(json!({
        "seq": message.seq,
        "time": time(message.at),
        "task": message.task,
        "kind": message.kind,
        "from": state.name_of(message.from),
        "to": state.name_of(message.to),
        "a2a": a2a::message(state, run, message, &text),
        "text": text,
        "artifacts": message.artifacts,
    }))
}

pub async fn note(client: &Client, state: &State, key: &str, note: &Note) -> EngineResult<Value> {
    let (Task { id, run, agent, .. }, text) = (&state.tasks[&note.task], client.text(&note.text).await?);
    Ok(json!({"run": run, "key": key, "task": id, "agent": agent, "text": text, "time": time(note.at)}))
}

pub fn artifact(state: &State, artifact: &Artifact) -> Value {
    json!({
        "id": artifact.id,
        "task": artifact.task,
        "agent": state.tasks[&artifact.task].agent,
        "name": artifact.name,
        "media_type": artifact.media_type,
        "bytes": artifact.content.bytes(),
        "summary": artifact.summary,
    })
}

pub async fn item(client: &Client, state: &State, item: &InboxItem, deadline: Option<Time>) -> EngineResult<Value> {
    let call = state.calls.get(&item.id);
    let words = call.and_then(|call| state.tasks[&call.task].step(call.step)?.reply.as_ref()).map(|reply| &reply.text);
    Ok(json!({
        "id": item.id,
        "kind": item.ask.kind,
        "task": item.task,
        "agent": state.tasks[&item.task].agent,
        "parents": state.ancestors(item.task).skip(1).map(|parent| json!({"task": parent.id, "agent": parent.agent})).collect::<Vec<_>>(),
        "tool": call.map(|call| &call.tool),
        "arguments": parsed(client, call.map(|call| &call.arguments)).await?,
        "reason": item.ask.reason,
        "needs_person": item.ask.needs_person,
        "form": parsed(client, item.ask.form.as_ref()).await?,
        "held_tasks": state.outages.get(&item.id).map(|(_, tasks)| tasks),
        "words": text(client, words).await?,
        "diff": text(client, item.ask.change.as_ref().map(|change| &change.diff)).await?,
        "raised": item.raised,
        "time": time(item.at),
        "deadline": deadline.map(time),
    }))
}
