//! Tokens and cost over all runs, as bars by day, agent, model and trigger.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;

use crate::console::prelude::*;

const DEFAULT_DAYS: &str = "7";
const OTHER_PERIODS: &str = "For another period, type :usage 30, :usage last week or :usage 2026-03-01.";
const BAR_CELLS: usize = 20;
const GROUPS: [(UsageGroup, &str); 4] = [
    (UsageGroup::Day, "day"),
    (UsageGroup::Agent, "agent"),
    (UsageGroup::Model, "model"),
    (UsageGroup::Trigger, "trigger"),
];

pub struct UsageView {
    title: String,
    totals: Loading<Vec<(Vec<String>, UsageTotal)>>,
    cursor: Cursor,
    row_count: usize,
}

/// Runs `:usage [PERIOD]`.
pub fn open(text: Option<String>, cx: &mut Context) -> Result<(), String> {
    let text = text.as_deref().unwrap_or(DEFAULT_DAYS);
    let (period, title) = match text.trim_end_matches('d').parse::<u16>() {
        Ok(days @ 1..) => {
            let since = Time(Time::now().0 - i64::from(days) * 86_400_000_000);
            (Period::since(since), format!("Usage in the last {}", count(days.into(), "day")))
        }
        _ => {
            let period = Period::parse(text).map_err(|_| OTHER_PERIODS)?;
            let date = |time: Time| TimeZone::system().to_datetime(time.timestamp()).date();
            let last = period.until.map_or(Time::now(), |until| Time(until.0 - 1));
            (period, format!("Usage from {} to {}", date(period.since), date(last)))
        }
    };
    let groups = GROUPS.iter().map(|(group, _)| *group).chain([UsageGroup::ModelName]).collect();
    let totals = cx.load(async move |client| client.usage(period, groups).await);
    cx.open(UsageView { title, totals, cursor: Cursor::default(), row_count: 0 });
    Ok(())
}

fn rows(totals: &[(Vec<String>, UsageTotal)], all: Usage, cx: &Context) -> Vec<Row> {
    // Without prices, the bars show tokens.
    let size = |usage: Usage| if all.cost > 0.0 { usage.cost } else { usage.tokens() as f64 };
    let columns =
        |name: Span<'static>, figures: [Span<'static>; 3]| Row::new().fill([name]).figures([8, 8, 10], figures);
    let mut rows = Vec::new();
    for (index, (group, title)) in GROUPS.into_iter().enumerate() {
        let mut sums = BTreeMap::<String, UsageTotal>::new();
        for (key, total) in totals {
            let value = key.get(index).map_or("", String::as_str);
            let name = match key.last() {
                Some(model) if group == UsageGroup::Model && !model.is_empty() => format!("{value} ({model})"),
                _ => value.to_owned(),
            };
            *sums.entry(name).or_default() += *total;
        }
        let mut sums: Vec<_> = sums.into_iter().collect();
        if group != UsageGroup::Day {
            sums.sort_by(|(_, a), (_, b)| size(b.usage).total_cmp(&size(a.usage)));
        }
        let largest = sums.iter().map(|(_, total)| size(total.usage)).fold(f64::MIN_POSITIVE, f64::max);
        if index > 0 {
            rows.push(Row::new());
        }
        let heading = columns(Tone::Heading.on(format!("By {title}")), ["requests", "tokens", "cost"].map(header));
        rows.push(heading.left(BAR_CELLS, []));
        for (name, total @ UsageTotal { requests, usage, .. }) in sums {
            let cost = total.cost_text(|cost| cx.money(cost));
            let figures = [amount(requests), amount(usage.tokens()), cost].map(|text| Tone::Plain.on(text));
            let bar = meter(size(usage) / largest, BAR_CELLS, Tone::Accent);
            rows.push(columns(Tone::Plain.on(name), figures).left(BAR_CELLS, bar));
        }
    }
    rows
}

impl View for UsageView {
    fn scopes(&self) -> &'static [KeyScope] {
        &[KeyScope::Move, KeyScope::Global]
    }

    fn cursor(&mut self) -> Option<&mut Cursor> {
        Some(&mut self.cursor)
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        let Some(totals) = self.totals.value().filter(|totals| !totals.is_empty()) else {
            let why = why_empty(self.totals.get(), &format!("No model was used.\n{OTHER_PERIODS}"));
            return empty_view(frame, area, &self.title, &why);
        };
        let mut all = UsageTotal::default();
        for (_, total) in totals {
            all += *total;
        }
        let cost = all.cost_text(|cost| cx.money(cost));
        let note = vec![Tone::Strong.on(format!("{} tokens, {cost}", amount(all.usage.tokens())))];
        let (mut inside, rows) = (border(frame, area, &self.title, note, true), rows(totals, all.usage, cx));
        if let Some(note) = all.unpriced_note() {
            let top;
            (top, inside) = split_top(inside, 2);
            put(frame, padded(top), [Tone::Attention.on(note).into()]);
        }
        let (inside, foot) = split_bottom(inside, 1);
        put(frame, padded(foot), [Tone::Dim.on(OTHER_PERIODS).into()]);
        self.row_count = rows.len();
        let window = self.cursor.window(rows.len(), inside);
        self.cursor.draw(frame, inside, Highlight::Full, rows.into_iter().skip(window.start).take(window.len()));
    }

    fn act(&mut self, action: Action, _: &mut Context) -> bool {
        self.cursor.act(action, self.row_count)
    }
}
