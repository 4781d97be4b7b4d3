//! A skill with schemas and a script or a flow, which is offered as a tool of its own.

use std::sync::Arc;

use serde_json::Value;

use super::files::SkillFiles;
use crate::{
    config::{CompiledSchema, Flow, FrontMatter},
    protocol::json,
};

#[derive(Debug)]
pub struct TypedSkill {
    pub input_schema: Value,
    pub output_schema: Option<CompiledSchema>,
    pub implementation: SkillImplementation,
}

#[derive(Debug)]
pub enum SkillImplementation {
    /// A path within the skill.
    Script(String),
    Flow(Arc<Flow>),
}

impl TypedSkill {
    pub(super) fn parse(front: &FrontMatter, files: &SkillFiles) -> Result<Option<Self>, String> {
        let (script, flow) = (front.text("script"), front.text("flow"));
        if script.is_none() && flow.is_none() {
            return Ok(None);
        }
        let input_schema = schema(front, "input_schema")?.ok_or("it has no `input_schema`")?.source;
        if input_schema["type"] != "object" {
            return Err("its `input_schema` needs `type: object`".into());
        }
        let implementation = match (script, flow) {
            (Some(script), None) => files.locate(&script).map(|_| SkillImplementation::Script(script))?,
            (None, Some(flow)) => SkillImplementation::Flow(Flow::read(&files.locate(&flow)?)?.into()),
            _ => return Err("it has both a `script` and a `flow`".into()),
        };
        Ok(Some(Self { input_schema, output_schema: schema(front, "output_schema")?, implementation }))
    }

    /// The result as data, if it is what `output_schema` promises. Without a schema, any text will do.
    pub fn check_output(&self, text: &str) -> Result<Option<Value>, String> {
        if let Some(schema) = &self.output_schema {
            let output = json::parse(text).map_err(|error| format!("its output is not JSON ({error})"))?;
            schema.check(&output).map_err(|error| format!("its output does not match `output_schema`: {error}"))?;
        }
        Ok(json::parse_keeping_digits(text).ok())
    }
}

fn schema(front: &FrontMatter, key: &str) -> Result<Option<CompiledSchema>, String> {
    let schema = match front.get(key) {
        None => return Ok(None),
        // Values under `metadata` must be text.
        Some(Value::String(json)) => {
            serde_json::from_str(json).map_err(|error| format!("`{key}` is not a schema: {error}"))?
        }
        Some(schema) => schema.clone(),
    };
    CompiledSchema::try_from(schema).map(Some).map_err(|error| format!("`{key}` is {error}"))
}
