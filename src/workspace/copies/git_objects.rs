//! Files that the workspace's repository has in `HEAD` are not stored again. Only Git's id of each is noted, and the
//! content is fetched when it is first needed.
//!
//! The id is computed from the bytes on disk, so filters and line-ending conversion cannot make the two differ.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsStr,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Seek, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Stdio,
};

use aws_lc_rs::digest;

use super::{
    git::git,
    objects::{Entry, ObjectStore},
    sync::temporary_file,
};
use crate::{protocol::Hash, workspace::files::children};

/// For this little, storing is cheaper than starting Git.
const MAX_STORED_FILES: usize = 50;
const MAX_STORED_BYTES: u64 = 4 << 20;
const HASH_BYTES: usize = size_of::<Hash>();
/// Our hash, and then Git's SHA-1 in hexadecimal.
const NOTE_BYTES: usize = HASH_BYTES + 40;

/// Keeps the files that one scan reads.
#[derive(Default)]
pub struct FileKeeper {
    files: usize,
    bytes: u64,
    committed: Option<HashSet<Vec<u8>>>,
    notes: Vec<Vec<u8>>,
    buffer: Vec<u8>,
}

impl FileKeeper {
    pub fn keep(&mut self, objects: &ObjectStore, workspace: &Path, mut file: &File, size: u64) -> io::Result<Hash> {
        self.files += 1;
        self.bytes += size;
        if self.files <= MAX_STORED_FILES && self.bytes <= MAX_STORED_BYTES {
            return objects.store_file(file);
        }
        let committed = self.committed.get_or_insert_with(|| committed_ids(workspace));
        if committed.is_empty() {
            return objects.store_file(file);
        }
        let (mut ours, mut gits) = (blake3::Hasher::new(), digest::Context::new(&digest::SHA1_FOR_LEGACY_USE_ONLY));
        gits.update(format!("blob {size}\0").as_bytes());
        self.buffer.resize(64 << 10, 0);
        while let count @ 1.. = file.read(&mut self.buffer)? {
            ours.update(&self.buffer[..count]);
            gits.update(&self.buffer[..count]);
        }
        let id = const_hex::encode(gits.finish()).into_bytes();
        if !committed.contains(&id) {
            file.rewind()?;
            return objects.store_file(file);
        }
        let hash = Hash::from(ours.finalize());
        self.notes.push([&hash.0[..], &id].concat());
        Ok(hash)
    }

    /// Writes the workspace's path, a NUL and the notes to a file.
    pub fn save(&mut self, objects: &ObjectStore, workspace: &Path) -> io::Result<()> {
        if self.notes.is_empty() {
            return Ok(());
        }
        self.notes.sort();
        let content = [workspace.as_os_str().as_bytes(), b"\0", &self.notes.concat()].concat();
        let folder = objects.notes_folder();
        temporary_file(&folder, &content)?.persist(folder.join(Hash::of(&content).to_string()))?;
        Ok(())
    }
}

/// Empty if the workspace is in no repository.
fn committed_ids(workspace: &Path) -> HashSet<Vec<u8>> {
    let listed = git(workspace).args(["ls-tree", "-r", "-z", "HEAD"]).output().map(|output| output.stdout);
    let id = |line: &[u8]| line.split(|byte| b" \t".contains(byte)).nth(2).map(Vec::from);
    listed.unwrap_or_default().split(|byte| *byte == 0).filter_map(id).collect()
}

fn parse_notes(content: &[u8]) -> Option<(&Path, impl Iterator<Item = (Hash, &[u8])>)> {
    let end = memchr::memchr(0, content)?;
    let notes = content[end + 1..].as_chunks::<NOTE_BYTES>().0.iter().filter_map(|note| note.split_first_chunk());
    Some((Path::new(OsStr::from_bytes(&content[..end])), notes.map(|(hash, id)| (Hash(*hash), id))))
}

impl ObjectStore {
    fn notes_folder(&self) -> PathBuf {
        self.0.with_file_name("in-git")
    }

    fn note_files(&self) -> impl Iterator<Item = (PathBuf, Vec<u8>)> {
        children(&self.notes_folder()).filter_map(|file| Some((file.clone(), fs::read(file).ok()?)))
    }

    /// Stores those of the entries that so far only Git has. One that Git has lost stays missing.
    pub fn fetch<'a>(&self, entries: impl IntoIterator<Item = &'a Entry>) -> io::Result<()> {
        self.fetch_hashes(entries.into_iter().map(|entry| entry.hash))
    }

    pub fn fetch_hashes(&self, hashes: impl Iterator<Item = Hash>) -> io::Result<()> {
        let mut missing: HashSet<Hash> = hashes.filter(|hash| !self.contains(*hash)).collect();
        let mut files = self.note_files();
        while !missing.is_empty()
            && let Some((_, content)) = files.next()
        {
            let Some((workspace, notes)) = parse_notes(&content) else { continue };
            let found: HashMap<Hash, &[u8]> = notes.filter(|(hash, _)| missing.contains(hash)).collect();
            if !found.is_empty() && workspace.is_dir() {
                self.store_from_git(workspace, found.into_values())?;
                missing.retain(|hash| !self.contains(*hash));
            }
        }
        Ok(())
    }

    fn store_from_git<'a>(&self, workspace: &Path, ids: impl Iterator<Item = &'a [u8]>) -> io::Result<()> {
        let mut input = tempfile::tempfile()?;
        input.write_all(&Vec::from_iter(ids).join(&b'\n'))?;
        input.write_all(b"\n")?;
        input.rewind()?;
        let mut command = git(workspace);
        command.args(["cat-file", "--batch"]).stdin(input).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = scopeguard::guard(command.spawn()?, |mut child| _ = child.wait());
        let mut output = BufReader::new(child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
        let mut header = String::new();
        while output.read_line(&mut header)? > 0 {
            // It is `ID blob SIZE`, or `ID missing`.
            if let Some(Ok(size)) = header.split_whitespace().nth(2).map(str::parse) {
                self.store_stream(&mut output.by_ref().take(size))?;
                output.read_exact(&mut [0])?;
            }
            header.clear();
        }
        Ok(())
    }

    pub(super) fn keep_only_notes_of(&self, kept: &HashSet<Hash>) -> io::Result<()> {
        for (path, content) in self.note_files() {
            if !parse_notes(&content).is_some_and(|(_, mut notes)| notes.any(|(hash, _)| kept.contains(&hash))) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}
