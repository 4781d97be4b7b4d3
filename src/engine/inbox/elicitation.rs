//! A server's question in the middle of a call (elicitation), as an inbox question with a form.

use serde_json::{Map, Value};

use super::{Inbox, enqueue};
use crate::{
    config::CompiledSchema,
    engine::{Context, Effect, Result, refuse},
    gate::sanitize_arguments,
    mcp::ElicitationRequest,
    protocol::*,
    state::CallPhase,
};

const MAX_QUESTION_BYTES: usize = 4000;

impl Inbox {
    pub fn on_elicitation(&mut self, cx: &mut Context, request: ElicitationRequest) {
        let Some(call) = cx.state.calls.get(&request.call).filter(|call| call.phase == CallPhase::Running) else {
            return;
        };
        let (id, task, question) = (call.id, call.task, truncate(&request.message, MAX_QUESTION_BYTES));
        // A read that was parked on this question has been sent again, and the operator has answered meanwhile.
        if let Some(earlier) = call.form_answer.as_ref().filter(|earlier| *earlier.question == *question) {
            let fields = earlier.fields.as_ref().and_then(|fields| cx.journal.json(fields).ok()?.as_object().cloned());
            cx.emit(task, EventKind::FormAnswered { call: id, fields: earlier.fields.clone(), to_running_call: true });
            let _ = request.answer.send(fields);
            return;
        }
        self.forms.retain(|_, responder| !responder.is_closed());
        self.forms.insert(id, request.answer);
        let form = Some(cx.journal.store(&request.schema.to_string()));
        enqueue(cx, id, task, InboxRequest { form, ..InboxRequest::human_only(ItemKind::Question, question) });
    }

    /// With no `text`, the form is declined.
    pub(super) fn answer_form(
        &mut self,
        cx: &mut Context,
        id: CallId,
        form: &Payload,
        text: Option<&str>,
        is_in_flight: bool,
    ) -> Result<String> {
        let (mut fields, mut stored) = (None, None);
        if let Some(text) = text {
            let read = read_form(&cx.journal.json(form)?, text)
                .or_else(|error| refuse(format!("{error}. {id} still waits")))?;
            let sanitized = sanitize_arguments(read.clone().into(), &cx.secrets);
            if let Some(error) = sanitized.error {
                return refuse(error);
            }
            stored = Some(cx.journal.store(&sanitized.arguments));
            fields = Some(read);
        }
        let responder = self.forms.remove(&id);
        let to_running_call = is_in_flight && responder.is_some();
        cx.emit(cx.state.calls[&id].task, EventKind::FormAnswered { call: id, fields: stored, to_running_call });
        if to_running_call && let Some(responder) = responder {
            // The answer may set a write going, so it is on disk first.
            cx.after_commit(Effect::Run(Box::new(move || _ = responder.send(fields))));
        }
        Ok(format!("{} {id}.", if text.is_some() { "Answered" } else { "Declined" }))
    }
}

/// Reads a JSON object, or for a form of one field just its value.
fn read_form(schema: &Value, text: &str) -> Result<Map<String, Value>, String> {
    let properties = schema["properties"].as_object().cloned().unwrap_or_default();
    let mut fields = match (json::parse_keeping_digits(text), properties.iter().collect::<Vec<_>>().as_slice()) {
        (Ok(Value::Object(fields)), _) => fields,
        (Ok(value), [(name, field)]) if field["type"] != "string" => Map::from_iter([(name.to_string(), value)]),
        (_, [(name, _)]) => Map::from_iter([(name.to_string(), text.into())]),
        _ => {
            let names: Vec<&str> = properties.keys().map(String::as_str).collect();
            return Err(format!("answer with a JSON object that has these fields: {}", names.join(", ")));
        }
    };
    for (name, field) in &properties {
        if let Some(default) = field.get("default") {
            fields.entry(name).or_insert_with(|| default.clone());
        }
    }
    if let Ok(schema) = CompiledSchema::try_from(schema.clone()) {
        schema.check(&fields.clone().into())?;
    }
    Ok(fields)
}
