//! Posts a task's updates to one webhook, in order, until its end has been delivered or given up on.

use std::{sync::Arc, time::Duration};

use ::a2a::StreamResponse;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE};
use serde_json::json;
use url::Url;

use super::{
    A2aState,
    projection::{TaskChange, TaskProjection},
    push::PushConfig,
    view::TaskViewOptions,
};
use crate::{
    a2a::{A2aVersion, downgrade_event, ssrf},
    config::RetryPolicy,
    outbound,
    protocol::{MessageOrigin, locked},
};

const POST_TIMEOUT: Duration = Duration::from_secs(15);

/// A client that has posted, and the value of `allow_private` under which its addresses were checked.
type KeptClient = Option<(reqwest::Client, bool)>;

impl A2aState {
    /// A webhook is deleted when its caller loses its token or the agent.
    pub(super) async fn deliver(self: Arc<Self>, projection: Arc<TaskProjection>, webhook: PushConfig, index: usize) {
        let MessageOrigin { caller, agent, .. } = &projection.origin;
        tokio::select! {
            biased;
            () = self.http.caller_revoked(caller, |cluster| cluster.may_reach(caller, agent)) => {
                locked(&projection.webhooks).shift_remove(&webhook.id);
                let _ = self.save_webhooks(&projection);
            }
            () = self.post_updates(&projection, &webhook, index) => {}
        }
    }

    async fn post_updates(&self, projection: &TaskProjection, webhook: &PushConfig, mut index: usize) {
        let mut client = None;
        while let Some(update) = projection.wait_for_update(index).await {
            index += 1;
            let body = match (webhook.version, &update.change) {
                (A2aVersion::Current, _) => {
                    projection.event(&self.http, &update).await.map(|event| event.map(|event| json!(event)))
                }
                (A2aVersion::Legacy, TaskChange::Status { .. }) => {
                    let task = projection.task(&self.http, index, TaskViewOptions::FULL).await;
                    task.map(|task| Some(downgrade_event(&StreamResponse::Task(task))))
                }
                (A2aVersion::Legacy, _) => continue,
            };
            // With the engine gone, the file stays for the next start.
            let Ok(body) = body else { return };
            let Some(body) = body.map(|body| body.to_string()) else { continue };
            let is_end = matches!(update.change, TaskChange::Status { state, .. } if state.has_ended());
            let mut waits = RetryPolicy { max_retries: if is_end { 10 } else { 3 }, ..RetryPolicy::default() }.delays();
            while let Err(error) = self.post(&mut client, webhook, &body).await {
                let Some(wait) = waits.next() else {
                    tracing::warn!(run = %projection.run, error, "a push notification was not delivered");
                    // Skip to the latest status, so that a webhook that is down does not fall ever further behind.
                    index = index.max(projection.log.borrow().status_index);
                    break;
                };
                tokio::time::sleep(wait).await;
            }
        }
        locked(&projection.webhooks).entry(webhook.id.clone()).and_modify(|(_, sender)| *sender = None);
        let _ = self.save_webhooks(projection);
    }

    async fn post(&self, kept: &mut KeptClient, webhook: &PushConfig, body: &str) -> Result<(), String> {
        let url = Url::parse(&webhook.url).map_err(|error| error.to_string())?;
        let allow_private = self.http.cluster().serve.a2a.allow_private;
        let client = match kept.take() {
            Some((client, checked_with)) if checked_with == allow_private => client,
            _ => ssrf::pinned_client(&url, allow_private).await?,
        };
        let mut request =
            client.post(url).timeout(POST_TIMEOUT).header(CONTENT_TYPE, "application/json").body(body.to_owned());
        if let Some(token) = &webhook.token {
            request = request.header("x-a2a-notification-token", token);
        }
        if let Some((scheme, Some(credentials))) = &webhook.authentication {
            request = request.header(AUTHORIZATION, format!("{scheme} {credentials}"));
        }
        let response = request.send().await.and_then(reqwest::Response::error_for_status);
        response.map_err(|error| outbound::root_cause(&error.without_url()))?;
        *kept = Some((client, allow_private));
        Ok(())
    }
}
