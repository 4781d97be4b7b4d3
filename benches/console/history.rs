//! The console on a journal of a million events, in several shapes.

use std::time::Duration;

use crate::{
    measure::*,
    past::*,
    pty::Pty,
    support::{Project, TEAM},
};

const SAMPLES: usize = 10;

pub const MANY_RUNS: Shape = Shape { runs: 11_200, children: 3, steps: 5 };
pub const HUGE_RUNS: Shape = Shape { runs: 4, children: 5_300, steps: 10 };

pub fn with_past(shape: Shape) -> (Project, u64) {
    let project = Project::new(TEAM);
    let events = Past::open(&project.state.join("journal.db")).add(shape).close();
    (project, events)
}

pub fn on_a_million_events() {
    // The third has the longest runs that are read whole. Those after it are opened from their outlines.
    let shapes = [
        MANY_RUNS,
        Shape { runs: 125_000, children: 0, steps: 0 },
        Shape { runs: 26, children: 840, steps: 10 },
        HUGE_RUNS,
        Shape { runs: 7, children: 10_000, steps: 2 },
        Shape { runs: 1, children: 5_000, steps: 49 },
    ];
    for shape in shapes {
        let (project, events) = with_past(shape);
        println!("{} events in each of {} run(s), {events} in all", events / u64::from(shape.runs), shape.runs);
        let newest = format!("t{} completed", (shape.runs - 1) * (shape.children + 1) + 1);
        report("  start to the first frame", first_frame(&project, &[], "1 Agents", SAMPLES));
        report("  start to the newest run on view", first_frame(&project, &[], &newest, SAMPLES));
        let mut console = Pty::spawn(&project.command(&[]), SIZE);
        at_rest("  at rest", console.sees(&newest));
        searches(&mut console, shape);
        if events / u64::from(shape.runs) > flightdeck::state::LONG_RUN_EVENTS {
            console.press("1").sees("This run is long");
            let select = |_| {
                let before = newest_call(&console.screen());
                let has_others = |screen: &str| newest_call(screen).is_some_and(|call| Some(call) != before);
                timed(|| _ = console.press("j").until("the calls of another task", has_others))
            };
            report("  selecting a task that has not been read", (0..SAMPLES).map(select).collect());
            println!("  {:<60} {:.1} MB resident", "after that", megabytes(console.id(), "VmRSS").unwrap());
            report("  reading every call", vec![timed(|| _ = console.press("g3").sees("p95"))]);
            println!("  {:<60} {:.1} MB resident", "after that", megabytes(console.id(), "VmRSS").unwrap());
        }
        if shape.children > 100 {
            filters(&mut console);
        }
    }
}

/// The highest id of a call on the screen.
fn newest_call(screen: &str) -> Option<u32> {
    screen.split_whitespace().filter_map(|word| word.strip_prefix('c')?.parse().ok()).max()
}

fn searches(console: &mut Pty, shape: Shape) {
    let mut time = |what: &str, text: &str, signs: &[&str], samples| {
        let time = |_| {
            console.press("1").sees("1 Agents").press(&format!(":search {text}")).sees(&format!(":search {text}"));
            // The search before this one may still be reading its last page.
            watch(console, Duration::from_millis(100));
            timed(|| _ = console.press("\r").until(what, |screen| signs.iter().any(|sign| screen.contains(sign))))
        };
        report(&format!("  search: {what}"), (0..samples).map(time).collect());
    };
    time("a common name", "report.md", &["artifact published"], SAMPLES);
    time("no hit in names, ids, errors and summaries", "no such thing", &["contains this text"], SAMPLES);
    time("the oldest task's id", "t1 lead", &["task created"], SAMPLES);
    if shape.children > 0 {
        time("an error in the oldest run", "aardvark", &[OLD_ERROR], SAMPLES);
        time("through every payload, to a hit in the oldest", "zeppelin", &[OLD_RESULT], 1);
    }
}

fn filters(console: &mut Pty) {
    for (pane, things) in [("1", "tasks"), ("2", "messages"), ("3", "calls")] {
        let time = |_| {
            console.press(pane).press("/").sees("keep filter");
            let took = timed(|| _ = console.press("§").sees(&format!("No {things} match")));
            console.press("\x1b").sees("? help");
            took
        };
        report(&format!("  a new filter on its {things}"), (0..SAMPLES).map(time).collect());
    }
    let title = |screen: &str| screen.split("Messages").nth(1).map(|rest| rest.chars().take(12).collect::<String>());
    let select = |_| {
        let before = title(&console.press("1").screen());
        timed(|| _ = console.press("j").until("another task", |screen| title(screen) != before))
    };
    report("  selecting another task", (0..SAMPLES).map(select).collect());
    let views = [("5", "overview", "Cache hits"), ("6", "timeline", "critical"), ("8", "tools", "server and tool")];
    for (key, view, sign) in views {
        let time = |_| {
            console.press("1").until("the panes", |screen| screen.contains("4 Artifacts") && !screen.contains(sign));
            timed(|| _ = console.press(key).sees(sign))
        };
        report(&format!("  opening its {view}"), (0..SAMPLES).map(time).collect());
    }
}
