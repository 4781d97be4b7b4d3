//! A server's question in the middle of a call (elicitation), as an inbox question with a form.

use serde_json::{Map, Value};

use super::{Engine, Result, refuse};
use crate::{config::CompiledSchema, gate::sanitize_arguments, mcp::ElicitationRequest, protocol::*, state::CallPhase};

impl Engine {
    pub(super) fn on_server_question(&mut self, question: ElicitationRequest) {
        let Some(call) = self.state.calls.get(&question.call).filter(|call| call.phase == CallPhase::Running) else {
            return;
        };
        let (id, task, reason) = (call.id, call.task, Text::from(truncate(&question.message, 4000)));
        // A read that was parked on this question has been sent again, and the operator has answered meanwhile.
        if let Some(earlier) = call.form_answer.as_ref().filter(|earlier| earlier.question == reason) {
            let fields =
                earlier.fields.as_ref().and_then(|fields| self.journal.json(fields).ok()?.as_object().cloned());
            self.emit(
                task,
                EventKind::FormAnswered { call: id, fields: earlier.fields.clone(), to_running_call: true },
            );
            let _ = question.answer.send(fields);
            return;
        }
        self.forms.retain(|_, responder| !responder.is_closed());
        self.forms.insert(id, question.answer);
        let form = Some(self.journal.store(&question.schema.to_string()));
        self.raise(id, task, InboxRequest { form, ..InboxRequest::human_only(ItemKind::Question, &reason) });
    }

    /// `None` declines.
    pub(super) fn fill_form(&mut self, id: CallId, form: &Payload, text: Option<&str>) -> Result<String> {
        let schema = self.journal.json(form)?;
        let fields = text
            .map(|text| read_form(&schema, text))
            .transpose()
            .or_else(|fault| refuse(format!("{fault}. {id} still waits")))?;
        let admitted = fields.clone().map(|fields| sanitize_arguments(fields.into(), &self.secrets));
        if let Some(fault) = admitted.as_ref().and_then(|admitted| admitted.error.as_ref()) {
            return refuse(fault);
        }
        let stored = admitted.map(|admitted| self.journal.store(&admitted.arguments));
        let responder = self.forms.remove(&id).filter(|_| self.flights.contains_key(&id));
        self.emit(
            self.state.calls[&id].task,
            EventKind::FormAnswered { call: id, fields: stored, to_running_call: responder.is_some() },
        );
        if let Some(responder) = responder {
            // The answer may set a write going, so it is on disk first.
            self.after_commit(super::commit::Effect::Fill(responder, fields));
        }
        Ok(format!("{} {id}.", if text.is_some() { "Answered" } else { "Declined" }))
    }
}

/// A JSON object, or for a form of one field just its value.
fn read_form(schema: &Value, text: &str) -> Result<Map<String, Value>, String> {
    let properties = schema["properties"].as_object().cloned().unwrap_or_default();
    let mut fields = match (json::parse_keeping_digits(text), Vec::from_iter(&properties).as_slice()) {
        (Ok(Value::Object(fields)), _) => fields,
        (Ok(value), [(name, field)]) if field["type"] != "string" => Map::from_iter([(name.to_string(), value)]),
        (_, [(name, _)]) => Map::from_iter([(name.to_string(), text.into())]),
        _ => {
            return Err(format!(
                "answer with a JSON object that has these fields: {}",
                Vec::from_iter(properties.keys().cloned()).join(", ")
            ));
        }
    };
    for (name, default) in properties.iter().filter_map(|(name, field)| Some((name, field.get("default")?))) {
        fields.entry(name).or_insert_with(|| default.clone());
    }
    CompiledSchema::try_from(schema.clone()).map_or(Ok(()), |schema| schema.check(&fields.clone().into()))?;
    Ok(fields)
}
