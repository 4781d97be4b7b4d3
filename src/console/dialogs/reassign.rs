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
    let ReassignCandidate { agent, working, queued, capacity, gained, lost } = candidate;
    let load = if working < capacity { Tone::Dim } else { Tone::Attention };
    let queue = if *queued > 0 { format!(", {queued} queued") } else { String::new() };
    Row::new()
        .left(widest(all.iter().map(|each| &each.agent.name), 24), [Tone::Strong.on(&agent.name)])
        .left(6, [Tone::Dim.on(agent.driver.to_string())])
        .fill([load.on(format!("{working} of {capacity} busy{queue}"))])
        .text(Tone::Good.on(format!("+{}", gained.len())))
        .text(Tone::Bad.on(format!("−{}", lost.len())))
        .text(Tone::Dim.on("tools"))
}

fn describe(candidate: &ReassignCandidate, document: &mut Document) {
    document.field("Role", Tone::Plain, &candidate.agent.description);
    for (label, tone, tools) in [("Gains", Tone::Good, &candidate.gained), ("Loses", Tone::Bad, &candidate.lost)] {
        if tools.is_empty() {
            document.field(label, Tone::Dim, "nothing")
        } else {
            document.field(label, tone, tools.join(", "))
        }
    }
}
