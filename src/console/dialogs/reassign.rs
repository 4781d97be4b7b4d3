//! Offers the agents that a task could go to, with their load and the tools it would gain and lose.

use super::{fork::ForkDialog, picker::Picker};
use crate::console::prelude::*;

pub fn picker(spec: ForkSpec, cx: &Context) -> impl View + use<> {
    let task = spec.task;
    let above: Vec<_> = cx.store.ancestors(task).map(|task| task.agent.clone()).collect();
    Picker {
        title: format!("Reassign {} {task} to", cx.agent_of(task)),
        options: cx.load(async move |client| {
            let mut candidates = client.candidates(task).await?;
            // The agents that handed the task down are the least likely to be wanted.
            // A variant of the task's agent, such as `coder-large` for `coder`, is the most likely.
            candidates.sort_by_key(|candidate| {
                let name = &candidate.agent.name;
                let is_above = above.iter().any(|agent| **agent == **name);
                let is_variant = above.first().is_some_and(|own| name.starts_with(&**own));
                (is_above, !is_variant)
            });
            Ok(candidates)
        }),
        empty_text: "No other agent can take this task.",
        row,
        describe,
        choose: Box::new(move |candidate, cx| {
            cx.open(ForkDialog::new(ForkSpec { agent: Some(candidate.agent.name.clone()), ..spec.clone() }, cx));
        }),
        cursor: Cursor::default(),
        pager: Pager::default(),
    }
}

fn row(candidate: &ReassignCandidate, all: &[ReassignCandidate]) -> Row {
    let load_tone = if candidate.working < candidate.capacity { Tone::Dim } else { Tone::Attention };
    let tools = match (candidate.gained.len(), candidate.lost.len()) {
        (0, 0) => "same tools".into(),
        (gained, 0) => format!("gains {}", count(gained, "tool")),
        (0, lost) => format!("loses {}", count(lost, "tool")),
        (gained, lost) => format!("gains {}, loses {lost}", count(gained, "tool")),
    };
    Row::new()
        .left(widest(all.iter().map(|each| &each.agent.name), 24) + 1, [Tone::Strong.on(&candidate.agent.name)])
        .left(widest(all.iter().map(load), 30) + 1, [load_tone.on(load(candidate))])
        .fill([Tone::Dim.on(tools)])
}

fn load(ReassignCandidate { working, queued, capacity, .. }: &ReassignCandidate) -> String {
    match (*working, *queued) {
        (0, 0) => "idle".into(),
        (_, 0) if working < capacity => format!("running {}", count(*working, "task")),
        (_, 0) => "no free slot".into(),
        _ => format!("{} waiting", count(*queued, "task")),
    }
}

fn describe(candidate: &ReassignCandidate, document: &mut Document) {
    document.field("Role", Tone::Plain, &candidate.agent.description);
    document.field("Driver", Tone::Plain, candidate.agent.driver.to_string());
    for (label, tone, tools) in [("Gains", Tone::Good, &candidate.gained), ("Loses", Tone::Bad, &candidate.lost)] {
        document.field(label, if tools.is_empty() { Tone::Dim } else { tone }, names(tools, "nothing"));
    }
}
