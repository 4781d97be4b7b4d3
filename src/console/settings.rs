//! The operator's own settings for the console, from `console.yaml` in their configuration folder.

use std::{collections::HashMap, io, sync::OnceLock};

use serde::Deserialize;

use super::{
    graphics::ImageProtocol,
    keymap::{self, KeyOverride},
    theme::{StyleSpec, Theme, Tone},
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConsoleSettings {
    pub theme: Option<Theme>,
    /// In place of the theme's own.
    pub colours: HashMap<Tone, StyleSpec>,
    pub ascii: bool,
    /// In place of what the terminal's variables suggest.
    pub images: Option<ImageProtocol>,
    pub mouse: Option<bool>,
    keys: Vec<KeyOverride>,
}

static SETTINGS: OnceLock<ConsoleSettings> = OnceLock::new();

pub fn settings() -> &'static ConsoleSettings {
    SETTINGS.get_or_init(ConsoleSettings::default)
}

/// Call before anything is drawn. A later call changes nothing.
pub fn load() -> io::Result<()> {
    let Some(folders) = directories::BaseDirs::new() else { return Ok(()) };
    let path = folders.config_dir().join("flightdeck/console.yaml");
    let faulty = |why: String| io::Error::other(format!("{}: {why}", path.display()));
    let mut settings: ConsoleSettings = match std::fs::read_to_string(&path) {
        Ok(text) => {
            serde_saphyr::from_str::<Option<_>>(&text).map_err(|it| faulty(it.to_string()))?.unwrap_or_default()
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => ConsoleSettings::default(),
        Err(error) => return Err(faulty(error.to_string())),
    };
    keymap::rebind(&settings.keys).map_err(faulty)?;
    if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
        (settings.theme, settings.colours) = (Some(Theme::Mono), HashMap::new());
    }
    let _ = SETTINGS.set(settings);
    Ok(())
}
