//! A batch's options, checked against the cluster and the disk before any line starts.

use std::{
    num::NonZeroU16,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use super::ClusterLoader;
use crate::{
    batch::{BatchInput, BatchSummary, OutputFolder, UnfinishedMarker},
    client::{Client, OnAsk},
    config::Cluster,
    protocol::*,
    secrets::Secrets,
};

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Batch")]
#[group(requires = "batch", multiple = true)]
pub struct BatchOptions {
    /// The folder for the results, one `<id>.json` for each line
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Lines at work at once [default: the largest `max_concurrency` of any agent]
    #[arg(long, value_name = "N")]
    concurrency: Option<NonZeroU16>,
    /// How many times to retry a line after a temporary error from its model
    #[arg(long, value_name = "N", default_value_t = 2)]
    pub retries: u8,
    /// Run every line anew
    #[arg(long)]
    fresh: bool,
    /// Fork the lines that failed or were canceled, at their last good steps
    #[arg(long, conflicts_with = "fresh")]
    pub retry_failed: bool,
    /// Root each line's `workspace` server at DIR/workspaces/<id>
    #[arg(long)]
    pub own_workspace: bool,
    /// Start no line once the batch has used this many tokens
    #[arg(long, value_name = "N")]
    max_tokens: Option<u64>,
    /// Start no line once the batch has cost this much
    #[arg(long, value_name = "AMOUNT")]
    max_cost: Option<f64>,
    /// Compare the figures with a saved DIR/batch/summary.json
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
}

pub struct BatchPlan {
    pub file: PathBuf,
    pub folder: OutputFolder,
    pub settings: BatchOptions,
    /// The agent for the lines that name none.
    pub agent: Option<String>,
    pub on_ask: OnAsk,
    pub concurrency: usize,
    /// A run that ended before this time belongs to an earlier command.
    pub began: Time,
    pub secrets: Secrets,
    state_folder: String,
    has_started_a_line: AtomicBool,
    baseline: Option<BatchSummary>,
    currency: String,
}

impl BatchPlan {
    pub async fn new(
        load_cluster: ClusterLoader,
        file: &Path,
        settings: BatchOptions,
        agent: Option<String>,
        on_ask: OnAsk,
    ) -> EngineResult<(Arc<Self>, BatchInput)> {
        let file = if file == Path::new("-") { "/dev/stdin".into() } else { file.to_owned() };
        super::jobs::run_blocking(move || {
            let secrets = Secrets::default();
            let (cluster, state_path) = load_cluster(&secrets)?;
            if let Some(name) = &agent {
                cluster.agent(name).map_err(EngineError::invalid)?;
            }
            if let Some(max_cost) = settings.max_cost {
                check_cost(max_cost, &cluster).map_err(EngineError::invalid)?;
            }
            let baseline = settings.baseline.as_deref().map(read_baseline).transpose().map_err(EngineError::invalid)?;
            let input = BatchInput::open(&file).map_err(|error| EngineError::invalid(secrets.redact_owned(error)))?;
            let out =
                settings.out.as_ref().ok_or_else(|| EngineError::invalid("a batch needs a folder for its results"))?;
            let folder = OutputFolder::open(out, settings.fresh, &cluster.entry).map_err(EngineError::refused)?;
            let widest = cluster.agents.values().map(|agent| agent.max_concurrency.get() as usize).max().unwrap_or(1);
            let concurrency = settings.concurrency.map_or(widest, |chosen| chosen.get().into());
            let plan = Self {
                began: Time::now(),
                state_folder: std::path::absolute(state_path)?.to_string_lossy().into(),
                has_started_a_line: false.into(),
                currency: cluster.currency.clone(),
                file,
                folder,
                settings,
                agent,
                on_ask,
                concurrency,
                secrets,
                baseline,
            };
            Ok((Arc::new(plan), input))
        })
        .await
    }

    pub fn reopen(&self) -> EngineResult<BatchInput> {
        BatchInput::open(&self.file).map_err(EngineError::invalid)
    }

    /// Refuses a folder whose half-done lines are in another journal, since they would make their writes again.
    pub async fn check_journal(&self, client: &Client) -> EngineResult<()> {
        let Some(UnfinishedMarker { line, state_folder }) = self.folder.unfinished()? else { return Ok(()) };
        match client.run_for(WorkKey::Line(line)).await? {
            Some(_) => Ok(()),
            None => Err(EngineError::refused(format!(
                "this batch has unfinished lines in another journal, which was in {}; name its folder with \
                 --state-dir. If it is gone, delete batch/unfinished among the results, and those lines start over",
                escape_control_line(&state_folder)
            ))),
        }
    }

    pub fn record_start(&self, line: BatchLine) -> EngineResult<()> {
        if !self.has_started_a_line.swap(true, Relaxed) {
            self.folder.set_unfinished(Some(&UnfinishedMarker { line, state_folder: self.state_folder.clone() }))?;
        }
        Ok(())
    }

    pub fn has_budget(&self) -> bool {
        self.settings.max_tokens.is_some() || self.settings.max_cost.is_some()
    }

    pub fn is_over_budget(&self, used: Usage) -> bool {
        self.settings.max_tokens.is_some_and(|limit| used.budget_tokens() >= limit)
            || self.settings.max_cost.is_some_and(|limit| used.cost >= limit)
    }

    pub fn report(&self, summary: &BatchSummary) -> String {
        summary.report(self.baseline.as_ref(), &self.currency)
    }
}

fn check_cost(limit: f64, cluster: &Cluster) -> Result<(), String> {
    if !(limit.is_finite() && limit >= 0.0) {
        return Err("--max-cost takes an amount, such as 2.50".into());
    }
    for agent in cluster.agents.values() {
        let uses_model = agent.driver().capabilities().uses_cluster_model();
        if uses_model && !cluster.is_priced(&agent.model) {
            return Err(format!("--max-cost cannot be kept, because the model `{}` has no `price`", agent.model));
        }
    }
    Ok(())
}

fn read_baseline(file: &Path) -> Result<BatchSummary, String> {
    let json = crate::config::read_text(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    serde_json::from_str(&json)
        .map_err(|error| format!("{} is not the summary.json of a batch: {error}", file.display()))
}
