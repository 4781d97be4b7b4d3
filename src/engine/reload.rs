//! Puts a cluster's definitions to work when its file has been edited, and journals them.

use std::sync::Arc;

use super::{Engine, Result, refuse};
use crate::{
    config::{Cluster, Fingerprint},
    gate::Gate,
    protocol::*,
};

impl Engine {
    pub(super) fn reload(&mut self) -> Result<String> {
        let unchanged = |faults| EngineError::Invalid(format!("{faults}\nNothing was changed."));
        let cluster = Cluster::load(&self.cluster.file, &self.secrets).map_err(unchanged)?;
        if let Some(new) = crate::trust::untrusted_additions(&self.cluster, &cluster, &self.secrets) {
            return Err(EngineError::Invalid(format!(
                "the cluster file reaches more than when you trusted it. New:\n{new}\
                 Nothing was changed. To agree, run `flightdeck trust`, and then reload again."
            )));
        }
        if let Some(fault) = self.site.check_reload(&cluster) {
            return refuse(format!("{fault}.\nNothing was changed."));
        }
        if cluster.serve != self.cluster.serve {
            self.notice_all(
                "`serve` has changed. Callers' tools and `max_queue` apply now, and the rest at the next start.",
            );
        }
        self.install(cluster);
        let changes = self.journal_definitions()?;
        self.review_inbox(|_| true)?;
        self.fill_all_slots();
        Ok(match changes.len() {
            0 => "Reloaded; no definition has changed.".into(),
            count => format!("Reloaded, with {count} change(s):\n{}", changes.join("\n")),
        })
    }

    /// Refuses if the cluster's files no longer say what is in force, since work would go on under the old policy.
    pub(super) fn require_current_definitions(&self) -> Result {
        // A file that is gone has no new rules, and `reload` could not help.
        if self.cluster.stamp_sources() == self.cluster.stamps || !self.cluster.file.exists() {
            return Ok(());
        }
        let edited =
            format!("{}, or a file that it loads, was edited while the engine ran", self.cluster.file.display());
        let cluster = Cluster::load(&self.cluster.file, &self.secrets).map_err(|faults| {
            let text = format!("{edited}. Fix it, then run `flightdeck reload`.\n{faults}");
            EngineError::Invalid(self.secrets.redact_owned(text))
        })?;
        let changes = Fingerprint::from_cluster(&cluster, &self.secrets)
            .changes_since(&Fingerprint::from_cluster(&self.cluster, &self.secrets));
        if changes.is_empty() {
            return Ok(());
        }
        refuse(format!(
            "{edited}. Run `flightdeck reload` to apply the changes, then try again.\n{}",
            changes.join("\n")
        ))
    }

    /// Journals how the definitions now in force differ from the last ones, which may be an earlier engine's.
    pub(super) fn journal_definitions(&mut self) -> Result<Vec<String>> {
        if std::mem::replace(&mut self.definitions_journalled, true) {
            return Ok(Vec::new());
        }
        let new = Fingerprint::from_cluster(&self.cluster, &self.secrets);
        let old = self.state.fingerprint.as_ref().map(|outline| self.journal.json(outline)).transpose()?;
        let changes = old.and_then(|old| serde_json::from_value(old).ok()).map(|old| new.changes_since(&old));
        if changes.as_ref().is_none_or(|changes| !changes.is_empty()) {
            let outline = self.journal.store(&serde_json::json!(new).to_string());
            self.record(None, EventKind::Reloaded { changes: changes.clone().unwrap_or_default(), outline });
        }
        Ok(changes.unwrap_or_default())
    }

    fn install(&mut self, cluster: Cluster) {
        self.cluster = Arc::new(cluster);
        self.site.reconfigure(self.cluster.clone());
        self.gate = Gate::new(self.cluster.clone());
        self.outfits.clear();
        self.definitions_journalled = false;
        self.watch_files();
        self.redefine_fleet();
    }
}
