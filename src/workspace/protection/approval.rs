//! Which calls need a person whatever policy says, and the paths that policy should judge.

use std::path::Path;

use serde_json::Value;

use super::{
    git_hooks,
    private::{is_saved_diff, private_part},
    protected,
};
use crate::workspace::{
    files::root::{ResolvedPath, WorkspaceRoot, is_within, real_path},
    tools::{PathAccess, WorkspaceTool},
};

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct CallInspection {
    /// With each path as it really resolves, relative to the root. A call with two paths has both in `path`, so that
    /// a rule about `path` covers both ends of a move.
    pub arguments: Value,
    /// Why a person must approve.
    pub protected: Option<String>,
    /// The tool may write, but the sandbox makes this call a read.
    #[serde(default)]
    pub read_only: bool,
}

pub fn inspect(root: &WorkspaceRoot, tool: &str, arguments: &Value) -> CallInspection {
    let mut inspection = CallInspection { arguments: arguments.clone(), protected: None, read_only: false };
    let (Some(spec), Some(fields)) = (WorkspaceTool::named(tool), inspection.arguments.as_object_mut()) else {
        return inspection;
    };
    let mut paths = Vec::new();
    for (name, given) in spec.paths(arguments) {
        let place = resolve(root, spec, given).ok();
        let path = Value::from(place.as_ref().map_or_else(|| given.into(), ResolvedPath::key));
        inspection.protected = inspection.protected.or_else(|| approval_reason(root, &place?, spec.access));
        fields.insert(name.into(), path.clone());
        paths.push(path);
    }
    if paths.len() > 1 {
        fields.insert("path".into(), paths.into());
    }
    inspection
}

/// Every path that a call names.
pub fn resolved_paths(root: &WorkspaceRoot, tool: &str, arguments: &Value) -> Result<Vec<ResolvedPath>, String> {
    let spec = WorkspaceTool::named(tool).into_iter();
    spec.flat_map(|spec| spec.paths(arguments).map(|(_, given)| resolve(root, spec, given))).collect()
}

fn resolve(root: &WorkspaceRoot, spec: &WorkspaceTool, given: &str) -> Result<ResolvedPath, String> {
    root.resolve(given, spec.access != PathAccess::Unlink)
}

/// The server's own check, made on the exact path that it is about to open.
pub fn enforce(root: &WorkspaceRoot, place: &ResolvedPath, access: PathAccess, by_person: bool) -> Result<(), String> {
    if !by_person && let Some(reason) = approval_reason(root, place, access) {
        return Err(format!("{reason}, so a person must approve this call"));
    }
    Ok(())
}

/// Whether even reading it needs a person.
pub fn is_private(root: &WorkspaceRoot, place: &ResolvedPath) -> bool {
    spellings(place).any(|path| private_part(&root.protection.private, path).is_some() || is_saved_diff(path))
}

fn spellings(place: &ResolvedPath) -> impl Iterator<Item = &Path> {
    place.aliases.iter().chain([&place.path]).map(|path| path.as_path())
}

fn approval_reason(root: &WorkspaceRoot, place: &ResolvedPath, access: PathAccess) -> Option<String> {
    let cause = match access {
        PathAccess::List => None,
        _ if is_private(root, place) => Some("may hold credentials"),
        PathAccess::Read => None,
        // A person sees the change when it leaves the copy. What Git keeps never leaves, and so is never seen.
        _ if root.view.is_some() && !place.path.iter().any(|name| name.eq_ignore_ascii_case(".git")) => None,
        PathAccess::Write | PathAccess::Unlink => write_protection(root, place),
    };
    cause.map(|cause| format!("{place} {cause}"))
}

/// Why a person must approve a change from a private copy to this path of the real workspace.
pub fn change_reason(root: &WorkspaceRoot, path: &Path, is_link: bool) -> Option<String> {
    let place = ResolvedPath { path: path.into(), aliases: Vec::new() };
    let as_link = || Some(format!("{place} {}", protected::protection_reason(root, &root.path.join(path), is_link)?));
    approval_reason(root, &place, PathAccess::Write).or_else(as_link)
}

fn write_protection(root: &WorkspaceRoot, place: &ResolvedPath) -> Option<&'static str> {
    let full = root.path.join(&place.path);
    if root.protection.protected.iter().any(|protected| is_within(&full, protected)) {
        return Some(protected::DEFINITION);
    }
    if root.protection.programs.paths.iter().any(|program| is_within(&full, program)) {
        return Some(protected::PROGRAM);
    }
    for entry in spellings(place).flat_map(Path::ancestors).filter(|entry| entry.file_name().is_some()) {
        if let Some(cause) = protected::protection_reason(root, &root.path.join(entry), false) {
            return Some(cause);
        }
    }
    for folder in full.ancestors().skip(1) {
        if git_hooks::paths(folder).iter().any(|path| is_within(&full, path)) {
            return Some(protected::RUNS_BY_ITSELF);
        }
        if folder.starts_with(&root.path)
            && let Some(cause) = linked_from(root, folder, &full)
        {
            return Some(cause);
        }
    }
    None
}

/// `AGENTS.md` is often a link to a file of another name, which then needs the same protection. So does the target of a
/// link in a protected folder, such as `.claude/skills`.
fn linked_from(root: &WorkspaceRoot, folder: &Path, full: &Path) -> Option<&'static str> {
    let leads_here = |link: &Path| real_path(link).is_ok_and(|to| is_within(full, &to));
    let is_link = |entry: &std::fs::DirEntry| entry.file_type().is_ok_and(|kind| kind.is_symlink());
    for (cause, names) in protected::NAMES {
        for name in *names {
            let entry = folder.join(name);
            if entry.symlink_metadata().is_err() || protected::protection_reason(root, &entry, false).is_none() {
                continue;
            }
            let mut inner_links = entry.read_dir().into_iter().flatten().flatten().filter(is_link);
            if leads_here(&entry) || inner_links.any(|link| leads_here(&link.path())) {
                return Some(cause);
            }
        }
    }
    None
}
