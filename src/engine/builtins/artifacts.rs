//! `publish_artifact` and `read_artifact`. An artifact can be read anywhere in its run, and nowhere else.

use serde::Deserialize;

use super::BuiltinResult;
use crate::{
    config::suggest,
    engine::{
        Context,
        call::results::{NewArtifact, max_result_bytes, publish},
        refuse,
    },
    gate::ToolRegistry,
    protocol::*,
};

/// Room in a page for the line that says where the next one starts.
const FOOTER_BYTES: usize = 200;

#[derive(Deserialize)]
pub struct PublishRequest {
    name: String,
    content: String,
    summary: Option<String>,
}

#[derive(Deserialize)]
pub struct PageRequest {
    id: String,
    #[serde(default)]
    offset: u64,
}

pub fn publish_artifact(cx: &mut Context, call: CallId, request: PublishRequest) -> BuiltinResult {
    let PublishRequest { name, content: text, summary } = request;
    let media_type = mime_guess::from_path(&name).first_raw().filter(|guess| is_text(guess)).unwrap_or("text/plain");
    let (summary, content) = (&summary.unwrap_or_else(|| summary_line(&text, 100)), cx.journal.store(&text));
    let id = publish(cx, call, NewArtifact { name: &name, media_type, summary, content, auxiliary: false });
    Ok(Some(format!("Published {id} ({name}, {} bytes).", text.len())))
}

pub fn read_artifact(cx: &Context, tools: &ToolRegistry, call: CallId, request: PageRequest) -> BuiltinResult {
    let PageRequest { id, offset } = request;
    let task = &cx.state.tasks[&cx.state.calls[&call].task];
    let in_run = || cx.state.runs[&task.run].artifacts.iter().rev().map(|id| &cx.state.artifacts[id]);
    let by_id = id.parse().ok().and_then(|id| cx.state.artifacts.get(&id));
    let by_id = by_id.filter(|found| cx.state.tasks[&found.task].run == task.run);
    let Some(artifact) = by_id.or_else(|| in_run().find(|artifact| *artifact.name == id)) else {
        let known = suggest(&id, in_run().map(|artifact| &artifact.name));
        let for_files = if tools.allows("workspace__read_file") {
            "To read a file, call workspace__read_file."
        } else if tools.allows("task") {
            "This tool does not read files. Give that work to a sub-agent with `task`."
        } else {
            "This tool does not read files."
        };
        return refuse(format!("This run has no artifact `{id}`; {known}\n{for_files}"));
    };
    let total = artifact.content.bytes();
    if !is_text(&artifact.media_type) {
        return refuse(format!("{} is not text: it is {}, {total} bytes.", artifact.id, artifact.media_type));
    }
    if offset > total {
        return refuse(format!("{} has only {total} bytes.", artifact.id));
    }
    let limit = if task.driver.capabilities().uses_model {
        (max_result_bytes(&cx.state, call) - FOOTER_BYTES) as u64
    } else {
        total
    };
    let bytes = cx.journal.bytes(&artifact.content, offset, limit)?;
    // A page starts and ends on a whole character.
    let start = bytes.iter().take_while(|byte| **byte & 0xc0 == 0x80).count();
    let mut text = bytes[start..].utf8_chunks().next().map_or("", |chunk| chunk.valid()).to_owned();
    let next = offset + (start + text.len()) as u64;
    if next < total {
        text += &format!("\n[Bytes {offset} to {next} of {total}. Read on from offset {next}.]");
    }
    Ok(Some(text))
}

fn is_text(media_type: &str) -> bool {
    media_type.starts_with("text/")
        || ["json", "xml", "yaml", "toml", "javascript"].iter().any(|ending| media_type.ends_with(ending))
}
