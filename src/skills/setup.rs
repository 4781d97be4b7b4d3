//! A skill's Python and Node requirements, installed in folders of their own by a confined installer.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::{Skill, SkillLibrary};
use crate::{
    sandbox::{NetworkAccess, SandboxPolicy, path_outside},
    secrets::Secrets,
};

const REQUIREMENT_FILES: [(&str, RequirementsKind); 4] = [
    ("requirements.txt", RequirementsKind::Python),
    ("scripts/requirements.txt", RequirementsKind::Python),
    ("package.json", RequirementsKind::Node),
    ("scripts/package.json", RequirementsKind::Node),
];
/// Written last, so that an installation that broke off is never used.
const READY: &str = "ready";
const TIME_LIMIT: Duration = Duration::from_secs(1800);

#[derive(Clone, Copy, PartialEq)]
pub enum RequirementsKind {
    Python,
    Node,
}

pub struct Requirements {
    pub kind: RequirementsKind,
    name: &'static str,
    list: PathBuf,
    /// Named by the skill and the list's content, so a changed list needs a new setup, and no skill can spoil another's.
    folder: PathBuf,
}

impl Requirements {
    /// At most one of each kind.
    pub fn for_skill(skill: &Skill, installed: &Path) -> Vec<Self> {
        let find = |(name, kind)| {
            let list = skill.files.locate(name).ok()?;
            let mut hasher = blake3::Hasher::new();
            hasher.update(list.as_os_str().as_encoded_bytes()).update_reader(fs::File::open(&list).ok()?).ok()?;
            Some(Self { kind, name, list, folder: installed.join(&hasher.finalize().to_hex()[..24]) })
        };
        let mut all: Vec<Self> = REQUIREMENT_FILES.into_iter().filter_map(find).collect();
        all.dedup_by_key(|requirements| requirements.kind);
        all
    }

    /// Its canonical folder, if it is installed.
    pub fn installed_folder(&self) -> Option<PathBuf> {
        self.folder.canonicalize().ok().filter(|folder| folder.join(READY).exists())
    }

    /// The variable that makes a script use it.
    pub fn variable(&self, folder: &Path) -> (String, String) {
        match self.kind {
            RequirementsKind::Python => {
                ("PATH".into(), format!("{}/bin:{}", folder.display(), std::env::var("PATH").unwrap_or_default()))
            }
            RequirementsKind::Node => ("NODE_PATH".into(), format!("{}/node_modules", folder.display())),
        }
    }

    pub fn not_installed_message(&self, skill: &Skill) -> String {
        format!("its {} is not installed; run `flightdeck skills setup {}`", self.name, skill.name)
    }

    async fn install(&self, skill: &Skill, library: &SkillLibrary, secrets: &Secrets) -> Result<(), String> {
        let _ = fs::remove_dir_all(&self.folder);
        let made = fs::create_dir_all(&self.folder).and_then(|()| self.folder.canonicalize());
        let folder = made.map_err(|error| format!("cannot make {}: {error}", self.folder.display()))?;
        let steps = match self.kind {
            RequirementsKind::Python => {
                r#"python3 -m venv . && bin/python -m pip install --disable-pip-version-check --no-input -r "$1""#
            }
            RequirementsKind::Node => {
                r#"cp "$1" package.json && npm install --omit=dev --ignore-scripts --no-audit --no-fund"#
            }
        };
        let mut command = Command::new("/bin/sh");
        command.args(["-c", steps, "setup"]).arg(&self.list);
        let shell = &library.cluster.shell;
        // Building a package runs its code, so the installer gets neither the workspace nor the home folder.
        let confinement = SandboxPolicy {
            folder: folder.clone(),
            writable: vec![folder.clone()],
            readable: skill.files.folders().iter().chain(&shell.readable).cloned().collect(),
            network: NetworkAccess::Any,
            variables: vec![("PATH".into(), path_outside(&library.cluster.workspace).to_string_lossy().into())],
            allow_unconfined: shell.allow_unconfined,
            ..SandboxPolicy::default()
        };
        let job = confinement
            .spawn(command, 4000, secrets, None, None)
            .map_err(|error| format!("cannot start the installer: {error}"))?;
        let output = job.output.clone();
        let ending = job.finish(Some(TIME_LIMIT), &CancellationToken::new()).await;
        if ending.code() != Some(0) {
            let _ = fs::remove_dir_all(&folder);
            return Err(format!("installing {} failed ({ending}):\n{}", self.name, output.take().trim_end()));
        }
        // Not `fs::write`: that would follow a link left by a package.
        fs::File::create_new(folder.join(READY)).map(drop).map_err(|error| error.to_string())
    }
}

impl SkillLibrary {
    pub fn has_requirements(&self, skill: &Skill) -> bool {
        !Requirements::for_skill(skill, &self.dirs.requirements).is_empty()
    }

    /// Installs what is not installed yet.
    pub async fn set_up(&self, skill: &Skill, secrets: &Secrets) -> Result<(), String> {
        for requirements in Requirements::for_skill(skill, &self.dirs.requirements) {
            if requirements.installed_folder().is_none() {
                requirements.install(skill, self, secrets).await?;
            }
        }
        Ok(())
    }
}
