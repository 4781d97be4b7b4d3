//! `skills list`, `check` and `setup`.

use std::sync::Arc;

use super::{Exit, Failure, Outcome, Place, list::or_dash, output, skills_add::Add};
use crate::{
    config::{Cluster, Role, suggest},
    protocol::{SkillInfo, gist},
    secrets::Secrets,
    skills::{Library, Places, Skill},
};

#[derive(clap::Args)]
pub struct Skills {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List all that were found, used or not
    List {
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
    /// Copy skills from a folder or a Git repository, showing their scripts first
    Add(Add),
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

impl Skills {
    pub async fn execute(self, place: &Place) -> Outcome {
        let secrets = Secrets::default();
        // Skills can be gathered before there is a cluster.
        let cluster = Arc::new(match place.config.is_some() || place.file().exists() {
            true if matches!(self.verb, Verb::Setup { .. }) => {
                super::trust::ask(place)?;
                place.cluster(&secrets)?
            }
            true => place.load_untrusted(Role::Engine, &secrets)?,
            false => Cluster { file: std::env::current_dir()?.join(place.file()), ..Cluster::default() },
        });
        let library = || Library::scan(cluster.clone(), Places::of_user());
        match self.verb {
            Verb::List { json } => list(&library().infos(), json),
            Verb::Add(add) => add.execute(&cluster, &secrets),
            Verb::Check { json } => check(&library(), json),
            Verb::Setup { names } => set_up(&library(), &cluster, &names, &secrets).await,
        }
    }
}

fn list(infos: &[SkillInfo], json: bool) -> Outcome {
    if json {
        return output::json(&infos).map(|()| Exit::Done);
    }
    let row = |info: &SkillInfo| {
        let agents = Some(gist(&info.agents.join(", "), 30)).filter(|agents| !agents.is_empty());
        let about =
            info.skipped.as_ref().map_or_else(|| gist(&info.description, 70), |reason| format!("skipped: {reason}"));
        vec![gist(&info.name, 64), or_dash(info.version.as_ref()), info.layer.as_str().into(), or_dash(agents), about]
    };
    output::say(&output::table(
        &["name", "version", "layer", "agents", "description"],
        infos.iter().map(row).collect(),
    ))?;
    match infos.iter().filter(|info| !info.warnings.is_empty()).count() {
        0 => {}
        count => output::note(&format!("{count} with warnings, which `flightdeck skills check` shows")),
    }
    Ok(Exit::Done)
}

fn check(library: &Library, json: bool) -> Outcome {
    let findings = library.check();
    let faults = findings.iter().filter(|finding| finding.broken).count();
    if json {
        output::json(&findings)?;
    } else {
        for group in findings.chunk_by(|a, b| a.path == b.path) {
            let lines =
                group.iter().map(|one| format!("\n  {:6}{}", if one.broken { "FAULT" } else { "note" }, one.text));
            output::say(&format!("{}{}", group[0].path.display(), lines.collect::<String>()))?;
        }
        output::say(&format!(
            "{} skill(s): {faults} fault(s), {} note(s)",
            library.skills().count(),
            findings.len() - faults
        ))?;
    }
    Ok(if faults > 0 { Exit::Failed } else { Exit::Done })
}

async fn set_up(library: &Library, cluster: &Cluster, names: &[String], secrets: &Secrets) -> Outcome {
    let mut chosen: Vec<Arc<Skill>> = Vec::new();
    for name in names {
        let before = chosen.len();
        chosen.extend(library.named(name).cloned());
        if chosen.len() == before {
            let hint = suggest(name, library.skills().map(|skill| &skill.name));
            return Err(Failure::usage(format!("there is no skill `{name}`; {hint}")));
        }
    }
    for agent in cluster.agents.values().filter(|_| names.is_empty()) {
        chosen.extend(library.offer(agent).skills().cloned());
    }
    chosen.sort_by(|a, b| a.path.cmp(&b.path));
    chosen.dedup_by(|a, b| a.path == b.path);
    chosen.retain(|skill| library.has_requirements(skill));
    if chosen.is_empty() {
        output::say("Nothing to install: none of these skills has a requirements.txt or a package.json.")?;
    }
    let mut exit = Exit::Done;
    for skill in chosen {
        output::note(&format!("Setting up {}…", skill.label()));
        match library.set_up(&skill, secrets).await {
            Ok(()) => output::say(&format!("{} is ready", skill.label()))?,
            Err(cause) => exit = Failure::refused(format!("{}: {cause}", skill.label())).report(),
        }
    }
    Ok(exit)
}
