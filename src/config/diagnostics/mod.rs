//! Errors in the files that people write. Each has a file, a position, a cause and a hint.

mod positions;
mod source;
mod yaml_errors;

use std::{
    fmt,
    path::{Path, PathBuf},
};

use itertools::Itertools;
pub(super) use source::yaml_options;
pub use source::{YamlSource, read_text};

use crate::protocol::{escape_control_line, truncate};

pub(super) const PATH_HINT: &str = "paths start at the cluster file's folder";

/// An error in a setting whose position is not known yet.
pub(super) struct SettingError {
    pub cause: String,
    pub hint: String,
}

impl SettingError {
    pub fn new(cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { cause: cause.into(), hint: hint.into() }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Diagnostic {
    pub file: PathBuf,
    pub position: Option<SourcePosition>,
    pub cause: String,
    pub hint: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct SourcePosition {
    pub line: u64,
    pub column: u64,
    /// The line, with known secrets redacted.
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{}", .0.iter().join("\n"))]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl Diagnostic {
    /// An error that has no position in its file.
    pub(super) fn in_file(file: &Path, cause: String, hint: &str) -> Self {
        Self { file: file.into(), position: None, cause, hint: hint.into() }
    }

    pub fn unreadable_cluster(file: &Path, error: &std::io::Error) -> Self {
        let hint = "write one with `flightdeck init`, or name another with `-c FILE`. Only `flightdeck demo` works without one";
        Self::in_file(file, format!("cannot read the cluster file: {error}"), hint)
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(error: Diagnostic) -> Self {
        Self(vec![error])
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        if let Some(position) = &self.position {
            write!(f, ":{}:{}", position.line, position.column)?;
        }
        write!(f, ": {}", self.cause)?;
        if let Some(position) = self.position.as_ref().filter(|position| !position.text.trim().is_empty()) {
            write!(f, "\n{:>5} | {}", position.line, escape_control_line(truncate(&position.text, 160)))?;
        }
        write!(f, "\n      = {}", self.hint)
    }
}

/// A hint for a name that is not among `known`: the most similar name, or else a list of them.
pub fn suggest<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> String {
    let known: Vec<S> = known.into_iter().collect();
    let similarity = |other: &S| strsim::jaro_winkler(&name.to_lowercase(), &other.as_ref().to_lowercase());
    match known.iter().max_by(|a, b| similarity(a).total_cmp(&similarity(b))) {
        None => "there are none".into(),
        Some(nearest) if similarity(nearest) > 0.8 => format!("did you mean `{}`?", nearest.as_ref()),
        Some(_) => {
            let listed: Vec<&str> = known.iter().take(40).map(S::as_ref).collect();
            format!("choose from: {}{}", listed.join(", "), if known.len() > listed.len() { ", …" } else { "" })
        }
    }
}
