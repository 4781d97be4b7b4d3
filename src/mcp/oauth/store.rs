//! One server's login on disk, in files that only their owner can read.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
};

use rmcp::transport::auth::{AuthError, CredentialRefreshGuard, CredentialStore, StoredCredentials};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{
    mcp::{locked, server::McpServer},
    protocol::{Hash, if_found},
    secrets::Secrets,
};

#[derive(Clone)]
pub struct LoginStore {
    /// Named after the server's address, so a token never follows a name to another server. With none, nothing is kept.
    path: Option<PathBuf>,
    /// Tokens that can be had again without a person stay here.
    in_memory: Option<Arc<Mutex<Option<StoredCredentials>>>>,
    /// The secret of a client that is being registered. It is saved with the first token.
    pub new_client_secret: Arc<Mutex<Option<Option<String>>>>,
    secrets: Secrets,
    refreshing: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Serialize, Deserialize)]
struct SavedLogin {
    credentials: StoredCredentials,
    client_secret: Option<String>,
}

impl LoginStore {
    pub fn new(server: &McpServer, url: &Url) -> Self {
        let name = Hash::of(server.config.url.as_bytes());
        let name = format!("{}-{name}", url.host_str().unwrap_or_default().replace('.', "-"));
        Self {
            path: locked(&server.shared.logins).as_ref().map(|folder| folder.join(name)),
            in_memory: server.config.oauth.as_ref().filter(|oauth| !oauth.is_interactive()).map(|_| Arc::default()),
            new_client_secret: Arc::default(),
            secrets: server.shared.secrets.clone(),
            refreshing: server.refreshing.clone(),
        }
    }

    /// The server's last `WWW-Authenticate`: it says where to log in, and for which scopes, to a later `mcp login`.
    pub async fn challenge(&self) -> Option<String> {
        self.read("challenge").await.ok()?
    }

    pub async fn save_challenge(&self, challenge: Option<&str>) -> Result<(), AuthError> {
        match challenge {
            Some(challenge) if self.path.is_some() => self.write("challenge", challenge.into()).await,
            _ => Ok(()),
        }
    }

    pub async fn client_secret(&self) -> Result<Option<String>, AuthError> {
        Ok(self.saved().await?.and_then(|saved| saved.client_secret))
    }

    /// A damaged file counts as no login, and the next login replaces it.
    async fn saved(&self) -> Result<Option<SavedLogin>, AuthError> {
        let saved = self.read("json").await?.and_then(|text| serde_json::from_str::<SavedLogin>(&text).ok());
        Ok(saved.inspect(|saved| self.register_secrets(&saved.credentials, saved.client_secret.as_deref())))
    }

    fn register_secrets(&self, credentials: &StoredCredentials, client_secret: Option<&str>) {
        let tokens = serde_json::to_value(&credentials.token_response).unwrap_or_default();
        let values = ["access_token", "refresh_token", "id_token"].map(|key| tokens[key].as_str());
        for value in values.into_iter().chain([client_secret]).flatten() {
            self.secrets.register(value);
        }
    }

    async fn read(&self, kind: &str) -> Result<Option<String>, AuthError> {
        let Some(path) = self.path.as_ref().map(|path| path.with_extension(kind)) else { return Ok(None) };
        let failed = |error| AuthError::CredentialStoreError(format!("cannot read {}: {error}", path.display()));
        let bytes = if_found(tokio::fs::read(&path).await).map_err(failed)?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into()))
    }

    /// The write is atomic, because a lost refresh token cannot be recovered.
    async fn write(&self, kind: &str, text: String) -> Result<(), AuthError> {
        let path = self.path.as_ref().map(|path| path.with_extension(kind));
        let path = path.ok_or_else(|| AuthError::CredentialStoreError("there is no folder for logins".into()))?;
        let shown = path.display().to_string();
        let written = tokio::task::spawn_blocking(move || crate::journal::write_private_file(&path, text.as_bytes()));
        let written = written.await.unwrap_or_else(|error| Err(error.into()));
        written.map_err(|error| AuthError::CredentialStoreError(format!("cannot write {shown}: {error}")))
    }
}

#[async_trait::async_trait]
impl CredentialStore for LoginStore {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        match &self.in_memory {
            Some(kept) => Ok(locked(kept).clone()),
            None => Ok(self.saved().await?.map(|saved| saved.credentials)),
        }
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let new = locked(&self.new_client_secret).clone();
        self.register_secrets(&credentials, new.clone().flatten().as_deref());
        if let Some(kept) = &self.in_memory {
            *locked(kept) = Some(credentials);
            return Ok(());
        }
        let client_secret = match new {
            Some(secret) => secret,
            None => self.client_secret().await?,
        };
        self.write("json", serde_json::json!(SavedLogin { credentials, client_secret }).to_string()).await
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.write("json", "null".into()).await
    }

    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        Ok(Some(CredentialRefreshGuard::new(self.refreshing.clone().lock_owned().await)))
    }
}
