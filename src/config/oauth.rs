//! A server's `oauth` settings.

use schemars::JsonSchema;
use serde::Deserialize;

/// Needed only where the authorization server does not register clients by itself.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct OAuthConfig {
    /// Of a client that you registered.
    pub client_id: Option<String>,
    /// Of that client.
    pub client_secret: Option<String>,
    /// A client ID metadata document that you host.
    pub client_metadata_url: Option<String>,
    /// The only authorization server that may be given these credentials.
    pub issuer: Option<String>,
    /// By default, those that the server asks for.
    pub scopes: Vec<String>,
    /// The loopback port that the browser comes back to; 0 for any free one.
    pub callback_port: u16,
    /// Log in with no person, by `client_secret` or `private_key`.
    pub client_credentials: bool,
    /// In PEM form: RSA for RS256, or P-256 for ES256.
    pub private_key: Option<String>,
    /// Log in with no person, by exchanging a company login.
    pub identity_provider: Option<IdentityProvider>,
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct IdentityProvider {
    /// Its issuer URL.
    pub issuer: String,
    /// Its token endpoint.
    pub endpoint: String,
    /// Of the client that is registered with it.
    pub client_id: String,
    /// Of that client.
    pub client_secret: Option<String>,
    /// The company login to exchange.
    pub id_token: String,
}

impl OAuthConfig {
    pub fn is_interactive(&self) -> bool {
        !self.client_credentials && self.identity_provider.is_none()
    }
}
