//! JSON Schemas of the files that people write, for their editors.
//!
//! They are derived from the types that read those files, so a field's doc comment is what an editor shows for its key.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Value, json};

use super::{cluster::ClusterFile, flow::FlowFile};

pub fn cluster_schema() -> Value {
    schema_of::<ClusterFile>("Flightdeck cluster file")
}

pub fn flow_schema() -> Value {
    schema_of::<FlowFile>("Flightdeck flow")
}

fn schema_of<T: JsonSchema>(title: &str) -> Value {
    // Draft 7 is the one that every editor reads.
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(adapt_to_yaml));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.insert("title".into(), title.into());
    schema.into()
}

fn adapt_to_yaml(schema: &mut Schema) {
    // These name Rust's number types, which editors do not know.
    schema.remove("format");
    // `args: [--port, 8080]` and `env: { DEBUG: true }` are read as text.
    for part in ["items", "additionalProperties"] {
        if let Some(part) = schema.get_mut(part).filter(|part| **part == json!({"type": "string"})) {
            part["type"] = json!(["string", "number", "boolean"]);
        }
    }
}

/// For a block that can also be written as one text.
pub(super) fn allow_string(schema: &mut Schema) {
    schema.insert("type".into(), json!(["object", "string"]));
}
