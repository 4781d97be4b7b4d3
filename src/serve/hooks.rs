//! `POST /hooks/NAME`: authenticates a request by a caller's token or by GitHub's signature, and starts a run with it.

use aws_lc_rs::hmac;
use axum::{
    Extension, Json, Router,
    body::{Body, Bytes},
    extract::{Path, State},
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::post,
};
use serde_json::json;
use tokio::sync::Semaphore;

use super::http::{HttpCaller, HttpRejection, HttpState, missing_token, read_limited_body, reject};
use crate::protocol::*;

const MAX_BODY_BYTES: usize = 1 << 20;
/// A signature can be checked only once the body is in memory, so strangers get a fixed share of it.
static UNVERIFIED_BODIES: Semaphore = Semaphore::const_new(64);
const MAX_EVENT_BYTES: usize = 100;
const DELIVERY_ID_HEADERS: [&str; 4] = ["x-github-delivery", "idempotency-key", "webhook-id", "x-delivery-id"];

pub(super) fn routes(http: &HttpState) -> Router {
    Router::new().route("/hooks/{name}", post(receive)).with_state(http.clone())
}

async fn receive(
    State(http): State<HttpState>,
    Path(name): Path<String>,
    caller: Option<Extension<HttpCaller>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, HttpRejection> {
    let cluster = http.cluster();
    let max = MAX_BODY_BYTES.min(cluster.serve.limits.max_body_bytes.get() as usize);
    let found = cluster.incoming_webhook(&name);
    let signed = found.map(|(_, webhook)| webhook).filter(|webhook| webhook.github_secret_env.is_some());
    let (sender, body) = match (caller.map(|Extension(caller)| caller.name), signed) {
        // With `--no-auth` everyone is a caller, as is all that comes through a tunnel. That must not waive a signature.
        (Some(caller), _) if signed.is_none() || !http.options.no_auth => {
            let Some((agent, webhook)) = found else {
                return Err(reject(StatusCode::NOT_FOUND, "no agent has this webhook under its `on`"));
            };
            if !cluster.may_post(&caller, agent, webhook) {
                let message = format!("add `{caller}` to this webhook's `callers` to let it post");
                return Err(reject(StatusCode::FORBIDDEN, message));
            }
            (caller, read_limited_body(body, max).await?)
        }
        (_, Some(webhook)) => {
            let signature = header_text(&headers, "x-hub-signature-256").ok_or_else(unsigned)?;
            let secret = webhook.github_secret(&http.secrets).ok_or_else(unsigned)?;
            ("GitHub".into(), read_signed(body, max, &secret, &signature).await?)
        }
        _ => return Err(missing_token()),
    };
    let event = header_text(&headers, "x-github-event").map(|event| truncate(&event, MAX_EVENT_BYTES).to_owned());
    if event.as_deref() == Some("ping") {
        return Ok(Json(json!({"message": "The webhook works. A ping starts no run."})).into_response());
    }
    let Ok(mut body) = String::from_utf8(body.into()) else {
        return Err(reject(StatusCode::BAD_REQUEST, "the body is not UTF-8 text"));
    };
    // GitHub's default content type is a form, with the JSON in one field.
    if event.is_some()
        && header_text(&headers, header::CONTENT_TYPE.as_str()).is_some_and(|kind| kind.contains("form-urlencoded"))
        && let Some((_, payload)) = url::form_urlencoded::parse(body.as_bytes()).find(|(key, _)| key == "payload")
    {
        body = payload.into_owned();
    }
    let id = DELIVERY_ID_HEADERS.iter().find_map(|name| header_text(&headers, name));
    let client = http.client.named(&format!("{sender} (webhook)"));
    let body = body.trim_start_matches('\u{feff}').to_owned();
    let delivery = WebhookDelivery { webhook: name, sender, id, event, body };
    match client.submit(Command::ReceiveWebhook(Box::new(delivery))).await {
        Ok(done) => {
            Ok((StatusCode::ACCEPTED, Json(json!({"run": done.task, "message": done.message}))).into_response())
        }
        Err(EngineError::Invalid(message)) => Err(reject(StatusCode::BAD_REQUEST, message)),
        Err(error) => Err(reject(StatusCode::SERVICE_UNAVAILABLE, error.to_string())),
    }
}

fn header_text(headers: &HeaderMap, name: &str) -> Option<String> {
    let value = headers.get(name).filter(|value| !value.is_empty())?;
    Some(String::from_utf8_lossy(value.as_bytes()).into_owned())
}

fn unsigned() -> HttpRejection {
    reject(StatusCode::UNAUTHORIZED, "`X-Hub-Signature-256` is missing, or does not match the body")
}

async fn read_signed(body: Body, max: usize, secret: &str, signature: &str) -> Result<Bytes, HttpRejection> {
    let Ok(_permit) = UNVERIFIED_BODIES.try_acquire() else {
        return Err(reject(StatusCode::SERVICE_UNAVAILABLE, "too many signed requests are arriving at once"));
    };
    let body = read_limited_body(body, max).await?;
    if is_signed(secret, &body, signature) { Ok(body) } else { Err(unsigned()) }
}

fn is_signed(secret: &str, body: &[u8], signature: &str) -> bool {
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body);
    let (expected, given) = (format!("sha256={}", const_hex::encode(tag)), signature.to_ascii_lowercase());
    aws_lc_rs::constant_time::verify_slices_are_equal(expected.as_bytes(), given.as_bytes()).is_ok()
}
