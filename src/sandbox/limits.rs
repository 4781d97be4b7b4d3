//! Limits on the processes and the memory of a whole process group.
//!
//! The kernel's own limits do not fit: `RLIMIT_NPROC` does not bind root, and `RLIMIT_AS` counts one process at a time
//! and stops runtimes that only reserve addresses. So the group is measured while it runs.

use std::time::Duration;

use rustix::process::Pid;

use super::{ProcessExit, ResourceLimits};
use crate::system;

const CHECK_INTERVAL: Duration = Duration::from_millis(200);

impl ResourceLimits {
    /// Resolves when the group has passed a limit.
    pub(super) async fn exceeded_by(self, group: Pid) -> ProcessExit {
        loop {
            tokio::time::sleep(CHECK_INTERVAL).await;
            if let Ok(Some(exit)) = tokio::task::spawn_blocking(move || self.check(group)).await {
                return exit;
            }
        }
    }

    fn check(self, group: Pid) -> Option<ProcessExit> {
        let mut members = system::group_members(group);
        // The leader is our watchdog.
        members.retain(|pid| *pid != group);
        if members.len() > self.processes as usize {
            return Some(ProcessExit::ProcessLimit(self.processes));
        }
        let limit = match self.memory_mib {
            Some(mib) => u64::from(mib) << 20,
            None => system::total_memory()? / 4 * 3,
        };
        system::memory_exceeds(&members, limit).then_some(ProcessExit::MemoryLimit(limit >> 20))
    }
}
