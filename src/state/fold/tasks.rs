//! The fold of a task's life: creation, steps, pauses and its end.

use std::{collections::HashSet, sync::Arc};

use crate::{protocol::*, state::*};

impl State {
    pub(super) fn create_task(&mut self, event: &Event, new: &NewTask) -> Option<()> {
        let (id, run) = (new.task, event.run?);
        if id == run {
            let (trace, began) = (event.trace?, event.at);
            let (caller_sampled, trigger) = (new.caller_sampled, new.trigger.clone());
            self.runs.insert(id, Run { id, root: id, trace, began, caller_sampled, trigger, ..Run::default() });
        }
        let mut task = Task {
            id,
            run,
            parent: new.parent,
            agent: new.agent.clone(),
            driver: new.driver,
            description: new.description.clone(),
            fork: new.fork.clone().map(Box::new),
            undo: new.undo.clone().map(Box::new),
            after: new.after,
            skill: new.skill.clone(),
            is_isolated: new.is_isolated,
            trigger_depth: new.trigger_depth,
            created: event.at,
            created_seq: event.seq,
            ..Task::default()
        };
        if let Some(parent) = new.parent {
            let parent = self.tasks.get_mut(&parent)?;
            parent.children.push(id);
            task.priority = parent.priority;
            task.pause = parent.pause.as_ref().map(|_| Pause::default());
        }
        if let Some(fork) = &new.fork {
            self.inherit(&mut task, fork)?;
        }
        let whole = self.runs.get_mut(&run)?;
        whole.tasks.push(id);
        whole.undos.extend(new.undo.as_ref().map(|_| id));
        whole.live_tasks += 1;
        whole.ended = None;
        if new.fork.as_ref().is_some_and(|fork| fork.replaces == whole.root) {
            whole.root = id;
        }
        self.last_ids.task = self.last_ids.task.max(id);
        let from = if task.is_gateway_call() { Participant::Engine } else { new.parent.into() };
        self.tasks.insert(id, task);
        self.post(event, id, MessageKind::Task, (from, Participant::Task(id)), new.description.clone())?;
        Some(())
    }

    /// Gives a fork the steps, messages, artifacts and children that it keeps.
    fn inherit(&mut self, task: &mut Task, fork: &Fork) -> Option<()> {
        let source = self.tasks.get(&fork.from)?;
        let kept_step = |number: &u32| source.steps.get((*number as usize).checked_sub(1)?).cloned();
        task.steps = fork.keep.iter().map(kept_step).collect::<Option<_>>()?;
        // Messages outlive a step that did nothing with them, but not a rewind.
        let later = source.steps.get(fork.keep.last().map_or(0, |last| *last as usize)..)?;
        if later.len() <= 1 && later.iter().all(|step| step.calls.is_empty() || step.reviewed) {
            let messages = later.iter().flat_map(|step| &step.messages).chain(&source.pending_messages);
            task.pending_messages =
                messages.filter(|sent| sent.from != Participant::Engine || source.limit.is_none()).cloned().collect();
        }
        task.todos = task.steps.iter().rev().find_map(|step| step.todos.clone()).unwrap_or_default();
        if !source.artifacts.is_empty() {
            let kept_calls: HashSet<CallId> = task.calls().collect();
            let is_kept = |id: &ArtifactId| kept_calls.contains(&self.artifacts[id].call);
            task.artifacts = source.artifacts.iter().copied().filter(is_kept).collect();
        }

        let replaced = self.tasks.get_mut(&fork.replaces)?;
        replaced.replaced_by = Some(task.id);
        replaced.children.retain(|child| !fork.adopts.contains(child));
        (task.priority, task.trigger_depth) = (replaced.priority, replaced.trigger_depth);
        for child in &fork.adopts {
            self.tasks.get_mut(child)?.parent = Some(task.id);
        }
        task.children.clone_from(&fork.adopts);
        Some(())
    }

    /// Tasks that are made together mostly have the same prompt, so they share one copy of it.
    pub(super) fn set_prompt(&mut self, id: TaskId, prompt: &Arc<PromptSnapshot>) -> Option<()> {
        let before = self.tasks.get(&TaskId(id.0.saturating_sub(1))).and_then(|task| task.prompt.as_ref());
        let shared = before.filter(|before| *before == prompt).unwrap_or(prompt).clone();
        self.tasks.get_mut(&id)?.prompt = Some(shared);
        Some(())
    }

    pub(super) fn begin_step(&mut self, id: TaskId, began: Time, node: Option<StepNode>) -> Option<&mut Step> {
        let task = self.tasks.get_mut(&id)?;
        task.queued = false;
        let compaction = task.latest_compaction().cloned();
        task.compaction = None;
        task.steps.push(Arc::new(Step {
            compaction,
            began,
            prompt: task.prompt.clone(),
            messages: std::mem::take(&mut task.pending_messages),
            node: node.map(Box::new),
            copy: task.copy,
            ..Step::default()
        }));
        task.last_step_mut()
    }

    pub(super) fn charge(&mut self, id: TaskId, usage: Usage) -> Option<&mut Task> {
        let task = self.tasks.get_mut(&id)?;
        task.usage += usage;
        self.runs.get_mut(&task.run)?.usage += usage;
        Some(task)
    }

    pub(super) fn interrupt(&mut self, id: TaskId) -> Option<()> {
        let task = self.tasks.get_mut(&id)?;
        if let Some(unanswered) = task.steps.pop_if(|step| step.awaits_model()).map(Arc::unwrap_or_clone) {
            task.pending_messages.splice(0..0, unanswered.messages);
            task.compaction = unanswered.compaction.filter(|newest| task.latest_compaction() != Some(newest));
        }
        task.open.running.clone().into_iter().try_for_each(|call| self.move_call(call, CallPhase::Ready).map(drop))
    }

    pub(super) fn end_task(&mut self, event: &Event, id: TaskId, end: TaskEnd) -> Option<()> {
        self.release(id)?;
        let task = self.tasks.get_mut(&id)?;
        let (kind, text) = match end.state {
            TaskState::Completed => (MessageKind::Done, end.result.clone()),
            TaskState::Canceled => (MessageKind::Canceled, end.error.clone().map(Payload::Inline)),
            _ => (MessageKind::Failed, end.error.clone().map(Payload::Inline)),
        };
        task.end = Some(end);
        task.pause = None;
        task.queued = false;
        let run = self.runs.get_mut(&task.run)?;
        run.live_tasks = run.live_tasks.checked_sub(1)?;
        if run.live_tasks == 0 {
            run.ended = Some(event.at);
        }
        let to = if run.caller.is_some() && run.root == id { Participant::Caller(run.id) } else { task.parent.into() };
        let (parties, artifacts) = ((Participant::Task(id), to), task.artifacts.clone());
        self.post(event, id, kind, parties, text.unwrap_or_default())?.artifacts = artifacts;
        Some(())
    }

    pub(super) fn set_pause(&mut self, tasks: &[TaskId], pause: Option<Pause>) -> Option<()> {
        for id in tasks {
            let task = self.tasks.get_mut(id)?;
            if task.is_live() {
                task.pause.clone_from(&pause);
            }
        }
        Some(())
    }

    /// Moves a pause on by one step: a task stopped before its calls runs them and stops before the next ones.
    pub(super) fn allow_step(&mut self, id: TaskId) -> Option<()> {
        let task = self.tasks.get_mut(&id)?;
        let taken = task.steps.len() as u32;
        let holds_calls = !task.open.ready.is_empty();
        let calls_through = if holds_calls { taken } else { taken + 1 };
        task.pause = Some(Pause { reason: None, steps_through: taken + 1, calls_through });
        Some(())
    }
}
