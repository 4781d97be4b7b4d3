//! The run as a waterfall: what each task waited on and when, and the critical path.

use super::inspector::Inspector;
use crate::console::prelude::*;

/// In the order of `TimeCategory`. Each has a shape of its own, for a screen without colour.
const CATEGORY_STYLES: [(&str, &str, Tone); 5] = [
    ("model", "▆", Tone::Working),
    ("tool", "▃", Tone::Good),
    ("operator", "░", Tone::Attention),
    ("queue", "·", Tone::Dim),
    ("children", "─", Tone::Dim),
];
/// Deeper tasks are indented no further.
const MAX_INDENT: usize = 6;
/// The smallest distance between two ticks of the axis.
const MIN_TICK_CELLS: f64 = 10.0;

#[derive(Default)]
pub struct TimelineView {
    cursor: Cursor,
    selected: Option<TaskId>,
    layout: Throttled<RunId, TimelineLayout>,
}

#[derive(Default)]
struct TimelineLayout {
    rows: Vec<(TaskId, usize)>,
    name_width: usize,
    path: CriticalPath,
}

impl TimelineLayout {
    fn new(run: &Run, root: &Task, cx: &Context) -> Self {
        let rows = waterfall(run, &cx.store);
        let names = rows.iter().map(|(id, depth)| depth.min(&MAX_INDENT) + widest([cx.agent_of(*id)], usize::MAX));
        let id_width = widest(run.tasks.last().map(TaskId::to_string), usize::MAX);
        Self { name_width: names.max().unwrap_or(0) + id_width + 3, rows, path: cx.store.critical_path(root, cx.now) }
    }
}

/// Each task with its depth, parents first.
fn waterfall(run: &Run, state: &State) -> Vec<(TaskId, usize)> {
    let roots = run.tasks.iter().rev().filter(|id| state.tasks.get(id).is_some_and(|task| task.parent.is_none()));
    let (mut stack, mut rows): (Vec<_>, _) = (roots.map(|id| (*id, 0)).collect(), Vec::new());
    while let Some((id, depth)) = stack.pop() {
        rows.push((id, depth));
        let children = state.tasks.get(&id).into_iter().flat_map(|task| task.children.iter().rev());
        stack.extend(children.map(|child| (*child, depth + 1)));
    }
    rows
}

/// Each cell shows what took most of its time. Waiting shows only where the task did nothing itself.
fn bar(task: &Task, (began, length): (Time, Duration), cells: usize, cx: &Context) -> Vec<Span<'static>> {
    let place = |at: Time| at.since(began).as_secs_f64() / length.as_secs_f64() * cells as f64;
    let mut weights = vec![[0.0_f64; 5]; cells];
    let mut add = |from: Time, to: Time, category: TimeCategory, weight: f64| {
        let (from, to) = (place(from), place(to));
        let first = (from as usize).min(cells.saturating_sub(1));
        for (cell, sums) in weights.iter_mut().enumerate().take((to.ceil() as usize).max(first + 1)).skip(first) {
            sums[category as usize] += weight * (to.min(cell as f64 + 1.0) - from.max(cell as f64)).max(1e-3);
        }
    };
    add(task.created, task.end_or(cx.now), TimeCategory::Queue, 1e-15);
    for span in cx.store.task_spans(task, cx.now) {
        add(span.from, span.to, span.category, if span.category == TimeCategory::Children { 1e-8 } else { 1.0 });
    }
    let cell = |sums: &[f64; 5]| {
        let max = sums.iter().zip(CATEGORY_STYLES).filter(|(sum, _)| **sum > 0.0).max_by(|a, b| a.0.total_cmp(b.0));
        max.map_or(Span::raw(" "), |(_, (_, shape, tone))| Span::styled(shape, tone.style()))
    };
    weights.iter().map(cell).collect()
}

/// The smallest round duration that is at least `min`.
fn round_up(min: Duration) -> Duration {
    let decimal = (2..7).flat_map(|power| [1, 2, 5].map(|digit| Duration::from_micros(digit * 10_u64.pow(power))));
    let of_sixty = [1, 60].into_iter().flat_map(|unit| [10, 15, 30, 60, 120, 300].map(|count| count * unit));
    let mut steps = decimal.chain(of_sixty.chain((0..40).map(|power| 43_200 << power)).map(Duration::from_secs));
    steps.find(|step| *step >= min).unwrap_or(min)
}

fn axis(length: Duration, cells: usize) -> Vec<Span<'static>> {
    let step = round_up(length.mul_f64(MIN_TICK_CELLS / cells.max(1) as f64));
    let place = |tick: u32| (((step * tick).div_duration_f64(length) * cells as f64) as usize).min(cells);
    let tick = |tick: u32| {
        let (time, room) = (if tick == 0 { "0".into() } else { latency(step * tick) }, place(tick + 1) - place(tick));
        fit(vec![Tone::Border.on("│"), Tone::Dim.on(if time.len() < room { &time } else { "" })], room)
    };
    (0..).take_while(|tick| place(*tick) < cells).flat_map(tick).collect()
}

/// The total for each category. It also serves as the legend.
fn breakdown(label: &str, totals: &TimeTotals, width: usize) -> Line<'static> {
    let parts = CATEGORY_STYLES.into_iter().zip(totals).take(TimeCategory::Children as usize).flat_map(
        |((name, shape, tone), time)| {
            let time = if time.is_zero() { "0".into() } else { latency(*time) };
            [tone.on(shape), Tone::Dim.on(format!(" {name} ")), Tone::Plain.on(format!("{time}  "))]
        },
    );
    let spans = (width >= 100).then(|| Tone::Strong.on(format!("{label}  "))).into_iter().chain(parts);
    Line::from(fit(spans.collect(), width))
}

impl View for TimelineView {
    fn scopes(&self) -> &'static [KeyScope] {
        &[KeyScope::Pick, KeyScope::Task, KeyScope::Move, KeyScope::Global]
    }

    fn task(&self, cx: &Context) -> Option<TaskId> {
        self.selected.or(cx.selected_task())
    }

    fn cursor(&mut self) -> Option<&mut Cursor> {
        Some(&mut self.cursor)
    }

    fn steps_shown(&self, cx: &Context) -> Option<StepScope> {
        cx.run_id().map(StepScope::Run)
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        let Some((run, root)) = cx.viewed_run().and_then(|run| Some((run, cx.store.tasks.get(&run.root)?))) else {
            return empty_view(frame, area, "Timeline", &cx.no_run_message());
        };
        let TimelineLayout { rows, name_width, path } =
            self.layout.get(run.id, cx, || TimelineLayout::new(run, root, cx));
        // Tasks that are made above the selected one must not push it from under the cursor.
        if !self.cursor.take_moved() {
            let at = rows.iter().position(|(id, _)| Some(*id) == self.selected.or(cx.selection.task));
            self.cursor.index = at.unwrap_or(0);
        }
        let length = run.ended.unwrap_or(cx.now).since(run.began).max(Duration::from_micros(1));
        let note = vec![Tone::Dim.on(format!("run {} · {}", run.id, latency(length)))];
        let inside = border(frame, area, "Timeline", note, true);
        let (chart, foot) = split_bottom(inside, 2);
        let name_width = (usize::from(inside.width) / 4).min(*name_width);
        let cells = usize::from(inside.width).saturating_sub(name_width + 13);
        let list = column_headers(frame, chart, Row::new().left(name_width + 2, []).left(cells, axis(length, cells)));
        let visible = &rows[self.cursor.window(rows.len(), list)];
        let lines =
            visible.iter().filter_map(|(id, depth)| Some((cx.store.tasks.get(id)?, depth))).map(|(task, depth)| {
                let (mark, critical) = (task_mark(task, &cx.store), path.tasks.contains(&task.id));
                let name = [
                    mark.tone.on(format!("{}{} ", " ".repeat(*depth.min(&MAX_INDENT)), mark.shape)),
                    if critical { Tone::Strong } else { Tone::Plain }.on(&task.agent),
                    Tone::Dim.on(format!(" {}", task.id)),
                ];
                Row::new()
                    .left(name_width, name)
                    .text(Tone::Heading.on(if critical { "»" } else { " " }))
                    .left(cells, bar(task, (run.began, length), cells, cx))
                    .right(7, Tone::Dim.on(latency(task.age(cx.now))))
            });
        self.cursor.draw(frame, list, Highlight::Gutter, lines);
        self.selected = rows.get(self.cursor.index).map(|(id, _)| *id);
        let foot = padded(divider(frame, foot, "» the critical path: the work that decided how long the run took"));
        put(frame, foot, [breakdown(&latency(path.totals.iter().sum()), &path.totals, foot.width.into())]);
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        match (action, self.selected) {
            (Action::Open, Some(task)) => cx.open(Inspector::new(task, None)),
            _ => return self.cursor.act(action, self.layout.last().map_or(0, |layout| layout.rows.len())),
        }
        true
    }

    fn hint(&self, action: Action, _cx: &Context) -> Option<&'static str> {
        (action == Action::Open).then_some("inspect")
    }
}
