//! Puts a cluster's definitions to work when its file has been edited, and journals them.

use std::sync::{Arc, OnceLock};

use tokio::sync::watch;

use super::Engine;
use crate::{
    config::{Cluster, Fingerprint},
    engine::{Result, inbox::rules, refuse},
    executor::scan_skills,
    gate::Gate,
    journal::{EventStore, Payloads},
    protocol::*,
    skills::SkillLibrary,
};

/// Lets another part of the process refuse new definitions, or add a note to the reply of `reload`.
pub type ReloadCheck = Box<dyn Fn(&Cluster) -> std::result::Result<Option<String>, String> + Send + Sync>;

#[derive(Default)]
pub struct Definitions {
    pub check: Arc<OnceLock<ReloadCheck>>,
    /// What `reload` has read, until the command is applied.
    pub loaded: Option<LoadedCluster>,
    pub published: watch::Sender<Arc<Cluster>>,
    is_journalled: bool,
    /// What the last reload changed in secrets, until that is journalled.
    secret_changes: Vec<String>,
}

pub struct LoadedCluster {
    cluster: Arc<Cluster>,
    skills: Option<SkillLibrary>,
}

impl Engine {
    /// Returns the work of reading the cluster's files again, to be done on another thread.
    pub(super) fn cluster_loader(&self) -> impl FnOnce() -> Result<LoadedCluster> + use<> {
        let (current, secrets) = (self.cx.cluster.clone(), self.cx.secrets.clone());
        move || {
            let unchanged = |errors| EngineError::Invalid(format!("{errors}\nNothing was changed."));
            let cluster = Arc::new(Cluster::load(&current.file, &secrets).map_err(unchanged)?);
            if let Some(new) = crate::trust::untrusted_additions(&current, &cluster, &secrets) {
                return Err(EngineError::Invalid(format!(
                    "the cluster file reaches more than when you trusted it. New:\n{new}\
                     Nothing was changed. To agree, run `flightdeck trust`, and then reload again."
                )));
            }
            Ok(LoadedCluster { skills: scan_skills(&cluster), cluster })
        }
    }

    pub(super) fn reload(&mut self) -> Result<String> {
        let LoadedCluster { cluster, skills } =
            self.definitions.loaded.take().map_or_else(self.cluster_loader(), Ok)?;
        if let Some(error) = self.backends.executor.check_reload(&cluster, skills.as_ref()) {
            return refuse(format!("{error}.\nNothing was changed."));
        }
        let note = match self.definitions.check.get().map(|check| check(&cluster)) {
            Some(Err(error)) => return refuse(format!("{error}.\nNothing was changed.")),
            Some(Ok(Some(note))) => format!("\n{note}"),
            Some(Ok(None)) | None => String::new(),
        };
        self.definitions.secret_changes = cluster.secret_changes_since(&self.cx.cluster, &self.cx.secrets);
        self.cx.cluster = cluster.clone();
        self.backends.executor.reconfigure(cluster.clone(), skills);
        self.backends.gate = Gate::new(cluster.clone());
        self.definitions.published.send_replace(cluster);
        self.definitions.is_journalled = false;
        self.timers.are_schedules_synced = false;
        self.timers.wake_now();
        self.runtimes.clear_prepared_agents();
        let drives_all = self.scheduler.runs.drives_all;
        if drives_all {
            self.triggers.watch_files(&mut self.cx, self.folder.path());
        }
        self.backends.remote.on_reload(&mut self.cx, drives_all);
        let changes = self.journal_definitions()?;
        rules::apply_rules(&mut self.cx, &mut self.backends, |_| true)?;
        Ok(match changes.len() {
            0 => format!("Reloaded; no definition has changed.{note}"),
            count => format!("Reloaded, with {count} change(s):\n{}{note}", changes.join("\n")),
        })
    }

    /// Refuses if the cluster's files no longer say what is in force, since work would go on under the old policy.
    pub(super) fn require_current_definitions(&self) -> Result {
        let (current, secrets) = (&self.cx.cluster, &self.cx.secrets);
        // A file that is gone has no new rules, and `reload` could not help.
        if current.stamp_sources() == current.stamps || !current.file.exists() {
            return Ok(());
        }
        let edited = format!("{}, or a file that it loads, was edited while the engine ran", current.file.display());
        let cluster = Cluster::load(&current.file, secrets).map_err(|errors| EngineError::StaleClusterFile {
            advice: format!("{edited}. Fix it, then run `flightdeck reload`."),
            details: secrets.redact_owned(errors.to_string()),
            has_errors: true,
        })?;
        let changes =
            Fingerprint::from_cluster(&cluster, secrets).changes_since(&Fingerprint::from_cluster(current, secrets));
        if changes.is_empty() {
            return Ok(());
        }
        Err(EngineError::StaleClusterFile {
            advice: format!("{edited}. Run `flightdeck reload` to apply the changes, then try again."),
            details: changes.join("\n"),
            has_errors: false,
        })
    }

    /// Journals how the definitions now in force differ from the last ones, which may be an earlier engine's.
    pub(super) fn journal_definitions(&mut self) -> Result<Vec<String>> {
        if std::mem::replace(&mut self.definitions.is_journalled, true) {
            return Ok(Vec::new());
        }
        let new = Fingerprint::from_cluster(&self.cx.cluster, &self.cx.secrets);
        let old = self.cx.state.fingerprint.as_ref().map(|old| self.cx.journal.json(old)).transpose()?;
        let mut changes = old.and_then(|old| serde_json::from_value(old).ok()).map(|old| new.changes_since(&old));
        if !self.definitions.secret_changes.is_empty() {
            changes.get_or_insert_default().append(&mut self.definitions.secret_changes);
        }
        if changes.as_ref().is_none_or(|changes| !changes.is_empty()) {
            let outline = self.cx.journal.store(&serde_json::json!(new).to_string());
            self.cx.record(None, EventKind::Reloaded { changes: changes.clone().unwrap_or_default(), outline });
        }
        Ok(changes.unwrap_or_default())
    }
}
