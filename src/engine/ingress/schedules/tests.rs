//! Schedules under a simulated clock. A restart is a new context that has only the committed events.

use std::{collections::BTreeSet, sync::Arc};

use jiff::{
    ToSpan,
    civil::{Weekday, date},
    tz::TimeZone,
};

use super::*;
use crate::engine::{
    task::end,
    testing::{MemoryStore, context},
};

const MINUTE: i64 = 60_000_000;
const HOUR: i64 = 60 * MINUTE;

/// Its start and its end.
type Period = (Time, Time);

fn time(text: &str) -> Time {
    Time(text.parse::<jiff::Timestamp>().unwrap().as_microsecond())
}

fn with_schedules(entries: &str, now: Time) -> Box<Context> {
    let mut cx = context(&format!("{{ a: {{ on: [{entries}] }} }}"));
    sync(&mut *cx, now);
    cx
}

/// The times of `hours` and `minute` in Paris in 2027, worked out from the calendar and without the cron library.
fn paris_times(hours: &[i8], minute: i8, only_weekdays: bool) -> Vec<Time> {
    let (paris, mut times) = (TimeZone::get("Europe/Paris").unwrap(), Vec::new());
    for day in date(2027, 1, 1).series(1.day()).take(365) {
        if only_weekdays && matches!(day.weekday(), Weekday::Saturday | Weekday::Sunday) {
            continue;
        }
        for hour in hours {
            // On 28 March 02:00 becomes 03:00. On 31 October the hour from 02:00 comes twice, and the first counts.
            let is_in_gap = day == date(2027, 3, 28) && *hour == 2;
            let local = if is_in_gap { day.at(3, 0, 0, 0) } else { day.at(*hour, minute, 0, 0) };
            times.push(Time(paris.to_ambiguous_timestamp(local).earlier().unwrap().as_microsecond()));
        }
    }
    times
}

/// Runs until `end`, and returns when each firing was due, when it happened, and the periods without an engine.
fn simulate(entry: &str, start: Time, end: Time, seed: Option<u64>) -> (Vec<Period>, Vec<Period>) {
    let mut random = fastrand::Rng::with_seed(seed.unwrap_or_default());
    let mut cx = with_schedules(entry, start);
    let (mut now, mut downtimes) = (start, Vec::new());
    let mut journal: Vec<Arc<Event>> = cx.outbox.events.drain(..).collect();
    while now < end {
        let next = fire_due(&mut *cx, now).unwrap();
        let open: Vec<RunId> = cx.state.runs.values().filter(|run| run.is_open()).map(|run| run.id).collect();
        for run in open {
            end::cancel(&mut *cx, run, "its work is done");
        }
        cx.unload_closed_runs();
        let is_killed = seed.is_some() && random.usize(..40) == 0;
        let loses_events = is_killed && random.bool();
        if !loses_events {
            journal.extend(cx.outbox.events.drain(..));
        }
        if !is_killed {
            // The engine also wakes between firings.
            now = if random.usize(..4) == 0 { Time(random.i64(now.0..next.0)) } else { next };
            continue;
        }
        let back = Time(now.0 + [0, random.i64(0..HOUR), random.i64(0..100 * HOUR)][random.usize(..3)]);
        downtimes.push((now, back));
        now = back;
        let mut state = State::default();
        for event in journal.iter().rev().filter(|event| event.run.is_none()).take(1) {
            state.apply(event).unwrap();
        }
        cx = Box::new(Context::new(
            state,
            cx.cluster.clone(),
            Secrets::default(),
            cx.inputs.clone(),
            MemoryStore::default(),
        ));
        sync(&mut *cx, now);
    }
    let (mut firings, mut runs) = (Vec::new(), 0);
    for event in &journal {
        match &event.kind {
            EventKind::ScheduleFired { schedule, .. } => {
                firings.extend(schedule.last_firing.map(|firing| (firing.due.unwrap(), firing.at)));
            }
            EventKind::TaskCreated(_) => runs += 1,
            _ => {}
        }
    }
    assert_eq!(runs, firings.len());
    (firings, downtimes)
}

#[test]
fn a_year_with_clock_changes_downtime_and_kills_fires_each_time_at_most_once() {
    let (start, end) = (time("2027-01-01T00:00+01"), time("2028-01-01T00:00+01"));
    let every = |step: i64| (1..).map(|count| Time(start.0 + count * step)).take_while(|at| *at < end).collect();
    let cases: [(&str, Vec<Time>); 5] = [
        ("cron: '0 7 * * 1-5', timezone: Europe/Paris", paris_times(&[7], 0, true)),
        ("cron: '30 2 * * *', timezone: Europe/Paris", paris_times(&[2], 30, false)),
        ("cron: '30 2,14 * * *', timezone: europe/paris", paris_times(&[2, 14], 30, false)),
        ("cron: '0 * * * *', timezone: Europe/Paris", every(HOUR)),
        ("every_seconds: 25200", every(7 * HOUR)),
    ];
    for (timing, times) in cases {
        let entry = format!("{{ {timing}, prompt: go }}");
        let on_time: Vec<_> = times.iter().map(|at| (*at, *at)).collect();
        assert_eq!(simulate(&entry, start, end, None).0, on_time, "{timing}");

        let mut catch_ups = 0;
        for seed in 0..3 {
            let (firings, downtimes) = simulate(&entry, start, end, Some(seed));
            let mut owed: BTreeSet<Time> = times.iter().copied().collect();
            for (due, at) in firings {
                assert_eq!(owed.first(), Some(&due), "{timing}, seed {seed}: a time was repeated or passed over");
                if at != due {
                    assert!(downtimes.iter().any(|(_, back)| *back == at), "{timing}, seed {seed}: it was late");
                    catch_ups += 1;
                }
                // One firing stands for every time that was missed.
                owed = owed.split_off(&Time(at.0 + 1));
            }
            assert!(owed.is_empty() || downtimes.last().unwrap().1 >= end, "{timing}, seed {seed}: {owed:?}");
        }
        assert!(catch_ups > 0, "{timing}");
    }
}

#[test]
fn a_clock_that_is_set_back_repeats_nothing() {
    let mut cx =
        with_schedules("{ cron: '0 7 * * *', timezone: UTC, prompt: go, overlap: allow }", time("2027-05-01T06:00Z"));
    for now in ["2027-05-01T07:00Z", "2027-05-01T06:30Z", "2027-05-01T07:00Z", "2027-05-01T07:01Z"] {
        sync(&mut *cx, time(now));
        assert_eq!(fire_due(&mut *cx, time(now)), Some(time("2027-05-02T07:00Z")));
    }
    assert_eq!(cx.state.runs.len(), 1);
}

#[test]
fn firings_are_skipped_with_one_notice_while_the_last_run_is_open() {
    for (overlap, runs, notices) in [("skip", 1, 1), ("allow", 3, 0)] {
        let mut cx = with_schedules(&format!("{{ every_seconds: 60, prompt: go, overlap: {overlap} }}"), Time(0));
        for minute in 1..=3 {
            fire_due(&mut *cx, Time(minute * MINUTE));
        }
        let warnings = cx.outbox.events.iter().filter(|event| matches!(event.kind, EventKind::Warning { .. }));
        assert_eq!((cx.state.runs.len(), warnings.count()), (runs, notices));
    }
}

#[test]
fn a_pause_follows_its_schedule_through_edits_and_is_not_caught_up() {
    let (hourly, daily) = ("{ every_seconds: 3600, prompt: one }", "{ every_seconds: 86400, prompt: two }");
    let mut cx = with_schedules(&format!("{hourly}, {daily}"), Time(0));
    set_paused(&mut *cx, "a", true, Time(0)).unwrap();
    for entries in [format!("{daily}, {hourly}"), format!("{daily}, {{ every_seconds: 60, prompt: one }}")] {
        cx.cluster = with_schedules(&entries, Time(0)).cluster.clone();
        sync(&mut *cx, Time(HOUR));
        assert_eq!(fire_due(&mut *cx, Time(2 * HOUR)), Some(Time(24 * HOUR)));
        assert!(cx.state.schedules["a-2"].paused);
    }
    set_paused(&mut *cx, "a-2", false, Time(3 * HOUR)).unwrap();
    assert_eq!(fire_due(&mut *cx, Time(3 * HOUR)), Some(Time(3 * HOUR + MINUTE)));
    assert!(cx.state.runs.is_empty());
}

#[test]
fn a_schedule_goes_on_after_a_clock_that_was_far_ahead_is_corrected() {
    let now = time("2027-01-02T10:00:30Z");
    for entry in ["{ cron: '* * * * *', prompt: go }", "{ every_seconds: 60, prompt: go }"] {
        let mut cx = with_schedules(entry, now);
        fire_due(&mut *cx, Time(now.0 + HOUR));
        assert!(fire_due(&mut *cx, now).unwrap().0 > now.0 + HOUR, "a small step back repeats nothing");
        fire_due(&mut *cx, Time(now.0 + 720 * HOUR));
        assert!(fire_due(&mut *cx, now).unwrap().0 <= now.0 + MINUTE);
    }
}
