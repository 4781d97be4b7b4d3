//! Draws messages as a sequence diagram: a lane for each agent, and an arrow for each message.

use indexmap::IndexSet;

use crate::console::prelude::*;

/// Cells from one lane to the next.
const MIN_LANE_WIDTH: usize = 6;
const MAX_LANE_WIDTH: usize = 14;

/// The participants of a run, in the order of their first message.
#[derive(Default)]
pub struct Participants {
    run: RunId,
    read: usize,
    names: IndexSet<String>,
}

pub struct Lanes<'a> {
    names: Vec<&'a str>,
    lane_width: usize,
}

impl Participants {
    /// Lanes for the whole run, or else for the visible messages; `None` if not even those fit in `room`.
    pub fn lanes(&mut self, run: &Run, visible: &[&Message], room: usize, state: &State) -> Option<Lanes<'_>> {
        if self.run != run.id || self.read > run.messages.len() {
            *self = Self { run: run.id, ..Self::default() };
        }
        let parties = |message: &Message| [message.from, message.to].map(|party| state.name_of(party));
        let unread = &run.messages[std::mem::replace(&mut self.read, run.messages.len())..];
        self.names.extend(unread.iter().flat_map(parties).map(str::to_owned));
        let mut names: Vec<&str> = self.names.iter().map(String::as_str).collect();
        if names.len() * MIN_LANE_WIDTH > room {
            let on_view: IndexSet<&str> = visible.iter().flat_map(|message| parties(message)).collect();
            names.retain(|name| on_view.contains(name));
        }
        let lane_width = (room / names.len().max(1)).min(MAX_LANE_WIDTH);
        (lane_width >= MIN_LANE_WIDTH).then_some(Lanes { names, lane_width })
    }
}

impl Lanes<'_> {
    pub fn width(&self) -> usize {
        self.names.len() * self.lane_width
    }

    pub fn headers(&self) -> impl Iterator<Item = Span<'static>> {
        self.names.iter().flat_map(|name| fit(vec![Tone::Strong.on(cut(name, self.lane_width - 1))], self.lane_width))
    }

    pub fn arrow(&self, message: &Message, state: &State) -> Vec<Span<'static>> {
        let lane = |party| self.names.iter().position(|name| *name == state.name_of(party)).unwrap_or(0);
        let (from, to, tone) = (lane(message.from), lane(message.to), message_tone(message.kind));
        let idle = |lanes: usize| Tone::Border.on(format!("{:<1$}", "│", self.lane_width).repeat(lanes));
        let (left, right) = (from.min(to), from.max(to));
        let shaft = || "─".repeat((right - left) * self.lane_width - 2);
        let arrow = match from.cmp(&to) {
            std::cmp::Ordering::Less => format!("├{}▶│", shaft()),
            std::cmp::Ordering::Greater => format!("│◀{}┤", shaft()),
            std::cmp::Ordering::Equal => "↺".into(),
        };
        let after = format!("{:>1$}", "│", self.lane_width).repeat(self.names.len() - right - 1);
        vec![idle(left), tone.on(arrow), Tone::Border.on(after)]
    }
}
