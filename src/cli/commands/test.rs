//! `test` and `test add`.

use std::{num::NonZeroUsize, path::PathBuf};

use futures_util::{StreamExt, TryStreamExt, stream};

use super::*;
use crate::{
    config::suggest,
    protocol::TaskId,
    recording::Recording,
    regression::{
        CaseFolder, TestEngine,
        report::{self, CaseReport},
    },
    secrets::Secrets,
};

/// How many cases run at once. A live model has rate limits, and a recording has none.
const LIVE_CASES: usize = 4;
const OFFLINE_CASES: usize = 64;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct TestArgs {
    #[command(subcommand)]
    command: Option<TestCommand>,
    /// The cases to run [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Take the models' replies from the recordings too
    #[arg(long, conflicts_with_all = ["model", "update"])]
    offline: bool,
    /// Run each case this many times, for a pass rate
    #[arg(long, value_name = "N", default_value = "1", conflicts_with = "update")]
    repeat: NonZeroUsize,
    /// Use this entry of `models` in place of all the others
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Accept new reads and writes, and save each run that passes as the new recording
    #[arg(long)]
    update: bool,
    /// Print the outcomes as JSON
    #[arg(long)]
    json: bool,
    /// Also write the outcomes to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum TestCommand {
    /// Make a case from a finished run
    Add {
        /// Any task of the run
        task: TaskId,
        /// The name of the new case
        #[arg(long, value_parser = CaseFolder::check_name)]
        name: String,
    },
}

impl TestArgs {
    pub fn needs_trust(&self) -> bool {
        self.command.is_none()
    }

    pub async fn execute(self, global: &GlobalArgs) -> CliResult {
        let folder = CaseFolder::beside(&global.cluster_file());
        if let Some(TestCommand::Add { task, name }) = &self.command {
            return add(global, &folder, *task, name).await;
        }
        let (names, secrets) = (folder.names(&self.names)?, Secrets::default());
        let mut cluster = global.load_cluster(&secrets)?;
        if let Some(name) = &self.model {
            let unknown =
                || CliError::usage(format!("there is no model `{name}`; {}", suggest(name, cluster.models.keys())));
            let chosen = cluster.models.get(name).cloned().ok_or_else(unknown)?;
            cluster.models.values_mut().for_each(|model| model.clone_from(&chosen));
        }

        let mut signals = ShutdownSignals::catch()?;
        let engine = TestEngine::start(cluster, secrets, self.offline)?;
        let cases = stream::iter(&names).map(|name| self.run_case(&engine, &folder, name));
        let printed = cases.buffered(if self.offline { OFFLINE_CASES } else { LIVE_CASES }).and_then(async |report| {
            if !self.json {
                output::println(&report.text())?;
            }
            Ok(report)
        });
        let outcome = tokio::select! {
            reports = printed.try_collect::<Vec<_>>() => reports.and_then(|reports| self.conclude(&reports)),
            exit = signals.next() => Ok(exit),
        };
        engine.stop()?;
        outcome
    }

    async fn run_case(&self, engine: &TestEngine, folder: &CaseFolder, name: &str) -> CliResult<CaseReport> {
        let mut case = folder.load(name)?;
        // A new recording needs real results for the new reads, and has the new writes.
        if self.update {
            case.file.live_reads = true;
            case.file.expect.accept_any_writes();
        }
        let mut attempts = Vec::new();
        for _ in 0..self.repeat.get() {
            attempts.push(engine.run(&case).await?);
        }
        let mut report = CaseReport::new(case.name, attempts);
        if let Some(run) = report.first_failure().map(|attempt| attempt.run) {
            let path = folder.failure_path(name)?;
            engine.export(run, &path).await?;
            report.failed_run = Some(path);
        } else if self.update {
            engine.export(report.attempts[0].run, &folder.recording_path(name)).await?;
        }
        Ok(report)
    }

    fn conclude(&self, reports: &[CaseReport]) -> CliResult {
        if let Some(path) = &self.junit {
            std::fs::write(path, report::junit(reports))
                .map_err(|error| CliError::refused(format!("cannot write {}: {error}", path.display())))?;
        }
        let failed = reports.iter().filter(|report| report.first_failure().is_some()).count();
        if self.json {
            output::json(&reports)?;
        } else {
            let passed = if self.update { "passed and updated" } else { "passed" };
            output::println(&format!("{} {passed}, {failed} failed.", reports.len() - failed))?;
        }
        Ok(if failed == 0 { CliExit::Done } else { CliExit::Failed })
    }
}

async fn add(global: &GlobalArgs, folder: &CaseFolder, task: TaskId, name: &str) -> CliResult {
    let (case, recording) = (folder.case_path(name), folder.recording_path(name));
    if let Some(path) = [&case, &recording].into_iter().find(|path| path.exists()) {
        return Err(CliError::refused(format!("{} exists already; choose another name", path.display())));
    }
    let snapshot = export::open_snapshot(global, task).await?;
    std::fs::create_dir_all(case.with_file_name(""))?;
    let run = snapshot.run.unwrap_or(task);
    let draft = crate::journal::export_beside(&snapshot.reader, &snapshot.overview, run, &recording).await?;
    let text = CaseFolder::case_text(&Recording::read(draft.path())?)?;
    draft.persist_noclobber(&recording).map_err(|error| error.error)?;
    std::fs::write(&case, text)?;
    output::println(&format!(
        "Wrote {} and its recording. `flightdeck test {name}` runs it.\n\
         The recording holds all that the agents read and wrote, apart from known secrets. Think of that before you share it.",
        case.display()
    ))?;
    Ok(CliExit::Done)
}
