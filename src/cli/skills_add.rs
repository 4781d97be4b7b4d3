//! `skills add`: shows what would be installed, scripts in full, and then copies it.

use std::path::Path;

use super::{Exit, Failure, Outcome, output};
use crate::{
    config::{Cluster, read_text, suggest},
    protocol::{gist, inert_line},
    secrets::Secrets,
    skills::{Addition, Download, Places},
};

#[derive(clap::Args)]
pub struct Add {
    /// A folder, a Git URL, URL#sub/folder, or the address of a folder on GitHub
    source: String,
    /// Of a collection, only the skill with this name
    #[arg(long, value_name = "NAME")]
    only: Vec<String>,
    /// Install for all your clusters [default: in this cluster's first `skill_dirs`]
    #[arg(long)]
    user: bool,
    /// Do not ask about scripts
    #[arg(short, long)]
    yes: bool,
    /// Replace a skill of the same name
    #[arg(long)]
    force: bool,
}

impl Add {
    pub fn execute(self, cluster: &Cluster, secrets: &Secrets) -> Outcome {
        let root = match self.user {
            true => {
                Places::of_user().user.into_iter().next().ok_or_else(|| Failure::refused("there is no home folder"))?
            }
            false => cluster.resolve(match cluster.skill_dirs.as_deref() {
                None => Path::new("skills"),
                Some([]) => Path::new(".agents/skills"),
                Some([first, ..]) => first,
            }),
        };
        secrets.learn_from_url(&self.source);
        let download = Download::fetch(&self.source, &cluster.workspace)
            .map_err(|cause| Failure::refused(secrets.redact(&cause)))?;
        let (mut additions, refused) = download.additions();
        refused.iter().for_each(|line| output::note(&format!("skipped {}", inert_line(line))));
        let names = || additions.iter().map(|addition| &addition.skill.name);
        if additions.is_empty() {
            return Err(Failure::refused("it holds no usable SKILL.md"));
        } else if let Some(name) = self.only.iter().find(|name| !names().any(|found| found == *name)) {
            return Err(Failure::usage(format!("it holds no skill `{name}`; {}", suggest(name, names()))));
        }
        additions.retain(|addition| self.only.is_empty() || self.only.contains(&addition.skill.name));

        additions.iter().try_for_each(show)?;
        let scripts = additions.iter().flat_map(Addition::scripts).count();
        if scripts > 0
            && !self.yes
            && !output::confirm(&format!("Install {} skill(s), with {scripts} script(s)?", additions.len()))
        {
            return Err(Failure::refused(
                "nothing was installed; read the scripts above, and add --yes to install them",
            ));
        }
        let mut exit = Exit::Done;
        for addition in &additions {
            match addition.install(&root, self.force) {
                Ok(folder) => output::say(&format!("Installed {} in {}", addition.skill.label(), folder.display()))?,
                Err(cause) => exit = Failure::refused(cause).report(),
            }
        }
        if exit == Exit::Done {
            output::note(
                "An agent is offered a skill once it is listed in its `skills`. `flightdeck skills check` tells what each needs.",
            );
        }
        Ok(exit)
    }
}

fn show(addition: &Addition) -> Outcome<()> {
    let (skill, needs) = (&addition.skill, &addition.skill.needs);
    let mut lines =
        vec![format!("{} ({} file(s)): {}", skill.label(), addition.files.len(), gist(&skill.description, 200))];
    lines.extend(needs.env.iter().map(|name| format!("  asks for the variable {name}")));
    lines.extend(needs.network.then(|| "  asks for the network".into()));
    lines.extend(
        addition
            .left_out
            .iter()
            .map(|name| format!("  left out, as it is not a file within the source: {}", name.display())),
    );
    for (name, real) in addition.scripts() {
        lines.push(format!("  script {}", name.display()));
        match read_text(real) {
            Ok(text) => lines.extend(text.lines().map(|line| format!("    | {line}"))),
            Err(error) => lines.push(format!("    cannot be shown: {error}")),
        }
    }
    // Line by line, so that nothing in a name or a script can pass for a line of ours.
    output::say(&lines.iter().map(|line| inert_line(line)).collect::<Vec<_>>().join("\n"))
}
