//! Keeps workers' mirrors of private copies up to date, and merges the patches that come back from them.
//!
//! The result of a worker's write is held until its patch is in the engine's copy, so the journal never has one without
//! the other.

use std::{
    collections::{HashMap, VecDeque},
    io,
    path::PathBuf,
};

use super::{Copies, JobOutcome, cannot_go_on, propose::list_paths};
use crate::{
    drivers::CallEvent,
    engine::{Backends, Context, Input},
    executor::CallOutcome,
    fleet::wire::{ToWorker, WorkerId},
    protocol::*,
    workspace::copies::{MirrorPatch, SentObjects, SyncReply, SyncRequest},
};

/// A worker, and the owner of the copy that it mirrors.
pub type MirrorKey = (WorkerId, TaskId);

#[derive(Default)]
pub struct RemoteCopies {
    mirrors: HashMap<MirrorKey, Mirror>,
    /// By the copy's owner, in the order of arrival.
    incoming: HashMap<TaskId, VecDeque<FromMirror>>,
    /// The calls whose patches could not be merged, with the reason.
    unmerged: HashMap<CallId, String>,
}

#[derive(Default)]
struct Mirror {
    holds: Option<Hash>,
    syncing: Option<SyncRequest>,
    waiting: Vec<TaskId>,
}

pub enum FromMirror {
    Patch(WorkerId, CallId, MirrorPatch),
    Finished(CallId, Box<CallOutcome>),
}

impl Copies {
    /// Whether the call's worker, if it has one, has the files that the call needs. Its copy must be ready here.
    pub(super) fn is_mirrored(&mut self, cx: &mut Context, backends: &Backends, call: CallId) -> bool {
        let call = &cx.state.calls[&call];
        let Some(owner) = cx.state.copy_for(call).filter(|_| !call.applies_changes()) else { return true };
        let (Some(host), Some(state)) = (backends.host_for(cx, call), cx.state.tasks[&owner].copy) else { return true };
        let (worker, task) = (host.id, call.task);
        let mirror = self.remote.mirrors.entry((worker, owner)).or_default();
        if mirror.syncing.is_none() {
            if mirror.holds == Some(state.files) {
                return true;
            }
            let workspace = cx.state.own_workspace(owner).map(Into::into);
            let request = SyncRequest { owner, workspace, from: mirror.holds, to: state.files, objects: Vec::new() };
            mirror.syncing = Some(request.clone());
            send(cx, worker, ToWorker::SyncCopy(request));
        }
        mirror.waiting.push(task);
        false
    }

    pub(super) fn on_synced(&mut self, cx: &mut Context, key: MirrorKey, reply: Result<SyncReply, String>) {
        let Some(mirror) = self.remote.mirrors.get_mut(&key) else { return };
        match reply {
            Ok(SyncReply::Needs(hashes)) => {
                self.spawn(move |store| JobOutcome::ObjectsRead(key, store.objects_to_send(hashes)));
            }
            Ok(SyncReply::Holds(files)) => {
                (mirror.holds, mirror.syncing) = (Some(files), None);
                cx.outbox.woken.extend(mirror.waiting.drain(..));
            }
            Err(error) => {
                mirror.syncing = None;
                for task in std::mem::take(&mut mirror.waiting) {
                    cannot_go_on(cx, task, &format!("its private copy cannot be made on its worker: {error}"));
                }
            }
        }
    }

    pub(super) fn on_objects_read(&mut self, cx: &mut Context, key: MirrorKey, objects: io::Result<SentObjects>) {
        let Some(request) = self.remote.mirrors.get(&key).and_then(|mirror| mirror.syncing.clone()) else { return };
        match objects {
            Ok(objects) => send(cx, key.0, ToWorker::SyncCopy(SyncRequest { objects, ..request })),
            Err(error) => self.on_synced(cx, key, Err(error.to_string())),
        }
    }

    pub(super) fn on_mirror_message(&mut self, cx: &mut Context, owner: TaskId, message: FromMirror) {
        if let FromMirror::Patch(worker, _, patch) = &message {
            let Some(mirror) = self.remote.mirrors.get_mut(&(*worker, owner)) else { return };
            mirror.holds = Some(patch.state.files);
        }
        self.remote.incoming.entry(owner).or_default().push_back(message);
        self.receive_next(cx, owner);
    }

    /// Takes the messages that wait for a copy, until one of them makes it busy.
    pub(super) fn receive_next(&mut self, cx: &mut Context, owner: TaskId) {
        while !self.copies.get(&owner).is_some_and(|copy| copy.is_open && copy.is_busy) {
            match self.remote.incoming.get_mut(&owner).and_then(VecDeque::pop_front) {
                Some(FromMirror::Patch(_, call, patch)) => {
                    let Some(copy) = self.copies.get_mut(&owner).filter(|copy| copy.is_open) else { continue };
                    copy.is_busy = true;
                    self.spawn(move |store| JobOutcome::Received(owner, call, store.receive(owner, patch)));
                }
                Some(FromMirror::Finished(call, outcome)) => {
                    let outcome = self.remote.unmerged.remove(&call).map_or(*outcome, CallOutcome::Unknown);
                    cx.send(Input::Call(CallEvent::Finished { call, outcome }));
                }
                None => {
                    self.remote.incoming.remove(&owner);
                    return;
                }
            }
        }
    }

    pub(super) fn on_received(
        &mut self,
        cx: &mut Context,
        owner: TaskId,
        call: CallId,
        merged: io::Result<(Hash, Vec<PathBuf>)>,
    ) {
        let mut files = None;
        match merged {
            Ok((merged, conflicts)) => {
                files = Some(merged);
                if !conflicts.is_empty() && cx.load_task(owner).is_ok() {
                    let paths = list_paths(&conflicts);
                    cx.warn(owner, &format!("{call} and another call changed the same lines of {paths} at once."));
                }
            }
            Err(error) => {
                let reason = format!("its changes could not be merged into the private copy: {error}");
                self.remote.unmerged.insert(call, reason);
            }
        }
        self.on_snapshot(cx, owner, |known| Some(CopyState { files: files?, ..known? }));
    }

    pub(super) fn remove_mirrors(&mut self, cx: &mut Context, owners: &[TaskId]) {
        for ((worker, owner), mirror) in self.remote.mirrors.extract_if(|(_, owner), _| owners.contains(owner)) {
            send(cx, worker, ToWorker::RemoveCopy(owner));
            cx.outbox.woken.extend(mirror.waiting);
        }
    }
}

fn send(cx: &mut Context, worker: WorkerId, message: ToWorker) {
    cx.send(Input::SendToWorker(worker, Box::new(message)));
}
