//! How long private copies take to make and how much disk they use, with both mechanisms, beside `git worktree add`.
//!
//! Each workspace has 50,000 files and 1 GB that is ignored. `cargo bench --bench copies -- N` makes N of the files
//! tracked; the default is to measure 2,000 and then all.

use std::{fs, path::Path, process::Command, time::Instant};

use anyhow::{Result, ensure};
use flightdeck::{
    protocol::TaskId,
    workspace::copies::{CopyStart, CopyStore, Mechanism},
};

const FILES: usize = 50_000;
const TRACKED_FILE_BYTES: usize = 4000;
const IGNORED_BYTES: usize = 1_000_000_000;

fn main() -> Result<()> {
    match std::env::args().find_map(|argument| argument.parse().ok()) {
        Some(tracked) => compare(tracked),
        None => compare(2000).and_then(|()| compare(FILES)),
    }
}

fn compare(tracked: usize) -> Result<()> {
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
    for arguments in ["init -q", "add -A", commit] {
        git(&workspace, arguments)?;
    }
    println!("\n{tracked} tracked files, and 1 GB in {ignored} ignored ones\n");
    println!("| Mechanism | First copy | Later copies, median | Copies | Extra disk |\n|---|---|---|---|---|");
    let mut notes = Vec::new();
    // Without reflinks each portable copy takes 1 GB, so fewer are made.
    for (mechanism, count) in [(Mechanism::Overlay, 20), (Mechanism::Portable, 2)] {
        let state = root.path().join(format!("{mechanism:?}"));
        let store = CopyStore::new(&state, Some(mechanism));
        measure(&format!("{mechanism:?}"), count, &state, |task| {
            store.open(TaskId(task), &workspace, CopyStart::Workspace)?;
            Ok(())
        })?;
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
                CopyStore::new(&state, Some(mechanism)).open(TaskId(100 + edit), &workspace, CopyStart::Workspace)?;
                Ok(())
            })?;
            notes.push(format!("Overlay: after an edit, a new process makes and closes a copy in {later} ms."));
        }
        store.remove(&store.stored())?;
    }
    let add = |task| git(&workspace, &format!("worktree add -q --detach ../trees/{task}"));
    measure("`git worktree add`, with no ignored files", 3, &root.path().join("trees"), add)?;
    println!("\n{}", notes.join("\n"));
    Ok(())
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

fn measure(name: &str, count: u32, folder: &Path, make: impl Fn(u32) -> Result<()>) -> Result<()> {
    let (first, later) = time(count, make)?;
    let usage = String::from_utf8(Command::new("du").arg("-sm").arg(folder).output()?.stdout)?;
    let megabytes = usage.split_whitespace().next().unwrap_or("?");
    println!("| {name} | {first} ms | {later} ms | {count} | {megabytes} MiB |");
    Ok(())
}
