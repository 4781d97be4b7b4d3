//! The operator's own settings for the console, from `console.yaml` in their configuration folder.

use std::{collections::HashMap, io, sync::OnceLock};

use serde::Deserialize;

use super::{
    input::keymap::{self, KeyOverride},
    terminal::graphics::ImageProtocol,
    theme::{StyleSpec, Theme, Tone},
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConsoleSettings {
    pub theme: Option<Theme>,
    /// Overrides the theme's colours.
    pub colours: HashMap<Tone, StyleSpec>,
    pub ascii: bool,
    /// Overrides the protocol that environment variables suggest.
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
    let invalid = |why: String| io::Error::other(format!("{}: {why}", path.display()));
    let mut settings: ConsoleSettings = match std::fs::read_to_string(&path) {
        Ok(text) => {
            serde_saphyr::from_str::<Option<_>>(&text).map_err(|it| invalid(it.to_string()))?.unwrap_or_default()
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => ConsoleSettings::default(),
        Err(error) => return Err(invalid(error.to_string())),
    };
    keymap::rebind(&settings.keys).map_err(invalid)?;
    if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
        settings.theme = Some(Theme::Mono);
        settings.colours = HashMap::new();
    }
    let _ = SETTINGS.set(settings);
    Ok(())
}
