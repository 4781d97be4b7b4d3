//! The processor time and memory that the engine's process takes.

use std::time::Duration;

use crate::protocol::ProcessStats;

/// Linux counts a process's time in these units, whatever its own clock.
const TICK: Duration = Duration::from_millis(10);

/// `None` where there is no `/proc`.
pub fn process_stats() -> Option<ProcessStats> {
    let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    // After the name in brackets, the 12th and 13th fields are user and system time.
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    let ticks: u32 = times.map(|ticks| ticks.parse::<u32>().ok()).sum::<Option<_>>()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.split_whitespace().next()?;
    Some(ProcessStats { cpu: TICK * ticks, resident: kibibytes.parse::<u64>().ok()? << 10 })
}
