//! Puts a cluster's definitions to work, at the start and when its file has been edited.

use std::{path::PathBuf, sync::Arc};

use super::{Engine, Result, prompt::UNAPPROVED, refuse, skills::Skills};
use crate::{
    config::{Cluster, Outline, ShellConfig, WORKSPACE},
    gate::Gate,
    model::Models,
    protocol::*,
    toolbox::{Fence, Workspace},
};

impl Engine {
    pub(super) fn reload(&mut self) -> Result<String> {
        let unchanged = |faults| Refusal::Invalid(format!("{faults}\nNothing was changed."));
        let cluster = Cluster::load(&self.cluster.file, &self.secrets).map_err(unchanged)?;
        let source = cluster.sources.iter().find(|file| self.is_unapproved(file)).cloned();
        if let Some(file) = source.or_else(|| self.unapproved_skill(Skills::of(&cluster.clone().into()).as_ref())) {
            return refuse(format!("{} is not loaded: {UNAPPROVED}.\nNothing was changed.", file.display()));
        }
        if cluster.models != self.cluster.models {
            self.models = Models::new(&cluster.models, self.secrets.clone());
        }
        self.host.reconfigure(&cluster.servers);
        if cluster.serve != self.cluster.serve {
            let text = "`serve` has changed. Callers' tools and `max_queue` apply now, and the rest at the next start.";
            self.record(None, EventKind::Noticed { task: None, text: text.into() });
        }
        self.install(cluster);
        let changes = self.journal_definitions()?;
        self.review_inbox(|_| true)?;
        self.cluster.clone().agents.keys().for_each(|agent| self.fill_slots(agent));
        Ok(match changes.len() {
            0 => "Reloaded; no definition has changed.".into(),
            count => format!("Reloaded, with {count} change(s):\n{}", changes.join("\n")),
        })
    }

    /// Journals how the definitions now in force differ from the last ones, which may be an earlier engine's.
    pub(super) fn journal_definitions(&mut self) -> Result<Vec<String>> {
        if std::mem::replace(&mut self.definitions_journalled, true) {
            return Ok(Vec::new());
        }
        let new = Outline::of(&self.cluster, &self.secrets);
        let old = self.state.outline.as_ref().map(|outline| self.journal.json(outline)).transpose()?;
        let changes = old.and_then(|old| serde_json::from_value(old).ok()).map(|old| new.changes_since(&old));
        if changes.as_ref().is_none_or(|changes| !changes.is_empty()) {
            let outline = self.journal.store(&serde_json::json!(new).to_string());
            self.record(None, EventKind::Reloaded { changes: changes.clone().unwrap_or_default(), outline });
        }
        Ok(changes.unwrap_or_default())
    }

    pub(super) fn install(&mut self, cluster: Cluster) {
        self.cluster = Arc::new(cluster);
        self.skills = Skills::of(&self.cluster);
        self.outfits.clear();
        self.definitions_journalled = false;
        self.watch_files();
        self.open_workspace();
    }

    /// It stays as it is if its terms do, since it knows what each task has read and started.
    pub(super) fn open_workspace(&mut self) {
        let cluster = &self.cluster;
        let unused = || {
            cluster
                .skill_dirs
                .clone()
                .unwrap_or_else(|| vec!["skills".into()])
                .iter()
                .map(|folder| cluster.resolve(folder))
                .collect()
        };
        let mut protected: Vec<PathBuf> = self.skills.as_ref().map_or_else(unused, |skills| skills.library.protected());
        protected.extend(cluster.sources.iter().cloned());
        let terms = Terms { root: cluster.workspace.clone(), protected, shell: cluster.shell.clone() };
        // A command that only reads has no cluster, and so no root.
        if self.workspace_terms.as_ref() != Some(&terms) && terms.root.is_absolute() {
            let fence = Fence { state_dir: self.folder.path().into(), protected: terms.protected.clone() };
            let opened = Workspace::open(&terms.root, fence, self.secrets.clone())
                .map(|open| open.with_shell(terms.shell.clone()).succeeding(self.workspace.as_ref()));
            self.workspace = opened.inspect_err(|error| tracing::error!(%error, "the workspace cannot be opened")).ok();
            if let Some(workspace) = self.workspace.clone() {
                self.host.mount(WORKSPACE, move || workspace.serve());
            }
            self.workspace_terms = Some(terms);
        }
        self.gate = Gate::new(self.cluster.clone(), self.workspace.clone());
    }
}

#[derive(PartialEq)]
pub struct Terms {
    root: PathBuf,
    protected: Vec<PathBuf>,
    shell: ShellConfig,
}
