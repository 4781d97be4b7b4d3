//! The `monitoring` block: alert rules, webhooks, and where traces go.

use std::{collections::BTreeMap, time::Duration};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use url::Url;

use super::*;
use crate::protocol::Thresholds;

/// A part of a webhook's path that is this long is taken for its key.
const MIN_KEY_LENGTH: usize = 16;
const DEFAULT_LINK_LIFETIME: Duration = Duration::from_secs(86_400);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct MonitoringConfig {
    /// The thresholds of the alert rules. A rule that is set to `null` is off.
    pub alerts: AlertRules,
    /// Where to post alerts and other notifications.
    pub webhooks: Vec<WebhookConfig>,
    /// OpenTelemetry traces.
    #[serde(deserialize_with = "default_if_empty")]
    pub traces: Option<TracesConfig>,
}

/// A rule set to `null` is off.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct AlertRules {
    /// Fires when less than this share of the last 100 tasks completed.
    pub completion_percent: Option<f64>,
    /// Fires when an agent's working time is this far over its baseline.
    pub slowdown_percent: Option<f64>,
    /// Fires when less than this share of a server's last 100 calls succeeded.
    pub mcp_success_percent: Option<f64>,
    /// Fires when more tasks than this wait for a slot or a free agent.
    pub backlog: Option<u32>,
    /// The usual working time of a task, by agent. By default it is measured from the agent's earlier tasks.
    #[schemars(with = "BTreeMap<String, Seconds>")]
    pub baseline_seconds: IndexMap<String, Seconds>,
}

impl Default for AlertRules {
    fn default() -> Self {
        let Thresholds { completion_percent, mcp_success_percent, backlog } = Thresholds::default();
        let (slowdown_percent, baseline_seconds) = (Some(50.0), IndexMap::new());
        Self { completion_percent, slowdown_percent, mcp_success_percent, backlog, baseline_seconds }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebhookConfig {
    /// The address to post to. It is a secret, so keep it in a variable.
    pub url: String,
    /// The format of the messages. By default it follows from the URL's host, or else it is `json`.
    format: Option<WebhookFormat>,
    /// Which notifications the webhook gets.
    #[serde(default = "only_alerts")]
    pub on: Vec<WebhookTopic>,
    /// Adds a link to each `inbox` message. Whoever holds the link can decide that item.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub approval_links: bool,
    /// How long an approval link works. Default: a day.
    #[serde(skip_serializing_if = "Option::is_none")]
    link_seconds: Option<NonZeroSeconds>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WebhookFormat {
    Json,
    Slack,
    Wecom,
    Ntfy,
}

/// A kind of notification.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum WebhookTopic {
    Alert,
    Inbox,
    RunEnd,
    Budget,
}

fn only_alerts() -> Vec<WebhookTopic> {
    vec![WebhookTopic::Alert]
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct TracesConfig {
    /// The collector's OTLP/HTTP address. `/v1/traces` is added if it is missing. Default: from the environment.
    pub endpoint: Option<String>,
    /// HTTP headers that are sent to the collector.
    #[schemars(with = "BTreeMap<String, String>")]
    pub headers: IndexMap<String, String>,
    /// Whether spans hold the start of prompts, replies, arguments, results and errors, redacted. Default: `false`.
    pub content: Option<bool>,
}

/// A key with no value turns its block on with the defaults.
pub(super) fn default_if_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<Option<T>, D::Error> {
    Ok(Some(Option::deserialize(from)?.unwrap_or_default()))
}

impl WebhookConfig {
    pub fn format(&self) -> WebhookFormat {
        self.format.unwrap_or_else(|| match http_url(&self.url).as_ref().and_then(Url::host_str) {
            Some("hooks.slack.com") => WebhookFormat::Slack,
            Some("qyapi.weixin.qq.com") => WebhookFormat::Wecom,
            Some("ntfy.sh") => WebhookFormat::Ntfy,
            _ => WebhookFormat::Json,
        })
    }

    /// `None` if it is sent no approval links.
    pub fn link_lifetime(&self) -> Option<Duration> {
        self.approval_links.then(|| self.link_seconds.map_or(DEFAULT_LINK_LIFETIME, |seconds| seconds.0))
    }

    /// ntfy takes JSON at its root, so this splits the URL into that root and the topic.
    pub fn ntfy_root_and_topic(&self) -> Option<(Url, String)> {
        let mut root = http_url(&self.url)?;
        let path = root.path().trim_end_matches('/').to_owned();
        let (folder, topic) = path.rsplit_once('/')?;
        root.set_path(&format!("{folder}/"));
        Some((root, topic.into()))
    }

    fn resolve(&mut self, index: &str, expander: &EnvExpander) {
        let keys = |key| ["monitoring", "webhooks", index, key];
        if self.on.is_empty() {
            let hint = "list some of: alert, inbox, run-end, budget";
            expander.source.report(&keys("on"), "this webhook would be told nothing", hint);
        }
        if self.approval_links && !self.on.contains(&WebhookTopic::Inbox) {
            expander.source.report(&keys("approval_links"), "only `inbox` messages have a link", "add `on: [inbox]`");
        }
        if self.link_seconds.is_some() && !self.approval_links {
            expander.source.report(&keys("link_seconds"), "this webhook gets no links", "add `approval_links: true`");
        }
        if !expander.expand(&keys("url"), &mut self.url) {
            return;
        }
        let Some(url) = http_url(&self.url) else {
            let hint = "keep it in a variable, and write `url: ${WEBHOOK_URL}`";
            return expander.source.report(&keys("url"), "this is not an http or https URL", hint);
        };
        if self.format() == WebhookFormat::Ntfy && self.ntfy_root_and_topic().is_none() {
            expander.source.report(&keys("url"), "this URL names no topic", "write it like https://ntfy.sh/TOPIC");
        }
        expander.secrets.register(&self.url);
        for key in url.path().split('/').filter(|part| part.len() >= MIN_KEY_LENGTH) {
            expander.secrets.register(key);
        }
    }
}

impl TracesConfig {
    fn resolve(&mut self, expander: &EnvExpander) {
        let keys = ["monitoring", "traces", "endpoint"];
        if let Some(endpoint) = &mut self.endpoint
            && expander.expand(&keys, endpoint)
            && http_url(endpoint).is_none()
        {
            expander.source.report(&keys, "this is not an http or https URL", "write it like http://127.0.0.1:4318");
        }
        expander.expand_headers(&["monitoring", "traces"], &mut self.headers);
    }
}

impl MonitoringConfig {
    pub fn thresholds(&self) -> Thresholds {
        let AlertRules { completion_percent, mcp_success_percent, backlog, .. } = self.alerts;
        Thresholds { completion_percent, mcp_success_percent, backlog }
    }

    pub(super) fn resolve(&mut self, expander: &EnvExpander) {
        for (index, webhook) in self.webhooks.iter_mut().enumerate() {
            webhook.resolve(&index.to_string(), expander);
        }
        if let Some(traces) = &mut self.traces {
            traces.resolve(expander);
        }
    }
}

impl Cluster {
    pub(super) fn check_alerts(&self, source: &YamlSource) {
        let Some(MonitoringConfig { alerts, .. }) = &self.monitoring else { return };
        for (key, percent, max) in [
            ("completion_percent", alerts.completion_percent, 100.0),
            ("mcp_success_percent", alerts.mcp_success_percent, 100.0),
            ("slowdown_percent", alerts.slowdown_percent, 100_000.0),
        ] {
            // A fraction such as 0.9 is a mistake that would keep the alert from ever firing.
            if percent.is_some_and(|percent| !(1.0..=max).contains(&percent)) {
                let hint = "write 90 for 90%, or null to turn the rule off";
                source.report(&["monitoring", "alerts", key], format!("`{key}` is not from 1 to {max}"), hint);
            }
        }
        for (agent, seconds) in &alerts.baseline_seconds {
            let keys = ["monitoring", "alerts", "baseline_seconds", agent];
            if self.require_agent(source, &keys, agent) && seconds.0.is_zero() {
                source.report(&keys, "no task takes 0 seconds", "give its usual time");
            }
        }
    }
}
