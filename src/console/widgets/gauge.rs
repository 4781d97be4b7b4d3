//! Figures as shapes: gauges that are coloured as they near a limit, and the columns of a chart.

use crate::console::prelude::*;

/// A history is compacted at this share of its window, and a budget is worth a warning.
pub const NEAR_LIMIT: f64 = 0.8;
const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

pub fn limit_tone(share: f64) -> Tone {
    match share {
        1.0.. => Tone::Bad,
        NEAR_LIMIT.. => Tone::Attention,
        _ => Tone::Working,
    }
}

/// `━━━─────`.
pub fn meter(share: f64, cells: usize, tone: Tone) -> [Span<'static>; 2] {
    let full = ((share * cells as f64).ceil() as usize).min(cells);
    [tone.on("━".repeat(full)), Tone::Border.on("─".repeat(cells - full))]
}

/// `━━━─────  38%`.
pub fn gauge(share: f64, cells: usize) -> Vec<Span<'static>> {
    let tone = limit_tone(share);
    meter(share, cells, tone).into_iter().chain([tone.on(format!(" {:>4}", percent(share)))]).collect()
}

/// One column for each value, `height` rows at `top`. Anything above zero shows.
pub fn columns(values: &[f64], top: f64, height: usize, tone: Tone) -> impl Iterator<Item = Span<'static>> {
    (0..height).rev().map(move |row| {
        let cell = |value: &f64| {
            let eighths = (value / top.max(f64::MIN_POSITIVE) * (8 * height) as f64).ceil() as usize;
            EIGHTHS[eighths.saturating_sub(8 * row).min(8)]
        };
        tone.on(values.iter().map(cell).collect::<String>())
    })
}

pub fn max_value(values: &[f64]) -> f64 {
    values.iter().copied().fold(0.0, f64::max)
}

/// How full the model's window was at this step.
pub fn context_share(step: &Step) -> Option<f64> {
    (step.window > 0).then(|| step.context_tokens as f64 / step.window as f64)
}

/// The greater of the shares spent of its tokens and of its money.
pub fn budget_share(usage: Usage, budget: Budget) -> Option<f64> {
    let tokens = budget.tokens.map(|max| usage.budget_tokens() as f64 / max.max(1) as f64);
    let cost = budget.cost.map(|max| if max > 0.0 { usage.cost / max } else { 1.0 });
    tokens.into_iter().chain(cost).reduce(f64::max)
}

impl Document<'_> {
    /// A field with a gauge, if there is a limit.
    pub fn gauge(&mut self, label: &str, share: Option<f64>, words: String) {
        let gauge = share.into_iter().flat_map(|share| gauge(share, 12).into_iter().chain([Span::raw("  ")]));
        self.line([Tone::Dim.on(format!("{label:<10}"))].into_iter().chain(gauge).chain([Tone::Plain.on(words)]));
    }

    pub fn spending(&mut self, usage: Usage, budget: Budget) {
        let of = |max: Option<String>| max.map(|max| format!(" of {max}")).unwrap_or_default();
        let tokens = format!(
            "{}{}: {} in ({} cached), {} out",
            amount(if budget.tokens.is_some() { usage.budget_tokens() } else { usage.tokens() }),
            of(budget.tokens.map(amount)),
            amount(usage.input),
            amount(usage.cached),
            amount(usage.output)
        );
        self.gauge("Tokens", budget_share(usage, Budget { cost: None, ..budget }), tokens);
        if usage.cost > 0.0 || budget.cost.is_some() {
            let cost = self.cx.money(usage.cost) + &of(budget.cost.map(|max| self.cx.money(max)));
            self.gauge("Cost", budget_share(usage, Budget { tokens: None, ..budget }), cost);
        }
    }
}

impl Context {
    pub fn money(&self, cost: f64) -> String {
        let places = if cost > 0.0 && cost < 0.01 { 4 } else { 2 };
        format!("{}{cost:.places$}", self.cluster.currency)
    }

    pub fn budget_of(&self, task: &Task) -> Budget {
        let agent = self.cluster.agents.iter().find(|agent| agent.name == *task.agent);
        agent.map(|agent| agent.budget).unwrap_or_default()
    }
}
