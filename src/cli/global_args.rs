//! Which cluster file and which state folder a command is about.

use std::{
    path::{Path, PathBuf},
    sync::Once,
};

use super::{CliResult, EngineError, output};
use crate::{
    config::{Cluster, Diagnostic, ProcessRole, suggest},
    journal::{DefaultStatePath, StateFolder},
    secrets::Secrets,
};

pub const CLUSTER_FILE: &str = "flightdeck.yaml";

#[derive(clap::Args, Clone, Default)]
pub struct GlobalArgs {
    /// The cluster file [default: ./flightdeck.yaml]
    #[arg(short, long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Where the journal and logs are kept [default: in the platform's data folder, one for each cluster file]
    #[arg(long, global = true, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,
}

/// Where `demo` keeps its cluster file.
pub fn demo_file(state_dir: &Path) -> PathBuf {
    StateFolder::locate(state_dir).join("demo").join(CLUSTER_FILE)
}

/// The state folder of a cluster file, given by its canonical path.
fn default_state_path(key: &Path) -> CliResult<PathBuf> {
    static TOLD: Once = Once::new();
    let DefaultStatePath { path, earlier } = DefaultStatePath::find(key)
        .map_err(|error| EngineError::refused(format!("cannot make a state folder for {}: {error}", key.display())))?;
    TOLD.call_once(|| {
        for folder in earlier {
            let folder = folder.to_string_lossy();
            output::eprintln(&format!(
                "This project starts with no history or saved rules. Those of an earlier project with its path or \
                 name are kept, and may include unfinished writes. To see or use them, add: --state-dir {}",
                shlex::try_quote(&folder).unwrap_or_default()
            ));
        }
    });
    Ok(path)
}

impl GlobalArgs {
    /// The arguments for the demo's runs, if the demo has surveyed this folder and no other cluster is meant.
    pub fn demo_here(&self) -> Option<Self> {
        if self.config.is_some() || self.state_dir.is_some() || Path::new(CLUSTER_FILE).exists() {
            return None;
        }
        let state_dir = DefaultStatePath::existing(&Path::new(".").canonicalize().ok()?)?;
        demo_file(&state_dir).exists().then_some(Self { config: None, state_dir: Some(state_dir) })
    }

    pub fn cluster_file(&self) -> PathBuf {
        let demo = || self.state_dir.as_deref().map(demo_file).filter(|file| file.exists());
        self.config.clone().or_else(demo).unwrap_or_else(|| CLUSTER_FILE.into())
    }

    pub fn load_cluster(&self, secrets: &Secrets) -> CliResult<Cluster> {
        self.load_cluster_for(ProcessRole::Engine, secrets)
    }

    /// Fails unless the user trusts the file.
    pub fn load_cluster_for(&self, role: ProcessRole, secrets: &Secrets) -> CliResult<Cluster> {
        let cluster = self.load_untrusted(role, secrets)?;
        super::commands::trust::require(self, &cluster, secrets)?;
        Ok(cluster)
    }

    /// Only for a command that starts nothing and contacts nobody.
    pub fn load_untrusted(&self, role: ProcessRole, secrets: &Secrets) -> CliResult<Cluster> {
        let cluster = Cluster::load_for(role, &self.cluster_file(), secrets)
            .map_err(|errors| EngineError::invalid(secrets.redact(&errors.to_string())))?;
        let ProcessRole::Worker(agents) = role else { return Ok(cluster) };
        let Some(fleet) = &cluster.fleet else {
            let example = "fleet: { url: \"nats://127.0.0.1:4222\", agents: [NAME] }";
            return Err(EngineError::invalid(format!(
                "{} has no fleet; add `{example}`",
                self.cluster_file().display()
            )));
        };
        match agents.iter().find(|agent| !fleet.agents.contains(agent)) {
            Some(it) => {
                Err(EngineError::invalid(format!("`{it}` is not under `fleet.agents`; {}", suggest(it, &fleet.agents))))
            }
            None => Ok(cluster),
        }
    }

    pub fn state_path(&self) -> CliResult<PathBuf> {
        match (&self.state_dir, self.cluster_file().canonicalize()) {
            (Some(given), _) => Ok(given.clone()),
            (None, Ok(file)) => default_state_path(&file),
            (None, Err(error)) => {
                let mut error = Diagnostic::unreadable_cluster(&self.cluster_file(), &error);
                if let Some(demo) = self.demo_here() {
                    error.hint +=
                        &format!(".\nTo act on the demo's runs, start the command with: {}", demo.command_prefix());
                }
                Err(EngineError::invalid(error))
            }
        }
    }

    pub fn state_folder(&self) -> CliResult<StateFolder> {
        let path = self.state_path()?;
        StateFolder::open(&path).map_err(|error| {
            EngineError::refused(format!("cannot use {} as the state folder: {error}", path.display()))
        })
    }

    /// The start of a shell command for the same cluster file and state folder.
    pub fn command_prefix(&self) -> String {
        let flags = [("-c", &self.config), ("--state-dir", &self.state_dir)];
        let quoted = |(flag, path): (&str, &Option<PathBuf>)| {
            Some(format!(" {flag} {}", shlex::try_quote(&path.as_ref()?.to_string_lossy()).ok()?))
        };
        format!("flightdeck{}", flags.into_iter().filter_map(quoted).collect::<String>())
    }
}
