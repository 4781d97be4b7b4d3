//! `runs` and `usage`: what has run and what it cost, read from the journal's indexes.

use clap::ValueEnum;
use jiff::tz::TimeZone;
use serde_json::json;

use super::*;
use crate::{config::Cluster, journal::JournalReader, protocol::*};

#[derive(clap::Args)]
pub struct RunsArgs {
    /// Only runs that began since then: 12h, 7d, today, 2026-03-01
    #[arg(long, value_name = "WHEN", value_parser = parse_time)]
    since: Option<Time>,
    /// Print an array
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct UsageArgs {
    /// Only model requests since then: 12h, 7d, today, 2026-03-01, "last week" [default: all]
    #[arg(long, value_name = "WHEN", value_parser = parse_time)]
    since: Option<Time>,
    /// Only model requests before then. For last week alone: --since "last week" --until "this week"
    #[arg(long, value_name = "WHEN", value_parser = parse_time)]
    until: Option<Time>,
    /// What to give a row for. Name several with commas, as in `day,model`
    #[arg(long, value_enum, value_delimiter = ',', default_value = "agent", ignore_case = true, value_name = "GROUP")]
    by: Vec<UsageGroup>,
    /// Print an array
    #[arg(long)]
    json: bool,
}

impl RunsArgs {
    pub async fn execute(self, global: &GlobalArgs) -> CliResult<()> {
        let ask =
            async |session: &EngineSession| Ok((session.client.open_runs().await?, session.client.overview().await?));
        let (mut open_runs, overview) = EngineSession::with(global, SessionMode::Read, ask).await?;
        let reader = JournalReader::open(&global.state_folder()?.journal())?;
        let titles = ["run", "began", "state", "agent", "trigger", "tokens", "cost", "task"];
        let mut printer = RowPrinter::new(&titles, self.json);
        let (currency, zone) = (currency(global, &overview), TimeZone::system());
        for mut run in reader.runs_since(self.since.unwrap_or_default())? {
            // The index has a run's totals once it has closed.
            if run.open
                && let Some(current) = open_runs.remove(&run.id)
            {
                run = current.summary;
                if run.state == TaskState::Working && current.has_items {
                    run.state = TaskState::InputRequired;
                }
            }
            let RunSummary { id, state, open, agent, trigger, title, began, usage, .. } = &run;
            let (tokens, cost) = (usage.tokens(), usage.cost);
            printer.add(if self.json {
                let record = json!({
                    "id": id, "state": state, "open": open, "agent": agent, "trigger": trigger, "title": title,
                    "began": records::time(*began), "tokens": tokens, "cost": cost,
                });
                vec![serde_json::to_string_pretty(&record)?]
            } else {
                let began = zone.to_datetime(began.timestamp()).strftime("%F %R");
                row![id, began, state, agent, trigger, tokens, money(&currency, cost), summary_line(title, 60)]
            })?;
            if printer.is_closed() {
                break;
            }
        }
        printer.finish()?;
        if !self.json {
            let totals = reader.usage(Period::since(self.since.unwrap_or_default()), &[], &zone)?;
            totals.values().for_each(warn_of_unpriced);
        }
        Ok(())
    }
}

impl UsageArgs {
    pub async fn execute(self, global: &GlobalArgs) -> CliResult<()> {
        let JournalSnapshot { reader, overview, .. } = JournalSnapshot::open(global, None).await?;
        let mut groups = self.by.clone();
        if let Some(place) = groups.iter().position(|group| *group == UsageGroup::Model) {
            groups.insert(place + 1, UsageGroup::ModelName);
        }
        let period = Period { since: self.since.unwrap_or_default(), until: self.until };
        if period.until.is_some_and(|until| until <= period.since) {
            return Err(EngineError::invalid("--until must be later than --since"));
        }
        let is_all = self.since.is_none() && self.until.is_none();
        let totals = reader.usage(period, &groups, &TimeZone::system())?;
        let mut totals: Vec<_> = totals.into_iter().collect();
        if self.by.first() != Some(&UsageGroup::Day) {
            totals.sort_by(|(_, a), (_, b)| {
                b.usage.cost.total_cmp(&a.usage.cost).then(b.usage.tokens().cmp(&a.usage.tokens()))
            });
        }
        let values: Vec<_> = groups.iter().map(UsageGroup::to_possible_value).collect();
        let names: Vec<&str> =
            values.iter().map(|value| value.as_ref().map_or("model_name", |it| it.get_name())).collect();
        if self.json {
            output::json(&totals.iter().map(|(key, total)| usage_record(&names, key, total)).collect::<Vec<_>>())
        } else if !totals.is_empty() {
            if is_all {
                output::eprintln("This is all usage so far. --since and --until choose a period.");
            }
            print_usage(&names, totals, &currency(global, &overview))
        } else if !is_all {
            output::println("No model was used in that time.")
        } else {
            output::println("No model has been used.")
        }
    }
}

fn usage_record(names: &[&str], key: &[String], total: &UsageTotal) -> serde_json::Value {
    let UsageTotal { requests, unpriced, usage } = total;
    let groups = names.iter().copied().zip(key.iter().map(|value| json!(value)));
    let figures = [
        ("requests", json!(requests)),
        ("input", json!(usage.input)),
        ("cached", json!(usage.cached)),
        ("output", json!(usage.output)),
        ("tokens", json!(usage.tokens())),
        ("cost", json!(usage.cost)),
        ("unpriced_requests", json!(unpriced)),
    ];
    groups.chain(figures).collect()
}

fn print_usage(names: &[&str], mut totals: Vec<(Vec<String>, UsageTotal)>, currency: &str) -> CliResult<()> {
    let mut sum = UsageTotal::default();
    for (_, total) in &totals {
        sum += *total;
    }
    let mut label = vec!["total".to_owned()];
    label.resize(names.len(), String::new());
    totals.push((label, sum));
    let rows = totals.into_iter().map(|(key, total @ UsageTotal { requests, usage, .. })| {
        let cost = total.cost_text(|cost| format!("{currency}{cost:.4}"));
        [key, row![requests, usage.input, usage.cached, usage.output, usage.tokens(), cost]].concat()
    });
    output::print_table(&[names, &["requests", "input", "cached", "output", "tokens", "cost"]].concat(), rows)?;
    warn_of_unpriced(&sum);
    Ok(())
}

fn warn_of_unpriced(total: &UsageTotal) {
    if let Some(note) = total.unpriced_note() {
        output::eprintln(&format!(
            "{note} Give the model a price for a million tokens, as in `price: {{ input: 3, output: 15 }}`. \
             It applies to requests from then on."
        ));
    }
}

/// The running engine's, or else the cluster file's. Reports work without either.
fn currency(global: &GlobalArgs, overview: &Overview) -> String {
    if !overview.cluster.currency.is_empty() {
        return overview.cluster.currency.clone();
    }
    Cluster::load(&global.cluster_file(), &Default::default()).map(|cluster| cluster.currency).unwrap_or_default()
}

fn money(currency: &str, cost: f64) -> String {
    if cost == 0.0 { "-".into() } else { format!("{currency}{cost:.4}") }
}
