//! The `fleet` block: which agents run on workers, how NATS is reached, and what each process needs of the file.

use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::*;
use crate::protocol::DriverKind;

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FleetConfig {
    /// A NATS server with JetStream, as `nats://HOST:PORT` or `tls://HOST:PORT`. Put commas between several.
    pub url: String,
    /// The agents that run on workers. Remote and external agents cannot.
    pub agents: Vec<String>,
    /// A token to log in to NATS with.
    pub token: Option<String>,
    /// A user name to log in to NATS with.
    pub user: Option<String>,
    /// The password of `user`.
    pub password: Option<String>,
    /// A `.creds` file, with a user's JWT and key.
    pub credentials_file: Option<PathBuf>,
    /// PEM certificates to trust in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// A PEM client certificate, with its key in `key_file`.
    pub cert_file: Option<PathBuf>,
    /// The PEM key of `cert_file`.
    pub key_file: Option<PathBuf>,
    /// Allows a connection without TLS to a server that is not on loopback.
    #[serde(default)]
    pub plain_text: bool,
    /// Keeps apart the clusters of one NATS account. Unlike a folder's name, it is the same on every machine.
    #[serde(skip)]
    pub name: String,
    /// The fingerprint of each of `agents`, taken before variables are expanded.
    #[serde(skip)]
    pub definitions: IndexMap<String, Fingerprint>,
}

/// Which process reads the file. A variable that only another one needs may be unset.
#[derive(Clone, Copy)]
pub enum ProcessRole<'a> {
    Engine,
    /// A worker for these agents, or for all of the fleet's agents if the list is empty.
    Worker(&'a [String]),
}

impl FleetConfig {
    pub fn urls(&self) -> impl Iterator<Item = &str> {
        self.url.split(',').map(str::trim)
    }

    pub fn needs_tls(&self) -> bool {
        let is_local = |text| url::Url::parse(text).is_ok_and(|url| url.host_str().is_some_and(is_loopback));
        self.ca_file.is_some() || self.cert_file.is_some() || !(self.plain_text || self.urls().all(is_local))
    }

    /// Whether an open connection would be made the same way.
    pub fn has_same_connection(&self, other: &Self) -> bool {
        *self == Self { agents: self.agents.clone(), definitions: self.definitions.clone(), ..other.clone() }
    }

    pub(super) fn resolve(&mut self, name: Option<&str>, expander: &EnvExpander) {
        let report = |key, cause: &str, hint: &str| expander.source.report(&["fleet", key], cause, hint);
        self.name = name.unwrap_or("flightdeck").into();
        if expander.expand(&["fleet", "url"], &mut self.url) {
            let parsed: Vec<_> = self.urls().map(|text| url::Url::parse(text).ok()).collect();
            let is_nats = |url: &url::Url| ["nats", "tls"].contains(&url.scheme()) && url.has_host();
            if !parsed.iter().all(|url| url.as_ref().is_some_and(is_nats)) {
                report("url", "this is not a NATS address", "write it like nats://127.0.0.1:4222, or with tls://");
            } else if parsed.iter().flatten().any(|url| !url.username().is_empty() || url.password().is_some()) {
                report("url", "the address holds a login", "move it to `token`, or to `user` and `password`");
            }
        }
        for (key, setting) in [("token", &mut self.token), ("user", &mut self.user), ("password", &mut self.password)] {
            if let Some(setting) = setting {
                expander.expand(&["fleet", key], setting);
            }
        }
        for (key, file, private) in [
            ("credentials_file", &mut self.credentials_file, true),
            ("ca_file", &mut self.ca_file, false),
            ("cert_file", &mut self.cert_file, false),
            ("key_file", &mut self.key_file, true),
        ] {
            let Some(path) = file else { continue };
            let Some(expanded) = expander.expand_path(&["fleet", key], path) else { continue };
            *path = expanded;
            match read_text(path) {
                Ok(text) if private => {
                    for line in text.lines().filter(|line| !line.contains(' ')) {
                        expander.secrets.register(line);
                    }
                }
                Ok(_) => {}
                Err(error) => report(key, &format!("cannot read {}: {error}", path.display()), PATH_HINT),
            }
        }
        if self.user.is_some() != self.password.is_some() {
            report("user", "`user` and `password` go together", "give both, or neither");
        }
        if self.cert_file.is_some() != self.key_file.is_some() {
            report("cert_file", "`cert_file` and `key_file` go together", "give both, or neither");
        }
        let logins = [self.token.is_some(), self.user.is_some(), self.credentials_file.is_some()];
        if logins.iter().filter(|is_set| **is_set).count() > 1 {
            report("", "there is more than one way to log in", "keep one of `token`, `user` and `credentials_file`");
        }
        if self.plain_text && (self.needs_tls() || self.urls().any(|url| url.starts_with("tls:"))) {
            report("plain_text", "`plain_text` does nothing where TLS is set up", "remove it");
        }
    }
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    address.map_or(host.eq_ignore_ascii_case("localhost"), |address| address.is_loopback())
}

impl Cluster {
    pub fn runs_on_workers(&self, agent: &str) -> bool {
        self.fleet.as_ref().is_some_and(|fleet| fleet.definitions.contains_key(agent))
    }

    /// The agents whose models and servers this process uses.
    pub fn agents_of<'a>(&'a self, role: ProcessRole<'a>) -> impl Iterator<Item = &'a Agent> {
        self.agents.values().map(|agent| &**agent).filter(move |agent| match role {
            ProcessRole::Engine => !self.runs_on_workers(&agent.name),
            ProcessRole::Worker([]) => self.runs_on_workers(&agent.name),
            ProcessRole::Worker(names) => names.iter().any(|name| *name == *agent.name),
        })
    }

    /// The agent's model, then its fallbacks.
    pub fn models_of<'a>(&'a self, agent: &'a Agent) -> impl Iterator<Item = &'a String> {
        let own = if agent.driver() == DriverKind::Model { self.models.get_key_value(&agent.model) } else { None };
        own.into_iter().flat_map(|(name, model)| std::iter::once(name).chain(&model.fallbacks))
    }

    /// Whether this process has use for the setting that `keys` lead to.
    pub fn needs_setting(&self, role: ProcessRole, keys: &[&str]) -> bool {
        let uses = |agent: &Agent| match keys {
            ["models", name, ..] => self.models_of(agent).any(|own| own == name),
            ["mcp_servers", name, ..] => agent.mcp_servers.iter().any(|own| own == name),
            ["agents", name, "memory"] => *agent.name == **name,
            ["shell" | "workspace", ..] => {
                agent.mcp_servers.iter().any(|own| own == WORKSPACE) || !agent.skills.is_empty()
            }
            _ => false,
        };
        let is_needed_anyway = match role {
            // The engine reads every skill and plans its scripts.
            ProcessRole::Engine if keys == ["workspace"] && self.agents.values().any(|it| !it.skills.is_empty()) => {
                true
            }
            ProcessRole::Engine => !self.agents_of(ProcessRole::Worker(&[])).any(uses),
            ProcessRole::Worker(_) => matches!(keys, ["fleet" | "mcp_config", ..]),
        };
        is_needed_anyway || self.agents_of(role).any(uses)
    }

    /// `raw` has the settings that a worker must share with its engine, before their variables are expanded.
    pub(super) fn resolve_fleet_agents(&mut self, raw: &Self, source: &YamlSource) {
        let Some(mut fleet) = self.fleet.take() else { return };
        if fleet.agents.is_empty() {
            source.report(&["fleet", "agents"], "no agent would run on a worker", "name some, or remove `fleet`");
        }
        for name in &fleet.agents {
            let keys = ["fleet", "agents", name];
            if !self.require_agent(source, &keys, name) {
                continue;
            }
            let agent = &self.agents[name];
            if agent.a2a.is_some() {
                let cause = format!("`{name}` is a remote agent, which runs elsewhere already");
                source.report(&keys, cause, "remove it here");
            } else if agent.acp.is_some() {
                let cause = format!("`{name}` is an external agent, which runs on the engine's machine");
                source.report(&keys, cause, "remove it here");
            } else {
                fleet.definitions.insert(name.clone(), Fingerprint::from_agent(agent, self.models_of(agent), raw));
            }
        }
        let files = [&fleet.credentials_file, &fleet.ca_file, &fleet.cert_file, &fleet.key_file];
        self.sources.extend(files.into_iter().flatten().filter_map(|file| file.canonicalize().ok()));
        self.fleet = Some(fleet);
    }

    /// Reports the missing variables and files that this process needs. A server that lacks one cannot start here.
    pub(super) fn check_missing(&mut self, role: ProcessRole, expander: &EnvExpander) {
        for (keys, error) in expander.missing.iter().flat_map(|missing| missing.take()) {
            let keys: Vec<&str> = keys.iter().map(String::as_str).collect();
            if self.needs_setting(role, &keys) {
                expander.source.report(&keys, error.cause, error.hint);
            } else if let ["mcp_servers", name, ..] = keys[..]
                && let Some(server) = self.servers.get_mut(name)
            {
                server.import_error = Some(error.cause);
            }
        }
    }
}
