//! How long private copies take to make and how much disk they use, with both mechanisms, beside `git worktree add`.
//!
//! Each workspace has 50,000 files and 1 GB that is ignored. `cargo bench --bench copies -- N` makes N of the files
//! tracked; the default is to measure 2,000, then all, and then all in a folder that is not a repository.
//!
//! A copy counts as ready when all that the engine does before a task's first command has been done.

use std::{fs, path::Path, process::Command, time::Instant};

use anyhow::{Result, anyhow, ensure};
use flightdeck::{
    protocol::TaskId,
    workspace::copies::{CopyStart, CopyStore, Mechanism},
};

const FILES: usize = 50_000;
const TRACKED_FILE_BYTES: usize = 4000;
const IGNORED_BYTES: usize = 1_000_000_000;

fn main() -> Result<()> {
    match std::env::args().find_map(|argument| argument.parse().ok()) {
        Some(tracked) => compare(tracked, true),
        None => compare(2000, true).and_then(|()| compare(FILES, true)).and_then(|()| compare(FILES, false)),
    }
}

fn compare(tracked: usize, is_repository: bool) -> Result<()> {
    let root = tempfile::tempdir()?;
    let (workspace, ignored) = (root.path().join("work"), FILES.saturating_sub(tracked).max(1000));
    for index in 0..tracked + ignored {
        let (folder, bytes) =
            if index < tracked { ("src", TRACKED_FILE_BYTES) } else { ("deps", IGNORED_BYTES / ignored) };
        let folder = workspace.join(format!("{folder}/{}", index / 50));
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(index.to_string()), format!("{index:9}\n").repeat(bytes / 10))?;
    }
    fs::write(workspace.join(".gitignore"), "deps/\n")?;
    let commit =
        "-c gc.auto=0 -c maintenance.auto=false -c user.name=Bench -c user.email=bench@example.com commit -qm start";
    if is_repository {
        for arguments in ["init -q", "add -A", commit] {
            git(&workspace, arguments)?;
        }
    }
    let kind = if is_repository { "tracked files" } else { "files in no repository" };
    println!("\n{tracked} {kind}, and 1 GB in {ignored} ignored ones\n");
    println!("| Mechanism | First copy: ready | First copy: recorded | Later copies, median | Copies | Extra disk |");
    println!("|---|---|---|---|---|---|");
    let mut notes = Vec::new();
    // Without reflinks each portable copy takes 1 GB, so fewer are made.
    for (mechanism, count) in [(Mechanism::Overlay, 20), (Mechanism::Portable, 2)] {
        let state = root.path().join(format!("{mechanism:?}"));
        let store = CopyStore::new(&state, Some(mechanism));
        measure(&format!("{mechanism:?}"), count, &state, |task| make_copy(&store, TaskId(task), &workspace))?;
        let files = store.get(TaskId(1))?.view.files.clone();
        let (first, later) = time(11, |step| {
            store.prepare_for_use(TaskId(1))?;
            fs::write(files.join(format!("src/0/{step}")), "changed")?;
            store.snapshot(TaskId(1))?;
            Ok(())
        })?;
        notes.push(format!(
            "{mechanism:?}: a step that changes a file takes {later} ms to record, and the first {first} ms."
        ));
        if mechanism == Mechanism::Overlay {
            let (_, later) = time(6, |edit| {
                fs::write(workspace.join(format!("src/1/{}", 50 + edit)), "edited")?;
                make_copy(&CopyStore::new(&state, Some(mechanism)), TaskId(100 + edit), &workspace)?;
                Ok(())
            })?;
            notes.push(format!("Overlay: after an edit, a new process makes and closes a copy in {later} ms."));
        }
        store.remove(&store.stored())?;
    }
    if is_repository {
        let add = |task| git(&workspace, &format!("worktree add -q --detach ../trees/{task}")).map(|()| Instant::now());
        measure("`git worktree add`, with no ignored files", 3, &root.path().join("trees"), add)?;
    }
    println!("\n{}", notes.join("\n"));
    Ok(())
}

/// Makes a copy as the engine does, with its first snapshot on another thread if it can. Returns when it was ready.
fn make_copy(store: &CopyStore, task: TaskId, workspace: &Path) -> Result<Instant> {
    let open = || store.open(task, workspace, CopyStart::Workspace);
    if !store.open_early(task, workspace)? {
        open()?;
        store.prepare_for_use(task)?;
        return Ok(Instant::now());
    }
    std::thread::scope(|scope| {
        let snapshot = scope.spawn(open);
        store.prepare_for_use(task)?;
        let ready = Instant::now();
        snapshot.join().map_err(|_| anyhow!("the snapshot panicked"))??;
        Ok(ready)
    })
}

fn git(folder: &Path, arguments: &str) -> Result<()> {
    ensure!(Command::new("git").current_dir(folder).args(arguments.split(' ')).status()?.success(), "git {arguments}");
    Ok(())
}

/// The milliseconds that the first time took, and the median of the others.
fn time(count: u32, work: impl Fn(u32) -> Result<()>) -> Result<(u128, u128)> {
    let mut times = Vec::new();
    for number in 1..=count {
        let began = Instant::now();
        work(number)?;
        times.push(began.elapsed().as_millis());
    }
    let first = times.remove(0);
    times.sort();
    Ok((first, times[times.len() / 2]))
}

/// `make` returns the time at which its copy was ready. It may go on after that, until the copy has been recorded.
fn measure(name: &str, count: u32, folder: &Path, make: impl Fn(u32) -> Result<Instant>) -> Result<()> {
    let mut times = Vec::new();
    for number in 1..=count {
        let began = Instant::now();
        let ready = make(number)?;
        times.push(((ready - began).as_millis(), began.elapsed().as_millis()));
    }
    let (ready, recorded) = times.remove(0);
    times.sort();
    let (later, _) = times[times.len() / 2];
    let usage = String::from_utf8(Command::new("du").arg("-sm").arg(folder).output()?.stdout)?;
    let megabytes = usage.split_whitespace().next().unwrap_or("?");
    println!("| {name} | {ready} ms | {recorded} ms | {later} ms | {count} | {megabytes} MiB |");
    Ok(())
}
