//! A private view of the file system, in which single paths are read-only or hidden.
//!
//! Landlock can only grant a whole folder, and lets modes and times be changed anywhere; mounts close both gaps.

use std::{
    ffi::{CStr, CString},
    fs, io,
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{CWD, Mode, OFlags, ResolveFlags, openat2},
    io::Errno,
    mount::{
        MountPropagationFlags, MoveMountFlags, OpenTreeFlags, mount_bind_recursive, mount_change, move_mount, open_tree,
    },
    process::{chdir, getegid, geteuid},
    thread::UnshareFlags,
};

use crate::system::SandboxPolicy;

/// Worked out before the fork, because nothing may be allocated after it.
#[derive(Default)]
pub struct MountPlan {
    user_map: String,
    group_map: String,
    writable: Vec<CString>,
    pinned: Vec<CString>,
    /// Stands in for `/dev/shm`, where semaphores and shared memory are made.
    shared_memory: Option<CString>,
    /// What to show in the replaced folders, and where.
    kept: Vec<(CString, CString)>,
    /// What to show, and in place of what. Each is read-only.
    masks: Vec<(CString, CString)>,
    folder: CString,
}

impl MountPlan {
    /// Uses each kind of call, and changes nothing.
    pub fn trial() -> Self {
        let itself = |id: u32| format!("{id} {id} 1");
        let (user_map, group_map) = (itself(geteuid().as_raw()), itself(getegid().as_raw()));
        Self { user_map, group_map, pinned: vec![c"/etc".into()], folder: c"/".into(), ..Self::default() }
    }

    /// The stand-ins for hidden paths go beside `temporary`, where the command cannot write.
    pub fn plan(policy: &SandboxPolicy, temporary: &Path) -> io::Result<Self> {
        let no_folder = temporary.with_file_name("hidden-folder");
        // It cannot be entered, but can be listed, or we could not remove it.
        fs::DirBuilder::new().mode(0o400).create(&no_folder)?;
        let shown = |path: &PathBuf| policy.view.as_ref().map_or_else(|| path.clone(), |view| view.to_shown(path));
        let name = |path: &PathBuf| CString::new(shown(path).as_os_str().as_bytes()).map_err(io::Error::from);
        let names = |paths: &[PathBuf]| paths.iter().map(name).collect::<io::Result<_>>();
        // Outer paths come last, so that each inner one can still be reached when its turn comes.
        let mut hidden = policy.hidden.iter().collect::<Vec<_>>();
        hidden.sort_by(|one, other| other.cmp(one));
        let mut masks: Vec<_> = policy.read_only.iter().map(|path| (path.clone(), path.clone())).collect();
        let mut kept = Vec::new();
        for folder in &policy.replaced_folders {
            let content = folder.content.path().to_owned();
            for path in &folder.kept {
                kept.push((name(path)?, name(&content.join(path.strip_prefix(&folder.path).unwrap_or(path)))?));
            }
            // At its own path, it would show what the masks below cover.
            masks.extend([(content.clone(), folder.path.clone()), (no_folder.clone(), content)]);
        }
        for (index, (path, content)) in policy.replaced_files.iter().enumerate() {
            let replacement = replacement_path(temporary, index);
            fs::write(&replacement, content)?;
            masks.push((replacement, path.clone()));
        }
        for (index, path) in hidden.into_iter().enumerate() {
            match path.metadata() {
                Ok(real) if !real.is_dir() => {
                    let stand_in = temporary.with_file_name(format!("hidden-{index}"));
                    make_unreadable_file(&stand_in, &real)?;
                    masks.push((stand_in, path.clone()));
                }
                _ => masks.push((no_folder.clone(), path.clone())),
            }
        }
        // Outer folders come first, or their mounts would have to copy all the inner ones.
        let mut pinned = policy.pinned.clone();
        pinned.sort();
        pinned.dedup();
        let uses_real_one = policy.readable.iter().chain(&policy.writable).any(|path| path.starts_with("/dev/shm"));
        Ok(Self {
            shared_memory: (!uses_real_one).then(|| name(&temporary.into())).transpose()?,
            writable: names(&policy.writable)?,
            pinned: names(&pinned)?,
            kept,
            masks: masks.iter().map(|(source, path)| Ok((name(source)?, name(path)?))).collect::<io::Result<_>>()?,
            folder: name(&policy.folder)?,
            ..Self::trial()
        })
    }

    /// Runs in the child, between `fork` and `exec`. The user keeps their ids.
    pub fn enter_user_namespace(&self) -> io::Result<()> {
        unshare()?;
        write(c"/proc/self/setgroups", "deny")?;
        write(c"/proc/self/uid_map", &self.user_map)?;
        write(c"/proc/self/gid_map", &self.group_map)
    }

    /// Runs in the child, between `fork` and `exec`.
    pub fn enter(&self) -> io::Result<()> {
        self.enter_user_namespace()?;
        mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        set_read_only(c"/", true, true)?;
        for path in &self.writable {
            mount_bind_recursive(path, path)?;
            // A mount that was read-only before we came stays so, and fails the request for all that it is part of.
            _ = set_read_only(path, false, true).or_else(|_| set_read_only(path, false, false));
        }
        if let Some(folder) = &self.shared_memory {
            bind(folder, c"/dev/shm")?;
        }
        for path in &self.pinned {
            bind(path, path)?;
        }
        for (source, path) in &self.kept {
            bind_without_links(source, path)?;
        }
        for (source, path) in &self.masks {
            if bind(source, path)? {
                set_read_only(path, true, true)?;
            }
        }
        // The old working folder lies under the new mounts.
        Ok(chdir(&self.folder)?)
    }
}

/// Where the content of one of [`SandboxPolicy::replaced_files`] is kept.
pub fn replacement_path(temporary: &Path, index: usize) -> PathBuf {
    temporary.with_file_name(format!("replacement-{index}"))
}

/// Opening it fails with "permission denied". It has the size, time and execute bits of the real file, so that Git
/// sees no change and has no need to open it.
fn make_unreadable_file(path: &Path, real: &fs::Metadata) -> io::Result<()> {
    let file = fs::File::options().write(true).create_new(true).mode(real.mode() & 0o111).open(path)?;
    file.set_len(real.len())?;
    file.set_modified(real.modified()?)
}

/// False if there is nothing at `path`.
fn bind(source: &CStr, path: &CStr) -> io::Result<bool> {
    match mount_bind_recursive(source, path) {
        Ok(()) => Ok(true),
        Err(Errno::NOENT) if rustix::fs::stat(path).is_err() => Ok(false),
        Err(errno) => Err(errno.into()),
    }
}

/// Another command could have made `source` a link to something that it cannot read. Nothing is done if it has gone.
fn bind_without_links(source: &CStr, path: &CStr) -> io::Result<()> {
    let source = match openat2(CWD, source, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
        Err(Errno::NOENT) => return Ok(()),
        opened => opened?,
    };
    let whole = OpenTreeFlags::AT_EMPTY_PATH | OpenTreeFlags::AT_RECURSIVE;
    let tree = open_tree(source, c"", whole | OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC)?;
    Ok(move_mount(tree, c"", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

fn write(path: &CStr, text: &str) -> io::Result<()> {
    rustix::io::write(rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?, text.as_bytes())?;
    Ok(())
}

#[allow(unsafe_code)]
fn unshare() -> io::Result<()> {
    // SAFETY: the danger is in `UnshareFlags::FILES`, which is not among these.
    Ok(unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWUSER | UnshareFlags::NEWNS) }?)
}

/// `mount_setattr`, which rustix does not have.
#[allow(unsafe_code)]
fn set_read_only(path: &CStr, on: bool, recursive: bool) -> io::Result<()> {
    let (attr_set, attr_clr) = if on { (libc::MOUNT_ATTR_RDONLY, 0) } else { (0, libc::MOUNT_ATTR_RDONLY) };
    let change = libc::mount_attr { attr_set, attr_clr, propagation: 0, userns_fd: 0 };
    let (flags, size) = (if recursive { libc::AT_RECURSIVE } else { 0 }, size_of_val(&change));
    // SAFETY: both pointers outlive the call, which only reads them, and `size` is that of `change`.
    let result = unsafe {
        libc::syscall(libc::SYS_mount_setattr, libc::AT_FDCWD, path.as_ptr(), flags, &raw const change, size)
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
