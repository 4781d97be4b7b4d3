//! Carries out a change: checks it against its grant, then makes it atomically and durably.

use std::{
    fs::Permissions,
    io::{self, Write},
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::json;

use super::{
    PathAccess,
    change::{ChangePlan, ChangeRequest, FileEffect, FileSnapshot},
    preview::{EDIT_KEY_ENDING, edit_hash},
    restore::RestoreFile,
};
use crate::{
    protocol::{Hash, pluralize},
    workspace::{
        CallGrant, ToolOutcome, Workspace, WriteReceipt,
        files::{
            history::HistoryEntry,
            root::{WorkspaceRoot, make_folder_below, remove_empty_parents},
            temp_file::TempFileRecord,
        },
        protection::approval,
        server::structured_result,
    },
};

pub fn run(workspace: &Workspace, change: &ChangeRequest, grant: &CallGrant) -> ToolOutcome {
    let root = &workspace.root;
    let plan = match change.plan(workspace) {
        Ok(plan) => plan,
        Err(cause) => return changed_since(root, grant).map(stale).ok_or(cause),
    };
    let has_same_hunks =
        || edit_hash(change, &plan).is_some_and(|(key, hash)| grant.base.get(&key) == Some(&Some(hash)));
    for (place, hash) in plan.touched() {
        // A path that the diff did not show means that a link has been changed since.
        if !grant.base.is_empty() && grant.base.get(&place.key()) != Some(&hash) && !has_same_hunks() {
            return Ok(stale(&place.key()));
        }
        approval::enforce(root, place, PathAccess::Write, grant.by_person)?;
    }

    let (place, before) = (&plan.path, plan.before.as_ref());
    let hash_before = before.map(|before| before.hash);
    let unseen =
        hash_before.and_then(|hash| workspace.tasks.history().unseen_change(grant.task, &root.path, place, hash));
    // An edit keeps the rest of the file, and a person who approved a diff has seen what goes.
    let is_blind = matches!(change, ChangeRequest::Write { .. } | ChangeRequest::Delete { .. })
        && (!grant.by_person || grant.base.is_empty());
    if is_blind && let Some(unseen) = &unseen {
        return Err(format!("{unseen}; read it, then try again"));
    }
    let folders = execute(root, &plan).map_err(|error| place.describe_error(error))?;
    let (mut text, left) = match &plan.effect {
        FileEffect::Put { bytes, mode: None } if hash_before == Some(Hash::of(bytes)) => {
            (format!("{place} already had this content."), hash_before)
        }
        FileEffect::Put { bytes, .. } => {
            let verb = if before.is_some() { "Updated" } else { "Created" };
            (format!("{verb} {place} ({}).", pluralize(bytes.len(), "byte")), Some(Hash::of(bytes)))
        }
        FileEffect::Remove => (format!("Deleted {place}."), None),
        FileEffect::MoveTo(to) => (format!("Moved {place} to {to}."), hash_before),
    };
    let target = plan.target();
    let rest_is_unseen = unseen.is_some() && matches!(change, ChangeRequest::Edit(_));
    let mut history = workspace.tasks.history();
    history.record_read(grant.task, place, None);
    history.record_read(grant.task, target, if rest_is_unseen { hash_before } else { left });
    let at = history.now() + 1;
    history.record(HistoryEntry::Wrote { task: grant.task, path: root.path.join(&target.path), at });
    drop(history);

    let restore = RestoreFile::undoing(&plan, left, folders, &workspace.secrets);
    if let Err(cause) = restore {
        text += &format!(" This cannot be undone: {cause}.");
    }
    let receipt = WriteReceipt { stale: false, restore: restore.ok().map(|restore| json!(restore)) };
    Ok(receipt.attach_to(structured_result(text, json!({"path": place.key()}))))
}

fn changed_since<'a>(root: &WorkspaceRoot, grant: &'a CallGrant) -> Option<&'a str> {
    let now = |path: &str| FileSnapshot::take(root, &root.resolve(path, false)?).map(|file| file.map(|file| file.hash));
    let mut files = grant.base.iter().filter(|(path, _)| !path.ends_with(EDIT_KEY_ENDING));
    files.find(|(path, hash)| now(path) != Ok(**hash)).map(|(path, _)| path.as_str())
}

fn stale(path: &str) -> CallToolResult {
    let text = format!("{path} has changed since the diff was made, so nothing was done");
    WriteReceipt { stale: true, restore: None }.attach_to(CallToolResult::error(vec![ContentBlock::text(text)]))
}

/// Returns how many folders it made.
fn execute(root: &WorkspaceRoot, plan: &ChangePlan) -> io::Result<usize> {
    let (top, place, target, mut made) = (root.folder("".as_ref())?, &plan.path, plan.target(), 0);
    let mut make_parent = || make_folder_below(&top, target.parent(), &mut made);
    let done = match &plan.effect {
        FileEffect::Remove => root.folder(place.parent()).and_then(|dir| dir.remove_file(place.name()).map(|()| dir)),
        FileEffect::Put { bytes, mode } => {
            make_parent().and_then(|dir| replace(root, &dir, plan, bytes, *mode).map(|()| dir))
        }
        FileEffect::MoveTo(to) => make_parent()
            .and_then(|dir| root.folder(place.parent())?.rename(place.name(), &dir, to.name()).map(|()| dir)),
    };
    let dir = done.inspect_err(|_| remove_empty_parents(&top, &target.path, made))?;
    // The change is made by now, and not every file system can sync a folder.
    _ = rustix::fs::fsync(&dir);
    remove_empty_parents(&top, &place.path, plan.prune);
    Ok(made)
}

fn replace(root: &WorkspaceRoot, dir: &Dir, plan: &ChangePlan, bytes: &[u8], mode: Option<u32>) -> io::Result<()> {
    let (place, before) = (&plan.path, plan.before.as_ref());
    let temporary = TempFileRecord::record(root, place.parent())
        .map_err(|error| io::Error::other(format!("cannot write in the state folder: {error}")))?;
    let mode = mode.or(before.map(FileSnapshot::mode));
    let mut options = OpenOptions::new();
    options.write(true).create_new(true).mode(if mode.is_some() { 0o600 } else { 0o666 });
    let mut file = dir.open_with(&temporary.name, &options)?.into_std();
    let mut finish = || {
        file.write_all(bytes)?;
        if let Some(FileSnapshot { metadata, .. }) = before {
            // Only root may give a file away; a member may still keep its group.
            _ = fchown(&file, Some(metadata.uid()), Some(metadata.gid()))
                .or_else(|_| fchown(&file, None, Some(metadata.gid())));
        }
        if let Some(mode) = mode {
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        file.sync_all()?;
        dir.rename(&temporary.name, dir, place.name())
    };
    finish().inspect_err(|_| _ = dir.remove_file(&temporary.name))
}
