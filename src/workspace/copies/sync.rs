//! Makes files and folders outlast a power cut.

use std::{fs::File, io};

use cap_std::fs::Dir;

/// How many files are written before any of them is synced, so that the disk can take them together. They are all open
/// at once.
pub const BATCH_FILES: usize = 64;

#[cfg(test)]
thread_local! {
    /// The size of each batch of files that this thread has synced.
    pub static SYNCED_BATCHES: std::cell::RefCell<Vec<usize>> = const { std::cell::RefCell::new(Vec::new()) };
    pub static SYNCED_FOLDERS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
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
