//! The guards on a task: steps, budgets, loops and call caps, and what `on_limit` does when one trips.

use super::{Engine, Result};
use crate::{
    config::{Agent, Globs, OnLimit},
    protocol::*,
    state::{Call, CallPhase, Step, Task},
};

/// A call counts as a repeat if it has a twin within this many steps before it, which catches short cycles too.
const LOOP_MEMORY: usize = 8;
const LAST_STEP: &str = include_str!("../../assets/prompts/last-step.md");
const LOOPING: &str = include_str!("../../assets/prompts/looping.md");
const OVER_CAP: &str = "Not run: this task has made all the calls that `max_calls` allows it";

impl Engine {
    /// Checked before each step. True if the task may take it.
    pub(super) fn within_limits(&mut self, id: TaskId) -> bool {
        let (task, Some(seat)) = (&self.state.tasks[&id], self.seats.get(&id)) else { return false };
        if let Some((code, reason)) = self.run_budget_spent(task) {
            return self.at_limit(id, code, &reason, false);
        }
        if task.limit.is_some() {
            return true;
        }
        let (repeats, allowed) = (self.repeated_steps(task, seat.agent.max_repeats), seat.agent.max_repeats);
        let looping = (allowed > 0 && repeats >= allowed).then(|| {
            let tool = task.calls().next_back().map(|call| &*self.state.calls[&call].tool).unwrap_or_default();
            (FailureCode::Loop, format!("is in a loop: {repeats} steps in a row repeated earlier calls ({tool}) with the same results (max_repeats)"))
        });
        match self.own_limit_reached(task, &seat.agent).or(looping) {
            Some((code, reason)) => self.at_limit(id, code, &reason, true),
            None => {
                if repeats > 0 && repeats == allowed / 2 && task.pending_messages.is_empty() {
                    self.tell(id, Participant::Engine, LOOPING.trim());
                }
                true
            }
        }
    }

    fn run_budget_spent(&self, task: &Task) -> Option<(FailureCode, String)> {
        let (used, limits) = (self.state.runs[&task.run].usage, self.cluster.limits);
        Some((
            FailureCode::Budget,
            format!("the run {}", self.spent(used, Some(limits.max_tokens), limits.max_cost, "limits.")?),
        ))
    }

    fn own_limit_reached(&self, task: &Task, agent: &Agent) -> Option<(FailureCode, String)> {
        let own = &task.steps[task.kept_steps()..];
        let was_over_cap = |step: &Step| {
            let mut results = step.calls.iter().filter_map(|call| self.state.calls[call].output.as_ref());
            !agent.max_calls.is_empty() && results.any(|output| output.text.preview().starts_with(OVER_CAP))
        };
        if own.len() >= agent.max_iterations.get() as usize {
            Some((
                FailureCode::StepLimit,
                format!("reached its limit of {} steps (max_iterations)", agent.max_iterations),
            ))
        } else if own.last_chunk::<2>().is_some_and(|steps| steps.iter().all(was_over_cap)) {
            Some((FailureCode::CallCap, "keeps calling a tool past its cap (max_calls)".into()))
        } else {
            Some((FailureCode::Budget, self.spent(task.usage, agent.max_tokens, agent.max_cost, "")?))
        }
    }

    fn spent(&self, used: Usage, max_tokens: Option<u64>, max_cost: Option<f64>, prefix: &str) -> Option<String> {
        let tokens = max_tokens
            .filter(|max| used.tokens() >= *max)
            .map(|max| format!("has used its {max} tokens ({prefix}max_tokens)"));
        tokens.or_else(|| {
            max_cost
                .filter(|max| used.cost >= *max)
                .map(|max| format!("has spent its {max} {} ({prefix}max_cost)", self.cluster.currency))
        })
    }

    /// How many of the latest steps, up to `most`, learnt nothing new.
    fn repeated_steps(&self, task: &Task, most: usize) -> usize {
        let own = &task.steps[task.kept_steps()..];
        let same = |a: &Call, b: &Call| {
            let results = a.output.as_ref().zip(b.output.as_ref());
            a.tool == b.tool
                && a.arguments == b.arguments
                && results.is_some_and(|(a, b)| self.state.whole_result(a) == self.state.whole_result(b))
        };
        let is_repeat = |index: &usize| {
            let earlier = || own[index.saturating_sub(LOOP_MEMORY)..*index].iter().flat_map(|step| &step.calls);
            let has_twin =
                |call: &CallId| earlier().any(|other| same(&self.state.calls[call], &self.state.calls[other]));
            !own[*index].is_answer() && own[*index].calls.iter().all(has_twin)
        };
        (0..own.len()).rev().take(most).take_while(is_repeat).count()
    }

    /// Why a call must not run, if its tool has been called as often as the agent may.
    pub(super) fn over_cap(&self, call: &Call, agent: &Agent) -> Option<String> {
        let task = &self.state.tasks[&call.task];
        agent.max_calls.iter().filter(|_| call.undoes.is_none()).find_map(|(glob, cap)| {
            let tools = Globs::one(glob).ok().filter(|tools| tools.matches(&call.tool))?;
            let others = task.steps[task.kept_steps()..]
                .iter()
                .flat_map(|step| &step.calls)
                .map(|other| &self.state.calls[other]);
            let counts = |other: &&Call| {
                other.id != call.id
                    && tools.matches(&other.tool)
                    && (other.started.is_some()
                        || other.approval.is_some()
                        || matches!(other.phase, CallPhase::AwaitingApproval | CallPhase::Unknown))
            };
            (others.filter(counts).count() >= *cap).then(|| format!("{OVER_CAP} of `{glob}` ({cap}). Go on without."))
        })
    }

    /// Does what `on_limit` says. True if the task gets a last step, which it can only where `can_step`.
    pub(super) fn at_limit(&mut self, id: TaskId, code: FailureCode, reason: &str, can_step: bool) -> bool {
        let finishes = self.seats.get(&id).is_some_and(|seat| seat.agent.on_limit == OnLimit::Finish);
        if !finishes {
            self.fail(id, code, reason);
            return false;
        }
        self.emit(id, EventKind::LimitReached { task: id, reason: reason.into() });
        if can_step {
            self.tell(id, Participant::Engine, &LAST_STEP.trim().replace("{reason}", reason));
        } else {
            let _ = self.finish_early(id);
        }
        can_step
    }

    /// Completes a task that has reached a limit, with its last answer or else what it has done.
    pub(super) fn finish_early(&mut self, id: TaskId) -> Result {
        let task = &self.state.tasks[&id];
        let answer = task.steps.last().filter(|step| step.is_answer()).and_then(|step| step.reply.as_ref());
        let said = answer.map(|reply| self.journal.text(&reply.text)).transpose()?.map(|text| text.to_string());
        let had = said.or_else(|| self.summary(id)).unwrap_or_default();
        let result = self.take_in(
            format!("{had}\n\n[Warning: unfinished; it {}.]", task.limit.as_deref().unwrap_or_default()).trim_start(),
        );
        self.complete(id, result);
        Ok(())
    }
}
