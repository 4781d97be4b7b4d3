//! Reads the steps of a long run's tasks when a view or a command needs them.

use std::cell::Cell;

use super::requests::Callback;
use crate::console::prelude::*;

#[derive(Default)]
pub struct StepReader {
    /// One request is made at a time. Its answer draws a frame, which asks for whatever is still missing.
    is_reading: Cell<bool>,
    /// Why the last request failed. No other is made until the next key.
    error: Option<String>,
    waiting: Option<(StepScope, Callback)>,
}

impl StepReader {
    /// Drops a command that still waits for steps, so that it cannot open over whatever the key does.
    pub fn on_key(&mut self) {
        self.error = None;
        self.waiting = None;
    }
}

impl Context {
    /// Whether all the steps in `scope` are in the store. If not, it asks for more of them.
    pub fn has_steps(&self, scope: StepScope) -> bool {
        let Some((run, tasks)) = self.store.next_unread(scope) else { return true };
        if self.steps.error.is_none() && !self.steps.is_reading.replace(true) {
            let wanted = tasks.clone();
            self.query(
                async move |client| client.steps(run, wanted).await,
                move |cx, events| cx.on_steps(run, &tasks, events),
            );
        }
        false
    }

    /// Calls `then` once the steps in `scope` are in the store, which is at once unless the run is long.
    pub fn with_steps(&mut self, scope: StepScope, then: impl FnOnce(&mut Context) + 'static) {
        if self.has_steps(scope) {
            return then(self);
        }
        self.show_status(self.reading_message(scope));
        self.steps.waiting = Some((scope, Box::new(then)));
    }

    /// What to show in place of steps that are missing.
    pub fn reading_message(&self, scope: StepScope) -> String {
        match (&self.steps.error, scope) {
            (Some(error), _) => format!("The steps could not be read: {error}"),
            (None, StepScope::Task(task) | StepScope::Subtree(task)) => format!("Reading the steps of {task}…"),
            (None, StepScope::Run(run)) => {
                format!("Reading the steps of {run}… {}", percent(self.store.read_share(run)))
            }
        }
    }

    fn on_steps(&mut self, run: RunId, tasks: &[TaskId], events: Result<Vec<std::sync::Arc<Event>>, EngineError>) {
        self.steps.is_reading.set(false);
        match events {
            Ok(events) if tasks.iter().all(|task| self.store.is_unread(*task)) => {
                self.apply_events(&events);
                self.store.mark_steps_read(run, tasks);
            }
            // The run has been dropped meanwhile, or loaded whole because it reopened.
            Ok(_) => {}
            Err(error) => self.steps.error = Some(error.to_string()),
        }
        if let Some((scope, then)) = self.steps.waiting.take() {
            self.status.clear();
            self.with_steps(scope, then);
        }
    }
}
