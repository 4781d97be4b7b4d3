//! Styles named by meaning, from `assets/themes/` and the operator's settings, and the shapes of ASCII mode.

use std::{borrow::Cow, collections::HashMap, sync::LazyLock};

use ratatui::{
    buffer::Buffer,
    style::{Color, Modifier, Style},
    text::Span,
};
use serde::Deserialize;

use super::{settings::settings, widgets::one_line};

/// Each ASCII character, and the console's symbols that it replaces in ASCII mode.
const ASCII: &[(&str, &str)] = &[
    ("+", "╭╮╰╯├┤┴┼✓"),
    ("`", "└"),
    ("|", "│▍"),
    ("-", "─−▔╸"),
    ("=", "━‖▃▄"),
    (">", "▌▶▸›»→↪"),
    ("<", "◀‹"),
    ("*", "●•"),
    ("o", "○"),
    ("!", "◆"),
    ("x", "✕"),
    ("/", "⊘"),
    ("#", "■▣▅▆▇█"),
    ("_", "▁▂"),
    (":", "░"),
    (".", "·"),
    ("~", "…"),
    ("v", "↓▾"),
    ("@", "↺"),
];

/// No theme uses this modifier, so it can mark the cells of [`quoted`] text within a frame.
const QUOTED: Modifier = Modifier::RAPID_BLINK;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Theme {
    Dark,
    Light,
    Mono,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tone {
    Plain,
    Strong,
    Dim,
    Border,
    Accent,
    Heading,
    Brand,
    Selected,
    Working,
    Good,
    Attention,
    Bad,
    Paused,
    Banner,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
struct Colour(Color);

impl TryFrom<String> for Colour {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
            .map(Self)
            .map_err(|_| format!("`{name}` is not an ANSI colour's name, an index to 255, or #rrggbb"))
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StyleSpec {
    fg: Option<Colour>,
    bg: Option<Colour>,
    bold: bool,
    dim: bool,
    reverse: bool,
}

static STYLES: LazyLock<HashMap<Tone, Style>> = LazyLock::new(|| {
    let source = match settings().theme.unwrap_or(Theme::Dark) {
        Theme::Dark => include_str!("../../assets/themes/dark.yaml"),
        Theme::Light => include_str!("../../assets/themes/light.yaml"),
        Theme::Mono => include_str!("../../assets/themes/mono.yaml"),
    };
    let mut paints: HashMap<Tone, StyleSpec> = serde_saphyr::from_str(source).expect("the bundled theme is valid");
    paints.extend(&settings().colours);
    let style = |StyleSpec { fg, bg, bold, dim, reverse }| {
        let style = Style { fg: fg.map(|colour| colour.0), bg: bg.map(|colour| colour.0), ..Style::new() };
        let style = if bold { style.bold() } else { style };
        let style = if dim { style.dim() } else { style };
        if reverse { style.reversed() } else { style }
    };
    paints.into_iter().map(|(tone, paint)| (tone, style(paint))).collect()
});

impl Tone {
    pub fn style(self) -> Style {
        STYLES.get(&self).copied().unwrap_or_default()
    }

    /// One line of text in this tone. Control characters are escaped here, so any text is safe.
    pub fn on(self, text: impl AsRef<str>) -> Span<'static> {
        Span::styled(one_line(text.as_ref()), self.style())
    }

    /// Like `on`, for text from a model, a tool or a person. ASCII mode leaves it unchanged.
    pub fn quote(self, text: impl AsRef<str>) -> Span<'static> {
        Span::styled(one_line(text.as_ref()), quoted(self.style()))
    }
}

pub fn can_draw_pictures() -> bool {
    !settings().ascii && settings().theme != Some(Theme::Mono)
}

fn ascii_for(shape: &str) -> Option<&'static str> {
    ASCII.iter().find(|(_, shapes)| shapes.contains(shape)).map(|(plain, _)| *plain)
}

/// Converts the console's own symbols for ASCII mode. Use it within quoted text, which [`apply_ascii_mode`] skips.
pub fn shapes(own: &str) -> Cow<'_, str> {
    let shape = |character| ascii_for(character).unwrap_or(character);
    if settings().ascii { own.split_inclusive(|_| true).map(shape).collect() } else { own.into() }
}

/// Marks text that is not the console's own, so that ASCII mode leaves it unchanged.
pub fn quoted(style: Style) -> Style {
    if settings().ascii { style.add_modifier(QUOTED) } else { style }
}

/// In ASCII mode, redraws the shapes of a finished frame.
pub fn apply_ascii_mode(buffer: &mut Buffer) {
    if !settings().ascii {
        return;
    }
    for cell in &mut buffer.content {
        if cell.modifier.contains(QUOTED) {
            cell.modifier.remove(QUOTED);
        } else if !cell.symbol().is_ascii()
            && let Some(plain) = ascii_for(cell.symbol())
        {
            cell.set_symbol(plain);
        }
    }
}
