//! Both mechanisms, the merge against Git's, and recovery from every point of a write.

use std::{
    os::unix::fs::{PermissionsExt, symlink},
    process::Command,
};

use super::{
    merge::merge,
    objects::{Entry, changed_paths},
    transaction::Transaction,
    *,
};
use crate::protocol::{ApplyChoice, CallId};

pub(super) struct Fixture {
    _root: tempfile::TempDir,
    pub workspace: PathBuf,
    pub store: CopyStore,
}

impl Fixture {
    pub fn new(mechanism: Mechanism) -> Self {
        let root = tempfile::tempdir().unwrap();
        let [workspace, state] = ["work", "state"].map(|name| root.path().canonicalize().unwrap().join(name));
        fs::create_dir(&workspace).unwrap();
        Self { _root: root, workspace, store: CopyStore::new(&state, Some(mechanism)) }
    }

    fn tree(&self) -> Tree {
        let scanned = WorkspaceScanner::default().scan(&self.store, &self.workspace, &[], ChangeCheck::Thorough);
        self.store.objects.load_tree(scanned.unwrap().0).unwrap()
    }

    pub fn request(&self, state: CopyState) -> ApplyRequest {
        let target = ApplyTarget::Workspace(self.workspace.clone());
        ApplyRequest { call: CallId(1), state, target, choice: ApplyChoice::default(), message: String::new() }
    }

    fn git(&self, arguments: &[&str]) -> bool {
        let mut git = Command::new("git");
        git.current_dir(&self.workspace).env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "merge.directoryRenames=false"]);
        git.args(arguments).output().is_ok_and(|output| output.status.success())
    }

    fn commit(&self) {
        assert!(self.git(&["add", "-A"]) && self.git(&["commit", "--allow-empty", "-m", "test"]));
    }
}

pub(super) fn mechanisms() -> Vec<Mechanism> {
    let overlay = Fixture::new(Mechanism::Overlay);
    let works = overlay.store.open(TaskId(1), &overlay.workspace, CopyStart::Workspace).is_ok();
    [Mechanism::Portable].into_iter().chain(works.then_some(Mechanism::Overlay)).collect()
}

pub(super) fn write(root: &Path, name: &str, content: impl AsRef<[u8]>) {
    fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
    fs::write(root.join(name), content).unwrap();
}

/// No two files are alike, so that Git finds only the renames that were made.
pub(super) fn text(file: usize) -> String {
    (0..12).map(|line| format!("{}\n", Hash::of(&[file as u8, line]))).collect()
}

const NAMES: [&str; 6] = ["a.txt", "b c.txt", "dir/d\"é.txt", "dir/deep/e.txt", "image.bin", "link"];

fn fill(root: &Path) {
    for (index, name) in NAMES[..4].iter().enumerate() {
        write(root, name, text(index));
    }
    write(root, NAMES[4], b"\0binary");
    symlink("a.txt", root.join(NAMES[5])).unwrap();
}

fn edit_at_random(root: &Path, random: &mut fastrand::Rng) {
    for (index, name) in NAMES.iter().enumerate() {
        let (path, mark) = (root.join(name), random.u8(..3));
        match (random.u8(..14), index) {
            (0..=3, 0..=3) => {
                let mut lines: Vec<String> = text(index).split_inclusive('\n').map(String::from).collect();
                let at = random.usize(..lines.len());
                match mark {
                    0 => lines[at] = format!("changed {index}\n"),
                    1 => lines.insert(at, format!("added {index}\n")),
                    _ => _ = lines.remove(at),
                }
                write(root, name, lines.concat());
            }
            (0..=1, 4) => write(root, name, [0, mark, 0xff]),
            (0..=1, 5) => fs::remove_file(&path).and_then(|()| symlink(format!("target{mark}"), &path)).unwrap(),
            (4, _) => fs::remove_file(path).unwrap(),
            (5, _) => fs::rename(path, root.join(format!("moved{index}-{}", mark % 2))).unwrap(),
            (6, 0..=4) => fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap(),
            (7, 0) => write(root, ["new", "new/inner"][usize::from(mark % 2)], format!("new {}", random.u8(..2))),
            _ => {}
        }
    }
}

#[test]
fn merges_and_patches_agree_with_git() {
    let (mechanisms, mut outcomes) = (mechanisms(), [0, 0]);
    for seed in 0..80 {
        let (fixture, mut random) =
            (Fixture::new(mechanisms[seed % mechanisms.len()]), fastrand::Rng::with_seed(seed as u64));
        let Fixture { store, workspace, .. } = &fixture;
        if !fixture.git(&["init", "-b", "theirs"]) {
            return eprintln!("skipped: Git is not installed");
        }
        fill(workspace);
        fixture.commit();
        let base = store.open(TaskId(1), workspace, CopyStart::Workspace).unwrap().base;
        edit_at_random(&store.get(TaskId(1)).unwrap().view.files, &mut random);
        let state = CopyState { base, files: store.snapshot(TaskId(1)).unwrap() };

        let patch = store.patch(state, &Secrets::default()).unwrap().text;
        fs::write(workspace.join("../patch"), &patch).unwrap();
        assert!(
            fixture.git(&["checkout", "-b", "ours"]) && (patch.is_empty() || fixture.git(&["apply", "../patch"])),
            "{seed}: {patch}"
        );
        assert_eq!(fixture.tree(), store.objects.load_tree(state.files).unwrap(), "seed {seed}");
        fixture.commit();
        assert!(fixture.git(&["checkout", "theirs"]));
        edit_at_random(workspace, &mut random);
        fixture.commit();

        let theirs = fixture.tree();
        let outcome = store.apply(&fixture.request(state), &Secrets::default()).unwrap();
        let merged = fixture.tree();
        if let ApplyOutcome::Applied { undo } = outcome {
            store.apply(&ApplyRequest { call: CallId(2), ..fixture.request(undo) }, &Secrets::default()).unwrap();
        }
        assert_eq!(fixture.tree(), theirs, "seed {seed}: a conflict changes nothing, and an undo takes all back");
        let is_clean = fixture.git(&["merge", "--no-edit", "ours"]);
        assert_eq!(matches!(outcome, ApplyOutcome::Applied { .. }), is_clean, "seed {seed}: {outcome:?}");
        if is_clean {
            assert_eq!(merged, fixture.tree(), "seed {seed}");
        }
        outcomes[usize::from(is_clean)] += 1;
    }
    assert!(outcomes.iter().all(|count| *count > 10), "{outcomes:?}");
}

#[test]
fn a_copy_has_ignored_files_and_keeps_them_and_later_edits_out_of_its_changes() {
    for mechanism in mechanisms() {
        let fixture = Fixture::new(mechanism);
        let Fixture { store, workspace, .. } = &fixture;
        for (name, content) in [(".gitignore", "deps/\n"), ("deps/x", "x"), ("a", "a\n"), ("b", "b\n")] {
            write(workspace, name, content);
        }
        let start = store.open(TaskId(1), workspace, CopyStart::Workspace).unwrap();
        let files = store.get(TaskId(1)).unwrap().view.files.clone();
        write(workspace, "a", "the user's\n");
        write(workspace, "later", "the user's\n");
        assert_eq!(["a", "deps/x"].map(|name| fs::read_to_string(files.join(name)).unwrap()), ["a\n", "x"]);
        let time = |root: &Path| root.join("b").metadata().unwrap().modified().unwrap();
        assert_eq!(time(&files), time(workspace));
        write(&files, "deps/y", "y");
        write(&files, ".gitignore", "b\n");
        let state = CopyState { files: store.snapshot(TaskId(1)).unwrap(), ..start };
        assert_eq!(store.patch(state, &Secrets::default()).unwrap().paths, [".gitignore"], "{mechanism:?}");

        locked(&store.open).clear();
        assert_eq!(store.open(TaskId(1), workspace, CopyStart::Resume(state)).unwrap(), state);
        assert!(store.get(TaskId(1)).unwrap().view.files.join("deps/y").exists() && !workspace.join("deps/y").exists());
        store.remove(&[TaskId(1)]).unwrap();
        assert!(store.stored().is_empty() && fs::read_dir(store.snapshots()).into_iter().flatten().count() == 0);
        store.prune(vec![state.base, state.files]).unwrap();
        assert_eq!(store.open(TaskId(1), workspace, CopyStart::Resume(state)).unwrap(), state);
    }
}

#[test]
fn recovery_from_any_point_applies_all_or_nothing_and_keeps_the_users_edit() {
    for (done, line) in (0..=4).flat_map(|done| [(done, 0), (done, 11)]) {
        let fixture = Fixture::new(Mechanism::Portable);
        let Fixture { store, workspace, .. } = &fixture;
        fill(workspace);
        let (before, base) = (fixture.tree(), store.open(TaskId(1), workspace, CopyStart::Workspace).unwrap().base);
        let files = store.get(TaskId(1)).unwrap().view.files.clone();
        write(&files, "a.txt", text(0).replacen(|_| true, "agent", 1));
        write(&files, "new/file", "new");
        fs::rename(files.join(NAMES[1]), files.join("renamed")).unwrap();
        let state = CopyState { base, files: store.snapshot(TaskId(1)).unwrap() };
        let after = store.objects.load_tree(state.files).unwrap();

        // This is what a crash leaves after `done` of the four writes.
        let transaction = Transaction::new(&store.objects, Some(workspace), &before, &after).unwrap();
        transaction.save(&store.state_dir.join("copies/applying/c1")).unwrap();
        let mut partial = before.clone();
        for path in changed_paths(&before, &after).into_iter().take(done) {
            objects::set_entry(&mut partial, path, after.get(path).copied());
        }
        Checkout::open(&store.objects, workspace, false).unwrap().update(&before, &partial).unwrap();
        let mut lines: Vec<String> =
            fs::read_to_string(workspace.join("a.txt")).unwrap().lines().map(String::from).collect();
        lines[line] = "the user's".into();
        write(workspace, "a.txt", lines.join("\n") + "\n");

        assert_eq!(store.recover(), Vec::<String>::new());
        let (now, edited) = (fixture.tree(), fs::read_to_string(workspace.join("a.txt")).unwrap());
        let is_applied = line != 0;
        assert!(edited.contains("the user's") && edited.contains("agent") == is_applied, "{done} {line}: {edited}");
        assert_eq!(
            Vec::from_iter(changed_paths(&now, if is_applied { &after } else { &before })),
            [Path::new("a.txt")]
        );
        let again = store.apply(&fixture.request(state), &Secrets::default()).unwrap();
        assert_eq!((matches!(again, ApplyOutcome::Applied { .. }), fixture.tree()), (is_applied, now));
    }
}

#[test]
fn a_conflict_that_has_no_markers_keeps_their_side() {
    let fixture = Fixture::new(Mechanism::Portable);
    let objects = &fixture.store.objects;
    let tree = |content: &[u8]| {
        Tree::from([("a".into(), Entry { kind: EntryKind::File, hash: objects.store(content).unwrap() })])
    };
    let merged = merge(objects, &tree(b"\0base"), &tree(b"\0ours"), &tree(b"\0theirs")).unwrap();
    assert_eq!((merged.tree, merged.conflicts.len()), (tree(b"\0theirs"), 1));
}

impl Fixture {
    /// A repository that is too large for a layer of its own. `None` if Git is not installed.
    fn large(mechanism: Mechanism) -> Option<Self> {
        let fixture = Self::new(mechanism);
        fill(&fixture.workspace);
        for index in 0..520 {
            write(&fixture.workspace, &format!("many/{}/{index}", index / 20), format!("file {index}\n"));
        }
        fixture.git(&["init"]).then(|| fixture.commit())?;
        Some(fixture)
    }

    /// The files that a command would find in the copy, whatever its records say.
    fn seen_in(&self, task: TaskId) -> Tree {
        self.store.prepare_for_use(task).unwrap();
        let (root, ignored) = (&self.store.get(task).unwrap().view.files, &Default::default());
        let (store, workspace) = (&self.store, &self.workspace);
        let scan = scan::Scan { store, workspace, root, tracked: &[], ignored, layers: None };
        store.objects.load_tree(scan.run(&mut Default::default(), ChangeCheck::Thorough).unwrap().0).unwrap()
    }

    fn stored_contents(&self) -> Vec<String> {
        let stored = ignore::WalkBuilder::new(&self.store.folder).standard_filters(false).build().flatten();
        stored
            .filter(|file| file.file_type().unwrap().is_file())
            .filter_map(|file| fs::read_to_string(file.path()).ok())
            .collect()
    }
}

#[test]
fn a_large_copy_stores_little_and_keeps_its_files_when_the_user_changes_them() {
    for fixture in mechanisms().into_iter().filter_map(Fixture::large) {
        let Fixture { store, workspace, .. } = &fixture;
        let start = store.open(TaskId(1), workspace, CopyStart::Workspace).unwrap();
        assert!(fs::read_dir(&store.objects.0).unwrap().count() < 150);
        let (before, files) = (fixture.seen_in(TaskId(1)), store.get(TaskId(1)).unwrap().view.files.clone());

        write(workspace, "many/25/500", "the user's\n");
        write(workspace, "a.txt", format!("the user's\n{}", text(0)));
        fs::remove_dir_all(workspace.join("many/24")).unwrap();
        fs::remove_file(workspace.join("many/23/460")).unwrap();
        assert_eq!(changes(&before, &fixture.seen_in(TaskId(1))), Default::default());
        assert_eq!(store.snapshot(TaskId(1)).unwrap(), start.files);

        write(&files, "a.txt", text(0) + "the agent's\n");
        fs::remove_dir_all(files.join("many/22")).unwrap();
        write(&files, "many/22/new", "new\n");
        fs::remove_file(files.join("many/23/460")).unwrap();
        let state = CopyState { files: store.snapshot(TaskId(1)).unwrap(), ..start };
        assert_eq!(store.objects.load_tree(state.files).unwrap(), fixture.seen_in(TaskId(1)));

        // Another process makes a fork from the snapshot, with files that only Git has.
        let other = CopyStore::new(&store.state_dir, store.mechanism);
        write(workspace, "many/21/420", "the user's\n");
        assert_eq!(other.open(TaskId(2), workspace, CopyStart::Snapshot(state)).unwrap(), state);
        assert_eq!(fs::read(other.get(TaskId(2)).unwrap().view.files.join("many/21/420")).unwrap(), b"file 420\n");

        let rebased = store.rebase(TaskId(1), state, &ApplyTarget::Workspace(workspace.clone())).unwrap();
        assert_eq!((rebased.conflicts.len(), store.snapshot(TaskId(1)).unwrap()), (0, rebased.state.files));
        store.apply(&fixture.request(rebased.state), &Secrets::default()).unwrap();
        assert_eq!(fixture.tree(), store.objects.load_tree(rebased.state.files).unwrap());
        let merged = fs::read_to_string(workspace.join("a.txt")).unwrap();
        assert_eq!(merged, format!("the user's\n{}the agent's\n", text(0)));
        assert!(!workspace.join("many/24").exists() && !workspace.join("many/22/440").exists());
    }
}

#[test]
fn a_scan_that_remembers_agrees_with_one_that_does_not() {
    let fixture = Fixture::new(Mechanism::Portable);
    let Fixture { store, workspace, .. } = &fixture;
    let (mut scanner, mut random) = (WorkspaceScanner::default(), fastrand::Rng::with_seed(3));
    let mut compare = |round: usize| {
        let check = [ChangeCheck::Watched, ChangeCheck::Watched, ChangeCheck::Thorough][round % 3];
        let (found, summary) = scanner.scan(store, workspace, &[], check).unwrap();
        assert_eq!(store.objects.load_tree(found).unwrap(), fixture.tree(), "round {round}");
        summary.stamps
    };
    for round in 0..40 {
        let name = format!("{}/{}/{}", random.u8(..2), random.u8(..2), random.u8(..2));
        match random.u8(..8) {
            0 => _ = fs::remove_file(workspace.join(name)),
            1 => _ = fs::rename(workspace.join(&name[..1]), workspace.join(random.u8(..3).to_string())),
            2 => write(workspace, ".gitignore", &name[..3]),
            3 => _ = fs::set_permissions(workspace.join(name), fs::Permissions::from_mode(0o755)),
            _ => write(workspace, &name, format!("{round:3}")),
        }
        // A file is remembered only once the clock has moved on from its last change.
        let changed = std::time::Instant::now();
        while changed.elapsed().as_millis() < 30 {
            compare(round);
        }
        assert_eq!(compare(round), compare(round));
    }
}

#[test]
fn a_private_file_is_stored_only_if_the_task_changes_it() {
    for mechanism in mechanisms().into_iter().filter(|_| crate::sandbox::supports_mount_masks()) {
        let fixture = Fixture::new(mechanism);
        let Fixture { store, workspace, .. } = &fixture;
        write(workspace, ".env", "WORD=swordfish\n");
        write(workspace, ".npmrc", "one\n");
        let start = store.open(TaskId(1), workspace, CopyStart::Workspace).unwrap();
        let files = store.get(TaskId(1)).unwrap().view.files.clone();
        assert_eq!(fs::read_to_string(files.join(".env")).unwrap(), "WORD=swordfish\n");
        write(&files, ".npmrc", "two\n");
        let state = CopyState { files: store.snapshot(TaskId(1)).unwrap(), ..start };

        write(workspace, ".env", "WORD=swordfish2\n");
        let fork = store.open(TaskId(2), workspace, CopyStart::Snapshot(state)).unwrap();
        for (task, state) in [(TaskId(1), state), (TaskId(2), fork)] {
            let state = store.rebase(task, state, &ApplyTarget::Workspace(workspace.clone())).unwrap().state;
            let patch = store.patch(state, &Secrets::default()).unwrap();
            assert!(patch.paths == [".npmrc"] && patch.text.ends_with("-one\n+two\n"), "{}", patch.text);
        }
        store.apply(&fixture.request(state), &Secrets::default()).unwrap();
        let real = [".env", ".npmrc"].map(|name| fs::read_to_string(workspace.join(name)).unwrap());
        assert_eq!(real, ["WORD=swordfish2\n", "two\n"]);
        store.remove(&[TaskId(1), TaskId(2)]).unwrap();
        assert!(!fixture.stored_contents().concat().contains("swordfish"), "{mechanism:?}");
    }
}

#[test]
fn a_merge_that_the_journal_never_heard_of_is_taken_back() {
    for mechanism in mechanisms() {
        let fixture = Fixture::new(mechanism);
        let Fixture { store, workspace, .. } = &fixture;
        fill(workspace);
        let start = store.open(TaskId(1), workspace, CopyStart::Workspace).unwrap();
        write(&store.get(TaskId(1)).unwrap().view.files, "a.txt", text(0) + "the agent's\n");
        let state = CopyState { files: store.snapshot(TaskId(1)).unwrap(), ..start };
        write(workspace, "a.txt", format!("the user's\n{}", text(0)));
        write(workspace, "new", "the user's\n");
        let restart = |journalled| {
            locked(&store.open).clear();
            store.open(TaskId(1), workspace, CopyStart::Resume(journalled)).unwrap()
        };
        let rebase = || store.rebase(TaskId(1), state, &ApplyTarget::Workspace(workspace.clone())).unwrap().state;
        assert_ne!(rebase(), state);
        assert_eq!(restart(state), state, "{mechanism:?}");
        let merged = rebase();
        assert_eq!(restart(merged), merged, "{mechanism:?}");
    }
}
