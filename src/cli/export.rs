//! `export`: writes one run to a file, a page of events or a piece of a blob at a time.

use std::{
    collections::BTreeSet,
    io::{BufWriter, Write},
    path::{Path, PathBuf},
    pin::pin,
};

use base64::{prelude::BASE64_STANDARD, write::EncoderWriter};
use futures_util::TryStreamExt;

use super::{
    CliError, CliExit, CliResult, GlobalArgs,
    archive::JournalSnapshot,
    output,
    recording::{BLOB_DELIMITERS, EXPORT_FORMAT, ExportLine},
};
use crate::{client::Client, journal::references_in, protocol::*};

#[derive(clap::Args)]
pub struct ExportArgs {
    /// Any task of the run
    task: TaskId,
    /// A new file [default: run-ID.jsonl]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl ExportArgs {
    pub async fn execute(self, place: &GlobalArgs) -> CliResult {
        let mut archive = JournalSnapshot::open(place, Some(self.task)).await?;
        // For its name, currency and budgets; the run can be exported without them.
        if let (false, Ok(cluster)) =
            (archive.engine_is_running, place.load_untrusted(crate::config::ProcessRole::Engine, &Default::default()))
        {
            archive.overview.cluster = cluster.info();
        }
        let run = archive.run.unwrap_or(self.task);
        let path = self.output.unwrap_or_else(|| format!("run-{run}.jsonl").into());
        let unwritable = |error| CliError::refused(format!("cannot create {}: {error}", path.display()));
        let file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new("."))).map_err(unwritable)?;
        let mut writer = BufWriter::with_capacity(64 << 10, file.as_file());
        archive.with_client(async |client| write_run(&archive, client, run, &mut writer).await).await?;
        writer.into_inner().map_err(|error| error.into_error())?.sync_all()?;
        file.persist_noclobber(&path).map_err(|error| unwritable(error.error))?;
        output::println(&format!("Wrote run {run} to {}. `flightdeck replay` opens it.", path.display()))?;
        Ok(CliExit::Done)
    }
}

async fn write_run(archive: &JournalSnapshot, client: &Client, run: RunId, file: &mut impl Write) -> CliResult<()> {
    let JournalSnapshot { reader, overview, .. } = archive;
    write_line(file, ExportLine::FlightdeckRun { format: EXPORT_FORMAT, cluster: overview.cluster.clone() })?;
    let (mut blobs, mut events) = (BTreeSet::new(), 0);
    for page in reader.pages(EventScope::Run(run), overview.seq) {
        for event in page? {
            blobs.extend(
                references_in(&write_line(file, ExportLine::Event(event))?).map(|(hash, bytes, _)| (hash, bytes)),
            );
            events += 1;
        }
    }
    for (hash, bytes) in blobs {
        let blob = Payload::Blob(Blob { hash, bytes, preview: "".into() }.into());
        write!(file, "{}", BLOB_DELIMITERS[0])?;
        let mut encoder = EncoderWriter::new(&mut *file, &BASE64_STANDARD);
        let mut pieces = pin!(client.chunks(&blob));
        while let Some(piece) = pieces.try_next().await? {
            encoder.write_all(&piece)?;
        }
        writeln!(encoder.finish()?, "{}", BLOB_DELIMITERS[1])?;
    }
    write_line(file, ExportLine::End { events }).map(drop)
}

fn write_line(file: &mut impl Write, line: ExportLine) -> CliResult<String> {
    let json = escape_control_json(&serde_json::to_string(&line)?);
    writeln!(file, "{json}")?;
    Ok(json)
}
