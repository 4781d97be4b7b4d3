//! Both mechanisms, the merge against Git's, and recovery from every point of a write.

use std::{
    os::unix::fs::{PermissionsExt, symlink},
    process::Command,
};

use super::{checkout::Checkout, merge::merge, objects::changed_paths, transaction::Transaction, *};
use crate::protocol::{ApplyChoice, CallId};

struct Fixture {
    _root: tempfile::TempDir,
    workspace: PathBuf,
    store: CopyStore,
}

impl Fixture {
    fn new(mechanism: Mechanism) -> Self {
        let root = tempfile::tempdir().unwrap();
        let [workspace, state] = ["work", "state"].map(|name| root.path().canonicalize().unwrap().join(name));
        fs::create_dir(&workspace).unwrap();
        Self { _root: root, workspace, store: CopyStore::new(&state, Some(mechanism)) }
    }

    fn tree(&self) -> Tree {
        self.store.scan_workspace(&mut HashMap::new(), &self.workspace, Tree::new()).unwrap().tree
    }

    fn request(&self, state: CopyState) -> ApplyRequest {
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

fn mechanisms() -> Vec<Mechanism> {
    let overlay = Fixture::new(Mechanism::Overlay);
    let works = overlay.store.open(TaskId(1), &overlay.workspace, CopyStart::Workspace).is_ok();
    [Mechanism::Portable].into_iter().chain(works.then_some(Mechanism::Overlay)).collect()
}

fn write(root: &Path, name: &str, content: impl AsRef<[u8]>) {
    fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
    fs::write(root.join(name), content).unwrap();
}

/// No two files are alike, so that Git finds only the renames that were made.
fn text(file: usize) -> String {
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
