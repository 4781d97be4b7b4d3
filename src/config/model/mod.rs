//! An entry under `models`.

mod catalogue;
mod local;
mod provider;
mod refusals;

use std::{
    collections::BTreeMap,
    num::{NonZeroU32, NonZeroU64},
    time::Duration,
};

pub use catalogue::{CatalogueEdition, KnownModel, SamplingRefusal};
use indexmap::IndexMap;
pub use local::{LOCAL_SERVERS, LocalServer, ServedWindow};
pub use provider::{ApiFormat, Provider};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use url::Url;

use super::{EnvExpander, RetryPolicy, Seconds, YamlSource, http_url, suggest};

#[derive(Debug, Clone, derive_more::PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelConfig {
    /// Chooses the protocol, the usual address and the usual variable for the key.
    pub provider: Provider,
    /// The provider's name for the model.
    pub name: String,
    /// The model server's address. A query such as `?api-version=1` is kept. Default: the provider's address.
    pub base_url: Option<String>,
    /// The environment variable that holds the key. Default: the provider's usual variable.
    pub api_key_env: Option<String>,
    /// A program and its arguments, which print a short-lived token. Use it in place of `api_key_env`.
    pub api_key_command: Option<Vec<String>>,
    /// HTTP headers that are added to each request.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, String>")]
    pub headers: IndexMap<String, String>,
    /// The model's window, in tokens. By default it comes from the catalogue of models or from a local server.
    pub context_window: Option<NonZeroU64>,
    /// The most requests at once, over all tasks. Default: `16`.
    pub max_concurrency: Option<NonZeroU32>,
    /// The most requests in a minute. Requests are spaced evenly to stay within it.
    pub requests_per_minute: Option<NonZeroU32>,
    /// The most tokens in a minute. Requests are spaced evenly to stay within it.
    pub tokens_per_minute: Option<NonZeroU32>,
    /// How a request is retried after a temporary error. Default: 5 retries, the first after 0.5 s.
    #[serde(default = "default_retry_policy")]
    pub retry_policy: RetryPolicy,
    /// The longest silence before or within a reply. Any bytes, even a keep-alive, end the silence.
    #[serde(default = "default_stall_seconds")]
    pub stall_seconds: Seconds,
    /// Other entries of `models`, tried in order when this one fails. Their own fallbacks are not tried.
    #[serde(default)]
    pub fallbacks: Vec<String>,
    /// Whether the model accepts images. If it does not, it is told that an image was left out.
    pub images: Option<bool>,
    /// Sampling settings.
    #[serde(default)]
    pub parameters: ModelParameters,
    /// Top-level fields for each request, which replace Flightdeck's own. `null` removes a field.
    #[serde(default)]
    pub extra_body: ExtraBody,
    /// The price of a million tokens, in the cluster's currency. By default it comes from the catalogue of models.
    pub price: Option<ModelPrice>,
    /// Its entry in the catalogue.
    #[serde(skip)]
    pub known: Option<KnownModel>,
    /// The cluster does not count in dollars, so the catalogue's prices and a provider's costs are of no use.
    #[serde(skip)]
    pub has_other_currency: bool,
    /// It is not a setting, so it never makes two entries differ.
    #[serde(skip)]
    #[partial_eq(skip)]
    pub served_window: ServedWindow,
}

fn default_retry_policy() -> RetryPolicy {
    RetryPolicy { max_retries: 5, backoff_base: Seconds(Duration::from_millis(500)), backoff_multiplier: 2.0 }
}

fn default_stall_seconds() -> Seconds {
    Seconds(Duration::from_secs(300))
}

/// Sampling settings that each protocol spells its own way. They serialise as chat completions spells them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelParameters {
    /// The sampling temperature. A higher value gives more random replies.
    pub temperature: Option<f64>,
    /// The share of likeliest tokens to sample from.
    pub top_p: Option<f64>,
    /// The most tokens in one reply.
    pub max_tokens: Option<NonZeroU32>,
    /// Texts that end a reply.
    pub stop: Option<Vec<String>>,
    /// How long a reasoning model thinks.
    pub reasoning_effort: Option<Effort>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display, strum::VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

impl ModelParameters {
    /// Fills the parameters that are not set from `others`.
    pub fn or(&self, others: &Self) -> Self {
        Self {
            temperature: self.temperature.or(others.temperature),
            top_p: self.top_p.or(others.top_p),
            max_tokens: self.max_tokens.or(others.max_tokens),
            stop: self.stop.as_ref().or(others.stop.as_ref()).cloned(),
            reasoning_effort: self.reasoning_effort.or(others.reasoning_effort),
        }
    }
}

/// Fields added to each request as they are written.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Map<String, Value>")]
pub struct ExtraBody(pub Map<String, Value>);

impl TryFrom<Map<String, Value>> for ExtraBody {
    type Error = String;

    fn try_from(fields: Map<String, Value>) -> Result<Self, String> {
        const OURS: [&str; 8] = ["model", "messages", "input", "contents", "system", "instructions", "tools", "stream"];
        match OURS.iter().find(|field| fields.contains_key(**field)) {
            Some(field) => Err(format!("`extra_body` cannot set `{field}`, which Flightdeck writes itself")),
            None => Ok(Self(fields)),
        }
    }
}

/// For a million tokens, in the cluster's currency.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelPrice {
    /// The price of a million tokens sent to the model.
    pub input: f64,
    /// The price of a million tokens of replies.
    pub output: f64,
    /// The price of a million tokens read from the provider's cache. Default: the same as `input`.
    pub cached: Option<f64>,
    /// The price of a million tokens written to the provider's cache. Default: the same as `input`.
    pub cache_write: Option<f64>,
}

impl ModelConfig {
    /// The entry for `--model PROVIDER/NAME` and `--base-url`.
    pub fn from_spec(spec: &str, base_url: Option<&str>) -> Result<Self, String> {
        let (provider, name) = (spec.trim().split_once('/').filter(|(_, name)| !name.is_empty()))
            .ok_or_else(|| format!("`{spec}` is not PROVIDER/NAME, such as `deepseek/deepseek-flash`"))?;
        let known = || Provider::ALL.iter().map(|known| known.name());
        let provider = (known().find(|known| known.eq_ignore_ascii_case(provider)))
            .ok_or_else(|| format!("there is no provider `{provider}`; {}", suggest(provider, known())))?;
        let entry: Self = serde_json::from_value(json!({"provider": provider, "name": name, "base_url": base_url}))
            .map_err(|error| error.to_string())?;
        entry.url().map_err(|cause| format!("{cause}; give `--base-url`, {URL_HINT}"))?;
        Ok(entry)
    }

    /// What [`Self::from_spec`] chose, as one line of YAML.
    pub fn to_yaml(&self) -> String {
        let base_url = self.base_url.as_ref().map(|url| format!(", base_url: {}", json!(url))).unwrap_or_default();
        format!("{{ provider: {}, name: {}{base_url} }}", self.provider.name(), json!(self.name))
    }

    pub fn url(&self) -> Result<Url, String> {
        if self.provider == Provider::Ollama
            && self.base_url.is_none()
            && let Some(url) = local::OLLAMA.url()
        {
            return Ok(url);
        }
        let text = (self.base_url.as_deref().or(self.provider.base_url()))
            .ok_or_else(|| format!("the provider `{}` needs a `base_url`", self.provider.name()))?;
        http_url(text).ok_or_else(|| "`base_url` is not an http or https URL".into())
    }

    /// The provider's default variable is used only at the provider's own address, so that its key goes nowhere else.
    pub fn key_variable(&self) -> Option<&str> {
        if let Some(variable) = &self.api_key_env {
            return Some(variable);
        }
        let is_usable = self.api_key_command.is_none() && self.provider.owns(&self.url().ok()?);
        if is_usable { self.provider.key_variable() } else { None }
    }

    pub fn window(&self) -> u64 {
        let known = self.served_window.tokens().or(self.known.as_ref().map(|known| known.window));
        self.context_window.map(u64::from).or(known).unwrap_or(self.provider.api_format().default_context_window())
    }

    /// The longest reply that the model can give, if that is known.
    pub fn max_output_tokens(&self) -> Option<u32> {
        self.known.as_ref()?.max_output.map(u32::from)
    }

    /// The `max_tokens` for a protocol that requires one. Every model since Claude 4 allows 32,000.
    pub fn required_max_tokens(&self) -> u32 {
        self.max_output_tokens().unwrap_or(u32::MAX).min(32_000)
    }

    /// The price of a request with this many input tokens. Some models cost more with a long context.
    pub fn price_for(&self, input_tokens: u64) -> Option<ModelPrice> {
        if self.has_other_currency {
            return self.price;
        }
        self.price.or_else(|| self.known.as_ref()?.price_for(input_tokens))
    }

    pub fn takes_images(&self) -> bool {
        let is_known_to = self.known.as_ref().is_some_and(|known| known.images);
        self.images.unwrap_or(is_known_to || self.provider.api_format().takes_images())
    }

    pub(in crate::config) fn resolve(&mut self, name: &str, expander: &EnvExpander) {
        let report = |key, cause: &str, hint: &str| expander.source.report(&["models", name, key], cause, hint);
        if expander.expand(&["models", name, "name"], &mut self.name) && self.name.trim().is_empty() {
            report("name", "the model's `name` is empty", "write the name that the provider knows it by");
        }
        self.known = KnownModel::find(self.provider, &self.name);
        let expanded = self.base_url.as_mut().is_none_or(|url| expander.expand(&["models", name, "base_url"], url));
        if expanded && let Err(cause) = self.url() {
            report("base_url", &cause, &format!("set `base_url`, {URL_HINT}"));
        }
        if self.api_key_env.as_deref().is_some_and(|variable| !is_variable_name(variable)) {
            let hint =
                "write only the name, such as MODEL_KEY, and export the key under it; if this is a key, remove it";
            report("api_key_env", "`api_key_env` is not the name of an environment variable", hint);
        } else if let Some(key) = self.key_variable().and_then(|variable| expander.secrets.variable(variable)) {
            expander.secrets.register(&key);
        }
        expander.expand_headers(&["models", name], &mut self.headers);
        if let Some(words) = &mut self.api_key_command {
            for (index, word) in words.iter_mut().enumerate() {
                expander.expand(&["models", name, "api_key_command", &index.to_string()], word);
            }
            let program = words.first().map_or("", |program| program.trim());
            if program.is_empty() {
                let hint = "write it as [gcloud, auth, print-access-token]";
                report("api_key_command", "the command names no program", hint);
            } else if program.contains('/') && !program.starts_with('/') {
                report("api_key_command", "the program has a relative path", "give its full path, or a name on PATH");
            } else if self.api_key_env.is_some() {
                report("api_key_command", "the model has both `api_key_command` and `api_key_env`", "remove one");
            }
        }
        if self.stall_seconds.0.is_zero() {
            report("stall_seconds", "no reply can arrive in 0 seconds", "give the longest silence to wait through");
        }
        let is_amount = |price: f64| (0.0..f64::INFINITY).contains(&price);
        if let Some(ModelPrice { input, output, cached, cache_write }) = self.price
            && ![input, output].into_iter().chain(cached).chain(cache_write).all(is_amount)
        {
            report("price", "a price is negative or not a number", "give the price of a million tokens");
        }
    }
}

const URL_HINT: &str = "such as http://127.0.0.1:8080/v1";

/// Tells a variable's name from a pasted key, which has a long run of digits or lower-case letters.
fn is_variable_name(text: &str) -> bool {
    let like_a_key = |word: &str| word.len() >= 20 && word.contains(|c: char| !c.is_ascii_uppercase());
    text.starts_with(|first: char| !first.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !text.split('_').any(like_a_key)
}

pub(in crate::config) fn check_fallbacks(models: &IndexMap<String, ModelConfig>, source: &YamlSource) {
    for (name, model) in models {
        let others = || models.keys().filter(|other| *other != name);
        for missing in model.fallbacks.iter().filter(|fallback| !others().any(|other| other == *fallback)) {
            let cause = format!("there is no other model `{missing}`");
            source.report(&["models", name, "fallbacks", missing], cause, suggest(missing, others()));
        }
    }
}
