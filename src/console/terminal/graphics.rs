//! Pictures that the terminal draws itself, by the kitty, iTerm2 or sixel protocol.
//!
//! The terminal is never queried. The protocol comes from environment variables or the operator's settings.

use std::{error::Error, io::Cursor, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use icy_sixel::SixelImage;
use image::{ImageFormat, RgbImage, RgbaImage, buffer::ConvertBuffer};
use ratatui::layout::{Position, Rect};
use serde::Deserialize;

use crate::console::settings::settings;

/// Kitty keeps pictures apart from the text, and frees them only when told.
const KITTY_ERASE: &str = "\x1b_Ga=d,d=A,q=2\x1b\\";
/// The most bytes that kitty accepts in one escape sequence.
const KITTY_CHUNK: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ImageProtocol {
    Kitty,
    Iterm2,
    Sixel,
    Blocks,
}

/// A terminal that draws pictures.
#[derive(Clone, Copy, PartialEq)]
pub struct Graphics {
    protocol: ImageProtocol,
    /// Pixels across and down a cell.
    pub cell: (u32, u32),
}

/// An encoded image and its position. `screen` is kept because a resize erases the image, which must then be redrawn.
#[derive(PartialEq)]
pub struct PlacedImage {
    pub code: Arc<str>,
    pub at: Position,
    pub screen: Rect,
}

fn detect_protocol(variable: impl Fn(&str) -> String) -> ImageProtocol {
    let (term, program) = (variable("TERM"), variable("TERM_PROGRAM"));
    match (term.as_str(), program.as_str()) {
        // A multiplexer inherits the variables of a terminal, and does not pass its pictures on.
        _ if term.starts_with("tmux") || term.starts_with("screen") => ImageProtocol::Blocks,
        _ if ["TMUX", "STY", "ZELLIJ"].iter().any(|name| !variable(name).is_empty()) => ImageProtocol::Blocks,
        ("xterm-kitty" | "xterm-ghostty", _) => ImageProtocol::Kitty,
        (_, "iTerm.app" | "WezTerm") => ImageProtocol::Iterm2,
        ("foot" | "foot-extra" | "mlterm" | "contour", _) => ImageProtocol::Sixel,
        _ => ImageProtocol::Blocks,
    }
}

impl Graphics {
    /// Returns `None` if half blocks must be used, as in a terminal that does not report its size in pixels.
    pub fn detect() -> Option<Self> {
        let protocol =
            settings().images.unwrap_or_else(|| detect_protocol(|name| std::env::var(name).unwrap_or_default()));
        if protocol == ImageProtocol::Blocks {
            return None;
        }
        let size = rustix::termios::tcgetwinsize(std::io::stdout()).ok()?;
        let cell = (size.ws_xpixel.checked_div(size.ws_col)?.into(), size.ws_ypixel.checked_div(size.ws_row)?.into());
        (cell.0 > 0 && cell.1 > 0).then_some(Self { protocol, cell })
    }

    /// The escape sequence that removes the image, if clearing the screen is not enough.
    pub fn erase_sequence(picture: &PlacedImage) -> &'static str {
        if picture.code.starts_with("\x1b_G") { KITTY_ERASE } else { "" }
    }

    /// It is made from the pixels alone, so no byte of an outside file reaches the terminal.
    pub fn encode(self, pixels: &RgbImage) -> Result<String, Box<dyn Error>> {
        if self.protocol == ImageProtocol::Sixel {
            let (rgba, width, height): (RgbaImage, _, _) = (pixels.convert(), pixels.width(), pixels.height());
            return Ok(SixelImage::try_from_rgba(rgba.into_raw(), width as usize, height as usize)?.encode()?);
        }
        let mut png = Cursor::new(Vec::new());
        pixels.write_to(&mut png, ImageFormat::Png)?;
        let (bytes, text) = (png.get_ref().len(), BASE64_STANDARD.encode(png.get_ref()));
        if self.protocol == ImageProtocol::Iterm2 {
            let (columns, rows) = (pixels.width().div_ceil(self.cell.0), pixels.height().div_ceil(self.cell.1));
            return Ok(format!("\x1b]1337;File=inline=1;size={bytes};width={columns};height={rows}:{text}\x07"));
        }
        let chunk = |start: usize| {
            let end = text.len().min(start + KITTY_CHUNK);
            // The keys show a PNG at once and leave the cursor in place. `q=2` stops a reply, which would be read as
            // keys.
            let keys = if start == 0 { "a=T,f=100,C=1," } else { "" };
            format!("\x1b_G{keys}q=2,m={};{}\x1b\\", u8::from(end < text.len()), &text[start..end])
        };
        Ok((0..text.len()).step_by(KITTY_CHUNK).map(chunk).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_is_known_by_its_variables_except_behind_a_multiplexer() {
        let of = |set: &str| {
            detect_protocol(|name| {
                set.split(' ').find_map(|it| it.strip_prefix(name)?.strip_prefix('=')).unwrap_or("").into()
            })
        };
        let terminals = ["TERM=xterm-kitty", "TERM_PROGRAM=WezTerm", "TERM=foot", "TERM=xterm", "TERM=foot TMUX=1"];
        let expected = [
            ImageProtocol::Kitty,
            ImageProtocol::Iterm2,
            ImageProtocol::Sixel,
            ImageProtocol::Blocks,
            ImageProtocol::Blocks,
        ];
        assert_eq!(terminals.map(of), expected);
    }

    #[test]
    fn sixels_hold_the_pictures_pixels() {
        let pixels = RgbImage::from_fn(3, 12, |_, y| image::Rgb(if y == 0 { [255, 0, 0] } else { [0, 0, 255] }));
        let code = Graphics { protocol: ImageProtocol::Sixel, cell: (8, 16) }.encode(&pixels).unwrap();
        let (decoded, expected): (_, RgbaImage) = (SixelImage::decode(code.as_bytes()).unwrap(), pixels.convert());
        assert_eq!((decoded.dimensions(), decoded.pixels), ((3, 12), expected.into_raw()));
    }
}
