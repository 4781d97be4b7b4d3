//! Posts a task's updates to one webhook, in order, until its end has been delivered or given up on.

use std::{sync::Arc, time::Duration};

use ::a2a::StreamResponse;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE};
use serde_json::json;
use url::Url;

use super::{
    Desk,
    feed::{Change, Feed},
    push::{Webhook, webhooks},
    view::Extent,
};
use crate::{
    a2a::{Version, guard, legacy_event},
    config::RetryPolicy,
    outbound,
};

const ATTEMPT: Duration = Duration::from_secs(15);

impl Desk {
    pub(super) async fn deliver(self: Arc<Self>, feed: Arc<Feed>, webhook: Webhook, mut index: usize) {
        let mut client = None;
        while let Some(update) = feed.update(index).await {
            index += 1;
            let body = match (webhook.version, &update.change) {
                (Version::Current, _) => self.event(&feed, &update).await.map(|event| event.map(|event| json!(event))),
                (Version::Legacy, Change::Status { .. }) => self
                    .task(&feed, index, Extent::WHOLE)
                    .await
                    .map(|task| Some(legacy_event(&StreamResponse::Task(task)))),
                (Version::Legacy, _) => continue,
            };
            // With the engine gone, the file stays for the next start.
            let Ok(body) = body else { return };
            let Some(body) = body.map(|body| body.to_string()) else { continue };
            let is_end = matches!(update.change, Change::Status { state, .. } if state.has_ended());
            let mut waits = RetryPolicy { max_retries: if is_end { 10 } else { 3 }, ..RetryPolicy::default() }.waits();
            while let Err(error) = self.post(&mut client, &webhook, &body).await {
                let Some(wait) = waits.next() else {
                    tracing::warn!(run = %feed.run, error, "a push notification was not delivered");
                    // A webhook that is down is not kept from the present by a long past.
                    index = index.max(feed.log.borrow().status_at);
                    break;
                };
                tokio::time::sleep(wait).await;
            }
        }
        webhooks(&feed).entry(webhook.id).and_modify(|(_, courier)| *courier = None);
        let _ = self.save_webhooks(&feed);
    }

    async fn post(
        &self,
        kept: &mut Option<reqwest::Client>,
        webhook: &Webhook,
        body: &str,
    ) -> std::result::Result<(), String> {
        let url = Url::parse(&webhook.url).map_err(|error| error.to_string())?;
        let client = match kept.take() {
            Some(client) => client,
            None => guard::client(&url, self.site.cluster.serve.a2a.allow_private)
                .await
                .map_err(|barred| barred.to_string())?,
        };
        let mut request =
            client.post(url).timeout(ATTEMPT).header(CONTENT_TYPE, "application/json").body(body.to_owned());
        if let Some(token) = &webhook.token {
            request = request.header("x-a2a-notification-token", token);
        }
        if let Some((scheme, Some(credentials))) = &webhook.authentication {
            request = request.header(AUTHORIZATION, format!("{scheme} {credentials}"));
        }
        request
            .send()
            .await
            .and_then(reqwest::Response::error_for_status)
            .map_err(|error| outbound::cause(&error.without_url()))?;
        *kept = Some(client);
        Ok(())
    }
}
