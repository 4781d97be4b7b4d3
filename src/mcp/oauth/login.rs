//! The authorization code grant: a person opens an address, and their browser comes back to a loopback port.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use rmcp::transport::auth::{AuthError, AuthorizationRequest, AuthorizationSession, CredentialStore};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};
use url::Url;

use super::{TokenSource, error_text};
use crate::mcp::{locked, server::McpServer};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_REQUEST_BYTES: u64 = 64 << 10;

pub struct OAuthLogin {
    server: Arc<McpServer>,
    session: AuthorizationSession,
    listener: TcpListener,
}

impl OAuthLogin {
    pub(in crate::mcp) async fn begin(server: Arc<McpServer>) -> Result<Self, String> {
        let failed = |cause: String| server.log.sanitize(&format!("cannot log in to `{}`: {cause}", server.name));
        let mut url =
            Url::parse(&server.config.url).map_err(|_| failed("it has no `url`; give it keys in `env`".into()))?;
        _ = url.set_scheme(&url.scheme().replace("ws", "http"));
        let tokens = TokenSource::new(&server, &url);
        if server.config.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"))
            || !tokens.needs_a_person()
        {
            return Err(failed("its entry has credentials of its own, so a login would not be used".into()));
        }
        // A refusal brings the challenge that says where to log in.
        if !locked(&server.health).needs_login
            && let Err(cause) = server.restart().await
            && !locked(&server.health).needs_login
        {
            server.log.record("login", &cause);
        }
        let port = tokens.settings.callback_port;
        let listening = TcpListener::bind(("127.0.0.1", port)).await.and_then(|it| Ok((it.local_addr()?, it)));
        let (address, listener) =
            listening.map_err(|error| failed(format!("cannot listen on port {port}: {error}")))?;
        let session = authorize(&tokens, format!("http://{address}/callback")).await.map_err(|error| {
            let registering = matches!(error, AuthError::RegistrationFailed(_));
            failed(error_text(error) + if registering { "; register a client, and give `oauth.client_id`" } else { "" })
        })?;
        Ok(Self { server, session, listener })
    }

    /// For a person to open in a browser.
    pub fn address(&self) -> &str {
        self.session.get_authorization_url()
    }

    /// `pasted` is the address that a browser on another machine was sent to and could not reach.
    pub async fn finish(self, pasted: impl Future<Output = String>) -> Result<(), String> {
        let (outcome, browser) = tokio::select! {
            (address, browser) = self.callback() => (self.exchange(&address).await, Some(browser)),
            address = pasted => (self.exchange(address.trim()).await, None),
            () = tokio::time::sleep(LOGIN_TIMEOUT) => (Err("no browser came back in 10 minutes".into()), None),
        };
        if let Some(mut browser) = browser {
            let page = if outcome.is_ok() {
                "Logged in. You can close this tab."
            } else {
                "The login failed; see the terminal."
            };
            let head = format!("HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\ncontent-length: {}", page.len());
            _ = browser.write_all(format!("{head}\r\nconnection: close\r\n\r\n{page}").as_bytes()).await;
        }
        outcome.map_err(|cause| {
            self.server.log.sanitize(&format!("the login to `{}` failed: {cause}", self.server.name))
        })?;
        self.server.reset();
        Ok(())
    }

    /// Browsers also open connections that they never use, and ask for icons.
    async fn callback(&self) -> (String, TcpStream) {
        let state = parameter(self.address(), "state");
        let mut visits = FuturesUnordered::new();
        loop {
            tokio::select! {
                Ok((stream, _)) = self.listener.accept() => visits.push(read_request(stream)),
                Some(visit) = visits.next() => match visit {
                    Some((address, browser)) if parameter(&address, "state") == state => return (address, browser),
                    _ => {}
                },
                else => tokio::time::sleep(Duration::from_secs(1)).await,
            }
        }
    }

    async fn exchange(&self, address: &str) -> Result<(), String> {
        match parameter(address, "error") {
            Some(error) => Err(format!("{error} {}", parameter(address, "error_description").unwrap_or_default())),
            None => self.session.handle_callback_url(address).await.map(drop).map_err(error_text),
        }
    }
}

async fn authorize(tokens: &TokenSource, redirect: String) -> Result<AuthorizationSession, AuthError> {
    let (settings, challenge) = (&tokens.settings, tokens.store.challenge().await);
    let (mut manager, _) = tokens.discover(challenge.as_deref()).await?;
    let mut scopes = settings.scopes.clone();
    let wants_more = challenge.as_ref().is_some_and(|challenge| challenge.contains("insufficient_scope"));
    // Scopes that the user has named are a limit, which the server cannot raise.
    if scopes.is_empty() {
        scopes.extend(manager.select_initial_scopes(&[]).await);
        // A wider login keeps what was granted before.
        if wants_more && let Some(earlier) = tokens.store.load().await? {
            scopes.extend(earlier.granted_scopes);
        }
    }
    scopes.sort();
    scopes.dedup();
    let mut request =
        AuthorizationRequest::new(&redirect).with_initial_scope_selection().with_client_name("Flightdeck");
    request.client_id = settings.client_id.clone();
    request.client_secret = settings.client_secret.clone();
    request.client_metadata_url = settings.client_metadata_url.clone();
    let mut registered_secret = None;
    // rmcp would register by itself, but it does not keep the secret, without which no token can be refreshed.
    if request.client_id.is_none() && request.client_metadata_url.is_none() {
        let wanted: Vec<&str> = scopes.iter().map(String::as_str).collect();
        let client = manager.register_client("Flightdeck", &redirect, &wanted).await?;
        registered_secret = client.client_secret.clone();
        request.client_id = Some(client.client_id);
        request.client_secret = client.client_secret;
    }
    *locked(&tokens.store.new_client_secret) = Some(registered_secret);
    let session = AuthorizationSession::new(manager, request.with_scopes(scopes)).await.map_err(|(_, error)| error)?;
    // The address goes to whatever opens it, which must be a browser.
    if !session.auth_url.starts_with("https://") && !session.auth_url.starts_with("http://") {
        return Err(AuthError::MetadataError("the address to log in at is not a web address".into()));
    }
    Ok(session)
}

/// Reads the whole head of a request, as closing with bytes unread would reset the connection.
async fn read_request(mut stream: TcpStream) -> Option<(String, TcpStream)> {
    let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).lines();
    let first = lines.next_line().await.ok()??;
    while !lines.next_line().await.ok()??.is_empty() {}
    Some((format!("http://127.0.0.1{}", first.split(' ').nth(1)?), stream))
}

fn parameter(address: &str, name: &str) -> Option<String> {
    Url::parse(address).ok()?.query_pairs().find(|(own, _)| own == name).map(|(_, value)| value.into_owned())
}
