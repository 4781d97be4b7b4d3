//! Draws a terminal's screen as SVG.

use std::fmt::Write;

use vt100::{Color, Screen};

const CELL: (u16, u16) = (9, 18);
const MARGIN: u16 = 12;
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

pub fn draw(screen: &Screen, [background, foreground]: &[&str; 2]) -> String {
    let (rows, columns) = (screen.size().0.get(), screen.size().1.get());
    let (mut fills, mut glyphs) = (String::new(), String::new());
    for (row, column) in (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column))) {
        let cell = screen.cell(row, column).unwrap();
        let (x, y) = (MARGIN + column * CELL.0, MARGIN + row * CELL.1);
        if cell.bgcolor() != Color::Default {
            let (fill, width) = (colour(cell.bgcolor(), background), CELL.0 * (1 + u16::from(cell.is_wide())));
            writeln!(fills, r#"<rect x="{x}" y="{y}" width="{width}" height="{}" fill="{fill}"/>"#, CELL.1).unwrap();
        }
        if let Some((top, height)) = block(cell.contents()) {
            let (fill, y, width) = (colour(cell.fgcolor(), foreground), f64::from(y) + top, CELL.0);
            writeln!(fills, r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{fill}"/>"#).unwrap();
        } else if !cell.contents().trim().is_empty() {
            let (fill, text) =
                (colour(cell.fgcolor(), foreground), cell.contents().replace('&', "&amp;").replace('<', "&lt;"));
            let weight = if cell.bold() { "bold" } else { "normal" };
            writeln!(glyphs, r#"<text x="{x}" y="{}" fill="{fill}" font-weight="{weight}">{text}</text>"#, y + 14)
                .unwrap();
        }
    }
    let (width, height) = (columns * CELL.0 + 2 * MARGIN, rows * CELL.1 + 2 * MARGIN);
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="DejaVu Sans Mono" font-size="15">
<rect width="100%" height="100%" rx="8" fill="{background}"/>
<g shape-rendering="crispEdges">{fills}</g>
{glyphs}</svg>
"#
    )
}
