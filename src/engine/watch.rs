//! Watches the workspace for the files that agents have subscribed to.

use std::{collections::BTreeSet, path::PathBuf};

use notify::{EventKind as Change, RecursiveMode, Watcher as _, event::ModifyKind};

use super::{Engine, Input};
use crate::config::Subscription;

pub type Watcher = notify::RecommendedWatcher;

impl Engine {
    /// Each change may start a run, so only an engine that drives every run watches.
    pub(super) fn watch_files(&mut self) {
        let subscriptions = self.cluster.agents.values().flat_map(|agent| &agent.on);
        let globs = Vec::from_iter(
            subscriptions.filter_map(|on| if let Subscription::File(glob) = on { Some(glob.clone()) } else { None }),
        );
        self.reactions.watcher = None;
        if globs.is_empty() || !self.activity.drives_all() {
            return;
        }
        let (root, state, inputs) =
            (self.cluster.workspace.clone(), self.folder.path().to_owned(), self.inputs.clone());
        let nearest = |folder: PathBuf| folder.ancestors().find(|above| above.is_dir()).map(PathBuf::from);
        let folders: BTreeSet<PathBuf> = globs.iter().filter_map(|glob| nearest(root.join(glob.folder()))).collect();
        let on_change = move |event: notify::Result<notify::Event>| {
            let changes = event
                .into_iter()
                .filter(|event| !matches!(event.kind, Change::Access(_) | Change::Modify(ModifyKind::Metadata(_))));
            for path in changes.flat_map(|event| event.paths).filter(|path| !path.starts_with(&state) && !path.is_dir())
            {
                let within = path.strip_prefix(&root).ok().map(|path| path.to_string_lossy().into_owned());
                within
                    .filter(|path| globs.iter().any(|glob| glob.matches(path)))
                    .into_iter()
                    .for_each(|path| _ = inputs.send(Input::FileChanged(path)));
            }
        };
        let watching = notify::recommended_watcher(on_change).and_then(|mut watcher| {
            folders.iter().try_for_each(|folder| watcher.watch(folder, RecursiveMode::Recursive))?;
            Ok(watcher)
        });
        match watching {
            Ok(watcher) => self.reactions.watcher = Some(watcher),
            Err(error) => self.notice_all(&format!("Files cannot be watched, so no agent reacts to them: {error}")),
        }
    }
}
