//! Gives a call its one result. What is too large for a model, or not text, becomes an artifact.

use super::Engine;
use crate::{
    executor::{OutputFile, ToolOutput},
    protocol::*,
};

/// Whatever the model's window, the size past which a result is offloaded lies between these.
const SMALLEST_OFFLOADED: usize = 1 << 10;
const LARGEST_INLINE: usize = 48 << 10;
const PREVIEW_BYTES: usize = 2000;
/// What the providers that take images accept.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const LARGEST_IMAGE: u64 = 3 << 20;
/// The images of one step all go in the next request, and stay in memory for the later ones.
const MAX_STEP_IMAGE_BYTES: u64 = 12 << 20;
/// Opens the line that a model finds above the result of an edited call.
pub const EDIT_NOTE: &str = "[A person, the operator, changed this call before approving it. Its edited arguments: ";

impl Engine {
    /// For a result that the engine words itself.
    pub(super) fn end_call(&mut self, id: CallId, state: CallState, text: &str) {
        let output = CallOutput { text: self.take_in(text), ..CallOutput::default() };
        self.record_result(id, state, output);
    }

    pub(super) fn finish_call(&mut self, id: CallId, returned: ToolOutput) {
        let ToolOutput { mut text, failed, structured, files, restore } = returned;
        let call = &self.state.calls[&id];
        let (task, tool, edited) =
            (call.task, call.tool.clone(), call.proposed.is_some().then(|| call.arguments.clone()));
        let for_model = self.state.tasks[&task].driver == DriverKind::Model;
        let mut output = CallOutput {
            structured: structured
                .filter(|_| !for_model || self.cluster.undo.contains_key(&*tool))
                .map(|json| self.journal.store(&json.to_string())),
            restore: restore.map(|json| self.journal.store(&json.to_string())),
            ..CallOutput::default()
        };
        let largest = self.largest_result(id);
        if text.len() > largest && self.state.calls[&id].skill.is_none() {
            let content = self.journal.store(&text);
            let artifact = self.publish(
                id,
                &format!("{tool}-{id}.txt"),
                "text/plain",
                &format!("The whole result of {id}"),
                (content, true),
            );
            let preview = truncate(&text, PREVIEW_BYTES.min(largest / 2));
            text = format!(
                "{preview}\n[{} bytes in all. Read on with read_artifact: id {artifact}, offset {}.]",
                text.len(),
                preview.len()
            );
            output.whole = Some(artifact);
        }
        for OutputFile { name, media_type, bytes: Binary(bytes), auxiliary: incidental } in files {
            let content = self.journal.store_bytes(&bytes);
            let artifact =
                self.publish(id, &name, &media_type, &format!("Returned by {tool}"), (content.clone(), incidental));
            // A caller gets the files themselves.
            if incidental || self.state.tasks[&task].is_gateway_call() {
                continue;
            }
            text += &format!(
                "{}[artifact {artifact}: {media_type}, {} bytes]",
                if text.is_empty() { "" } else { "\n" },
                bytes.len()
            );
            if IMAGE_TYPES.contains(&media_type.as_str()) && content.bytes() <= LARGEST_IMAGE {
                let own: u64 = output.images.iter().map(|image| image.data.bytes()).sum();
                if self.step_image_bytes(id) + own + content.bytes() <= MAX_STEP_IMAGE_BYTES {
                    output.images.push(Image { media_type: media_type.into(), data: content });
                } else if for_model {
                    text += "\n[The image is not shown, as this step has too many. Ask for it again in a later step.]";
                }
            }
        }
        if let Some(arguments) = edited.filter(|_| for_model).and_then(|edited| self.journal.text(&edited).ok()) {
            text = format!("{EDIT_NOTE}{}]\n{text}", summary_line(&arguments, PREVIEW_BYTES));
        }
        output.text = self.journal.store(&text);
        self.record_result(id, if failed { CallState::Error } else { CallState::Ok }, output);
    }

    /// The size of the images in the results that the step of this call has so far.
    fn step_image_bytes(&self, call: CallId) -> u64 {
        let call = &self.state.calls[&call];
        let Some(step) = self.state.tasks[&call.task].step(call.step) else { return 0 };
        let outputs = step.calls.iter().filter_map(|sibling| self.state.calls[sibling].output.as_ref());
        outputs.flat_map(|output| &output.images).map(|image| image.data.bytes()).sum()
    }

    /// One result may take a quarter of the model's window, and those of one step together two fifths.
    pub(super) fn largest_result(&self, call: CallId) -> usize {
        let call = &self.state.calls[&call];
        let task = &self.state.tasks[&call.task];
        let siblings = task.step(call.step).map_or(1, |step| step.calls.len());
        let share = |window: usize| window.min(window * 8 / 5 / siblings.max(1));
        self.window(task)
            .map_or(LARGEST_INLINE, |tokens| share(tokens as usize).clamp(SMALLEST_OFFLOADED, LARGEST_INLINE))
    }

    /// For a call that the engine answers itself.
    pub(super) fn finish_at_once(&mut self, call: CallId, returned: ToolOutput) {
        if self.state.calls[&call].phase == crate::state::CallPhase::Ready {
            self.emit(self.state.calls[&call].task, EventKind::CallStarted { call, writes: false });
        }
        self.finish_call(call, returned);
    }

    pub(super) fn publish(
        &mut self,
        call: CallId,
        name: &str,
        media_type: &str,
        summary: &str,
        (content, incidental): (Payload, bool),
    ) -> ArtifactId {
        let (id, task) = (self.state.last_ids.artifact.advance(), self.state.calls[&call].task);
        let (name, summary) = (summary_line(name, 200).into(), summary_line(summary, 300).into());
        let artifact =
            Artifact { id, task, call, name, media_type: media_type.into(), summary, content, auxiliary: incidental };
        self.emit(task, EventKind::ArtifactPublished(Box::new(artifact)));
        if !incidental {
            self.on_artifact(id);
        }
        id
    }

    pub(super) fn record_result(&mut self, id: CallId, state: CallState, output: CallOutput) {
        let task = self.state.calls[&id].task;
        self.emit(task, EventKind::CallEnded { call: id, state, output });
        self.offers_changed |= self.state.calls[&id].work_item.is_some();
        self.seats.entry(task).and_modify(|seat| {
            seat.nodes.call_ended(id);
            seat.sights.forget(id);
        });
        if state == CallState::Error {
            self.break_at_failure(id);
        }
    }
}
