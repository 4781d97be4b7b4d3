//! The run's calls by server and tool: how many, how many failed, and how long they queued, waited for you and ran.

use std::collections::BTreeMap;

use crate::console::prelude::*;

/// Each bucket of a histogram ends at ten times the one two before it; the last has no end.
const BUCKET_ENDS_MS: [u64; 9] = [1, 3, 10, 30, 100, 300, 1_000, 3_000, 10_000];
const BUILT_IN: &str = "built-in";
const QUANTILES: [(&str, f64); 3] = [("p50", 0.5), ("p95", 0.95), ("p99", 0.99)];

#[derive(Default)]
struct ToolStats {
    calls: usize,
    failed: usize,
    run: Latencies,
    approval: Latencies,
    queue: Latencies,
    /// Counts the calls that were started. The others were denied or canceled first.
    buckets: [f64; BUCKET_ENDS_MS.len() + 1],
}

fn quantiles(times: &Latencies) -> [String; 3] {
    QUANTILES.map(|(_, quantile)| times.quantile(quantile).map(latency).unwrap_or_default())
}

#[derive(Default)]
pub struct ToolsView {
    run: RunId,
    tree_revision: u64,
    /// Each call is counted once, when it has ended.
    read: usize,
    open: Vec<CallId>,
    /// Sorted by server, with the engine's own tools last, and then by tool. A server's total has no tool in its key.
    stats: BTreeMap<(bool, String, Option<Text>), ToolStats>,
    browser: Browser,
}

impl ToolStats {
    fn merge(&mut self, other: &Self) {
        self.calls += other.calls;
        self.failed += other.failed;
        self.run.merge(&other.run);
        self.approval.merge(&other.approval);
        self.queue.merge(&other.queue);
        for (own, other) in self.buckets.iter_mut().zip(other.buckets) {
            *own += other;
        }
    }

    fn add(&mut self, call: &Call, cx: &Context) {
        let mut spent = TimeTotals::default();
        for span in call.time_spans(cx.now) {
            spent[span.category as usize] += span.to.since(span.from);
        }
        self.calls += 1;
        self.failed += usize::from(call.state() == CallState::Error);
        let (run, approval) = (spent[TimeCategory::Tool as usize], spent[TimeCategory::Operator as usize]);
        if call.started.is_some() {
            self.run.record(run);
            self.buckets[BUCKET_ENDS_MS.partition_point(|end| Duration::from_millis(*end) <= run)] += 1.0;
        }
        if !approval.is_zero() {
            self.approval.record(approval);
        }
        self.queue.record(spent[TimeCategory::Queue as usize]);
    }

    fn describe(&self, document: &mut Document, width: usize) {
        for (name, times) in [("Run", &self.run), ("Approval", &self.approval), ("Queue", &self.queue)] {
            let figures = QUANTILES.into_iter().zip(quantiles(times)).filter(|(_, time)| !time.is_empty());
            let figures: String = figures.map(|((name, _), time)| format!("{name} {time:<10}")).collect();
            document.field(name, Tone::Plain, if figures.is_empty() { "none".into() } else { figures });
        }
        let used = |calls: &f64| *calls > 0.0;
        let Some(first) = self.buckets.iter().position(used) else { return };
        document.heading("Run time", "calls by how long they ran");
        let (max, cells) = (max_value(&self.buckets), width.saturating_sub(24).min(60) as f64);
        for bucket in first..=self.buckets.iter().rposition(used).unwrap_or(first) {
            let (sign, end) =
                BUCKET_ENDS_MS.get(bucket).map_or_else(|| (">", BUCKET_ENDS_MS[bucket - 1]), |end| ("<", *end));
            let (limit, calls) = (format!("{sign} {}", latency(Duration::from_millis(end))), self.buckets[bucket]);
            let bar = Tone::Working.on("▆".repeat((calls / max * cells).ceil() as usize));
            document.line([Tone::Dim.on(format!("{limit:<10}")), bar, Tone::Plain.on(format!(" {calls}"))]);
        }
    }
}

impl ToolsView {
    fn catch_up(&mut self, run: &Run, cx: &Context) {
        if (self.run, self.tree_revision) != (run.id, cx.store.tree_revision()) {
            let browser = std::mem::take(&mut self.browser);
            *self = Self { run: run.id, tree_revision: cx.store.tree_revision(), browser, ..Self::default() };
        }
        self.open.extend(&run.calls[std::mem::replace(&mut self.read, run.calls.len())..]);
        // Calls are grouped by tool first, because a lookup in `stats` is slow.
        let mut ended = BTreeMap::<&Text, (Option<&str>, ToolStats)>::new();
        self.open.retain(|id| {
            // A delegation lasts as long as a whole task, which the timeline shows.
            let Some(call) = cx.store.calls.get(id).filter(|call| call.child.is_none()) else { return false };
            if call.output.is_some() {
                ended.entry(&call.tool).or_insert_with(|| (call.server(), ToolStats::default())).1.add(call, cx);
            }
            call.output.is_none()
        });
        for (tool, (server, stats)) in ended {
            for tool in [None, Some(tool.clone())] {
                let key = (server.is_none(), server.unwrap_or(BUILT_IN).into(), tool);
                self.stats.entry(key).or_default().merge(&stats);
            }
        }
    }
}

impl View for ToolsView {
    fn scopes(&self) -> &'static [KeyScope] {
        &[KeyScope::Pick, KeyScope::Detail, KeyScope::Move, KeyScope::Global]
    }

    fn cursor(&mut self) -> Option<&mut Cursor> {
        Some(&mut self.browser.cursor)
    }

    fn steps_shown(&self, cx: &Context) -> Option<StepScope> {
        cx.run_id().map(StepScope::Run)
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        let Some(run) = cx.viewed_run() else { return empty_view(frame, area, "Tools", &cx.no_run_message()) };
        self.catch_up(run, cx);
        let all_stats: Vec<_> = self.stats.iter().collect();
        if all_stats.is_empty() {
            return empty_view(frame, area, "Tools", "No call of a tool has ended in this run.");
        }
        let extra = if area.width >= 110 { 12 } else { 0 };
        let widths = [5, 6, 8, 8, 8, extra, extra];
        let room = usize::from(area.width)
            .saturating_sub(widths.iter().filter(|it| **it > 0).map(|it| it + 1).sum::<usize>() + 17);
        let name_width = widest(all_stats.iter().filter_map(|((.., tool), _)| tool.as_ref()), room).max(room.min(24));
        let table_row = |name, figures: [Span<'static>; 7], spread| {
            Row::new().left(name_width, [name]).figures(widths, figures).gap().left(10, [spread])
        };
        let headers = ["calls", "failed", "p50", "p95", "p99", "queue p95", "approval p95"].map(header);
        let headers = table_row(Tone::Dim.on("server and tool"), headers, Tone::Dim.on("1ms    10s"));
        let note = vec![Tone::Dim.on(format!("run {}", self.run))];
        let rest = self.browser.table(frame, area, ("Tools", note), headers, all_stats.len(), |index| {
            let ((_, server, tool), stats) = all_stats[index];
            let name = tool.as_ref().map_or(Tone::Strong.on(server), |tool| {
                Tone::Plain.on(format!("  {}", tool.split_once("__").map_or(&**tool, |(_, own)| own)))
            });
            let failed = if stats.failed > 0 { Tone::Bad } else { Tone::Dim };
            let failed = failed.on(percent(stats.failed as f64 / stats.calls as f64));
            let [p50, p95, p99] = quantiles(&stats.run).map(|time| Tone::Plain.on(time));
            let [queue, approval] = [&stats.queue, &stats.approval].map(|times| Tone::Dim.on(&quantiles(times)[1]));
            let spread =
                columns(&stats.buckets, 1.4 * max_value(&stats.buckets), 1, Tone::Working).next().unwrap_or_default();
            let calls = Tone::Plain.on(amount(stats.calls as u64));
            table_row(name, [calls, failed, p50, p95, p99, queue, approval], spread)
        });
        let (((_, server, tool), stats), mut document) = (all_stats[self.browser.cursor.index], Document::new(cx));
        stats.describe(&mut document, rest.width.into());
        let title =
            format!("{} · {}, {} failed", tool.as_deref().unwrap_or(server), count(stats.calls, "call"), stats.failed);
        self.browser.detail(frame, rest, &title, document);
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        match (action, self.stats.keys().nth(self.browser.cursor.index)) {
            (Action::Open, Some((true, _, None))) => cx.show_status("Choose one of its tools."),
            (Action::Open, Some((_, server, tool))) => {
                cx.navigate(Navigation::ListCalls(tool.as_ref().map_or(format!("{server}__"), Text::to_string)));
            }
            _ => return self.browser.act(action, self.stats.len()),
        }
        true
    }

    fn hint(&self, action: Action, _cx: &Context) -> Option<&'static str> {
        (action == Action::Open).then_some("its calls")
    }
}
