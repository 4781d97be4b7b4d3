//! Carries a fork's plan out, in one commit: the old tasks end, and the new ones take their places.

use std::collections::{BTreeMap, BTreeSet};

use super::plan::Link;
use crate::{
    engine::{Engine, Result, end::Ending},
    protocol::*,
    state::CallPhase,
};

const UNKNOWN_RESULT: &str = "Its outcome is unknown: it may have taken effect. The operator has been asked.";

impl Engine {
    pub(in crate::engine) fn fork(
        &mut self,
        spec: &ForkSpec,
        confirmed: &[CallId],
        undo: bool,
    ) -> Result<CommandOutput> {
        let plan = self.confirmed_plan(spec, confirmed)?;
        let first = &plan.links[0];
        let description = self.description_for(first, spec)?;
        // Ending a task closes its delegations, so note first which of them the forks are to take over.
        let inherited: Vec<Vec<(CallId, TaskId)>> = (plan.links.iter())
            .map(|link| {
                self.kept_calls(link)
                    .filter(|call| call.phase == CallPhase::Delegated)
                    .filter_map(|call| Some((call.id, call.child?)))
                    .collect()
            })
            .collect();
        let ask_again: BTreeSet<Text> = plan.dropped_writes.iter().map(|write| write.tool.clone()).collect();

        for link in &plan.links {
            if self.state.tasks[&link.holder].is_live() {
                self.end_task(link.holder, Ending { spared: &link.adopts, ..Ending::canceled(FORKED) });
            }
        }
        let writes = self.writes_among(plan.dropped_writes.iter().map(|write| write.call));
        let after = if undo { self.start_undo(first.holder, &writes, false) } else { None };

        // From the top down, so that each fork's parent exists before it does.
        let mut waiting = plan.anchor.map(|(task, call)| self.reopen(task, call));
        let mut forks = Vec::new();
        for (link, inherited) in plan.links.iter().zip(inherited).rev() {
            let named = link.source == spec.task;
            let mut fork = self.fork_of(link, &ask_again);
            let description =
                if named { description.clone() } else { self.state.tasks[&link.source].description.clone() };
            if named {
                fork.model = spec.model.as_deref().map(Text::from).or(fork.model);
                fork.corrections.extend(
                    spec.results
                        .iter()
                        .map(|(call, text)| (*call, Correction { text: self.take_in(text), failed: false })),
                );
            }
            let holder = &self.state.tasks[&link.holder];
            let (run, parent) = (holder.run, holder.parent.map(|parent| self.state.latest_fork(parent)));
            let (task, agent, driver) = (self.state.last_ids.task.advance(), link.agent.name.clone(), link.driver);
            let skill = self.state.tasks[&link.source].skill.clone().filter(|_| link.carries_steps);
            self.create(
                run,
                NewTask {
                    called_from: None,
                    task,
                    parent,
                    agent,
                    driver,
                    description,
                    fork: Some(fork),
                    undo: None,
                    after,
                    skill,
                    trigger_depth: 0,
                },
            );
            if let Some(call) = waiting {
                self.emit(task, EventKind::Delegated { call, child: task });
            }
            for (old, child) in inherited {
                let call = self.reopen(task, old);
                self.emit(task, EventKind::Delegated { call, child });
                if !self.state.tasks[&child].is_live() {
                    self.report(child);
                }
            }
            waiting = link.call.map(|call| self.reopen(task, call));
            self.tell_of_undone(task);
            forks.push(task);
        }
        let task = forks.pop().unwrap_or_default();
        if let Some(note) = spec.note.as_ref().filter(|_| first.agent.driver() == DriverKind::Model) {
            self.tell(task, Participant::Operator, note);
        }
        let above = if forks.is_empty() {
            String::new()
        } else {
            format!(" {} task(s) above it were forked to take its result.", forks.len())
        };
        let message = format!(
            "{task} takes the place of {}, on {}, with {} step(s) kept.{above}",
            first.holder,
            first.agent.name,
            first.keep.len()
        );
        Ok(CommandOutput { task: Some(task), message })
    }

    fn fork_of(&mut self, link: &Link, ask_again: &BTreeSet<Text>) -> Fork {
        let source = &self.state.tasks[&link.source];
        let earlier = source.fork.as_deref();
        let mut corrections: BTreeMap<CallId, Correction> = BTreeMap::new();
        for call in self.kept_calls(link) {
            let unknown = || {
                call.output.is_none().then(|| Correction { text: Payload::Inline(UNKNOWN_RESULT.into()), failed: true })
            };
            corrections.extend(
                earlier
                    .and_then(|fork| fork.corrections.get(&call.id).cloned())
                    .or_else(unknown)
                    .map(|result| (call.id, result)),
            );
        }
        let asked_before = self.state.tasks[&link.holder].fork.iter().flat_map(|fork| &fork.ask_again);
        Fork {
            from: link.source,
            replaces: link.holder,
            keep: link.keep.clone(),
            adopts: link.adopts.clone(),
            model: earlier.filter(|_| link.agent.name == source.agent).and_then(|fork| fork.model.clone()),
            corrections,
            ask_again: asked_before.chain(ask_again).cloned().collect::<BTreeSet<_>>().into_iter().collect(),
        }
    }

    /// Where no steps carry over, a model is told what was done. A flow's input stays as it is, but for a note.
    fn description_for(&mut self, link: &Link, spec: &ForkSpec) -> Result<Payload> {
        let source = &self.state.tasks[&link.source];
        let addition = match &link.agent.flow {
            None if link.carries_steps => None,
            None => self
                .summary(link.source)
                .map(|summary| format!("{} began this task. What it did:\n{summary}", source.agent)),
            Some(_) => spec.note.clone(),
        };
        let note = spec.note.clone().filter(|_| link.driver == DriverKind::Remote);
        let Some(addition) = addition.into_iter().chain(note).reduce(|summary, note| format!("{summary}\n\n{note}"))
        else {
            return Ok(source.description.clone());
        };
        let description = format!("{}\n\n{addition}", self.journal.text(&source.description)?);
        Ok(self.take_in(&description))
    }

    /// A call of `task` that can take a result in place of `old`: itself if it still waits, else a copy.
    fn reopen(&mut self, task: TaskId, old: CallId) -> CallId {
        if self.state.calls[&old].phase == CallPhase::Delegated {
            return old;
        }
        let new = self.state.last_ids.call.advance();
        self.emit(task, EventKind::CallReplaced { task, old, new });
        if self.state.tasks[&task].driver == DriverKind::Flow {
            // Its driver has seen the old result, so a new driver reads them all again.
            self.unseat(task);
        }
        new
    }
}
