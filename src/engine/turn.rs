//! The engine's loop: take every input that is ready, advance the tasks that woke, commit.

use std::time::Duration;

use tokio::{sync::mpsc::UnboundedReceiver, time::Instant};

use super::{Engine, Input};
use crate::{
    client::{ClientRequest, Responder},
    drivers::PendingRequest,
    journal::JournalError,
    state::State,
};

/// How long writes in flight may take to finish when the engine stops, before they become unknown outcomes.
const STOP_GRACE: Duration = Duration::from_secs(3);

pub struct Inlets {
    pub clients: UnboundedReceiver<(ClientRequest, Responder)>,
    pub drivers: UnboundedReceiver<PendingRequest>,
    pub inputs: UnboundedReceiver<Input>,
    pub notices: UnboundedReceiver<crate::mcp::McpNotice>,
    pub stop: UnboundedReceiver<Duration>,
}

impl Engine {
    pub(super) async fn run(mut self, mut inlets: Inlets) -> Result<State, JournalError> {
        let mut alarm = std::pin::pin!(tokio::time::sleep(Duration::ZERO));
        let mut armed = false;
        let (mut stop_by, mut may_be_told) = (None, true);
        loop {
            self.finish_turn(!inlets.clients.is_empty());
            if stop_by.is_some_and(|deadline| Instant::now() >= deadline || !self.has_writes_in_flight()) {
                break;
            }
            // An alarm that rings too early costs less than setting it anew on every turn.
            let due = [
                self.commits.due(),
                self.slots.next_deadline(),
                self.commands.next_deadline(),
                self.reactions.next_start(),
                stop_by,
            ];
            if let Some(due) = due.into_iter().flatten().min().filter(|due| !armed || *due < alarm.deadline()) {
                alarm.as_mut().reset(due);
                armed = true;
            }
            tokio::select! {
                biased;
                () = self.journal.wait_for_commit() => self.on_commit(),
                grace = inlets.stop.recv(), if may_be_told => {
                    may_be_told = grace.is_some();
                    self.activity.drive_nothing();
                    stop_by = Some(Instant::now() + grace.unwrap_or(STOP_GRACE));
                }
                Some((request, responder)) = inlets.clients.recv(), if stop_by.is_none() => match request {
                    ClientRequest::Submit(submission) => self.on_command(submission, responder),
                    ClientRequest::Query(query) => self.on_query(query, responder),
                },
                () = &mut alarm, if armed => {
                    armed = false;
                    self.fail_overdue_tasks();
                    self.wake_delayed();
                }
                Some(notice) = inlets.notices.recv() => self.on_notice(notice),
                Some(input) = inlets.inputs.recv() => self.on_input(input),
                Some((request, responder)) = inlets.drivers.recv() => self.on_report(request, responder),
            }
            while let Ok(input) = inlets.inputs.try_recv() {
                self.on_input(input);
            }
            while let Ok((request, responder)) = inlets.drivers.try_recv() {
                self.on_report(request, responder);
            }
        }
        self.recover();
        self.seats.clear();
        let Self { journal, site, fleet, state, readers, .. } = self;
        // The last connection to close folds the write-ahead log into the journal, which only the writer's can do.
        readers.close();
        let closed = journal.close();
        tokio::join!(site.shutdown(), fleet.close());
        closed.map(|()| state)
    }

    fn on_input(&mut self, input: Input) {
        match input {
            Input::FileChanged(path) => self.on_file_change(&path),
            Input::Equipped { task, epoch, catalogues } => self.on_equipped(task, epoch, catalogues),
            Input::Retrying { call, error, wait } => self.on_call_retry(call, &error, wait),
            Input::Remote(news) => self.on_remote(news),
            Input::Fleet(news) => self.on_fleet(news),
            Input::Finished { call, outcome } => self.on_outcome(call, outcome),
        }
    }

    fn finish_turn(&mut self, clients_wait: bool) {
        self.advance_all();
        while self.retry_deferred_fork() || self.place_offers() {
            self.advance_all();
        }
        self.answer_those_at_rest();
        self.commit_if_due(clients_wait);
        self.answer_followers();
    }
}
