//! Answers queries. Reading the journal happens on another thread, so a client never slows the engine.

use std::sync::{Arc, Mutex, PoisonError};

use super::{Engine, Result, commit::Effect};
use crate::{client::Responder, journal::JournalReader, protocol::*};

/// So few events are read sooner than another thread could open the journal.
const SHORT_READ: Seq = 256;

#[derive(Default)]
pub struct Readers {
    /// Opened by the first query that needs it.
    shared: Arc<Mutex<Option<JournalReader>>>,
    followers: Vec<(Seq, Option<String>, Responder)>,
}

impl Readers {
    /// Waits for a read that is under way.
    pub fn close(self) {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}

impl Engine {
    pub(super) fn on_query(&mut self, query: Query, responder: Responder) {
        let answer = match query {
            Query::Overview | Query::Runs { .. } => return self.after_commit(Effect::Read(query, responder)),
            Query::Events { .. } | Query::Blob { .. } | Query::A2aTasks(_) => return self.read(query, responder),
            Query::WaitIdle { runs } => return self.activity.await_rest(runs, responder),
            Query::Follow { after, fault } => {
                self.readers.followers.retain(|(_, _, follower)| !follower.is_closed());
                return self.readers.followers.push((after, fault, responder));
            }
            Query::Skills => return self.answer_skills(responder),
            Query::ToolsOf(caller) => return self.answer_tools(&caller, responder),
            Query::CallStatus { task, known } => return self.await_call_status(task, known, responder),
            Query::Search { text, within, before } => {
                let search = move |reader: &JournalReader| reader.search(&text, within, before).map(Answer::SearchPage);
                return self.read_aside(responder, search);
            }
            Query::EventCount(run) => {
                return self.read_aside(responder, move |reader| Ok(Answer::EventCount(reader.event_count(run)?)));
            }
            Query::A2aMessage { task, seq } => self.a2a_message(task, seq).map(Answer::A2aMessage),
            Query::ProcessStats => Ok(Answer::ProcessStats(super::insight::footprint())),
            Query::ClusterFile { require_current } => {
                let checked = if require_current { self.require_current_definitions() } else { Ok(()) };
                checked.map(|()| Answer::ClusterFile(self.cluster.file.to_string_lossy().into()))
            }
            Query::Fleet => Ok(Answer::Fleet(self.fleet_view())),
            Query::Servers => Ok(Answer::Servers(self.servers())),
            Query::Flow(task) => self.flow_outline(task).map(Answer::Flow),
            Query::Profile(agent) => self.profile(&agent).map(Answer::Profile),
            Query::RunOf(task) => self.run_of(task).map(Answer::RunOf),
            Query::RunFor(work) => match *work {
                WorkKey::Message(origin) => self.run_of_message(&origin).map(Answer::RunFor),
                WorkKey::Line(line) => self.run_of_line(&line).map(Answer::RunFor),
            },
            Query::ForkPlan(spec) => self.fork_plan(&spec).map(Answer::ForkPlan),
            Query::UndoPlan(task) => self.undo_plan(task).map(Answer::UndoPlan),
            Query::Candidates(task) => self.candidates(task).map(Answer::Candidates),
        };
        let _ = responder.send(answer);
    }

    pub(super) fn answer_followers(&mut self) {
        let (committed, fault) = (self.journal.committed(), self.journal.error().map(ToString::to_string));
        let due = self.readers.followers.extract_if(.., |(after, known, _)| *after < committed || *known != fault);
        for (after, _, responder) in due.collect::<Vec<_>>() {
            let fault = fault.clone();
            match self.journal.recent(after).or_else(|| (after >= committed).then(Vec::new)) {
                Some(events) => _ = responder.send(Ok(Answer::EventBatch(EventBatch { events, journal_error: fault }))),
                None => self.read_aside(responder, move |reader| {
                    Ok(Answer::EventBatch(EventBatch {
                        events: reader.events(EventScope::All, after, committed)?,
                        journal_error: fault,
                    }))
                }),
            }
        }
    }

    pub(super) fn read(&self, query: Query, responder: Responder) {
        let cluster = (query == Query::Overview).then(|| self.cluster.info());
        let is_short = match query {
            Query::Overview => true,
            Query::Events { after, until, .. } => {
                until.min(self.journal.committed()).saturating_sub(after) <= SHORT_READ
            }
            _ => false,
        };
        let look = move |reader: &JournalReader| {
            Ok(match query {
                Query::A2aTasks(filter) => Answer::A2aTasks(reader.a2a_tasks(&filter)?),
                Query::Runs { before, limit } => Answer::Runs(reader.runs(before, limit)?),
                Query::Events { scope, after, until } => Answer::Events(reader.events(scope, after, until)?),
                Query::Blob { hash, offset, limit } => Answer::Blob(Binary(reader.blob(hash, offset, limit)?)),
                _ => Answer::Overview(reader.overview(cluster.unwrap_or_default())?),
            })
        };
        match is_short {
            true => _ = responder.send(self.journal.read(look).map_err(EngineError::from)),
            false => self.read_aside(responder, move |reader| Ok(look(reader)?)),
        }
    }

    fn read_aside(&self, responder: Responder, look: impl FnOnce(&JournalReader) -> Result<Answer> + Send + 'static) {
        let (shared, path) = (self.readers.shared.clone(), self.folder.journal());
        tokio::task::spawn_blocking(move || {
            let mut shared = shared.lock().unwrap_or_else(PoisonError::into_inner);
            let reader = shared.take().map_or_else(|| JournalReader::open(&path), Ok);
            let _ = responder.send(reader.map_err(EngineError::from).and_then(|reader| look(shared.insert(reader))));
        });
    }
}
