//! Finds a remote agent's card, and in it an interface that we speak.

use reqwest::{StatusCode, header::HeaderMap};
use serde_json::Value;
use url::Url;

use super::{A2aVersion, PeerError, VERSION_HEADER, read_json, ssrf};
use crate::outbound;

const MAX_CARD_BYTES: usize = 1 << 20;

pub struct RemoteCard {
    pub name: String,
    pub endpoint: Url,
    pub version: A2aVersion,
    /// HTTP+JSON, in place of JSON-RPC.
    pub rest: bool,
    pub tenant: Option<String>,
    pub streams: bool,
}

pub(super) async fn discover(http: &reqwest::Client, url: &Url, headers: &HeaderMap) -> Result<RemoteCard, PeerError> {
    let mut denied = None;
    for candidate in card_urls(url) {
        let at_root = url.path() != "/" && candidate != *url && candidate.path().starts_with("/.well-known/");
        let request = http.get(candidate).headers(headers.clone()).timeout(super::REQUEST_TIMEOUT);
        let sent = request.header(VERSION_HEADER, A2aVersion::Current.to_string()).send().await;
        let response = sent.map_err(|error| PeerError::Unsent(outbound::root_cause(&error)))?;
        match response.status() {
            status if status.is_success() => {
                let body = ssrf::read_body(response, MAX_CARD_BYTES).await.map_err(PeerError::Unsent)?;
                let card = read_json(&body).unwrap_or_default();
                if card["url"].is_string() || card["supportedInterfaces"].is_array() {
                    let card = parse_card(&card, url).map_err(PeerError::refused)?;
                    if !at_root || card.endpoint.path().trim_end_matches('/') == url.path().trim_end_matches('/') {
                        return Ok(card);
                    }
                }
            }
            status if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                return Err(PeerError::Unsent(format!("HTTP {status}")));
            }
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                denied = Some(format!("its card is refused with HTTP {status}; check `a2a.headers`"));
            }
            _ => {}
        }
    }
    let none = || "there is no agent card at /.well-known/agent-card.json or /.well-known/agent.json".into();
    Err(PeerError::refused(denied.unwrap_or_else(none)))
}

/// The root's card comes last, and counts only if it leads to `url`: on a host with several agents it is another's.
fn card_urls(url: &Url) -> Vec<Url> {
    let path = url.path().trim_end_matches('/');
    if path.ends_with(".json") {
        return vec![url.clone()];
    }
    let at = |path: String| {
        let mut candidate = url.clone();
        candidate.set_path(&path);
        candidate
    };
    let under = |path: &str| ["agent-card.json", "agent.json"].map(|file| at(format!("{path}/.well-known/{file}")));
    let mut urls = under(path).to_vec();
    if !path.is_empty() {
        urls.push(url.clone());
        urls.extend(under(""));
    }
    urls
}

fn parse_card(card: &Value, configured: &Url) -> Result<RemoteCard, String> {
    let listed = |key: &str| card[key].as_array().into_iter().flatten();
    let offers = listed("supportedInterfaces").chain([card]).chain(listed("additionalInterfaces"));
    let spoken = offers.filter_map(|offer| {
        let default = if card["supportedInterfaces"].is_array() { "1.0" } else { "0.3" };
        let number = offer["protocolVersion"].as_str().or(card["protocolVersion"].as_str()).unwrap_or(default);
        let version = A2aVersion::parse(number)?;
        let binding = ["protocolBinding", "preferredTransport", "transport"].iter().find_map(|key| offer[key].as_str());
        let rest = match binding.unwrap_or("JSONRPC").to_uppercase().as_str() {
            "JSONRPC" | "JSON-RPC" => false,
            "HTTP+JSON" if version == A2aVersion::Current => true,
            _ => return None,
        };
        Some(RemoteCard {
            name: card["name"].as_str().unwrap_or_default().into(),
            endpoint: reachable_url(configured.join(offer["url"].as_str()?).ok()?, configured),
            version,
            rest,
            tenant: offer["tenant"].as_str().filter(|tenant| !tenant.is_empty()).map(Into::into),
            streams: card["capabilities"]["streaming"] == true,
        })
    });
    let chosen = spoken.min_by_key(|card| card.version == A2aVersion::Legacy);
    chosen.ok_or_else(|| "its card offers neither JSON-RPC (1.0 or 0.3) nor HTTP+JSON (1.0)".into())
}

/// Many cards give the address that their server binds, which means nothing from here, or `http` behind a proxy.
fn reachable_url(offered: Url, configured: &Url) -> Url {
    let same_host = offered.host() == configured.host() || (is_local(&offered) && is_local(configured));
    let loses_tls = offered.scheme() == "https" && configured.scheme() == "http";
    let same_place = same_host && offered.port() == configured.port() && !loses_tls;
    if same_place || (is_local(&offered) && !is_local(configured)) {
        let mut fixed = configured.clone();
        fixed.set_path(offered.path());
        fixed.set_query(offered.query());
        return fixed;
    }
    offered
}

pub(super) fn is_local(url: &Url) -> bool {
    outbound::is_loopback(url) || matches!(url.host_str(), Some("0.0.0.0" | "[::]"))
}
