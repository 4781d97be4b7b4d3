//! The Calls pane: every tool call with its state and latency, and the run's percentiles.

use std::{cmp::Reverse, fmt::Write};

use strum::{Display, EnumString, VariantArray, VariantNames};

use super::{
    Pane, PaneOptions, PaneResponse,
    filtered_rows::{FilteredRows, RowInfo},
};
use crate::console::{prelude::*, views::detail};

const BAR_CELLS: usize = 6;
const SPARK_CALLS: usize = 12;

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

impl CallOrder {
    pub const NAMES: &[&str] = <Self as VariantNames>::VARIANTS;

    pub fn next(self) -> Self {
        <Self as VariantArray>::VARIANTS[cycle(self as usize, Self::NAMES.len(), true)]
    }

    /// The longest times come first. Delegations come after all tools, because each lasts as long as a whole task.
    fn sort(self, calls: &mut [&Call], cx: &Context) {
        match self {
            Self::Time => {}
            Self::Latency => calls.sort_by_cached_key(|call| (call.child.is_some(), Reverse(call.elapsed(cx.now)))),
            Self::Wait => calls.sort_by_cached_key(|call| Reverse(call.waited(cx.now))),
            Self::Tool => calls.sort_by_key(|call| &call.tool),
            Self::Agent => calls.sort_by_cached_key(|call| cx.agent_of(call.task)),
        }
    }
}

#[derive(Default)]
pub struct CallsPane {
    rows: FilteredRows,
    cursor: Cursor,
    sort: CallOrder,
    /// The filtered rows in that order. It is unused when they are sorted by time.
    sorted: Throttled<(), Vec<CallId>>,
}

impl CallsPane {
    fn len(&self) -> usize {
        self.sorted.last().map_or(self.rows.len(), Vec::len)
    }

    fn call<'a>(&self, row: usize, options: PaneOptions, cx: &'a Context) -> Option<&'a Call> {
        cx.store.calls.get(match self.sorted.last() {
            Some(sorted) => sorted.get(row)?,
            None => self.rows.get(row, &options.run.calls)?,
        })
    }
}

/// Why the calls cannot be listed yet. All the calls of a long run are read only once the pane has the focus.
fn missing_steps(options: PaneOptions, cx: &Context) -> Option<String> {
    let scope = match options.narrowed_to(cx) {
        Some(task) => StepScope::Subtree(task),
        None if !options.focused && cx.store.has_unread_tasks(options.run.id) => {
            let key = key_for(Action::Pane(2));
            return Some(format!("This run is long.\nSelect a task for its calls, or press {key} for all."));
        }
        None => StepScope::Run(options.run.id),
    };
    (!cx.has_steps(scope)).then(|| cx.reading_message(scope))
}

/// Scales `elapsed` to a number from 1 to `steps`.
fn level(elapsed: Duration, longest: Duration, steps: usize) -> usize {
    ((elapsed.as_micros() * steps as u128 / longest.as_micros().max(1)) as usize).clamp(1, steps)
}

fn bar(elapsed: Duration, longest: Duration) -> String {
    let halves = level(elapsed, longest, 2 * BAR_CELLS);
    "━".repeat(halves / 2) + &"╸".repeat(halves % 2)
}

impl Pane for CallsPane {
    fn refresh(&mut self, options: PaneOptions, cx: &Context) {
        if missing_steps(options, cx).is_some() {
            return;
        }
        let is_new_list = self.rows.refresh(options.run.calls.len(), options, cx, |position| {
            let call = &cx.store.calls[&options.run.calls[position]];
            let text = move |text: &mut String| {
                let (agent, arguments) = (cx.agent_of(call.task), truncate(call.arguments.preview(), 200));
                text.extend([agent, " ", &call.tool, " ", arguments]);
                write!(text, " {} {} {}", call.id, call.task, call.state())
            };
            RowInfo { task: call.task, is_final: call.output.is_some(), failed: call.has_failed(), text }
        });
        if is_new_list | (std::mem::replace(&mut self.sort, cx.selection.sort) != cx.selection.sort) {
            self.sorted = Throttled::default();
            self.cursor = Cursor::default();
            if self.sort == CallOrder::Time {
                self.cursor.follow_end();
            }
        }
    }

    fn cursor(&mut self) -> &mut Cursor {
        &mut self.cursor
    }

    fn copyable(&self, options: PaneOptions, cx: &Context) -> Option<Payload> {
        if missing_steps(options, cx).is_some() {
            return None;
        }
        self.call(self.cursor.index, options, cx).map(|call| detail::result_or_arguments(call, &cx.store))
    }

    fn title_note(&self, options: PaneOptions, room: usize, cx: &Context) -> Vec<Span<'static>> {
        if cx.selection.sort != CallOrder::Time {
            return vec![Tone::Heading.on(format!("by {}", cx.selection.sort))];
        }
        let mut note = Vec::new();
        if cx.store.has_unread_tasks(options.run.id) {
            return note;
        }
        for (name, quantile) in [("p50 ", 0.5), ("  p95 ", 0.95)] {
            let Some(value) = options.run.latencies.quantile(quantile) else { return note };
            note.extend([Tone::Dim.on(name), Tone::Plain.on(latency(value))]);
        }
        if room > spans_width(&note) + SPARK_CALLS + 2 {
            let newest = cx.store.get_calls(options.run.calls.iter().rev().take(4 * SPARK_CALLS));
            let recent: Vec<_> =
                newest.filter(|call| call.child.is_none()).filter_map(Call::latency).take(SPARK_CALLS).collect();
            let longest = recent.iter().max().copied().unwrap_or_default();
            let spark =
                recent.iter().rev().map(|each| ["▁", "▂", "▃", "▄", "▅", "▆", "▇"][level(*each, longest, 7) - 1]);
            note.push(Tone::Working.on(format!("  {}", spark.collect::<String>())));
        }
        note
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, options: PaneOptions, cx: &Context) {
        if let Some(why) = missing_steps(options, cx) {
            return empty_state(frame, area, &why);
        }
        if self.sort != CallOrder::Time {
            self.sorted.get((), cx, || {
                let mut calls: Vec<_> = cx.store.get_calls(self.rows.all(&options.run.calls)).collect();
                self.sort.sort(&mut calls, cx);
                calls.iter().map(|call| call.id).collect()
            });
        }
        if self.len() == 0 {
            return options.draw_empty(frame, area, "calls", cx);
        }
        let width = usize::from(area.width);
        let window = self.cursor.window(self.len(), area);
        let visible: Vec<_> = window.filter_map(|row| self.call(row, options, cx)).collect();
        let id_width = widest(visible.iter().map(|call| call.id.to_string()), 8);
        let agent_width = if width >= 54 { widest(visible.iter().map(|call| cx.agent_of(call.task)), 14) } else { 0 };
        let mark_width = if visible.iter().any(|call| call.is_observed()) { 9 } else { 0 };
        let tool_width = widest(visible.iter().map(|call| &call.tool), 32) + mark_width;
        // A delegation lasts as long as a whole task, and would flatten every other bar.
        let tool_time = |call: &Call| if call.child.is_none() { call.elapsed(cx.now) } else { None };
        let longest = visible.iter().filter_map(|call| tool_time(call)).max().unwrap_or_default();
        let rows = visible.iter().map(|call| {
            let mark = call_mark(call, &cx.store);
            let figure = match call.elapsed(cx.now) {
                _ if self.sort == CallOrder::Wait => Tone::Attention.on(latency(call.waited(cx.now))),
                Some(elapsed) if call.succeeded() => Tone::Plain.on(latency(elapsed)),
                Some(elapsed) if call.state() != CallState::Canceled => mark.tone.on(latency(elapsed)),
                _ => mark.tone.on(&mark.word),
            };
            let progress = cx.live.progress_of(call);
            let mut tool = vec![Tone::Plain.on(&call.tool)];
            if call.is_observed() {
                tool.insert(0, Tone::Dim.on("observed "));
            }
            if width < 70 {
                tool.extend(call.child.map(|child| Tone::Dim.on(format!(" {}", cx.agent_of(child)))));
            }
            let row = Row::new()
                .text(mark.tone.on(mark.shape))
                .left(id_width, [Tone::Dim.on(call.id.to_string())])
                .left(agent_width, [Tone::Plain.on(cx.agent_of(call.task))]);
            let row = if width >= 70 {
                let summary = || Tone::Dim.quote(arguments_summary(&call.arguments));
                row.left(tool_width, tool).fill([progress.map_or_else(summary, |it| Tone::Working.on(it.label()))])
            } else {
                tool.extend(progress.map(|progress| Tone::Working.on(format!(" {}", progress.label()))));
                row.fill(tool)
            };
            let bar = match progress.and_then(|progress| progress.share()) {
                Some(share) => meter(share, BAR_CELLS, Tone::Good).into(),
                None => tool_time(call).map_or(Vec::new(), |elapsed| vec![Tone::Working.on(bar(elapsed, longest))]),
            };
            row.right(if call.state() == CallState::Canceled { 8 } else { 7 }, figure)
                .left(if width >= 62 { BAR_CELLS } else { 0 }, bar)
        });
        self.cursor.draw(frame, area, options.highlight(), rows);
    }

    fn act(&mut self, action: Action, options: PaneOptions, cx: &Context) -> Option<PaneResponse> {
        if missing_steps(options, cx).is_some() {
            return None;
        }
        if action != Action::Open {
            return self.cursor.act(action, self.len()).then_some(PaneResponse::Moved);
        }
        Some(PaneResponse::Open(Box::new(detail::call(self.call(self.cursor.index, options, cx)?.id, cx))))
    }
}
