//! `show`: a task's conversation as Markdown.

use itertools::Itertools;

use super::*;
use crate::{
    client::Client,
    protocol::*,
    state::{Call, Conversation, ConversationEntry, State, Task, TaskEnd},
};

/// A call's arguments are cut to about this length.
const MAX_ARGUMENT_BYTES: usize = 160;

#[derive(clap::Args)]
pub struct ShowArgs {
    /// Any task of the conversation [default: the newest run]
    task: Option<TaskId>,
    /// Also print the model's reasoning, and each call's diff or output
    #[arg(long)]
    full: bool,
}

impl ShowArgs {
    pub async fn execute(self, global: &GlobalArgs) -> CliResult<()> {
        let page = EngineSession::with(global, SessionMode::Read, async |session| {
            let (state, id) = match self.task {
                Some(task) => (session.state(task).await?, task),
                None => newest_root(session).await?,
            };
            markdown(&session.client, &state, &state.tasks[&state.conversation_task(id)], self.full).await
        });
        output::println(&page.await?)
    }
}

/// The root task of the newest run, and a state that holds it.
pub async fn newest_root(session: &EngineSession) -> CliResult<(State, TaskId)> {
    let Some(run) = session.client.overview().await?.newest_run else {
        return Err(EngineError::refused("nothing has run yet; start a run with `flightdeck run PROMPT`"));
    };
    let state = session.state(run).await?;
    let root = state.runs[&run].root;
    Ok((state, root))
}

async fn markdown(client: &Client, state: &State, task: &Task, full: bool) -> CliResult<String> {
    let mut blocks = vec![format!("# {} {}", task.agent, task.id)];
    let mut speaker = None;
    for entry in Conversation::new(state, task).entries() {
        let (name, block) = match entry {
            ConversationEntry::Message { from, text, is_pending } => {
                let name = if from == Participant::Operator { "You" } else { state.name_of(from) };
                let note = if is_pending { "\n\n*The agent has not seen this message.*" } else { "" };
                (Some(name), client.text(text).await?.trim_end().to_owned() + note)
            }
            ConversationEntry::ReplacedAttempt(attempt) => {
                let Task { id, agent, .. } = attempt;
                (None, format!("*An earlier attempt, {agent} {id} ({}), was replaced here.*", attempt.state()))
            }
            ConversationEntry::Reasoning { agent, text } if full => {
                let text = client.text(text).await?;
                (Some(agent), text.lines().map(|line| format!("> {line}")).join("\n"))
            }
            ConversationEntry::Reasoning { .. } => continue,
            ConversationEntry::Reply { agent, text } => (Some(agent), client.text(text).await?),
            ConversationEntry::AwaitedReply(_) => (Some(&*task.agent), "*Waiting for the model.*".into()),
            ConversationEntry::Call(call) => {
                let name = state.name_of(Participant::Task(call.task));
                (Some(name), call_block(client, state, task, call, full).await?)
            }
            ConversationEntry::Result(text) => (Some(&*task.agent), client.text(text).await?),
            ConversationEntry::End(end) => (None, ending(state, task, end)),
        };
        if let Some(name) = name
            && speaker.replace(name) != Some(name)
        {
            blocks.push(format!("## {name}"));
        }
        blocks.push(block.trim_end().to_owned());
    }
    Ok(blocks.join("\n\n"))
}

async fn call_block(client: &Client, state: &State, task: &Task, call: &Call, full: bool) -> CliResult<String> {
    let mut block = match call.child.and_then(|child| state.tasks.get(&state.latest_fork(child))) {
        Some(child) => {
            let work = code_span(&summary_line(child.description.preview(), MAX_ARGUMENT_BYTES));
            format!("- {} {} {work}: {}", child.agent, child.id, child.state())
        }
        None => {
            let arguments = code_span(&summary_line(call.arguments.preview(), MAX_ARGUMENT_BYTES));
            format!("- {} {} {arguments}: {}", call.id, code_span(&call.tool), state.call_status(call))
        }
    };
    if let Some(item) = state.inbox.get(&call.id) {
        block += &format!(" (needs you: {})", state.headline(item, str::to_owned));
    }
    if full && let Some((output, _)) = state.result_for(task, call) {
        let mut diff = None;
        if let Some(restore) = &output.restore {
            diff = call.file_diff(&client.text(&call.arguments).await?, &client.text(restore).await?);
        }
        block += &match diff {
            Some(diff) => code_block("diff", &diff),
            None => code_block("", &client.text(&output.text).await?),
        };
    }
    Ok(block)
}

fn ending(state: &State, task: &Task, end: &TaskEnd) -> String {
    let cause = end.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
    let mut lines = vec![format!("---\n\n{} {}{cause}", task.id, end.state)];
    lines.extend(task.replaced_by.map(|fork| format!("It was replaced by {fork}.")));
    let files = state.changed_files(task).iter().map(|path| code_span(path)).join(", ");
    if !files.is_empty() {
        lines.push(format!("Changed files: {files}"));
    }
    let artifacts = state.outputs(task.id).iter().map(|it| format!("{} {}", it.id, code_span(&it.name))).join(", ");
    if !artifacts.is_empty() {
        lines.push(format!("Artifacts: {artifacts}"));
    }
    lines.join("\n\n")
}

/// More backticks than the text has in a row, so that it cannot close the span or block.
fn backticks(text: &str, at_least: usize) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest + 1))
}

fn code_span(text: &str) -> String {
    let (ticks, text) = (backticks(text, 1), text.replace('\n', " "));
    if ticks.len() == 1 { format!("`{text}`") } else { format!("{ticks} {text} {ticks}") }
}

fn code_block(language: &str, text: &str) -> String {
    let fence = backticks(text, 3);
    format!("\n\n{fence}{language}\n{}\n{fence}", text.trim_end())
}
