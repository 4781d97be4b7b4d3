//! `publish_artifact` and `read_artifact`. An artifact can be read anywhere in its run, and nowhere else.

use serde::Deserialize;

use super::{Ran, done};
use crate::{
    engine::{Engine, refuse},
    protocol::*,
};

/// Room in a page for the line that says where the next one starts.
const FOOTER_BYTES: usize = 200;

#[derive(Deserialize)]
pub struct Publication {
    name: String,
    content: String,
    summary: Option<String>,
}

#[derive(Deserialize)]
pub struct Page {
    id: String,
    #[serde(default)]
    offset: u64,
}

impl Engine {
    pub(super) fn publish_artifact(
        &mut self,
        call: CallId,
        Publication { name, content, summary }: Publication,
    ) -> Ran {
        let guess = mime_guess::from_path(&name).first_raw();
        let media_type = guess.filter(|guess| is_text(guess)).unwrap_or("text/plain");
        let stored = self.journal.store(&content);
        let id = self.publish(
            call,
            &name,
            media_type,
            &summary.unwrap_or_else(|| summary_line(&content, 100)),
            (stored, false),
        );
        done(format!("Published {id} ({name}, {} bytes).", content.len()))
    }

    pub(super) fn read_artifact(&mut self, call: CallId, Page { id, offset }: Page) -> Ran {
        let task = &self.state.tasks[&self.state.calls[&call].task];
        let in_run = || self.state.runs[&task.run].artifacts.iter().rev().map(|id| &self.state.artifacts[id]);
        let by_id = id
            .parse()
            .ok()
            .and_then(|id| self.state.artifacts.get(&id))
            .filter(|found| self.state.tasks[&found.task].run == task.run);
        let Some(artifact) = by_id.or_else(|| in_run().find(|artifact| *artifact.name == id)) else {
            let names = in_run().map(|artifact| &artifact.name);
            return refuse(format!("This run has no artifact `{id}`; {}", crate::config::suggest(&id, names)));
        };
        let total = artifact.content.bytes();
        if !is_text(&artifact.media_type) {
            return refuse(format!("{} is not text: it is {}, {total} bytes.", artifact.id, artifact.media_type));
        }
        if offset > total {
            return refuse(format!("{} has only {total} bytes.", artifact.id));
        }
        let limit =
            if task.driver == DriverKind::Model { (self.largest_result(call) - FOOTER_BYTES) as u64 } else { total };
        let bytes = self.journal.bytes(&artifact.content, offset, limit)?;
        // A page starts and ends on a whole character.
        let start = bytes.iter().take_while(|byte| **byte & 0xc0 == 0x80).count();
        let text = bytes[start..].utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let next = offset + (start + text.len()) as u64;
        done(if next < total {
            format!("{text}\n[Bytes {offset} to {next} of {total}. Read on from offset {next}.]")
        } else {
            text.into()
        })
    }
}

fn is_text(media_type: &str) -> bool {
    media_type.starts_with("text/")
        || ["json", "xml", "yaml", "toml", "javascript"].iter().any(|ending| media_type.ends_with(ending))
}
