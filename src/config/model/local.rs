//! The servers that run models on a user's own machine: where they listen, and the window that one has reported.

use std::sync::Arc;

use tokio::sync::OnceCell;
use url::Url;

use super::Provider;
use crate::config::{Cluster, ProcessRole, http_url};

pub struct LocalServer {
    pub name: &'static str,
    pub provider: Provider,
    /// Holds its address, if that is not the usual one. Empty means that it is not looked for.
    pub variable: &'static str,
    port: u16,
}

pub const OLLAMA: LocalServer =
    LocalServer { name: "Ollama", provider: Provider::Ollama, variable: "OLLAMA_HOST", port: 11434 };

pub const LOCAL_SERVERS: [LocalServer; 4] = [
    OLLAMA,
    LocalServer { name: "llama.cpp", provider: Provider::OpenaiCompatible, variable: "LLAMA_SERVER_URL", port: 8080 },
    LocalServer { name: "vLLM", provider: Provider::OpenaiCompatible, variable: "VLLM_URL", port: 8000 },
    LocalServer { name: "LM Studio", provider: Provider::OpenaiCompatible, variable: "LMSTUDIO_URL", port: 1234 },
];

impl LocalServer {
    /// The `base_url` of its models. `None` if its variable is empty or is not an address.
    pub fn url(&self) -> Option<Url> {
        self.parse(&std::env::var(self.variable).unwrap_or_else(|_| "localhost".into()))
    }

    /// Takes a URL, or the `HOST`, `HOST:PORT` and `:PORT` that Ollama takes.
    fn parse(&self, address: &str) -> Option<Url> {
        let address = address.trim();
        let has_port =
            address.rsplit_once(':').is_some_and(|(_, port)| port.trim_end_matches('/').parse::<u16>().is_ok());
        let mut url = match address {
            "" => return None,
            _ if address.contains("://") => http_url(address)?,
            _ if address.starts_with(':') => http_url(&format!("http://localhost{address}"))?,
            _ => {
                let mut url = http_url(&format!("http://{address}"))?;
                if !has_port {
                    url.set_port(Some(self.port)).ok()?;
                }
                url
            }
        };
        // The same variable tells the server where to listen, so it may name every interface.
        if matches!(url.host_str(), Some("0.0.0.0" | "[::]")) {
            url.set_host(Some("localhost")).ok()?;
        }
        if self.provider == Provider::OpenaiCompatible && url.path() == "/" {
            url.set_path("/v1");
        }
        Some(url)
    }
}

/// The window that a model's server has reported, or `None` if it does not tell. Clones share it.
#[derive(Debug, Clone, Default)]
pub struct ServedWindow(pub Arc<OnceCell<Option<u64>>>);

impl ServedWindow {
    pub fn tokens(&self) -> Option<u64> {
        *self.0.get()?
    }
}

impl Cluster {
    /// A model that workers use is not asked, since the engine and each worker may reach a different server.
    pub fn asks_window(&self, model: &str) -> bool {
        self.fleet.is_none() || !self.needs_setting(ProcessRole::Worker(&[]), &["models", model])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_may_be_written_as_ollama_takes_it() {
        for (address, url) in [
            ("0.0.0.0", "http://localhost:11434/"),
            (":9000", "http://localhost:9000/"),
            ("box:80", "http://box/"),
            ("[::1]", "http://[::1]:11434/"),
            (" https://box/ollama ", "https://box/ollama"),
        ] {
            assert_eq!(OLLAMA.parse(address).unwrap().as_str(), url);
        }
        assert_eq!(OLLAMA.parse(""), None);
        assert_eq!(LOCAL_SERVERS[1].parse("box").unwrap().as_str(), "http://box:8080/v1");
    }
}
