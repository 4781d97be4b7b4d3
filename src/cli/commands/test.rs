//! `test`: runs the cases, on one set-up or on two.

use std::{num::NonZeroUsize, path::PathBuf};

use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;

use super::*;
use crate::{
    config::{Cluster, suggest},
    protocol::TaskId,
    recording::Recording,
    regression::{
        CaseFolder, Judge, TestEngine,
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
    /// Run the cases again with this entry of `models` in place of all the others, and compare
    #[arg(long, value_name = "NAME", conflicts_with_all = ["against", "update"])]
    model: Option<String>,
    /// Run the cases again with this cluster file, and compare
    #[arg(long, value_name = "OTHER.yaml", conflicts_with = "update")]
    against: Option<PathBuf>,
    /// Run no case, and show which past calls the policy would now allow, ask about or deny
    #[arg(long, conflicts_with_all = ["names", "offline", "repeat", "model", "update", "junit", "open"])]
    policy: bool,
    /// Open the first failure in the console
    #[arg(long, conflicts_with = "json")]
    open: bool,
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

/// A cluster to run the cases on.
struct Setup {
    /// `None` unless two are compared.
    label: Option<String>,
    /// Added to a case's name in the name of its failed run.
    suffix: &'static str,
    cluster: Cluster,
}

/// What the cases of one set-up share.
struct CaseRunner<'a> {
    args: &'a TestArgs,
    setup: &'a Setup,
    engine: &'a TestEngine<'a>,
    folder: &'a CaseFolder,
    bar: &'a ProgressBar,
}

impl TestArgs {
    pub fn needs_trust(&self) -> bool {
        self.command.is_none()
    }

    pub async fn execute(self, global: &GlobalArgs) -> CliResult {
        if let Some(TestCommand::Add { task, name }) = &self.command {
            return test_add::execute(global, *task, name).await.map(|()| CliExit::Done);
        }
        let secrets = Secrets::default();
        if self.policy {
            let own = global.load_cluster(&secrets)?;
            let cluster = self.other_cluster(global, &secrets)?.unwrap_or(own);
            return test_policy::execute(global, cluster, &secrets, self.json).await;
        }
        if self.open {
            console::require_terminal()?;
        }
        let folder = CaseFolder::beside(&global.cluster_file());
        let (names, setups) = (folder.names(&self.names)?, self.setups(global, &secrets)?);
        let judge = Judge::new(&setups[0].cluster, &secrets);
        let mut signals = ShutdownSignals::catch()?;
        let (bar, mut reports) = (batch::progress_bar(), Vec::new());
        bar.set_length((setups.len() * names.len()).saturating_mul(self.repeat.get()) as u64);
        for setup in &setups {
            let engine = TestEngine::start(setup.cluster.clone(), secrets.clone(), &judge, self.offline)?;
            let runner = CaseRunner { args: &self, setup, engine: &engine, folder: &folder, bar: &bar };
            let outcome = signals.run_until_signal(runner.run_all(&names, &mut reports)).await;
            engine.stop().await?;
            match outcome {
                Ok(done) => done?,
                Err(exit) => return Ok(exit),
            }
        }
        bar.finish_and_clear();
        let exit = self.conclude(&setups, &reports)?;
        let first_failure = reports.iter().find_map(|report| report.failed_run.as_ref().zip(report.first_failure()));
        if self.open
            && let Some((file, attempt)) = first_failure
        {
            export::replay(file, Some(attempt.place)).await?;
        }
        Ok(exit)
    }

    fn other_cluster(&self, global: &GlobalArgs, secrets: &Secrets) -> CliResult<Option<Cluster>> {
        let Some(file) = &self.against else { return Ok(None) };
        let other = GlobalArgs { config: Some(file.clone()), ..global.clone() };
        trust::ask(&other)?;
        other.load_cluster(secrets).map(Some)
    }

    /// The cluster as it is, and then the one to compare it with, if there is one.
    fn setups(&self, global: &GlobalArgs, secrets: &Secrets) -> CliResult<Vec<Setup>> {
        let own = global.load_cluster(secrets)?;
        let mut other =
            self.against.as_ref().map(|file| file.display().to_string()).zip(self.other_cluster(global, secrets)?);
        if let Some(name) = &self.model {
            let unknown =
                || EngineError::invalid(format!("there is no model `{name}`; {}", suggest(name, own.models.keys())));
            let (chosen, mut cluster) = (own.models.get(name).ok_or_else(unknown)?, own.clone());
            cluster.models.values_mut().for_each(|model| model.clone_from(chosen));
            other = Some((format!("model {name}"), cluster));
        }
        let label = other.is_some().then(|| global.cluster_file().display().to_string());
        let mut setups = vec![Setup { label, suffix: "", cluster: own }];
        setups.extend(other.map(|(label, cluster)| Setup { label: Some(label), suffix: ".other", cluster }));
        Ok(setups)
    }

    fn conclude(&self, setups: &[Setup], reports: &[CaseReport]) -> CliResult {
        if let Some(path) = &self.junit {
            std::fs::write(path, report::junit(reports))
                .map_err(|error| EngineError::refused(format!("cannot write {}: {error}", path.display())))?;
        }
        let failed = reports.iter().filter(|report| report.first_failure().is_some()).count();
        let exit = if failed == 0 { CliExit::Done } else { CliExit::Failed };
        if self.json {
            output::json(&reports)?;
            return Ok(exit);
        }
        if let [Setup { label: Some(first), .. }, Setup { label: Some(second), .. }] = setups {
            let (of_first, of_second) = reports.split_at(reports.len() / 2);
            // The labels are a row and not titles, because a title is put in capitals.
            let labels = std::iter::once(row!["", "set-up", first, second]);
            let table = output::table(
                &["case", "figure", "first", "second"],
                labels.chain(report::comparison(of_first, of_second)),
            );
            output::println(&format!("\n{table}\n"))?;
        }
        let passed = if self.update { "passed and updated" } else { "passed" };
        output::println(&format!("{} {passed}, {failed} failed.", reports.len() - failed))?;
        Ok(exit)
    }
}

impl CaseRunner<'_> {
    /// Prints each outcome as it comes, in the order of `names`.
    async fn run_all(&self, names: &[String], reports: &mut Vec<CaseReport>) -> CliResult<()> {
        let at_once = if self.args.offline { OFFLINE_CASES } else { LIVE_CASES };
        let mut cases = stream::iter(names).map(|name| self.run_case(name)).buffered(at_once);
        self.bar.tick();
        while let Some(report) = cases.try_next().await? {
            if !self.args.json {
                self.bar.suspend(|| output::println(&report.text()))?;
            }
            reports.push(report);
        }
        Ok(())
    }

    async fn run_case(&self, name: &str) -> CliResult<CaseReport> {
        let (engine, folder) = (self.engine, self.folder);
        let mut case = folder.load(name)?;
        // A new recording needs real results for the new reads, and has the new writes.
        if self.args.update {
            case.file.live_reads = true;
            case.file.expect.accept_any_writes();
        }
        let (starting_copy, mut attempts) = (engine.starting_copy(&case).await?, Vec::new());
        for _ in 0..self.args.repeat.get() {
            attempts.push(engine.run(&case, starting_copy).await?);
            self.bar.inc(1);
        }
        let mut report = CaseReport::new(case.name, self.setup.label.clone(), attempts);
        if let Some(run) = report.first_failure().map(|attempt| attempt.run) {
            let path = folder.failure_path(&format!("{name}{}", self.setup.suffix))?;
            engine.export(run, &path).await?;
            report.failed_run = Some(path);
        } else if self.args.update {
            let path = folder.recording_path(name);
            engine.export(report.attempts[0].run, &path).await?;
            let mut originals = engine.original_files(&Recording::read(&path)?)?;
            originals.0.extend(case.original_files.0);
            folder.save_original_files(name, &originals)?;
        }
        Ok(report)
    }
}
