//! Where traces go and how: the cluster file's `traces`, and the `OTEL_*` variables for what it leaves unsaid.

use std::{num::NonZeroU32, str::FromStr, time::Duration};

use indexmap::IndexMap;
use percent_encoding::percent_decode_str;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::otlp::{AttributeValue, KeyValue, Resource};
use crate::{
    config::{TracesConfig, http_url},
    secrets::{Secrets, is_secret_name},
    telemetry::exporter::ExportTarget,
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
    pub content: bool,
}

impl TraceSettings {
    /// `None` if nothing asks for traces, or a variable turns them off.
    pub fn read(file: Option<&TracesConfig>, cluster: &str, secrets: &Secrets) -> Result<Option<Self>, String> {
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
            Some(other) => return Err(format!("{protocol} is `{other}`; use http/protobuf or http/json")),
        };
        let mut headers = headers(file, secrets)?;
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
        let millis = |name: &str, default| Ok::<_, String>(number(name)?.map_or(default, Duration::from_millis));
        let count = |name, default| Ok::<_, String>(number::<NonZeroU32>(name)?.map_or(default, |n| n.get() as usize));
        let timeout = millis(&exporter_variable("TIMEOUT"), Duration::from_secs(10))?;
        let captures = lowercase_variable("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT");
        let captures = matches!(captures.as_deref(), Some("true" | "span_only" | "span_and_event"));
        let content = file.and_then(|file| file.content).unwrap_or(captures);
        Ok(Some(Self {
            target: ExportTarget {
                name: "traces".into(),
                url,
                headers,
                // Zero means no limit.
                timeout: if timeout.is_zero() { Duration::from_secs(86_400) } else { timeout },
                queue_size: count("OTEL_BSP_MAX_QUEUE_SIZE", if content { 2048 } else { 16_384 })?,
            },
            json,
            resource: resource(cluster)?,
            batch_size: count("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512)?,
            delay: millis("OTEL_BSP_SCHEDULE_DELAY", Duration::from_secs(1))?,
            sample_ratio: read_sample_ratio()?,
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

fn number<T: FromStr>(name: &str) -> Result<Option<T>, String> {
    variable(name).map(|text| text.parse().map_err(|_| format!("{name} cannot be `{text}`"))).transpose()
}

/// The name of the variable for traces if that is set, or else of the one for all signals.
fn exporter_variable(setting: &str) -> String {
    let own = format!("OTEL_EXPORTER_OTLP_TRACES_{setting}");
    if variable(&own).is_some() { own } else { format!("OTEL_EXPORTER_OTLP_{setting}") }
}

fn pairs(name: &str) -> Result<IndexMap<String, String>, String> {
    let list = variable(name).unwrap_or_default();
    let decode = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let pairs = list.split(',').filter(|pair| !pair.trim().is_empty());
    let pairs = pairs.map(|pair| pair.split_once('=').map(|(key, value)| (decode(key), decode(value))));
    pairs.collect::<Option<_>>().ok_or_else(|| format!("{name} is not a list like `key=value,key=value`"))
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

fn headers(file: Option<&TracesConfig>, secrets: &Secrets) -> Result<HeaderMap, String> {
    let name = exporter_variable("HEADERS");
    // The environment's credentials are for the environment's collector.
    let mut all = if file.is_some_and(|file| file.endpoint.is_some()) { IndexMap::new() } else { pairs(&name)? };
    for (_, value) in all.iter().filter(|(header, _)| is_secret_name(header)) {
        secrets.register(value);
    }
    all.extend(file.iter().flat_map(|file| file.headers.clone()));
    let mut headers = HeaderMap::new();
    for (header, value) in all {
        let parsed = header.parse::<HeaderName>().ok().zip(value.parse::<HeaderValue>().ok());
        let (header, value) = parsed.ok_or_else(|| format!("{name} holds a header that is not valid"))?;
        headers.insert(header, value);
    }
    Ok(headers)
}

fn resource(cluster: &str) -> Result<Resource, String> {
    let own = [
        ("service.name", "flightdeck"),
        ("service.version", env!("CARGO_PKG_VERSION")),
        ("flightdeck.cluster", cluster),
    ];
    let mut all = IndexMap::from(own.map(|(key, value)| (key.to_owned(), value.to_owned())));
    all.extend(pairs("OTEL_RESOURCE_ATTRIBUTES")?);
    all.extend(variable("OTEL_SERVICE_NAME").map(|name| ("service.name".into(), name)));
    Ok(Resource {
        attributes: all.into_iter().map(|(key, value)| KeyValue::new(&key, AttributeValue::Text(value))).collect(),
    })
}

fn read_sample_ratio() -> Result<f64, String> {
    match lowercase_variable("OTEL_TRACES_SAMPLER").as_deref().map(|sampler| sampler.trim_start_matches("parentbased_"))
    {
        None | Some("always_on") => Ok(1.0),
        Some("always_off") => Ok(0.0),
        Some("traceidratio") => Some(number("OTEL_TRACES_SAMPLER_ARG")?.unwrap_or(1.0))
            .filter(|share| (0.0..=1.0).contains(share))
            .ok_or_else(|| "OTEL_TRACES_SAMPLER_ARG is not from 0 to 1".into()),
        Some(other) => Err(format!("OTEL_TRACES_SAMPLER is `{other}`; use always_on, always_off or traceidratio")),
    }
}
