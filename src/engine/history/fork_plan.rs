//! Works out what a fork would keep, drop and replace, without changing anything.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use super::undo;
use crate::{
    config::{Agent, suggest},
    engine::{Context, Result, refuse, task::end::live_subtree},
    protocol::*,
    state::{Call, CallPhase, State, Step, Task},
};

pub struct Plan {
    /// The fork of the task that was named, then one for each ancestor that has already used its result.
    pub forks: Vec<PlannedFork>,
    /// The call that takes the last fork's result, if a live task has one for it.
    pub waiting_call: Option<(TaskId, CallId)>,
    pub dropped_writes: Vec<WriteSummary>,
}

pub struct PlannedFork {
    pub source: TaskId,
    /// The task that now stands in the source's place.
    pub replaces: TaskId,
    pub agent: Arc<Agent>,
    pub driver: DriverKind,
    /// False if no steps can carry over to the new agent.
    pub carries_steps: bool,
    pub keep: Vec<u32>,
    pub adopts: Vec<TaskId>,
    /// The kept call that takes the result of the fork before this one.
    pub call: Option<CallId>,
}

pub fn describe(cx: &mut Context, spec: &ForkSpec) -> Result<ForkPlan> {
    let Plan { forks, dropped_writes, .. } = plan(cx, spec)?;
    let ancestors = forks[1..].iter().map(|fork| fork.replaces).collect();
    Ok(ForkPlan { keeps: forks[0].keep.len() as u32, ancestors, writes: dropped_writes })
}

pub fn tasks_to_end(cx: &mut Context, spec: &ForkSpec, confirmed: &[CallId]) -> Result<Vec<TaskId>> {
    let plan = confirmed_plan(cx, spec, confirmed)?;
    let live = plan.forks.iter().filter(|fork| cx.state.tasks[&fork.replaces].is_live());
    Ok(live.flat_map(|fork| live_subtree(&cx.state, fork.replaces, &fork.adopts)).collect())
}

/// Refuses if the fork would drop a write that is not among `confirmed`.
pub fn confirmed_plan(cx: &mut Context, spec: &ForkSpec, confirmed: &[CallId]) -> Result<Plan> {
    let plan = plan(cx, spec)?;
    let confirmed: HashSet<&CallId> = confirmed.iter().collect();
    let unconfirmed = plan.dropped_writes.iter().filter(|write| !confirmed.contains(&write.call));
    let list: String = unconfirmed.map(|write| format!("\n{} {} {}", write.call, write.tool, write.summary)).collect();
    if !list.is_empty() {
        return refuse(format!("a fork of {} would drop steps that wrote; confirm them first:{list}", spec.task));
    }
    Ok(plan)
}

fn plan(cx: &mut Context, spec: &ForkSpec) -> Result<Plan> {
    if cx.load_task(spec.task)?.undo.is_some() {
        return refuse(format!("{} is an undo; to try it again, undo the first task again", spec.task));
    }
    undo::refuse_during_undo(&cx.state, spec.task)?;
    let state = &*cx.state;
    let mut forks = vec![first_fork(cx, spec)?];
    let (mut child, mut waiting_call) = (forks[0].replaces, None);
    while let Some(parent) = state.tasks[&child].parent {
        let parent = &state.tasks[&state.latest_fork(parent)];
        let Some((step, call)) = delegation_of(state, parent, child) else {
            return refuse(format!("{0} no longer has the step that started {child}; fork {0} instead", parent.id));
        };
        let takes_result = (call.phase == CallPhase::Delegated || call.took_result).then_some(call.id);
        if parent.is_live() && (!call.took_result || !has_used_results(state, parent, step)) {
            waiting_call = takes_result.map(|call| (parent.id, call));
            break;
        }
        let agent = cx.cluster.agent(&parent.agent).map_err(EngineError::Refused)?.clone();
        let keep = if parent.driver.capabilities().uses_model {
            (1..=step).collect()
        } else {
            kept_nodes(state, parent, u32::MAX, Some(step), spec)
        };
        forks.push(PlannedFork::new(state, parent, agent, keep, takes_result));
        child = parent.id;
    }
    let mut dropped = BTreeSet::new();
    for fork in &forks {
        let kept = state.calls_under(fork.kept_calls(state).map(|call| call.id));
        dropped.extend(state.calls_under(state.tasks[&fork.replaces].calls()).difference(&kept));
    }
    Ok(Plan { forks, waiting_call, dropped_writes: undo::writes_among(cx, dropped) })
}

fn first_fork(cx: &Context, spec: &ForkSpec) -> Result<PlannedFork> {
    let (state, source) = (&*cx.state, &cx.state.tasks[&spec.task]);
    let agent = cx.agent(spec.agent.as_deref().unwrap_or(&source.agent))?;
    let taken = source.steps_taken();
    let last = spec.at.unwrap_or(taken);
    if last > taken {
        return refuse(format!("{} has {taken} step(s), so there is no step {last} to keep", source.id));
    }
    let keep = if source.driver.capabilities().uses_model {
        // A final answer is dropped, unless the operator follows up on it with a note.
        let drops_answer = source.step(last).is_some_and(Step::is_answer) && (spec.at.is_none() || spec.note.is_none());
        (1..=last - u32::from(drops_answer)).collect()
    } else {
        kept_nodes(state, source, last, None, spec)
    };
    let fork = PlannedFork::new(state, source, agent, keep, None);
    check_options(cx, spec, &fork).map_err(EngineError::Invalid)?;
    for corrected in spec.results.keys() {
        match fork.kept_calls(state).find(|call| call.id == *corrected) {
            None => return refuse(format!("{corrected} is not a call in the steps that the fork keeps")),
            Some(call) if call.phase == CallPhase::Delegated => {
                return refuse(format!("{corrected} still waits for its task; settle or cancel that first"));
            }
            Some(_) => {}
        }
    }
    Ok(fork)
}

/// Refuses a model or a note that the new task could not use.
fn check_options(cx: &Context, spec: &ForkSpec, fork: &PlannedFork) -> Result<(), String> {
    if let Some(model) = spec.model.as_ref().filter(|model| !cx.cluster.models.contains_key(*model)) {
        return Err(format!("the cluster has no model `{model}`; {}", suggest(model, cx.cluster.models.keys())));
    }
    let (capabilities, name) = (fork.driver.capabilities(), &fork.agent.name);
    let has_unused_model = spec.model.is_some() && !capabilities.uses_cluster_model();
    let has_unused_note = spec.note.is_some() && fork.carries_steps && !capabilities.takes_messages;
    if has_unused_model && capabilities.is_external {
        Err(format!("`{name}` is a remote agent, so it takes no model"))
    } else if has_unused_model && capabilities.has_own_model {
        Err(format!("`{name}` is an external agent, which chooses its own model"))
    } else if has_unused_model || has_unused_note {
        Err(format!("a flow drives `{name}`, so it takes no model and no note"))
    } else {
        Ok(())
    }
}

impl PlannedFork {
    fn new(state: &State, source: &Task, agent: Arc<Agent>, keep: Vec<u32>, call: Option<CallId>) -> Self {
        let is_same_agent = agent.name == source.agent;
        let driver = if is_same_agent && source.skill.is_some() { source.driver } else { agent.driver() };
        let carries_steps = match driver.capabilities().keeps_steps {
            KeepsSteps::ForAnyAgent => source.driver.capabilities().keeps_steps == KeepsSteps::ForAnyAgent,
            KeepsSteps::ForSameAgent => is_same_agent && driver == source.driver,
            KeepsSteps::Never => false,
        };
        let (keep, call) = if carries_steps { (keep, call) } else { (Vec::new(), None) };
        let replaces = state.latest_fork(source.id);
        let mut fork =
            Self { source: source.id, replaces, agent, driver, carries_steps, keep, adopts: Vec::new(), call };
        let kept: HashSet<TaskId> =
            fork.kept_calls(state).filter_map(|call| Some(state.latest_fork(call.child?))).collect();
        let children = state.tasks[&replaces].children.iter().copied();
        fork.adopts = children.filter(|child| kept.contains(child) && state.tasks[child].is_live()).collect();
        fork
    }

    pub fn kept_calls<'a>(&'a self, state: &'a State) -> impl Iterator<Item = &'a Call> {
        let steps = self.keep.iter().filter_map(|number| state.tasks[&self.source].step(*number));
        steps.flat_map(|step| &step.calls).map(|call| &state.calls[call])
    }
}

/// The parent's latest call about `child`, and the number of its step.
fn delegation_of<'a>(state: &'a State, parent: &Task, child: TaskId) -> Option<(u32, &'a Call)> {
    for (index, step) in parent.steps.iter().enumerate().rev() {
        let mut calls = step.calls.iter().rev().map(|call| &state.calls[call]);
        if let Some(call) = calls.find(|call| call.child.is_some_and(|own| state.latest_fork(own) == child)) {
            return Some((index as u32 + 1, call));
        }
    }
    None
}

/// A flow's nodes up to step `last` that need not run again, which leaves out any that read a result that will change.
fn kept_nodes(state: &State, flow: &Task, last: u32, redone: Option<u32>, spec: &ForkSpec) -> Vec<u32> {
    let steps = (1..=last).zip(&flow.steps);
    let nodes: Vec<_> = steps
        .filter_map(|(number, step)| Some((number, step.node.as_deref()?, &state.calls[step.calls.first()?])))
        .collect();
    let last_attempt: HashMap<&Text, u32> = nodes.iter().map(|(number, node, _)| (&node.name, *number)).collect();
    let needed: HashSet<&str> = nodes.iter().flat_map(|(_, node, _)| &node.needs).map(|need| &**need).collect();
    let (mut changing, mut keep) = (HashSet::new(), Vec::new());
    for &(number, node, call) in &nodes {
        if last_attempt[&node.name] != number || call.undoes.is_some() {
            continue;
        }
        let gets_new_result = redone == Some(number) || spec.results.contains_key(&call.id);
        // A failure that the flow allowed, and went on from, stands like a success.
        let has_result =
            state.result_for(flow, call).is_some_and(|(_, failed)| !failed || needed.contains(node.stem()));
        let is_undone = || state.calls_under([call.id]).iter().any(|call| state.calls[call].undone_by.is_some());
        let stands = (has_result || (call.phase == CallPhase::Delegated && call.child.is_some())) && !is_undone();
        let is_outdated = node.needs.iter().any(|need| changing.contains(&**need));
        if is_outdated || gets_new_result || !stands {
            changing.insert(node.stem());
        }
        if !is_outdated && (gets_new_result || stands) {
            keep.push(number);
        }
    }
    keep
}

/// Whether the parent has begun a step that saw the results of step `number`.
fn has_used_results(state: &State, parent: &Task, number: u32) -> bool {
    let Some(node) = parent.step(number).and_then(|step| step.node.as_ref()) else {
        return parent.steps.len() as u32 > number;
    };
    // Once a flow has begun to take its calls back, it has acted on the failure of any of them.
    let is_compensating = parent.calls().any(|call| state.calls[&call].undoes.is_some());
    let mut needs = parent.steps.iter().filter_map(|step| step.node.as_ref()).flat_map(|later| &later.needs);
    is_compensating || needs.any(|need| **need == *node.stem())
}
