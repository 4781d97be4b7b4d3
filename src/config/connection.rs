//! Connection settings: expands `${VAR}`, `${VAR:-default}` and `~` in them, and learns the secrets among them.

use std::{
    cell::RefCell,
    path::{Path, PathBuf},
};

use reqwest::header::{HeaderName, HeaderValue};
use url::Url;

use super::source::YamlSource;
use crate::secrets::{Secrets, is_secret_name};

pub struct EnvExpander<'a> {
    pub source: &'a YamlSource,
    pub secrets: &'a Secrets,
    /// With a fleet, the variables and files that are missing here are gathered here: another process may be their only user.
    pub missing: Option<RefCell<Vec<MissingSetting>>>,
}

/// With the keys that lead to its setting.
type MissingSetting = (Vec<String>, SettingError);

/// A fault whose place is not known yet.
pub struct SettingError {
    pub cause: String,
    pub hint: String,
}

impl SettingError {
    pub fn new(cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { cause: cause.into(), hint: hint.into() }
    }
}

impl EnvExpander<'_> {
    /// Expands, in place, the setting that `keys` lead to. False if that could not be done.
    pub fn expand(&self, keys: &[&str], setting: &mut String) -> bool {
        let secret_setting = keys.last().is_some_and(|key| is_secret_name(key));
        match substitute(setting, |reference| self.variable(keys, reference, secret_setting)) {
            Ok(expanded) => *setting = expanded,
            Err(mistake) => {
                self.report_missing(keys, mistake);
                return false;
            }
        }
        self.secrets.register_from_url(setting);
        if secret_setting {
            self.secrets.register(setting);
        }
        true
    }

    /// The value of `NAME` or `NAME:-default`, for the setting that `keys` lead to.
    pub fn variable(&self, keys: &[&str], reference: &str, secret: bool) -> Result<String, SettingError> {
        self.record_variable(keys, reference.split_once(":-").map_or(reference, |(name, _)| name));
        variable(reference, secret, self.secrets)
    }

    pub fn record_variable(&self, keys: &[&str], name: &str) {
        self.source.variables.borrow_mut().insert((keys.iter().map(|key| key.to_string()).collect(), name.into()));
    }

    /// For what is not on this machine: a fault, unless only another process of a fleet needs it.
    pub fn report_missing(&self, keys: &[&str], mistake: SettingError) {
        match &self.missing {
            Some(unset) => unset.borrow_mut().push((keys.iter().map(|key| key.to_string()).collect(), mistake)),
            None => self.source.report(keys, mistake.cause, mistake.hint),
        }
    }

    /// Expands and checks the `headers` of the entry that `keys` lead to.
    pub fn expand_headers<'h>(&self, keys: &[&str], headers: impl IntoIterator<Item = (&'h String, &'h mut String)>) {
        for (name, value) in headers {
            let keys = [keys, &["headers", name]].concat();
            if !self.expand(&keys, value) {
                continue;
            }
            *value = value.trim().into();
            if name.parse::<HeaderName>().is_err() || value.parse::<HeaderValue>().is_err() {
                let hint = "names hold no spaces, and values no line breaks";
                self.source.report(&keys, "this is not a valid HTTP header", hint);
            }
            // The token of `Bearer TOKEN` can turn up alone.
            if let Some((_, token)) = value.split_once(' ').filter(|_| is_secret_name(name)) {
                self.secrets.register(token);
            }
        }
    }
}

/// Replaces each `${reference}`. What is put in is not expanded again.
pub fn substitute(
    setting: &str,
    value_of: impl Fn(&str) -> Result<String, SettingError>,
) -> Result<String, SettingError> {
    let (mut expanded, mut rest) = (String::new(), setting);
    while let Some((before, after)) = rest.split_once("${") {
        let unclosed = || SettingError::new("`${` is never closed", "write `${NAME}` or `${NAME:-default}`");
        let (reference, after) = after.split_once('}').ok_or_else(unclosed)?;
        expanded.extend([before, &value_of(reference)?]);
        rest = after;
    }
    Ok(expanded + rest)
}

fn variable(reference: &str, secret: bool, secrets: &Secrets) -> Result<String, SettingError> {
    let (name, default) = reference.split_once(":-").map_or((reference, None), |(name, default)| (name, Some(default)));
    let set = std::env::var(name).ok().filter(|value| !value.is_empty() || default.is_none());
    let value = set.or(default.map(str::to_owned)).ok_or_else(|| {
        let hint = format!("export {name}, or give it a default: `${{{name}:-value}}`");
        SettingError::new(format!("the environment variable {name} is not set"), hint)
    })?;
    if secret || is_secret_name(name) {
        secrets.register(&value);
    }
    Ok(value)
}

/// A leading `~` is the home folder.
pub fn expand_home(path: impl AsRef<Path>) -> PathBuf {
    match (path.as_ref().strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.as_ref().into(),
    }
}

pub fn http_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}
