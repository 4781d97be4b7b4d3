//! `run` and `resume`.

use std::io::{self, Read};

use super::{
    Exit, Failure, Outcome, Place, batch,
    drive::{self, Options, Work},
    output,
};
use crate::protocol::Command;

const LONGEST_PROMPT: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Run {
    /// What to do; `-` reads it from stdin
    #[arg(required_unless_present = "batch", conflicts_with_all = ["batch", "Settings"])]
    prompt: Option<String>,
    /// The agent to give it to [default: the cluster's entry]
    #[arg(long)]
    agent: Option<String>,
    #[command(flatten)]
    options: Options,
    /// One run for each line of this JSON Lines or CSV file; `-` reads it from stdin
    #[arg(long, value_name = "FILE", requires = "out", help_heading = "Batch")]
    batch: Option<std::path::PathBuf>,
    #[command(flatten)]
    settings: batch::Settings,
}

impl Run {
    pub async fn execute(self, place: &Place) -> Outcome {
        if let Some(file) = &self.batch {
            return batch::execute(place, file, self.settings, self.agent, self.options).await;
        }
        let prompt = match self.prompt.as_deref() {
            Some("-") => {
                read_prompt().map_err(|error| Failure::usage(format!("cannot read the prompt from stdin: {error}")))?
            }
            _ => self.prompt.unwrap_or_default(),
        };
        start(place, Command::Run { prompt, agent: self.agent }, self.options).await
    }
}

fn read_prompt() -> io::Result<String> {
    let mut bytes = Vec::new();
    if io::stdin().take(LONGEST_PROMPT + 1).read_to_end(&mut bytes)? as u64 > LONGEST_PROMPT {
        return Err(io::Error::other(format!("it is longer than {} MiB", LONGEST_PROMPT >> 20)));
    }
    String::from_utf8(bytes).map_err(io::Error::other)
}

pub async fn start(place: &Place, command: Command, options: Options) -> Outcome {
    let (exit, records) = drive::drive(place, Work::Start(command), options).await?;
    for record in &records {
        if options.json { output::json(record)? } else { record.print_result()? }
    }
    Ok(exit)
}

pub async fn resume(place: &Place, options: Options) -> Outcome {
    let (exit, records) = drive::drive(place, Work::Unfinished, options).await?;
    if options.json {
        output::json(&records)?;
    } else if records.is_empty() && exit == Exit::Done {
        output::note("No run is unfinished.");
    } else {
        records.iter().try_for_each(|record| record.print_result())?;
    }
    Ok(exit)
}
