//! Where each protocol's requests go, and how they carry the key.

use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use url::Url;

use crate::{
    config::{ApiFormat, ModelConfig, Provider},
    outbound::sensitive_header,
    secrets::Secrets,
};

pub struct RequestTarget {
    pub url: Url,
    pub headers: HeaderMap,
}

impl RequestTarget {
    pub fn new(config: &ModelConfig, secrets: &Secrets) -> Result<Self, String> {
        let format = config.provider.api_format();
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        if format == ApiFormat::Anthropic && config.provider != Provider::VertexAnthropic {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        if let Some(variable) = config.key_variable() {
            let key = secrets.variable(variable).filter(|key| !key.trim().is_empty());
            let key = key.ok_or_else(|| format!("its key is not set; export {variable}"))?;
            secrets.register(&key);
            let (name, scheme) = match format {
                _ if config.provider == Provider::Azure => ("api-key", ""),
                _ if matches!(config.provider, Provider::Bedrock | Provider::VertexAnthropic) => {
                    ("authorization", "Bearer ")
                }
                ApiFormat::Anthropic => ("x-api-key", ""),
                ApiFormat::Gemini => ("x-goog-api-key", ""),
                ApiFormat::ChatCompletions | ApiFormat::Responses | ApiFormat::Ollama => ("authorization", "Bearer "),
            };
            let header = sensitive_header(name, &format!("{scheme}{}", key.trim()));
            let (name, value) = header.ok_or_else(|| format!("{variable} holds more than a key"))?;
            headers.insert(name, value);
        }
        for (name, value) in &config.headers {
            let (name, value) =
                sensitive_header(name, value).ok_or_else(|| format!("the header {name} is not valid"))?;
            headers.insert(name, value);
        }
        Ok(Self { url: request_url(config.provider, config.url()?, &config.name), headers })
    }

    /// Every provider takes a short-lived token as a bearer token, wherever it takes a key.
    pub fn headers_with_token(&self, token: &str) -> Result<HeaderMap, String> {
        let (name, value) =
            sensitive_header("authorization", &format!("Bearer {token}")).ok_or("its token is not valid")?;
        let mut headers = self.headers.clone();
        headers.insert(name, value);
        Ok(headers)
    }
}

/// People write `base_url` as their SDK's manual does: with the version or without it, or as the whole address.
fn request_url(provider: Provider, mut url: Url, model: &str) -> Url {
    let format = provider.api_format();
    let base = url.path().trim_end_matches('/');
    let versioned = |version| if base.is_empty() { version } else { base };
    let path = match format {
        _ if provider == Provider::Azure && matches!(base, "" | "/openai") => "/openai/v1/responses".into(),
        _ if provider == Provider::Bedrock && base.is_empty() => "/anthropic/v1/messages".into(),
        _ if provider == Provider::Vertex => {
            format!("{}/publishers/google/models/{model}:streamGenerateContent", versioned("/v1"))
        }
        _ if provider == Provider::VertexAnthropic => {
            format!("{}/publishers/anthropic/models/{model}:streamRawPredict", versioned("/v1"))
        }
        ApiFormat::ChatCompletions => format!("{}/chat/completions", base.trim_end_matches("/chat/completions")),
        ApiFormat::Anthropic => format!("{}/v1/messages", base.trim_end_matches("/messages").trim_end_matches("/v1")),
        ApiFormat::Responses => format!("{}/responses", versioned("/v1").trim_end_matches("/responses")),
        ApiFormat::Gemini => {
            format!("{}/models/{}:streamGenerateContent", versioned("/v1beta"), model.trim_start_matches("models/"))
        }
        ApiFormat::Ollama => {
            format!("{}/api/chat", base.trim_end_matches("/chat").trim_end_matches("/api").trim_end_matches("/v1"))
        }
    };
    url.set_path(&path);
    if format == ApiFormat::Gemini {
        url.query_pairs_mut().append_pair("alt", "sse");
    }
    url
}
