//! A JSON Schema from a user's file, and the check of a value against it.

mod cost;

use std::sync::Arc;

use cost::is_cheap_to_check;
use jsonschema::Validator;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::subprocess::{self, SubprocessError, SubprocessRequest};
use crate::protocol::summary_line;

const MAX_SCHEMA_ERRORS: usize = 5;

/// A JSON Schema.
#[derive(Debug, Clone, derive_more::PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(with = "Value")]
pub struct CompiledSchema {
    pub source: Value,
    #[partial_eq(skip)]
    validator: Arc<Validator>,
}

impl TryFrom<Value> for CompiledSchema {
    type Error = String;

    fn try_from(source: Value) -> Result<Self, String> {
        let validator =
            jsonschema::validator_for(&source).map_err(|error| format!("not a valid JSON Schema: {error}"))?;
        Ok(Self { source, validator: Arc::new(validator) })
    }
}

impl CompiledSchema {
    /// The error lists the first few ways in which `value` breaks the schema, each with its path.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        if is_cheap_to_check(&self.source, value) {
            return self.validate(value);
        }
        let request = SubprocessRequest::Validate { schema: self.source.clone(), value: value.clone() };
        subprocess::call_blocking(&request).map_err(|error| match error {
            SubprocessError::Failed(errors) => errors,
            error => format!("the check against the schema was stopped, because {error}"),
        })
    }

    /// Has no bound on its cost, so it is for cheap checks and for the subprocess.
    pub(in crate::config) fn validate(&self, value: &Value) -> Result<(), String> {
        if self.validator.is_valid(value) {
            return Ok(());
        }
        let errors = self.validator.iter_errors(value).take(MAX_SCHEMA_ERRORS).map(|error| {
            let is_long = error.instance().to_string().len() > 80;
            let cause = summary_line(&if is_long { error.masked().to_string() } else { error.to_string() }, 400);
            let path = error.instance_path().to_string();
            if path.is_empty() { cause } else { format!("`{}`: {cause}", &path[1..]) }
        });
        Err(errors.collect::<Vec<_>>().join("; "))
    }
}

impl Serialize for CompiledSchema {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.source.serialize(serializer)
    }
}
