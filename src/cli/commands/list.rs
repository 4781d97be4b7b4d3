//! The listings, oldest first: a table, or an array with `--json`. They print as they read, one run in memory at a time.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::TryStreamExt;

use super::*;
use crate::{
    cli::output::entries::{self, ListEntry, Listing},
    client::Client,
    protocol::*,
    state::State,
};

#[derive(clap::Args)]
pub struct ListArgs {
    /// Only the run that this task is in
    #[arg(long, value_name = "TASK")]
    run: Option<TaskId>,
    /// Only what began since then: 12h, 7d, today, 2026-03-01
    #[arg(long, value_name = "WHEN", value_parser = parse_time)]
    since: Option<Time>,
    /// Print an array, with all text in full
    #[arg(long)]
    json: bool,
}

impl ListArgs {
    pub async fn execute(self, global: &GlobalArgs, listing: Listing) -> CliResult<()> {
        let mut printer = RowPrinter::new(listing.titles(), self.json);
        match listing {
            Listing::Inbox => self.inbox_rows(global).await?.into_iter().try_for_each(|row| printer.add(row))?,
            Listing::Events => self.print_events(&JournalSnapshot::open(global, self.run).await?, &mut printer)?,
            _ => {
                let snapshot = JournalSnapshot::open(global, self.run).await?;
                let print = async |client: &Client| self.print_runs(&snapshot, client, listing, &mut printer).await;
                snapshot.with_client(print).await?;
            }
        }
        printer.finish()
    }

    /// Only open runs have items.
    async fn inbox_rows(&self, global: &GlobalArgs) -> CliResult<Vec<Vec<String>>> {
        EngineSession::with(global, SessionMode::Read, async |session| {
            let (client, mut rows) = (&session.client, Vec::new());
            let run = match self.run {
                Some(task) => Some(client.run_of(task).await?),
                None => None,
            };
            let mut runs = client.open_runs().await?;
            runs.retain(|id, open| open.has_items && run.is_none_or(|run| run == *id));
            let state = client.state_with_items(runs.into_keys().collect()).await?;
            let mut cluster = client.overview().await?.cluster;
            // With no engine, deadlines come from the cluster file, and the inbox is listed even if that is faulty.
            if session.owns_engine()
                && !state.inbox.is_empty()
                && let Ok(loaded) = global.load_untrusted(crate::config::ProcessRole::Engine, &Default::default())
            {
                cluster = loaded.info();
            }
            for item in state.inbox_by_age() {
                if run.is_none_or(|run| state.blocks_any(item, &[run]))
                    && self.since.is_none_or(|since| item.at >= since)
                {
                    let entry = ListEntry::Item(item, state.deadline(item, &cluster));
                    rows.push(entry.row(client, &state, self.json).await?);
                }
            }
            Ok(rows)
        })
        .await
    }

    /// The last event that `--since` leaves out.
    fn last_skipped(&self, snapshot: &JournalSnapshot) -> CliResult<Seq> {
        Ok(self.since.map_or(Ok(0), |since| snapshot.reader.last_seq_before(since))?)
    }

    fn print_events(&self, snapshot: &JournalSnapshot, printer: &mut RowPrinter) -> CliResult<()> {
        let JournalSnapshot { reader, overview, run, .. } = snapshot;
        let scope = run.map_or(EventScope::All, EventScope::Run);
        for page in reader.pages_after(scope, self.last_skipped(snapshot)?, overview.seq) {
            page?.iter().try_for_each(|event| printer.add(entries::event_row(event, self.json)?))?;
            if printer.is_closed() {
                break;
            }
        }
        Ok(())
    }

    async fn print_runs(
        &self,
        snapshot: &JournalSnapshot,
        client: &Client,
        listing: Listing,
        printer: &mut RowPrinter,
    ) -> CliResult<()> {
        let JournalSnapshot { reader, overview, .. } = snapshot;
        // Runs overlap, so a row waits here, by the event that made it, until no later run can have an older one.
        let mut waiting = BTreeMap::new();
        let skipped = self.last_skipped(snapshot)?;
        let recent_runs = if skipped > 0 { Some(reader.runs_active_after(skipped)?) } else { None };
        let run_after = |run: RunId| match &recent_runs {
            None => reader.run_after(run),
            Some(runs) => match runs.range(TaskId(run.0 + 1)..).next() {
                Some(next) => reader.run_after(TaskId(next.0 - 1)),
                None => Ok(None),
            },
        };
        let mut next = match snapshot.run {
            Some(run) => recent_runs.as_ref().is_none_or(|runs| runs.contains(&run)).then_some((run, 0)),
            None => run_after(RunId::default())?,
        };
        while let Some((run, first)) = next.filter(|(_, first)| *first <= overview.seq && !printer.is_closed()) {
            next = if snapshot.run.is_some() { None } else { run_after(run)? };
            let horizon = next.map_or(Seq::MAX, |(_, first)| first);
            let (state, made) = fold_run(snapshot, run, listing, skipped)?;
            let entries = state.runs.values().flat_map(|run| listing.entries(run, &state));
            for ((entry, seq), position) in entries.zip(made).zip(0_usize..) {
                let is_recent = match &entry {
                    ListEntry::Note(.., note) => self.since.is_none_or(|since| note.at >= since),
                    _ => seq > skipped,
                };
                if !is_recent {
                    continue;
                }
                // Notes are listed by run and key.
                let seq = if listing == Listing::Notes { first } else { seq };
                waiting.insert((seq, position), entry.row(client, &state, self.json).await?);
                print_before(horizon.min(seq + 1), &mut waiting, printer)?;
                if printer.is_closed() {
                    break;
                }
            }
            print_before(horizon, &mut waiting, printer)?;
        }
        print_before(Seq::MAX, &mut waiting, printer)
    }
}

/// Folds as much of a run as its entries after `skipped` need. It also returns the event that made each entry.
fn fold_run(snapshot: &JournalSnapshot, run: RunId, listing: Listing, skipped: Seq) -> CliResult<(State, Vec<Seq>)> {
    let JournalSnapshot { reader, overview, .. } = snapshot;
    let (mut state, mut made) = (State::default(), Vec::new());
    let mut apply = |page: Vec<Arc<Event>>| -> CliResult<()> {
        for event in page {
            state.apply(&event)?;
            made.resize(state.runs.get(&run).map_or(0, |run| listing.count(run)), event.seq);
        }
        Ok(())
    };
    let shows_steps = matches!(listing, Listing::Tasks | Listing::Calls);
    let outline = if shows_steps && skipped == 0 { None } else { reader.outline(run, overview.seq)? };
    if let Some(RunOutline { mut events, left_out, .. }) = outline {
        if shows_steps {
            let recent = left_out.iter().filter(|steps| steps.last_event > skipped).map(|steps| steps.task);
            events.extend(reader.step_events(run, &Vec::from_iter(recent))?);
            events.sort();
        }
        events.chunks(MAX_EVENTS_BY_NUMBER).try_for_each(|numbers| apply(reader.events_by_number(numbers)?))?;
    } else {
        reader.pages(EventScope::Run(run), overview.seq).try_for_each(|page| apply(page?))?;
    }
    Ok((state, made))
}

/// Rows by the event that made them, and then by their position in their run.
type PendingRows = BTreeMap<(Seq, usize), Vec<String>>;

fn print_before(seq: Seq, waiting: &mut PendingRows, printer: &mut RowPrinter) -> CliResult<()> {
    waiting.extract_if(..(seq, 0), |_, _| true).try_for_each(|(_, row)| printer.add(row))
}

pub async fn artifact(global: &GlobalArgs, id: ArtifactId) -> CliResult<()> {
    let snapshot = JournalSnapshot::open(global, None).await?;
    let missing = || EngineError::refused(format!("there is no artifact {id}; `flightdeck artifacts` lists them"));
    let content = snapshot.reader.artifact(id)?.ok_or_else(missing)?.content;
    let print = async |client: &Client| {
        // Escaping needs the whole text, because a chunk may end inside a character.
        if std::io::IsTerminal::is_terminal(&std::io::stdout()) {
            return output::write_content(&client.bytes(&content, 0, content.bytes()).await?);
        }
        client.chunks(&content).try_for_each(async |chunk| output::write_bytes(&chunk)).await
    };
    snapshot.with_client(print).await
}
