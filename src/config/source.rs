//! One YAML file being read: parses it, and finds the line of any value that proves faulty later.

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

use super::{Fault, Faults, Place, connection::Mistake, explain::explain, positions::Positions};

const LARGEST_FILE: u64 = 4 << 20;
/// Nobody reads more, and each costs a pass over the file.
const MOST_FAULTS: usize = 100;

/// Reads a text file in UTF-8, or in the encoding that its byte-order mark names. Its lines may end in CR alone.
pub fn read_text(path: &Path) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(std::io::Error::other("it is larger than 4 MiB"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if text.contains('\n') => Ok(text.into_owned()),
        (text, _, false) => Ok(text.replace('\r', "\n")),
        (_, _, true) => Err(std::io::Error::other("it is not UTF-8 text; save it as UTF-8")),
    }
}

pub struct Source {
    path: PathBuf,
    text: String,
    positions: OnceCell<Positions>,
    faults: RefCell<Vec<Fault>>,
    /// Each environment variable that was looked up, after the keys that lead to its setting.
    pub variables: RefCell<BTreeSet<(Vec<String>, String)>>,
}

impl Source {
    pub fn read(path: &Path) -> std::io::Result<Self> {
        Ok(Self::new(path, read_text(path)?))
    }

    pub fn new(path: &Path, text: String) -> Self {
        Self {
            path: path.into(),
            text,
            positions: OnceCell::new(),
            faults: RefCell::default(),
            variables: RefCell::default(),
        }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        let (mut text, mut mended) = (Cow::from(&self.text), 0);
        loop {
            let error = match serde_saphyr::from_str_with_options(&text, options()) {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            let Some(better) = with_case_mended(&text, &error).filter(|_| mended < MOST_FAULTS) else {
                let Mistake { cause, hint } = explain(&error, &text);
                return Err(self.fault(error.location(), cause, hint));
            };
            (text, mended) = (better.into(), mended + 1);
        }
    }

    /// Records a fault in the value that `keys` lead to.
    pub fn blame(&self, keys: &[&str], cause: impl Into<String>, hint: impl Into<String>) {
        if self.faults.borrow().len() >= MOST_FAULTS {
            return;
        }
        let read = || serde_saphyr::from_str_with_options(&self.text, options()).unwrap_or_default();
        self.absorb(self.fault(self.positions.get_or_init(read).find(keys), cause.into(), hint.into()).into());
    }

    /// Adds the faults of a file that this one names.
    pub fn absorb(&self, more: Faults) {
        let mut faults = self.faults.borrow_mut();
        for fault in more.0 {
            if !faults.contains(&fault) {
                faults.push(fault);
            }
        }
    }

    pub fn finish<T>(self, value: T) -> Result<T, Faults> {
        let faults = self.faults.into_inner();
        if faults.is_empty() { Ok(value) } else { Err(Faults(faults)) }
    }

    fn fault(&self, location: Option<Location>, cause: String, hint: String) -> Fault {
        let place = location.filter(|location| location.line() > 0).map(|location| {
            let line = self.text.lines().nth(location.line() as usize - 1).unwrap_or_default();
            // A faulty file's secrets are not known yet, so a line that may hold one is not quoted.
            let private = line.contains('@')
                || line.split([' ', ':', '=', ',', '{', '?', '&']).any(crate::secrets::is_secret_name)
                || line.contains("api_key_env")
                || line.contains("hook");
            Place {
                line: location.line(),
                column: location.column(),
                text: if private { String::new() } else { line.into() },
            }
        });
        Fault { file: self.path.clone(), place, cause, hint }
    }
}

/// The text with `Allow` spelled `allow`, if the error is only that. Serde's enums know one letter case.
fn with_case_mended(text: &str, error: &Error) -> Option<String> {
    let Error::SerdeUnknownVariant { variant, expected, .. } = error.original_error() else { return None };
    let meant = expected.iter().find(|known| known.eq_ignore_ascii_case(variant))?;
    let (start, _) = text.char_indices().nth(error.location()?.span().offset() as usize)?;
    let start = start + usize::from(text[start..].starts_with(['"', '\'']));
    Some([&text[..start], meant, text[start..].strip_prefix(variant.as_str())?].concat())
}

pub(super) fn options() -> serde_saphyr::Options {
    // `no` and `y` stay text, as in YAML 1.2.
    serde_saphyr::options! { with_snippet: false, strict_booleans: true, coerce_quoted_scalars: true }
}
