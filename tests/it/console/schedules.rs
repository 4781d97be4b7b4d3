//! The Schedules view.

use flightdeck::protocol::*;

use super::stage::Stage;

#[test]
fn a_schedule_is_shown_paused_and_run_now() {
    let mut stage = Stage::new(80, 24);
    stage.run = None;
    stage.press(":schedules⏎").shows("No agent has `cron`");
    let mut schedule = ScheduleState {
        agent: "reporter".into(),
        timing: "0 7 * * 1-5 Europe/Paris".into(),
        prompt: "Write the morning report.".into(),
        next: Some(Time(1_800_000_000_000_000)),
        paused: false,
        last_firing: Some(Firing { at: Time(1_799_900_000_000_000), due: None, skipped: false }),
        last_run: Some(TaskId(7)),
        last_outcome: Some(TaskState::Completed),
    };
    stage.emit(EventKind::ScheduleFired { name: "morning".into(), schedule: Box::new(schedule.clone()) });
    stage.settle().shows("2027-01-15").shows("t7 completed").shows("0 7 * * 1-5 Europe/Paris");
    assert_eq!(stage.press("p").sent(), [Command::PauseSchedule { name: "morning".into(), paused: true }]);
    assert_eq!(
        stage.press("⏎").shows("Run morning now?").press("y").sent(),
        [Command::RunSchedule { name: "morning".into() }]
    );

    (schedule.paused, schedule.next) = (true, None);
    stage.emit(EventKind::ScheduleChanged { name: "morning".into(), schedule: Box::new(schedule) });
    assert_eq!(
        stage.settle().shows("paused").press("p").sent(),
        [Command::PauseSchedule { name: "morning".into(), paused: false }]
    );
}
