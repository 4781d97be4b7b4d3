//! The demo, on a copy of this repository.

use std::path::Path;

use super::{Camera, Stop, THEMES};
use crate::support::{Project, TEAM};

const TOUR: &[Stop] = &[
    ("", "wants to write", "board"),
    ("D", "Flow of", "graph"),
    ("1a", "y approve", "inbox"),
    ("y", "t1 completed", "finished"),
    ("9", "Protocol", "servers"),
    ("c", "Call a tool of", "choose-tool"),
    ("\r", "Enter call", "by-hand"),
    ("\x03L", "in this process", "fleet-none"),
    ("0", "Offered", "skills"),
    (":search report\r", "hits", "search"),
    ("4\r", "Made by", "artifact"),
    ("7", "operator", "sequence"),
    ("z1j\rv[", "Step 1 of", "inspector"),
    ("1ku", "Undo the writes", "undo"),
    ("n?", "Everywhere", "help"),
];

#[test]
#[ignore = "writes pictures; run by assets/screenshots/make"]
fn of_the_demo() {
    let source = std::env::var("SCREENSHOT_SOURCE").unwrap();
    for theme in THEMES {
        Camera::open(&mut Project::new(TEAM), &["demo", &source], theme).tour(TOUR);
        std::fs::remove_file(Path::new(&source).join("flightdeck-report.md")).unwrap();
    }
}
