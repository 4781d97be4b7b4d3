//! Answers queries. Long reads of the journal happen on another thread, so a client never slows the engine.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::{Arc, Mutex},
};

use super::Engine;
use crate::{
    client::Responder,
    engine::{
        Context, Effect, Result,
        history::{candidates, fork_plan, undo},
        ingress::{a2a, batch, gateway},
        step::nodes,
    },
    journal::{EventStore, Journal, JournalReader},
    protocol::*,
    skills::{SkillDirs, SkillLibrary},
    state::State,
};

/// So few events are read sooner than another thread could open the journal.
const SHORT_READ: Seq = 256;
const MAX_LISTED_FILES: usize = 20_000;

pub struct Queries {
    pub journal_path: PathBuf,
    /// It is opened by the first query that needs it.
    reader: Arc<Mutex<Option<JournalReader>>>,
    followers: Vec<Follower>,
}

/// A client that waits for events after `after`, or for the journal's error to change.
struct Follower {
    after: Seq,
    known_error: Option<String>,
    responder: Responder,
}

impl Engine {
    pub(super) fn on_query(&mut self, query: Query, responder: Responder) {
        let cx: &mut Context = &mut self.cx;
        let answer = match query {
            Query::Overview | Query::Runs { .. } => return cx.after_commit(Effect::Query(query, responder)),
            Query::Events { .. }
            | Query::EventsByNumber { .. }
            | Query::Outline { .. }
            | Query::StepEvents { .. }
            | Query::Blob { .. }
            | Query::A2aTasks { .. }
            | Query::Search { .. }
            | Query::Usage { .. }
            | Query::EventCount { .. } => {
                return self.queries.read(&self.cx, query, responder);
            }
            Query::WaitIdle { runs } => return self.scheduler.runs.await_idle(runs, responder),
            Query::Follow { after, known_error } => {
                self.queries.followers.retain(|follower| !follower.responder.is_closed());
                return self.queries.followers.push(Follower { after, known_error, responder });
            }
            Query::WorkspaceFiles => {
                let root = cx.cluster.workspace.clone();
                return answer_off_thread(responder, move || Ok(Answer::WorkspaceFiles(list_files(&root))));
            }
            Query::Skills => {
                let cluster = cx.cluster.clone();
                let scan = move || Ok(Answer::Skills(SkillLibrary::scan(cluster, SkillDirs::for_user()).infos()));
                return answer_off_thread(responder, scan);
            }
            Query::ToolsOf { caller } => return gateway::answer_tools(cx, &self.backends, &caller, responder),
            Query::CallStatus { task, known } => {
                return self.gateway.await_status(cx, &mut self.backends, task, known, responder);
            }
            Query::ClusterFile { require_current } => {
                let checked = if require_current { self.require_current_definitions() } else { Ok(()) };
                checked.map(|()| Answer::ClusterFile(self.cx.cluster.file.to_string_lossy().into()))
            }
            Query::A2aMessage { task, seq } => a2a::message_json(cx, task, seq).map(Answer::A2aMessage),
            Query::ProcessStats => Ok(Answer::ProcessStats(crate::system::process_stats())),
            Query::Fleet => Ok(Answer::Fleet(self.backends.remote.view(cx, &self.scheduler))),
            Query::Servers => Ok(Answer::Servers(self.servers())),
            Query::Flow { task } => nodes::flow_outline(cx, task).map(Answer::Flow),
            Query::Profile { agent } => {
                self.runtimes.refresh_skills_now(&mut self.backends);
                a2a::profile(cx, &self.backends.executor, &agent).map(Answer::Profile)
            }
            Query::InboxItems { ids } => {
                let state = &cx.state;
                let items = ids.iter().filter_map(|id| state.inbox.get(id));
                let statuses = items.map(|item| {
                    (item.id, ItemStatus { raised: item.raised, runs: state.blocked_runs(item).collect() })
                });
                Ok(Answer::InboxItems(statuses.collect()))
            }
            Query::OpenRuns => Ok(Answer::OpenRuns(open_runs(&cx.state))),
            Query::RunOf { task } => cx.run_of(task).map(Answer::RunOf),
            Query::RunFor { work } => match work {
                WorkKey::Message(origin) => a2a::run_of_message(&mut self.cx, &origin).map(Answer::RunFor),
                WorkKey::Line(line) => batch::run_of_line(&self.cx, &line).map(Answer::RunFor),
            },
            Query::ForkPlan { spec } => fork_plan::describe(cx, &spec).map(Answer::ForkPlan),
            Query::Changes { task, step } => match self.copies.patch_job(cx, task, step) {
                Ok(job) => return answer_off_thread(responder, job),
                Err(error) => Err(error),
            },
            Query::UndoPlan { task } => undo::plan(cx, task).map(Answer::UndoPlan),
            Query::Candidates { task } => {
                candidates::for_task(cx, &self.backends, &self.scheduler.slots, task).map(Answer::Candidates)
            }
        };
        let _ = responder.send(answer);
    }
}

impl Queries {
    pub fn new(journal_path: PathBuf) -> Self {
        Self { journal_path, reader: Arc::default(), followers: Vec::new() }
    }

    /// Waits for a read that is under way.
    pub fn close(self) {
        locked(&self.reader).take();
    }

    pub fn answer_followers(&mut self, journal: &Journal) {
        let (committed, journal_error) = (journal.committed(), journal.error().map(ToString::to_string));
        let is_due = |follower: &mut Follower| follower.after < committed || follower.known_error != journal_error;
        for Follower { after, responder, .. } in self.followers.extract_if(.., is_due).collect::<Vec<_>>() {
            let journal_error = journal_error.clone();
            let answer = |events| Ok(Answer::Follow(EventBatch { events, journal_error }));
            match journal.recent(after) {
                Some(events) => _ = responder.send(answer(events)),
                None if after >= committed => _ = responder.send(answer(Vec::new())),
                None => self.read_blocking(responder, move |reader| {
                    answer(reader.events(EventScope::All, after, committed)?)
                }),
            }
        }
    }

    /// Answers a query that needs only the journal.
    pub fn read(&self, cx: &Context<Journal>, query: Query, responder: Responder) {
        let cluster = (query == Query::Overview).then(|| cx.cluster.info());
        let is_short = match query {
            Query::Overview => true,
            Query::Events { after, until, .. } => until.min(cx.journal.committed()).saturating_sub(after) <= SHORT_READ,
            _ => false,
        };
        let read = move |reader: &JournalReader| match cluster {
            Some(cluster) => Ok(Answer::Overview(reader.overview(cluster)?)),
            None => reader.answer(query),
        };
        if is_short {
            let _ = responder.send(cx.journal.read(|reader| Ok(read(reader))).map_err(EngineError::from).flatten());
        } else {
            self.read_blocking(responder, read);
        }
    }

    fn read_blocking(
        &self,
        responder: Responder,
        read: impl FnOnce(&JournalReader) -> Result<Answer> + Send + 'static,
    ) {
        let (shared, path) = (self.reader.clone(), self.journal_path.clone());
        answer_off_thread(responder, move || {
            let mut shared = locked(&shared);
            let reader = shared.take().map_or_else(|| JournalReader::open(&path), Ok)?;
            read(shared.insert(reader))
        });
    }
}

fn open_runs(state: &State) -> BTreeMap<RunId, OpenRun> {
    let with_items: BTreeSet<RunId> = state.inbox.values().flat_map(|item| state.blocked_runs(item)).collect();
    let with_rules: BTreeSet<RunId> = state.rules.values().filter_map(|rule| rule.run).collect();
    let mut runs = BTreeMap::new();
    for run in state.runs.values().filter(|run| run.is_open()) {
        let open = OpenRun {
            summary: state.run_summary(run),
            has_items: with_items.contains(&run.id),
            has_rules: with_rules.contains(&run.id),
            has_caller: run.caller.is_some(),
        };
        runs.insert(run.id, open);
    }
    runs
}

fn answer_off_thread(responder: Responder, work: impl FnOnce() -> Result<Answer> + Send + 'static) {
    tokio::task::spawn_blocking(move || _ = responder.send(work()));
}

/// Hidden files, and those that Git ignores, are left out.
fn list_files(root: &std::path::Path) -> WorkspaceFiles {
    let entries = ignore::WalkBuilder::new(root).require_git(false).build().flatten();
    let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    let paths = files.filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_str()?.to_owned()));
    WorkspaceFiles { root: root.to_string_lossy().into(), paths: paths.take(MAX_LISTED_FILES).collect() }
}
