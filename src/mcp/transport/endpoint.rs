//! What the remote transports share: the client, the credentials, and the meaning of each error for a call.

use std::sync::Arc;

use reqwest::{
    Client, RequestBuilder, Response, StatusCode,
    header::{AUTHORIZATION, HeaderMap, WWW_AUTHENTICATE},
    redirect,
};
use url::Url;

use crate::{
    mcp::{
        McpFailure, connection::McpConnectionState, locked, oauth::TokenSource, request::RequestState,
        server::McpServer,
    },
    outbound,
    protocol::summary_line,
};

/// Below the 5 s after which Node and uvicorn close an idle connection: a request that races with that close
/// would be an unknown outcome.
const IDLE_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(3);
const MAX_REDIRECTS: usize = 5;

pub struct McpEndpoint {
    pub url: Url,
    pub client: Client,
    pub state: Arc<McpConnectionState>,
    /// None if the entry has its own `Authorization` header.
    tokens: Option<TokenSource>,
}

/// A request that got no proper reply.
pub enum TransportError {
    Network(reqwest::Error),
    Status(StatusCode, String),
    /// With the server's challenge, if it made one.
    Unauthorized(Option<String>),
    SessionEnded,
    Unreadable(String),
    /// No token could be had, so nothing was sent.
    NoToken(String),
}

impl McpEndpoint {
    pub async fn new(server: &McpServer, state: &Arc<McpConnectionState>, upgrading: bool) -> Result<Self, String> {
        let mut url = Url::parse(&server.config.url).map_err(|error| format!("`url` is invalid: {error}"))?;
        _ = url.set_scheme(&url.scheme().replace("ws", "http"));
        let mut headers = HeaderMap::new();
        for (name, value) in &server.config.headers {
            let header = outbound::sensitive_header(name, value.trim());
            let (name, value) = header.ok_or_else(|| format!("the header `{name}` cannot be sent"))?;
            headers.insert(name, value);
        }
        let tokens =
            (!headers.contains_key(AUTHORIZATION) && url.password().is_none()).then(|| TokenSource::new(server, &url));
        let client = outbound::client_with(&url, |builder| {
            let builder = builder
                .default_headers(headers)
                .pool_idle_timeout(IDLE_TIMEOUT)
                .redirect(redirect::Policy::custom(redirect_policy));
            if upgrading { builder.http1_only() } else { builder }
        });
        Ok(Self { client: client.await?, url, state: state.clone(), tokens })
    }

    /// Sends with the current token, and once more if the server turns it away and a fresh one can be had.
    pub async fn authorized<T, F: Future<Output = Result<T, TransportError>>>(
        &self,
        send: impl Fn(Option<String>) -> F,
    ) -> Result<T, TransportError> {
        let Some(tokens) = &self.tokens else { return send(None).await };
        let token = tokens.current().await.map_err(TransportError::NoToken)?;
        let mut outcome = send(token.clone()).await;
        if let Err(TransportError::Unauthorized(challenge)) = &outcome
            && let Some(fresh) = tokens.renew(token, challenge.as_deref()).await.map_err(TransportError::NoToken)?
        {
            outcome = send(Some(fresh)).await;
        }
        outcome
    }

    /// Any status but success or an upgrade is an error.
    pub async fn fetch(&self, request: impl Fn(&Client) -> RequestBuilder) -> Result<Response, TransportError> {
        let response = self.authorized(|token| send(request(&self.client), token)).await?;
        match response.status() {
            status if status.is_success() || status == StatusCode::SWITCHING_PROTOCOLS => Ok(response),
            status => Err(TransportError::Status(status, String::new())),
        }
    }

    /// Records the error on the request and the connection, and returns the cause as a sentence.
    pub fn report(&self, error: TransportError, request: Option<&RequestState>) -> String {
        use {McpFailure::*, TransportError::*};
        // The path may be the credential, so only the origin is ever shown.
        let (origin, name) = (self.url.origin().ascii_serialization(), &self.state.log.server);
        let unreachable = matches!(&error, Network(error) if error.is_connect());
        let refused = matches!(error, Unauthorized(_) | NoToken(_));
        let needs_login =
            matches!(error, Unauthorized(_)) && self.tokens.as_ref().is_some_and(TokenSource::needs_a_person);
        if refused || matches!(error, Network(_) | SessionEnded) {
            self.state.retire();
        }
        let failure = match error {
            Network(error) if unreachable => {
                let proxy = outbound::proxy_variable().map(|name| format!(" and {name}")).unwrap_or_default();
                let cause = outbound::root_cause(&error.without_url());
                NotSent(format!("cannot be reached at {origin}: {cause}; check that it runs, and `url`{proxy}"))
            }
            Network(error) => Lost(format!("did not reply: {}", outbound::root_cause(&error.without_url()))),
            SessionEnded => NotSent("has ended the session".into()),
            NoToken(cause) => NotSent(format!("could not be logged in to: {cause}")),
            Unreadable(cause) => Lost(format!("sent a reply that {cause}")),
            Unauthorized(Some(_)) if needs_login => {
                Refused(format!("needs a login; run `flightdeck mcp login {name}`"))
            }
            Unauthorized(_) if needs_login => Refused(format!(
                "needs a login; give it a token in `headers` or `url`, or run `flightdeck mcp login {name}`"
            )),
            Unauthorized(_) => Refused("refused the login; check the credentials in its entry".into()),
            Status(status, body) => {
                let message = format!("answered HTTP {status} {}", summary_line(&body, 200)).trim().to_owned();
                match status {
                    StatusCode::TOO_MANY_REQUESTS => NotSent(format!("{message}; set `calls_per_minute`")),
                    // A gateway may have passed the request on before it gave up, and a 303 follows work done.
                    StatusCode::REQUEST_TIMEOUT => Lost(message),
                    status if status.is_client_error() => Refused(message),
                    _ => Lost(message),
                }
            }
        };
        let mut reason = locked(&self.state.close_reason);
        reason.cause = Some(failure.to_string());
        reason.fatal |= unreachable || refused;
        reason.needs_login |= needs_login;
        let message = format!("it {failure}");
        if let Some(request) = request {
            request.fail(failure);
        }
        message
    }
}

/// Of the HTTP errors, only a refused login is an error here.
pub async fn send(mut request: RequestBuilder, token: Option<String>) -> Result<Response, TransportError> {
    if let Some(token) = token {
        request = request.bearer_auth(token);
    }
    let response = request.send().await.map_err(TransportError::Network)?;
    if matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
        let challenge = response.headers().get(WWW_AUTHENTICATE).and_then(|value| value.to_str().ok());
        return Err(TransportError::Unauthorized(challenge.map(str::to_owned)));
    }
    Ok(response)
}

/// Only a 307 or 308 says that the request was not handled, and another origin must not see its credentials.
fn redirect_policy(attempt: redirect::Attempt) -> redirect::Action {
    let same_origin = attempt.previous().first().is_some_and(|first| first.origin() == attempt.url().origin());
    let repeatable = matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
    if same_origin && repeatable && attempt.previous().len() <= MAX_REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}
