//! The listings, oldest first: a table, or an array with `--json`. They print as they read, one run in memory at a time.

use std::collections::BTreeMap;

use futures_util::TryStreamExt;

use super::{
    Exit, Failure, Outcome, Place, Purpose, Session,
    archive::Archive,
    entries::{self, Listing},
    output,
    printer::Printer,
};
use crate::{protocol::*, state::State};

#[derive(clap::Args)]
pub struct Options {
    /// Only the run that this task is in
    #[arg(long, value_name = "TASK")]
    run: Option<TaskId>,
    /// Print an array, with all text in full
    #[arg(long)]
    json: bool,
}

impl Options {
    pub async fn execute(self, place: &Place, listing: Listing) -> Outcome {
        let mut printer = if self.json { Printer::array() } else { Printer::table(listing.titles()) };
        match listing {
            Listing::Inbox => self.inbox(place).await?.into_iter().try_for_each(|row| printer.add(row))?,
            Listing::Events => self.events(&Archive::open(place, self.run).await?, &mut printer)?,
            _ => {
                let archive = Archive::open(place, self.run).await?;
                archive.lend(async |client| self.runs(&archive, client, listing, &mut printer).await).await?;
            }
        }
        printer.finish().map(|()| Exit::Done)
    }

    /// Only open runs have items.
    async fn inbox(&self, place: &Place) -> Outcome<Vec<Vec<String>>> {
        Session::with(place, Purpose::Read, async |session| {
            let (client, state, mut rows) = (&session.client, session.state(None).await?, Vec::new());
            let run = match self.run {
                Some(task) => Some(client.run_of(task).await?),
                None => None,
            };
            for item in state.inbox_by_age() {
                if run.is_none_or(|run| state.concerns(item, &[run])) {
                    rows.push(entries::Entry::Item(item).row(client, &state, self.json).await?);
                }
            }
            Ok(rows)
        })
        .await
    }

    fn events(&self, Archive { reader, overview, run, .. }: &Archive, printer: &mut Printer) -> Outcome<()> {
        for page in reader.pages(run.map_or(Scope::All, Scope::Run), overview.seq) {
            page?.iter().try_for_each(|event| printer.add(entries::event_row(event, self.json)?))?;
            if printer.is_unread() {
                break;
            }
        }
        Ok(())
    }

    async fn runs(&self, archive: &Archive, client: &Client, listing: Listing, printer: &mut Printer) -> Outcome<()> {
        let Archive { reader, overview, .. } = archive;
        // Runs overlap, so a row waits here, by the event that made it, until no later run can have an older one.
        let mut waiting = BTreeMap::new();
        let mut next = archive.run.map_or_else(|| reader.run_after(RunId::default()), |run| Ok(Some((run, 0))))?;
        while let Some((run, first)) = next.filter(|(_, first)| *first <= overview.seq && !printer.is_unread()) {
            next = if archive.run.is_some() { None } else { reader.run_after(run)? };
            let horizon = next.map_or(Seq::MAX, |(_, first)| first);
            let (mut state, mut made) = (State::default(), Vec::new());
            for page in reader.pages(Scope::Run(run), overview.seq) {
                for event in page? {
                    state.apply(&event)?;
                    // Notes are listed by run and key.
                    let seq = if listing == Listing::Notes { first } else { event.seq };
                    made.resize(state.runs.get(&run).map_or(0, |run| listing.count(run)), seq);
                }
            }
            let entries = state.runs.values().flat_map(|run| listing.entries(run, &state));
            for ((entry, seq), place) in entries.zip(made).zip(0_usize..) {
                waiting.insert((seq, place), entry.row(client, &state, self.json).await?);
                print_before(horizon.min(seq + 1), &mut waiting, printer)?;
                if printer.is_unread() {
                    break;
                }
            }
            print_before(horizon, &mut waiting, printer)?;
        }
        print_before(Seq::MAX, &mut waiting, printer)
    }
}

fn print_before(seq: Seq, waiting: &mut BTreeMap<(Seq, usize), Vec<String>>, printer: &mut Printer) -> Outcome<()> {
    waiting.extract_if(..(seq, 0), |_, _| true).try_for_each(|(_, row)| printer.add(row))
}

pub async fn artifact(place: &Place, id: ArtifactId) -> Outcome {
    let archive = Archive::open(place, None).await?;
    let missing = || Failure::refused(format!("there is no artifact {id}; `flightdeck artifacts` lists them"));
    let content = archive.reader.artifact(id)?.ok_or_else(missing)?.content;
    let print = async |client: &Client| match std::io::IsTerminal::is_terminal(&std::io::stdout()) {
        // A piece may end inside a character.
        true => output::content(&client.bytes(&content, 0, content.bytes()).await?),
        false => client.pieces(&content).err_into().try_for_each(async |piece| output::bytes(&piece)).await,
    };
    archive.lend(print).await.map(|()| Exit::Done)
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}
