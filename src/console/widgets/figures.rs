//! Times, sizes and counts in few characters.

use std::time::Duration;

/// `2:31`, `1:02:31` or `3d 4h`.
pub fn clock(elapsed: Duration) -> String {
    match elapsed.as_secs() {
        seconds @ ..3600 => format!("{}:{:02}", seconds / 60, seconds % 60),
        seconds @ 3600..86400 => format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60),
        seconds => format!("{}d {}h", seconds / 86400, seconds / 3600 % 24),
    }
}

/// `0.4 ms`, `840 ms`, `12.5 s` or `2:31`.
pub fn latency(elapsed: Duration) -> String {
    match elapsed.as_micros() {
        ..100 => "<0.1 ms".into(),
        micros @ 100..9_950 => format!("{:.1} ms", micros as f64 / 1e3),
        micros @ 9_950..1_000_000 => format!("{} ms", (micros + 500) / 1000),
        1_000_000..60_000_000 => format!("{:.1} s", elapsed.as_secs_f64()),
        _ => clock(elapsed),
    }
}

/// `950`, `48.2k` or `1.3M`.
pub fn amount(number: u64) -> String {
    match number {
        ..1_000 => number.to_string(),
        1_000..999_950 => format!("{:.1}k", number as f64 / 1e3),
        _ => format!("{:.1}M", number as f64 / 1e6),
    }
}

pub fn size(bytes: u64) -> String {
    match bytes {
        ..1_000 => format!("{bytes} B"),
        1_000..999_500 => format!("{:.0} kB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}

pub use crate::protocol::pluralize as count;

/// `lead, writer`.
pub fn names(names: &[impl AsRef<str>], none: &str) -> String {
    if names.is_empty() { none.into() } else { names.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(", ") }
}
