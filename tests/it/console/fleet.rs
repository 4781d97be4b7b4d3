//! The Fleet view on scripted answers. `tests/interop` has it on real workers.

use flightdeck::protocol::*;
use insta::assert_snapshot;

use super::stage::{START, Stage};

pub fn worker(name: &str, state: WorkerState, tasks: &[u32]) -> WorkerView {
    let agents = vec![WorkerLoad { agent: "analyst".into(), working: tasks.len(), capacity: 4, error: None }];
    let tasks = Vec::from_iter(tasks.iter().copied().map(TaskId));
    WorkerView { name: name.into(), state, joined: Time(START), agents, tasks, taken: 7 }
}

fn with_fleet(workers: Vec<WorkerView>) -> Stage {
    let mut stage = Stage::sales_report(80, 24);
    let agents = vec![FleetAgent { name: "analyst".into(), workers: workers.len(), waiting: 2 }];
    stage.fleet = FleetView { url: "nats://127.0.0.1:4222".into(), error: None, agents, workers };
    stage.wait(1000).press("L");
    stage
}

#[test]
fn workers_are_listed_with_their_load_and_tasks() {
    let (busy, leaving) = (worker("north", WorkerState::Ready, &[3, 5]), worker("south", WorkerState::Draining, &[]));
    let mut stage = with_fleet(vec![worker("west", WorkerState::Silent, &[1]), busy, leaving]);
    assert_snapshot!(stage.screen());
}

#[test]
fn an_empty_fleet_says_why_and_the_top_line_flags_it() {
    Stage::new(80, 24).lacks("L fleet").press("L").shows("Every agent runs in this process");
    let mut stage = with_fleet(Vec::new());
    stage.shows("No worker has joined").shows("2 tasks queued").shows("no worker for analyst");
    stage.fleet.error = Some("NATS refused the connection".into());
    stage.wait(1000).shows("NATS refused the connection").shows("workers unreachable");
}
