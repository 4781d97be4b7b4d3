//! The fold of a call's life, and of the inbox items that it raises.

use crate::{protocol::*, state::*};

impl State {
    /// Adds a call to the task's last step.
    pub(super) fn open_call(&mut self, task: TaskId, new: &NewCall, at: Time) -> Option<()> {
        let steps = &mut self.tasks.get_mut(&task)?.steps;
        steps.last_mut()?.calls.push(new.id);
        let step = steps.len() as u32;
        self.insert_call(task, step, new.clone(), at)
    }

    pub(super) fn replace_call(&mut self, task: TaskId, old: CallId, id: CallId, at: Time) -> Option<()> {
        let steps = &mut self.tasks.get_mut(&task)?.steps;
        let index = steps.iter().rposition(|step| step.calls.contains(&old))?;
        *steps[index].calls.iter_mut().find(|call| **call == old)? = id;
        let Call { wire_id, tool, arguments, undoes, work_item: claim, .. } = self.calls.get(&old)?.clone();
        self.insert_call(task, index as u32 + 1, NewCall { id, wire_id, tool, arguments, undoes }, at)?;
        self.calls.get_mut(&id)?.work_item = claim;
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
        let call = Call {
            id,
            task,
            step,
            wire_id,
            tool,
            arguments,
            proposed: None,
            phase: CallPhase::Ready,
            external: None,
            approval: None,
            decided_by: None,
            writes: false,
            was_unknown: false,
            child: None,
            took_result: false,
            for_caller: false,
            undoes,
            undone_by: None,
            triggered: Vec::new(),
            work_item: None,
            skill: None,
            definition: None,
            form_answer: None,
            changes: None,
            opened,
            started: None,
            started_seq: 0,
            ended: None,
            output: None,
        };
        self.calls.insert(id, call);
        Some(())
    }

    /// Every change of phase passes here, and takes the call's old item out of the inbox.
    pub(super) fn move_call(&mut self, id: CallId, phase: CallPhase) -> Option<&mut Call> {
        self.inbox.remove(&id);
        let call = self.calls.get_mut(&id)?;
        call.phase = phase;
        if phase == CallPhase::Unknown {
            self.unknowns.insert(id)
        } else {
            self.unknowns.remove(&id)
        };
        if call.work_item.is_some() {
            if phase == CallPhase::Delegated {
                self.work_queue.insert(id)
            } else {
                self.work_queue.remove(&id)
            };
        }
        self.tasks.get_mut(&call.task)?.open.set_phase(id, phase);
        Some(call)
    }

    pub(super) fn start_call(&mut self, event: &Event, id: CallId, phase: CallPhase) -> Option<&mut Call> {
        let call = self.move_call(id, phase)?;
        call.approval = None;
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
        call.took_result = took_result;
        call.output = Some(output.clone());
        call.ended = Some(event.at);
        if settled {
            call.decided_by.clone_from(&event.actor);
        }
        if !matches!(was, CallPhase::Running | CallPhase::Delegated) {
            call.started = None;
        }
        // The engine's own tools take no time, and would pull the percentiles to zero.
        let on_server = call.server().is_some();
        let (latency, undone) = (call.latency(), call.undoes.filter(|_| state == CallState::Ok));
        if let Some(latency) =
            latency.filter(|_| on_server && was == CallPhase::Running && state != CallState::Canceled)
        {
            self.runs.get_mut(&event.run?)?.latencies.record(latency);
        }
        if let Some(undone) = undone {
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
        // A started write asks again only when its tool did nothing, because the file had changed.
        call.definition = ask.definition.or(call.definition);
        call.was_unknown |= phase == CallPhase::Unknown;
        call.writes &= phase != CallPhase::AwaitingApproval || call.was_unknown;
        let run = event.run?;
        if phase == CallPhase::Unknown {
            self.runs.get_mut(&run)?.unknown_outcomes.push(id);
        }
        self.inbox.insert(id, InboxItem { id, run, task, raised: event.seq, at: event.at, ask: ask.clone() });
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
        call.approval = Some(Box::new(Approval { by_person, base }));
        call.decided_by.clone_from(&event.actor);
        if let Some(edited) = edited {
            let before = std::mem::replace(&mut call.arguments, edited.clone());
            call.proposed.get_or_insert(before);
        }
        Some(())
    }
}
