//! Watches the workspace for the files that agents have subscribed to.

use std::{collections::BTreeSet, path::PathBuf};

use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher, event::ModifyKind};

use crate::{
    config::Subscription,
    engine::{Context, Input},
};

/// `None` if no agent has subscribed to a file.
pub fn start(cx: &Context, state_folder: PathBuf) -> notify::Result<Option<RecommendedWatcher>> {
    let subscriptions = cx.cluster.agents.values().flat_map(|agent| &agent.on);
    let globs: Vec<_> = subscriptions
        .filter_map(|on| if let Subscription::File(glob) = on { Some(glob.clone()) } else { None })
        .collect();
    if globs.is_empty() {
        return Ok(None);
    }
    let (root, inputs) = (cx.cluster.workspace.clone(), cx.inputs.clone());
    let nearest_existing = |folder: PathBuf| folder.ancestors().find(|above| above.is_dir()).map(PathBuf::from);
    let folders: BTreeSet<PathBuf> =
        globs.iter().filter_map(|glob| nearest_existing(root.join(glob.folder()))).collect();
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        let warn = |cause: String| {
            _ = inputs.send(Input::Warning(format!("Some changes to files may have been missed: {cause}")))
        };
        let paths = match event {
            Err(error) => return warn(error.to_string()),
            Ok(event) if event.need_rescan() => return warn("too many came at once".into()),
            Ok(event) if matches!(event.kind, EventKind::Access(_) | EventKind::Modify(ModifyKind::Metadata(_))) => {
                return;
            }
            Ok(event) => event.paths,
        };
        for path in paths.iter().filter(|path| !path.starts_with(&state_folder) && !path.is_dir()) {
            if let Ok(path) = path.strip_prefix(&root).map(|path| path.to_string_lossy())
                && globs.iter().any(|glob| glob.matches(&path))
            {
                let _ = inputs.send(Input::FileChanged(path.into()));
            }
        }
    })?;
    for folder in &folders {
        watcher.watch(folder, RecursiveMode::Recursive)?;
    }
    Ok(Some(watcher))
}
