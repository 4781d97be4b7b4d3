//! An entry under `mcp_servers`.

mod dialects;
mod import;
mod oauth;
mod restrictions;

use std::{
    collections::BTreeMap,
    num::NonZeroU16,
    path::{Path, PathBuf},
};

pub use oauth::{IdentityProvider, OAuthConfig};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{EnvExpander, NonZeroSeconds, SettingError, expand_home};
use crate::secrets::{Secrets, is_secret_name, passwords_in};

/// The name of the bundled server.
pub const WORKSPACE: &str = "workspace";

/// Servers that hold one browser, whose tabs and cookies two tasks must not share.
const BROWSERS: [&str; 4] = ["@playwright/mcp", "playwright-mcp", "server-puppeteer", "chrome-devtools-mcp"];

/// It has a `command` or a `url`, or adds to the imported entry of its name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ServerConfig {
    /// A program that serves MCP on stdio. It is started without a shell.
    pub command: String,
    /// The command's arguments.
    pub args: Vec<String>,
    /// Environment variables for the command.
    pub env: BTreeMap<String, String>,
    /// The folder that the command runs in. Default: the cluster file's folder.
    #[serde(serialize_with = "super::fingerprint::lossy_path")]
    pub cwd: PathBuf,
    /// The address of a remote server, in place of a `command`. It can be `http`, `https`, `ws` or `wss`.
    pub url: String,
    /// HTTP headers that are sent to the `url`.
    pub headers: BTreeMap<String, String>,
    /// The transport. By default a `url` is tried as `http` and then as `sse`. With `sse`, the order is reversed.
    #[serde(rename = "type")]
    pub transport: Option<TransportKind>,
    /// The newest revision of MCP to speak. By default it is the newest that works with the server.
    pub protocol_version: Option<McpRevision>,
    /// How to log in, if the server does not register clients by itself.
    pub oauth: Option<OAuthConfig>,
    /// If true, the server never starts, and a task that needs it fails and says why.
    pub disabled: bool,
    /// Whether to believe the server when it says that a tool is read-only. Default: true only for a `command`.
    pub trusted: Option<bool>,
    /// Offers only the tools that are believed to be read-only.
    pub read_only: bool,
    /// The only tools that any agent is offered, by the server's own names. Default: all tools.
    pub include_tools: Option<Vec<String>>,
    /// Tools that no agent is offered, by the server's own names.
    pub exclude_tools: Vec<String>,
    /// Gives each task its own process or session. Default: true for Playwright, Puppeteer and Chrome DevTools.
    pub per_task: Option<bool>,
    /// The most shared processes or sessions. Another starts only when all are busy. Default: `1`.
    pub pool_size: Option<NonZeroU16>,
    /// The most calls at once. Further calls wait in order, and their timeout does not run meanwhile.
    pub max_concurrency: Option<NonZeroU16>,
    /// The most calls in a minute. Further calls wait in order, and their timeout does not run meanwhile.
    pub calls_per_minute: Option<NonZeroU16>,
    /// How long a call may go without a reply or progress. Default: `30`.
    pub timeout_seconds: Option<NonZeroSeconds>,
    /// Another `timeout_seconds` for single tools, such as `{ build: 600 }`.
    pub tool_timeouts: BTreeMap<String, NonZeroSeconds>,
    /// How often an idle connection is checked. After two missed checks it is replaced. Default: `30`.
    pub health_seconds: Option<NonZeroSeconds>,
    /// How long a read-only result is reused for the same agent and arguments. By default nothing is reused.
    pub cache_seconds: Option<NonZeroSeconds>,
    /// Why the server cannot start: its imported entry has an error or is disabled, or a variable is missing here.
    #[serde(skip)]
    pub import_error: Option<String>,
    #[serde(skip)]
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(extend("enum" = ["stdio", "http", "sse", "websocket", "streamable-http", "streamable_http", "streamableHttp", "streamablehttp", "ws"]))]
pub enum TransportKind {
    Stdio,
    #[serde(alias = "streamable-http", alias = "streamable_http", alias = "streamableHttp", alias = "streamablehttp")]
    Http,
    Sse,
    #[serde(alias = "ws")]
    Websocket,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum McpRevision {
    /// The last revision in which a server has a session with each client.
    #[serde(rename = "2025-11-25")]
    WithSessions,
    /// Each request stands alone.
    #[serde(rename = "2026-07-28")]
    Stateless,
}

impl ServerConfig {
    pub fn is_trusted(&self) -> bool {
        self.trusted.unwrap_or(self.url.is_empty())
    }

    pub fn is_per_task(&self) -> bool {
        let names_a_browser = |word: &String| BROWSERS.iter().any(|browser| word.contains(browser));
        self.per_task.unwrap_or_else(|| self.args.iter().chain([&self.command]).any(names_a_browser))
    }

    /// For each of `args`, the credential in it.
    pub fn passwords_in_args(&self) -> impl Iterator<Item = Option<String>> {
        let flags = std::iter::once("").chain(self.args.iter().map(|argument| flag_name(argument)));
        flags.zip(&self.args).map(|(flag, it)| password_in(if it.starts_with('-') { "" } else { flag }, it))
    }

    fn has_connection(&self) -> bool {
        !self.command.is_empty() || !self.url.is_empty()
    }

    /// Expands and checks an entry of the cluster file. One with no `command` or `url` adds to the `imported` entry.
    fn resolve(&mut self, name: &str, imported: Option<Self>, expander: &EnvExpander) {
        let (has_connection, has_cwd) = (self.has_connection(), self.cwd != Path::new(""));
        if has_connection && imported.is_some() {
            self.warnings.push("an entry of this name in `mcp_config` is not used".into());
        }
        let mut can_check = true;
        self.expand(expander.folder, expander.secrets, |keys, setting| {
            can_check &= expander.expand(&[&["mcp_servers", name], keys].concat(), setting);
        });
        if !has_connection && let Some(imported) = imported {
            self.merge_imported(imported, has_cwd);
            can_check = self.import_error.is_none();
        }
        if can_check && let Err((key, error)) = self.check() {
            expander.source.report(&["mcp_servers", name, key], error.cause, error.hint);
        }
    }

    fn merge_imported(&mut self, found: Self, has_cwd: bool) {
        self.command = found.command;
        self.url = found.url;
        self.import_error = found.import_error;
        self.args.splice(..0, found.args);
        self.env = found.env.into_iter().chain(std::mem::take(&mut self.env)).collect();
        self.headers = found.headers.into_iter().chain(std::mem::take(&mut self.headers)).collect();
        self.transport = self.transport.or(found.transport);
        match (&mut self.oauth, found.oauth) {
            (Some(own), Some(found)) if own.scopes.is_empty() => own.scopes = found.scopes,
            (None, found) => self.oauth = found,
            _ => {}
        }
        self.timeout_seconds = self.timeout_seconds.or(found.timeout_seconds);
        self.include_tools = self.include_tools.take().or(found.include_tools);
        self.exclude_tools.extend(found.exclude_tools);
        self.warnings.extend(found.warnings);
        self.disabled |= found.disabled;
        self.trusted = self.trusted.or(found.trusted);
        if !has_cwd {
            self.cwd = found.cwd;
        }
    }

    /// Passes each connection setting through `expand`, registers its password, and warns of one written in the file.
    fn expand(&mut self, folder: &Path, secrets: &Secrets, mut expand: impl FnMut(&[&str], &mut String)) {
        let mut inline = Vec::new();
        let mut expand_one = |keys: &[&str], named: &str, setting: &mut String| {
            let written = setting.clone();
            expand(keys, setting);
            let in_connection_string =
                || Some(passwords_in(setting).into_iter().find(|it| !it.contains("${"))?.to_owned());
            if let Some(password) = password_in(named, setting).or_else(in_connection_string) {
                // A URL may follow a flag, as in `--database=URL`.
                let url = setting.split_once('=').map(|(_, url)| url).filter(|url| url.contains("://"));
                let url = url.unwrap_or(setting);
                secrets.register_credentials_in(url);
                if !url::Url::parse(url).is_ok_and(|url| url.password() == Some(&password)) {
                    secrets.register(&password);
                }
                secrets.register_credentials_in(&password);
                // The token of `Bearer TOKEN` can turn up alone.
                if keys[0] != "oauth"
                    && let Some((_, token)) = password.split_once(' ')
                {
                    secrets.register(token);
                }
                if written == *setting && !written.contains("${") {
                    inline.push(keys.join("."));
                }
            }
            secrets.register_credentials_in(setting);
        };
        let mut cwd = self.cwd.to_string_lossy().into_owned();
        for (key, setting) in [("command", &mut self.command), ("url", &mut self.url), ("cwd", &mut cwd)] {
            expand_one(&[key], "", setting);
        }
        let (mut flag, mut follows_short_p) = (String::new(), false);
        for (index, argument) in self.args.iter_mut().enumerate() {
            expand_one(&["args", &index.to_string()], if argument.starts_with('-') { "" } else { &flag }, argument);
            flag = flag_name(argument).to_owned();
            if follows_short_p && looks_generated(argument) {
                secrets.register(argument);
            }
            follows_short_p = argument == "-p";
        }
        for (key, settings) in [("env", &mut self.env), ("headers", &mut self.headers)] {
            for (name, setting) in settings {
                expand_one(&[key, name], name, setting);
            }
        }
        if let Some(oauth) = &mut self.oauth {
            oauth.expand(|keys, setting| expand_one(keys, keys[keys.len() - 1], setting));
        }
        let warn = |key| format!("a password is written in `{key}`; move it to the environment and write `${{NAME}}`");
        self.warnings.extend(inline.iter().map(warn));
        self.cwd = folder.join(expand_home(&cwd));
        self.command = expand_home(self.command.trim()).to_string_lossy().into_owned();
        self.url = self.url.trim().into();
    }

    /// Returns the first key that is wrong, with its error.
    fn check(&self) -> Result<(), (&'static str, SettingError)> {
        let refuse = |key, cause: &str, hint: &str| Err((key, SettingError::new(cause, hint)));
        let remote = !self.url.is_empty();
        let scheme = url::Url::parse(&self.url).map(|url| url.scheme().to_owned()).unwrap_or_default();
        let fits = match self.transport {
            None => true,
            Some(TransportKind::Stdio) => !remote,
            Some(TransportKind::Http | TransportKind::Sse) => scheme.starts_with("http"),
            Some(TransportKind::Websocket) => remote,
        };
        let oauth = self.oauth.clone().unwrap_or_default();
        let sendable = |(name, value): (&String, &String)| {
            reqwest::header::HeaderName::try_from(name).is_ok() && !value.trim().contains(char::is_control)
        };
        if !self.has_connection() {
            let hint = "add one, or name an entry of an `mcp_config` file";
            refuse("", "the server has neither `command` nor `url`", hint)
        } else if remote && !self.command.is_empty() {
            refuse("url", "the server has both `command` and `url`", "keep one of them")
        } else if remote && !["http", "https", "ws", "wss"].contains(&scheme.as_str()) {
            refuse("url", "`url` is not a web address", "start it with http://, https://, ws:// or wss://")
        } else if !fits {
            let hint = "remove `type`; it is found by itself";
            refuse("type", "`type` does not fit the server's `command` or `url`", hint)
        } else if remote && !(self.args.is_empty() && self.env.is_empty()) {
            refuse("url", "`args` and `env` do nothing for a `url`", "send credentials in `headers`")
        } else if !remote && (!self.headers.is_empty() || self.oauth.is_some()) {
            refuse("command", "`headers` and `oauth` do nothing for a `command`", "pass credentials in `env`")
        } else if !self.headers.iter().all(sendable) {
            refuse("headers", "a header cannot be sent", "its name takes no spaces, and its value no line ends")
        } else if self.is_per_task() && self.pool_size.is_some() {
            let hint = "remove it, or set `per_task: false`";
            refuse("pool_size", "a server that each task has to itself has no pool", hint)
        } else if self.read_only && !self.is_trusted() {
            refuse("read_only", "`read_only` would leave no tool: the hints are not believed", "add `trusted: true`")
        } else if oauth.client_id.is_none() && (oauth.client_secret.is_some() || !oauth.is_interactive()) {
            refuse("oauth", "`client_id` is missing", "add it to `oauth`")
        } else if oauth.client_credentials && oauth.client_secret.is_some() == oauth.private_key.is_some() {
            refuse("oauth", "`client_credentials` needs one credential", "give `client_secret` or `private_key`")
        } else if oauth.client_credentials && oauth.identity_provider.is_some() {
            refuse("oauth", "`client_credentials` and `identity_provider` are two ways to log in", "keep one of them")
        } else if oauth.private_key.is_some() && !oauth.client_credentials {
            refuse("oauth", "`private_key` is only for `client_credentials`", "add `client_credentials: true`")
        } else {
            Ok(())
        }
    }
}

/// `-p` may give a password, a port or a package. Only a password mixes capitals, small letters and digits.
fn looks_generated(value: &str) -> bool {
    [char::is_ascii_uppercase, char::is_ascii_lowercase, char::is_ascii_digit]
        .iter()
        .all(|is| value.chars().any(|c| is(&c)))
        && !value.contains('/')
}

/// The argument, if it is a flag whose value is the next one; otherwise nothing.
fn flag_name(argument: &str) -> &str {
    if argument.starts_with("--") && !argument.contains('=') { argument } else { "" }
}

/// The credential in a setting called `name`: all of it, what follows `KEY=` or `Key:`, or a part of a URL.
fn password_in(name: &str, setting: &str) -> Option<String> {
    let in_url = |url: url::Url| {
        let parameter = url.query_pairs().find(|(name, _)| is_secret_name(name)).map(|(_, value)| value.into_owned());
        url.password().map(str::to_owned).or(parameter)
    };
    let password = match setting.split_once(['=', ':']) {
        _ if is_secret_name(name) => setting,
        Some((_, rest)) if rest.starts_with("//") => return url::Url::parse(setting).ok().and_then(in_url),
        Some((key, value)) if !key.contains([' ', '/']) => return password_in(key, value.trim()),
        _ => return None,
    };
    // A path names where a key is kept, and a switch is no key.
    let harmless = ["", "true", "false", "0", "1"].contains(&password) || Path::new(password).exists();
    // The server itself expands a reference that is still there.
    let is_reference = password.contains("${") && password.ends_with('}');
    (!harmless && !is_reference).then(|| password.to_owned())
}
