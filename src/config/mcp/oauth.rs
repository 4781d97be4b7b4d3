//! A server's `oauth` settings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Needed only where the authorization server does not register clients by itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct OAuthConfig {
    /// The id of a client that you registered, with the redirect address `http://127.0.0.1:PORT/callback`.
    pub client_id: Option<String>,
    /// The secret of that client.
    pub client_secret: Option<String>,
    /// The address of a client ID metadata document that you host.
    pub client_metadata_url: Option<String>,
    /// The only authorization server that may be given these credentials.
    pub issuer: Option<String>,
    /// The only scopes to ask for. Default: those that the server asks for.
    pub scopes: Vec<String>,
    /// The loopback port that the browser comes back to. 0 takes any free port.
    pub callback_port: u16,
    /// Logs in without a person, using `client_secret` or `private_key`.
    pub client_credentials: bool,
    /// The client's private key in PEM form: RSA for RS256, or P-256 for ES256.
    pub private_key: Option<String>,
    /// Logs in without a person, by exchanging a token from your company's identity provider.
    pub identity_provider: Option<IdentityProvider>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct IdentityProvider {
    /// The identity provider's issuer URL.
    pub issuer: String,
    /// The identity provider's token endpoint.
    pub endpoint: String,
    /// The id of the client that is registered with the identity provider.
    pub client_id: String,
    /// The secret of that client.
    pub client_secret: Option<String>,
    /// The ID token to exchange.
    pub id_token: String,
}

impl OAuthConfig {
    /// Passes each text setting that is set to `expand`, with the keys that lead to it.
    pub(super) fn expand(&mut self, mut expand: impl FnMut(&[&str], &mut String)) {
        let Self { client_id, client_secret, private_key, issuer, client_metadata_url, .. } = self;
        let keys = ["client_id", "client_secret", "private_key", "issuer", "client_metadata_url"];
        for (key, setting) in keys.into_iter().zip([client_id, client_secret, private_key, issuer, client_metadata_url])
        {
            if let Some(setting) = setting {
                expand(&["oauth", key], setting);
            }
        }
        if let Some(provider) = &mut self.identity_provider {
            let IdentityProvider { issuer, endpoint, client_id, client_secret, id_token } = provider;
            let keys = ["issuer", "endpoint", "client_id", "id_token", "client_secret"];
            let settings = [issuer, endpoint, client_id, id_token].into_iter().chain(client_secret);
            for (key, setting) in keys.into_iter().zip(settings) {
                expand(&["oauth", "identity_provider", key], setting);
            }
        }
    }

    pub fn is_interactive(&self) -> bool {
        !self.client_credentials && self.identity_provider.is_none()
    }
}
