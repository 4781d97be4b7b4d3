//! Expands `${VAR}`, `${VAR:-default}` and `~` in settings, and registers the secrets among them.

use std::{
    cell::RefCell,
    path::{Path, PathBuf},
};

use reqwest::header::{HeaderName, HeaderValue};
use url::Url;

use super::{SettingError, YamlSource};
use crate::secrets::{Secrets, is_secret_name};

pub struct EnvExpander<'a> {
    pub source: &'a YamlSource,
    pub secrets: &'a Secrets,
    /// The cluster file's folder, where its paths start.
    pub folder: &'a Path,
    /// With a fleet, missing variables and files are collected here, since only another process may need them.
    pub missing: Option<RefCell<Vec<MissingSetting>>>,
}

/// The keys that lead to the setting, and what it lacks.
type MissingSetting = (Vec<String>, SettingError);

impl EnvExpander<'_> {
    /// Expands, in place, the setting that `keys` lead to. False if that could not be done.
    pub fn expand(&self, keys: &[&str], setting: &mut String) -> bool {
        let name = keys.last().copied().unwrap_or_default();
        match substitute(setting, |reference| self.variable(keys, reference, is_secret_name(name))) {
            Ok(expanded) => *setting = expanded,
            Err(error) => {
                self.report_missing(keys, error);
                return false;
            }
        }
        self.secrets.register_setting(name, setting);
        true
    }

    /// Expands a setting that is a path, which starts at the cluster file's folder or at `~`.
    pub fn expand_path(&self, keys: &[&str], path: &Path) -> Option<PathBuf> {
        let mut text = path.to_string_lossy().into_owned();
        self.expand(keys, &mut text).then(|| self.folder.join(expand_home(text)))
    }

    /// The value of `NAME` or `NAME:-default`, for the setting that `keys` lead to.
    pub fn variable(&self, keys: &[&str], reference: &str, secret: bool) -> Result<String, SettingError> {
        let (name, default) = match reference.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (reference, None),
        };
        self.record_variable(keys, name);
        let set = self.secrets.variable(name).filter(|value| !value.is_empty() || default.is_none());
        let Some(value) = set.or(default.map(str::to_owned)) else {
            let hint = format!(
                "export {name}, put it in `.env` beside the cluster file, or give it a default: `${{{name}:-value}}`"
            );
            return Err(SettingError::new(format!("the environment variable {name} is not set"), hint));
        };
        if secret || is_secret_name(name) {
            self.secrets.register(&value);
        }
        Ok(value)
    }

    pub fn record_variable(&self, keys: &[&str], name: &str) {
        self.source.variables.borrow_mut().insert((keys.iter().map(|key| key.to_string()).collect(), name.into()));
    }

    /// Reports a variable or file that is not on this machine. With a fleet, the decision is made later.
    pub fn report_missing(&self, keys: &[&str], error: SettingError) {
        match &self.missing {
            Some(missing) => missing.borrow_mut().push((keys.iter().map(|key| key.to_string()).collect(), error)),
            None => self.source.report(keys, error.cause, error.hint),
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
            if is_secret_name(name)
                && let Some((_, token)) = value.split_once(' ')
            {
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
