//! Private copies: makes each one before its task works, records it after each write, and removes it with its run.
//!
//! The work on files is done by [`CopyStore`] on other threads, which report back with a [`CopyEvent`].

mod apply;
pub mod completion;
pub mod diff;
mod jobs;
mod mirrors;
mod propose;

use std::{
    collections::{BTreeSet, HashMap},
    io,
    path::PathBuf,
    sync::{Arc, mpsc},
};

use tokio::task::AbortHandle;

pub use self::mirrors::FromMirror;
use self::mirrors::MirrorKey;
use super::end;
use crate::{
    engine::{Backends, Context, Input, InputSender, inbox},
    protocol::*,
    state::{State, Task},
    workspace::{
        Workspace,
        copies::{ApplyOutcome, CopyStart, CopyStore, PartialChanges, SentObjects, SyncReply},
    },
};

pub struct Copies {
    store: Arc<CopyStore>,
    /// By the task that owns each.
    copies: HashMap<TaskId, CopyStatus>,
    /// Calls of `apply_changes` whose changes are being merged and checked.
    proposing: HashMap<CallId, AbortHandle>,
    remote: mirrors::RemoteCopies,
    jobs: jobs::Jobs,
    inputs: InputSender,
}

#[derive(Default)]
struct CopyStatus {
    run: RunId,
    is_open: bool,
    /// It is being opened, recorded or removed.
    is_busy: bool,
    /// It has been written to since its recording began.
    is_stale: bool,
    /// Its first snapshot is being taken, and tasks may use it meanwhile until one of them has written.
    is_early: bool,
    waiting: Vec<TaskId>,
    /// Diffs that wait for it to be recorded.
    diffs: Vec<mpsc::Sender<CopyState>>,
}

pub enum CopyEvent {
    /// With `was_used`, a task may have written to it before a restart.
    OpenedEarly {
        owner: TaskId,
        was_used: bool,
    },
    Proposed(CallId, Box<Result<propose::Proposal, String>>),
    /// The start of the call, which is the event with this number, is on disk.
    StartCommitted(CallId, Seq),
    JobDone(JobOutcome),
    Synced(MirrorKey, Result<SyncReply, String>),
    /// With the copy's owner.
    FromMirror(TaskId, FromMirror),
}

pub enum JobOutcome {
    Opened(TaskId, io::Result<CopyState>),
    /// With the base that the copy had when the recording began.
    Recorded(TaskId, Hash, io::Result<CopyState>),
    Applied(CallId, io::Result<ApplyOutcome>, Option<Box<PartialChanges>>),
    Pruned(io::Result<()>),
    Removed(Vec<TaskId>),
    ObjectsRead(MirrorKey, io::Result<SentObjects>),
    Received(TaskId, CallId, io::Result<(Hash, Vec<PathBuf>)>),
}

impl Copies {
    pub fn new(store: Arc<CopyStore>, inputs: InputSender) -> Self {
        let (remote, jobs) = Default::default();
        Self { store, copies: HashMap::new(), proposing: HashMap::new(), remote, jobs, inputs }
    }

    /// Settles what the last engine left: changes that it was applying, and the copies of runs that have ended.
    pub fn recover(&mut self, cx: &mut Context, backends: &Backends) {
        if !self.store.is_used() {
            return;
        }
        for error in self.store.recover() {
            cx.warn_cluster(&error);
        }
        let mut ended = Vec::new();
        for owner in self.store.stored() {
            match cx.state.tasks.get(&owner).map(|task| &cx.state.runs[&task.run]) {
                Some(run) if run.live_tasks > 0 => {
                    self.copies.insert(owner, CopyStatus { run: run.id, ..Default::default() });
                    // A diff or a fork needs the snapshots that the last engine did not get to.
                    if cx.state.tasks[&owner].copy.is_none() {
                        self.record_on_disk(cx, backends, owner);
                    }
                }
                _ => ended.push(owner),
            }
        }
        self.remove(ended);
        self.finish_applied_calls(cx);
    }

    /// Whether the copies that the task and these calls of it need are ready. If not, it is woken when they may be.
    pub fn are_ready(&mut self, cx: &mut Context, backends: &Backends, id: TaskId, calls: &[CallId]) -> bool {
        let of_calls = calls.iter().filter_map(|call| cx.state.copy_for(&cx.state.calls[call]));
        let owners: Vec<TaskId> = cx.state.copy_owner(id).into_iter().chain(of_calls).collect();
        let needs_snapshot =
            cx.state.get_calls(calls).any(|call| call.applies_changes() || backends.host_for(cx, call).is_some());
        owners
            .into_iter()
            .all(|owner| (!needs_snapshot && self.is_usable_early(owner)) || self.is_ready(cx, backends, owner, id))
            && calls.iter().all(|call| self.is_mirrored(cx, backends, *call))
    }

    fn is_usable_early(&self, owner: TaskId) -> bool {
        self.copies.get(&owner).is_some_and(|copy| copy.is_early && !copy.is_stale)
    }

    fn is_ready(&mut self, cx: &mut Context, backends: &Backends, owner: TaskId, user: TaskId) -> bool {
        if self.wait_if_busy(owner, user) {
            return false;
        }
        if self.copies.get(&owner).is_some_and(|copy| copy.is_open) {
            return true;
        }
        let task = &cx.state.tasks[&owner];
        let (run, source) = (task.run, task.fork.as_ref().map(|fork| fork.from));
        if source.is_some_and(|source| self.wait_if_busy(source, user)) {
            return false;
        }
        let parent = task.parent.and_then(|parent| cx.state.copy_owner(parent));
        let start = match (task.copy, rewound(&cx.state, task), parent) {
            (Some(state), ..) => CopyStart::Resume(state),
            (None, Some(state), _) => CopyStart::Snapshot(state),
            (None, None, None) => CopyStart::Workspace,
            (None, None, Some(parent)) => {
                let is_ready = self.is_ready(cx, backends, parent, user);
                let Some(CopyState { files, .. }) = cx.state.tasks[&parent].copy.filter(|_| is_ready) else {
                    return false;
                };
                CopyStart::Snapshot(CopyState { base: files, files })
            }
        };
        self.copies.insert(owner, CopyStatus { run, waiting: vec![user], ..Default::default() });
        self.open(cx, backends, owner, start);
        false
    }

    fn open(&mut self, cx: &Context, backends: &Backends, owner: TaskId, start: CopyStart) {
        let workspace = real_workspace(cx, backends, owner).map(|workspace| workspace.path().to_owned());
        let may_be_early = matches!(start, CopyStart::Workspace) && cx.state.tasks[&owner].fork.is_none();
        let inputs = self.inputs.clone();
        let open = move |store: &CopyStore| {
            let workspace = CopyStore::requested_mechanism().and(workspace).map_err(io::Error::other)?;
            if may_be_early && store.open_early(owner, &workspace)? {
                let was_used = store.was_used_early(owner);
                _ = inputs.send(Input::Copies(CopyEvent::OpenedEarly { owner, was_used }));
            }
            store.open(owner, &workspace, start)
        };
        self.copies.entry(owner).or_default().is_busy = true;
        self.spawn(move |store| JobOutcome::Opened(owner, open(store)));
    }

    fn on_opened_early(&mut self, cx: &mut Context, owner: TaskId, was_used: bool) {
        let Some(copy) = self.copies.get_mut(&owner) else { return };
        (copy.is_open, copy.is_early, copy.is_stale) = (true, true, was_used);
        // They also stay in the list, because they must fail if the snapshot does.
        cx.outbox.woken.extend(copy.waiting.iter().copied());
    }

    fn on_open_failed(&mut self, cx: &mut Context, owner: TaskId, error: &io::Error) {
        let Some(CopyStatus { run, waiting, .. }) = self.copies.remove(&owner) else { return };
        if waiting.is_empty() {
            // It was only opened to be recorded, so it is kept for its task to try again.
            tracing::warn!(%error, "a private copy cannot be recorded");
            self.copies.insert(owner, CopyStatus { run, ..Default::default() });
            return self.remove_if_ended(cx, run);
        }
        for task in waiting.into_iter().collect::<BTreeSet<_>>() {
            cannot_go_on(cx, task, &format!("its private copy of the workspace cannot be made: {error}"));
        }
        self.remove(vec![owner]);
    }

    fn wait_if_busy(&mut self, owner: TaskId, user: TaskId) -> bool {
        let Some(copy) = self.copies.get_mut(&owner).filter(|copy| copy.is_busy) else { return false };
        copy.waiting.push(user);
        true
    }

    pub fn on_event(&mut self, cx: &mut Context, backends: &Backends, event: &Event) {
        match &event.kind {
            EventKind::CallEnded { call: id, .. } => {
                if let Some(proposing) = self.proposing.remove(id) {
                    proposing.abort();
                }
                let call = &cx.state.calls[id];
                if call.writes
                    && let Some(owner) = cx.state.copy_for(call)
                {
                    self.record(cx, owner);
                }
                if call.applies_changes() {
                    completion::on_apply_ended(cx, *id);
                }
            }
            // An external agent may have written without a call, and its sub-agent or reviewer must see that.
            EventKind::Delegated { call, .. } => {
                let task = &cx.state.tasks[&cx.state.calls[call].task];
                if task.driver.capabilities().has_own_model {
                    self.record(cx, task.id);
                }
            }
            // The operator needs to see what the call wrote, to decide what became of it.
            EventKind::InboxItemRaised { id, ask, .. } if ask.kind == ItemKind::UnknownOutcome => {
                if let Some(owner) = cx.state.calls.get(id).and_then(|call| cx.state.copy_for(call)) {
                    self.record_on_disk(cx, backends, owner);
                }
            }
            EventKind::TaskEnded { task, state, .. } if !self.copies.is_empty() => {
                // A command that was cut short may have written, and has no result.
                if *state != TaskState::Completed {
                    self.record(cx, *task);
                }
                self.remove_if_ended(cx, cx.state.tasks[task].run);
            }
            _ => {}
        }
    }

    /// Whoever works in the copy waits for this, so that each step knows the files that it began with.
    fn record(&mut self, cx: &Context, owner: TaskId) {
        let Some(copy) = self.copies.get_mut(&owner).filter(|copy| copy.is_open) else { return };
        copy.is_stale = copy.is_busy;
        if !copy.is_busy
            && let Some(known) = cx.state.tasks.get(&owner).and_then(|task| task.copy)
        {
            copy.is_busy = true;
            self.spawn(move |store| JobOutcome::Recorded(owner, known.base, store.record(owner, known)));
        }
    }

    /// Like [`Self::record`], but also for a copy that has not been opened since a restart.
    fn record_on_disk(&mut self, cx: &Context, backends: &Backends, owner: TaskId) {
        if self.copies.get(&owner).is_none_or(|copy| copy.is_open || copy.is_busy) {
            return self.record(cx, owner);
        }
        match cx.state.tasks[&owner].copy {
            Some(state) => self.open(cx, backends, owner, CopyStart::Resume(state)),
            None if self.store.was_used_early(owner) => self.open(cx, backends, owner, CopyStart::Workspace),
            None => {}
        }
    }

    fn remove_if_ended(&mut self, cx: &Context, run: RunId) {
        if cx.state.runs.get(&run).is_none_or(|run| run.live_tasks == 0) {
            let idle = self.copies.iter().filter(|(_, copy)| copy.run == run && !copy.is_busy);
            self.remove(idle.map(|(owner, _)| *owner).collect());
        }
    }

    fn remove(&mut self, owners: Vec<TaskId>) {
        if owners.is_empty() {
            return;
        }
        for owner in &owners {
            self.copies.insert(*owner, CopyStatus { is_busy: true, ..Default::default() });
        }
        self.spawn(move |store| {
            if let Err(error) = store.remove(&owners) {
                tracing::warn!(%error, "a private copy cannot be removed");
            }
            JobOutcome::Removed(owners)
        });
    }

    pub fn on_input(&mut self, cx: &mut Context, backends: &Backends, event: CopyEvent) {
        let outcome = match event {
            CopyEvent::OpenedEarly { owner, was_used } => return self.on_opened_early(cx, owner, was_used),
            CopyEvent::Proposed(call, proposal) => return self.on_proposal(cx, call, *proposal),
            CopyEvent::StartCommitted(call, started) => return self.apply(cx, backends, call, started),
            CopyEvent::Synced(key, reply) => return self.on_synced(cx, key, reply),
            CopyEvent::FromMirror(owner, message) => return self.on_mirror_message(cx, owner, message),
            CopyEvent::JobDone(outcome) => outcome,
        };
        self.jobs.running -= 1;
        match outcome {
            JobOutcome::Opened(owner, Ok(state)) => self.on_snapshot(cx, owner, |_| Some(state)),
            JobOutcome::Opened(owner, Err(error)) => self.on_open_failed(cx, owner, &error),
            JobOutcome::Recorded(owner, old_base, recorded) => {
                if let Err(error) = &recorded
                    && cx.load_task(owner).is_ok()
                {
                    cx.warn(owner, &format!("The files of its private copy could not be recorded: {error}"));
                }
                self.on_snapshot(cx, owner, |known| {
                    let (recorded, base) = (recorded.ok()?, known?.base);
                    // The review's merge may have given it a newer base meanwhile.
                    Some(if base == old_base { recorded } else { CopyState { base, ..recorded } })
                });
            }
            JobOutcome::Applied(call, outcome, part) => self.on_applied(cx, call, outcome, part),
            JobOutcome::Pruned(outcome) => self.on_pruned(cx, outcome),
            JobOutcome::ObjectsRead(key, objects) => self.on_objects_read(cx, key, objects),
            JobOutcome::Received(owner, call, merged) => self.on_received(cx, owner, call, merged),
            JobOutcome::Removed(owners) => {
                self.remove_mirrors(cx, &owners);
                let removed = owners.iter().filter_map(|owner| self.copies.remove(owner));
                cx.outbox.woken.extend(removed.flat_map(|copy| copy.waiting));
            }
        }
        self.prune_if_due(cx);
    }

    /// `updated` is given what the journal says of the copy, and returns what it should say.
    fn on_snapshot(
        &mut self,
        cx: &mut Context,
        owner: TaskId,
        updated: impl FnOnce(Option<CopyState>) -> Option<CopyState>,
    ) {
        if let Ok(known) = cx.load_task(owner).map(|task| task.copy)
            && let Some(state) = updated(known)
        {
            record_state(cx, owner, state);
        }
        let Some(copy) = self.copies.get_mut(&owner) else { return };
        (copy.is_open, copy.is_busy, copy.is_early) = (true, false, false);
        let (run, is_awaited) = (copy.run, !copy.waiting.is_empty());
        cx.outbox.woken.extend(copy.waiting.drain(..));
        if copy.is_stale {
            self.record(cx, owner);
        } else {
            let state = cx.state.tasks.get(&owner).and_then(|task| task.copy);
            for (diff, state) in copy.diffs.drain(..).filter_map(|diff| Some((diff, state?))) {
                _ = diff.send(state);
            }
        }
        self.receive_next(cx, owner);
        // An ended task that waits for its copy is about to run a write again.
        if !is_awaited || cx.state.runs.get(&run).is_none_or(|run| run.open_calls == 0) {
            self.remove_if_ended(cx, run);
        }
    }
}

fn record_state(cx: &mut Context, task: TaskId, state: CopyState) {
    if cx.state.tasks[&task].copy != Some(state) {
        cx.record(Some(cx.state.tasks[&task].run), EventKind::CopyRecorded { task, state });
    }
}

/// For a fork, the files as they were after the last step that it keeps. `None` if it starts afresh, as it also does
/// when those steps have applied their changes.
fn rewound(state: &State, task: &Task) -> Option<CopyState> {
    let fork = task.fork.as_ref()?;
    let source = &state.tasks[&fork.from];
    // An external agent writes within a step too, and a fork that drops no step keeps that work.
    if source.driver.capabilities().has_own_model
        && source.awaits_model()
        && fork.keep.len() as u32 == source.steps_taken()
    {
        return source.copy.or_else(|| rewound(state, source));
    }
    let last_calls = task.step(fork.keep.len() as u32)?.calls.iter().map(|call| &state.calls[call]);
    if last_calls.filter(|call| call.applies_changes()).any(|call| call.has_effect() && call.succeeded()) {
        return None;
    }
    source.copy_after(*fork.keep.last()?).or_else(|| rewound(state, source))
}

/// Gives up a task whose private copy cannot be made. It must not work in the real workspace instead.
fn cannot_go_on(cx: &mut Context, id: TaskId, error: &str) {
    match cx.state.tasks.get(&id) {
        Some(task) if task.is_live() => end::fail(cx, id, FailureCode::Setup, error),
        Some(_) => inbox::raise_not_run_again(cx, id, error),
        None => {}
    }
}

/// The real workspace of a task's run.
fn real_workspace(cx: &Context, backends: &Backends, task: TaskId) -> Result<Workspace, String> {
    let workspace = backends.executor.workspace.as_ref().ok_or("the workspace cannot be opened")?;
    workspace.with_root(cx.state.own_workspace(task))
}
