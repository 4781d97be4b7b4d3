//! Starts a task for each agent that has subscribed to an artifact, a topic or a file.
//!
//! The task is made at once and starts after a delay, so a burst becomes one task and a crash loses no reaction.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

use super::Engine;
use crate::{
    config::{Agent, Subscription},
    protocol::*,
    state::Task,
};

/// However long a burst lasts, a reaction starts within this many of its delays.
const LONGEST_DEBOUNCE: u32 = 10;
/// A file that changes this soon after a reaction was at work may be that reaction's doing.
const AFTERMATH: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Reactions {
    /// By run (none for files) and agent, the newest reaction.
    newest: HashMap<(Option<RunId>, Text), TaskId>,
    starts: BTreeSet<(Instant, TaskId)>,
    /// The depth of the last reaction to end, and when it did.
    last_ended: Option<(u32, Instant)>,
    pub watcher: Option<super::watch::Watcher>,
}

impl Reactions {
    pub fn next_start(&self) -> Option<Instant> {
        self.starts.first().map(|(at, _)| *at)
    }

    pub fn ended(&mut self, task: &Task) {
        self.newest.retain(|_, newest| *newest != task.id);
        self.last_ended = Some((task.trigger_depth, Instant::now()));
    }
}

impl Engine {
    pub(super) fn on_artifact(&mut self, id: ArtifactId) {
        let Artifact { name, task, call, .. } = self.state.artifacts[&id].clone();
        let news = format!("{} published the artifact {id} ({name}).", self.state.tasks[&task].agent);
        self.announce(Some(call), &news, |on| matches!(on, Subscription::Artifact(names) if names.matches(&name)));
    }

    /// Returns how many agents react.
    pub(super) fn on_topic(&mut self, call: CallId, topic: &str, text: &str) -> usize {
        let news = format!("{} announced on {topic}: {text}", self.state.tasks[&self.state.calls[&call].task].agent);
        self.announce(Some(call), &news, |on| matches!(on, Subscription::Topic(topics) if topics.matches(topic)))
    }

    pub(super) fn on_file_change(&mut self, path: &str) {
        self.announce(
            None,
            &format!("The file {path} changed."),
            |on| matches!(on, Subscription::File(paths) if paths.matches(path)),
        );
    }

    fn announce(&mut self, by: Option<CallId>, news: &str, wants: impl Fn(&Subscription) -> bool) -> usize {
        let subscribers: Vec<Arc<Agent>> =
            self.cluster.agents.values().filter(|agent| agent.on.iter().any(&wants)).cloned().collect();
        subscribers.iter().filter(|agent| self.react(agent, by, news)).count()
    }

    fn react(&mut self, agent: &Agent, call: Option<CallId>, news: &str) -> bool {
        let by = call.map(|call| self.state.calls[&call].task);
        let run = by.map(|task| self.state.tasks[&task].run);
        let after = |start: Time, delays: u32| Time(start.0 + (agent.debounce_seconds.0 * delays).as_micros() as i64);
        let waiting = self.reactions.newest.get(&(run, agent.name.clone())).and_then(|id| self.state.tasks.get(id));
        if let Some(task) = waiting.filter(|task| task.steps.is_empty() && !self.seats.contains_key(&task.id)) {
            let (id, not_before) = (task.id, after(Time::now(), 1).min(after(task.created, LONGEST_DEBOUNCE)));
            if !std::iter::once(&task.description)
                .chain(task.pending_messages.iter().map(|heard| &heard.text))
                .any(|text| text.preview() == news)
            {
                self.tell(id, by.map_or(Participant::Engine, Participant::Task), news);
            }
            self.emit(id, EventKind::Delayed { task: id, not_before, by: call });
            return true;
        }
        let (cascade, limits) = (self.cascade_behind(by) + 1, self.cluster.limits);
        let bound = match run {
            _ if cascade > limits.max_cascade => {
                Some(format!("{} reactions in a row led to it (limits.max_cascade)", cascade - 1))
            }
            Some(run) if self.state.runs[&run].tasks.len() >= limits.max_tasks => {
                Some("the run has all its tasks (limits.max_tasks)".into())
            }
            _ => None,
        };
        if let Some(bound) = bound {
            let text = self
                .secrets
                .redact(&format!("{} does not react, because {bound}: {}", agent.name, summary_line(news, 200)))
                .into();
            self.record(run, EventKind::Warning { task: by, text });
            return false;
        }
        let (id, description) = (self.state.last_ids.task.advance(), self.take_in(news));
        self.create(
            run.unwrap_or(id),
            NewTask {
                trigger_depth: cascade,
                ..NewTask::new(id, None, agent.name.clone(), agent.driver(), description)
            },
        );
        self.emit(id, EventKind::Delayed { task: id, not_before: after(Time::now(), 1), by: call });
        self.reactions.newest.insert((run, agent.name.clone()), id);
        true
    }

    /// How many reactions in a row led to a trigger. Nothing says who changed a file, so any reaction at work may have.
    fn cascade_behind(&self, by: Option<TaskId>) -> u32 {
        let Some(task) = by else {
            let at_work = self
                .state
                .tasks
                .values()
                .filter(|task| task.is_live() && !task.steps.is_empty() && task.open.in_inbox.is_empty());
            let lately =
                self.reactions.last_ended.filter(|(_, at)| at.elapsed() < AFTERMATH).map(|(cascade, _)| cascade);
            return at_work.map(|task| task.trigger_depth).chain(lately).max().unwrap_or(0);
        };
        self.state.ancestors(task).last().map_or(0, |top| top.trigger_depth)
    }

    /// True if the task's start is still to come; it is woken then.
    pub(super) fn is_delayed(&mut self, id: TaskId) -> bool {
        let wait =
            self.state.tasks[&id].not_before.map(|start| start.since(Time::now())).filter(|wait| !wait.is_zero());
        wait.inspect(|wait| _ = self.reactions.starts.insert((Instant::now() + *wait, id))).is_some()
    }

    pub(super) fn wake_delayed(&mut self) {
        let later = self.reactions.starts.split_off(&(Instant::now(), TaskId(u32::MAX)));
        self.awake.extend(std::mem::replace(&mut self.reactions.starts, later).into_iter().map(|(_, task)| task));
    }
}
