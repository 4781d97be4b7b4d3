//! Asks Ollama, llama.cpp, vLLM and LM Studio which models they serve, and with what window.

use std::time::Duration;

use futures_util::future::join_all;
use reqwest::{Client, RequestBuilder, header::HeaderMap};
use serde_json::{Value, json};
use url::Url;

use super::Models;
use crate::{
    config::{ApiFormat, LOCAL_SERVERS, LocalServer, ModelConfig, Provider},
    outbound,
};

const TIMEOUT: Duration = Duration::from_secs(3);
const LOAD_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_REPLY_BYTES: usize = 4 << 20;
const MAX_MODELS: usize = 100;
/// Ollama sets aside memory for the whole window, so a model's full one may not fit on the machine.
const MAX_OLLAMA_WINDOW: u64 = 32_768;

pub struct LocalModel {
    pub server: &'static str,
    pub provider: Provider,
    pub name: String,
    pub url: Url,
    pub window: Option<u64>,
}

enum LookupError {
    /// The server is not up, or has not got the model ready.
    NotYet,
    /// It does not tell, so it is not asked again.
    NoAnswer,
}

type Lookup<T> = Result<T, LookupError>;

/// One server's API.
struct ServerApi {
    client: Client,
    headers: HeaderMap,
    /// The `base_url` of its models.
    url: Url,
}

impl ServerApi {
    async fn new(url: Url, headers: HeaderMap) -> Lookup<Self> {
        let client = outbound::client(&url).await.map_err(|_| LookupError::NoAnswer)?;
        Ok(Self { client, headers, url })
    }

    /// `base_url` may be written as the whole address of a request.
    fn base_path(&self) -> &str {
        let path = self.url.path().trim_end_matches('/');
        path.trim_end_matches("/chat/completions").trim_end_matches("/chat").trim_end_matches("/api")
    }

    /// The address of one of the server's own endpoints, which are beside `/v1`.
    fn native(&self, path: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(&format!("{}{path}", self.base_path().trim_end_matches("/v1")));
        url
    }

    async fn get(&self, url: Url) -> Lookup<Value> {
        self.send(self.client.get(url).timeout(TIMEOUT)).await
    }

    async fn post_model(&self, path: &str, model: &str, timeout: Duration) -> Lookup<Value> {
        let body = json!({"model": model, "stream": false}).to_string();
        self.send(self.client.post(self.native(path)).body(body).timeout(timeout)).await
    }

    async fn send(&self, request: RequestBuilder) -> Lookup<Value> {
        let classify = |error: reqwest::Error| {
            if error.is_connect() && !error.is_timeout() { LookupError::NotYet } else { LookupError::NoAnswer }
        };
        let response = request.headers(self.headers.clone()).send().await.map_err(classify)?;
        // llama.cpp answers so while it loads its model.
        if response.status() == reqwest::StatusCode::SERVICE_UNAVAILABLE {
            return Err(LookupError::NotYet);
        }
        let body =
            outbound::read_body(response, MAX_REPLY_BYTES).await.map_err(classify)?.ok_or(LookupError::NoAnswer)?;
        serde_json::from_slice(&body).map_err(|_| LookupError::NoAnswer)
    }

    /// The entries of OpenAI's list of models.
    async fn list(&self) -> Lookup<Vec<Value>> {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/models", self.base_path()));
        self.get(url).await?["data"].as_array().cloned().ok_or(LookupError::NoAnswer)
    }

    async fn window(&self, provider: Provider, model: &str) -> Lookup<u64> {
        if provider == Provider::Ollama {
            // A model that has not been pulled yet has no window.
            return ollama_window(&self.post_model("/api/show", model, TIMEOUT).await?).ok_or(LookupError::NotYet);
        }
        let list = self.list().await?;
        // llama.cpp serves its one model under any name.
        let only = list.first().filter(|entry| list.len() == 1 && entry["owned_by"] == "llamacpp");
        let entry = list.iter().find(|entry| is_named(&entry["id"], model)).or(only).ok_or(LookupError::NoAnswer)?;
        match self.listed_window(entry).await {
            Err(LookupError::NoAnswer) => self.ollama_default_window(model).await,
            found => found,
        }
    }

    /// The window of an entry of [`Self::list`], on vLLM, llama.cpp or LM Studio.
    async fn listed_window(&self, entry: &Value) -> Lookup<u64> {
        if let Some(window) = tokens(&entry["max_model_len"]) {
            return Ok(window);
        }
        let id = entry["id"].as_str().unwrap_or_default();
        if entry["owned_by"] == "llamacpp" {
            // A server with several models loads the one that it is asked about, unless it is told not to.
            let mut url = self.native("/props");
            if entry.get("status").is_some() {
                url.query_pairs_mut().append_pair("model", id).append_pair("autoload", "false");
            }
            return tokens(&self.get(url).await?["default_generation_settings"]["n_ctx"]).ok_or(LookupError::NotYet);
        }
        let models = self.get(self.native("/api/v0/models")).await?;
        let mut models = models["data"].as_array().into_iter().flatten();
        let model = models.find(|model| model["id"] == id).ok_or(LookupError::NoAnswer)?;
        tokens(&model["loaded_context_length"]).ok_or(LookupError::NotYet)
    }

    /// Through `/v1`, Ollama takes no window from us, and tells its own only once the model is loaded.
    async fn ollama_default_window(&self, model: &str) -> Lookup<u64> {
        if !self.get(self.native("/api/ps")).await?["models"].is_array() {
            return Err(LookupError::NoAnswer);
        }
        // A request with no prompt only loads the model.
        _ = self.post_model("/api/generate", model, LOAD_TIMEOUT).await;
        let running = self.get(self.native("/api/ps")).await?;
        let own = running["models"].as_array().into_iter().flatten().find(|entry| is_named(&entry["name"], model));
        Ok(own.and_then(|entry| tokens(&entry["context_length"])).unwrap_or(ApiFormat::Ollama.default_context_window()))
    }

    /// The names and windows of the models that can chat and, as far as the server tells, call tools.
    async fn models(&self, provider: Provider) -> Lookup<Vec<(String, Option<u64>)>> {
        let found = if provider == Provider::Ollama {
            let tags = self.get(self.native("/api/tags")).await?;
            let describe = async |entry: &Value| {
                let name = entry["name"].as_str()?;
                let shown = self.post_model("/api/show", name, TIMEOUT).await.unwrap_or_default();
                let has_tools = shown["capabilities"].as_array().is_none_or(|all| all.iter().any(|one| one == "tools"));
                has_tools.then(|| (name.to_owned(), ollama_window(&shown)))
            };
            join_all(tags["models"].as_array().into_iter().flatten().take(MAX_MODELS).map(describe)).await
        } else {
            let describe = async |entry: &Value| {
                let name = entry["id"].as_str().filter(|name| !name.contains("embed"))?;
                Some((name.to_owned(), self.listed_window(entry).await.ok()))
            };
            join_all(self.list().await?.iter().take(MAX_MODELS).map(describe)).await
        };
        Ok(found.into_iter().flatten().collect())
    }
}

fn tokens(value: &Value) -> Option<u64> {
    value.as_u64().filter(|tokens| *tokens > 0)
}

/// Ollama lists `qwen3` as `qwen3:latest`.
fn is_named(listed: &Value, model: &str) -> bool {
    listed.as_str().is_some_and(|listed| listed == model || listed.strip_suffix(":latest") == Some(model))
}

/// The window to ask Ollama for: the `num_ctx` of the model's Modelfile, and never more than it was trained for.
fn ollama_window(shown: &Value) -> Option<u64> {
    let info = &shown["model_info"];
    let trained = tokens(&info[format!("{}.context_length", info["general.architecture"].as_str()?)])?;
    let mut parameters = shown["parameters"].as_str().unwrap_or_default().lines();
    let chosen = parameters.find_map(|line| line.trim().strip_prefix("num_ctx")?.trim().parse().ok());
    Some(trained.min(chosen.filter(|chosen| *chosen > 0).unwrap_or(MAX_OLLAMA_WINDOW)))
}

/// The models of the servers that are running at their usual addresses.
pub async fn local_models() -> Vec<LocalModel> {
    join_all(LOCAL_SERVERS.iter().map(models_of)).await.into_iter().flatten().flatten().collect()
}

async fn models_of(server: &LocalServer) -> Option<Vec<LocalModel>> {
    let (api, provider) = (ServerApi::new(server.url()?, HeaderMap::new()).await.ok()?, server.provider);
    let model = |(name, window)| LocalModel { server: server.name, provider, name, url: api.url.clone(), window };
    Some(api.models(provider).await.ok()?.into_iter().map(model).collect())
}

fn lacks_window(config: &ModelConfig) -> bool {
    matches!(config.provider, Provider::Ollama | Provider::OpenaiCompatible)
        && config.context_window.is_none()
        && !config.served_window.0.initialized()
}

impl Models {
    /// Those of the model and its fallbacks whose servers have still to be asked for their windows.
    pub fn without_window(&self, model: &str) -> Vec<String> {
        let endpoints = self.with_fallbacks(model).unwrap_or_default();
        endpoints.iter().filter(|one| lacks_window(&one.config)).map(|one| one.name.clone()).collect()
    }

    /// Asks the model's server for its window, if that is not known. A failure leaves the provider's default.
    pub async fn ask_window(&self, model: &str) {
        let Some(endpoint) = self.endpoint(model).ok().filter(|one| lacks_window(&one.config)) else { return };
        let config = &endpoint.config;
        let (Ok(url), Ok(target)) = (config.url(), endpoint.request_target()) else { return };
        let Ok(headers) = endpoint.headers(&target).await else { return };
        let Ok(api) = ServerApi::new(url, headers).await else { return };
        let answer = async move {
            match api.window(config.provider, &config.name).await {
                Ok(window) => Ok(Some(window)),
                Err(LookupError::NoAnswer) => Ok(None),
                Err(not_yet) => Err(not_yet),
            }
        };
        _ = config.served_window.0.get_or_try_init(|| answer).await;
    }
}
