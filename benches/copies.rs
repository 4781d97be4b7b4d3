//! How long private copies take to make and how much disk they use, with both mechanisms, beside `git worktree add`.
//!
//! The workspace has 50,000 files and 1 GB. `cargo bench --bench copies -- N` makes N of them tracked; the default is 2,000.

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
    let tracked = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(2000).min(FILES - 1000);
    let root = tempfile::tempdir()?;
    let workspace = root.path().join("work");
    for index in 0..FILES {
        let (folder, bytes) =
            if index < tracked { ("src", TRACKED_FILE_BYTES) } else { ("deps", IGNORED_BYTES / (FILES - tracked)) };
        let folder = workspace.join(format!("{folder}/{}", index / 50));
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(index.to_string()), format!("{index:9}\n").repeat(bytes / 10))?;
    }
    fs::write(workspace.join(".gitignore"), "deps/\n")?;
    for arguments in ["init -q", "add -A", "-c user.name=Bench -c user.email=bench@example.com commit -qm start"] {
        git(&workspace, arguments)?;
    }
    println!("{FILES} files, of which {tracked} are tracked, and 1 GB ignored\n");
    println!("| Mechanism | First copy | Later copies, median | Copies | Extra disk |\n|---|---|---|---|---|");
    // Without reflinks each portable copy takes 1 GB, so fewer are made.
    for (mechanism, count) in [(Mechanism::Overlay, 20), (Mechanism::Portable, 3)] {
        let state = root.path().join(format!("{mechanism:?}"));
        let store = CopyStore::new(&state, Some(mechanism));
        measure(&format!("{mechanism:?}"), count, &state, |task| {
            store.open(TaskId(task), &workspace, CopyStart::Workspace)?;
            Ok(())
        })?;
        store.remove(&store.stored())?;
    }
    let add = |task| git(&workspace, &format!("worktree add -q --detach ../trees/{task}"));
    measure("`git worktree add`, with no ignored files", 20, &root.path().join("trees"), add)
}

fn git(folder: &Path, arguments: &str) -> Result<()> {
    ensure!(Command::new("git").current_dir(folder).args(arguments.split(' ')).status()?.success(), "git {arguments}");
    Ok(())
}

fn measure(name: &str, count: u32, folder: &Path, make: impl Fn(u32) -> Result<()>) -> Result<()> {
    let mut times = Vec::new();
    for task in 1..=count {
        let began = Instant::now();
        make(task)?;
        times.push(began.elapsed().as_millis());
    }
    let first = times.remove(0);
    times.sort();
    let usage = String::from_utf8(Command::new("du").arg("-sm").arg(folder).output()?.stdout)?;
    let megabytes = usage.split_whitespace().next().unwrap_or("?");
    println!("| {name} | {first} ms | {} ms | {count} | {megabytes} MiB |", times[times.len() / 2]);
    Ok(())
}
