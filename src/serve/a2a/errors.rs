//! An A2A error as HTTP states it.

use ::a2a::{A2AError, error_code};
use axum::{
    Json,
    http::{StatusCode, header},
    response::{IntoResponse, Response as Http},
};
use serde_json::{Value, json};

use super::BUSY;

pub fn busy(body: Value) -> Http {
    (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, "1")], Json(body)).into_response()
}

pub fn rest_error(error: &A2AError) -> Http {
    match rpc_status(error) {
        (StatusCode::TOO_MANY_REQUESTS, body) => busy(body),
        (status, body) => (status, Json(body)).into_response(),
    }
}

/// An error as `google.rpc.Status`.
pub fn rpc_status(error: &A2AError) -> (StatusCode, Value) {
    use error_code::*;
    let (status, name) = match error.code {
        TASK_NOT_FOUND | METHOD_NOT_FOUND => (StatusCode::NOT_FOUND, "NOT_FOUND"),
        TASK_NOT_CANCELABLE | UNSUPPORTED_OPERATION | VERSION_NOT_SUPPORTED => {
            (StatusCode::BAD_REQUEST, "FAILED_PRECONDITION")
        }
        BUSY => (StatusCode::TOO_MANY_REQUESTS, "RESOURCE_EXHAUSTED"),
        INTERNAL_ERROR => (StatusCode::INTERNAL_SERVER_ERROR, "INTERNAL"),
        _ => (StatusCode::BAD_REQUEST, "INVALID_ARGUMENT"),
    };
    let details = error.to_jsonrpc_error().data;
    (status, json!({"error": {"code": status.as_u16(), "status": name, "message": error.message, "details": details}}))
}
