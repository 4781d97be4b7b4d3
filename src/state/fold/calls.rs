//! The fold of a call's life, and of the inbox items that it raises.

use std::sync::Arc;

use crate::{protocol::*, state::*};

impl State {
    /// Adds a call to the task's last step.
    pub(super) fn open_call(&mut self, task: TaskId, new: &NewCall, at: Time) -> Option<()> {
        let owner = self.tasks.get_mut(&task)?;
        owner.last_step_mut()?.calls.push(new.id);
        let step = owner.steps.len() as u32;
        self.insert_call(task, step, new.clone(), at)
    }

    pub(super) fn replace_call(&mut self, task: TaskId, old: CallId, id: CallId, at: Time) -> Option<()> {
        let steps = &mut self.tasks.get_mut(&task)?.steps;
        let index = steps.iter().rposition(|step| step.calls.contains(&old))?;
        *Arc::make_mut(&mut steps[index]).calls.iter_mut().find(|call| **call == old)? = id;
        let Call { wire_id, tool, arguments, undoes, work_item, .. } = self.calls.get(&old)?.clone();
        self.insert_call(task, index as u32 + 1, NewCall { id, wire_id, tool, arguments, undoes }, at)?;
        self.calls.get_mut(&id)?.work_item = work_item;
        Some(())
    }

    fn insert_call(&mut self, task: TaskId, step: u32, new: NewCall, opened: Time) -> Option<()> {
        let NewCall { id, wire_id, tool, arguments, undoes } = new;
        let owner = self.tasks.get_mut(&task)?;
        owner.open.set_phase(id, CallPhase::Ready);
        let run = self.runs.get_mut(&owner.run)?;
        run.calls.push(id);
        run.open_calls += 1;
        self.last_ids.call = self.last_ids.call.max(id);
        self.calls.insert(id, Call { id, task, step, wire_id, tool, arguments, undoes, opened, ..Call::default() });
        Some(())
    }

    /// Every change of phase passes here, and takes the call's old item out of the inbox.
    pub(super) fn move_call(&mut self, id: CallId, phase: CallPhase) -> Option<&mut Call> {
        self.inbox.remove(&id);
        let call = self.calls.get_mut(&id)?;
        call.phase = phase;
        set_membership(&mut self.unknowns, id, phase == CallPhase::Unknown);
        if call.work_item.is_some() {
            set_membership(&mut self.work_queue, id, phase == CallPhase::Delegated);
        }
        self.tasks.get_mut(&call.task)?.open.set_phase(id, phase);
        Some(call)
    }

    pub(super) fn start_call(&mut self, event: &Event, id: CallId, phase: CallPhase) -> Option<&mut Call> {
        let call = self.move_call(id, phase)?;
        call.approval = None;
        call.end_inbox_wait(event.at);
        call.started = Some(if call.is_observed() { call.opened } else { event.at });
        call.started_seq = event.seq;
        Some(call)
    }

    pub(super) fn end_call(&mut self, event: &Event, id: CallId, state: CallState, output: &CallOutput) -> Option<()> {
        let Call { phase: was, child, .. } = *self.calls.get(&id)?;
        let run = self.runs.get_mut(&event.run?)?;
        run.open_calls = run.open_calls.checked_sub(1).filter(|_| !matches!(was, CallPhase::Ended(_)))?;
        let took_result = child.and_then(|child| self.tasks.get(&child)).is_some_and(|child| !child.is_live());
        let settled = self.inbox.contains_key(&id);
        let call = self.move_call(id, CallPhase::Ended(state))?;
        call.approval = None;
        call.end_inbox_wait(event.at);
        call.took_result = took_result;
        call.output = Some(output.clone());
        call.ended = Some(event.at);
        if settled {
            call.decided_by.clone_from(&event.actor);
        }
        if !matches!(was, CallPhase::Running | CallPhase::Delegated) {
            call.started = None;
        }
        call.changes = output.applied.clone().or(call.changes.take());
        let (task, undoes) = (call.task, call.undoes);
        // The engine's own tools take no time, and would pull the percentiles to zero.
        let ran_on_server = call.server().is_some() && was == CallPhase::Running && state != CallState::Canceled;
        if ran_on_server && let Some(latency) = call.latency() {
            self.runs.get_mut(&event.run?)?.latencies.record(latency);
        }
        if let Some(applied) = &output.applied {
            self.tasks.get_mut(&task)?.copy = Some(applied.state);
        }
        if let (CallState::Ok, Some(undone)) = (state, undoes) {
            self.calls.get_mut(&undone)?.undone_by = Some(id);
        }
        Some(())
    }

    pub(super) fn raise(&mut self, event: &Event, id: CallId, task: TaskId, ask: &InboxRequest) -> Option<()> {
        let phase = match ask.kind {
            ItemKind::Approval => CallPhase::AwaitingApproval,
            ItemKind::UnknownOutcome => CallPhase::Unknown,
            ItemKind::Question => CallPhase::Question { to_parent: false },
            ItemKind::HeldFailure => CallPhase::Delegated,
        };
        let call = self.move_call(id, phase)?;
        call.approval = None;
        call.inbox_wait.get_or_insert_with(|| Box::new((event.at, None))).1 = None;
        call.definition = ask.definition.or(call.definition);
        call.was_unknown |= phase == CallPhase::Unknown;
        // A started write asks again only when its tool did nothing, because the file had changed.
        call.writes &= phase != CallPhase::AwaitingApproval || call.was_unknown;
        let run = event.run?;
        if phase == CallPhase::Unknown {
            self.runs.get_mut(&run)?.unknown_outcomes.push(id);
        }
        self.inbox.insert(id, InboxItem { id, run, task, raised: event.seq, at: event.at, ask: ask.clone() });
        Some(())
    }

    /// The original may have used the run's approvals, and answered what waits in the inbox.
    pub(super) fn mark_copied(&mut self, run: RunId) -> Option<()> {
        let run = self.runs.get_mut(&run)?;
        run.is_copy = true;
        for id in &run.calls {
            if let Some(approval) = &mut self.calls.get_mut(id)?.approval {
                approval.by_person = false;
            }
            if let Some(InboxItem { ask, .. }) = self.inbox.get_mut(id)
                && matches!(ask.kind, ItemKind::Approval | ItemKind::UnknownOutcome)
                && !ask.reason.starts_with(COPY_REASON)
            {
                ask.reason = format!("{COPY_REASON}; {}", ask.reason).into();
                ask.needs_person = true;
            }
        }
        Some(())
    }

    pub(super) fn answer_form(
        &mut self,
        event: &Event,
        id: CallId,
        fields: &Option<Payload>,
        running: bool,
    ) -> Option<()> {
        let question = self.inbox.get(&id).map(|item| item.ask.reason.clone());
        let call = self.move_call(id, if running { CallPhase::Running } else { CallPhase::Ready })?;
        call.end_inbox_wait(event.at);
        call.decided_by = event.actor.clone().or(call.decided_by.take());
        call.form_answer =
            question.filter(|_| !running).map(|question| Box::new(FormAnswer { question, fields: fields.clone() }));
        Some(())
    }

    pub(super) fn approve(
        &mut self,
        event: &Event,
        id: CallId,
        edited: Option<&Payload>,
        by_person: bool,
    ) -> Option<()> {
        let base = self.inbox.get(&id)?.ask.change.as_ref().map(|change| change.base.clone()).unwrap_or_default();
        let call = self.move_call(id, CallPhase::Ready)?;
        call.end_inbox_wait(event.at);
        call.approval = Some(Box::new(Approval { by_person, base }));
        call.decided_by.clone_from(&event.actor);
        if let Some(edited) = edited {
            let before = std::mem::replace(&mut call.arguments, edited.clone());
            call.proposed.get_or_insert(before);
        }
        Some(())
    }
}
