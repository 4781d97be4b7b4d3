//! Which calls need a person whatever policy says, and the paths that policy should judge.

use std::{ffi::OsStr, path::Path};

use serde_json::Value;

use super::{
    root::{Place, Root, folded, is_within, real},
    tools::{Access, Spec},
};

/// At any depth, these steer agents or make programs run.
pub const STEERING: [(&str, &str); 5] = [
    (".git", "belongs to a Git repository's own files"),
    ("AGENTS.md", "holds instructions for agents"),
    ("flightdeck.yaml", "is a cluster file"),
    (".agents/skills", "is in a skills folder"),
    (".claude/skills", "is in a skills folder"),
];

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Inspection {
    /// With each path as it really resolves, relative to the root. A call with two paths has both in `path`, so that
    /// a rule about `path` covers both ends of a move.
    pub arguments: Value,
    /// Why a person must approve.
    pub protected: Option<String>,
}

pub fn inspect(root: &Root, tool: &str, arguments: &Value) -> Inspection {
    let mut inspection = Inspection { arguments: arguments.clone(), protected: None };
    let (Some(spec), Some(fields)) = (Spec::named(tool), inspection.arguments.as_object_mut()) else {
        return inspection;
    };
    let mut paths = Vec::new();
    for (name, given) in spec.paths(arguments) {
        let place = resolve(root, spec, given).ok();
        let path = Value::from(place.as_ref().map_or_else(|| given.into(), Place::key));
        inspection.protected = inspection.protected.or_else(|| reason(root, &place?, spec.access));
        fields.insert(name.into(), path.clone());
        paths.push(path);
    }
    if paths.len() > 1 {
        fields.insert("path".into(), paths.into());
    }
    inspection
}

/// Every place that a call names.
pub fn places(root: &Root, tool: &str, arguments: &Value) -> Result<Vec<Place>, String> {
    let spec = Spec::named(tool).into_iter();
    spec.flat_map(|spec| spec.paths(arguments).map(|(_, given)| resolve(root, spec, given))).collect()
}

fn resolve(root: &Root, spec: &Spec, given: &str) -> Result<Place, String> {
    root.resolve(given, spec.access != Access::Unlink)
}

/// The server's own check, made on the very place that it is about to open.
pub fn enforce(root: &Root, place: &Place, access: Access, by_person: bool) -> Result<(), String> {
    match (!by_person).then(|| reason(root, place, access)).flatten() {
        Some(reason) => Err(format!("{reason}, so a person must approve this call")),
        None => Ok(()),
    }
}

pub fn is_private_name(name: &OsStr) -> bool {
    name.as_encoded_bytes().get(..4).is_some_and(|start| start.eq_ignore_ascii_case(b".env"))
}

/// Whether even reading it needs a person.
pub fn is_private(place: &Place) -> bool {
    spellings(place).flatten().any(is_private_name)
}

fn spellings(place: &Place) -> impl Iterator<Item = &Path> {
    place.aliases.iter().chain([&place.path]).map(|path| path.as_path())
}

fn reason(root: &Root, place: &Place, access: Access) -> Option<String> {
    let cause = match access {
        Access::List => None,
        _ if is_private(place) => Some("may hold credentials (.env*)"),
        Access::Read => None,
        Access::Write | Access::Unlink => steers(root, place),
    };
    cause.map(|cause| format!("{place} {cause}"))
}

fn steers(root: &Root, place: &Place) -> Option<&'static str> {
    let full = root.path.join(&place.path);
    if root.fence.protected.iter().any(|protected| is_within(&full, protected)) {
        return Some("is part of the cluster's own definition");
    }
    let as_searched = |path: &Path| format!("/{}/", folded(path.as_os_str()));
    let spellings: Vec<String> = spellings(place).map(as_searched).collect();
    let folders = || full.ancestors().skip(1).take_while(|folder| folder.starts_with(&root.path));
    let covers = |name: &str| {
        let searched = as_searched(name.as_ref());
        // `AGENTS.md` is often a link to a file of another name, which then steers just as much.
        let leads_here = |folder: &Path| {
            let named = folder.join(name);
            named.symlink_metadata().is_ok()
                && real(&named, true, &mut Vec::new()).is_ok_and(|to| is_within(&full, &to))
        };
        spellings.iter().any(|spelling| spelling.contains(&searched)) || folders().any(leads_here)
    };
    STEERING.into_iter().find(|(name, _)| covers(name)).map(|(_, cause)| cause)
}
