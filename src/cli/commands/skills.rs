//! `skills list`, `check` and `setup`.

use std::sync::Arc;

use super::{skills_add::AddSkillArgs, *};
use crate::{
    config::{Cluster, ProcessRole, suggest},
    protocol::{SkillInfo, summary_line},
    secrets::Secrets,
    skills::{Skill, SkillDirs, SkillLibrary},
};

#[derive(clap::Args)]
pub struct SkillsArgs {
    #[command(subcommand)]
    verb: SkillsCommand,
}

#[derive(clap::Subcommand)]
enum SkillsCommand {
    /// List all that were found, used or not
    List {
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
    /// Copy skills from a folder or a Git repository, showing their scripts first
    Add(AddSkillArgs),
    /// Find what would keep a skill from being chosen or from working
    Check {
        /// Print the findings as JSON
        #[arg(long)]
        json: bool,
    },
    /// Install the Python and Node requirements of skills, each in a folder of its own
    Setup {
        /// [default: those that agents are offered]
        names: Vec<String>,
    },
}

impl SkillsArgs {
    pub async fn execute(self, place: &GlobalArgs) -> CliResult {
        let secrets = Secrets::default();
        // Skills can be gathered before there is a cluster.
        let cluster = Arc::new(match place.config.is_some() || place.cluster_file().exists() {
            true if matches!(self.verb, SkillsCommand::Setup { .. }) => {
                trust::ask(place)?;
                place.load_cluster(&secrets)?
            }
            true => place.load_untrusted(ProcessRole::Engine, &secrets)?,
            false => Cluster { file: std::env::current_dir()?.join(place.cluster_file()), ..Cluster::default() },
        });
        let library = || SkillLibrary::scan(cluster.clone(), SkillDirs::for_user());
        match self.verb {
            SkillsCommand::List { json } => list(&library().infos(), json),
            SkillsCommand::Add(add) => add.execute(&cluster, &secrets),
            SkillsCommand::Check { json } => check(&library(), json),
            SkillsCommand::Setup { names } => set_up(&library(), &cluster, &names, &secrets).await,
        }
    }
}

fn list(infos: &[SkillInfo], json: bool) -> CliResult {
    if json {
        return output::json(&infos).map(|()| CliExit::Done);
    }
    let row = |info: &SkillInfo| {
        let agents = Some(summary_line(&info.agents.join(", "), 30)).filter(|agents| !agents.is_empty());
        let about = info
            .skipped
            .as_ref()
            .map_or_else(|| summary_line(&info.description, 70), |reason| format!("skipped: {reason}"));
        vec![
            summary_line(&info.name, 64),
            or_dash(info.version.as_ref()),
            info.layer.as_str().into(),
            or_dash(agents),
            about,
        ]
    };
    output::print_table(&["name", "version", "layer", "agents", "description"], infos.iter().map(row))?;
    match infos.iter().filter(|info| !info.warnings.is_empty()).count() {
        0 => {}
        count => output::eprintln(&format!("{count} with warnings, which `flightdeck skills check` shows")),
    }
    Ok(CliExit::Done)
}

fn check(library: &SkillLibrary, json: bool) -> CliResult {
    let findings = library.check();
    let faults = findings.iter().filter(|finding| finding.broken).count();
    if json {
        output::json(&findings)?;
    } else {
        for group in findings.chunk_by(|a, b| a.path == b.path) {
            let lines =
                group.iter().map(|one| format!("\n  {:6}{}", if one.broken { "FAULT" } else { "note" }, one.text));
            output::println(&format!("{}{}", group[0].path.display(), lines.collect::<String>()))?;
        }
        output::println(&format!(
            "{} skill(s): {faults} fault(s), {} note(s)",
            library.skills().count(),
            findings.len() - faults
        ))?;
    }
    Ok(if faults > 0 { CliExit::Failed } else { CliExit::Done })
}

async fn set_up(library: &SkillLibrary, cluster: &Cluster, names: &[String], secrets: &Secrets) -> CliResult {
    let mut chosen: Vec<Arc<Skill>> = Vec::new();
    for name in names {
        let before = chosen.len();
        chosen.extend(library.named(name).cloned());
        if chosen.len() == before {
            let hint = suggest(name, library.skills().map(|skill| &skill.name));
            return Err(CliError::usage(format!("there is no skill `{name}`; {hint}")));
        }
    }
    for agent in cluster.agents.values().filter(|_| names.is_empty()) {
        chosen.extend(library.for_agent(agent).skills().cloned());
    }
    chosen.sort_by(|a, b| a.path.cmp(&b.path));
    chosen.dedup_by(|a, b| a.path == b.path);
    chosen.retain(|skill| library.has_requirements(skill));
    if chosen.is_empty() {
        output::println("Nothing to install: none of these skills has a requirements.txt or a package.json.")?;
    }
    let mut exit = CliExit::Done;
    for skill in chosen {
        output::eprintln(&format!("Setting up {}…", skill.label()));
        match library.set_up(&skill, secrets).await {
            Ok(()) => output::println(&format!("{} is ready", skill.label()))?,
            Err(cause) => exit = CliError::refused(format!("{}: {cause}", skill.label())).report(),
        }
    }
    Ok(exit)
}
