//! Gives a call its one result. What is too large for a model, or is not text, becomes an artifact.

use crate::{
    engine::{Context, scheduler::pause},
    executor::{OutputFile, ToolOutput},
    protocol::*,
    state::{CallPhase, State},
};

/// Whatever the model's window, the size past which a result becomes an artifact lies between these.
const MIN_INLINE_BYTES: usize = 1 << 10;
const MAX_INLINE_BYTES: usize = 48 << 10;
const PREVIEW_BYTES: usize = 2000;
/// What the providers that take images accept.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_IMAGE_BYTES: u64 = 3 << 20;
/// The images of one step all go in the next request, and stay in memory for the later ones.
const MAX_STEP_IMAGE_BYTES: u64 = 12 << 20;
/// Opens the line that a model finds above the result of an edited call.
pub const EDIT_NOTE: &str = "[A person, the operator, changed this call before approving it. Its edited arguments: ";

pub struct NewArtifact<'a> {
    pub name: &'a str,
    pub media_type: &'a str,
    pub summary: &'a str,
    pub content: Payload,
    pub auxiliary: bool,
}

/// Ends a call with a result that the engine words itself.
pub fn end_call(cx: &mut Context, id: CallId, state: CallState, text: &str) {
    let output = CallOutput { text: cx.store_redacted(text), ..CallOutput::default() };
    record_result(cx, id, state, output);
}

pub fn refuse_arguments(cx: &mut Context, call: CallId, error: &str) {
    finish_call(cx, call, ToolOutput::error(format!("Not run: {error}.")));
}

/// Starts and ends a call that the engine answers itself.
pub fn finish_at_once(cx: &mut Context, call: CallId, output: ToolOutput) {
    if cx.state.calls[&call].phase == CallPhase::Ready {
        cx.emit(cx.state.calls[&call].task, EventKind::CallStarted { call, writes: false });
    }
    finish_call(cx, call, output);
}

/// Ends a call with what its tool returned, which must have been redacted.
pub fn finish_call(cx: &mut Context, id: CallId, returned: ToolOutput) {
    let ToolOutput { mut text, failed, structured, files, restore } = returned;
    let call = &cx.state.calls[&id];
    let (tool, is_skill) = (call.tool.clone(), call.skill.is_some());
    let edited_arguments = call.proposed.as_ref().map(|_| call.arguments.clone());
    let is_for_model = cx.state.tasks[&call.task].driver.capabilities().uses_model;
    let mut output =
        CallOutput { restore: restore.map(|json| cx.journal.store(&json.to_string())), ..CallOutput::default() };
    let has_data_file = files.iter().any(|file| file.auxiliary && file.media_type == "application/json");
    if is_for_model
        && has_data_file
        && let Some(data) = &structured
        && !repeats_data(&text, data)
    {
        text = format!("{text}\n{data}");
    }
    if !is_for_model || cx.cluster.undo.contains_key(&*tool) {
        output.structured = structured.map(|json| cx.journal.store(&json.to_string()));
    }
    let max_bytes = max_result_bytes(&cx.state, id);
    if text.len() > max_bytes && !is_skill {
        let (name, summary) = (&format!("{tool}-{id}.txt"), &format!("The whole result of {id}"));
        let content = cx.journal.store(&text);
        let artifact =
            publish(cx, id, NewArtifact { name, media_type: "text/plain", summary, content, auxiliary: true });
        let preview = truncate(&text, PREVIEW_BYTES.min(max_bytes / 2));
        let (total, offset) = (text.len(), preview.len());
        text =
            format!("{preview}\n[{total} bytes in all. Read on with read_artifact: id {artifact}, offset {offset}.]");
        output.whole = Some(artifact);
    }
    for file in files {
        attach_file(cx, id, file, &mut text, &mut output.images);
    }
    if is_for_model && let Some(arguments) = edited_arguments.and_then(|edited| cx.journal.text(&edited).ok()) {
        text = format!("{EDIT_NOTE}{}]\n{text}", summary_line(&arguments, PREVIEW_BYTES));
        output.has_edit_note = true;
    }
    output.text = cx.journal.store(&text);
    record_result(cx, id, if failed { CallState::Error } else { CallState::Ok }, output);
}

/// Whether a result's text is its structured content once more. SDKs wrap a value that is not an object in one
/// field, and write each item of a list as a text of its own.
fn repeats_data(text: &str, data: &serde_json::Value) -> bool {
    use serde_json::Value;
    let field = data.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.values().next());
    let items = field.and_then(Value::as_array);
    match serde_json::Deserializer::from_str(text).into_iter().collect::<Result<Vec<Value>, _>>() {
        Ok(values) if values.len() == 1 && (values[0] == *data || values.first() == field) => true,
        Ok(values) if items == Some(&values) => true,
        _ => items.is_some_and(|items| text.lines().map(Some).eq(items.iter().map(Value::as_str))),
    }
}

/// Publishes a file that a tool returned, names it in the result's text, and shows it to the model if it is an image.
fn attach_file(cx: &mut Context, id: CallId, file: OutputFile, text: &mut String, images: &mut Vec<Image<Payload>>) {
    let OutputFile { name, media_type, bytes: Binary(bytes), auxiliary } = &file;
    let (content, summary) = (cx.journal.store_bytes(bytes), &format!("Returned by {}", cx.state.calls[&id].tool));
    let artifact =
        publish(cx, id, NewArtifact { name, media_type, summary, content: content.clone(), auxiliary: *auxiliary });
    let call = &cx.state.calls[&id];
    let task = &cx.state.tasks[&call.task];
    // A gateway caller gets the files themselves.
    if *auxiliary || task.is_gateway_call() {
        return;
    }
    let gap = if text.is_empty() { "" } else { "\n" };
    *text += &format!("{gap}{}", artifact_line(artifact, media_type, content.bytes()));
    if !IMAGE_TYPES.contains(&media_type.as_str()) || content.bytes() > MAX_IMAGE_BYTES {
        return;
    }
    let siblings = task.step(call.step).into_iter().flat_map(|step| cx.state.get_calls(&step.calls));
    let earlier = siblings.filter_map(|sibling| sibling.output.as_ref()).flat_map(|output| &output.images);
    let step_bytes: u64 = earlier.chain(images.iter()).map(|image| image.data.bytes()).sum();
    if step_bytes + content.bytes() <= MAX_STEP_IMAGE_BYTES {
        images.push(Image { media_type: media_type.as_str().into(), data: content });
    } else if task.driver.capabilities().uses_model {
        *text += "\n[The image is not shown, as this step has too many. Ask for it again in a later step.]";
    }
}

/// One result may take a quarter of the model's window, and those of one step together two fifths.
pub fn max_result_bytes(state: &State, call: CallId) -> usize {
    let call = &state.calls[&call];
    let Some(step) = state.tasks[&call.task].step(call.step).filter(|step| step.window > 0) else {
        return MAX_INLINE_BYTES;
    };
    // A token is about four bytes, so a quarter of the window in bytes is its size in tokens.
    let quarter = step.window as usize;
    quarter.min(quarter * 8 / 5 / step.calls.len().max(1)).clamp(MIN_INLINE_BYTES, MAX_INLINE_BYTES)
}

pub fn publish(cx: &mut Context, call: CallId, new: NewArtifact) -> ArtifactId {
    let (id, task) = (cx.ids().artifact.advance(), cx.state.calls[&call].task);
    let NewArtifact { name, media_type, summary, content, auxiliary } = new;
    let (name, summary) = (summary_line(name, 200).into(), summary_line(summary, 300).into());
    let artifact = Artifact { id, task, call, name, media_type: media_type.into(), summary, content, auxiliary };
    cx.emit(task, EventKind::ArtifactPublished(Box::new(artifact)));
    id
}

pub fn record_result(cx: &mut Context, id: CallId, state: CallState, output: CallOutput) {
    cx.emit(cx.state.calls[&id].task, EventKind::CallEnded { call: id, state, output });
    if state == CallState::Error {
        pause::break_at_failure(cx, id);
    }
}
