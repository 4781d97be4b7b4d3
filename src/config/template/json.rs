//! Turns Jinja values into JSON, within a budget. A Jinja list can be lazy, so a small value may stand for a huge one.

use std::collections::HashMap;

use minijinja::{Value as Context, value::ValueKind};
use serde_json::{Map, Value};

use super::{TemplateError, cost::is_word_char};

const MAX_DEPTH: usize = 128;

/// How many more bytes and values a template's results may take.
#[derive(Clone, Copy)]
pub struct RenderBudget {
    pub bytes: usize,
    pub values: usize,
}

/// JSON has no undefined value.
#[derive(Clone, Copy, PartialEq)]
pub enum UndefinedFields {
    Null,
    /// For data that a template will read, where the field must be undefined again.
    Omit,
}

impl RenderBudget {
    pub fn spend_bytes(&mut self, bytes: usize) -> Result<(), TemplateError> {
        self.bytes = self.bytes.checked_sub(bytes).ok_or(TemplateError::TooLong)?;
        Ok(())
    }

    pub fn spend_values(&mut self, values: usize) -> Result<(), TemplateError> {
        self.values = self.values.checked_sub(values).ok_or(TemplateError::TooManyValues)?;
        Ok(())
    }

    pub fn convert(
        &mut self,
        value: &Context,
        undefined: UndefinedFields,
        depth: usize,
    ) -> Result<Value, TemplateError> {
        self.spend_values(1)?;
        if depth > MAX_DEPTH {
            return Err(TemplateError::Failed(format!("its result nests more than {MAX_DEPTH} levels deep")));
        }
        match value.kind() {
            ValueKind::Seq | ValueKind::Iterable => {
                let mut items = Vec::new();
                for item in value.try_iter()?.checked() {
                    items.push(self.convert(&item?, undefined, depth + 1)?);
                }
                Ok(Value::Array(items))
            }
            ValueKind::Map => {
                let mut fields = Map::new();
                for key in value.try_iter()?.checked() {
                    let key = key?;
                    let field = value.get_item(&key)?;
                    if !field.is_undefined() || undefined == UndefinedFields::Null {
                        let name = match self.convert(&key, undefined, depth + 1)? {
                            Value::String(name) => name,
                            other => other.to_string(),
                        };
                        fields.insert(name, self.convert(&field, undefined, depth + 1)?);
                    }
                }
                Ok(Value::Object(fields))
            }
            _ => {
                self.spend_bytes(value.as_str().map_or(0, str::len))?;
                serde_json::to_value(value).map_err(|error| TemplateError::Failed(error.to_string()))
            }
        }
    }

    /// The part of `context` that templates with these texts can read, so that a flow's other results are not copied.
    pub fn convert_readable(&mut self, context: &Context, texts: &[&str]) -> Result<Value, TemplateError> {
        // For each word: whether it is always followed by `.name`, so that only named fields of it are read.
        let mut words: HashMap<&str, bool> = HashMap::new();
        for mut rest in texts.iter().copied() {
            while let Some(start) = rest.find(is_word_char) {
                let end = rest[start..].find(|c| !is_word_char(c)).map_or(rest.len(), |end| start + end);
                let has_field = rest[end..].strip_prefix('.').is_some_and(|field| field.starts_with(is_word_char));
                *words.entry(&rest[start..end]).or_insert(true) &= has_field;
                rest = &rest[end..];
            }
        }
        self.convert_named(context, &words)
    }

    fn convert_named(&mut self, map: &Context, words: &HashMap<&str, bool>) -> Result<Value, TemplateError> {
        let mut fields = Map::new();
        for (name, only_by_field) in words {
            let field = map.get_attr(name)?;
            if *only_by_field && field.kind() == ValueKind::Map {
                self.spend_values(1)?;
                fields.insert((*name).into(), self.convert_named(&field, words)?);
            } else if !field.is_undefined() {
                fields.insert((*name).into(), self.convert(&field, UndefinedFields::Omit, 0)?);
            }
        }
        Ok(Value::Object(fields))
    }
}
