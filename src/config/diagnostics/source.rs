//! Parses one YAML file, and collects its errors with the line of each.

use std::{
    borrow::Cow,
    cell::{OnceCell, RefCell},
    collections::BTreeSet,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use serde::de::DeserializeOwned;
use serde_saphyr::{Error, Location};

use super::{
    Diagnostic, Diagnostics, SettingError, SourcePosition, positions::YamlPositions, yaml_errors::explain_yaml_error,
};

const MAX_FILE_BYTES: u64 = 4 << 20;
/// Each diagnostic costs a pass over the file.
const MAX_DIAGNOSTICS: usize = 100;

/// Reads a text file in UTF-8, or in the encoding that its byte-order mark names. Its lines may end in CR alone.
pub fn read_text(path: &Path) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(std::io::Error::other("it is larger than 4 MiB"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if text.contains('\n') => Ok(text.into_owned()),
        (text, _, false) => Ok(text.replace('\r', "\n")),
        (_, _, true) => Err(std::io::Error::other("it is not UTF-8 text; save it as UTF-8")),
    }
}

#[derive(Default)]
pub struct YamlSource {
    path: PathBuf,
    text: String,
    positions: OnceCell<YamlPositions>,
    diagnostics: RefCell<Vec<Diagnostic>>,
    /// Each environment variable that was looked up, after the keys that lead to its setting.
    pub variables: RefCell<BTreeSet<(Vec<String>, String)>>,
}

impl YamlSource {
    pub fn read(path: &Path) -> std::io::Result<Self> {
        Ok(Self::new(path, read_text(path)?))
    }

    pub fn new(path: &Path, text: String) -> Self {
        Self { path: path.into(), text, ..Self::default() }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Diagnostic> {
        let (mut text, mut fixes) = (Cow::from(&self.text), 0);
        loop {
            let error = match serde_saphyr::from_str_with_options(&text, yaml_options()) {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            match fix_variant_case(&text, &error) {
                Some(fixed) if fixes < MAX_DIAGNOSTICS => text = fixed.into(),
                _ => {
                    let SettingError { cause, hint } = explain_yaml_error::<T>(&error, &text);
                    return Err(self.diagnostic(error.location(), cause, hint));
                }
            }
            fixes += 1;
        }
    }

    /// Records an error in the value that `keys` lead to.
    pub fn report(&self, keys: &[&str], cause: impl Into<String>, hint: impl Into<String>) {
        if self.diagnostics.borrow().len() >= MAX_DIAGNOSTICS {
            return;
        }
        let read = || serde_saphyr::from_str_with_options(&self.text, yaml_options()).unwrap_or_default();
        self.report_all(self.diagnostic(self.positions.get_or_init(read).find(keys), cause.into(), hint.into()).into());
    }

    /// Adds the errors of a file that this one names.
    pub fn report_all(&self, more: Diagnostics) {
        let mut errors = self.diagnostics.borrow_mut();
        for error in more.0 {
            if !errors.contains(&error) {
                errors.push(error);
            }
        }
    }

    pub fn finish<T>(self, value: T) -> Result<T, Diagnostics> {
        let errors = self.diagnostics.into_inner();
        if errors.is_empty() { Ok(value) } else { Err(Diagnostics(errors)) }
    }

    fn diagnostic(&self, location: Option<Location>, cause: String, hint: String) -> Diagnostic {
        let position = location.filter(|location| location.line() > 0).map(|location| {
            let line = self.text.lines().nth(location.line() as usize - 1).unwrap_or_default();
            // The secrets of a file with errors are not known yet, so a line that may hold one is not quoted.
            let private = line.contains('@')
                || line.split([' ', ':', '=', ',', '{', '?', '&']).any(crate::secrets::is_secret_name)
                || line.contains("api_key_env")
                || line.contains("hook");
            let text = if private { String::new() } else { line.into() };
            SourcePosition { line: location.line(), column: location.column(), text }
        });
        Diagnostic { file: self.path.clone(), position, cause, hint }
    }
}

/// The text with `Allow` spelled `allow`, if the error is only that. Serde's enums know one letter case.
fn fix_variant_case(text: &str, error: &Error) -> Option<String> {
    let Error::SerdeUnknownVariant { variant, expected, .. } = error.original_error() else { return None };
    let meant = expected.iter().find(|known| known.eq_ignore_ascii_case(variant))?;
    let (start, _) = text.char_indices().nth(error.location()?.span().offset() as usize)?;
    let start = start + usize::from(text[start..].starts_with(['"', '\'']));
    Some([&text[..start], meant, text[start..].strip_prefix(variant.as_str())?].concat())
}

pub(in crate::config) fn yaml_options() -> serde_saphyr::Options {
    // `no` and `y` stay text, as in YAML 1.2.
    serde_saphyr::options! { with_snippet: false, strict_booleans: true, coerce_quoted_scalars: true }
}
