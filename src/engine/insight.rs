//! Answers what a console cannot work out from events: a message as A2A states it, and what the process takes.

use std::time::Duration;

use super::{Engine, Result, refuse};
use crate::{a2a, protocol::*};

const LONGEST_MESSAGE: u64 = 1 << 20;
/// Linux counts a process's time in these units, whatever its own clock.
const TICK: Duration = Duration::from_millis(10);

impl Engine {
    pub(super) fn a2a_message(&mut self, task: TaskId, seq: Seq) -> Result<serde_json::Value> {
        let run = self.recall(task)?.run;
        let Some(message) = self.state.runs[&run].messages.iter().find(|it| (it.seq, it.task) == (seq, task)) else {
            return refuse(format!("event {seq} is not a message of {task}"));
        };
        if message.text.bytes() > LONGEST_MESSAGE {
            return refuse("it is over 1 MiB; `flightdeck messages --json` prints it");
        }
        Ok(serde_json::json!(a2a::message(&self.state, run, message, &self.journal.text(&message.text)?)))
    }
}

/// `None` where there is no `/proc`.
pub fn footprint() -> Option<ProcessStats> {
    let [stat, status] = ["stat", "status"].map(|file| std::fs::read_to_string(format!("/proc/self/{file}")).ok());
    let (stat, status) = (stat?, status?);
    // After the name in brackets, the 12th and 13th fields are user and system time.
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    let ticks: u32 = times.map(|ticks| ticks.parse::<u32>().ok()).sum::<Option<_>>()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.split_whitespace().next()?;
    Some(ProcessStats { cpu: TICK * ticks, resident: kibibytes.parse::<u64>().ok()? << 10 })
}
