//! OTLP's trace messages, in both its encodings.

use opentelemetry_proto::tonic::{
    collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse},
    common::v1::InstrumentationScope,
    trace::v1::{ResourceSpans, ScopeSpans},
};
pub use opentelemetry_proto::tonic::{
    common::v1::{AnyValue, ArrayValue, KeyValue, any_value::Value as AttributeValue},
    resource::v1::Resource,
    trace::v1::{Span, span::SpanKind, status::StatusCode},
};
use prost::Message;

use crate::{protocol::summary_line, telemetry::exporter::DeliveryError};

pub fn attribute(key: &str, value: AttributeValue) -> KeyValue {
    KeyValue { key: key.into(), value: Some(AnyValue { value: Some(value) }), ..KeyValue::default() }
}

pub fn encode(resource: &Resource, spans: Vec<Span>, json: bool) -> Vec<u8> {
    let (name, version) = ("flightdeck".into(), env!("CARGO_PKG_VERSION").into());
    let scope = Some(InstrumentationScope { name, version, ..Default::default() });
    let scope_spans = vec![ScopeSpans { scope, spans, ..Default::default() }];
    let resource_spans = vec![ResourceSpans { resource: Some(resource.clone()), scope_spans, ..Default::default() }];
    let export = ExportTraceServiceRequest { resource_spans };
    if json { serde_json::to_vec(&export).unwrap_or_default() } else { export.encode_to_vec() }
}

/// A collector can take a request and still reject some of its spans.
pub fn check_response(answer: &[u8], json: bool) -> Result<(), DeliveryError> {
    let (rejected, reason) = if json {
        let partial = &serde_json::from_slice::<serde_json::Value>(answer).unwrap_or_default()["partialSuccess"];
        let count = partial["rejectedSpans"].to_string().trim_matches('"').parse().unwrap_or(0);
        (count, partial["errorMessage"].as_str().unwrap_or_default().to_owned())
    } else {
        let partial =
            ExportTraceServiceResponse::decode(answer).unwrap_or_default().partial_success.unwrap_or_default();
        (partial.rejected_spans.try_into().unwrap_or(0), partial.error_message)
    };
    if rejected == 0 {
        return Ok(());
    }
    Err(DeliveryError::Partial(format!("it rejects {rejected} span(s): {}", summary_line(&reason, 200)), rejected))
}
