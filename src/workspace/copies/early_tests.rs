//! Copies that are used before their first snapshot, with edits of the user's in between.

use super::{
    tests::{Fixture, mechanisms, text, write},
    *,
};

const TASK: TaskId = TaskId(1);
const NAMES: [&str; 6] = ["edited", "saved", "deleted", "folder/moved", "only-users", "only-agents"];

/// The copy has been used once. `None` where no copy can be opened early.
fn early_copy() -> Option<(Fixture, PathBuf)> {
    let fixture = mechanisms().contains(&Mechanism::Overlay).then(|| Fixture::new(Mechanism::Overlay))?;
    let Fixture { store, workspace, .. } = &fixture;
    for (index, name) in NAMES.iter().enumerate() {
        write(workspace, name, text(index));
    }
    write(workspace, "other/moved", "the user's\n");
    assert!(!store.open_early(TASK, workspace).unwrap(), "a small workspace is read at once");
    for index in 0..3000 {
        write(workspace, &format!("many/{}/{index}", index / 500), "");
    }
    if !store.open_early(TASK, workspace).unwrap() {
        eprintln!("skipped: the file system is not a local one");
        return None;
    }
    assert_eq!(fs::read_dir(&store.objects.0).unwrap().count(), 1, "only the empty snapshot is stored");
    store.prepare_for_use(TASK).unwrap();
    let files = store.get(TASK).unwrap().view.files.clone();
    Some((fixture, files))
}

#[test]
fn an_edit_before_the_first_snapshot_is_never_overwritten() {
    for restarts in [false, true] {
        let Some((fixture, files)) = early_copy() else { return };
        let Fixture { store, workspace, .. } = &fixture;
        for (index, name) in NAMES.iter().enumerate().filter(|(_, name)| **name != "only-users") {
            write(&files, name, text(index) + "the agent's\n");
        }
        write(&files, "added", "the agent's\n");
        write(&files, "new", "the agent's\n");
        for name in ["edited", "only-users", "added", "temporary"] {
            write(workspace, name, "the user's\n");
        }
        fs::remove_file(workspace.join("deleted")).unwrap();
        for (from, to) in [("temporary", "saved"), ("folder", "old"), ("other", "folder")] {
            fs::rename(workspace.join(from), workspace.join(to)).unwrap();
        }
        if restarts {
            locked(&store.open).clear();
            assert!(store.open_early(TASK, workspace).unwrap());
        }
        let first = store.open(TASK, workspace, CopyStart::Workspace).unwrap();
        let recorded = store.record(TASK, first).unwrap();
        store.prune(vec![recorded.base, recorded.files]).unwrap();

        // A fork has only what the journal says, and the task may have been merged before it was recorded.
        assert_eq!(store.open(TaskId(2), workspace, CopyStart::Snapshot(recorded)).unwrap(), recorded);
        let target = ApplyTarget::Workspace(workspace.clone());
        let expected = ["added", "deleted", "edited", "folder/moved", "saved"].map(PathBuf::from);
        assert_eq!(store.rebase(TaskId(2), recorded, &target).unwrap().conflicts, expected);
        let rebased = store.rebase(TASK, first, &target).unwrap();
        assert_eq!(rebased.conflicts, expected);

        let files = store.get(TASK).unwrap().view.files.clone();
        for name in ["added", "edited", "folder/moved", "saved"] {
            let merged = fs::read_to_string(files.join(name)).unwrap();
            assert!(merged.contains("the agent's") && merged.contains("the user's"), "{merged}");
            write(&files, name, "both\n");
        }
        let rebased = store.rebase(TASK, rebased.state, &target).unwrap();
        let changed = store.patch(rebased.state, &Secrets::default()).unwrap().paths;
        assert!(rebased.conflicts.is_empty());
        assert_eq!(changed, ["added", "edited", "folder/moved", "new", "only-agents", "saved"]);
    }
}

#[test]
fn without_early_edits_the_first_snapshot_is_the_usual_one() {
    let Some((fixture, files)) = early_copy() else { return };
    let Fixture { store, workspace, .. } = &fixture;
    write(&files, "edited", text(0) + "the agent's\n");
    let first = store.open(TASK, workspace, CopyStart::Workspace).unwrap();
    assert!(!store.open_early(TaskId(2), workspace).unwrap(), "the files have been read");
    assert_eq!(store.open(TaskId(2), workspace, CopyStart::Workspace).unwrap(), first);

    write(workspace, "edited", format!("the user's\n{}", text(0)));
    let recorded = store.record(TASK, first).unwrap();
    assert_eq!(recorded.base, first.base);
    store.apply(&fixture.request(recorded), &Secrets::default()).unwrap();
    assert_eq!(fs::read_to_string(workspace.join("edited")).unwrap(), format!("the user's\n{}the agent's\n", text(0)));
}
