//! A2A's HTTP routes: JSON-RPC at an agent's URL, HTTP+JSON below it, and server-sent events for both.

use std::{convert::Infallible, sync::Arc};

use ::a2a::{A2AError, error_code};
use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{Path, State},
    http::{HeaderMap, Method, StatusCode, Uri, header, request::Parts},
    response::{
        IntoResponse, Response as Http,
        sse::{Event, KeepAlive, Sse},
    },
    routing::{any, get, post},
};
use futures_util::StreamExt;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{
    A2aRequest, A2aState, BUSY, Result,
    operations::{A2aResponse, RequestParams},
    projection::TaskChange,
    store::ProjectionStore,
};
use crate::{
    a2a::{A2aOperation, A2aVersion, JsonFields, VERSION_HEADER, normalize_fields, read_json},
    protocol::{Hash, TraceParent, truncate},
    serve::http::{HttpCaller, HttpState, MemoryReservation, reject},
};

/// The cards, which are open to all, and the routes that need a caller.
pub fn routes(http: &HttpState) -> (Router, Router) {
    let state = Arc::new(A2aState { http: http.clone(), projections: ProjectionStore::start(http.client.clone()) });
    tokio::spawn(state.clone().resume_webhooks());
    let mut cards = Router::new();
    for name in ["agent-card.json", "agent.json"] {
        cards = cards.route(&format!("/.well-known/{name}"), get(card));
        cards = cards.route(&format!("/agents/{{agent}}/.well-known/{name}"), get(card));
        cards = cards.route(&format!("/agents/.well-known/{name}"), get(card_without_agent));
    }
    let calls =
        Router::new().route("/", post(rpc)).route("/agents/{agent}", post(rpc)).route("/agents/{agent}/", post(rpc));
    (cards.with_state(state.clone()), calls.route("/agents/{agent}/{*path}", any(rest)).with_state(state))
}

/// The root stands for the entry agent.
fn agent_of(state: &A2aState, path: Option<Path<String>>) -> String {
    path.map_or_else(|| state.http.cluster().entry.clone(), |Path(agent)| agent)
}

fn no_agent() -> Http {
    reject(StatusCode::NOT_FOUND, "no such agent is served here").into_response()
}

/// A client gets here if it resolves the card's path against `/agents/NAME`, as the JavaScript SDK does.
async fn card_without_agent() -> impl IntoResponse {
    reject(StatusCode::NOT_FOUND, "this path names no agent; end the agent's URL with a slash: /agents/NAME/")
}

async fn card(State(state): State<Arc<A2aState>>, agent: Option<Path<String>>, head: Parts) -> Http {
    let agent = agent_of(&state, agent);
    if !state.http.cluster().exposed_agents().contains(&agent) {
        return no_agent();
    }
    let card = match state.card(&agent, version(&head).ok().flatten().unwrap_or(A2aVersion::Legacy)).await {
        Ok(card) => card.to_string(),
        Err(error) => return rest_error(&error),
    };
    let tag = format!("\"{}\"", Hash::of(card.as_bytes()));
    let caching = [(header::ETAG, tag.as_str()), (header::CACHE_CONTROL, "max-age=60"), (header::VARY, VERSION_HEADER)];
    if head.headers.get(header::IF_NONE_MATCH).is_some_and(|known| known == &tag) {
        return (StatusCode::NOT_MODIFIED, caching).into_response();
    }
    (caching, [(header::CONTENT_TYPE, "application/json")], card).into_response()
}

fn query(uri: &Uri) -> impl Iterator<Item = (String, String)> {
    url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned()
}

fn version(Parts { uri, headers, .. }: &Parts) -> Result<Option<A2aVersion>> {
    let in_header = headers.get(VERSION_HEADER).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
    let in_query = || query(uri).find(|(key, _)| key.eq_ignore_ascii_case(VERSION_HEADER)).map(|(_, value)| value);
    let Some(number) = in_header.or_else(in_query).filter(|number| !number.is_empty()) else { return Ok(None) };
    A2aVersion::parse(&number).map(Some).ok_or_else(|| A2AError::version_not_supported(truncate(&number, 20)))
}

/// `None` if the caller may not reach the agent.
fn new_request(state: Arc<A2aState>, agent: &str, head: &Parts) -> Option<A2aRequest> {
    let caller = head.extensions.get::<HttpCaller>()?.name.as_str();
    if !state.http.cluster().may_reach(caller, agent) {
        return None;
    }
    let memory = head.extensions.get::<MemoryReservation>()?.clone();
    let trace = head.headers.get("traceparent").and_then(|value| TraceParent::parse(value.to_str().ok()?));
    Some(A2aRequest { state, caller: caller.into(), agent: agent.into(), version: A2aVersion::Current, trace, memory })
}

fn read_body(headers: &HeaderMap, body: Bytes) -> Result<Value> {
    let kind = headers.get(header::CONTENT_TYPE).map(|kind| kind.to_str().unwrap_or_default().to_lowercase());
    if kind.is_some_and(|kind| !kind.contains("json")) {
        return Err(A2AError::new(error_code::CONTENT_TYPE_NOT_SUPPORTED, "send the body as application/json"));
    }
    read_json(&body).map_err(|error| A2AError::parse_error(format!("the body is not JSON: {error}")))
}

async fn rpc(State(state): State<Arc<A2aState>>, agent: Option<Path<String>>, head: Parts, body: Bytes) -> Http {
    let agent = agent_of(&state, agent);
    let Some(mut a2a_request) = new_request(state, &agent, &head) else { return no_agent() };
    let mut id = Value::Null;
    let performed = async {
        let mut request = normalize_fields(read_body(&head.headers, body)?);
        id = request.remove("id").filter(|id| id.is_string() || id.is_number()).unwrap_or_default();
        let params = request.remove("params").unwrap_or(json!({}));
        let text = |key| request.get(key).and_then(Value::as_str);
        let (Some(method), Some("2.0")) = (text("method"), text("jsonrpc")) else {
            return Err(A2AError::invalid_request("expected one JSON-RPC 2.0 request with a `method`"));
        };
        version(&head)?;
        // The method's name says which dialect is spoken, also where a client has left the header out.
        let (operation, version) =
            A2aOperation::from_method(method).ok_or_else(|| A2AError::method_not_found(truncate(method, 100)))?;
        if version == A2aVersion::Legacy && !a2a_request.state.http.cluster().serve.a2a.legacy {
            return Err(A2AError::version_not_supported(&version.to_string()));
        }
        a2a_request.version = version;
        drop(request);
        a2a_request.perform(operation, RequestParams(normalize_fields(params))).await
    };
    let performed = performed.await;
    a2a_request.memory.release();
    let envelope = move |result: Result<Value>| {
        let mut envelope = json!({"jsonrpc": "2.0", "id": id});
        match result {
            Ok(result) => envelope["result"] = result,
            Err(error) => envelope["error"] = json!(error.to_jsonrpc_error()),
        }
        envelope
    };
    match performed {
        Ok(A2aResponse::Stream(events)) => event_stream(events.map(envelope)),
        Ok(A2aResponse::One(result)) => Json(envelope(Ok(result))).into_response(),
        Err(error) if error.code == BUSY => busy(envelope(Err(error))),
        Err(error) => Json(envelope(Err(error))).into_response(),
    }
}

async fn rest(
    State(state): State<Arc<A2aState>>,
    Path((agent, path)): Path<(String, String)>,
    head: Parts,
    body: Bytes,
) -> Http {
    let Some(a2a_request) = new_request(state, &agent, &head) else { return no_agent() };
    let segments: Vec<&str> = path.trim_matches('/').split('/').collect();
    if let (&Method::GET, ["tasks", task, "artifacts", artifact]) = (&head.method, &segments[..]) {
        return download(&a2a_request, task, artifact).await.unwrap_or_else(|error| rest_error(&error));
    }
    let performed = async {
        if version(&head)? == Some(A2aVersion::Legacy) {
            return Err(A2AError::version_not_supported("0.3 is served over JSON-RPC only"));
        }
        let unknown = || A2AError::method_not_found(&format!("{} /{}", head.method, truncate(&path, 100)));
        let (operation, named) = resolve(head.method.as_str(), &segments).ok_or_else(unknown)?;
        let given = if body.is_empty() { query(&head.uri).collect() } else { read_body(&head.headers, body)? };
        let mut params: JsonFields = normalize_fields(given);
        params.extend(named.into_iter().map(|(key, value)| (key.into(), value.into())));
        a2a_request.perform(operation, RequestParams(params)).await
    };
    let performed = performed.await;
    a2a_request.memory.release();
    match performed {
        Ok(A2aResponse::Stream(events)) => {
            event_stream(events.map(|event| event.unwrap_or_else(|error| rpc_status(&error).1)))
        }
        Ok(A2aResponse::One(result)) => Json(result).into_response(),
        Err(error) => rest_error(&error),
    }
}

/// The operation at a path, and the parameters that the path holds.
fn resolve<'a>(method: &str, segments: &[&'a str]) -> Option<(A2aOperation, Vec<(&'static str, &'a str)>)> {
    const WEBHOOKS: &str = "pushNotificationConfigs";
    Some(match (method, segments) {
        ("POST", ["message:send"]) => (A2aOperation::Send, vec![]),
        ("POST", ["message:stream"]) => (A2aOperation::Stream, vec![]),
        ("GET", ["extendedAgentCard"]) => (A2aOperation::ExtendedCard, vec![]),
        ("GET", ["tasks"]) => (A2aOperation::List, vec![]),
        ("GET" | "POST", ["tasks", last]) if let Some(id) = last.strip_suffix(":subscribe") => {
            (A2aOperation::Subscribe, vec![("id", id)])
        }
        ("POST", ["tasks", last]) => (A2aOperation::Cancel, vec![("id", last.strip_suffix(":cancel")?)]),
        ("GET", ["tasks", id]) => (A2aOperation::Get, vec![("id", id)]),
        ("POST", ["tasks", task, WEBHOOKS]) => (A2aOperation::SetWebhook, vec![("taskId", task)]),
        ("GET", ["tasks", task, WEBHOOKS]) => (A2aOperation::ListWebhooks, vec![("taskId", task)]),
        ("GET", ["tasks", task, WEBHOOKS, id]) => (A2aOperation::GetWebhook, vec![("taskId", task), ("id", id)]),
        ("DELETE", ["tasks", task, WEBHOOKS, id]) => (A2aOperation::DeleteWebhook, vec![("taskId", task), ("id", id)]),
        _ => return None,
    })
}

/// An artifact's bytes, for the caller of its task.
async fn download(a2a_request: &A2aRequest, task: &str, id: &str) -> Result<Http> {
    let found =
        a2a_request.find_task(task).await?.log.borrow().updates.iter().find_map(|update| match &update.change {
            TaskChange::Artifact(artifact) if id.parse() == Ok(artifact.id) => Some(artifact.clone()),
            _ => None,
        });
    let artifact = found.ok_or_else(|| A2AError::new(error_code::TASK_NOT_FOUND, "the task has no such artifact"))?;
    let mut pieces = a2a_request.state.http.client.chunks(&artifact.content).boxed();
    let first = pieces.next().await.transpose()?;
    let bytes = Body::from_stream(futures_util::stream::iter(first.map(Ok)).chain(pieces));
    let kind = artifact.media_type.parse::<mime_guess::Mime>().unwrap_or(mime_guess::mime::APPLICATION_OCTET_STREAM);
    // An agent wrote it, so no browser may run it as a page of ours.
    let headers = [
        (header::CONTENT_TYPE, kind.to_string()),
        (header::CONTENT_LENGTH, artifact.content.bytes().to_string()),
        (
            header::CONTENT_DISPOSITION,
            format!("attachment; filename*=UTF-8''{}", utf8_percent_encode(&artifact.name, NON_ALPHANUMERIC)),
        ),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
    ];
    Ok((headers, bytes).into_response())
}

fn event_stream(events: impl futures_util::Stream<Item = Value> + Send + 'static) -> Http {
    let events = events.map(|event| Ok::<_, Infallible>(Event::default().data(event.to_string())));
    ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response()
}

fn busy(body: Value) -> Http {
    (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, "1")], Json(body)).into_response()
}

fn rest_error(error: &A2AError) -> Http {
    match rpc_status(error) {
        (StatusCode::TOO_MANY_REQUESTS, body) => busy(body),
        (status, body) => (status, Json(body)).into_response(),
    }
}

/// An error as `google.rpc.Status`.
fn rpc_status(error: &A2AError) -> (StatusCode, Value) {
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
