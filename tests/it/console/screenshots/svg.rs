//! Draws a terminal's screen as SVG, or several screens as an animation.

use std::fmt::Write;

use vt100::{Color, Screen};

const CELL: (u16, u16) = (9, 18);
const MARGIN: u16 = 12;
const CAPTION_HEIGHT: u16 = 36;
const FRAME_SECONDS: usize = 4;
/// A terminal's own background and foreground.
pub const DARK: [&str; 2] = ["#14171c", "#d8dee6"];
pub const LIGHT: [&str; 2] = ["#ffffff", "#1c2026"];
const ANSI: [&str; 16] = [
    "#14171c", "#d9606a", "#8cc570", "#e8bf6a", "#5a9fe0", "#c58ae0", "#56b9c6", "#c4cad2", "#606874", "#f07880",
    "#a5dc88", "#f5d488", "#74b6f5", "#d9a4f0", "#74d4e0", "#ffffff",
];

fn colour(colour: Color, default: &str) -> String {
    let (red, green, blue) = match colour {
        Color::Default => return default.into(),
        Color::Idx(index @ ..16) => return ANSI[usize::from(index)].into(),
        Color::Idx(index @ 232..) => [8 + 10 * (index - 232); 3].into(),
        Color::Idx(index) => {
            [36, 6, 1].map(|place| [0, 95, 135, 175, 215, 255][usize::from(index - 16) / place % 6]).into()
        }
        Color::Rgb(red, green, blue) => (red, green, blue),
    };
    format!("#{red:02x}{green:02x}{blue:02x}")
}

/// From where to how far down it fills its cell. Terminals draw these themselves, since a font's leave gaps.
fn block(symbol: &str) -> Option<(f64, f64)> {
    let whole = f64::from(CELL.1);
    let eighths = "▁▂▃▄▅▆▇█".chars().position(|block| symbol.starts_with(block));
    let height = eighths.map(|index| whole * (index + 1) as f64 / 8.0);
    height.map(|height| (whole - height, height)).or((symbol == "▀").then_some((0.0, whole / 2.0)))
}

/// How many cells from this one on can be drawn as one piece of text. A symbol may come from another font, with
/// another width, so it is drawn alone.
fn run_length(screen: &Screen, row: u16, start: u16) -> u16 {
    let style = |column: u16| {
        let cell = screen.cell(row, column)?;
        let is_plain = cell.contents().is_ascii() || cell.contents() == "─";
        is_plain.then(|| (cell.fgcolor(), cell.bgcolor(), cell.bold()))
    };
    let mut length = 1;
    while style(start).is_some() && style(start + length) == style(start) {
        length += 1;
    }
    length
}

fn shapes(screen: &Screen, [background, foreground]: &[&str; 2]) -> String {
    let (mut fills, mut glyphs) = (String::new(), String::new());
    for row in 0..screen.size().0.get() {
        let mut column = 0;
        while let Some(cell) = screen.cell(row, column) {
            let length = run_length(screen, row, column);
            let (x, y) = (MARGIN + column * CELL.0, MARGIN + row * CELL.1);
            let width = CELL.0 * (length + u16::from(cell.is_wide()));
            if cell.bgcolor() != Color::Default {
                let (fill, height) = (colour(cell.bgcolor(), background), CELL.1);
                writeln!(fills, r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{fill}"/>"#).unwrap();
            }
            let mut text = String::new();
            for offset in 0..length {
                let contents = screen.cell(row, column + offset).unwrap().contents();
                text += if contents.is_empty() { " " } else { contents };
            }
            let fill = colour(cell.fgcolor(), foreground);
            if let Some((top, height)) = block(&text) {
                let y = f64::from(y) + top;
                writeln!(fills, r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{fill}"/>"#).unwrap();
            } else if !text.trim().is_empty() {
                let weight = if cell.bold() { r#" font-weight="bold""# } else { "" };
                // A renderer may drop the spaces at either end.
                let x = x + CELL.0 * (text.len() - text.trim_start_matches(' ').len()) as u16;
                let text = text.trim();
                // The length keeps the columns straight in a browser that has another font.
                let width = text.chars().count() * usize::from(CELL.0);
                let fit = if length > 1 { format!(r#" textLength="{width}""#) } else { String::new() };
                let (y, text) = (y + 14, text.replace('&', "&amp;").replace('<', "&lt;").replace(' ', "\u{a0}"));
                writeln!(glyphs, r#"<text x="{x}" y="{y}" fill="{fill}"{weight}{fit}>{text}</text>"#).unwrap();
            }
            column += length;
        }
    }
    format!("<g shape-rendering=\"crispEdges\">{fills}</g>\n{glyphs}")
}

fn size(screen: &Screen) -> (u16, u16) {
    (screen.size().1.get() * CELL.0 + 2 * MARGIN, screen.size().0.get() * CELL.1 + 2 * MARGIN)
}

/// At this font size, a character of DejaVu Sans Mono is as wide as a cell.
fn document((width, height): (u16, u16), background: &str, content: &str) -> String {
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" height="{height}" font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="14.95">
<rect width="100%" height="100%" rx="8" fill="{background}"/>
{content}</svg>
"#
    )
}

pub fn draw(screen: &Screen, palette: &[&str; 2]) -> String {
    document(size(screen), palette[0], &shapes(screen, palette))
}

/// Shows each screen in turn above its caption, in a loop. A viewer that does not animate shows the first.
pub fn animate(frames: &[(Screen, &str)], palette: &[&str; 2]) -> String {
    let (width, height) = size(&frames[0].0);
    let mut content = String::new();
    for (index, (screen, caption)) in frames.iter().enumerate() {
        let mut values = vec!["hidden"; frames.len()];
        values[index] = "visible";
        writeln!(
            content,
            r#"<g visibility="{first}"><animate attributeName="visibility" values="{values}" dur="{seconds}s" repeatCount="indefinite"/>
{shapes}<text x="50%" y="{y}" text-anchor="middle" font-size="17" font-weight="bold" fill="{fill}">{caption}</text></g>"#,
            first = values[0],
            values = values.join(";"),
            seconds = frames.len() * FRAME_SECONDS,
            shapes = shapes(screen, palette),
            y = height + CAPTION_HEIGHT / 2,
            fill = ANSI[11],
        )
        .unwrap();
    }
    document((width, height + CAPTION_HEIGHT), palette[0], &content)
}
