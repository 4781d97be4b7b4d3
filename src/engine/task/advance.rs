//! Does for one task whatever its state now allows.
//!
//! It does not know why the task woke, so starting, resuming, approving and continuing are all this one piece of code.

use super::{
    Runtimes,
    copies::{Copies, completion},
};
use crate::{
    engine::{
        Backends, Context, Result,
        call::Dispatcher,
        playback,
        scheduler::{Scheduler, work_queue},
        step,
    },
    protocol::*,
    state::Task,
};

pub struct Advance<'a> {
    pub scheduler: &'a mut Scheduler,
    pub runtimes: &'a mut Runtimes,
    pub dispatcher: &'a mut Dispatcher,
    pub copies: &'a mut Copies,
    pub backends: &'a mut Backends,
}

impl Advance<'_> {
    pub fn run(&mut self, cx: &mut Context, id: TaskId) {
        if cx.journal.error().is_some() {
            self.scheduler.runs.is_stalled = true;
            return;
        }
        let will_go_on = self.try_advance(cx, id).unwrap_or_else(|error| {
            tracing::error!(task = %id, %error);
            self.scheduler.runs.is_stalled = true;
            false
        });
        let (task, runtime) = (&cx.state.tasks[&id], self.runtimes.get(id));
        let has_calls = !task.open.running.is_empty() || self.dispatcher.is_previewing_for(task);
        let awaits_driver =
            (task.is_live() && task.awaits_model()) || runtime.is_some_and(|runtime| runtime.is_working());
        let is_busy = will_go_on || has_calls || awaits_driver;
        self.scheduler.runs.set_busy(task.run, id, is_busy);
        self.backends.remote.set_idle(id, !is_busy);
        if !is_busy && !task.is_live() {
            self.scheduler.slots.remove(cx, id);
            self.runtimes.deactivate(cx, self.backends, id);
        } else if !is_busy || !runtime.is_some_and(|runtime| runtime.is_ready()) {
            // A task keeps its slot between two of its steps, but not while it waits for anything else.
            self.scheduler.slots.release(cx, id);
        }
    }

    /// True if the task will go on by itself: all that it lacks is a slot, or its time to start.
    fn try_advance(&mut self, cx: &mut Context, id: TaskId) -> Result<bool> {
        let task = &cx.state.tasks[&id];
        // An ended task still has work if the operator has asked for one of its unknown writes to run again.
        let has_work = task.is_live() || !task.open.ready.is_empty();
        if !has_work || !self.scheduler.may_advance(cx, task) {
            return Ok(false);
        }
        if self.runtimes.get(id).is_none() && work_queue::waits_for_keys(&cx.state, task) {
            return Ok(false);
        }
        if self.scheduler.delay(task) {
            return Ok(true);
        }
        self.update_runtime(cx, id);
        let Some(runtime) = self.runtimes.get_mut(id).filter(|runtime| runtime.is_ready()) else { return Ok(false) };
        step::nodes::deliver_results(cx, runtime, id)?;

        let task = &cx.state.tasks[&id];
        let (host, timeout) =
            (self.backends.remote.host_of(id, &task.agent).map(|host| host.id), runtime.agent.timeout_seconds.0);
        // Only a task that holds a slot can time out, so one whose templates are being rendered takes a free slot.
        let has_free_slot =
            || self.scheduler.slots.taken_on(&task.agent, host) < cx.cluster.concurrency_of(&task.agent);
        if task.is_live() && task.driver.capabilities().renders_templates && runtime.is_working() && has_free_slot() {
            self.scheduler.slots.request(cx, id, host, timeout);
        }
        let task = &cx.state.tasks[&id];
        if self.backends.remote.must_move(id) {
            if !runtime.is_working() && task.open.running.is_empty() {
                self.runtimes.move_to_another_host(cx, self.backends, id);
            }
            return Ok(false);
        }
        let calls = self.dispatcher.startable_calls(cx, task);
        if calls.is_empty() && !(task.is_live() && task.may_begin_step() && runtime.wants_step(task)) {
            return Ok(false);
        }
        if !self.scheduler.slots.request(cx, id, host, timeout)
            || !(cx.is_offline_test() || self.copies.are_ready(cx, self.backends, id, &calls))
            || self.backends.remote.await_preflight(cx, id, &calls)?
        {
            return Ok(true);
        }
        playback::record_empty_copy(cx, id);
        if !calls.is_empty() {
            for call in calls {
                let applies_changes = completion::is_engine_call(&cx.state, &cx.state.calls[&call]);
                if applies_changes && cx.is_offline_test() {
                    playback::repeat_apply(cx, &mut self.backends.gate, &runtime.agent, call)?;
                } else if applies_changes {
                    self.copies.dispatch(cx, self.backends, &runtime.agent, call)?;
                } else {
                    self.dispatcher.dispatch(cx, self.backends, runtime, call)?;
                }
            }
        } else if cx.state.tasks[&id].driver.capabilities().uses_model {
            step::model::begin_step(cx, runtime, id)?;
        } else {
            step::nodes::begin_nodes(cx, runtime, id);
        }
        // The task is looked at again, and must not lose its slot before then.
        cx.wake(id);
        Ok(true)
    }

    /// Starts, restarts or stops the task's runtime, as the task now needs.
    fn update_runtime(&mut self, cx: &mut Context, id: TaskId) {
        let task = &cx.state.tasks[&id];
        let is_needed = self.needs_runtime(cx, task);
        // Between two steps, a model can be given the new tools of its servers.
        let is_outdated = task.driver.capabilities().uses_cluster_model()
            && self.runtimes.get(id).is_some_and(|runtime| runtime.is_outdated && runtime.wants_step(task));
        if is_outdated || (!is_needed && self.backends.remote.is_waiting(id)) {
            self.runtimes.deactivate(cx, self.backends, id);
        }
        if is_needed && self.runtimes.get(id).is_none() {
            self.runtimes.activate(cx, self.backends, id);
        }
        self.runtimes.continue_setup(cx, self.backends, id);
    }

    /// A model's task that only waits for its calls is not made to wait for another host too.
    fn needs_runtime(&self, cx: &Context, task: &Task) -> bool {
        let only_waits =
            task.driver.capabilities().uses_model && !task.open.is_empty() && cx.cluster.runs_on_workers(&task.agent);
        (task.may_begin_step() && !only_waits) || !self.dispatcher.startable_calls(cx, task).is_empty()
    }
}
