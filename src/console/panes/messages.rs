//! The Messages pane: what agents and the operator have said to each other, oldest first.
//! Where there is room for lanes, it is a sequence diagram.

use std::fmt::Write;

use super::{
    Pane, PaneOptions, PaneResponse,
    filtered_rows::{FilteredRows, RowInfo},
    lanes::Participants,
    position,
};
use crate::console::{prelude::*, views::detail};

/// The lanes leave at least this many cells for the rest of a row.
const MIN_TEXT_WIDTH: usize = 32;

#[derive(Default)]
pub struct MessagesPane {
    participants: Participants,
    rows: FilteredRows,
    cursor: Cursor,
}

/// The parent is always on the left, so that the arrow of a reply points back.
fn sides<'a>(message: &Message, state: &'a State) -> (&'a str, &'static str, &'a str) {
    let (from, to) = (state.name_of(message.from), state.name_of(message.to));
    if message.from == Participant::Task(message.task) { (to, "◀─", from) } else { (from, "─▶", to) }
}

impl Pane for MessagesPane {
    fn refresh(&mut self, options: PaneOptions, cx: &Context) {
        let is_new_list = self.rows.refresh(options.run.messages.len(), options, cx, |position| {
            let message = &options.run.messages[position];
            let text = move |text: &mut String| {
                let [from, to] = [message.from, message.to].map(|party| cx.store.name_of(party));
                let label = message_label(message, &cx.store);
                write!(text, "{} {label} {from} {to} {}", message.task, message.text.preview())
            };
            RowInfo { task: message.task, is_final: true, failed: message.kind == MessageKind::Failed, text }
        });
        if is_new_list {
            self.cursor.follow_end();
        }
    }

    fn cursor(&mut self) -> &mut Cursor {
        &mut self.cursor
    }

    fn copyable(&self, options: PaneOptions, _cx: &Context) -> Option<Payload> {
        Some(self.rows.get(self.cursor.index, &options.run.messages)?.text.clone())
    }

    fn title_note(&self, options: PaneOptions, _room: usize, _cx: &Context) -> Vec<Span<'static>> {
        position(&self.cursor, self.rows.len(), options)
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, options: PaneOptions, cx: &Context) {
        if self.rows.len() == 0 {
            return options.draw_empty(frame, area, "messages", cx);
        }
        let width = usize::from(area.width);
        let mut visible_in = |area| {
            let window = self.cursor.window(self.rows.len(), area);
            window.filter_map(|row| self.rows.get(row, &options.run.messages)).collect::<Vec<_>>()
        };
        let room = if width < 70 || area.height < 4 { 0 } else { (width - MIN_TEXT_WIDTH).min(width * 3 / 5) };
        let lanes = self.participants.lanes(options.run, &visible_in(area), room, &cx.store);
        let clock_width =
            if width >= lanes.as_ref().map_or(70, |lanes| lanes.width() + MIN_TEXT_WIDTH + 20) { 8 } else { 0 };
        let area = lanes.as_ref().map_or(area, |lanes| {
            column_headers(frame, area, Row::new().left(clock_width, []).left(lanes.width(), lanes.headers()))
        });
        let visible = visible_in(area);
        let upper_width = widest(visible.iter().map(|message| sides(message, &cx.store).0), width / 4);
        let lower_width = widest(visible.iter().map(|message| sides(message, &cx.store).2), width / 4 + 1);
        let kind_width = widest(visible.iter().map(|message| message_label(message, &cx.store)), 8);
        let id_width = if width >= 60 { widest(visible.iter().map(|message| message.task.to_string()), 8) } else { 0 };
        let rows = visible.iter().map(|message| {
            let (upper, arrow, lower) = sides(message, &cx.store);
            let tone = message_tone(message.kind);
            let artifacts = message.artifacts.iter().take(3).filter_map(|id| cx.store.artifacts.get(id));
            let artifacts = artifacts.map(|artifact| Tone::Accent.on(format!("▣ {} ", artifact.name)));
            let row = Row::new().left(clock_width, [Tone::Dim.on(cx.time_of_day(message.at))]);
            let row = match &lanes {
                Some(lanes) => row.left(lanes.width() - 3, lanes.arrow(message, &cx.store)),
                None => row
                    .right(upper_width, Tone::Plain.on(upper))
                    .text(tone.on(arrow))
                    .left(lower_width, [Tone::Plain.on(lower)]),
            };
            row.left(kind_width, [tone.on(message_label(message, &cx.store))])
                .left(id_width, [Tone::Dim.on(message.task.to_string())])
                .fill(artifacts.chain([Tone::Dim.quote(excerpt(message.text.preview(), 400))]))
        });
        self.cursor.draw(frame, area, options.highlight(), rows);
    }

    fn act(&mut self, action: Action, options: PaneOptions, cx: &Context) -> Option<PaneResponse> {
        if action != Action::Open {
            return self.cursor.act(action, self.rows.len()).then_some(PaneResponse::Moved);
        }
        let message = self.rows.get(self.cursor.index, &options.run.messages)?;
        Some(PaneResponse::Open(Box::new(detail::message(message.clone(), cx))))
    }
}
