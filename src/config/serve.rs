//! The `serve` block: who may reach the cluster over HTTP, and what each is granted.

use std::{collections::BTreeMap, num::NonZeroU32, path::PathBuf, time::Duration};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{check::NAME_HINT, *};

/// Holds the token of the caller [`DEFAULT_CALLER`].
pub const TOKEN_VARIABLE: &str = "FLIGHTDECK_TOKEN";
pub const OPERATOR_TOKEN_VARIABLE: &str = "FLIGHTDECK_OPERATOR_TOKEN";
/// Whoever sends the token that has no entry in the file, or sends none under `--no-auth`.
pub const DEFAULT_CALLER: &str = "caller";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ServeConfig {
    /// The address at which callers reach the listener, as behind a proxy. Default: the listener's own address.
    pub public_url: Option<String>,
    /// Further names that a request's `Host` may have.
    pub allowed_hosts: Vec<String>,
    /// The agents that callers can give tasks to. Default: the entry agent.
    agents: Option<Vec<String>>,
    /// The tokens of callers and what each may use, by the caller's name.
    #[schemars(with = "BTreeMap<String, TokenGrant>")]
    pub tokens: IndexMap<String, TokenGrant>,
    /// The variable that holds the operator's token. Default: `FLIGHTDECK_OPERATOR_TOKEN`.
    pub operator_token_env: Option<String>,
    /// The variable that holds a token for consoles that can only look.
    pub read_only_token_env: Option<String>,
    /// A certificate chain and its key.
    pub tls: Option<TlsConfig>,
    /// Limits on callers.
    pub limits: ServeLimits,
    /// How A2A callers are answered.
    pub a2a: A2aSettings,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenGrant {
    /// The variable that holds the token. It needs to be set only where the cluster is served.
    pub token_env: String,
    /// The agents that this caller may give tasks to. Default: all of `serve.agents`.
    pub agents: Option<Vec<String>>,
    /// The servers whose tools the gateway offers this caller. By default it is offered none.
    #[serde(default)]
    pub mcp_servers: Vec<String>,
    /// Globs that narrow those servers' tools, as an agent's `tools` does.
    pub tools: Option<Globs>,
    /// Whether this caller may read `/metrics`.
    #[serde(default)]
    pub metrics: bool,
}

/// How `serve` answers A2A callers.
#[derive(Debug, Clone, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct A2aSettings {
    /// Whether webhooks and file URLs may be at private addresses.
    pub allow_private: bool,
    /// If a caller sends the same message again, it gets the first task and no new one starts.
    #[default(true)]
    pub deduplicate: bool,
    /// Whether A2A 0.3 is served as well as 1.0. Without it, a card has only the fields of 1.0.
    #[default(true)]
    pub legacy: bool,
    /// If a blocking send is answered without any call, the caller gets a message in place of a task.
    pub direct_replies: bool,
    /// Tells the agent's model who sent each message, and its id.
    pub show_sender: bool,
}

/// What the engine inside a console does when the terminal goes away.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnTerminalLost {
    #[default]
    Stop,
    Background,
}

/// PEM files.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TlsConfig {
    /// The chain's PEM file.
    pub certificate: PathBuf,
    /// The private key's PEM file.
    pub key: PathBuf,
}

#[derive(Debug, Clone, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ServeLimits {
    /// The largest request body. A larger request gets HTTP 413.
    #[default(const { NonZeroU32::new(16 << 20).unwrap() })]
    pub max_body_bytes: NonZeroU32,
    /// The most requests in a second for each token. More get HTTP 429. All unknown callers share one such rate.
    #[default(const { NonZeroU32::new(5000).unwrap() })]
    pub requests_per_second: NonZeroU32,
    /// The most unfinished runs for each caller. More are refused.
    #[default(const { NonZeroU32::new(1000).unwrap() })]
    pub max_queue: NonZeroU32,
    /// The most open connections. Further ones are closed.
    #[default(const { NonZeroU32::new(4096).unwrap() })]
    pub max_connections: NonZeroU32,
    /// How long work in flight gets to finish when `serve` stops.
    #[default(Seconds(Duration::from_secs(6)))]
    pub drain_seconds: Seconds,
    /// How long a gateway session with no call keeps its own servers and background commands.
    #[default(Seconds(Duration::from_secs(1800)))]
    pub session_idle_seconds: Seconds,
}

impl ServeConfig {
    pub fn operator_variable(&self) -> &str {
        self.operator_token_env.as_deref().unwrap_or(OPERATOR_TOKEN_VARIABLE)
    }

    /// Whether the caller is known, and its token is not limited to other agents.
    pub(super) fn grants(&self, caller: &str, agent: &str) -> bool {
        match self.tokens.get(caller) {
            Some(grant) => grant.agents.as_ref().is_none_or(|agents| agents.iter().any(|own| own == agent)),
            None => caller == DEFAULT_CALLER,
        }
    }

    /// A token's variable need only be set where the cluster is served, but its value is a secret everywhere.
    pub(super) fn resolve(&mut self, expander: &EnvExpander) {
        let named = self.tokens.values().map(|grant| grant.token_env.as_str());
        let variables =
            named.chain([TOKEN_VARIABLE, self.operator_variable()]).chain(self.read_only_token_env.as_deref());
        for token in variables.filter_map(|name| expander.secrets.variable(name)) {
            expander.secrets.register(&token);
        }

        let keys = ["serve", "public_url"];
        if let Some(text) = &mut self.public_url
            && expander.expand(&keys, text)
        {
            let is_plain = |url: &url::Url| {
                (url.username(), url.password(), url.query(), url.fragment()) == ("", None, None, None)
            };
            match http_url(text).filter(is_plain) {
                Some(url) => *text = url.as_str().trim_end_matches('/').into(),
                None => expander.source.report(
                    &keys,
                    "this is not an HTTP address without a login or a query",
                    "write it like `https://agents.example.com`",
                ),
            }
        }
    }
}

impl Cluster {
    /// The agents that callers can give tasks to: those that `serve.agents` lists, or else the entry agent.
    pub fn exposed_agents(&self) -> &[String] {
        self.serve.agents.as_deref().unwrap_or(std::slice::from_ref(&self.entry))
    }

    pub fn may_reach(&self, caller: &str, agent: &str) -> bool {
        self.serve.grants(caller, agent) && self.exposed_agents().iter().any(|exposed| exposed == agent)
    }

    /// The agent that makes a gateway caller's calls. The default caller has every server that the cluster uses.
    pub fn caller_agent(&self, name: &str) -> Result<Agent, String> {
        match self.serve.tokens.get(name) {
            Some(grant) => {
                let tools = grant.tools.clone().unwrap_or_else(Globs::any);
                Ok(Agent { tools, ..Agent::for_direct_calls(name, grant.mcp_servers.clone()) })
            }
            None if name == DEFAULT_CALLER => {
                let bundled = self.agents.values().flat_map(|agent| &agent.mcp_servers).find(|own| *own == WORKSPACE);
                Ok(Agent::for_direct_calls(name, self.servers.keys().chain(bundled).cloned().collect()))
            }
            None => Err(format!("`{name}` is no longer under `serve.tokens`")),
        }
    }

    /// The key is often beside the cluster file, where an agent can read it. The listener reports an unreadable key.
    pub(super) fn register_tls_key(&self, secrets: &crate::secrets::Secrets) {
        let pem =
            self.serve.tls.as_ref().and_then(|tls| read_text(&self.resolve_path(&tls.key)).ok()).unwrap_or_default();
        for line in pem.lines().filter(|line| !line.starts_with('-')) {
            secrets.register(line);
        }
    }

    pub(super) fn check_serve(&self, source: &YamlSource) {
        for agent in self.serve.agents.iter().flatten() {
            self.require_agent(source, &["serve", "agents", agent], agent);
        }
        for (name, grant) in &self.serve.tokens {
            let keys = |key, item| ["serve", "tokens", name, key, item];
            if !is_valid_name(name) {
                source.report(&keys("", ""), format!("`{name}` cannot be a caller's name"), NAME_HINT);
            } else if self.agents.contains_key(name) || name == crate::protocol::OPERATOR {
                let cause = format!("`{name}` is the name of an agent, so policy could not tell the two apart");
                source.report(&keys("", ""), cause, "give the token another name");
            }
            for agent in grant.agents.iter().flatten().filter(|agent| !self.exposed_agents().contains(agent)) {
                source.report(&keys("agents", agent), format!("`{agent}` is not exposed"), "add it to `serve.agents`");
            }
            for server in &grant.mcp_servers {
                self.require_server(source, &keys("mcp_servers", server), server);
            }
            if grant.tools.is_some() && grant.mcp_servers.is_empty() {
                let cause = "`tools` narrows the token's servers, and it has none";
                source.report(&keys("tools", ""), cause, "list them under `mcp_servers`");
            }
        }
    }
}
