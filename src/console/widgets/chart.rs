//! Columns of figures over time.

use crate::console::prelude::*;

const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// One column for each value, `height` rows at `top`. Anything above zero shows.
pub fn columns(values: &[f64], top: f64, height: usize, tone: Tone) -> impl Iterator<Item = Span<'static>> {
    (0..height).rev().map(move |row| {
        let cell = |value: &f64| {
            let eighths = (value / top.max(f64::MIN_POSITIVE) * (8 * height) as f64).ceil() as usize;
            EIGHTHS[eighths.saturating_sub(8 * row).min(8)]
        };
        tone.on(values.iter().map(cell).collect::<String>())
    })
}

pub fn max_value(values: &[f64]) -> f64 {
    values.iter().copied().fold(0.0, f64::max)
}
