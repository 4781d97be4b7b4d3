//! Does for one task whatever its state now allows.

use super::{Engine, Result};
use crate::{protocol::*, state::Task};

impl Engine {
    pub(super) fn advance_all(&mut self) {
        while let Some(id) = self.awake.pop_front() {
            let Some(run) = self.state.tasks.get(&id).map(|task| task.run) else { continue };
            if self.journal.error().is_some() {
                self.activity.stalled = true;
                continue;
            }
            let wants_slot = self.advance(id).unwrap_or_else(|error| {
                tracing::error!(task = %id, %error);
                self.activity.stalled = true;
                false
            });
            self.attend_caller(id);
            let task = &self.state.tasks[&id];
            let at_work = !task.open.running.is_empty() || (task.is_live() && task.awaits_model());
            let thinking = self.seats.get(&id).is_some_and(|seat| seat.is_thinking());
            self.activity.set_busy(run, id, at_work || thinking || wants_slot);
            self.set_resting(id, !(at_work || thinking || wants_slot));
            // Between two of its steps a task keeps its slot; waiting for anything else, it gives it up.
            if !(at_work || thinking || wants_slot) {
                self.release_slot(id);
                if !self.state.tasks[&id].is_live() {
                    self.unseat(id);
                }
            }
        }
    }

    /// True if the task will go on by itself: all that it lacks is a slot, or its time to start.
    fn advance(&mut self, id: TaskId) -> Result<bool> {
        let task = &self.state.tasks[&id];
        let comes_later =
            task.after.is_some_and(|first| self.state.tasks[&first].is_live()) || self.waits_for_keys(task);
        // An ended task still has work if the operator has asked for one of its unknown writes to run again.
        let has_work = task.is_live() || !task.open.ready.is_empty();
        if !has_work
            || comes_later
            || task.outage.is_some()
            || !self.activity.drives(task.run)
            || self.halted.contains(&id)
        {
            return Ok(false);
        }
        if self.is_delayed(id) {
            return Ok(true);
        }
        let task = &self.state.tasks[&id];
        // A server's tools have changed. Between two steps, a new driver can be briefed with them.
        if task.driver == DriverKind::Model
            && self.seats.get(&id).is_some_and(|seat| seat.outdated && seat.wants_step(task))
        {
            self.unseat(id);
        }
        let task = &self.state.tasks[&id];
        match self.seats.get(&id) {
            None if self.needs_seat(task) => self.seat(id),
            Some(seat) if seat.awaited.is_some() && !self.needs_seat(task) => self.unseat(id),
            _ => {}
        }
        if !self.seats.get(&id).is_some_and(|seat| seat.is_equipped()) {
            return Ok(false);
        }
        self.deliver_node_results(id)?;
        // Rendering templates is working time too, and only a task that holds a slot can time out.
        if matches!(self.state.tasks[&id].driver, DriverKind::Flow | DriverKind::Undo)
            && self.seats.get(&id).is_some_and(|seat| seat.is_thinking())
            && self.has_free_slot(id)
        {
            self.take_slot(id);
        }
        let task = &self.state.tasks[&id];
        if self.is_on_draining_worker(id) {
            let thinking = self.seats.get(&id).is_some_and(|seat| seat.is_thinking());
            if !thinking && task.open.running.is_empty() {
                self.leave_worker(id);
            }
            return Ok(false);
        }
        let calls = self.startable_calls(task);
        if calls.is_empty()
            && !(task.is_live()
                && task.may_begin_step()
                && self.seats.get(&id).is_some_and(|seat| seat.wants_step(task)))
        {
            return Ok(false);
        }
        if !self.take_slot(id) || self.await_sights(id, &calls)? {
            return Ok(true);
        }
        match self.state.tasks[&id].driver {
            _ if !calls.is_empty() => calls.into_iter().try_for_each(|call| self.pass_gate(call))?,
            DriverKind::Model => self.begin_step(id)?,
            DriverKind::Flow | DriverKind::Remote | DriverKind::Undo | DriverKind::Direct => self.begin_nodes(id),
        }
        // Each of those woke the task again, and it must not lose its slot before then.
        Ok(true)
    }

    /// A model's task that only waits for its calls is not made to wait for a worker too.
    fn needs_seat(&self, task: &Task) -> bool {
        let only_waits =
            task.driver == DriverKind::Model && !task.open.is_empty() && self.cluster.runs_on_workers(&task.agent);
        (task.may_begin_step() && !only_waits) || !self.startable_calls(task).is_empty()
    }

    fn startable_calls(&self, task: &Task) -> Vec<CallId> {
        task.open.ready.iter().copied().filter(|call| task.may_start_calls_of(self.state.calls[call].step)).collect()
    }
}
