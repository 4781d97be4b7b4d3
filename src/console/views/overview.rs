//! The run at a glance: its figures as charts over time, its agents, and hints about live tasks.

use std::collections::VecDeque;

use super::{hints::hint_for, inspector::Inspector};
use crate::console::prelude::*;

const SAMPLE_INTERVAL: Duration = Duration::from_millis(900);
const MAX_SAMPLES: usize = 200;
/// Leaves space between a chart's highest column and its title.
const HEADROOM: f64 = 1.2;

type TaskHint = (TaskId, &'static str, String);

#[derive(Default)]
pub struct OverviewView {
    figures: Throttled<(RunId, usize), (RunSeries, Vec<TaskHint>)>,
    cursor: Cursor,
    hinted: Vec<TaskId>,
    probe: Option<(Time, Loading<Option<ProcessStats>>)>,
    last: Option<(Time, ProcessStats)>,
    /// The share of connections in use, the share of a core, and bytes, since the view was opened.
    samples: VecDeque<[f64; 3]>,
}

struct ChartTile {
    name: &'static str,
    figure: Option<String>,
    tone: Tone,
    values: Vec<f64>,
    /// The smallest value that the chart's full height can stand for.
    min_scale: f64,
}

fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

/// For a rate that should stay above a percentage.
fn rate_tone(rate: Option<f64>, min: Option<f64>) -> Tone {
    match rate.zip(min.map(|percent| percent / 100.0)) {
        Some((rate, min)) if rate < min => Tone::Bad,
        Some((rate, min)) if rate < min.midpoint(1.0) => Tone::Attention,
        Some(_) => Tone::Good,
        None => Tone::Working,
    }
}

fn run_tiles(series: &RunSeries, run: &Run, cx: &Context) -> [ChartTile; 9] {
    let all = series.cumulative.last().copied().unwrap_or_default();
    let so_far =
        |read: &dyn Fn(&TimeSlice) -> Option<f64>| series.cumulative.iter().map(|it| read(it).unwrap_or(0.0)).collect();
    let tile = |name, figure, tone, values| ChartTile { name, figure, tone, values, min_scale: 0.0 };
    let rate = |name, read: &dyn Fn(&TimeSlice) -> Option<f64>, tone| ChartTile {
        min_scale: 1.0,
        ..tile(name, read(&all).map(percent), tone, so_far(read))
    };
    let mean = |name, read: &dyn Fn(&TimeSlice) -> Option<f64>| {
        let figure = read(&all).map(|seconds| latency(Duration::from_secs_f64(seconds)));
        tile(name, figure, Tone::Working, series.slices.iter().map(|it| read(it).unwrap_or(0.0)).collect())
    };
    let spent = |budget| budget_share(run.usage, budget).map_or(Tone::Working, limit_tone);
    let (completion, success) =
        (|it: &TimeSlice| ratio(it.completed, it.ended), |it: &TimeSlice| ratio(it.calls_ok, it.calls));
    let (budget, cost) = (cx.cluster.budget, (run.usage.cost > 0.0).then(|| cx.money(run.usage.cost)));
    let Thresholds { completion_percent, mcp_success_percent, backlog } = cx.cluster.thresholds;
    let queue_tone = backlog.map_or(Tone::Working, |max| limit_tone(all.queued / f64::from(max.max(1))));
    let tokens = so_far(&|it| Some(it.usage.tokens() as f64));
    [
        tile("Working", Some(all.working.to_string()), Tone::Working, so_far(&|it| Some(it.working))),
        tile("Queued", Some(all.queued.to_string()), queue_tone, so_far(&|it| Some(it.queued))),
        rate("Completed", &completion, rate_tone(completion(&all), completion_percent)),
        mean("Task time", &|it| ratio(it.task_seconds, it.ended)),
        mean("Reply time", &|it| ratio(it.reply_seconds, it.replies)),
        tile("Tokens", Some(amount(run.usage.tokens())), spent(Budget { cost: None, ..budget }), tokens),
        rate("Cache hits", &|it| ratio(it.usage.cached as f64, it.usage.input as f64), Tone::Working),
        tile("Cost", cost, spent(Budget { tokens: None, ..budget }), so_far(&|it| Some(it.usage.cost))),
        rate("MCP success", &success, rate_tone(success(&all), mcp_success_percent)),
    ]
}

impl ChartTile {
    fn draw(&self, frame: &mut Frame, area: Rect) {
        let (width, (head, chart)) = (usize::from(area.width), split_top(area, 1));
        let figure = self.figure.as_ref().map_or(Tone::Dim.on("none"), |figure| self.tone.on(figure));
        let figure = Span::styled(figure.content, figure.style.bold());
        put(frame, head, [Row::new().fill([Tone::Plain.on(self.name)]).right(figure.width(), figure).line(width + 1)]);
        let values = &self.values[self.values.len().saturating_sub(width)..];
        let (plot, base) = split_top(chart, usize::from(chart.height).saturating_sub(1).max(1));
        let rows = columns(values, HEADROOM * max_value(values).max(self.min_scale), plot.height.into(), self.tone);
        put(frame, plot, rows.map(Line::from));
        put(frame, base, [Tone::Border.on("▔".repeat(width)).into()]);
    }
}

impl OverviewView {
    fn sample(&mut self, cx: &Context) {
        if let Some((asked, probe)) = &self.probe {
            if let Some(Some(now)) = probe.value()
                && let Some((then, before)) = self.last.replace((*asked, *now))
                && then < *asked
            {
                let pools = cx.live.servers().iter().map(|server| &server.status);
                let (used, open) =
                    pools.fold((0, 0), |(used, open), it| (used + it.busy.min(it.connections), open + it.connections));
                let cpu = now.cpu.saturating_sub(before.cpu).div_duration_f64(asked.since(then));
                let sample = [ratio(used as f64, open as f64).unwrap_or(0.0), cpu, now.resident as f64];
                push_bounded(&mut self.samples, sample, MAX_SAMPLES);
            }
            if probe.get().is_none() || cx.now.since(*asked) < SAMPLE_INTERVAL {
                return;
            }
        }
        self.probe = Some((cx.now, cx.load(async |client| client.process_stats().await)));
    }

    fn live_tiles(&self) -> [ChartTile; 3] {
        let tile = |name, index: usize, top: f64| {
            let (values, now): (Vec<f64>, _) = (self.samples.iter().map(|it| it[index]).collect(), self.samples.back());
            let tone = match now {
                Some(now) if top > 0.0 => limit_tone(now[index].min(NEAR_LIMIT)),
                _ => Tone::Working,
            };
            let figure = now.map(|now| percent(now[index])).or(self.last.map(|_| "…".into()));
            ChartTile { name, figure, tone, values, min_scale: top }
        };
        // Unlike a share of time, it is known from the first sample.
        let resident = self.last.map(|(_, stats)| size(stats.resident));
        let memory = ChartTile { figure: resident, ..tile("Memory", 2, 0.0) };
        [tile("Pool use", 0, 1.0), tile("CPU", 1, 1.0), memory]
    }
}

fn draw_agents(frame: &mut Frame, area: Rect, series: &RunSeries, cx: &Context) {
    let inside = border(frame, area, "Agents", Vec::new(), false);
    let widths = match inside.width {
        56.. => [5, 6, 7, 8, 9],
        36.. => [4, 5, 6, 7, 0],
        _ => [4, 0, 6, 0, 0],
    };
    let table_row = |name, figures| Row::new().fill([name]).figures(widths, figures);
    let headers = table_row(Span::raw(""), ["live", "tasks", "failed", "tokens", "cost"].map(header));
    let list = column_headers(frame, inside, headers);
    let rows = series.agents.iter().map(|(name, agent)| {
        let number = |number: usize, tone| if number > 0 { tone } else { Tone::Dim }.on(number.to_string());
        let cost = if agent.usage.cost > 0.0 { cx.money(agent.usage.cost) } else { "-".into() };
        let [tokens, cost] = [amount(agent.usage.tokens()), cost].map(|it| Tone::Plain.on(it));
        let counts =
            (number(agent.live, Tone::Working), number(agent.tasks, Tone::Plain), number(agent.failed, Tone::Bad));
        table_row(Tone::Plain.on(format!(" {name}")), [counts.0, counts.1, counts.2, tokens, cost])
            .line(list.width.into())
    });
    put(frame, list, rows);
}

impl View for OverviewView {
    fn scopes(&self) -> &'static [KeyScope] {
        &[KeyScope::Pick, KeyScope::Move, KeyScope::Global]
    }

    fn shows_servers(&self) -> bool {
        true
    }

    fn cursor(&mut self) -> Option<&mut Cursor> {
        Some(&mut self.cursor)
    }

    fn steps_shown(&self, cx: &Context) -> Option<StepScope> {
        cx.run_id().map(StepScope::Run)
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        let Some(run) = cx.viewed_run() else { return empty_view(frame, area, "Overview", &cx.no_run_message()) };
        self.sample(cx);
        let tile_rows = (usize::from(area.height) * 7 / 10).saturating_sub(2) / 3;
        let (charts, below) = split_top(area, 3 * tile_rows + 2);
        let note = format!("run {} over its {}", run.id, latency(run.ended.unwrap_or(cx.now).since(run.began)));
        let inside = padded(border(frame, charts, "Overview", vec![Tone::Dim.on(note)], true));
        let across = Layout::horizontal([Constraint::Fill(1); 4]).spacing(2);
        let len = across.split(inside).iter().map(|tile| tile.width).min().unwrap_or(0).into();
        let live_tiles = self.live_tiles();
        let (series, hints) = self.figures.get((run.id, len), cx, || {
            let tasks = cx.store.get_tasks(&run.tasks);
            let hints = tasks.filter_map(|task| hint_for(task, cx).map(|(word, why)| (task.id, word, why)));
            (RunSeries::new(run, len, &cx.store, cx.now), hints.collect())
        });
        let rows: [Rect; 3] = Layout::vertical([Constraint::Fill(1); 3]).areas(inside);
        let places = rows.into_iter().flat_map(|row| across.areas::<4>(row));
        for (tile, place) in run_tiles(series, run, cx).iter().chain(&live_tiles).zip(places) {
            tile.draw(frame, place);
        }

        let [left, right] = Layout::horizontal([Constraint::Fill(1); 2]).areas(below);
        draw_agents(frame, left, series, cx);
        self.hinted = hints.iter().map(|(task, ..)| *task).collect();
        let list = border(frame, right, "Hints", Vec::new(), !hints.is_empty());
        if hints.is_empty() {
            return empty_state(frame, list, "No task is stuck, looping, or close to its context or budget limit.");
        }
        // Where a row has no room for the reason, the selected one's stands beneath.
        let wide = list.width >= 70;
        let (list, whole) = split_top(list, usize::from(list.height).saturating_sub(if wide { 0 } else { 2 }).max(1));
        let visible = &hints[self.cursor.window(hints.len(), list)];
        let name = |task: &TaskId| format!("{} {task}", cx.agent_of(*task));
        let name_width = widest(visible.iter().map(|(task, ..)| name(task)), 24);
        let rows = visible.iter().map(|(task, word, why)| {
            let row = Row::new().left(8, [Tone::Attention.on(word)]).left(name_width + 1, [Tone::Plain.on(name(task))]);
            row.fill(wide.then(|| Tone::Dim.on(why)))
        });
        self.cursor.draw(frame, list, Highlight::Full, rows);
        let whole = padded(whole);
        put(frame, whole, wrapped(&hints[self.cursor.index].2, Tone::Dim, whole.width.into()));
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        match (action, self.hinted.get(self.cursor.index)) {
            (Action::Open, Some(task)) => cx.open(Inspector::new(*task, None)),
            _ => return self.cursor.act(action, self.hinted.len()),
        }
        true
    }

    fn hint(&self, action: Action, _cx: &Context) -> Option<&'static str> {
        (action == Action::Open).then_some(if self.hinted.is_empty() { "" } else { "inspect" })
    }
}
