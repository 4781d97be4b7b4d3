//! How a schedule's last firing is described. The console and the CLI share this.

use super::State;
use crate::protocol::*;

impl State {
    /// The state of the schedule's last run: `working` while it is open.
    pub fn schedule_outcome(&self, schedule: &ScheduleState) -> Option<TaskState> {
        let is_open = schedule.last_run.and_then(|run| self.runs.get(&run)).is_some_and(|run| run.is_open());
        if is_open { Some(TaskState::Working) } else { schedule.last_outcome }
    }

    /// For example, `t4 completed` or `skipped; t4 needs you`.
    pub fn describe_last_firing(&self, schedule: &ScheduleState) -> String {
        let Some(firing) = schedule.last_firing else { return "has not fired".into() };
        let Some(run) = schedule.last_run else { return "could not start; see the notices".into() };
        let outcome = if self.inbox.values().any(|item| item.run == run) {
            "needs you".into()
        } else {
            self.schedule_outcome(schedule).unwrap_or(TaskState::Working).to_string()
        };
        format!("{}{run} {outcome}", if firing.skipped { "skipped; " } else { "" })
    }
}
