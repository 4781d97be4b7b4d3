//! Builds the shell command that runs a skill's script, and the sandbox settings for it.

use std::{
    collections::BTreeMap,
    fs::File,
    io::Read,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;

use super::{Skill, setup::Requirements};
use crate::config::{Cluster, ShellConfig, SkillGrant};

const MAX_TYPED_OUTPUT_BYTES: usize = 1_000_000;
/// A typed script's result is its standard output alone; its standard error shows only if it fails.
const STDERR_ONLY_ON_FAILURE: &str = r#"2>"$TMPDIR/errors" || { code=$?; cat "$TMPDIR/errors"; exit $code; }"#;

pub struct SkillScript {
    pub skill: Arc<Skill>,
    /// Every word that came from the skill or the model is quoted.
    pub command: String,
    /// The cluster's `shell` limits, with this skill's grants in place of the shell's.
    pub shell: ShellConfig,
    /// Whether it runs as the skill's typed tool.
    pub typed: bool,
    /// What the skill needs and does not have. The model is told if the script fails.
    pub unmet_needs: Vec<String>,
}

impl SkillScript {
    pub(super) fn new(
        skill: &Arc<Skill>,
        path: &str,
        arguments: &[&str],
        input: Option<&Value>,
        cluster: &Cluster,
        installed: &Path,
    ) -> Result<Self, String> {
        let file = skill.files.locate(path)?;
        let interpreter = interpreter(&file)
            .ok_or_else(|| format!("`{path}` is not a script: it has no `#!` line and no run bit"))?;
        let file = file.to_string_lossy();
        let words = interpreter.iter().map(String::as_str).chain([&*file]).chain(arguments.iter().copied());
        let mut command = shlex::try_join(words).map_err(|_| "an argument holds a NUL")?;
        if let Some(input) = input {
            let input = shlex::try_quote(&input.to_string()).map_err(|error| error.to_string())?.into_owned();
            command = format!("printf '%s\\n' {input} | {command} {STDERR_ONLY_ON_FAILURE}");
        }

        let (grant, folders) = (skill.grant(cluster), skill.files.folders());
        let folder = folders.first().map(|folder| folder.to_string_lossy().into_owned()).unwrap_or_default();
        let mut env: BTreeMap<String, String> = grant.variables().collect();
        env.extend(["SKILL_DIR", "PYTHONPATH"].map(|name| (name.into(), folder.clone())));
        let mut readable: Vec<PathBuf> = cluster.shell.readable.iter().chain(folders).cloned().collect();
        let mut unmet_needs = skill.ungranted(&grant);
        for requirements in Requirements::for_skill(skill, installed) {
            match requirements.installed_folder() {
                Some(folder) => {
                    env.extend([requirements.variable(&folder)]);
                    readable.push(folder);
                }
                None => unmet_needs.push(requirements.not_installed_message(skill)),
            }
        }
        let shell = ShellConfig {
            max_output_bytes: if input.is_some() { MAX_TYPED_OUTPUT_BYTES } else { cluster.shell.max_output_bytes },
            network: grant.network,
            ports: Vec::new(),
            readable,
            env,
            ..cluster.shell.clone()
        };
        Ok(Self { skill: skill.clone(), command, shell, typed: input.is_some(), unmet_needs })
    }
}

impl Skill {
    pub(super) fn grant(&self, cluster: &Cluster) -> SkillGrant {
        let grant = cluster.skill_grants.iter().find(|(name, _)| name.eq_ignore_ascii_case(&self.name));
        grant.map(|(_, grant)| grant.clone()).unwrap_or_default()
    }

    /// A message for each need that the skill declares and `grant` does not meet.
    pub(super) fn ungranted(&self, grant: &SkillGrant) -> Vec<String> {
        let hint = |setting: &str| format!("grant it with `skill_grants: {{ {}: {{ {setting} }} }}`", self.name);
        let mut unmet = Vec::new();
        for name in &self.needs.env {
            if !grant.env.contains(name) {
                unmet.push(format!("it needs the variable {name}; {}", hint(&format!("env: [{name}]"))));
            } else if !grant.variables().any(|(granted, _)| granted == *name) {
                unmet.push(format!("it needs {name}, which is granted but not set"));
            }
        }
        if self.needs.network && !grant.network {
            unmet.push(format!("it needs the network; {}", hint("network: true")));
        }
        unmet
    }
}

/// The words that go before a script's path, or `None` if it is not a script. Copies often lose the executable
/// bit, so that is looked at last.
pub fn interpreter(file: &Path) -> Option<Vec<String>> {
    let ending = file.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let program = match (shebang(file), ending.as_str()) {
        // The one on PATH, which is the skill's own once its requirements are installed.
        (Some(words), _) if words.iter().any(|word| word.contains("python")) => "python3",
        (Some(words), _) => return Some(words),
        (None, "py") => "python3",
        (None, "sh" | "bash") => "bash",
        (None, "js" | "mjs" | "cjs") => "node",
        (None, "rb") => "ruby",
        (None, "pl") => "perl",
        (None, _) => return is_executable(file).then(Vec::new),
    };
    Some(vec![program.into()])
}

pub fn shebang(file: &Path) -> Option<Vec<String>> {
    let mut start = Vec::new();
    File::open(file).ok()?.take(256).read_to_end(&mut start).ok()?;
    let start = String::from_utf8_lossy(&start);
    let line = start.trim_start_matches('\u{feff}').strip_prefix("#!")?.lines().next()?;
    let words = line.split_whitespace().skip_while(|word| word.ends_with("/env") || *word == "-S");
    Some(words.map(Into::into).collect()).filter(|words: &Vec<String>| !words.is_empty())
}

pub fn is_executable(file: &Path) -> bool {
    file.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
}
