//! The message in the status line, and the console's own notices.

use std::collections::VecDeque;

use crate::console::prelude::*;

const MAX_NOTICES: usize = 500;

#[derive(Default)]
pub struct StatusLine {
    /// Shown until the next key.
    pub message: Option<(Tone, String)>,
    /// Refusals, and notices that belong to no run. The oldest is first.
    pub notices: VecDeque<Notice>,
}

impl StatusLine {
    pub fn show(&mut self, tone: Tone, text: impl Into<String>) {
        self.message = Some((tone, text.into()));
    }

    pub fn clear(&mut self) {
        self.message = None;
    }

    pub(super) fn add_notice(&mut self, at: Time, text: Text) {
        push_bounded(&mut self.notices, Notice { at, task: None, text }, MAX_NOTICES);
    }
}

impl Context {
    pub fn show_status(&mut self, text: impl Into<String>) {
        self.status.show(Tone::Plain, text);
    }

    pub fn show_error(&mut self, text: impl Into<String>) {
        self.status.show(Tone::Bad, text);
    }
}
