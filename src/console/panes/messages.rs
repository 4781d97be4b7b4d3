//! The Messages pane: what agents and the operator have said to each other, oldest first.
//! Where there is room for lanes, it is a sequence diagram.

use std::fmt::Write;

use super::{
    Lens, Pane, Reaction,
    lanes::Cast,
    position,
    sieve::{Grain, Sieve},
};
use crate::console::{prelude::*, views::detail};

/// Lanes leave at least this for the rest of a row.
const WORDS_WIDTH: usize = 32;

pub struct Messages {
    cast: Cast,
    sieve: Sieve,
    cursor: Cursor,
}

impl Messages {
    pub fn new() -> Self {
        Self { cast: Cast::default(), sieve: Sieve::default(), cursor: Cursor::at_end() }
    }

    fn refresh(&mut self, lens: Lens, cx: &Context) {
        self.cursor.following |= self.sieve.sift(lens.run.messages.len(), lens, cx, |position| {
            let Message { task, kind, from, to, text, .. } = &lens.run.messages[position];
            let name = |party: &Party| cx.state.name_of(*party);
            Grain {
                task: *task,
                settled: true,
                faulty: *kind == MessageKind::Failed,
                text: move |row: &mut String| {
                    write!(row, "{task} {kind} {} {} {}", name(from), name(to), text.preview())
                },
            }
        });
    }
}

/// The party above stands on the left, so that replies point back.
fn sides<'a>(message: &Message, state: &'a State) -> (&'a str, &'static str, &'a str) {
    let (from, to) = (state.name_of(message.from), state.name_of(message.to));
    if message.from == Party::Task(message.task) { (to, "◀─", from) } else { (from, "─▶", to) }
}

impl Pane for Messages {
    fn title(&self) -> &'static str {
        "Messages"
    }

    fn cursor(&mut self) -> &mut Cursor {
        &mut self.cursor
    }

    fn copyable(&self, lens: Lens, _cx: &Context) -> Option<Payload> {
        Some(lens.run.messages.get(self.sieve.get(self.cursor.index)?)?.text.clone())
    }

    fn note(&mut self, lens: Lens, _room: usize, cx: &Context) -> Vec<Span<'static>> {
        self.refresh(lens, cx);
        position(&self.cursor, self.sieve.len(), lens)
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, lens: Lens, cx: &Context) {
        self.refresh(lens, cx);
        if self.sieve.len() == 0 {
            return lens.draw_empty(frame, area, "messages", cx);
        }
        let width = usize::from(area.width);
        let mut visible_in = |area| {
            let window = self.cursor.window(self.sieve.len(), area);
            Vec::from_iter(window.filter_map(|row| lens.run.messages.get(self.sieve.get(row)?)))
        };
        let room = if width < 70 || area.height < 4 { 0 } else { (width - WORDS_WIDTH).min(width * 3 / 5) };
        let lanes = self.cast.lanes(lens.run, &visible_in(area), room, &cx.state);
        let clock_width =
            if width >= lanes.as_ref().map_or(70, |lanes| lanes.width() + WORDS_WIDTH + 20) { 8 } else { 0 };
        let area = lanes.as_ref().map_or(area, |lanes| {
            column_heads(frame, area, Row::new().left(clock_width, []).left(lanes.width(), lanes.heads()))
        });
        let visible = visible_in(area);
        let upper_width = widest(visible.iter().map(|message| sides(message, &cx.state).0), width / 4);
        let lower_width = widest(visible.iter().map(|message| sides(message, &cx.state).2), width / 4 + 1);
        let kind_width = widest(visible.iter().map(|message| message.kind.to_string()), 8);
        let id_width = if width >= 60 { widest(visible.iter().map(|message| message.task.to_string()), 8) } else { 0 };
        let rows = visible.iter().map(|message| {
            let (upper, arrow, lower) = sides(message, &cx.state);
            let tone = message_tone(message.kind);
            let artifacts = message.artifacts.iter().take(3).filter_map(|id| cx.state.artifacts.get(id));
            let artifacts = artifacts.map(|artifact| Tone::Accent.on(format!("▣ {} ", artifact.name)));
            let row = Row::new().left(clock_width, [Tone::Dim.on(cx.time_of_day(message.at))]);
            let row = match &lanes {
                Some(lanes) => row.left(lanes.width() - 3, lanes.arrow(message, &cx.state)),
                None => row
                    .right(upper_width, Tone::Plain.on(upper))
                    .text(tone.on(arrow))
                    .left(lower_width, [Tone::Plain.on(lower)]),
            };
            row.left(kind_width, [tone.on(message.kind.to_string())])
                .left(id_width, [Tone::Dim.on(message.task.to_string())])
                .fill(artifacts.chain([Tone::Dim.quote(opening(message.text.preview(), 400))]))
        });
        self.cursor.draw(frame, area, lens.highlight(), rows);
    }

    fn act(&mut self, action: Action, lens: Lens, cx: &Context) -> Option<Reaction> {
        self.refresh(lens, cx);
        if action != Action::Open {
            return self.cursor.act(action, self.sieve.len()).then_some(Reaction::Moved);
        }
        let message = lens.run.messages.get(self.sieve.get(self.cursor.index)?)?;
        Some(Reaction::Open(Box::new(detail::message(message.clone(), cx))))
    }
}
