//! What each listing lists, and how an entry reads as a row of its table or of its array.

use std::sync::LazyLock;

use jiff::tz::TimeZone;
use serde_json::to_string_pretty;

use super::{CliResult, or_dash, row};
use crate::{
    client::Client,
    protocol::*,
    report::{progress, records},
    state::{Call, InboxItem, Message, Note, Run, State, Task},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Listing {
    Tasks,
    Calls,
    Messages,
    Artifacts,
    Notes,
    Inbox,
    Events,
}

pub enum ListEntry<'a> {
    Task(&'a Task),
    Call(&'a Call),
    Message(RunId, &'a Message),
    Artifact(&'a Artifact),
    Note(&'a Text, &'a Note),
    /// With its deadline.
    Item(&'a InboxItem, Option<Time>),
}

impl Listing {
    pub fn titles(self) -> &'static [&'static str] {
        match self {
            Self::Tasks => {
                &["id", "parent", "agent", "state", "waiting on", "steps", "fork of", "description or error"]
            }
            Self::Calls => &["id", "task", "agent", "tool", "state", "ms", "arguments"],
            Self::Messages => &["time", "from", "to", "kind", "task", "text"],
            Self::Artifacts => &["id", "task", "agent", "name", "bytes", "summary"],
            Self::Notes => &["run", "key", "written by", "text"],
            Self::Inbox => &["id", "kind", "task", "agent", "deadline", "what"],
            Self::Events => &["seq", "time", "run", "actor", "kind", "detail"],
        }
    }

    /// How many [`Self::entries`] a run has.
    pub fn count(self, run: &Run) -> usize {
        match self {
            Self::Tasks => run.tasks.len(),
            Self::Calls => run.calls.len(),
            Self::Messages => run.messages.len(),
            Self::Artifacts => run.artifacts.len(),
            Self::Notes => run.notes.len(),
            Self::Inbox | Self::Events => 0,
        }
    }

    pub fn entries<'a>(self, run: &'a Run, state: &'a State) -> Vec<ListEntry<'a>> {
        match self {
            Self::Tasks => run.tasks.iter().map(|id| ListEntry::Task(&state.tasks[id])).collect(),
            Self::Calls => run.calls.iter().map(|id| ListEntry::Call(&state.calls[id])).collect(),
            Self::Messages => run.messages.iter().map(|message| ListEntry::Message(run.id, message)).collect(),
            Self::Artifacts => run.artifacts.iter().map(|id| ListEntry::Artifact(&state.artifacts[id])).collect(),
            Self::Notes => run.notes.iter().map(|(key, note)| ListEntry::Note(key, note)).collect(),
            Self::Inbox | Self::Events => Vec::new(),
        }
    }
}

fn local_time(time: Time) -> String {
    static ZONE: LazyLock<TimeZone> = LazyLock::new(TimeZone::system);
    time.timestamp().to_zoned_datetime(ZONE.clone()).strftime("%F %T").to_string()
}

impl ListEntry<'_> {
    /// The entry's cells. With `json`, one cell that holds its JSON.
    pub async fn row(&self, client: &Client, state: &State, json: bool) -> CliResult<Vec<String>> {
        if !json {
            return Ok(self.cells(state));
        }
        let record = match *self {
            Self::Task(task) => serde_json::to_value(records::TaskRecord::load(client, state, task).await?)?,
            Self::Call(call) => records::call(client, state, call).await?,
            Self::Message(run, message) => records::message(client, state, run, message).await?,
            Self::Artifact(artifact) => records::artifact(state, artifact),
            Self::Item(item, deadline) => records::item(client, state, item, deadline).await?,
            Self::Note(key, note) => records::note(client, state, key, note).await?,
        };
        Ok(vec![to_string_pretty(&record)?])
    }

    fn cells(&self, state: &State) -> Vec<String> {
        let agent = |task: TaskId| &state.tasks[&task].agent;
        match *self {
            Self::Task(task) => {
                let waits = if task.is_pausing() { "pausing".into() } else { or_dash(task.waiting_on()) };
                let error = task.end.as_ref().and_then(|end| end.error.as_deref());
                let about = summary_line(error.unwrap_or(task.description.preview()), 80);
                let from = or_dash(task.fork.as_ref().map(|fork| fork.from));
                row![task.id, or_dash(task.parent), task.agent, task.state(), waits, task.steps_taken(), from, about]
            }
            Self::Call(call) => {
                let latency = or_dash(call.latency().map(|latency| latency.as_millis()));
                let arguments = summary_line(call.arguments.preview(), 80);
                let tool = format!("{}{}", call.tool, if call.is_observed() { " (observed)" } else { "" });
                row![call.id, call.task, agent(call.task), tool, call.state(), latency, arguments]
            }
            Self::Message(_, message) => {
                let [from, to] = [message.from, message.to].map(|party| state.name_of(party));
                let text = summary_line(message.text.preview(), 80);
                row![local_time(message.at), from, to, message.kind, message.task, text]
            }
            Self::Artifact(Artifact { id, task, name, content, summary, .. }) => {
                row![id, task, agent(*task), name, content.bytes(), summary]
            }
            Self::Note(key, Note { task, text, .. }) => {
                row![state.tasks[task].run, key, agent(*task), summary_line(text.preview(), 80)]
            }
            Self::Item(item, deadline) => {
                let what = progress::describe_item(state, item);
                row![item.id, item.ask.kind, item.task, agent(item.task), or_dash(deadline.map(local_time)), what]
            }
        }
    }
}

pub fn event_row(event: &Event, json: bool) -> CliResult<Vec<String>> {
    #[derive(serde::Serialize)]
    struct Record<'a> {
        #[serde(flatten)]
        event: &'a Event,
        time: String,
    }
    if json {
        return Ok(vec![to_string_pretty(&Record { event, time: records::time(event.at) })?]);
    }
    let body = serde_json::to_string(&event.kind)?;
    let (kind, fields) = body.trim_start_matches(r#"{"kind":""#).split_once('"').unwrap_or_default();
    let detail = summary_line(&format!("{{{}", fields.trim_start_matches(',')), 120);
    Ok(row![event.seq, local_time(event.at), or_dash(event.run), or_dash(event.actor.as_ref()), kind, detail])
}
