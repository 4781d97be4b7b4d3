//! Approval links: a page for one inbox item, on which whoever holds the link can decide that item.

mod page;
mod token;

use std::collections::HashMap;

use axum::{
    Router,
    body::Body,
    extract::{Path, State},
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
pub use token::LinkKey;

use super::http::{HttpRejection, HttpState, read_limited_body, reject};
use crate::{protocol::*, state::InboxItem};

/// Who is journalled as having decided.
const ACTOR: &str = "approval link";
const MAX_FORM_BYTES: usize = 64 << 10;
const CONTENT_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'";

pub(super) fn routes(http: &HttpState) -> Router {
    Router::new().route("/inbox/{token}", get(show).post(decide)).with_state(http.clone())
}

/// It changes nothing, since chat programs fetch the links that they are sent.
async fn show(State(http): State<HttpState>, Path(token): Path<String>) -> Response {
    let html = async {
        let (state, item) = find_item(&http, &token).await?;
        page::item(&http, &state, &item, &token).await.map_err(engine_rejection)
    };
    respond(html.await)
}

async fn decide(State(http): State<HttpState>, Path(token): Path<String>, headers: HeaderMap, body: Body) -> Response {
    respond(apply_form(&http, &token, &headers, body).await)
}

async fn apply_form(http: &HttpState, token: &str, headers: &HeaderMap, body: Body) -> Result<String, HttpRejection> {
    // The listener has checked `Origin`. This also covers a browser that leaves it out.
    if headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none") {
        return Err(reject(StatusCode::FORBIDDEN, "A form on another site cannot decide this item."));
    }
    let (state, item) = find_item(http, token).await?;
    let body = read_limited_body(body, MAX_FORM_BYTES).await?;
    let form: HashMap<_, _> = url::form_urlencoded::parse(&body).into_owned().collect();
    // Browsers send each line end of a text area as CRLF.
    let text = form.get("text").map(|text| text.replace("\r\n", "\n")).filter(|text| !text.trim().is_empty());
    let decision = match (form.get("decision").map(String::as_str), text) {
        (Some("approve"), _) if page::is_shown_whole(&state, &item) => InboxDecision::Approve { arguments: None },
        (Some("deny"), reason) => InboxDecision::Deny { reason },
        (Some("answer"), Some(text)) => InboxDecision::Answer { text },
        _ => {
            let message = "Nothing was decided. Go back, and use one of the page's forms.";
            return Err(reject(StatusCode::BAD_REQUEST, message));
        }
    };
    let command = Command::Resolve { item: item.id, raised: item.raised, decision, by_person: true };
    let done = http.client.named(ACTOR).submit(command).await.map_err(engine_rejection)?;
    Ok(page::message(&done.message, "You can close this page."))
}

/// The item that the link is for, if the link is valid and the item still waits unchanged.
async fn find_item(http: &HttpState, token: &str) -> Result<(crate::state::State, InboxItem), HttpRejection> {
    let invalid = || reject(StatusCode::NOT_FOUND, "This link is not valid. Check that all of it was copied.");
    if !http.cluster().monitoring.iter().flat_map(|monitoring| &monitoring.webhooks).any(|hook| hook.approval_links) {
        return Err(invalid());
    }
    let key = LinkKey::load(&http.folder, &http.secrets).map_err(|error| {
        tracing::error!(%error, "cannot read the key of approval links");
        reject(StatusCode::SERVICE_UNAVAILABLE, "Links cannot be checked. The engine's log says why.")
    })?;
    let claims = key.verify(token).ok_or_else(invalid)?;
    let gone = |message| Err(reject(StatusCode::GONE, message));
    if Time::now() >= claims.expires {
        return gone("This link has expired. If the item still waits, decide it in the inbox.");
    }
    let items = http.client.inbox_items(vec![claims.item]).await.map_err(engine_rejection)?;
    let runs = items.into_values().flat_map(|item| item.runs).collect();
    let state = http.client.state(runs).await.map_err(engine_rejection)?;
    match state.inbox.get(&claims.item).cloned() {
        Some(item) if claims.is_for(&item) => Ok((state, item)),
        Some(_) => gone("The item has changed since this link was sent. Use its newest link."),
        None => gone("The item no longer waits. It has been decided, or its task has ended."),
    }
}

fn engine_rejection(error: EngineError) -> HttpRejection {
    let status = if error == EngineError::Stopped { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::CONFLICT };
    reject(status, error.to_string())
}

fn respond(html: Result<String, HttpRejection>) -> Response {
    let (status, html) = match html {
        Ok(html) => (StatusCode::OK, html),
        Err(HttpRejection { status, message }) => (status, page::message("Nothing was changed", &message)),
    };
    let headers = [
        (header::CONTENT_TYPE, "text/html; charset=utf-8"),
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::CACHE_CONTROL, "no-store"),
        // With `no-referrer`, browsers would send `Origin: null` with the page's own forms.
        (header::REFERRER_POLICY, "same-origin"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
    ];
    (status, headers, html).into_response()
}
