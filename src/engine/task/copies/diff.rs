//! Answers the query for a task's changes.

use std::{io, sync::mpsc};

use super::{Copies, rewound};
use crate::{
    engine::{Context, Result, refuse},
    protocol::*,
    state::Call,
    workspace::copies::{FileWrite, Patch},
};

type PatchJob = Box<dyn FnOnce() -> Result<Answer> + Send>;

impl Copies {
    /// The work of making the patch, which is for another thread.
    pub fn patch_job(&mut self, cx: &mut Context, id: TaskId, step: Option<u32>) -> Result<PatchJob> {
        cx.load_task(id)?;
        let (task, store, secrets) = (&cx.state.tasks[&id], self.store.clone(), cx.secrets.clone());
        let chosen = match step.map(|number| task.step(number)) {
            Some(None) => return refuse(format!("{id} has {}", pluralize(task.steps.len(), "step"))),
            chosen => chosen.flatten(),
        };
        let answer = move |patch: io::Result<Patch>| match patch {
            Ok(patch) => Ok(Answer::Changes(patch.text)),
            Err(error) => refuse(format!("the files of {id} cannot be read: {error}")),
        };
        if task.is_isolated {
            // What the step of `apply_changes` merges into the copy is other people's work.
            let is_from_earlier_attempt = chosen.is_some_and(|step| step.copy.is_none()) && task.fork.is_some();
            if chosen.is_some_and(|step| step.is_answer()) || is_from_earlier_attempt {
                return Ok(Box::new(move || answer(Ok(Patch::default()))));
            }
            let before = chosen.and_then(|step| step.copy);
            let after = match step {
                Some(step) => task.copy_after(step),
                // A fork has no copy of its own until it runs.
                None => task.copy.or_else(|| rewound(&cx.state, task)),
            };
            let is_latest = step.is_none_or(|step| task.step(step + 1).is_none());
            let (sender, recorded) = mpsc::channel();
            if let Some(copy) = self.copies.get_mut(&id).filter(|copy| copy.is_busy && is_latest) {
                copy.diffs.push(sender);
            }
            return Ok(Box::new(move || {
                let Some(after) = recorded.recv().ok().or(after) else { return answer(Ok(Patch::default())) };
                let base = before.map_or(Ok(after.base), |before| store.start_of_step(before, after));
                answer(base.and_then(|base| store.patch(CopyState { base, ..after }, &secrets)))
            }));
        }
        let own: Vec<CallId> = chosen.map_or_else(|| task.calls().collect(), |step| step.calls.clone());
        let calls = cx.state.calls_under(own).into_iter().map(|call| &cx.state.calls[&call]);
        let in_same_place = |call: &&Call| call.has_effect() && cx.state.copy_for(call) == cx.state.copy_owner(id);
        let mut calls: Vec<&Call> = calls.filter(in_same_place).collect();
        calls.sort_by_key(|call| call.started_seq);
        let mut writes = Vec::new();
        for call in calls {
            let Some(restore) = call.output.as_ref().and_then(|output| output.restore.as_ref()) else { continue };
            writes.push(match call.applied_undo() {
                Some(undo) => FileWrite::Applied { undo },
                None => {
                    FileWrite::Tool { arguments: cx.journal.json(&call.arguments)?, restore: cx.journal.json(restore)? }
                }
            });
        }
        let workspace = cx.state.own_workspace(id).unwrap_or(&cx.cluster.workspace).to_owned();
        Ok(Box::new(move || answer(store.patch_of_writes(&workspace, &writes, &secrets))))
    }
}
