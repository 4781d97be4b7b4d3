//! Starts a run when a schedule's time has come.
//!
//! A firing, its run and the schedule's next time are committed together, so no crash repeats a firing. The next time is
//! always after the present, so any amount of downtime leads to one catch-up run. Every function is told what time it is.

#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, time::Duration};

use crate::{
    config::{Cluster, NamedSchedule, Overlap, suggest},
    engine::{Context, Result, refuse, step::final_answer::validate_input, task::create},
    protocol::*,
    secrets::Secrets,
    state::State,
};

/// A clock that goes back by more than this was wrong before. After a smaller step, no firing is repeated.
const CLOCK_CORRECTION: Duration = Duration::from_secs(3 * 60 * 60);

/// The state that each of the cluster's schedules has, or gets when an engine first sees it.
pub fn schedule_states(
    cluster: &Cluster,
    state: &State,
    secrets: &Secrets,
    now: Time,
) -> BTreeMap<Text, ScheduleState> {
    let schedules = cluster.schedules();
    let mut unmatched = state.schedules.clone();
    let mut earlier = BTreeMap::new();
    // The third pass finds an edited schedule. The second finds one that was renamed, or moved in its agent's list.
    for (same_name, same_timing) in [(true, true), (false, true), (true, false)] {
        for NamedSchedule { name, agent, schedule, .. } in &schedules {
            if earlier.contains_key(name) {
                continue;
            }
            let timing = schedule.timing.to_string();
            let found = unmatched.iter().find(|(old_name, old)| {
                let is_same_job = old.agent == agent.name && *old.timing == *timing;
                (!same_name || *old_name == name) && (!same_timing || is_same_job)
            });
            if let Some(old) = found.map(|(old_name, _)| old_name.clone()).and_then(|old| unmatched.remove(&old)) {
                earlier.insert(name.clone(), old);
            }
        }
    }
    let mut states = BTreeMap::new();
    for NamedSchedule { name, agent, schedule, .. } in schedules {
        let (old, timing) = (earlier.get(&name), Text::from(schedule.timing.to_string()));
        let next = match old {
            Some(old) if old.paused || old.timing == timing => old.next,
            _ => schedule.timing.next_after(now, now),
        };
        let state = ScheduleState {
            agent: agent.name.clone(),
            timing,
            prompt: summary_line(&secrets.redact(&schedule.prompt), 200).into(),
            next,
            paused: old.is_some_and(|old| old.paused),
            last_firing: old.and_then(|old| old.last_firing),
            last_run: old.and_then(|old| old.last_run),
            last_outcome: old.and_then(|old| old.last_outcome),
        };
        states.insert(name, state);
    }
    states
}

/// Journals the schedules that the definitions in force have added, changed or removed.
pub fn sync(cx: &mut Context, now: Time) {
    let states = schedule_states(&cx.cluster, &cx.state, &cx.secrets, now);
    let removed: Vec<Text> = cx.state.schedules.keys().filter(|name| !states.contains_key(*name)).cloned().collect();
    for name in removed {
        cx.record(None, EventKind::ScheduleRemoved { name });
    }
    for (name, state) in states {
        update(cx, name, state);
    }
}

fn update(cx: &mut Context, name: Text, state: ScheduleState) {
    if cx.state.schedules.get(&name) != Some(&state) {
        cx.record(None, EventKind::ScheduleChanged { name, schedule: Box::new(state) });
    }
}

/// Fires each schedule that is due, and returns the time of the next firing. Call [`sync`] first.
pub fn fire_due(cx: &mut Context, now: Time) -> Option<Time> {
    let cluster = cx.cluster.clone();
    for named in cluster.schedules() {
        let Some(mut state) = cx.state.schedules.get(&named.name).cloned() else { continue };
        let later = Time(now.0 + CLOCK_CORRECTION.as_micros() as i64);
        if let Some(latest) = named.schedule.timing.next_after(later, later)
            && state.next.is_some_and(|next| next > latest)
        {
            cx.warn_cluster(&format!("The clock has gone back, so the schedule {} starts afresh.", named.name));
            state.next = named.schedule.timing.next_after(now, now);
            update(cx, named.name.clone(), state.clone());
        }
        let Some(due) = state.next.filter(|due| *due <= now) else { continue };
        let blocker = blocking_run(cx, &named, &state);
        if let Some(run) = blocker {
            // One notice is enough for a run that stays open over many firings.
            if !state.last_firing.is_some_and(|last| last.skipped) {
                cx.warn_cluster(&format!("The schedule {} is skipped while its last run, {run}, is open.", named.name));
            }
        } else if let Err(error) = start_run(cx, &named, &mut state) {
            cx.warn_cluster(&format!("The schedule {} started nothing: {error}", named.name));
            (state.last_run, state.last_outcome) = (None, Some(TaskState::Failed));
        }
        state.next = named.schedule.timing.next_after(now, due);
        record_firing(cx, named.name, state, Firing { at: now, due: Some(due), skipped: blocker.is_some() });
    }
    cx.state.schedules.values().filter_map(|state| state.next).min()
}

fn blocking_run(cx: &Context, named: &NamedSchedule, state: &ScheduleState) -> Option<RunId> {
    let run = cx.state.runs.get(&state.last_run?)?;
    (run.is_open() && named.schedule.overlap == Overlap::Skip).then_some(run.id)
}

fn start_run(cx: &mut Context, named: &NamedSchedule, state: &mut ScheduleState) -> Result<RunId> {
    let description = validate_input(named.agent, &named.schedule.prompt, None).map_err(EngineError::Invalid)?;
    let trigger = Some(format!("schedule:{}", named.name).into());
    let root = NewTask { trigger, ..create::new_task(cx, named.agent, &description, None) };
    let run = create::create_run(cx, root, None);
    (state.last_run, state.last_outcome) = (Some(run), None);
    Ok(run)
}

fn record_firing(cx: &mut Context, name: Text, mut state: ScheduleState, firing: Firing) {
    state.last_firing = Some(firing);
    cx.record(None, EventKind::ScheduleFired { name, schedule: Box::new(state) });
    cx.commit_soon();
}

fn find<'a>(
    cx: &mut Context,
    cluster: &'a Cluster,
    name: &str,
    now: Time,
) -> Result<(NamedSchedule<'a>, ScheduleState)> {
    let mut schedules = cluster.schedules();
    let Some(index) = schedules.iter().position(|named| *named.name == *name) else {
        let names: Vec<String> = schedules.iter().map(|named| named.name.to_string()).collect();
        return refuse(format!("there is no schedule `{name}`; {}", suggest(name, &names)));
    };
    sync(cx, now);
    Ok((schedules.swap_remove(index), cx.state.schedules[name].clone()))
}

/// The times that pass while a schedule is paused are not caught up.
pub fn set_paused(cx: &mut Context, name: &str, paused: bool, now: Time) -> Result<String> {
    let cluster = cx.cluster.clone();
    let (named, mut state) = find(cx, &cluster, name, now)?;
    if state.paused != paused {
        state.paused = paused;
        state.next = if paused { None } else { named.schedule.timing.next_after(now, now) };
        update(cx, named.name, state);
    }
    Ok(format!("The schedule {name} is {}.", if paused { "paused" } else { "on" }))
}

/// Starts a run now, even if the schedule is paused. Its next time stays as it is.
pub fn run_now(cx: &mut Context, name: &str, now: Time) -> Result<CommandOutput> {
    let cluster = cx.cluster.clone();
    let (named, mut state) = find(cx, &cluster, name, now)?;
    if let Some(run) = blocking_run(cx, &named, &state) {
        return refuse(format!("the last run of {name}, {run}, is still open; let it finish, or cancel it"));
    }
    let run = start_run(cx, &named, &mut state)?;
    let message = format!("Started {run} on {}.", named.agent.name);
    record_firing(cx, named.name, state, Firing { at: now, due: None, skipped: false });
    Ok(CommandOutput { task: Some(run), message })
}

/// Keeps the outcome of a schedule's last run, since the run itself leaves memory and may be pruned.
pub fn on_task_ended(cx: &mut Context, task: TaskId, outcome: TaskState) {
    let Some(run) = cx.state.tasks.get(&task).map(|task| task.run) else { return };
    if cx.state.runs[&run].root != task {
        return;
    }
    if let Some((name, state)) = cx.state.schedules.iter().find(|(_, state)| state.last_run == Some(run)) {
        let (name, state) = (name.clone(), ScheduleState { last_outcome: Some(outcome), ..state.clone() });
        update(cx, name, state);
    }
}
