//! Formats a notification as plain JSON, or for Slack or WeCom, and sends it.

use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use serde_json::{Value, json};

use super::{
    exporter::{DeliveryError, ExportQueue, ExportTarget, Exporter},
    monitor::MonitorContext,
};
use crate::{
    config::{self, WebhookFormat, WebhookTopic},
    protocol::{Time, escape_control_line, summary_line, truncate},
};

const QUEUE_SIZE: usize = 1000;
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_WECOM_BYTES: usize = 2048;
/// The system is busy, or there are too many messages, or too many at once.
const WECOM_TRANSIENT: [i64; 3] = [-1, 45009, 45033];

pub struct Notification {
    pub topic: WebhookTopic,
    pub text: String,
    /// A JSON object, for the plain format.
    pub fields: Value,
}

pub struct WebhookSender {
    format: WebhookFormat,
    topics: Vec<WebhookTopic>,
    pub queue: ExportQueue<Value>,
}

impl WebhookSender {
    pub fn open(number: usize, config: &config::WebhookConfig, context: &MonitorContext) -> Option<Self> {
        let to = ExportTarget {
            name: format!("webhook {number}"),
            url: config::http_url(&config.url)?,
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
        Some(Self { format, topics: config.on.clone(), queue })
    }

    pub fn wants(&self, topic: WebhookTopic) -> bool {
        self.topics.contains(&topic)
    }

    pub fn notify(&self, cluster: &str, notification: &Notification) {
        if self.wants(notification.topic) {
            self.queue.push(body(self.format, cluster, notification));
        }
    }
}

fn body(format: WebhookFormat, cluster: &str, Notification { topic, text, fields }: &Notification) -> Value {
    // Neither chat has an escape for a mention, so `@` is replaced by its full-width form.
    let line = || escape_control_line(&format!("[{cluster}] {text}")).replace('@', "＠");
    match format {
        WebhookFormat::Json => {
            let (id, at) = (uuid::Uuid::new_v4().to_string(), Time::now().timestamp().to_string());
            let mut body =
                json!({"id": id, "at": at, "cluster": cluster, "event": topic, "text": escape_control_line(text)});
            for (key, value) in fields.as_object().into_iter().flatten() {
                body[key] = value.clone();
            }
            body
        }
        WebhookFormat::Slack => {
            let text = line().replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            json!({"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false})
        }
        WebhookFormat::Wecom => {
            let text = line().replace('<', "＜").replace('>', "＞");
            json!({"msgtype": "text", "text": {"content": truncate(&text, MAX_WECOM_BYTES)}})
        }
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
