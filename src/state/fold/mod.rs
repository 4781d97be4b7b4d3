//! Applies one event to the state.

mod calls;
mod outages;
mod tasks;

use std::sync::Arc;

use super::*;

#[derive(Debug, thiserror::Error)]
#[error("event {0} refers to a run, task, step or call that no earlier event made")]
pub struct Inconsistent(pub Seq);

impl From<Inconsistent> for EngineError {
    fn from(error: Inconsistent) -> Self {
        Self::refused(error)
    }
}

impl State {
    /// A run's events must come in order; different runs may come in any order.
    pub fn apply(&mut self, event: &Event) -> Result<(), Inconsistent> {
        self.fold(event).and_then(|()| self.add_to_part(event)).ok_or(Inconsistent(event.seq))
    }

    fn fold(&mut self, event: &Event) -> Option<()> {
        let at = event.at;
        match &event.kind {
            EventKind::TaskCreated(new) => self.create_task(event, new)?,
            EventKind::BatchLineAssigned { line } => self.runs.get_mut(&event.run?)?.line = Some(line.clone()),
            EventKind::RunCopied => self.mark_copied(event.run?)?,
            EventKind::PromptRecorded { task, brief } => self.set_prompt(*task, brief)?,
            EventKind::Queued { task } => {
                // The steps that an outline leaves out are folded after their task's end.
                let task = self.tasks.get_mut(task)?;
                task.queued = task.is_live();
            }
            EventKind::WorkerAssigned { task, worker } => {
                let task = self.tasks.get_mut(task)?;
                (task.awaits_worker, task.worker) = (worker.is_none(), worker.clone());
            }
            EventKind::StepBegun { task, context_tokens, window } => {
                let step = self.begin_step(*task, at, None)?;
                (step.context_tokens, step.window) = (*context_tokens, *window);
            }
            EventKind::Compacted { task, compaction, usage } => {
                self.charge(*task, *usage)?.compaction = Some(compaction.clone())
            }
            EventKind::ReviewBegun { task, call } => {
                self.tasks.get_mut(task)?.last_step_mut()?.reviewed = true;
                self.open_call(*task, call, at)?;
            }
            EventKind::CopyRecorded { task, state } => self.tasks.get_mut(task)?.record_copy(*state),
            EventKind::ApplyBegun { task: id, call, result } => {
                let task = self.tasks.get_mut(id)?;
                task.applying = Some(Box::new((call.id, result.clone())));
                let step = task.last_step_mut()?;
                step.reviewed = step.reply.is_some();
                self.open_call(*id, call, at)?;
            }
            EventKind::ChangesProposed { call, changes } => {
                let call = self.move_call(*call, CallPhase::Ready)?;
                (call.changes, call.started) = (Some(changes.clone()), None);
            }
            EventKind::LimitReached { task, reason } => self.tasks.get_mut(task)?.limit = Some(reason.clone()),
            EventKind::BlockedByOutage { task, outage } => self.hold(*task, outage)?,
            EventKind::OutageEnded { task } => self.release(*task)?,
            EventKind::TodosUpdated { call, todos } => {
                let task = self.tasks.get_mut(&self.calls.get(call)?.task)?;
                task.last_step_mut()?.todos = Some(todos.clone());
                task.todos = todos.clone();
            }
            EventKind::NoteSaved { task, key, text } => {
                self.runs.get_mut(&event.run?)?.notes.insert(key.clone(), Note { at, task: *task, text: text.clone() });
            }
            EventKind::SkillLoaded { call, skill } => self.calls.get_mut(call)?.skill = Some(skill.clone()),
            EventKind::FormAnswered { call, fields, to_running_call } => {
                self.answer_form(event, *call, fields, *to_running_call)?
            }
            EventKind::RulePinned { id, tool, definition } => {
                _ = self.rules.get_mut(id)?.pins.insert(tool.clone(), *definition)
            }
            EventKind::Retried { task, call, error, wait_ms } => {
                let steps = &mut self.tasks.get_mut(task)?.steps;
                let number = call.and_then(|id| self.calls.get(&id)).map_or(steps.len(), |call| call.step as usize);
                let retry = Retry { at, call: *call, error: error.clone(), wait_ms: *wait_ms };
                Arc::make_mut(steps.get_mut(number.checked_sub(1)?)?).retries.push(retry);
            }
            EventKind::Replied { task: id, text, reasoning, extra, usage, calls, .. } => {
                let (text, reasoning, extra) = (text.clone(), reasoning.clone(), extra.clone());
                let reply = StepReply { at, text, reasoning, extra, usage: *usage };
                self.charge(*id, *usage)?.last_step_mut()?.reply = Some(reply);
                calls.iter().try_for_each(|call| self.open_call(*id, call, at))?;
            }
            EventKind::CallAdded { task, call, external, took_us } => {
                self.open_call(*task, call, Time(at.0.saturating_sub_unsigned(*took_us)))?;
                self.calls.get_mut(&call.id)?.external = *external;
            }
            EventKind::NodeBegun { task, node, needs, call } => {
                self.begin_step(*task, at, Some(StepNode { name: node.clone(), needs: needs.clone() }))?;
                self.open_call(*task, call, at)?;
            }
            EventKind::Interrupted { task } => self.interrupt(*task)?,
            EventKind::TaskEnded { task, state, result, error, code, cause } => {
                let (result, error) = (result.clone(), error.clone());
                self.end_task(event, *task, TaskEnd { at, state: *state, result, error, code: *code, cause: *cause })?;
            }
            EventKind::CallStarted { call, writes } => {
                self.start_call(event, *call, CallPhase::Running)?.writes |= writes
            }
            EventKind::Delegated { call, child } => {
                self.start_call(event, *call, CallPhase::Delegated)?.child = Some(*child);
                self.tasks.get_mut(child)?.call = Some(*call);
            }
            EventKind::WorkQueued { call, claim } => {
                self.calls.get_mut(call)?.work_item = Some(claim.clone());
                self.move_call(*call, CallPhase::Delegated)?;
            }
            EventKind::Prioritised { task, priority } => {
                for id in self.subtree(*task) {
                    self.tasks.get_mut(&id)?.priority = *priority;
                }
            }
            EventKind::Delayed { task, not_before, by } => {
                self.tasks.get_mut(task)?.not_before = Some(*not_before);
                if let Some(call) = by.and_then(|call| self.calls.get_mut(&call)) {
                    call.triggered.push(*task);
                }
            }
            EventKind::ParentAsked { call } => _ = self.move_call(*call, CallPhase::Question { to_parent: true })?,
            EventKind::CallReplaced { task, old, new } => self.replace_call(*task, *old, *new, at)?,
            EventKind::CallEnded { call, state, output } => self.end_call(event, *call, *state, output)?,
            EventKind::InboxItemRaised { id, task, ask }
                if ask.kind == ItemKind::HeldFailure && !self.calls.contains_key(id) =>
            {
                self.hold_failure(event, *id, *task, ask)?
            }
            EventKind::FailureReleased { task } => self.release_failure(*task)?,
            EventKind::InboxItemRaised { id, task, ask } => self.raise(event, *id, *task, ask)?,
            EventKind::Approved { call, arguments, by_person } => {
                self.approve(event, *call, arguments.as_ref(), *by_person)?
            }
            EventKind::MessageSent { task, message, from, to, text, notice } => {
                if *message == MessageKind::Steer {
                    let pending = PendingMessage { from: *from, text: text.clone(), notice: *notice };
                    self.tasks.get_mut(task)?.pending_messages.push(pending);
                }
                self.post(event, *task, *message, (*from, *to), text.clone())?;
            }
            EventKind::ArtifactPublished(artifact) => {
                self.tasks.get_mut(&artifact.task)?.artifacts.push(artifact.id);
                self.runs.get_mut(&event.run?)?.artifacts.push(artifact.id);
                self.last_ids.artifact = self.last_ids.artifact.max(artifact.id);
                self.artifacts.insert(artifact.id, (**artifact).clone());
            }
            EventKind::RemoteAccepted { call, remote } => {
                self.tasks.get_mut(&self.calls.get(call)?.task)?.remote = Some(Box::new((*call, remote.clone())))
            }
            EventKind::A2aMessageReceived { origin, .. } => {
                let run = self.runs.get_mut(&event.run?)?;
                run.caller = Some(origin.caller.clone());
                run.context = Some(origin.context.clone());
                run.messages.first_mut()?.from = Participant::Caller(run.id);
            }
            EventKind::CallerAsked { call, .. } => self.calls.get_mut(call)?.for_caller = true,
            EventKind::Paused { task, alone, reason } => {
                let tasks = if *alone { vec![*task] } else { self.subtree(*task) };
                self.set_pause(&tasks, Some(Pause { reason: reason.clone(), ..Pause::default() }))?;
            }
            EventKind::Continued { task } => self.set_pause(&self.subtree(*task), None)?,
            EventKind::Stepped { task } => self.allow_step(*task)?,
            EventKind::BudgetRenewed(renewal) => _ = self.budget_renewals.insert(renewal.period, *renewal),
            EventKind::ClusterPaused { paused } => self.paused = *paused,
            EventKind::ScheduleFired { name, schedule } | EventKind::ScheduleChanged { name, schedule } => {
                self.schedules.insert(name.clone(), (**schedule).clone());
            }
            EventKind::WebhookReceived { .. } => {}
            EventKind::ScheduleRemoved { name } => _ = self.schedules.remove(name),
            EventKind::InboxReminderSent { id, raised, deadline } => {
                let seconds = deadline.since(at).as_secs_f64().ceil();
                let text = format!("{id} will be denied in {seconds} s, unless someone answers it.").into();
                let run = self.runs.get_mut(&event.run?)?;
                run.reminders.push(*raised);
                run.notices.push(Notice { at, task: None, text });
            }
            EventKind::BreakpointSet { breakpoint } => self.breakpoints.push(breakpoint.clone()),
            EventKind::BreakpointCleared { breakpoint } => self.breakpoints.retain(|set| set != breakpoint),
            EventKind::RuleAdded { id, rule } => {
                self.last_ids.rule = self.last_ids.rule.max(*id);
                let (rule, actor) = ((**rule).clone(), event.actor.clone());
                let standing = StandingRule { rule, run: event.run, actor, seq: event.seq, pins: BTreeMap::new() };
                self.rules.insert(*id, standing);
            }
            EventKind::WriteUnacknowledged(write) => _ = self.unacknowledged.insert(write.call, (**write).clone()),
            EventKind::WriteAcknowledged { call } => _ = self.unacknowledged.remove(call),
            EventKind::RuleRemoved { id } => _ = self.rules.remove(id)?,
            EventKind::Reloaded { outline, .. } => self.fingerprint = Some(outline.clone()),
            EventKind::Warning { task, text } => {
                if let Some(run) = event.run {
                    self.runs.get_mut(&run)?.notices.push(Notice { at, task: *task, text: text.clone() });
                }
            }
        }
        Some(())
    }

    fn post(
        &mut self,
        event: &Event,
        task: TaskId,
        kind: MessageKind,
        (from, to): (Participant, Participant),
        text: Payload,
    ) -> Option<&mut Message> {
        let messages = &mut self.runs.get_mut(&event.run?)?.messages;
        messages.push(Message { seq: event.seq, at: event.at, task, kind, from, to, text, artifacts: Vec::new() });
        messages.last_mut()
    }
}
