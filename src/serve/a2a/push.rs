//! The webhooks for push notifications. One holds its caller's credentials, so it is kept in a private file, not in the journal.

use std::{path::PathBuf, sync::Arc};

use ::a2a::{self as sdk, A2AError, error_code};
use indexmap::IndexMap;
use reqwest::header::HeaderValue;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::task::AbortHandle;
use url::Url;

use super::{A2aRequest, A2aState, Result, operations::RequestParams, projection::TaskProjection};
use crate::{
    a2a::{A2aOperation, A2aVersion, normalize_fields, ssrf},
    protocol::{EngineError, locked},
};

const MAX_WEBHOOKS: usize = 10;
const MAX_SETTING_BYTES: usize = 8192;

/// By id, each with the task that posts to it until that has delivered the task's end.
pub type PushConfigs = IndexMap<String, (PushConfig, Option<AbortHandle>)>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PushConfig {
    /// Empty until it has a task, whose id it then takes.
    pub id: String,
    pub url: String,
    pub token: Option<String>,
    /// A scheme, and its credentials.
    pub authentication: Option<(String, Option<String>)>,
    pub version: A2aVersion,
}

impl A2aRequest {
    pub(super) async fn on_webhook(&self, operation: A2aOperation, mut params: RequestParams) -> Result<Value> {
        let nested = params.0.remove("pushNotificationConfig").or_else(|| params.0.remove("config"));
        let [task_key, id_key] = match self.version {
            A2aVersion::Legacy if operation != A2aOperation::SetWebhook => ["id", "pushNotificationConfigId"],
            _ => ["taskId", "id"],
        };
        let projection = self.find_task(params.required(task_key)?).await?;
        let id = params.text(id_key)?.map_or_else(|| projection.id(), Into::into);
        let to_json = |webhook: &PushConfig| webhook.to_json(&projection, self.version);
        Ok(match operation {
            A2aOperation::SetWebhook => {
                let webhook = self.read_webhook(nested.unwrap_or(params.0.into())).await?;
                let status_index = projection.log.borrow().status_index;
                to_json(&self.state.add_webhook(&projection, webhook, status_index)?)
            }
            A2aOperation::ListWebhooks => {
                let all: Vec<Value> =
                    locked(&projection.webhooks).values().map(|(webhook, _)| to_json(webhook)).collect();
                if self.version == A2aVersion::Legacy { json!(all) } else { json!({"configs": all}) }
            }
            A2aOperation::DeleteWebhook => {
                if let Some((_, Some(sender))) = locked(&projection.webhooks).shift_remove(&id) {
                    sender.abort();
                }
                self.state.save_webhooks(&projection)?;
                if self.version == A2aVersion::Legacy { Value::Null } else { json!({}) }
            }
            _ => {
                let all = locked(&projection.webhooks);
                let any = || all.first().map(|(_, first)| first).filter(|_| !params.0.contains_key(id_key));
                let missing = || A2AError::new(error_code::TASK_NOT_FOUND, "the task has no such webhook");
                to_json(&all.get(&id).or_else(any).ok_or_else(missing)?.0)
            }
        })
    }

    pub(super) async fn read_webhook(&self, config: Value) -> Result<PushConfig> {
        let mut config = RequestParams(normalize_fields(config));
        let mut login = config.0.remove("authentication").map(normalize_fields).unwrap_or_default();
        let first_scheme = login.remove("schemes").and_then(|schemes| schemes.get(0).cloned());
        login.extend(first_scheme.map(|scheme| ("scheme".into(), scheme)));
        let login = RequestParams(login);
        let sendable = |params: &RequestParams, key| match params.text(key)? {
            Some(text) if text.len() > MAX_SETTING_BYTES || HeaderValue::try_from(text).is_err() => {
                Err(A2AError::invalid_params(format!("the webhook's `{key}` must be one line of at most 8 kB")))
            }
            text => Ok(text.map(String::from)),
        };
        let url = sendable(&config, "url")?.unwrap_or_default();
        let unusable = |why: String| A2AError::invalid_params(format!("the webhook's `url` cannot be used: {why}"));
        let parsed = Url::parse(&url).map_err(|error| unusable(error.to_string()))?;
        match ssrf::checked_addresses(&parsed, self.state.http.cluster().serve.a2a.allow_private).await {
            // It is looked up again, and checked again, when there is something to deliver.
            Ok(_) | Err(ssrf::BlockedUrl::Unreachable(_)) => {}
            Err(error) => return Err(unusable(error.to_string())),
        }
        let credentials = sendable(&login, "credentials")?;
        Ok(PushConfig {
            id: sendable(&config, "id")?.unwrap_or_default(),
            url,
            token: sendable(&config, "token")?,
            authentication: sendable(&login, "scheme")?.map(|scheme| (scheme, credentials)),
            version: self.version,
        })
    }
}

impl A2aState {
    /// It is sent the updates from `index` on.
    pub(super) fn add_webhook(
        self: &Arc<Self>,
        projection: &Arc<TaskProjection>,
        mut webhook: PushConfig,
        index: usize,
    ) -> Result<PushConfig> {
        if webhook.id.is_empty() {
            webhook.id = projection.id();
        }
        let mut all = locked(&projection.webhooks);
        match all.get(&webhook.id) {
            // Once delivery has ended, a repeat starts it again: its caller may not have known the task's id until now.
            Some((same, Some(_))) if *same == webhook => return Ok(webhook),
            Some((_, Some(sender))) => sender.abort(),
            None if all.len() >= MAX_WEBHOOKS => {
                return Err(A2AError::invalid_params(format!("a task may have {MAX_WEBHOOKS} webhooks")));
            }
            _ => {}
        }
        let sender = tokio::spawn(self.clone().deliver(projection.clone(), webhook.clone(), index));
        all.insert(webhook.id.clone(), (webhook.clone(), Some(sender.abort_handle())));
        drop(all);
        self.save_webhooks(projection).map(|()| webhook)
    }

    /// After a restart, each webhook that has updates outstanding is sent its task's status.
    pub(super) async fn resume_webhooks(self: Arc<Self>) {
        for entry in std::fs::read_dir(self.webhook_folder()).into_iter().flatten().flatten() {
            let Some(run) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
            let Ok(projection) = self.projections.get(run).await else { return };
            let saved =
                std::fs::read(entry.path()).ok().and_then(|json| serde_json::from_slice::<Vec<PushConfig>>(&json).ok());
            let Some((projection, saved)) = projection.zip(saved) else {
                tracing::warn!(%run, "its webhooks are dropped: the task is gone, or their file cannot be read");
                let _ = std::fs::remove_file(entry.path());
                continue;
            };
            let status_index = projection.log.borrow().status_index;
            for webhook in saved {
                let _ = self.add_webhook(&projection, webhook, status_index);
            }
        }
    }

    fn webhook_folder(&self) -> PathBuf {
        self.http.folder.path().join("webhooks")
    }

    pub(super) fn save_webhooks(&self, projection: &TaskProjection) -> Result<()> {
        let (all, folder) = (locked(&projection.webhooks), self.webhook_folder());
        let pending: Vec<_> = all.values().filter(|(_, sender)| sender.is_some()).map(|(webhook, _)| webhook).collect();
        let path = folder.join(projection.run.to_string());
        let save = || {
            if pending.is_empty() {
                return if path.exists() { std::fs::remove_file(&path) } else { Ok(()) };
            }
            std::fs::create_dir_all(&folder)?;
            crate::serve::write_private(&path, json!(pending).to_string().as_bytes()).map(drop)
        };
        save().map_err(|error| EngineError::Refused(format!("{}: {error}", path.display())).into())
    }
}

impl PushConfig {
    fn to_json(&self, projection: &TaskProjection, version: A2aVersion) -> Value {
        let authentication = self.authentication.clone();
        let mut config = json!(sdk::TaskPushNotificationConfig {
            url: self.url.clone(),
            id: Some(self.id.clone()),
            task_id: projection.id(),
            token: self.token.clone(),
            authentication: authentication.map(|(scheme, credentials)| sdk::AuthenticationInfo { scheme, credentials }),
            tenant: None,
        });
        if version == A2aVersion::Current {
            return config;
        }
        if let Some((scheme, credentials)) = &self.authentication {
            config["authentication"] = json!({"schemes": [scheme], "credentials": credentials});
        }
        let task = config.as_object_mut().and_then(|config| config.remove("taskId"));
        json!({"taskId": task, "pushNotificationConfig": config})
    }
}
