//! Works out what a fork would keep, drop and replace, without changing anything.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use crate::{
    config::{Agent, suggest},
    engine::{Engine, Result, refuse},
    protocol::*,
    state::{Call, CallPhase, Step, Task},
};

pub struct Plan {
    /// The task that was named, then each ancestor that has already used its result.
    pub links: Vec<Link>,
    /// The call that takes the last link's result, if a live task has one for it.
    pub anchor: Option<(TaskId, CallId)>,
    pub dropped_writes: Vec<WriteSummary>,
}

pub struct Link {
    pub source: TaskId,
    /// The task that now stands in the source's place.
    pub holder: TaskId,
    pub agent: Arc<Agent>,
    pub driver: DriverKind,
    /// False where no steps can carry over to the new agent.
    pub carries_steps: bool,
    pub keep: Vec<u32>,
    pub adopts: Vec<TaskId>,
    /// The kept call that takes the result of the link before.
    pub call: Option<CallId>,
}

impl Engine {
    pub(in crate::engine) fn fork_plan(&mut self, spec: &ForkSpec) -> Result<ForkPlan> {
        let Plan { links, dropped_writes, .. } = self.plan(spec)?;
        Ok(ForkPlan {
            keeps: links[0].keep.len() as u32,
            ancestors: links[1..].iter().map(|link| link.holder).collect(),
            writes: dropped_writes,
        })
    }

    pub(in crate::engine) fn tasks_ended_by_fork(
        &mut self,
        spec: &ForkSpec,
        confirmed: &[CallId],
    ) -> Result<Vec<TaskId>> {
        let plan = self.confirmed_plan(spec, confirmed)?;
        let live = plan.links.iter().filter(|link| self.state.tasks[&link.holder].is_live());
        Ok(live.flat_map(|link| self.doomed_with(link.holder, &link.adopts)).collect())
    }

    pub(super) fn confirmed_plan(&mut self, spec: &ForkSpec, confirmed: &[CallId]) -> Result<Plan> {
        let plan = self.plan(spec)?;
        let confirmed: HashSet<&CallId> = confirmed.iter().collect();
        let unseen = plan.dropped_writes.iter().filter(|write| !confirmed.contains(&write.call));
        let unseen: String = unseen.map(|write| format!("\n{} {} {}", write.call, write.tool, write.summary)).collect();
        if unseen.is_empty() {
            Ok(plan)
        } else {
            refuse(format!("a fork of {} would drop steps that wrote; confirm them first:{unseen}", spec.task))
        }
    }

    fn plan(&mut self, spec: &ForkSpec) -> Result<Plan> {
        if self.recall(spec.task)?.undo.is_some() {
            return refuse(format!("{} is an undo; to try it again, undo the first task again", spec.task));
        }
        self.refuse_during_undo(spec.task)?;
        let mut links = vec![self.first_link(spec)?];
        let mut holder = links[0].holder;
        let anchor = loop {
            let Some(parent) = self.state.tasks[&holder].parent else { break None };
            let parent = &self.state.tasks[&self.state.latest_fork(parent)];
            let Some((number, call)) = self.delegation(parent, holder) else {
                return refuse(format!(
                    "{} no longer has the step that started {holder}; fork {} instead",
                    parent.id, parent.id
                ));
            };
            let takes_result = (call.phase == CallPhase::Delegated || call.took_result).then_some(call.id);
            if parent.is_live() && (!call.took_result || !has_used(parent, number)) {
                break takes_result.map(|call| (parent.id, call));
            }
            let agent = self.cluster.agent(&parent.agent).map_err(EngineError::Refused)?.clone();
            let keep = match parent.driver {
                DriverKind::Model => (1..=number).collect(),
                DriverKind::Flow | DriverKind::Remote | DriverKind::Undo | DriverKind::Direct => {
                    self.kept_nodes(parent, u32::MAX, Some(number), spec)
                }
            };
            links.push(self.link(parent, agent, keep, takes_result));
            holder = parent.id;
        };
        let dropped = links.iter().flat_map(|link| {
            let kept = self.state.calls_under(self.kept_calls(link).map(|call| call.id));
            let all = self.state.calls_under(self.state.tasks[&link.holder].calls());
            all.into_iter().filter(move |call| !kept.contains(call))
        });
        let dropped_writes = self.writes_among(dropped.collect::<BTreeSet<_>>());
        Ok(Plan { links, anchor, dropped_writes })
    }

    fn first_link(&self, spec: &ForkSpec) -> Result<Link> {
        let source = &self.state.tasks[&spec.task];
        let agent =
            self.cluster.agent(spec.agent.as_deref().unwrap_or(&source.agent)).map_err(EngineError::Invalid)?.clone();
        if let Some(model) = spec.model.as_ref().filter(|model| !self.cluster.models.contains_key(*model)) {
            return Err(EngineError::Invalid(format!(
                "the cluster has no model `{model}`; {}",
                suggest(model, self.cluster.models.keys())
            )));
        }
        let resumes_flow = source.driver == DriverKind::Flow
            && agent.name == source.agent
            && (agent.flow.is_some() || source.skill.is_some());
        if ((agent.flow.is_some() || resumes_flow) && spec.model.is_some()) || (resumes_flow && spec.note.is_some()) {
            return Err(EngineError::Invalid(format!(
                "a flow drives `{}`, so it takes no model and no note",
                agent.name
            )));
        }
        if agent.a2a.is_some() && spec.model.is_some() {
            return Err(EngineError::Invalid(format!("`{}` is a remote agent, so it takes no model", agent.name)));
        }
        if let Some(at) = spec.at.filter(|at| *at > source.steps_taken()) {
            return refuse(format!(
                "{} has {} step(s), so there is no step {at} to keep",
                source.id,
                source.steps_taken()
            ));
        }
        let last = spec.at.unwrap_or(source.steps_taken());
        let keep = match source.driver {
            DriverKind::Model => {
                let is_answer = source.step(last).is_some_and(Step::is_answer);
                (1..=last - u32::from(is_answer && (spec.at.is_none() || spec.note.is_none()))).collect()
            }
            DriverKind::Flow | DriverKind::Remote | DriverKind::Undo | DriverKind::Direct => {
                self.kept_nodes(source, last, None, spec)
            }
        };
        let link = self.link(source, agent, keep, None);
        for corrected in spec.results.keys() {
            match self.kept_calls(&link).find(|call| call.id == *corrected) {
                None => return refuse(format!("{corrected} is not a call in the steps that the fork keeps")),
                Some(call) if call.phase == CallPhase::Delegated => {
                    return refuse(format!("{corrected} still waits for its task; settle or cancel that first"));
                }
                Some(_) => {}
            }
        }
        Ok(link)
    }

    fn link(&self, source: &Task, agent: Arc<Agent>, keep: Vec<u32>, call: Option<CallId>) -> Link {
        let same_agent = agent.name == source.agent;
        let driver = if same_agent && source.skill.is_some() { DriverKind::Flow } else { agent.driver() };
        let carries_steps =
            driver == source.driver && (driver == DriverKind::Model || (same_agent && driver != DriverKind::Remote));
        let (keep, call) = if carries_steps { (keep, call) } else { (Vec::new(), None) };
        let holder = self.state.latest_fork(source.id);
        let mut link = Link { source: source.id, holder, agent, driver, carries_steps, keep, adopts: Vec::new(), call };
        let children: HashSet<TaskId> =
            self.kept_calls(&link).filter_map(|call| Some(self.state.latest_fork(call.child?))).collect();
        let adopts = self.state.tasks[&holder]
            .children
            .iter()
            .filter(|child| children.contains(child) && self.state.tasks[child].is_live());
        link.adopts = adopts.copied().collect();
        link
    }

    pub(super) fn kept_calls(&self, link: &Link) -> impl Iterator<Item = &Call> {
        let source = &self.state.tasks[&link.source];
        link.keep
            .iter()
            .filter_map(|number| source.step(*number))
            .flat_map(|step| &step.calls)
            .map(|call| &self.state.calls[call])
    }

    /// The parent's latest call about `child`, and the number of its step.
    fn delegation(&self, parent: &Task, child: TaskId) -> Option<(u32, &Call)> {
        parent.steps.iter().enumerate().rev().find_map(|(index, step)| {
            let mut calls = step.calls.iter().rev().map(|call| &self.state.calls[call]);
            calls
                .find(|call| call.child.is_some_and(|own| self.state.latest_fork(own) == child))
                .map(|call| (index as u32 + 1, call))
        })
    }

    /// A flow's nodes up to step `last` that need not run again: none that read a result which is about to change.
    fn kept_nodes(&self, flow: &Task, last: u32, redone: Option<u32>, spec: &ForkSpec) -> Vec<u32> {
        let nodes = || {
            (1..=last).zip(&flow.steps).filter_map(|(number, step)| {
                Some((number, step.node.as_deref()?, &self.state.calls[step.calls.first()?]))
            })
        };
        let last_attempt: HashMap<&Text, u32> = nodes().map(|(number, node, _)| (&node.name, number)).collect();
        let built_on: HashSet<&str> = nodes().flat_map(|(_, node, _)| &node.needs).map(|need| &**need).collect();
        let (mut changing, mut keep) = (HashSet::new(), Vec::new());
        for (number, node, call) in
            nodes().filter(|(number, node, call)| last_attempt[&node.name] == *number && call.undoes.is_none())
        {
            let gets_new_result = redone == Some(number) || spec.results.contains_key(&call.id);
            // A failure that the flow allowed, and went on from, stands like a success.
            let has_result =
                self.state.result_for(flow, call).is_some_and(|(_, failed)| !failed || built_on.contains(node.stem()));
            let undone =
                || self.state.calls_under([call.id]).iter().any(|call| self.state.calls[call].undone_by.is_some());
            let stands = (has_result || (call.phase == CallPhase::Delegated && call.child.is_some())) && !undone();
            let outdated = node.needs.iter().any(|need| changing.contains(&**need));
            if outdated || gets_new_result || !stands {
                changing.insert(node.stem());
            }
            if !outdated && (gets_new_result || stands) {
                keep.push(number);
            }
        }
        keep
    }
}

/// Whether the parent has begun a step that saw the results of step `number`.
fn has_used(parent: &Task, number: u32) -> bool {
    match parent.step(number).and_then(|step| step.node.as_ref()) {
        // Once a flow has begun to take its calls back, it has acted on the failure of any of them.
        Some(_)
            if parent
                .steps
                .iter()
                .any(|step| step.node.as_ref().is_some_and(|later| later.name.ends_with(" (undo)"))) =>
        {
            true
        }
        Some(node) => parent.steps.iter().any(|step: &Step| {
            step.node.as_ref().is_some_and(|later| later.needs.iter().any(|need| **need == *node.stem()))
        }),
        None => parent.steps.len() as u32 > number,
    }
}
