//! `init`: writes an example cluster, and overwrites nothing.

mod adopt;
mod model;

use std::path::Path;

use clap::builder::PossibleValuesParser;

use super::*;
use crate::{
    config::{AgentPreset, cluster_schema},
    sandbox::find_program,
};

const SCHEMA_FILE: &str = "flightdeck.schema.json";

#[derive(clap::Args, Default)]
pub struct InitArgs {
    /// Which example to write [default: starter]
    #[arg(ignore_case = true, value_parser = PossibleValuesParser::new(ExampleCluster::names()))]
    example: Option<String>,
    #[command(flatten)]
    model: ModelArgs,
}

impl InitArgs {
    pub async fn execute(self, global: &GlobalArgs) -> CliResult<()> {
        let name = self.example.as_deref().unwrap_or("starter");
        let mut example = ExampleCluster::named(name, &self.model)?;
        let file = global.config.clone().unwrap_or_else(|| CLUSTER_FILE.into());
        if let Some(taken) = example.paths(&file).find(|path| path.symlink_metadata().is_ok()) {
            return Err(EngineError::refused(format!(
                "{} is there already, and nothing was written; move it, or use another folder",
                taken.display()
            )));
        }
        if self.model.model.is_none()
            && example.has_model()
            && let Some(chosen) = model::choose_model().await?
        {
            example = ExampleCluster::named(name, &chosen)?;
        }
        example.cluster.insert_str(0, &format!("# yaml-language-server: $schema=./{SCHEMA_FILE}\n"));
        let mut found = String::new();
        if self.example.as_deref().is_none_or(|name| name.eq_ignore_ascii_case("starter")) {
            let adoption = adopt::Adoption::find(&file);
            example.cluster = adoption.apply(&example.cluster);
            found = adoption.report();
        }
        found += &use_installed_agents(&mut example.cluster);
        // Another cluster in the folder may have brought it.
        if file.with_file_name(SCHEMA_FILE).symlink_metadata().is_err() {
            example.other_files.push((SCHEMA_FILE.into(), format!("{:#}\n", cluster_schema()).into_bytes()));
        }
        example.write(&file)?;
        trust::written_by_init(&file, &example.cluster);
        let written: String = example.paths(&file).map(|path| format!("Wrote {}\n", path.display())).collect();
        let flightdeck = global.command_prefix();
        let has_readme = example.other_files.iter().any(|(path, _)| path == Path::new("README.md"));
        let needs = if has_readme { "README.md says what it needs. " } else { "" };
        output::println(&format!(
            "{found}{written}{needs}Next, try it with `{flightdeck} check`, and open the console with `{flightdeck}`."
        ))
    }
}

/// Gives an example's external agents the installed presets in turn, without starting any.
/// Returns a line on what was found, if anything was.
fn use_installed_agents(cluster: &mut String) -> String {
    let presets = AgentPreset::ALL.into_iter().map(AgentPreset::settings);
    let names: Vec<_> =
        presets.filter(|preset| find_program(preset.command).is_some()).map(|preset| preset.name).collect();
    if names.is_empty() {
        return String::new();
    }
    let found = format!("Found these coding agents: {}.", names.join(", "));
    if !cluster.contains("    acp: ") {
        return format!("{found} To use one, give an agent `acp: {}`, or try `init mixed-team`.\n", names[0]);
    }
    *cluster = with_setting(cluster, "    acp:", &names);
    format!("{found}\n")
}
