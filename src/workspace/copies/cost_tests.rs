//! Counts the work of large changes: syncs and compared lines.

use std::{cell::Cell, hash::Hasher};

use super::{
    hunks::hunks,
    objects::Entry,
    patch::{FileVersion, apply_hunks},
    sync::{BATCH_FILES, SYNCED_BATCHES, SYNCED_FOLDERS},
    tests::{Fixture, write},
    transaction::Transaction,
    *,
};

fn tree_of(store: &CopyStore, files: impl IntoIterator<Item = (String, String)>) -> Tree {
    let entry = |text: String| Entry { kind: EntryKind::File, hash: store.objects.store(text.as_bytes()).unwrap() };
    files.into_iter().map(|(name, text)| (name.into(), entry(text))).collect()
}

#[test]
fn applying_syncs_files_in_batches_and_each_folder_once() {
    let Fixture { store, workspace, .. } = &Fixture::new(Mechanism::Portable);
    let files = (0..2 * BATCH_FILES + 1).map(|index| (format!("src/{}/{index}", index % 3), format!("{index}\n")));
    let (after, record) = (tree_of(store, files), store.folder.join("applying/c1"));
    let mut transaction = Transaction::new(&store.objects, Some(workspace), &Tree::new(), &after).unwrap();
    transaction.save(&record).unwrap();
    // The store syncs each version, five listings and the empty tree.
    assert_eq!(SYNCED_BATCHES.take().iter().sum::<usize>(), after.len() + 6);
    assert!(transaction.finish(&store.objects, workspace, &record).unwrap().is_empty());
    assert_eq!((SYNCED_BATCHES.take(), SYNCED_FOLDERS.take()), (vec![BATCH_FILES, BATCH_FILES, 1], 5));

    // A crash may have come after the last rename, and before the folders were synced.
    transaction.is_done = false;
    assert!(transaction.finish(&store.objects, workspace, &record).unwrap().is_empty());
    assert_eq!((SYNCED_BATCHES.take(), SYNCED_FOLDERS.take()), (vec![], 5));
}

#[test]
fn a_batch_that_cannot_be_written_leaves_no_draft_and_no_new_folder() {
    let Fixture { store, workspace, .. } = &Fixture::new(Mechanism::Portable);
    write(workspace, "a", "old");
    let before = tree_of(store, [("a".into(), "old".into())]);
    let after = tree_of(store, ["a/deep/b", "c", "d/e"].map(|name| (name.into(), name.into())));
    let mut transaction = Transaction::new(&store.objects, Some(workspace), &before, &after).unwrap();
    let record = store.folder.join("applying/c1");
    transaction.save(&record).unwrap();
    fs::remove_file(store.objects.path(Hash::of(b"d/e"))).unwrap();
    assert!(transaction.finish(&store.objects, workspace, &record).is_err());
    assert_eq!(Vec::from_iter(children(workspace)), [workspace.join("a")]);
    assert_eq!(fs::read_to_string(workspace.join("a")).unwrap(), "old");
}

#[test]
fn a_large_file_has_a_hunk_for_each_change_and_they_can_be_chosen() {
    // The second kind of file has no unique lines.
    for distinct in [usize::MAX, 1000] {
        let file = |is_changed: &dyn Fn(usize) -> bool| -> Vec<u8> {
            let line = |at| if is_changed(at) { "new\n".into() } else { format!("{}\n", at % distinct) };
            (0..30_000).map(line).collect::<String>().into()
        };
        let (old, new) = (file(&|_| false), file(&|at| at % 50 == 25));
        let [before, after] = [&old, &new].map(|it| FileVersion { kind: EntryKind::File, content: Some(it.clone()) });
        let mut patch = Patch::default();
        patch.add(Path::new("a"), Some(&before), Some(&after), &Secrets::default());
        let headers = Vec::from_iter(patch.text.lines().filter(|line| line.starts_with("@@")));
        assert_eq!((headers.len(), patch.added, patch.removed), (600, 600, 600));
        assert_eq!(headers[599], "@@ -29973,7 +29973,7 @@");
        let chosen = apply_hunks(&old, &new, &[2, 600]).unwrap();
        assert!(chosen.as_bytes() == file(&|at| at == 75 || at == 29_975));
    }
}

#[test]
fn the_hunks_of_a_large_file_turn_one_version_into_the_other() {
    for (seed, distinct) in (0..).zip([20, 5000, 100_000, u32::MAX]) {
        let mut random = fastrand::Rng::with_seed(seed);
        let old: Vec<String> = (0..45_000).map(|_| format!("{}\n", random.u32(..distinct))).collect();
        let mut new = old.clone();
        for _ in 0..20 {
            let (from, to) = (random.usize(..40_000), random.usize(..40_000));
            let moved = Vec::from_iter(new.drain(from..from + random.usize(..30)));
            new.splice(to..to, moved.into_iter().skip(random.usize(..3)).chain(["new\n".into()]));
        }
        let found = hunks(&old, &new);
        let shown: usize = found.iter().flatten().map(|op| op.old_range().len()).sum();
        assert!(shown < 2000, "seed {seed}: {shown} lines");
        let (all, old, new) = (Vec::from_iter(1..=found.len()), old.concat(), new.concat());
        assert!(apply_hunks(old.as_bytes(), new.as_bytes(), &all).unwrap() == new, "seed {seed}");
    }
}

/// Counts how often it is compared or hashed.
struct CountedLine<'a>(usize, &'a Cell<usize>);

impl PartialEq for CountedLine<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.1.set(self.1.get() + 1);
        self.0 == other.0
    }
}

impl Eq for CountedLine<'_> {}

impl std::hash::Hash for CountedLine<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.1.set(self.1.get() + 1);
        hasher.write_usize(self.0);
    }
}

#[test]
fn the_work_of_finding_hunks_follows_the_length() {
    for length in [25_000, 100_000] {
        let work = Cell::new(0);
        let old = Vec::from_iter((0..length).map(|at| CountedLine(at, &work)));
        // Every fiftieth line changes places with the next.
        let new = Vec::from_iter((0..length).map(|at| CountedLine(if at % 50 < 2 { at ^ 1 } else { at }, &work)));
        assert_eq!(hunks(&old, &new).len(), length / 50);
        assert!(work.get() < 20 * length, "{} for {length} lines", work.get());
    }
}
