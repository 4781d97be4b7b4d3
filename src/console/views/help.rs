//! Every key and command, from the keymap and the table of commands.

use super::reader::ReaderView;
use crate::console::{
    input::{commands::COMMANDS, keymap::keymap},
    prelude::*,
};

pub fn reader() -> ReaderView {
    let write = |document: &mut Document| {
        document.heading("Marks", "");
        document.remark(Tone::Plain, "● working  ○ queued  ◆ needs you  ‖ paused  ✓ done  ✕ failed  ■ canceled");
        for section in keymap() {
            document.heading(&section.title, "");
            for binding in &section.bindings {
                document.labelled(&binding.keys.join(" "), 18, Tone::Plain, &binding.help);
            }
        }
        document.heading("Commands", "without TASK, they act on the selected one");
        for entry in COMMANDS {
            document.labelled(&format!(":{}", entry.synopsis()), 27, Tone::Plain, entry.help);
        }
    };
    ReaderView { name: Some("help"), ..ReaderView::new("Help", write) }
}
