//! Formats a notification as plain JSON, or for Slack, WeCom or ntfy, and sends it.

use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use serde_json::{Value, json};

use super::{
    exporter::{DeliveryError, ExportQueue, ExportTarget, Exporter},
    monitor::MonitorContext,
};
use crate::{
    config::{self, WebhookConfig, WebhookFormat, WebhookTopic},
    protocol::{Time, escape_control_line, summary_line, truncate},
};

const QUEUE_SIZE: usize = 1000;
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_WECOM_BYTES: usize = 2048;
const MAX_NTFY_BYTES: usize = 2048;
/// The system is busy, or there are too many messages, or too many at once.
const WECOM_TRANSIENT: [i64; 3] = [-1, 45009, 45033];

pub struct Notification {
    pub topic: WebhookTopic,
    pub text: String,
    /// A JSON object, for the plain format.
    pub fields: Value,
}

pub struct WebhookSender {
    pub config: WebhookConfig,
    format: WebhookFormat,
    ntfy_topic: String,
    pub queue: ExportQueue<Value>,
}

impl WebhookSender {
    pub fn open(number: usize, config: &WebhookConfig, context: &MonitorContext) -> Option<Self> {
        let (url, ntfy_topic) = match config.format() {
            WebhookFormat::Ntfy => config.ntfy_root_and_topic()?,
            _ => (config::http_url(&config.url)?, String::new()),
        };
        let to = ExportTarget {
            name: format!("webhook {number}"),
            url,
            headers: HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]),
            timeout: TIMEOUT,
            queue_size: QUEUE_SIZE,
            is_otlp: false,
        };
        let ((queue, mut bodies, exporter), format) = (Exporter::open::<Value>(to, context), config.format());
        context.senders.spawn(async move {
            while let Some(body) = bodies.recv().await {
                exporter.deliver(body.to_string().into(), 1, |answer| check_response(format, answer)).await;
            }
        });
        Some(Self { config: config.clone(), format, ntfy_topic, queue })
    }

    pub fn wants(&self, topic: WebhookTopic) -> bool {
        self.config.on.contains(&topic)
    }

    pub fn send(&self, cluster: &str, notification: &Notification, link: Option<&str>) {
        let Notification { topic, text, fields } = notification;
        let last_line = link.map(|link| format!("\n{link}")).unwrap_or_default();
        // Neither chat has an escape for a mention, so `@` is replaced by its full-width form.
        let line = || escape_control_line(&format!("[{cluster}] {text}")).replace('@', "＠");
        let body = match self.format {
            WebhookFormat::Json => {
                let (id, at) = (uuid::Uuid::new_v4().to_string(), Time::now().timestamp().to_string());
                let mut body =
                    json!({"id": id, "at": at, "cluster": cluster, "event": topic, "text": escape_control_line(text)});
                for (key, value) in fields.as_object().into_iter().flatten() {
                    body[key] = value.clone();
                }
                if let Some(link) = link {
                    body["url"] = link.into();
                }
                body
            }
            WebhookFormat::Slack => {
                let text = crate::protocol::escape_markup(&line()) + &last_line;
                json!({"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false})
            }
            WebhookFormat::Wecom => {
                let text = line().replace('<', "＜").replace('>', "＞");
                let text = truncate(&text, MAX_WECOM_BYTES.saturating_sub(last_line.len())).to_owned() + &last_line;
                json!({"msgtype": "text", "text": {"content": text}})
            }
            WebhookFormat::Ntfy => {
                let (title, text) = (summary_line(&escape_control_line(cluster), 200), escape_control_line(text));
                let mut body =
                    json!({"topic": self.ntfy_topic, "title": title, "message": truncate(&text, MAX_NTFY_BYTES)});
                if let Some(link) = link {
                    body["click"] = link.into();
                    body["actions"] = json!([{"action": "view", "label": "Review", "url": link}]);
                }
                body
            }
        };
        self.queue.push(body);
    }
}

/// WeCom refuses with HTTP 200.
fn check_response(format: WebhookFormat, answer: &[u8]) -> Result<(), DeliveryError> {
    if format != WebhookFormat::Wecom {
        return Ok(());
    }
    let answer: Value = serde_json::from_slice(answer).unwrap_or_default();
    let cause =
        |code| format!("it answers error {code}, {}", summary_line(answer["errmsg"].as_str().unwrap_or_default(), 200));
    match answer["errcode"].as_i64() {
        Some(0) => Ok(()),
        Some(code) if WECOM_TRANSIENT.contains(&code) => Err(DeliveryError::Transient(cause(code), None)),
        Some(code) => Err(DeliveryError::Permanent(cause(code))),
        None => Err(DeliveryError::Permanent("its answer is not WeCom's".into())),
    }
}
