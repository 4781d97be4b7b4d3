"""Prints the spans of the OTLP requests in the files named, as the official definitions decode them."""

import json
import pathlib
import sys

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status


def value_of(value):
    if value.HasField("array_value"):
        return [value_of(item) for item in value.array_value.values]
    return getattr(value, value.WhichOneof("value"))


def plain(attributes):
    return {pair.key: value_of(pair.value) for pair in attributes}


spans = []
for file in sys.argv[1:]:
    request = ExportTraceServiceRequest.FromString(pathlib.Path(file).read_bytes())
    size = request.ByteSize()
    request.DiscardUnknownFields()
    assert request.ByteSize() == size, "a field is not in the definitions"
    spans += [
        {
            "service": plain(resource.resource.attributes)["service.name"],
            "scope": scope.scope.name,
            "trace": span.trace_id.hex(),
            "id": span.span_id.hex(),
            "parent": span.parent_span_id.hex(),
            "name": span.name,
            "kind": Span.SpanKind.Name(span.kind),
            "status": Status.StatusCode.Name(span.status.code),
            "start": span.start_time_unix_nano,
            "end": span.end_time_unix_nano,
            "attributes": plain(span.attributes),
        }
        for resource in request.resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]
json.dump(spans, sys.stdout)
