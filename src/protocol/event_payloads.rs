//! Lists the payloads that an event holds. Pruning and exporting use the list to find the event's blobs.
//!
//! A test compares the patterns in this file with the declarations of the events, so no field can be left out.
#![deny(unused_variables)]

use super::*;

impl EventKind {
    pub fn payloads(&self) -> Vec<&Payload> {
        let mut found = Vec::new();
        match self {
            Self::TaskCreated(new) => {
                let NewTask { description, fork, .. } = &**new;
                found.push(description);
                if let Some(Fork { corrections, .. }) = fork {
                    found.extend(corrections.values().map(|Correction { text, .. }| text));
                }
            }
            Self::PromptRecorded { brief, .. } => {
                let PromptSnapshot { prompt, tools, .. } = &**brief;
                found.extend([prompt, tools]);
            }
            Self::Compacted { compaction, .. } => {
                let Compaction { summary, pinned, todos, .. } = &**compaction;
                found.extend(summary.iter().chain(pinned).chain(todos));
            }
            Self::ReviewBegun { call, .. } | Self::NodeBegun { call, .. } | Self::CallAdded { call, .. } => {
                found.push(call_arguments(call))
            }
            Self::ApplyBegun { call, result, .. } => found.extend([call_arguments(call), result]),
            Self::ChangesProposed { changes, .. } => {
                let ProposedChanges { patch, check, .. } = &**changes;
                found.push(patch);
                found.extend(check.iter().map(|CheckOutcome { output, .. }| output));
            }
            Self::Replied { text, extra, reasoning, calls, .. } => {
                found.extend(reasoning);
                found.push(text);
                found.extend(extra);
                found.extend(calls.iter().map(call_arguments));
            }
            Self::NoteSaved { text, .. }
            | Self::MessageSent { text, .. }
            | Self::A2aMessageReceived { text, .. }
            | Self::CallerAsked { text, .. } => found.push(text),
            Self::TaskEnded { result, .. } => found.extend(result),
            Self::CallEnded { output, .. } => {
                let CallOutput { text, structured, images, restore, applied, .. } = output;
                found.push(text);
                found.extend(structured);
                found.extend(images.iter().map(|Image { data, .. }| data));
                found.extend(restore);
                if let Some(ProposedChanges { patch, check, .. }) = applied.as_deref() {
                    found.push(patch);
                    found.extend(check.iter().map(|CheckOutcome { output, .. }| output));
                }
            }
            Self::InboxItemRaised { ask, .. } => {
                let InboxRequest { change, form, .. } = &**ask;
                found.extend(change.iter().map(|FileChange { diff, .. }| diff));
                found.extend(form);
            }
            Self::FormAnswered { fields, .. } => found.extend(fields),
            Self::Approved { arguments, .. } => found.extend(arguments),
            Self::ArtifactPublished(artifact) => {
                let Artifact { content, .. } = &**artifact;
                found.push(content);
            }
            Self::WriteUnacknowledged(write) => {
                let UnacknowledgedWrite { arguments, .. } = &**write;
                found.push(arguments);
            }
            Self::Reloaded { outline, .. } => found.push(outline),
            _ => {}
        }
        found
    }

    /// The payloads that are kept in the blob store.
    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        self.payloads().into_iter().filter_map(|payload| match payload {
            Payload::Blob(blob) => Some(&**blob),
            Payload::Inline(_) => None,
        })
    }
}

fn call_arguments(NewCall { arguments, .. }: &NewCall) -> &Payload {
    arguments
}
