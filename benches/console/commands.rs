//! The commands that read or prune history, on a small journal and on very large ones. Output is thrown away.

use std::{
    process::Stdio,
    time::{Duration, Instant},
};

use crate::{history::*, measure::*, past::*, pty::Pty, support::*};

const LISTINGS: [&str; 6] = ["tasks", "calls", "messages", "artifacts", "inbox", "events"];

/// How many of the newest events `--since` asks for.
const RECENT_EVENTS: u64 = 1000;

fn time_of_event(project: &Project, seq: u64) -> String {
    let reader = flightdeck::journal::JournalReader::open(&project.state.join("journal.db")).unwrap();
    reader.events_by_number(&[seq]).unwrap()[0].at.timestamp().to_string()
}

fn time(project: &Project, arguments: &[&str]) {
    let (began, cpu_before, mut peak) = (Instant::now(), children_cpu(), 0.0);
    let mut command = project.command(arguments).stdout(Stdio::null()).spawn().unwrap();
    while command.try_wait().unwrap().is_none() {
        peak = megabytes(command.id(), "VmHWM").unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(1));
    }
    assert!(command.wait().unwrap().success());
    let (wall, cpu) = (began.elapsed().as_millis(), (children_cpu() - cpu_before).as_millis());
    println!("  {:<52}{wall:>7} ms{cpu:>7} ms of CPU{peak:>7.0} MB at the peak", arguments.join(" "));
}

fn in_console(what: &str, console: &mut Pty, keys: &str, sign: &str) {
    let wall = timed(|| _ = console.press(keys).sees(sign)).as_millis();
    println!("  {what:<52}{wall:>7} ms{:>24.0} MB at the peak", megabytes(console.id(), "VmHWM").unwrap());
}

fn export_and_replay(project: &Project) {
    time(project, &["export", "t1", "-o", "run"]);
    let mut console = Pty::spawn(&project.command(&["replay", "run"]), SIZE);
    in_console("replay, to its first frame", &mut console, "", "t1 completed");
    in_console("  one event back", &mut console, ",", "1 working");
    in_console("  a search of its payloads", &mut console, ":search zeppelin\r", OLD_RESULT);
}

pub fn at_several_sizes() {
    for (what, shape) in [
        ("a small journal", Shape { runs: 10, children: 3, steps: 5 }),
        ("runs of 10,000 tasks", Shape { runs: 2, children: 10_000, steps: 2 }),
        ("tasks of 2,000 steps", Shape { runs: 2, children: 1, steps: 2_000 }),
        ("many runs", MANY_RUNS),
        ("huge runs", HUGE_RUNS),
    ] {
        let (project, events) = with_past(shape);
        println!("{what}: {} runs, {events} events", shape.runs);
        for listing in LISTINGS {
            time(&project, &[listing]);
            time(&project, &[listing, "--json"]);
        }
        let since = time_of_event(&project, events.saturating_sub(RECENT_EVENTS).max(1));
        for listing in LISTINGS {
            time(&project, &[listing, "--run", "t1"]);
            time(&project, &[listing, "--since", &since]);
        }
        time(&project, &["calls", "--json", "--since", &since]);
        for report in ["runs", "usage"] {
            time(&project, &[report]);
            time(&project, &[report, "--json"]);
            time(&project, &[report, "--since", &since]);
        }
        time(&project, &["artifact", "a1"]);
        export_and_replay(&project);
        time(&project, &["prune", "--older-than", "0"]);
    }
}

pub fn large_artifact() {
    println!("an artifact of 100 MB");
    let project = Project::new(TEAM);
    let file = project.state.join("journal.db");
    let mut past = Past::open(&file);
    let rows = "an order,north,12.50\n".repeat(100_000_000 / 21);
    past.add_run(Shape { runs: 1, children: 1, steps: 2 }, "orders.csv", rows.as_bytes());
    past.close();
    time(&project, &["artifacts", "--json"]);
    time(&project, &["artifact", "a1"]);
    export_and_replay(&project);
    let mut console = Pty::spawn(&project.command(&[]), SIZE);
    in_console("the console, to its preview", &mut console, "", "12.50");
    in_console("  its first page", &mut console, "4\r", "more lines");
    in_console("  its last page", &mut console, &"l".repeat(400), "page 382 of 382");
    in_console("  saving it", console.press("s").sees("Save a1"), "\r", "Saved as");
}
