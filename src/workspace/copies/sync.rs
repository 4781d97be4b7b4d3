//! Writes files so that a crash leaves no half of one, and makes them outlast a power cut.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use cap_std::fs::Dir;
use tempfile::NamedTempFile;

/// How many files are written before any of them is synced, so that the disk can take them together. They are all open
/// at once.
pub const BATCH_FILES: usize = 64;

#[cfg(test)]
thread_local! {
    /// The size of each batch of files that this thread has synced.
    pub static SYNCED_BATCHES: std::cell::RefCell<Vec<usize>> = const { std::cell::RefCell::new(Vec::new()) };
    pub static SYNCED_FOLDERS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// Writes a file that the caller then renames. It makes `folder` if that is missing.
pub fn temporary_file(folder: &Path, content: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(folder).or_else(|_| {
        fs::create_dir_all(folder)?;
        NamedTempFile::new_in(folder)
    })?;
    file.write_all(content)?;
    Ok(file)
}

pub fn sync_files(files: &[File]) -> io::Result<()> {
    for file in files {
        file.sync_all()?;
    }
    #[cfg(test)]
    SYNCED_BATCHES.with_borrow_mut(|batches| batches.push(files.len()));
    Ok(())
}

pub fn sync_folder(folder: &Dir) -> io::Result<()> {
    // On Linux a `Dir` may be an `O_PATH` handle, which cannot be synced.
    folder.open(".")?.sync_all()?;
    #[cfg(test)]
    SYNCED_FOLDERS.set(SYNCED_FOLDERS.get() + 1);
    Ok(())
}
