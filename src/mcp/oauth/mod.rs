//! OAuth through rmcp: the tokens that requests carry, and the login that first gets them.

mod login;
mod store;
mod unattended;

pub use login::OAuthLogin;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, CredentialStore, OAuthClientConfig,
};
use store::LoginStore;
use tokio::sync::Mutex;
use url::Url;

use super::server::McpServer;
use crate::{config::OAuthConfig, outbound::root_cause};

/// One connection's access to its server's tokens. A server that needs none costs one look for a file.
pub struct TokenSource {
    url: Url,
    settings: OAuthConfig,
    store: LoginStore,
    /// The outer `None` means that the saved login has not been looked for yet.
    manager: Mutex<Option<Option<AuthorizationManager>>>,
}

impl TokenSource {
    pub fn new(server: &McpServer, url: &Url) -> Self {
        let settings = server.config.oauth.clone().unwrap_or_default();
        // The resource is told to the authorization server, which must not see a credential in the query.
        let mut url = url.clone();
        url.set_query(None);
        Self { store: LoginStore::new(server, &url), url, settings, manager: Mutex::default() }
    }

    pub fn needs_a_person(&self) -> bool {
        self.settings.is_interactive()
    }

    /// The access token, refreshed first if it is about to expire.
    pub async fn current(&self) -> Result<Option<String>, String> {
        let mut manager = self.manager.lock().await;
        if manager.is_none() {
            *manager = Some(self.restore().await.map_err(error_text)?);
        }
        access_token(manager.as_ref().and_then(Option::as_ref)).await
    }

    /// Returns another token to try, after the server has refused `rejected`.
    pub async fn renew(&self, rejected: Option<String>, challenge: Option<&str>) -> Result<Option<String>, String> {
        let mut current = self.manager.lock().await;
        let manager = current.as_ref().and_then(Option::as_ref);
        if let Some(newer) = access_token(manager).await?.filter(|token| Some(token) != rejected.as_ref()) {
            return Ok(Some(newer));
        }
        if !self.needs_a_person() {
            let manager = self.log_in_unattended(challenge).await.map_err(error_text)?;
            return access_token(current.insert(Some(manager)).as_ref()).await;
        }
        self.store.save_challenge(challenge).await.map_err(error_text)?;
        let wants_more = challenge.is_some_and(|challenge| challenge.contains("insufficient_scope"));
        let Some(manager) = manager.filter(|_| !wants_more) else { return Ok(None) };
        match manager.refresh_token().await {
            Ok(_) => access_token(Some(manager)).await,
            Err(AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_)) => Ok(None),
            Err(error) => Err(error_text(error)),
        }
    }

    /// A manager that knows the server's authorization server.
    async fn discover(
        &self,
        challenge: Option<&str>,
    ) -> Result<(AuthorizationManager, AuthorizationMetadata), AuthError> {
        let mut manager = AuthorizationManager::new(self.url.clone()).await?;
        manager.set_credential_store(self.store.clone());
        if let Some(issuer) = &self.settings.issuer {
            manager.set_expected_issuer(issuer)?;
        }
        let found = manager.resolve_metadata_from_challenge(challenge).await?;
        manager.set_metadata(found.metadata.clone());
        Ok((manager, found.metadata))
    }

    async fn restore(&self) -> Result<Option<AuthorizationManager>, AuthError> {
        let Some(stored) = self.store.load().await?.filter(|_| self.needs_a_person()) else { return Ok(None) };
        let (mut manager, _) = self.discover(self.store.challenge().await.as_deref()).await?;
        // This also discards tokens that another authorization server issued.
        if !manager.initialize_from_store().await? {
            return Ok(None);
        }
        if let Some(secret) = self.settings.client_secret.clone().or(self.store.client_secret().await?) {
            let client = OAuthClientConfig::new(stored.client_id, self.url.as_str());
            manager.configure_client(client.with_client_secret(secret))?;
        }
        Ok(Some(manager))
    }
}

async fn access_token(manager: Option<&AuthorizationManager>) -> Result<Option<String>, String> {
    let Some(manager) = manager else { return Ok(None) };
    match manager.get_access_token().await {
        Ok(token) => Ok(Some(token)),
        Err(AuthError::AuthorizationRequired) => Ok(None),
        Err(error) => Err(error_text(error)),
    }
}

fn error_text(error: AuthError) -> String {
    let (message, cause) = (error.to_string(), root_cause(&error));
    if message.contains(&cause) { message } else { format!("{message}: {cause}") }
}
