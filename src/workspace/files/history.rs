//! Which version of each file a task has seen, and who wrote it last. An engine keeps this in a log in its state folder,
//! so that a restart does not let a task overwrite a change that it has not seen.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::root::ResolvedPath;
use crate::protocol::{Hash, TaskId};

const LOG: &str = "files.jsonl";
/// The log is rewritten when it has twice the lines that it began with, and this many more.
const SPARE_LINES: usize = 4096;

#[derive(Default)]
pub struct FileHistory {
    /// Counts writes, to tell which came after a task began.
    clock: u64,
    tasks: HashMap<TaskId, TaskFiles>,
    /// Who last wrote each file, by its whole path, and when.
    authors: HashMap<PathBuf, (TaskId, u64)>,
    /// How many of those were left by the last sweep.
    swept: usize,
    log: Option<HistoryLog>,
}

#[derive(Default)]
struct TaskFiles {
    began: u64,
    seen: HashMap<PathBuf, Hash>,
}

struct HistoryLog {
    path: PathBuf,
    file: File,
    lines_left: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HistoryEntry {
    Began {
        task: TaskId,
        at: u64,
    },
    Ended {
        task: TaskId,
    },
    /// Without a hash, the file is gone.
    Saw {
        task: TaskId,
        path: PathBuf,
        hash: Option<Hash>,
    },
    Wrote {
        task: TaskId,
        path: PathBuf,
        at: u64,
    },
    /// The workspace is another folder now.
    RootChanged,
}

impl FileHistory {
    /// Reads what earlier engines recorded of the tasks that are still live, and records all that follows.
    pub fn open(state_dir: &Path, is_live: impl Fn(TaskId) -> bool) -> io::Result<Self> {
        let (mut history, path) = (Self::default(), state_dir.join(LOG));
        for line in BufReader::new(open_log(&path)?).split(b'\n') {
            // A crash may have cut the last line short.
            if let Ok(entry) = serde_json::from_slice(&line?) {
                history.apply(entry);
            }
        }
        history.tasks.retain(|task, _| is_live(*task));
        history.sweep();
        history.log = Some(history.rewrite(path)?);
        Ok(history)
    }

    pub fn now(&self) -> u64 {
        self.clock
    }

    pub fn register(&mut self, task: TaskId) {
        if !self.tasks.contains_key(&task) {
            self.record(HistoryEntry::Began { task, at: self.clock });
        }
    }

    /// `hash` is `None` if the file is gone.
    pub fn record_read(&mut self, task: TaskId, place: &ResolvedPath, hash: Option<Hash>) {
        self.record(HistoryEntry::Saw { task, path: place.path.clone(), hash });
    }

    pub fn record(&mut self, entry: HistoryEntry) {
        // A path that is not UTF-8 has no JSON form, and is kept in memory only.
        let line = self.log.as_ref().and_then(|_| line_of(&entry));
        self.apply(entry);
        if let Some(line) = line
            && let Err(error) = self.append(&line)
        {
            tracing::warn!(%error, "cannot write {LOG} in the state folder");
        }
    }

    /// Says what `task` would overwrite without having seen it, if `hash` is the file's content now.
    pub fn unseen_change(&self, task: TaskId, root: &Path, place: &ResolvedPath, hash: Hash) -> Option<String> {
        let files = self.tasks.get(&task);
        let began = files.map_or(0, |files| files.began);
        let other = self.authors.get(&root.join(&place.path)).filter(|(author, when)| *author != task && *when > began);
        match (files.and_then(|files| files.seen.get(&place.path)), other) {
            (Some(seen), _) if *seen == hash => None,
            (_, Some((author, _))) => Some(format!("{place} was changed by task {author} while you worked")),
            (Some(_), None) => Some(format!("{place} has changed since you read it")),
            (None, None) => None,
        }
    }

    pub fn wrote_within(&self, folder: &Path, since: u64) -> bool {
        self.authors.iter().any(|(path, (_, when))| *when > since && path.starts_with(folder))
    }

    /// Under steady work some task is always live, so the writes that none can ask about are swept as they pile up.
    pub fn sweep(&mut self) {
        if self.tasks.is_empty() || self.authors.len() > 2 * self.swept {
            let oldest = self.tasks.values().map(|files| files.began).min().unwrap_or(u64::MAX);
            self.authors = self.authors.drain().filter(|(_, (_, when))| *when > oldest).collect();
            self.swept = self.authors.len();
        }
    }

    fn apply(&mut self, entry: HistoryEntry) {
        match entry {
            HistoryEntry::Began { task, at } => {
                self.clock = self.clock.max(at);
                self.tasks.insert(task, TaskFiles { began: at, seen: HashMap::new() });
            }
            HistoryEntry::Ended { task } => _ = self.tasks.remove(&task),
            HistoryEntry::Saw { task, path, hash } => {
                let seen = &mut self.tasks.entry(task).or_default().seen;
                match hash {
                    Some(hash) => seen.insert(path, hash),
                    None => seen.remove(&path),
                };
            }
            HistoryEntry::Wrote { task, path, at } => {
                self.clock = self.clock.max(at);
                self.authors.insert(path, (task, at));
            }
            HistoryEntry::RootChanged => {
                self.authors.clear();
                for files in self.tasks.values_mut() {
                    files.seen.clear();
                }
            }
        }
    }

    fn append(&mut self, line: &str) -> io::Result<()> {
        let Some(log) = &mut self.log else { return Ok(()) };
        if log.lines_left == 0 {
            let path = log.path.clone();
            self.log = Some(self.rewrite(path)?);
            return Ok(());
        }
        log.lines_left -= 1;
        log.file.write_all(line.as_bytes())
    }

    /// Replaces the log with the fewest lines that say the same.
    fn rewrite(&self, path: PathBuf) -> io::Result<HistoryLog> {
        let mut entries = Vec::new();
        for (&task, files) in &self.tasks {
            entries.push(HistoryEntry::Began { task, at: files.began });
            for (path, &hash) in &files.seen {
                entries.push(HistoryEntry::Saw { task, path: path.clone(), hash: Some(hash) });
            }
        }
        for (path, &(task, at)) in &self.authors {
            entries.push(HistoryEntry::Wrote { task, path: path.clone(), at });
        }
        let new = path.with_extension("new");
        let mut file = open_log(&new)?;
        file.set_len(0)?;
        file.write_all(entries.iter().filter_map(line_of).collect::<String>().as_bytes())?;
        fs::rename(new, &path)?;
        Ok(HistoryLog { path, file, lines_left: entries.len() + SPARE_LINES })
    }
}

fn open_log(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).mode(0o600).open(path)
}

fn line_of(entry: &HistoryEntry) -> Option<String> {
    serde_json::to_string(entry).ok().map(|line| line + "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_that_was_rewritten_and_cut_short_still_guards_live_tasks() {
        let folder = tempfile::tempdir().unwrap();
        let mut history = FileHistory::open(folder.path(), |_| true).unwrap();
        history.register(TaskId(1));
        history.record(HistoryEntry::Wrote { task: TaskId(2), path: "/root/a".into(), at: 1 });
        for task in (3..).map(TaskId).take(SPARE_LINES) {
            history.register(task);
            history.record(HistoryEntry::Ended { task });
        }
        history.append("{\"saw\":").unwrap();
        assert!(fs::read_to_string(folder.path().join(LOG)).unwrap().lines().count() < SPARE_LINES + 10);
        let place = ResolvedPath { path: "a".into(), aliases: Vec::new() };
        let unseen = |is_live| {
            let history = FileHistory::open(folder.path(), |_| is_live).unwrap();
            history.unseen_change(TaskId(1), "/root".as_ref(), &place, Hash::of(b""))
        };
        assert_eq!(unseen(true).unwrap(), "a was changed by task t2 while you worked");
        assert_eq!(unseen(false), None);
    }
}
