//! The grants that need no person. Their tokens are kept in memory, and got again when they are turned away.

use oauth2::{ClientSecret, basic::BasicTokenType};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, ClientCredentialsConfig, CredentialStore,
    JwtSigningAlgorithm, OAuthTokenResponse, StoredCredentials, default_oauth_http_client,
    enterprise::{EmaAuthorizationServer, EmaClientAuthentication, EmaExchangeRequest},
};

use super::TokenSource;
use crate::config::{IdentityProvider, OAuthConfig};

impl TokenSource {
    pub(super) async fn log_in_unattended(&self, challenge: Option<&str>) -> Result<AuthorizationManager, AuthError> {
        let (manager, metadata) = self.discover(challenge).await?;
        let scopes = Some(self.settings.scopes.clone()).filter(|scopes| !scopes.is_empty());
        let scopes = scopes.unwrap_or_else(|| manager.select_scopes(None, &[]));
        match &self.settings.identity_provider {
            Some(provider) => self.exchange_identity(provider, metadata, scopes).await.map(|()| manager),
            None => self.present_credentials(manager, scopes).await,
        }
    }

    async fn exchange_identity(
        &self,
        provider: &IdentityProvider,
        own: AuthorizationMetadata,
        scopes: Vec<String>,
    ) -> Result<(), AuthError> {
        let with_secret =
            |server: EmaAuthorizationServer, secret: &Option<String>| match secret.clone().map(ClientSecret::new) {
                Some(secret) => server.with_client_authentication(EmaClientAuthentication::ClientSecretBasic(secret)),
                None => server,
            };
        let client_id = self.settings.client_id.clone().unwrap_or_default();
        let company = EmaAuthorizationServer::new(&provider.issuer, &provider.endpoint, &provider.client_id);
        let own = EmaAuthorizationServer::new(own.issuer.unwrap_or_default(), own.token_endpoint, &client_id);
        let (company, own) =
            (with_secret(company, &provider.client_secret), with_secret(own, &self.settings.client_secret));
        let request = EmaExchangeRequest::new_with_id_token(company, own, self.url.as_str(), &provider.id_token);
        let http = default_oauth_http_client()?;
        let granted = request.with_scopes(scopes).exchange(&http, &http).await;
        let granted = granted.map_err(|error| AuthError::TokenExchangeFailed(error.to_string()))?;
        let token = OAuthTokenResponse::new(granted.access_token, BasicTokenType::Bearer, Default::default());
        self.store.save(StoredCredentials::new(client_id, Some(token), Vec::new(), None)).await
    }

    async fn present_credentials(
        &self,
        mut manager: AuthorizationManager,
        scopes: Vec<String>,
    ) -> Result<AuthorizationManager, AuthError> {
        let OAuthConfig { client_id, client_secret, private_key, .. } = self.settings.clone();
        let (client_id, resource) = (client_id.unwrap_or_default(), Some(self.url.to_string()));

        let config = match private_key {
            None => {
                let client_secret = client_secret.unwrap_or_default();
                ClientCredentialsConfig::ClientSecret { client_id, client_secret, scopes, resource }
            }
            Some(key) => ClientCredentialsConfig::PrivateKeyJwt {
                client_id,
                // A P-256 key in PEM has about 240 characters, and the shortest RSA key that is allowed has 1,670.
                signing_algorithm: if key.len() < 800 {
                    JwtSigningAlgorithm::ES256
                } else {
                    JwtSigningAlgorithm::RS256
                },
                signing_key: key.into(),
                token_endpoint_audience: None,
                scopes,
                resource,
            },
        };
        manager.validate_client_credentials_metadata(&config)?;
        manager.configure_client_credentials(&config)?;
        // rmcp's future for this is not `Send`, so one thread polls it from start to end.
        let runtime = tokio::runtime::Handle::current();
        let exchange = move || runtime.block_on(manager.exchange_client_credentials(&config)).map(|_| manager);
        tokio::task::spawn_blocking(exchange).await.map_err(|error| AuthError::InternalError(error.to_string()))?
    }
}
