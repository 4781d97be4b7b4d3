//! Where traces go and how: the cluster file's `traces`, and the `OTEL_*` variables for what it leaves unsaid.

use std::{num::NonZeroU32, str::FromStr, time::Duration};

use indexmap::IndexMap;
use percent_encoding::percent_decode_str;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use url::Url;

use super::otlp::{AttributeValue, Resource, attribute};
use crate::{
    config::{TracesConfig, http_url},
    outbound::sensitive_header,
    secrets::is_secret_name,
    telemetry::{exporter::ExportTarget, monitor::MonitorContext},
};

const PATH: &str = "/v1/traces";

pub struct TraceSettings {
    pub target: ExportTarget,
    pub json: bool,
    pub resource: Resource,
    pub batch_size: usize,
    pub delay: Duration,
    /// The fraction of runs that are traced.
    pub sample_ratio: f64,
    /// A run that joins a caller's trace is traced exactly if the caller's is.
    pub follows_parent: bool,
    pub content: bool,
}

impl TraceSettings {
    /// `None` if nothing asks for traces, or a variable turns them off.
    ///
    /// A variable whose value cannot be used gets a notice and its default, as OpenTelemetry says.
    pub fn read(file: Option<&TracesConfig>, cluster: &str, context: &MonitorContext) -> Result<Option<Self>, String> {
        let lists_otlp = |list: String| list.split(',').any(|exporter| exporter.trim() == "otlp");
        if lowercase_variable("OTEL_SDK_DISABLED").as_deref() == Some("true")
            || !lowercase_variable("OTEL_TRACES_EXPORTER").is_none_or(lists_otlp)
        {
            return Ok(None);
        }
        let Some(url) = endpoint(file)? else { return Ok(None) };
        let protocol = exporter_variable("PROTOCOL");
        let (json, media_type) = match lowercase_variable(&protocol).as_deref() {
            None | Some("http/protobuf") => (false, "application/x-protobuf"),
            Some("http/json") => (true, "application/json"),
            Some(other) => {
                context
                    .notice(format!("{protocol} is `{other}`, which is not supported, so traces go as http/protobuf."));
                (false, "application/x-protobuf")
            }
        };
        let mut headers = headers(file, context);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
        let timeout =
            number(&exporter_variable("TIMEOUT"), context).map_or(Duration::from_secs(10), Duration::from_millis);
        let delay = number("OTEL_BSP_SCHEDULE_DELAY", context).map_or(Duration::from_secs(1), Duration::from_millis);
        let count = |name| number::<NonZeroU32>(name, context).map(|count| count.get() as usize);
        let (queue_size, batch_size) = (count("OTEL_BSP_MAX_QUEUE_SIZE"), count("OTEL_BSP_MAX_EXPORT_BATCH_SIZE"));
        let captures = lowercase_variable("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT");
        let captures = matches!(captures.as_deref(), Some("true" | "span_only" | "span_and_event"));
        let content = file.and_then(|file| file.content).unwrap_or(captures);
        // Zero means no limit.
        let timeout = if timeout.is_zero() { Duration::from_secs(86_400) } else { timeout };
        let queue_size = queue_size.unwrap_or(if content { 2048 } else { 16_384 });
        let sampler = lowercase_variable("OTEL_TRACES_SAMPLER");
        Ok(Some(Self {
            target: ExportTarget { name: "traces".into(), url, headers, timeout, queue_size, is_otlp: true },
            json,
            resource: resource(cluster, context),
            batch_size: batch_size.unwrap_or(512),
            delay,
            sample_ratio: read_sample_ratio(sampler.as_deref(), context),
            follows_parent: !matches!(sampler.as_deref(), Some("always_on" | "always_off" | "traceidratio")),
            content,
        }))
    }
}

/// An empty variable counts as unset.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn lowercase_variable(name: &str) -> Option<String> {
    variable(name).map(|value| value.to_lowercase())
}

fn number<T: FromStr>(name: &str, context: &MonitorContext) -> Option<T> {
    let text = variable(name)?;
    let number = text.parse().ok();
    if number.is_none() {
        context.notice(format!("{name} cannot be `{text}`, so its default is used."));
    }
    number
}

/// The name of the variable for traces if that is set, or else of the one for all signals.
fn exporter_variable(setting: &str) -> String {
    let own = format!("OTEL_EXPORTER_OTLP_TRACES_{setting}");
    if variable(&own).is_some() { own } else { format!("OTEL_EXPORTER_OTLP_{setting}") }
}

fn pairs(name: &str, context: &MonitorContext) -> IndexMap<String, String> {
    let list = variable(name).unwrap_or_default();
    let decode = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let pairs = list.split(',').filter(|pair| !pair.trim().is_empty());
    let pairs = pairs.map(|pair| pair.split_once('=').map(|(key, value)| (decode(key), decode(value))));
    pairs.collect::<Option<_>>().unwrap_or_else(|| {
        context.notice(format!("{name} is not a list like `key=value,key=value`, so it is not used."));
        IndexMap::new()
    })
}

fn endpoint(file: Option<&TracesConfig>) -> Result<Option<Url>, String> {
    let (own, name) = (file.and_then(|file| file.endpoint.clone()), exporter_variable("ENDPOINT"));
    let is_whole = own.is_none() && name.contains("TRACES");
    let Some(text) = own.or_else(|| variable(&name)) else {
        return file.map_or(Ok(None), |_| Err(format!("set `monitoring.traces.endpoint` or {name}")));
    };
    let mut url = http_url(&text).ok_or_else(|| format!("{name} is not an http or https URL"))?;
    if !is_whole {
        let base = url.path().trim_end_matches('/').trim_end_matches(PATH).to_owned();
        url.set_path(&(base + PATH));
    }
    Ok(Some(url))
}

fn headers(file: Option<&TracesConfig>, context: &MonitorContext) -> HeaderMap {
    let name = exporter_variable("HEADERS");
    // The environment's credentials are for the environment's collector.
    let mut all =
        if file.is_some_and(|file| file.endpoint.is_some()) { IndexMap::new() } else { pairs(&name, context) };
    for (_, value) in all.iter().filter(|(header, _)| is_secret_name(header)) {
        context.secrets.register(value);
    }
    all.extend(file.iter().flat_map(|file| file.headers.clone()));
    let mut headers = HeaderMap::new();
    for (header, value) in all {
        match sensitive_header(&header, &value) {
            Some((header, value)) => _ = headers.insert(header, value),
            None => context.notice(format!("{name} holds a header that is not valid, which is left out.")),
        }
    }
    headers
}

fn resource(cluster: &str, context: &MonitorContext) -> Resource {
    let own = [
        ("service.name", "flightdeck"),
        ("service.version", env!("CARGO_PKG_VERSION")),
        ("flightdeck.cluster", cluster),
    ];
    let mut all = IndexMap::from(own.map(|(key, value)| (key.to_owned(), value.to_owned())));
    all.extend(pairs("OTEL_RESOURCE_ATTRIBUTES", context));
    all.extend(variable("OTEL_SERVICE_NAME").map(|name| ("service.name".into(), name)));
    let attributes = all.into_iter().map(|(key, value)| attribute(&key, AttributeValue::StringValue(value)));
    Resource { attributes: attributes.collect(), ..Resource::default() }
}

fn read_sample_ratio(sampler: Option<&str>, context: &MonitorContext) -> f64 {
    match sampler.map(|sampler| sampler.trim_start_matches("parentbased_")) {
        None | Some("always_on") => return 1.0,
        Some("always_off") => return 0.0,
        Some("traceidratio") => match number("OTEL_TRACES_SAMPLER_ARG", context).unwrap_or(1.0) {
            ratio if (0.0..=1.0).contains(&ratio) => return ratio,
            _ => context.notice("OTEL_TRACES_SAMPLER_ARG is not from 0 to 1, so 1 is used.".into()),
        },
        Some(other) => {
            context.notice(format!("OTEL_TRACES_SAMPLER is `{other}`, which is not supported, so the default is used."))
        }
    }
    1.0
}
