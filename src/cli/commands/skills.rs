//! `skills list`, `check` and `setup`.

use std::sync::Arc;

use super::{skills_add::AddSkillArgs, *};
use crate::{
    config::{Cluster, ProcessRole, suggest},
    protocol::{SkillInfo, summary_line},
    secrets::Secrets,
    skills::{Skill, SkillDirs, SkillLibrary},
};

#[derive(clap::Subcommand)]
pub enum SkillsCommand {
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
        /// The skills to set up [default: those that agents are offered]
        names: Vec<String>,
    },
}

impl SkillsCommand {
    pub async fn execute(self, global: &GlobalArgs) -> CliResult {
        let secrets = Secrets::default();
        // Skills can be gathered before there is a cluster.
        let cluster = Arc::new(if global.config.is_none() && !global.cluster_file().exists() {
            Cluster { file: std::env::current_dir()?.join(global.cluster_file()), ..Cluster::default() }
        } else if matches!(self, Self::Setup { .. }) {
            trust::ask(global)?;
            global.load_cluster(&secrets)?
        } else {
            global.load_untrusted(ProcessRole::Engine, &secrets)?
        });
        let library = || SkillLibrary::scan(cluster.clone(), SkillDirs::for_user());
        match self {
            Self::List { json } => list(&library().infos(), json).map(|()| CliExit::Done),
            Self::Add(add) => add.execute(&cluster, &secrets),
            Self::Check { json } => check(&library(), json),
            Self::Setup { names } => set_up(&library(), &cluster, &names, &secrets).await,
        }
    }
}

fn list(infos: &[SkillInfo], json: bool) -> CliResult<()> {
    if json {
        return output::json(&infos);
    }
    let row = |info: &SkillInfo| {
        let agents = Some(summary_line(&info.agents.join(", "), 30)).filter(|agents| !agents.is_empty());
        let about = match &info.skipped {
            Some(reason) => format!("skipped: {reason}"),
            None => summary_line(&info.description, 70),
        };
        row![summary_line(&info.name, 64), or_dash(info.version.as_ref()), info.layer, or_dash(agents), about]
    };
    output::print_table(&["name", "version", "layer", "agents", "description"], infos.iter().map(row))?;
    let count = infos.iter().filter(|info| !info.warnings.is_empty()).count();
    if count > 0 {
        output::eprintln(&format!("{count} with warnings, which `flightdeck skills check` shows"));
    }
    Ok(())
}

fn check(library: &SkillLibrary, json: bool) -> CliResult {
    let findings = library.check();
    let errors = findings.iter().filter(|finding| finding.broken).count();
    if json {
        output::json(&findings)?;
    } else {
        for group in findings.chunk_by(|a, b| a.path == b.path) {
            let lines =
                group.iter().map(|one| format!("\n  {:6}{}", if one.broken { "FAULT" } else { "note" }, one.text));
            output::println(&format!("{}{}", group[0].path.display(), lines.collect::<String>()))?;
        }
        output::println(&format!(
            "{} skill(s): {errors} fault(s), {} note(s)",
            library.skills().count(),
            findings.len() - errors
        ))?;
    }
    Ok(if errors > 0 { CliExit::Failed } else { CliExit::Done })
}

async fn set_up(library: &SkillLibrary, cluster: &Cluster, names: &[String], secrets: &Secrets) -> CliResult {
    let mut chosen: Vec<Arc<Skill>> = Vec::new();
    for name in names {
        if library.named(name).next().is_none() {
            let hint = suggest(name, library.skills().map(|skill| &skill.name));
            return Err(EngineError::invalid(format!("there is no skill `{name}`; {hint}")));
        }
        chosen.extend(library.named(name).cloned());
    }
    if names.is_empty() {
        for agent in cluster.agents.values() {
            chosen.extend(library.for_agent(agent).skills().cloned());
        }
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
            Err(cause) => exit = report_error(EngineError::refused(format!("{}: {cause}", skill.label()))),
        }
    }
    Ok(exit)
}
