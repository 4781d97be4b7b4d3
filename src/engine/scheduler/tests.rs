//! The scheduler alone, on a journal in memory.

use std::time::Duration;

use serde_json::json;
use tokio::sync::oneshot;

use super::{Scheduler, work_queue};
use crate::{
    engine::{
        Context,
        task::end,
        testing::{context, open_call, start_run},
    },
    protocol::*,
};

const TIMEOUT: Duration = Duration::from_secs(10);

fn show_events(scheduler: &mut Scheduler, cx: &mut Context) {
    while let Some(event) = cx.outbox.events.pop_front() {
        scheduler.on_event(cx, &event);
    }
}

#[test]
fn a_freed_slot_goes_to_the_highest_priority_and_then_the_oldest() {
    let (cx, mut scheduler) = (&mut *context("{ a: { max_concurrency: 1 } }"), Scheduler::default());
    let tasks = [(); 4].map(|()| start_run(cx, "a"));
    assert_eq!(tasks.map(|task| scheduler.slots.request(cx, task, None, TIMEOUT)), [true, false, false, false]);
    work_queue::prioritise(cx, QueueEntry::Task(tasks[3]), 5).unwrap();
    show_events(&mut scheduler, cx);
    assert!(!scheduler.slots.request(cx, tasks[3], None, TIMEOUT));
    for (ending, next) in [(0, 3), (3, 1), (1, 2)] {
        end::cancel(cx, tasks[ending], "done");
        show_events(&mut scheduler, cx);
        assert_eq!(cx.outbox.woken.back(), Some(&tasks[next]));
        assert!(scheduler.slots.request(cx, tasks[next], None, TIMEOUT));
        assert_eq!(scheduler.slots.taken(), 1);
    }
}

#[test]
fn each_host_has_its_own_slots() {
    let (cx, mut scheduler) = (&mut *context("{ a: { max_concurrency: 1 } }"), Scheduler::default());
    let granted = [None, Some(7), Some(7)].map(|host| {
        let task = start_run(cx, "a");
        scheduler.slots.request(cx, task, host, TIMEOUT)
    });
    assert_eq!((granted, scheduler.slots.load_of("a")), ([true, true, false], (2, 1)));
}

#[tokio::test(start_paused = true)]
async fn working_time_runs_only_while_a_task_holds_its_slot() {
    let (cx, mut scheduler) = (&mut *context("{ a: {} }"), Scheduler::default());
    let task = start_run(cx, "a");
    scheduler.slots.request(cx, task, None, TIMEOUT);
    tokio::time::advance(Duration::from_secs(6)).await;
    scheduler.slots.release(cx, task);
    tokio::time::advance(Duration::from_secs(100)).await;
    scheduler.slots.request(cx, task, None, TIMEOUT);
    tokio::time::advance(Duration::from_secs(3)).await;
    assert_eq!(scheduler.take_overdue(cx), []);
    tokio::time::advance(Duration::from_secs(1)).await;
    assert_eq!(scheduler.take_overdue(cx), [task]);
}

#[test]
fn queued_work_waits_for_its_keys() {
    let (cx, mut scheduler) = (&mut *context("{ lead: { subagents: [a] }, a: {} }"), Scheduler::default());
    let lead = start_run(cx, "lead");
    scheduler.runs.drive(lead);
    let calls = ["docs/a", "./docs/a", "docs/b"].map(|key| {
        let call = open_call(cx, lead, "claim", json!({"description": "work"}));
        work_queue::enqueue(cx, call, WorkItem { agents: vec!["a".into()], priority: 0, keys: vec![key.into()] })
            .unwrap();
        call
    });
    let mut assign = |cx: &mut Context| {
        show_events(&mut scheduler, cx);
        assert!(scheduler.assign_queued_work(cx, &|_| 0));
        calls.map(|call| cx.state.calls[&call].child)
    };
    let [Some(first), None, Some(_)] = assign(cx) else { panic!("two items with one key were started together") };
    end::complete(cx, first, Payload::default());
    assert!(assign(cx)[1].is_some());
}

#[test]
fn a_client_hears_when_its_own_run_is_idle() {
    let mut scheduler = Scheduler::default();
    let (own, other) = (TaskId(1), TaskId(2));
    let (responder, _answer) = oneshot::channel();
    scheduler.runs.await_idle(Some(vec![own]), responder);
    for run in [own, other] {
        scheduler.runs.set_busy(run, run, true);
    }
    assert!(scheduler.runs.take_idle_waiters(|_| false).is_empty());
    scheduler.runs.set_busy(own, own, false);
    assert!(scheduler.runs.take_idle_waiters(|_| true).is_empty());
    assert_eq!(scheduler.runs.take_idle_waiters(|_| false).len(), 1);
}
