//! A run that is wanted on view and is not all there yet: one that comes in pages, or waits to be asked for.

use std::sync::Arc;

use super::prelude::*;

/// How far the past of a run has come.
pub struct RunLoad {
    pub run: RunId,
    total_events: u64,
    loaded_events: u64,
    /// Its inbox as of the last page. They were settled long ago, so they are kept off the screen.
    items: Vec<(CallId, InboxItem)>,
}

impl Context {
    pub fn apply_page(&mut self, run: RunId, events: u64, page: &[Arc<Event>]) {
        let RunLoad { loaded_events: read, items, .. } =
            self.loading.take().unwrap_or(RunLoad { run, total_events: events, loaded_events: 0, items: vec![] });
        self.state.inbox.extend(items);
        page.iter().for_each(|event| self.apply_event(event));
        let items = self.state.inbox.extract_if(.., |_, item| item.run == run).collect();
        self.loading = Some(RunLoad { run, total_events: events, loaded_events: read + page.len() as u64, items });
    }

    pub fn finish_loading(&mut self, outcome: Result<(), EngineError>) {
        let reading = self.loading.take();
        match outcome {
            Ok(()) => self.state.inbox.extend(reading.into_iter().flat_map(|reading| reading.items)),
            Err(refusal) => {
                reading.into_iter().for_each(|reading| self.drop_run(reading.run));
                self.show_error(refusal.to_string());
            }
        }
    }

    /// The newest run, if it is on view and was too long to be read unasked.
    pub fn unread_run(&self) -> Option<&(RunSummary, u64)> {
        self.unread.as_ref().filter(|(head, _)| self.run == Some(head.id) && !self.state.runs.contains_key(&head.id))
    }

    pub fn load_unread_run(&mut self) {
        if let Some((head, _)) = self.unread_run() {
            self.show_run(head.id, None);
        }
    }

    /// Why there is no run to show; `None` if nothing has run.
    pub fn loading_message(&self) -> Option<String> {
        if let Some((RunSummary { id, agent, title, state, .. }, events)) = self.unread_run() {
            let (events, key) = (amount(*events), key_for(Action::Open));
            return Some(format!("{agent} {id} {state}\n{title}\n\nIt has {events} events. Press {key} to read it."));
        }
        match &self.loading {
            Some(RunLoad { run, total_events: events, loaded_events: read, .. }) => {
                Some(format!("Reading {run}… {}", percent(*read as f64 / *events.max(read) as f64)))
            }
            None => (self.seq.is_none() || self.run.is_some()).then(|| "Loading…".into()),
        }
    }

    pub fn no_run_message(&self) -> String {
        self.loading_message().unwrap_or_else(nothing_has_run)
    }
}
