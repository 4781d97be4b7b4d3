//! Faults in files that people write, and how they read.

use std::{fmt, path::PathBuf};

use crate::protocol::{escape_control_line, truncate};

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
#[error("{}", .0.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n"))]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl Diagnostic {
    pub fn unreadable_cluster(file: &std::path::Path, error: &std::io::Error) -> Self {
        Self {
            file: file.into(),
            position: None,
            cause: format!("cannot read the cluster file: {error}"),
            hint: "write one with `flightdeck init`, name another with `-c FILE`, or try `flightdeck demo`".into(),
        }
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(fault: Diagnostic) -> Self {
        Self(vec![fault])
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        if let Some(place) = &self.position {
            write!(f, ":{}:{}", place.line, place.column)?;
        }
        write!(f, ": {}", self.cause)?;
        if let Some(place) = self.position.as_ref().filter(|place| !place.text.trim().is_empty()) {
            write!(f, "\n{:>5} | {}", place.line, escape_control_line(truncate(&place.text, 160)))?;
        }
        write!(f, "\n      = {}", self.hint)
    }
}

/// A hint for a name that is not among `known`: the nearest one, or else the choice.
pub fn suggest<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> String {
    let known: Vec<S> = known.into_iter().collect();
    let likeness = |other: &S| strsim::jaro_winkler(&name.to_lowercase(), &other.as_ref().to_lowercase());
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        None => "there are none".into(),
        Some(nearest) if likeness(nearest) > 0.8 => format!("did you mean `{}`?", nearest.as_ref()),
        Some(_) => {
            let listed: Vec<&str> = known.iter().take(40).map(S::as_ref).collect();
            format!("choose from: {}{}", listed.join(", "), if known.len() > listed.len() { ", …" } else { "" })
        }
    }
}
