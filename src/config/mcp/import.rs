//! `mcp_config`: the server lists of Claude, Cursor, VS Code, Cline, Windsurf, Gemini CLI, Codex, OpenCode and Zed, read as they are.

use std::{collections::BTreeMap, path::Path, sync::LazyLock};

use indexmap::IndexMap;
use regex::{Captures, Regex};
use serde_json::{Map, Value};

use super::{dialects, restrictions::ImportRestrictions};
use crate::{config::*, secrets::is_secret_name};

/// The keys of an entry that are read, and those of a file that hold servers or restrict them.
#[rustfmt::skip]
const ENTRY_KEYS: &[&str] = &[
    "command", "args", "env", "envFile", "cwd", "url", "httpUrl", "serverUrl", "headers", "type", "transportType", "oauth", "auth",
    "disabled", "enabled", "tools", "includeTools", "enabledTools", "excludeTools", "disabledTools", "timeout", "timeoutSeconds",
    "sandboxEnabled",
];
const FILE_KEYS: &[&str] = &["$schema", "mcpServers", "servers", "mcp", "inputs", "projects", "permissions"];
const MAX_KEYS_NAMED: usize = 30;

impl Cluster {
    /// Resolves the cluster's own servers and adds those of `files`.
    pub(in crate::config) fn load_servers(&mut self, files: Vec<String>, expander: &EnvExpander) {
        let mut imported = IndexMap::<String, ServerConfig>::new();
        for (index, mut file) in files.into_iter().enumerate() {
            let keys = ["mcp_config", &index.to_string()];
            if !expander.expand(&keys, &mut file) {
                continue;
            }
            let path = expander.folder.join(expand_home(&file));
            self.add_source(&path);
            let text = match read_text(&path) {
                Ok(text) => text,
                Err(error) => {
                    expander.source.report(&keys, format!("cannot read {}: {error}", path.display()), PATH_HINT);
                    continue;
                }
            };
            let found = read_server_list(self, &path, &text, expander);
            for (name, config) in found.map_err(|error| expander.source.report_all(error.into())).unwrap_or_default() {
                if let Some(first) = imported.get_mut(&name) {
                    first.warnings.push(format!("a later entry of this name, in {file}, is not used"));
                } else {
                    imported.insert(name, config);
                }
            }
        }
        for (name, own) in &mut self.servers {
            own.resolve(name, imported.shift_remove(name), expander);
        }
        self.servers.extend(imported);
    }
}

struct ServerListFile<'a> {
    root: &'a Value,
    /// What `${workspaceFolder}` means, and where its servers run.
    project: &'a Path,
    /// Gemini CLI alone expands `$VAR` inside text, and counts time in milliseconds.
    gemini: bool,
    /// In Codex's, OpenCode's and Zed's files, `$` has no meaning.
    is_translated: bool,
    expander: &'a EnvExpander<'a>,
    /// The name that the entry being read has in the cluster.
    server: &'a str,
}

/// An error does not quote its line, since these files often hold passwords.
fn parse(path: &Path, text: &str, is_toml: bool) -> Result<Value, Diagnostic> {
    let invalid = |line: usize, column: usize, cause, hint: &str| {
        let position = Some(SourcePosition { line: line as u64, column: column as u64, text: String::new() });
        Diagnostic { file: path.into(), position, cause, hint: hint.into() }
    };
    if is_toml {
        return toml::from_str(text).map_err(|error| {
            let before = text.get(..error.span().unwrap_or_default().start).unwrap_or_default();
            let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
            invalid(before.matches('\n').count() + 1, column, error.message().to_owned(), "fix the TOML")
        });
    }
    jsonc_parser::parse_to_serde_value(text, &Default::default()).map_err(|error| {
        let hint = "fix the JSON; comments and trailing commas are allowed";
        invalid(error.line_display(), error.column_display(), error.kind().to_string(), hint)
    })
}

/// A note that names the keys of `object` that are not among `used`.
fn unused_keys(place: &str, object: &Value, used: &[&str]) -> Option<String> {
    let is_used = |key: &str| used.iter().any(|used| key.trim().replace('_', "").eq_ignore_ascii_case(used));
    let unused: Vec<&str> = object.as_object()?.keys().map(String::as_str).filter(|key| !is_used(key)).collect();
    let named = &unused[..unused.len().min(MAX_KEYS_NAMED)];
    let more =
        if unused.len() > named.len() { format!(" and {} more", unused.len() - named.len()) } else { String::new() };
    (!named.is_empty()).then(|| format!("{place}: not used: {}{more}", named.join(", ")))
}

fn read_server_list(
    cluster: &mut Cluster,
    path: &Path,
    text: &str,
    expander: &EnvExpander,
) -> Result<Vec<(String, ServerConfig)>, Diagnostic> {
    let is_toml = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("toml"));
    let root = parse(path, text, is_toml)?;
    let translated = dialects::translate(&root, is_toml, expander.secrets);
    let is_translated = translated.is_some();
    let root = translated.unwrap_or(root);
    let project = project_folder(path, expander.folder);
    let of_project = &root["projects"][&*expander.folder.to_string_lossy()];
    let lists =
        [field(of_project, "mcpServers"), field(&root, "mcpServers"), field(&root, "servers"), &root["mcp"]["servers"]];
    let mut lists: Vec<&Map<String, Value>> = lists.into_iter().filter_map(Value::as_object).collect();
    if !lists.is_empty() {
        cluster.warnings.extend(unused_keys(&path.display().to_string(), &root, FILE_KEYS));
    } else {
        let is_entry = |entry: &Value| !field(entry, "command").is_null() || !field(entry, "url").is_null();
        let Some(bare) = root.as_object().filter(|entries| entries.values().any(is_entry)) else {
            let cause = "it has no `mcpServers` or `servers` object, nor another list of servers";
            let hint = "it should look like {\"mcpServers\": {\"NAME\": {\"command\": \"...\"}}}";
            return Err(Diagnostic::in_file(path, cause.into(), hint));
        };
        lists.push(bare);
    }
    let entries = || lists.iter().copied().flatten();
    let gemini = path.parent().is_some_and(|folder| folder.ends_with(".gemini"))
        || (!is_translated && path.ends_with("settings.json") && root.get("mcpServers").is_some())
        || entries().any(|(_, entry)| entry.get("httpUrl").is_some() || entry.get("trust").is_some());
    let restrictions = ImportRestrictions::load(path, &root, project);
    cluster.optional_sources.extend(restrictions.files.iter().cloned());
    let import = |(name, entry): (&String, &Value)| {
        let server = if name == WORKSPACE { format!("{WORKSPACE}-imported") } else { name.clone() };
        let file = ServerListFile { root: &root, project, gemini, is_translated, expander, server: &server };
        let mut config = ServerConfig::default();
        if let Err(SettingError { cause, hint }) = file.read_entry(name, entry, &mut config, cluster) {
            config.import_error = Some(format!("its entry in {} is faulty: {cause}; {hint}", path.display()));
        }
        cluster.warnings.extend(unused_keys(&format!("{}: server {name}", path.display()), entry, ENTRY_KEYS));
        restrictions.apply(name, entry, &mut config);
        if name == WORKSPACE {
            config.warnings.push(format!("it is renamed, as `{WORKSPACE}` is the bundled server"));
        }
        (server, config)
    };
    Ok(entries().map(import).collect())
}

/// The project that the server list in `path` belongs to. For a user's own list, it is the cluster file's folder.
fn project_folder<'a>(path: &'a Path, cluster: &'a Path) -> &'a Path {
    const ROOT_FILES: [&str; 3] = [".mcp.json", "opencode.json", "opencode.jsonc"];
    const TOOL_FOLDERS: [&str; 6] = [".vscode", ".cursor", ".gemini", ".codex", ".zed", ".opencode"];
    let folder = path.parent().unwrap_or(cluster);
    let is_opencode_folder = folder.ends_with(".opencode") || folder.ends_with(".config/opencode");
    let project = match folder.parent() {
        _ if ROOT_FILES.iter().any(|name| path.ends_with(name)) && !is_opencode_folder => folder,
        Some(above) if TOOL_FOLDERS.iter().any(|name| folder.ends_with(name)) => above,
        _ => cluster,
    };
    if std::env::home_dir().is_some_and(|home| home == project) { cluster } else { project }
}

/// Finds a field whatever its letter case, and with or without `_`.
pub(super) fn field<'a>(object: &'a Value, key: &str) -> &'a Value {
    let mut fields = object.as_object().into_iter().flatten();
    fields.find(|(own, _)| own.trim().replace('_', "").eq_ignore_ascii_case(key)).map_or(&Value::Null, |found| found.1)
}

fn text(value: &Value, key: &str) -> Result<Option<String>, SettingError> {
    match value {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text.clone())),
        Value::Number(_) | Value::Bool(_) => Ok(Some(value.to_string())),
        _ => Err(SettingError::new(format!("`{key}` holds a list or an object"), "write text there")),
    }
}

fn list(entry: &Value, key: &str) -> Result<Option<Vec<String>>, SettingError> {
    match field(entry, key) {
        Value::Null => Ok(None),
        Value::Array(items) => {
            items.iter().filter_map(|item| text(item, key).transpose()).collect::<Result<_, _>>().map(Some)
        }
        _ => Err(SettingError::new(format!("`{key}` is not a list"), "write it as [\"one\", \"two\"]")),
    }
}

/// Claude Code writes them as one text with spaces, and the other tools as a list.
fn scopes(oauth: &Value) -> Result<Vec<String>, SettingError> {
    let key = if field(oauth, "scopes").is_null() { "scope" } else { "scopes" };
    match field(oauth, key) {
        Value::String(text) => Ok(text.split_whitespace().map(String::from).collect()),
        _ => Ok(list(oauth, key)?.unwrap_or_default()),
    }
}

fn table(entry: &Value, key: &str) -> Result<BTreeMap<String, String>, SettingError> {
    let pair =
        |(name, value): (&String, &Value)| Some(text(value, key).transpose()?.map(|value| (name.clone(), value)));
    match field(entry, key) {
        Value::Null => Ok(BTreeMap::new()),
        Value::Object(fields) => fields.iter().filter_map(pair).collect(),
        _ => Err(SettingError::new(format!("`{key}` is not an object"), "write it as {\"NAME\": \"value\"}")),
    }
}

impl ServerListFile<'_> {
    /// `trust`, `autoApprove` and `alwaysAllow` never become policy.
    fn read_entry(
        &self,
        name: &str,
        entry: &Value,
        config: &mut ServerConfig,
        cluster: &mut Cluster,
    ) -> Result<(), SettingError> {
        let first = |object: &Value, keys: &[&str]| {
            let mut found = keys.iter().filter_map(|key| text(field(object, key), key).transpose());
            found.find(|text| !text.as_ref().is_ok_and(String::is_empty)).transpose()
        };
        let is =
            |key, word: &str| first(entry, &[key]).is_ok_and(|it| it.is_some_and(|it| it.eq_ignore_ascii_case(word)));
        let listed =
            |key| Ok::<_, SettingError>(list(&self.root["mcp"], key)?.map(|names| names.iter().any(|own| own == name)));
        config.disabled = is("disabled", "true") || is("disabled", "1") || is("enabled", "false");
        config.disabled |= listed("excluded")? == Some(true) || listed("allowed")? == Some(false);
        config.command = first(entry, &["command"])?.unwrap_or_default();
        config.url = first(entry, &["httpUrl", "url", "serverUrl"])?.unwrap_or_default();
        config.cwd = first(entry, &["cwd"])?.unwrap_or_default().into();
        // Copilot's `tools` lists the only tools, or `*`. Other files describe their tools under that key.
        let tools = list(entry, "tools").ok().flatten().filter(|tools| !tools.iter().any(|tool| tool == "*"));
        config.include_tools = list(entry, "includeTools")?.or(list(entry, "enabledTools")?).or(tools);
        config.exclude_tools =
            [list(entry, "excludeTools")?, list(entry, "disabledTools")?].into_iter().flatten().flatten().collect();
        // A kind that is unknown, or that means "HTTP or else SSE" as VS Code's does, is found by trying.
        let kind = first(entry, &["type", "transportType"])?.unwrap_or_default().to_lowercase();
        config.transport = serde_json::from_value(kind.into()).ok().filter(|kind| *kind != TransportKind::Http);
        if let Some(amount) = first(entry, &["timeout"])?.and_then(|amount| amount.parse::<f64>().ok()) {
            let seconds = if self.gemini || amount > 3600.0 { amount / 1000.0 } else { amount };
            config.timeout_seconds = NonZeroSeconds::try_from(seconds).ok();
        }
        if let Some(seconds) = first(entry, &["timeoutSeconds"])?.and_then(|amount| amount.parse::<f64>().ok()) {
            config.timeout_seconds = NonZeroSeconds::try_from(seconds).ok();
        }
        if config.url.is_empty() {
            config.args = list(entry, "args")?.unwrap_or_default();
            config.env = table(entry, "env")?;
        } else {
            config.headers = table(entry, "headers")?;
            let oauth = Some(field(entry, "oauth")).filter(|it| it.is_object()).unwrap_or(field(entry, "auth"));
            config.oauth = Some(OAuthConfig {
                client_id: first(oauth, &["clientId"])?,
                client_secret: first(oauth, &["clientSecret"])?,
                scopes: scopes(oauth)?,
                callback_port: first(oauth, &["callbackPort"])?.and_then(|port| port.parse().ok()).unwrap_or(0),
                ..OAuthConfig::default()
            })
            .filter(|oauth| *oauth != OAuthConfig::default());
        }
        let mut outcome = Ok(());
        // A server such as mcp-remote expands, in its arguments, the variables that its entry gives it.
        let own_variables: Vec<String> =
            config.env.keys().filter(|name| std::env::var_os(name).is_none()).cloned().collect();
        config.expand(self.project, self.expander.secrets, |keys, setting| {
            let kept = if keys[0] == "args" { &own_variables[..] } else { &[] };
            match self.expand(keys.last().is_some_and(|key| is_secret_name(key)), setting, kept) {
                Ok(expanded) => *setting = expanded,
                Err(error) => outcome = Err(error),
            }
        });
        outcome?;
        if let Some(file) = first(entry, &["envFile"])?
            && config.url.is_empty()
        {
            let path = self.project.join(expand_home(&self.expand(false, &file, &[])?));
            cluster.add_source(&path);
            self.add_env_file(&path, &mut config.env)?;
        }
        config.check().map_err(|(_, error)| error)
    }

    /// Expands `{env:NAME}`, and nothing else.
    fn expand_translated(&self, secret: bool, setting: &str) -> Result<String, SettingError> {
        if setting.contains("{file:") {
            let hint = "put the value in a variable, and write `{env:NAME}`";
            return Err(SettingError::new("`{file:…}` is not read", hint));
        }
        let (mut expanded, mut rest) = (String::new(), setting);
        while let Some((before, after)) = rest.split_once("{env:")
            && let Some((name, after)) = after.split_once('}')
        {
            let unset = |error: SettingError| SettingError::new(error.cause, format!("export {name}"));
            expanded.extend([before, &self.variable(name, secret).map_err(unset)?]);
            rest = after;
        }
        Ok(expanded + rest)
    }

    /// A reference to one of the variables in `kept` stays as it is.
    fn expand(&self, secret: bool, setting: &str, kept: &[String]) -> Result<String, SettingError> {
        if self.is_translated {
            return self.expand_translated(secret, setting);
        }
        let is_kept = |name: &str| kept.iter().any(|own| own == name);
        static BARE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\$([A-Za-z_][A-Za-z0-9_]*)").expect("it is valid"));
        let braced = BARE.replace_all(setting, |found: &Captures| {
            let whole = setting.trim_start_matches("Bearer ") == &found[0] && !found[1].contains(char::is_lowercase);
            let meant = whole || (self.gemini && self.expander.secrets.variable(&found[1]).is_some());
            if meant && !is_kept(&found[1]) { format!("${{{}}}", &found[1]) } else { found[0].to_owned() }
        });
        substitute(&braced, |reference| match reference.split_once(':') {
            Some(("env", name)) => self.variable(name, secret),
            Some(("input", id)) => self.input(id, secret),
            _ => Ok(match reference {
                _ if is_kept(reference) => format!("${{{reference}}}"),
                "workspaceFolder" | "workspaceRoot" => self.project.to_string_lossy().into_owned(),
                "workspaceFolderBasename" => {
                    self.project.file_name().unwrap_or_default().to_string_lossy().into_owned()
                }
                "userHome" => self.variable("HOME", false)?,
                "pathSeparator" | "/" => "/".into(),
                _ => self.variable(reference, secret)?,
            }),
        })
    }

    fn variable(&self, reference: &str, secret: bool) -> Result<String, SettingError> {
        self.expander.variable(&["mcp_servers", self.server], reference, secret)
    }

    /// What VS Code would prompt for comes from a variable: `${input:api-key}` reads `API_KEY`.
    fn input(&self, id: &str, secret: bool) -> Result<String, SettingError> {
        let mut declared =
            [&self.root["inputs"], &self.root["mcp"]["inputs"]].into_iter().filter_map(Value::as_array).flatten();
        let input = declared.find(|input| input["id"] == id).unwrap_or(&Value::Null);
        let name = id.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let reference = input["default"].as_str().map_or(name.clone(), |default| format!("{name}:-{default}"));
        self.variable(&reference, secret || input["password"] == true)
            .map_err(|_| SettingError::new(format!("the input `{id}` has no value"), format!("export {name}")))
    }

    fn add_env_file(&self, path: &Path, env: &mut BTreeMap<String, String>) -> Result<(), SettingError> {
        let unreadable =
            |cause: String| SettingError::new(format!("cannot read {}: {cause}", path.display()), "fix `envFile`");
        let text = read_text(path).map_err(|error| unreadable(error.to_string()))?;
        // The parser puts in the values of the variables that the file refers to.
        static REFERENCE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\$(?:\{([^}\n]+)\}|([[:alpha:]][[:alnum:]]*))").expect("it is valid"));
        for (_, [name]) in REFERENCE.captures_iter(&text).map(|found| found.extract()) {
            if std::env::var_os(name).is_some() {
                self.expander.record_variable(&["mcp_servers", self.server], name);
            }
        }
        for pair in dotenvy::from_read_iter(text.as_bytes()) {
            let (name, value) = pair.map_err(|_| unreadable("a line is not NAME=value".into()))?;
            self.expander.secrets.register_setting(&name, &value);
            env.entry(name).or_insert(value);
        }
        Ok(())
    }
}
