//! Where the Changes view gets its patch, and when it fetches it again.

use std::sync::Arc;

use crate::console::{context::requests::PayloadContent, prelude::*};

pub enum PatchSource {
    /// What a task has changed so far, or in one step.
    Task { step: Option<u32>, fetched_at: Option<Activity>, request: Option<Loading<String>> },
    /// What a call of `apply_changes` proposed.
    Proposal { changes: Arc<ProposedChanges>, is_fetched: bool },
}

/// It differs after anything that may have changed a task's files.
#[derive(PartialEq)]
pub struct Activity {
    copy: Option<CopyState>,
    ended_calls: usize,
}

impl Activity {
    fn of(task: TaskId, state: &State) -> Option<Self> {
        let run = state.runs.get(&state.tasks.get(&task)?.run)?;
        let copy = state.copy_owner(task).and_then(|owner| state.tasks[&owner].copy);
        // A private copy's state says it all.
        let ended_calls = if copy.is_some() { 0 } else { run.calls.len().saturating_sub(run.open_calls) };
        Some(Self { copy, ended_calls })
    }
}

impl PatchSource {
    /// The patch, once each time that it has arrived.
    pub fn poll(&mut self, task: TaskId, cx: &Context) -> Option<Result<Text, String>> {
        match self {
            Self::Proposal { is_fetched: true, .. } => None,
            Self::Proposal { changes, is_fetched } => {
                let content = cx.content(&changes.patch, u64::MAX)?;
                *is_fetched = true;
                Some(match content {
                    Ok(PayloadContent::Text(text)) => Ok(text),
                    Ok(PayloadContent::Binary) => Err("it is not UTF-8 text".into()),
                    Err(error) => Err(error.to_string()),
                })
            }
            Self::Task { step, fetched_at, request } => {
                let mut arrived = None;
                if let Some(pending) = request {
                    arrived = Some(pending.get()?.as_deref().map(Text::from).map_err(ToString::to_string));
                    *request = None;
                }
                let activity = Activity::of(task, &cx.store);
                if activity != *fetched_at {
                    let step = *step;
                    *request = Some(cx.load(async move |client| client.changes(task, step).await));
                    *fetched_at = activity;
                }
                arrived
            }
        }
    }
}
