//! Lists what a loaded cluster reaches beyond its own folder, without the value of any secret.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::json;
use url::Url;

use crate::{
    config::{Cluster, ExternalAgentConfig, ServerConfig, http_url},
    protocol::{Action, Hash, escape_control_line},
    secrets::{REDACTION_MARKER, Secrets, is_secret_name},
    skills::{SkillDirs, SkillLibrary},
};

/// A server's variable with one of these in its name decides which code runs, so its value is shown.
const SHOWN_VARIABLES: [&str; 9] = ["PATH", "OPT", "LD_", "_ENV", "REGISTRY", "INDEX", "PROXY", "HOST", "COMMAND"];
/// Replacing a shorter value wherever it occurs would garble the line.
const MIN_MASKED_BYTES: usize = 4;

/// A kind's name is part of each saved id, so it must not change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum AccessKind {
    Command,
    Agent,
    Host,
    Variable,
    Path,
    Sandbox,
    /// Shown, but a new one does not ask again.
    Allow,
}

impl AccessKind {
    fn heading(self) -> &'static str {
        match self {
            Self::Command => "Starts these commands, outside the sandbox",
            Self::Agent => "Starts these external agents, which have the network",
            Self::Host => "Contacts these hosts",
            Self::Variable => "Reads these environment variables",
            Self::Path => "Uses these paths, which are private or outside its folder",
            Self::Sandbox => "Loosens the sandbox or the network guards",
            Self::Allow => "Allows these calls without asking you",
        }
    }
}

struct AccessItem {
    kind: AccessKind,
    /// A hash of what is reached. It stays the same when an entry is renamed or a secret is rotated.
    id: String,
    text: String,
}

pub struct ClusterAccess(Vec<AccessItem>);

impl ClusterAccess {
    pub fn from_cluster(cluster: &Cluster, secrets: &Secrets) -> Self {
        let mut collector = AccessCollector::from_settings(cluster, secrets);
        collector.paths();
        Self(collector.items)
    }

    /// Only what follows from the file's text. Where a path leads depends on the links that the folder holds.
    pub(super) fn without_paths(cluster: &Cluster, secrets: &Secrets) -> Self {
        Self(AccessCollector::from_settings(cluster, secrets).items)
    }

    pub fn ids(&self) -> BTreeSet<String> {
        self.0.iter().map(|item| item.id.clone()).collect()
    }

    /// Keeps what is not `known`, and would ask again.
    pub fn keep_new(&mut self, known: &BTreeSet<String>) {
        self.0.retain(|item| item.kind != AccessKind::Allow && !known.contains(&item.id));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for ClusterAccess {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut by_kind: BTreeMap<AccessKind, BTreeSet<String>> = BTreeMap::new();
        for item in &self.0 {
            by_kind.entry(item.kind).or_default().insert(escape_control_line(&item.text));
        }
        if by_kind.is_empty() {
            writeln!(f, "  It reaches nothing but the files in its folder.")?;
        }
        for (kind, lines) in by_kind {
            writeln!(f, "  {}:", kind.heading())?;
            for line in lines {
                writeln!(f, "    {line}")?;
            }
        }
        if self.0.iter().any(|item| item.text.contains(REDACTION_MARKER)) {
            writeln!(
                f,
                "  {REDACTION_MARKER} hides text that the file treats as a secret. Read the file if it is not yours."
            )?;
        }
        Ok(())
    }
}

struct AccessCollector<'a> {
    cluster: &'a Cluster,
    secrets: &'a Secrets,
    /// The secret values that were put into settings, longest first, each with its `${NAME}`.
    secret_values: Vec<(String, String)>,
    /// The variables that are not listed yet, by the keys of the setting that reads them.
    unlisted: BTreeSet<(Vec<String>, String)>,
    items: Vec<AccessItem>,
}

impl<'a> AccessCollector<'a> {
    fn from_settings(cluster: &'a Cluster, secrets: &'a Secrets) -> Self {
        let mut secret_values = Vec::new();
        for (_, name) in &cluster.variables {
            let value = std::env::var(name).ok().filter(|value| !value.is_empty());
            // A `.env` may come with a clone, so only what looks like a key is masked, never a path or a command line.
            let is_key = |value: &String| value.chars().all(|c| c.is_ascii_alphanumeric() || "-_+=.".contains(c));
            let value = value.or_else(|| secrets.variable(name).filter(is_key)).unwrap_or_default().trim().to_owned();
            if value.len() >= MIN_MASKED_BYTES && (is_secret_name(name) || secrets.found_in(value.as_bytes())) {
                secret_values.push((value, format!("${{{name}}}")));
            }
        }
        secret_values.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
        let mut collector =
            Self { cluster, secrets, secret_values, unlisted: cluster.variables.clone(), items: Vec::new() };
        collector.models_and_agents();
        for (name, server) in &cluster.servers {
            collector.server(name, server);
        }
        collector.services();
        collector.sandbox();
        for (keys, name) in std::mem::take(&mut collector.unlisted) {
            let block = keys.first().map_or("", String::as_str);
            collector.variable(&name, block, &format!("`{block}`"));
        }
        for matcher in cluster.policy.iter().filter(|matcher| matcher.rule.action == Action::Allow) {
            collector.add_text(AccessKind::Allow, &matcher.rule.to_string());
        }
        collector
    }

    fn add(&mut self, kind: AccessKind, identity: &str, text: String) {
        let id = Hash::of(format!("{kind} {identity}").as_bytes()).to_string();
        self.items.push(AccessItem { kind, id, text });
    }

    fn add_text(&mut self, kind: AccessKind, text: &str) {
        self.add(kind, &self.masked(text), self.shown(text));
    }

    /// With `${NAME}` in place of each secret from the environment. What the file itself says is left whole, since
    /// a file could otherwise hide a change by calling it a secret.
    fn masked(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (value, reference) in &self.secret_values {
            text = text.replace(value, reference);
        }
        text
    }

    fn shown(&self, text: &str) -> String {
        self.secrets.redact_owned(self.masked(text))
    }

    /// A variable is agreed to for one recipient, so a key cannot be moved to another host unasked.
    fn variable(&mut self, name: &str, recipient: &str, user: &str) {
        let text = self.secrets.redact_owned(format!("{name}, for {user}"));
        self.add(AccessKind::Variable, &json!([name, recipient]).to_string(), text);
    }

    fn take_variables(&mut self, keys: &[&str]) -> Vec<String> {
        let start = (keys.iter().map(|key| key.to_string()).collect::<Vec<_>>(), String::new());
        let below = self.unlisted.range(&start..).take_while(|(own, _)| own.starts_with(&start.0));
        let found: Vec<_> = below.cloned().collect();
        for entry in &found {
            self.unlisted.remove(entry);
        }
        found.into_iter().map(|(_, name)| name).collect()
    }

    /// Lists the variables that the settings under `keys` read.
    fn variables(&mut self, keys: &[&str], recipient: &str, user: &str) {
        for name in self.take_variables(keys) {
            self.variable(&name, recipient, user);
        }
    }

    /// Lists a URL's scheme, host and port, and returns them. The rest of a URL may be a key.
    fn host(&mut self, url: &str, detail: &str, user: &str) -> String {
        let Ok(url) = Url::parse(url) else { return String::new() };
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let origin = format!("{}://{}{port}", url.scheme(), url.host_str().unwrap_or_default());
        let mut shown = origin.clone();
        for (value, reference) in self.secret_values.iter().filter(|(value, _)| !value.contains("://")) {
            shown = shown.replace(value, reference).replace(&value.to_lowercase(), reference);
        }
        self.add(AccessKind::Host, &format!("{origin} {detail}"), format!("{shown}, for {}", self.shown(user)));
        origin
    }

    fn models_and_agents(&mut self) {
        let cluster = self.cluster;
        for (name, model) in &cluster.models {
            let user = format!("model {name}");
            let origin = self.host(&model.url().map(String::from).unwrap_or_default(), "", &user);
            self.variables(&["models", name], &origin, &user);
            if let Some(key) = model.key_variable() {
                self.variable(key, &origin, &user);
            }
            if let Some(words) = &model.api_key_command {
                // Its output is sent to the model's host, so it is agreed to for that host only.
                let identity = Vec::from_iter(words.iter().map(|word| self.masked(word)));
                let shown = Vec::from_iter(words.iter().map(|word| quoted(self.shown(word))));
                let text = format!("the token of {}: {}", self.shown(&user), shown.join(" "));
                self.add(AccessKind::Command, &json!([identity, origin]).to_string(), text);
            }
        }
        for (name, agent) in &cluster.agents {
            if let Some(external) = &agent.acp {
                self.external_agent(name, external);
            }
            let Some(remote) = &agent.a2a else { continue };
            let user = format!("remote agent {name}");
            let origin = self.host(&remote.url, "", &user);
            self.variables(&["agents", name], &origin, &user);
            if remote.allow_private {
                self.add(AccessKind::Sandbox, &origin, self.shown(&format!("{user} may lead to private addresses")));
            }
        }
    }

    fn external_agent(&mut self, name: &str, config: &ExternalAgentConfig) {
        let (user, preset) = (format!("external agent {name}"), config.preset_settings());
        let ExternalAgentConfig { command, args, env, .. } = config.clone();
        let cwd = self.cluster.file.with_file_name("");
        let program = ServerConfig { command, args, env, cwd, ..ServerConfig::default() };
        let recipient = self.command(AccessKind::Agent, name, &program);
        self.variables(&["agents", name], &recipient, &user);
        for prefix in preset.inherits {
            self.variable(&format!("{prefix}*"), &recipient, &user);
        }
        for url in config.env.values().filter(|value| http_url(value).is_some()) {
            self.host(url, "", &user);
        }
        let moved = preset.folder_variable.and_then(|variable| config.env.get(variable)).cloned();
        let own = preset.folders.iter().map(|folder| format!("~/{folder}")).chain(moved);
        let written = own.chain(config.writable.iter().map(|path| path.display().to_string()));
        let read = config.readable.iter().map(|path| (path.display().to_string(), "read"));
        for (path, verb) in written.map(|path| (path, "write")).chain(read) {
            let text = self.shown(&format!("{path}, which {user} can {verb}"));
            self.add(AccessKind::Path, &format!("{verb} {} {recipient}", self.masked(&path)), text);
        }
        if config.allow_unconfined {
            self.add(AccessKind::Sandbox, &recipient, self.shown(&format!("{user} may run without a sandbox")));
        }
    }

    fn server(&mut self, name: &str, server: &ServerConfig) {
        let (keys, user) = (["mcp_servers", name], format!("server {name}"));
        if server.disabled || server.import_error.is_some() {
            self.take_variables(&keys);
            return;
        }
        let mut recipient = if server.url.is_empty() {
            self.command(AccessKind::Command, name, server)
        } else {
            self.host(&server.url, "", &user)
        };
        if let Some(oauth) = &server.oauth {
            let provider = oauth.identity_provider.as_ref().map(|provider| &provider.endpoint);
            for url in oauth.issuer.iter().chain(provider) {
                recipient += &self.host(url, "", &format!("the login of {user}"));
            }
        }
        self.variables(&keys, &recipient, &user);
        if server.trusted == Some(true) && !server.url.is_empty() {
            self.add_text(AccessKind::Allow, &format!("the tools that {user} says are read-only"));
        }
    }

    /// Returns what identifies the command.
    fn command(&mut self, kind: AccessKind, name: &str, server: &ServerConfig) -> String {
        let (mut identity, mut shown) = (vec![self.masked(&server.cwd.to_string_lossy())], Vec::new());
        for (variable, value) in &server.env {
            let is_secret = is_secret_name(variable);
            identity.push(format!("{variable}={}", if is_secret { String::new() } else { self.masked(value) }));
            let is_shown = !is_secret && SHOWN_VARIABLES.iter().any(|part| variable.to_uppercase().contains(part));
            let value = if is_shown { quoted(self.shown(value)) } else { "…".into() };
            shown.push(format!("{}={value}", quoted(variable.clone())));
        }
        identity.push(self.masked(&server.command));
        shown.push(quoted(self.shown(&server.command)));
        for (argument, password) in server.args.iter().zip(server.passwords_in_args()) {
            let mut argument = self.masked(argument);
            identity.push(argument.clone());
            if let Some(password) = password
                && let Some(at) = argument.rfind(&password).filter(|_| !self.secrets.found_in(argument.as_bytes()))
            {
                argument.replace_range(at..at + password.len(), REDACTION_MARKER);
            }
            shown.push(quoted(self.secrets.redact_owned(argument)));
        }
        let mut text = format!("{}: {}", self.shown(name), shown.join(" "));
        if server.cwd != self.cluster.file.with_file_name("") {
            text += &format!(" (in {})", self.shown(&server.cwd.to_string_lossy()));
        }
        let identity = json!([identity, server.env.len()]).to_string();
        self.add(kind, &identity, text);
        identity
    }

    /// Monitoring, the fleet and the listener.
    fn services(&mut self) {
        let cluster = self.cluster;
        if let Some(monitoring) = &cluster.monitoring {
            for (index, webhook) in monitoring.webhooks.iter().enumerate() {
                // On a chat service, the path says who gets the message.
                let origin = self.host(&webhook.url, &self.masked(&webhook.url), "a webhook");
                self.variables(&["monitoring", "webhooks", &index.to_string()], &origin, "a webhook");
                if webhook.approval_links {
                    let text = self.shown("a webhook gets links that can approve what waits in the inbox");
                    self.add(AccessKind::Sandbox, &format!("links {}", self.masked(&webhook.url)), text);
                }
            }
            if let Some(traces) = &monitoring.traces {
                let user = if traces.content == Some(true) { "traces, with prompts and results" } else { "traces" };
                let origin = self.host(traces.endpoint.as_deref().unwrap_or_default(), user, user);
                self.variables(&["monitoring", "traces"], &origin, "traces");
            }
        }
        if let Some(fleet) = &cluster.fleet {
            let user = if fleet.plain_text { "the fleet, without TLS" } else { "the fleet" };
            let origins: String = fleet.urls().map(|url| self.host(url, user, user)).collect();
            self.variables(&["fleet"], &origins, "the fleet");
        }
        let serve = &cluster.serve;
        for (caller, grant) in &serve.tokens {
            self.variable(&grant.token_env, "caller", &format!("the token of the listener's caller {caller}"));
        }
        for (variable, role) in [(&serve.operator_token_env, "operator"), (&serve.read_only_token_env, "read-only")] {
            if let Some(variable) = variable {
                self.variable(variable, role, &format!("the listener's {role} token"));
            }
        }
        for host in serve.allowed_hosts.iter().chain(&serve.public_url) {
            self.add_text(AccessKind::Sandbox, &format!("the listener also answers as {host}"));
        }
        if serve.a2a.allow_private {
            self.add_text(AccessKind::Sandbox, "the listener's callers may have it contact private addresses");
        }
    }

    fn sandbox(&mut self) {
        let Cluster { shell, skill_grants, .. } = self.cluster;
        for glob in self.cluster.private_files.exemptions() {
            self.add_text(AccessKind::Sandbox, &format!("agents may read credential files that fit {}", &glob[1..]));
        }
        if shell.network {
            self.add_text(AccessKind::Sandbox, "shell commands may use the network");
        }
        for port in &shell.ports {
            self.add_text(AccessKind::Sandbox, &format!("shell commands may use port {port}"));
        }
        if shell.allow_unconfined {
            self.add_text(AccessKind::Sandbox, "shell commands run even where they cannot be confined");
        }
        for path in &shell.readable {
            self.add_text(AccessKind::Sandbox, &format!("shell commands may read {}", path.display()));
        }
        for (name, value) in &shell.env {
            let value = if is_secret_name(name) { String::new() } else { self.masked(value) };
            let text = self.shown(&format!("shell commands get {name}"));
            self.add(AccessKind::Sandbox, &format!("env {name}={value}"), text);
        }
        for (skill, grant) in skill_grants {
            let user = format!("the scripts of skill {skill}");
            if grant.network {
                self.add_text(AccessKind::Sandbox, &format!("{user} may use the network"));
            }
            for name in &grant.env {
                self.variable(name, &user, &user);
            }
        }
    }

    fn paths(&mut self) {
        let cluster = self.cluster;
        let folder = cluster.file.with_file_name("");
        if !cluster.workspace.starts_with(&folder) {
            self.add_text(AccessKind::Path, &format!("{}, as the workspace", cluster.workspace.display()));
        }
        let real = |path: &Path| {
            let path = cluster.resolve_path(path);
            path.canonicalize().unwrap_or(path)
        };
        let is_outside = |path: &Path| !path.starts_with(&folder) || path.iter().any(|part| part == "..");
        let memory_files = cluster.agents.values().flat_map(|agent| agent.memory.iter().flatten());
        let memory: BTreeSet<PathBuf> = memory_files.map(|file| real(file)).collect();
        for file in memory.iter().filter(|file| cluster.needs_trust_for_prompt(file)) {
            self.add_text(AccessKind::Path, &format!("{}, in a prompt", file.display()));
        }
        let mut read: Vec<PathBuf> = cluster.sources.iter().filter(|file| !memory.contains(*file)).cloned().collect();
        read.extend(cluster.serve.tls.iter().flat_map(|tls| [real(&tls.certificate), real(&tls.key)]));
        if cluster.agents.values().any(|agent| !agent.skills.is_empty() || !agent.skill_dirs.is_empty()) {
            // The user's own skills are left out: the cluster file does not choose where they are.
            read.extend(SkillLibrary::scan(Arc::new(cluster.clone()), SkillDirs::default()).protected_paths());
        }
        read.retain(|path| is_outside(path));
        read.sort();
        read.dedup_by(|later, earlier| later.starts_with(earlier));
        for path in read {
            self.add_text(AccessKind::Path, &path.to_string_lossy());
        }
    }
}

/// Quotes a word only where its ends would be unclear.
fn quoted(word: String) -> String {
    let is_unclear = word.is_empty() || word.contains(|character: char| character.is_whitespace() || character == '"');
    if is_unclear { format!("{word:?}") } else { word }
}
