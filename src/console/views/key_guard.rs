//! Lets a key answer an inbox item only if the operator can have seen the item as it now stands.

use crate::console::prelude::*;

/// An item that came on view by itself ignores keys for this long. That is less than it takes to read one,
/// and more than the gap between two presses of a repeating key.
const KEY_DELAY_MICROS: i64 = 250_000;

#[derive(Default)]
pub struct KeyGuard {
    /// The item on view, and the event that raised it.
    shown: Option<(CallId, Seq)>,
    takes_keys_from: Time,
}

impl KeyGuard {
    /// `is_chosen` means that the operator brought the item on view, so it takes keys at once.
    pub fn on_draw(&mut self, item: &InboxItem, is_readable: bool, is_chosen: bool, cx: &Context) {
        if !is_readable {
            self.shown = None;
        } else if !self.has_shown(item) {
            self.shown = Some((item.id, item.raised));
            self.takes_keys_from = Time(cx.now.0 + if is_chosen { 0 } else { KEY_DELAY_MICROS });
        }
    }

    pub fn has_shown(&self, item: &InboxItem) -> bool {
        self.shown == Some((item.id, item.raised))
    }

    pub fn reset(&mut self) {
        self.shown = None;
    }

    /// Whether the key that was just pressed may answer the item. If not, the status line says why.
    pub fn admits(&mut self, item: &InboxItem, cx: &mut Context) -> bool {
        if cx.input.stray_typing {
            cx.status.show(Tone::Attention, "That looked like typing, so nothing was done. Press again.");
            return false;
        }
        if !self.has_shown(item) {
            self.shown = None;
        } else if cx.now >= self.takes_keys_from {
            return true;
        } else {
            self.takes_keys_from = Time(cx.now.0 + KEY_DELAY_MICROS);
        }
        cx.status.show(Tone::Attention, format!("{} has only just appeared. Read it, then press again.", item.id));
        false
    }
}
