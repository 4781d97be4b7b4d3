//! Without user namespaces, commands see a copy at its own path. This points installed dependencies at that path.

use std::{
    fs, io,
    os::unix::{ffi::OsStrExt, fs::symlink},
    path::Path,
};

const MAX_REWRITTEN_BYTES: u64 = 1 << 20;

/// Rewrites the links, editable installs and scripts of virtual environments at or below `path` that name `workspace`.
pub fn relocate(path: &Path, workspace: &Path, copy: &Path) -> io::Result<()> {
    let Ok(metadata) = path.symlink_metadata() else { return Ok(()) };
    if metadata.is_dir() {
        for entry in fs::read_dir(path)? {
            relocate(&entry?.path(), workspace, copy)?;
        }
    } else if metadata.is_symlink() {
        if let Ok(inside) = fs::read_link(path)?.strip_prefix(workspace) {
            fs::remove_file(path)?;
            symlink(copy.join(inside), path)?;
        }
    } else if metadata.len() <= MAX_REWRITTEN_BYTES && !metadata.permissions().readonly() && may_name_workspace(path) {
        let content = fs::read(path)?;
        let changed = replace_path(&content, workspace.as_os_str().as_bytes(), copy.as_os_str().as_bytes());
        if changed != content && !content.contains(&0) {
            fs::write(path, changed)?;
        }
    }
    Ok(())
}

fn may_name_workspace(file: &Path) -> bool {
    let (name, folder) = (file.file_name().unwrap_or_default().to_string_lossy(), file.parent().unwrap_or(file));
    let is_editable_install = name.ends_with(".pth") || name.ends_with(".egg-link") || name.starts_with("__editable__");
    is_editable_install || (folder.ends_with("bin") && folder.with_file_name("pyvenv.cfg").exists())
}

/// A longer name that only begins like `old` is another folder's.
fn replace_path(content: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let (mut changed, mut done) = (Vec::new(), 0);
    for start in memchr::memmem::find_iter(content, old) {
        let end = start + old.len();
        if content.get(end).is_none_or(|next| b"/'\" \r\n".contains(next)) {
            changed.extend([&content[done..start], new].concat());
            done = end;
        }
    }
    [&changed, &content[done..]].concat()
}
