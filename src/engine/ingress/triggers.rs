//! Starts a task for each agent that has subscribed to an artifact, a topic or a file.
//!
//! The task is made at once and starts after a delay, so a burst becomes one task and a crash loses none.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
    time::Duration,
};

use tokio::time::Instant;

use super::file_watch;
use crate::{
    config::{Agent, Subscription},
    engine::{
        Context,
        builtins::Announcement,
        call::results::finish_call,
        task::{Runtimes, create},
    },
    executor::ToolOutput,
    protocol::*,
    state::Task,
};

/// However long a burst lasts, its task starts within this many of its delays.
const MAX_DEBOUNCE_DELAYS: u32 = 10;
/// A file that changes this soon after a triggered task was at work may be that task's doing.
const ATTRIBUTION_WINDOW: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Triggers {
    /// By run (none for files) and agent, the newest triggered task and what it has been told.
    newest: HashMap<(Option<RunId>, Text), (TaskId, HashSet<String>)>,
    /// The trigger depth of the last triggered task to end, and when it did.
    last_ended: Option<(u32, Instant)>,
    watcher: Option<notify::RecommendedWatcher>,
}

impl Triggers {
    /// Each change may start a run, so only an engine that drives every run watches.
    pub fn watch_files(&mut self, cx: &mut Context, state_folder: &Path) {
        self.watcher = None;
        match file_watch::start(cx, state_folder.into()) {
            Ok(watcher) => self.watcher = watcher,
            Err(error) => cx.warn_cluster(&format!("Files cannot be watched, so no agent reacts to them: {error}")),
        }
    }

    pub fn on_event(&mut self, cx: &mut Context, runtimes: &Runtimes, event: &Event) {
        match &event.kind {
            EventKind::ArtifactPublished(artifact) if !artifact.auxiliary => {
                let Artifact { id, name, task, call, .. } = &**artifact;
                let text = format!("{} published the artifact {id} ({name}).", cx.state.tasks[task].agent);
                let is_for = |on: &Subscription| matches!(on, Subscription::Artifact(names) if names.matches(name));
                self.publish(cx, runtimes, Some(*call), &text, is_for);
            }
            EventKind::TaskEnded { task, .. } if cx.state.tasks[task].trigger_depth > 0 => {
                self.newest.retain(|_, (newest, _)| newest != task);
                self.last_ended = Some((cx.state.tasks[task].trigger_depth, Instant::now()));
            }
            _ => {}
        }
    }

    /// Ends the `announce` call, with how many agents will react.
    pub fn on_topic(&mut self, cx: &mut Context, runtimes: &Runtimes, call: CallId, announcement: Announcement) {
        let Announcement { topic, text } = announcement;
        let text = format!("{} announced on {topic}: {text}", cx.state.tasks[&cx.state.calls[&call].task].agent);
        let is_for = |on: &Subscription| matches!(on, Subscription::Topic(topics) if topics.matches(&topic));
        let count = self.publish(cx, runtimes, Some(call), &text, is_for);
        if cx.state.calls[&call].output.is_none() {
            finish_call(cx, call, ToolOutput::ok(format!("Announced on {topic}; {count} agent(s) will react.")));
        }
    }

    pub fn on_file_change(&mut self, cx: &mut Context, runtimes: &Runtimes, path: &str) {
        let text = format!("The file {path} changed.");
        self.publish(cx, runtimes, None, &text, |on| matches!(on, Subscription::File(paths) if paths.matches(path)));
    }

    /// Returns how many agents will react.
    fn publish(
        &mut self,
        cx: &mut Context,
        runtimes: &Runtimes,
        by: Option<CallId>,
        text: &str,
        is_for: impl Fn(&Subscription) -> bool,
    ) -> usize {
        let cluster = cx.cluster.clone();
        let subscribers = cluster.agents.values().filter(|agent| agent.on.iter().any(&is_for));
        subscribers.map(|agent| usize::from(self.trigger(cx, runtimes, agent, by, text))).sum()
    }

    /// False if a limit keeps the agent from reacting.
    fn trigger(
        &mut self,
        cx: &mut Context,
        runtimes: &Runtimes,
        agent: &Agent,
        call: Option<CallId>,
        text: &str,
    ) -> bool {
        let by = call.map(|call| cx.state.calls[&call].task);
        let run = by.map(|task| cx.state.tasks[&task].run);
        let delayed = |start: Time, delays: u32| Time(start.0 + (agent.debounce_seconds.0 * delays).as_micros() as i64);
        if let Some((id, told)) = self.newest.get_mut(&(run, agent.name.clone()))
            && let Some(task) =
                cx.state.tasks.get(id).filter(|task| task.steps.is_empty() && runtimes.get(task.id).is_none())
        {
            let not_before = delayed(Time::now(), 1).min(delayed(task.created, MAX_DEBOUNCE_DELAYS));
            if told.insert(text.into()) {
                cx.steer(*id, by.map_or(Participant::Engine, Participant::Task), text);
            }
            cx.emit(*id, EventKind::Delayed { task: *id, not_before, by: call });
            return true;
        }
        let depth = self.depth_behind(cx, by);
        let limit = if depth >= cx.cluster.limits.max_cascade {
            Some(format!("{depth} reactions in a row led to it (limits.max_cascade)"))
        } else if run.is_some_and(|run| cx.state.runs[&run].tasks.len() >= cx.cluster.limits.max_tasks) {
            Some("the run has all its tasks (limits.max_tasks)".into())
        } else {
            None
        };
        if let Some(limit) = limit {
            let text = format!("{} does not react, because {limit}: {}", agent.name, summary_line(text, 200));
            cx.record(run, EventKind::Warning { task: by, text: cx.secrets.redact(&text).into() });
            return false;
        }
        let trigger = run.is_none().then(|| format!("file:{}", agent.name).into());
        let new = NewTask { trigger, trigger_depth: depth + 1, ..create::new_task(cx, agent, text, None) };
        let id = match run {
            Some(run) => create::create_task(cx, run, new),
            None => create::create_run(cx, new, None),
        };
        cx.emit(id, EventKind::Delayed { task: id, not_before: delayed(Time::now(), 1), by: call });
        self.newest.insert((run, agent.name.clone()), (id, HashSet::from([text.into()])));
        true
    }

    /// How many triggered tasks in a row led to a trigger.
    fn depth_behind(&self, cx: &Context, by: Option<TaskId>) -> u32 {
        if let Some(task) = by {
            return cx.state.ancestors(task).last().map_or(0, |top| top.trigger_depth);
        }
        // Nothing says who changed a file, so any task at work may have.
        let is_at_work = |task: &&Task| task.is_live() && !task.steps.is_empty() && task.open.in_inbox.is_empty();
        let at_work = cx.state.tasks.values().filter(is_at_work);
        let recent = self.last_ended.filter(|(_, at)| at.elapsed() < ATTRIBUTION_WINDOW).map(|(depth, _)| depth);
        at_work.map(|task| task.trigger_depth).chain(recent).max().unwrap_or(0)
    }
}
