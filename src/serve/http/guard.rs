//! What every request passes before its route: `Host`, `Origin`, token, rate, size and memory, in that order.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Json,
    body::{Body, Bytes, HttpBody},
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use futures_util::StreamExt;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use url::{Host, Url};

use super::{
    HttpCaller, HttpState,
    budget::{BudgetExhausted, MemoryBudget, MemoryReservation, SMALL_BODY},
    tokens::{BearerTokens, TokenHolder},
};
use crate::{
    config::{Cluster, DEFAULT_CALLER},
    protocol::{json, locked},
};

/// How long a body may pause.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// About what one JSON value takes in memory once it is parsed, however short its text.
const BYTES_PER_VALUE: usize = 64;
/// Marks the refusal of an operator's token on a caller's route, which tells `attach` that its address is wrong.
pub const CALLERS_ONLY_HEADER: &str = "flightdeck-callers-only";

/// Whom a route is for.
#[derive(Clone, Copy)]
pub enum Audience {
    Public,
    /// The route checks a signature itself, or is told which caller sent a token. It reads its own body.
    Signed,
    Callers,
    Operators,
}

/// Holds the guard for the definitions in force. The first request after a reload builds a new one.
pub struct CurrentGuard {
    state: HttpState,
    guard: Mutex<Arc<RequestGuard>>,
}

struct RequestGuard {
    cluster: Arc<Cluster>,
    holders: HashMap<blake3::Hash, (TokenHolder, DefaultDirectRateLimiter)>,
    /// All who send no known token share one rate, so they cannot use up a caller's.
    anonymous_rate: DefaultDirectRateLimiter,
    hosts: Vec<String>,
    public: Option<Url>,
    budget: Arc<MemoryBudget>,
}

/// An HTTP error. As a response it has a JSON body.
pub struct HttpRejection {
    pub status: StatusCode,
    pub message: String,
}

pub fn reject(status: StatusCode, message: impl Into<String>) -> HttpRejection {
    HttpRejection { status, message: message.into() }
}

pub fn missing_token() -> HttpRejection {
    reject(StatusCode::UNAUTHORIZED, "send a caller's token as `Authorization: Bearer TOKEN`")
}

impl IntoResponse for HttpRejection {
    fn into_response(self) -> Response {
        let body = Json(serde_json::json!({"error": {"code": self.status.as_u16(), "message": self.message}}));
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some([(header::RETRY_AFTER, "1")]),
            _ => None,
        };
        (self.status, advice, body).into_response()
    }
}

/// Reads a short body for a route whose requests may come from anyone.
pub async fn read_limited_body(body: Body, max: usize) -> Result<Bytes, HttpRejection> {
    match tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, max)).await {
        Ok(Ok(bytes)) => Ok(bytes),
        Ok(Err(error)) => Err(reject(StatusCode::PAYLOAD_TOO_LARGE, format!("the body may have {max} bytes: {error}"))),
        Err(_) => Err(reject(StatusCode::REQUEST_TIMEOUT, "the body stopped arriving")),
    }
}

pub async fn admit(
    State((current, audience)): State<(Arc<CurrentGuard>, Audience)>,
    request: Request,
    next: Next,
) -> Result<Response, HttpRejection> {
    let (mut head, body) = request.into_parts();
    let guard = current.get()?;
    guard.check_source(&head.headers)?;
    match (audience, guard.identify(&head.headers)?) {
        (Audience::Callers | Audience::Signed, Some(TokenHolder::Caller(caller))) => _ = head.extensions.insert(caller),
        (Audience::Callers | Audience::Signed, None) if current.state.options.no_auth => {
            head.extensions.insert(HttpCaller { name: DEFAULT_CALLER.into() });
        }
        (Audience::Public | Audience::Signed, _) => {}
        (Audience::Callers, Some(TokenHolder::Operator(_))) => {
            let rejection = reject(StatusCode::FORBIDDEN, "an operator's token is for `attach`; send a caller's");
            return Ok(([(CALLERS_ONLY_HEADER, "true")], rejection).into_response());
        }
        (Audience::Callers, None) => return Err(missing_token()),
        (Audience::Operators, Some(TokenHolder::Operator(operator))) => _ = head.extensions.insert(operator),
        (Audience::Operators, Some(TokenHolder::Caller(_))) => {
            return Err(reject(StatusCode::FORBIDDEN, "a caller's token permits no operator commands"));
        }
        (Audience::Operators, None) => {
            return Err(reject(StatusCode::UNAUTHORIZED, "this needs the engine's operator token"));
        }
    }
    let memory = guard.budget.empty_reservation();
    // A stranger's body never takes from the memory that callers share.
    let body = match audience {
        Audience::Public => Body::empty(),
        Audience::Signed => body,
        Audience::Callers | Audience::Operators => guard.read_body(body, &memory).await?,
    };
    head.extensions.insert(memory);
    Ok(next.run(Request::from_parts(head, body)).await)
}

impl CurrentGuard {
    pub fn new(state: &HttpState, cluster: &Arc<Cluster>, holders: HashMap<blake3::Hash, TokenHolder>) -> Self {
        Self { state: state.clone(), guard: Mutex::new(Arc::new(RequestGuard::new(cluster, holders))) }
    }

    fn get(&self) -> Result<Arc<RequestGuard>, HttpRejection> {
        let mut guard = locked(&self.guard);
        let (state, cluster) = (&self.state, self.state.cluster());
        if !Arc::ptr_eq(&guard.cluster, &cluster) {
            // The old tokens may have been revoked, so nobody gets in if the new ones cannot be loaded.
            let tokens =
                BearerTokens::load(&cluster, &state.options, &state.folder, &state.secrets).map_err(|error| {
                    tracing::error!(%error, "the listener cannot load its tokens");
                    reject(StatusCode::SERVICE_UNAVAILABLE, "the listener cannot load its tokens; its log says why")
                })?;
            let mut new = RequestGuard::new(&cluster, tokens.holders);
            // Requests under way still count against the budget.
            if new.budget.total == guard.budget.total {
                new.budget = guard.budget.clone();
            }
            *guard = Arc::new(new);
        }
        Ok(guard.clone())
    }
}

impl RequestGuard {
    fn new(cluster: &Arc<Cluster>, holders: HashMap<blake3::Hash, TokenHolder>) -> Self {
        let serve = &cluster.serve;
        let rate = || RateLimiter::direct(Quota::per_second(serve.limits.requests_per_second));
        let public = serve.public_url.as_deref().and_then(|url| Url::parse(url).ok());
        let named = serve.allowed_hosts.iter().filter_map(|host| Url::parse(&format!("http://{host}")).ok());
        let hosts = named.chain(public.clone()).filter_map(|url| url.host_str().map(str::to_owned));
        Self {
            holders: holders.into_iter().map(|(hash, holder)| (hash, (holder, rate()))).collect(),
            anonymous_rate: rate(),
            cluster: cluster.clone(),
            hosts: hosts.chain(["localhost".into()]).collect(),
            public,
            budget: MemoryBudget::new(serve.limits.max_body_bytes.get() as usize),
        }
    }

    /// Keeps out web pages: one whose own name has been pointed at this address, and one that posts across origins.
    fn check_source(&self, headers: &HeaderMap) -> Result<(), HttpRejection> {
        let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        let under = |scheme: &str| Url::parse(&format!("{scheme}://{host}")).ok();
        let known = under("http").is_some_and(|url| match url.host() {
            Some(Host::Domain(name)) => self.hosts.iter().any(|own| own == name),
            address => address.is_some(),
        });
        if !known {
            let message = "this Host is not served here; name it in `serve.public_url` or `serve.allowed_hosts`";
            return Err(reject(StatusCode::FORBIDDEN, message));
        }
        let Some(origin) = headers.get(header::ORIGIN) else { return Ok(()) };
        let is_own =
            |page: Url| under(page.scheme()).iter().chain(&self.public).any(|own| own.origin() == page.origin());
        if !origin.to_str().ok().and_then(|origin| Url::parse(origin).ok()).is_some_and(is_own) {
            return Err(reject(StatusCode::FORBIDDEN, "requests from a web page of another origin are refused"));
        }
        Ok(())
    }

    /// Finds whose token the request has, and counts the request against that holder's rate.
    fn identify(&self, headers: &HeaderMap) -> Result<Option<TokenHolder>, HttpRejection> {
        let offered = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let known = offered
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .and_then(|(_, token)| self.holders.get(&blake3::hash(token.trim().as_bytes())));
        if known.map_or(&self.anonymous_rate, |(_, rate)| rate).check().is_err() {
            let message = "too many requests; the limit is `serve.limits.requests_per_second`";
            return Err(reject(StatusCode::TOO_MANY_REQUESTS, message));
        }
        Ok(known.map(|(holder, _)| holder.clone()))
    }

    async fn read_body(&self, body: Body, memory: &MemoryReservation) -> Result<Body, HttpRejection> {
        let max = self.cluster.serve.limits.max_body_bytes.get() as usize;
        let within = |bytes: u64| {
            let message = || format!("the body is over {max} bytes, which is `serve.limits.max_body_bytes`");
            if bytes <= max as u64 { Ok(()) } else { Err(reject(StatusCode::PAYLOAD_TOO_LARGE, message())) }
        };
        let busy = |busy: BudgetExhausted| reject(StatusCode::SERVICE_UNAVAILABLE, busy.to_string());
        within(body.size_hint().lower())?;
        let length = body.size_hint().exact().map(|length| length as usize);
        let (mut pieces, mut whole) = (body.into_data_stream(), Vec::new());
        let stalled = |_| reject(StatusCode::REQUEST_TIMEOUT, "the body stopped arriving");
        while let Some(piece) = tokio::time::timeout(BODY_TIMEOUT, pieces.next()).await.map_err(stalled)? {
            let piece =
                piece.map_err(|error| reject(StatusCode::BAD_REQUEST, format!("cannot read the body: {error}")))?;
            let size = whole.len() + piece.len();
            within(size as u64)?;
            if size > SMALL_BODY && whole.len() <= SMALL_BODY {
                memory.resize(length.unwrap_or(max)).await.map_err(busy)?;
                whole.reserve_exact(length.unwrap_or(size) - whole.len());
            }
            whole.extend_from_slice(&piece);
        }
        if whole.len() > SMALL_BODY {
            let parsed = json::count_values(&whole) * BYTES_PER_VALUE;
            if parsed > self.budget.total {
                let max = self.budget.total / BYTES_PER_VALUE;
                let message = format!("the body has over {max} JSON values; send large data as a file");
                return Err(reject(StatusCode::PAYLOAD_TOO_LARGE, message));
            }
            memory.resize(whole.len().max(parsed)).await.map_err(busy)?;
        }
        Ok(whole.into())
    }
}
