//! Keeps Git from stumbling over tracked files that a command may not read.
//!
//! Git opens a file whose time differs from the one in the index. If it cannot, `git status` calls the file changed and
//! `git diff` fails.

use std::{
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{GitRunner, Repository, runner::read_paths};

#[derive(Default)]
pub struct IndexView {
    /// A copy of the index in which the hidden files count as unchanged, if any is tracked.
    pub index: Option<Vec<u8>>,
    /// The hidden files that really differ from the index.
    pub changed: Vec<PathBuf>,
    /// A hidden file differs between `HEAD` and the index, so a diff against `HEAD` would show it.
    pub has_staged: bool,
}

const LIST: &str = r#"
git ls-files -z > "$1/tracked"
if git rev-parse -q --verify HEAD >&2; then git diff-index --cached --name-only -z HEAD; else git ls-files -z; fi > "$1/staged"
"#;

/// Writing the copy also marks the entries that are too new for Git to trust their times, so the copy's own time does
/// not matter. For that, Git must compare files as loosely as it will for the command.
const MARK: &str = r#"
cp -p "$(git rev-parse --git-path index)" "$1/index"
export GIT_INDEX_FILE="$1/index"
loosely="-c core.checkStat=minimal -c core.trustCtime=false"
git $loosely diff --name-only --no-renames --ignore-submodules -z > "$1/changed"
git $loosely update-index -z --assume-unchanged --stdin < "$1/hidden"
"#;

/// `None` if Git could not tell.
pub fn without_hidden_files(
    runner: &GitRunner,
    repository: &Repository,
    is_hidden: &mut dyn FnMut(&Path) -> bool,
) -> Option<IndexView> {
    let folder = runner.query(repository, LIST)?;
    let mut hidden_in = |list: &str| {
        let mut paths = read_paths(repository, &folder, list)?;
        paths.retain(|path| is_hidden(path));
        Some(paths)
    };
    let (tracked, has_staged) = (hidden_in("tracked")?, !hidden_in("staged")?.is_empty());
    if tracked.is_empty() {
        return Some(IndexView { has_staged, ..IndexView::default() });
    }
    let mut list = Vec::new();
    for path in &tracked {
        list.extend(path.strip_prefix(&repository.work_tree).ok()?.as_os_str().as_bytes());
        list.push(0);
    }
    fs::write(folder.path().join("hidden"), list).ok()?;
    if !runner.run(repository, MARK, &folder, false) {
        return None;
    }
    let index = fs::read(folder.path().join("index")).ok()?;
    Some(IndexView { index: Some(index), changed: hidden_in("changed")?, has_staged })
}

/// A command that commits needs the real index. So its times are brought up to date, as any `git status` would do.
pub fn refresh(runner: &GitRunner, repository: &Repository, is_hidden: &mut dyn FnMut(&Path) -> bool) {
    let Some(folder) = runner.query(repository, LIST) else { return };
    if read_paths(repository, &folder, "tracked").is_some_and(|paths| paths.iter().any(|path| is_hidden(path))) {
        runner.run(repository, "git update-index -q --refresh", &folder, true);
    }
}
