//! The orders in which calls can be listed.

use std::cmp::Reverse;

use strum::{Display, EnumString, VariantArray, VariantNames};

use crate::console::prelude::*;

#[derive(Clone, Copy, Default, PartialEq, Display, EnumString, VariantArray, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum CallOrder {
    #[default]
    Time,
    Latency,
    Wait,
    Tool,
    Agent,
}

/// Its latency, or how long it has run so far.
pub fn elapsed(call: &Call, now: Time) -> Option<Duration> {
    if call.state() == CallState::Running { Some(now.since(call.started?)) } else { call.latency() }
}

/// The time from when the call was requested until it started, or ended without starting.
pub fn waited(call: &Call, now: Time) -> Duration {
    call.started.or(call.ended).unwrap_or(now).since(call.opened)
}

impl CallOrder {
    pub const NAMES: &[&str] = <Self as VariantNames>::VARIANTS;

    pub fn next(self) -> Self {
        <Self as VariantArray>::VARIANTS[cycle(self as usize, Self::NAMES.len(), true)]
    }

    /// The longest times come first. Delegations come after all tools, because each lasts as long as a whole task.
    pub fn sort(self, calls: &mut [&Call], cx: &Context) {
        match self {
            Self::Time => {}
            Self::Latency => calls.sort_by_cached_key(|call| (call.child.is_some(), Reverse(elapsed(call, cx.now)))),
            Self::Wait => calls.sort_by_cached_key(|call| Reverse(waited(call, cx.now))),
            Self::Tool => calls.sort_by_key(|call| &call.tool),
            Self::Agent => calls.sort_by_cached_key(|call| cx.agent_of(call.task)),
        }
    }
}
