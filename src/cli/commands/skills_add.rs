//! `skills add`: shows what would be installed, scripts in full, and then copies it.

use std::path::Path;

use super::*;
use crate::{
    config::{Cluster, read_text, suggest},
    protocol::{escape_control_line, summary_line},
    secrets::Secrets,
    skills::{SkillDirs, SkillPackage, SkillSource},
};

#[derive(clap::Args)]
pub struct AddSkillArgs {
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

impl AddSkillArgs {
    pub fn execute(self, cluster: &Cluster, secrets: &Secrets) -> CliResult {
        let root = if self.user {
            SkillDirs::for_user()
                .user
                .into_iter()
                .next()
                .ok_or_else(|| EngineError::refused("there is no home folder"))?
        } else {
            cluster.resolve_path(match cluster.skill_dirs.as_deref() {
                None => Path::new("skills"),
                Some([]) => Path::new(".agents/skills"),
                Some([first, ..]) => first,
            })
        };
        secrets.register_credentials_in(&self.source);
        let download = SkillSource::fetch(&self.source, &cluster.workspace)
            .map_err(|cause| EngineError::refused(secrets.redact(&cause)))?;
        let (mut packages, refused) = download.packages();
        for line in refused {
            output::eprintln(&format!("skipped {}", escape_control_line(&line)));
        }
        let names = || packages.iter().map(|package| &package.skill.name);
        if packages.is_empty() {
            return Err(EngineError::refused("it holds no usable SKILL.md"));
        } else if let Some(name) = self.only.iter().find(|name| !names().any(|found| found == *name)) {
            return Err(EngineError::invalid(format!("it holds no skill `{name}`; {}", suggest(name, names()))));
        }
        packages.retain(|package| self.only.is_empty() || self.only.contains(&package.skill.name));

        packages.iter().try_for_each(show)?;
        let scripts = packages.iter().flat_map(SkillPackage::scripts).count();
        if scripts > 0
            && !self.yes
            && !output::confirm(&format!("Install {} skill(s), with {scripts} script(s)?", packages.len()))
        {
            return Err(EngineError::refused(
                "nothing was installed; read the scripts above, and add --yes to install them",
            ));
        }
        let mut exit = CliExit::Done;
        for package in &packages {
            match package.install(&root, self.force) {
                Ok(folder) => output::println(&format!("Installed {} in {}", package.skill.label(), folder.display()))?,
                Err(cause) => exit = report_error(EngineError::refused(cause)),
            }
        }
        if exit == CliExit::Done {
            output::eprintln(
                "An agent is offered a skill once it is listed in its `skills`. `flightdeck skills check` tells what each needs.",
            );
        }
        Ok(exit)
    }
}

fn show(package: &SkillPackage) -> CliResult<()> {
    let (skill, needs) = (&package.skill, &package.skill.needs);
    let description = summary_line(&skill.description, 200);
    let mut lines = vec![format!("{} ({} file(s)): {description}", skill.label(), package.files.len())];
    lines.extend(needs.env.iter().map(|name| format!("  asks for the variable {name}")));
    lines.extend(needs.network.then(|| "  asks for the network".into()));
    for name in &package.left_out {
        lines.push(format!("  left out, as it is not a file within the source: {}", name.display()));
    }
    for (name, real) in package.scripts() {
        lines.push(format!("  script {}", name.display()));
        match read_text(real) {
            Ok(text) => lines.extend(text.lines().map(|line| format!("    | {line}"))),
            Err(error) => lines.push(format!("    cannot be shown: {error}")),
        }
    }
    // Line by line, so that nothing in a name or a script can pass for a line of ours.
    output::println(&lines.iter().map(|line| escape_control_line(line)).collect::<Vec<_>>().join("\n"))
}
