//! The one place that builds HTTP clients: proxies, certificates and redirects work the same for every connection.

pub mod sse;
pub mod websocket;

use std::{error::Error, io, time::Duration};

use reqwest::{
    Client, ClientBuilder, Response,
    header::{HeaderMap, HeaderName, HeaderValue, RETRY_AFTER},
    redirect,
};
use tokio_rustls::rustls;
use url::{Host, Url};

const MAX_REDIRECTS: usize = 5;

/// A client for the origin of `url`. Reuse it, because it holds the open connections.
///
/// It obeys `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY`, and trusts the system's certificates, or those
/// that `SSL_CERT_FILE` and `SSL_CERT_DIR` name. It follows no redirect to another origin: any header or body may
/// hold a credential.
pub async fn client(url: &Url) -> Result<Client, String> {
    client_with(url, |builder| builder).await
}

/// Like [`client`], with extra settings from `adjust`.
pub async fn client_with(url: &Url, adjust: impl FnOnce(ClientBuilder) -> ClientBuilder) -> Result<Client, String> {
    let builder = Client::builder()
        .user_agent(concat!("flightdeck/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10))
        .referer(false)
        .redirect(redirect::Policy::custom(within_origin));
    let builder = adjust(builder);
    let plain =
        matches!(url.scheme(), "http" | "ws") && !proxy_settings().any(|(_, proxy)| proxy.starts_with("https:"));
    let built = if plain {
        builder.tls_certs_only([]).build()
    } else {
        // Reading the system's certificates takes tens of milliseconds.
        tokio::task::spawn_blocking(|| builder.build()).await.map_err(|error| error.to_string())?
    };
    built.map_err(|error| format!("cannot set up TLS: {}; check SSL_CERT_FILE and SSL_CERT_DIR", root_cause(&error)))
}

/// A header whose value may be a credential, and so is kept out of logs. `None` if it is not valid.
pub fn sensitive_header(name: &str, value: &str) -> Option<(HeaderName, HeaderValue)> {
    let mut value = HeaderValue::from_str(value).ok()?;
    value.set_sensitive(true);
    Some((name.parse().ok()?, value))
}

/// The whole body of a response. `None` if it is longer than `max_bytes`.
pub async fn read_body(mut response: Response, max_bytes: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > max_bytes {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// The innermost cause of an error. The outer ones say little, and quote URLs, which may hold credentials.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}

/// Whether a connection failed because the server's certificate was not accepted.
pub fn is_certificate_error(error: &(dyn Error + 'static)) -> bool {
    // An I/O error's `source` skips the error that it wraps.
    if let Some(wrapped) = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        return is_certificate_error(wrapped);
    }
    matches!(error.downcast_ref(), Some(rustls::Error::InvalidCertificate(_)))
        || error.source().is_some_and(is_certificate_error)
}

/// The wait that a response's `Retry-After` or `Retry-After-Ms` header asks for.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let until = |date| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok()?;
        Some(date.duration_since(jiff::Timestamp::now()).as_secs_f64())
    };
    let exact = header("retry-after-ms").and_then(|text| text.parse().ok()).map(|millis: f64| millis / 1000.0);
    let seconds =
        exact.or_else(|| header(RETRY_AFTER.as_str()).and_then(|text| text.parse().ok().or_else(|| until(text))));
    Duration::try_from_secs_f64(seconds?).ok()
}

/// A URL without the parts that may hold credentials.
pub fn display_url(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    }
}

/// The name of a proxy variable that is set, for hints.
pub fn proxy_variable() -> Option<&'static str> {
    proxy_settings().next().map(|(name, _)| name)
}

fn proxy_settings() -> impl Iterator<Item = (&'static str, String)> {
    ["HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"]
        .into_iter()
        .filter_map(|name| Some((name, std::env::var(name).ok().filter(|proxy| !proxy.is_empty())?)))
}

fn within_origin(attempt: redirect::Attempt) -> redirect::Action {
    if attempt.previous().first().is_some_and(|first| first.origin() != attempt.url().origin()) {
        let refusal = format!("it redirects to another origin, {}, which is not followed", display_url(attempt.url()));
        attempt.error(refusal)
    } else if attempt.previous().len() > MAX_REDIRECTS {
        attempt.error("it redirects in a loop")
    } else {
        attempt.follow()
    }
}
