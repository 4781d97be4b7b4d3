//! `demo`: writes the bundled cluster into a state folder, points it at a folder, and runs it like any other.

use std::path::PathBuf;

use super::*;
use crate::{client::OnAsk, journal::DefaultStatePath, protocol::Command};

const PROMPT: &str = "Survey this folder and write flightdeck-report.md.";

#[derive(clap::Args, Default)]
pub struct DemoArgs {
    /// The folder to survey [default: this one]
    dir: Option<PathBuf>,
    /// Run without the console; `--on-ask` and `--json` do so too
    #[arg(long)]
    headless: bool,
    /// What to do when the report's write needs approval [default: park]
    #[arg(long, value_enum, value_name = "MODE")]
    on_ask: Option<OnAsk>,
    /// Print the task as JSON in place of its result
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelArgs,
}

impl DemoArgs {
    pub async fn execute(self, global: GlobalArgs) -> CliResult {
        if global.config.is_some() {
            return Err(EngineError::invalid(
                "the demo has its own cluster file, so it takes no -c; `flightdeck init demo` writes it out",
            ));
        }
        let given = self.dir.unwrap_or_else(|| ".".into());
        let Some(dir) = given.canonicalize().ok().filter(|dir| dir.is_dir()) else {
            return Err(EngineError::invalid(format!("{} is not a folder", given.display())));
        };
        let mut example = ExampleCluster::named("demo", &self.model)?;
        example.cluster = with_setting(&example.cluster, "workspace:", &[&serde_json::to_string(&dir)?]);

        let state_dir = match global.state_dir {
            Some(given) => given,
            None => DefaultStatePath::find(&dir)?.path,
        };
        let global = GlobalArgs { config: None, state_dir: Some(state_dir) };
        example.write(&demo_file(global.state_folder()?.path()))?;
        trust::written_by_demo(&global)?;
        let command = Command::Run { prompt: PROMPT.into(), agent: None };
        if self.headless || self.json || self.on_ask.is_some() {
            let options = HeadlessOptions { on_ask: self.on_ask.unwrap_or_default(), json: self.json, strict: false };
            run::run_and_print(&global, HeadlessWork::Start(command), options).await
        } else {
            let exit = console::open(&global, Some(command), Default::default()).await?;
            let is_found_here =
                GlobalArgs::default().demo_here().is_some_and(|demo| demo.state_dir == global.state_dir);
            let flightdeck = if is_found_here { "flightdeck".into() } else { global.command_prefix() };
            output::eprintln(&format!("To read the demo's run again: {flightdeck} show"));
            Ok(exit)
        }
    }
}
