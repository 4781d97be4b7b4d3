//! `run` and `resume`.

use std::io::{self, Read};

use itertools::Itertools;
use serde_json::Value;

use super::*;
use crate::{
    batch::runner::BatchOptions,
    protocol::{Command, TaskState},
};

const MAX_PROMPT_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct RunArgs {
    /// What to do; `-` reads it from stdin
    #[arg(required_unless_present = "batch", conflicts_with_all = ["batch", "BatchOptions"])]
    prompt: Option<String>,
    /// The agent to give it to [default: the cluster's entry]
    #[arg(long)]
    agent: Option<String>,
    /// Send the prompt as a follow-up to the newest run, which keeps its conversation
    #[arg(long = "continue", conflicts_with_all = ["batch", "agent"])]
    follow_up: bool,
    #[command(flatten)]
    options: HeadlessOptions,
    /// One run for each line of this JSON Lines or CSV file; `-` reads it from stdin
    #[arg(long, value_name = "FILE", requires = "out", conflicts_with = "strict", help_heading = "Batch")]
    batch: Option<std::path::PathBuf>,
    #[command(flatten)]
    settings: BatchOptions,
}

impl RunArgs {
    pub async fn execute(self, global: &GlobalArgs) -> CliResult {
        if let Some(file) = &self.batch {
            return batch::execute(global, file, self.settings, self.agent, self.options).await;
        }
        let mut prompt = self.prompt.unwrap_or_default();
        if prompt == "-" {
            prompt = read_prompt()
                .map_err(|error| EngineError::invalid(format!("cannot read the prompt from stdin: {error}")))?;
        }
        if self.follow_up {
            return run_and_print(global, HeadlessWork::FollowUp(prompt), self.options).await;
        }
        run_and_print(global, HeadlessWork::Start(Command::Run { prompt, agent: self.agent }), self.options).await
    }
}

fn read_prompt() -> io::Result<String> {
    let mut bytes = Vec::new();
    if io::stdin().take(MAX_PROMPT_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_PROMPT_BYTES {
        return Err(io::Error::other(format!("it is longer than {} MiB", MAX_PROMPT_BYTES >> 20)));
    }
    String::from_utf8(bytes).map_err(io::Error::other)
}

pub async fn run_and_print(global: &GlobalArgs, work: HeadlessWork, options: HeadlessOptions) -> CliResult {
    let (exit, records) = headless::run_headless(global, work, options).await?;
    for record in &records {
        if options.json { output::json(record)? } else { print_result(record)? }
    }
    Ok(exit)
}

pub async fn carry_on(global: &GlobalArgs, work: HeadlessWork, options: HeadlessOptions) -> CliResult {
    let (exit, records) = headless::run_headless(global, work, options).await?;
    if options.json {
        output::json(&records)?;
    } else if records.is_empty() && exit == CliExit::Done {
        output::eprintln("No run is unfinished.");
    } else {
        records.iter().try_for_each(print_result)?;
    }
    Ok(exit)
}

/// What a failed task had so far is not a result, so it does not go to stdout.
fn print_result(record: &records::TaskRecord) -> CliResult<()> {
    if !record.artifacts.is_empty() {
        let name = |artifact: &Value| format!("{} {}", artifact["id"].as_str().unwrap_or_default(), artifact["name"]);
        output::eprintln(&format!("Artifacts: {}", record.artifacts.iter().map(name).join(", ")));
    }
    if let Some(result) = &record.result
        && record.state != TaskState::Failed
    {
        output::write_content(format!("{}\n", result.strip_suffix('\n').unwrap_or(result)).as_bytes())?;
    }
    Ok(())
}
