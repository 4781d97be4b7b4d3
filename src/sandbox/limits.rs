//! Limits on the processes and the memory of a whole process group.
//!
//! The kernel's own limits do not fit: `RLIMIT_NPROC` does not bind root, and `RLIMIT_AS` counts one process at a time
//! and stops runtimes that only reserve addresses. So the group is measured in `/proc` while it runs.

use std::{fs, path::Path, time::Duration};

use rustix::process::Pid;

use super::ProcessExit;

const CHECK_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, Copy)]
pub struct ResourceLimits {
    pub processes: u32,
    /// `None` stands for three quarters of the machine's memory.
    pub memory_mib: Option<u32>,
}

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
        let mut members = Vec::new();
        for entry in fs::read_dir("/proc").ok()?.flatten() {
            let pid = entry.file_name().to_str().and_then(|name| Pid::from_raw(name.parse().ok()?));
            // The leader is our watchdog.
            if pid.is_some_and(|pid| pid != group) && group_of(&entry.path()) == Some(group) {
                members.push(entry.path());
            }
        }
        if members.len() > self.processes as usize {
            return Some(ProcessExit::ProcessLimit(self.processes));
        }
        let limit_kib = match self.memory_mib {
            Some(mib) => u64::from(mib) * 1024,
            None => sum_fields(&fs::read_to_string("/proc/meminfo").ok()?, &["MemTotal"]) / 4 * 3,
        };
        let used = |file: &str, fields: &[&str]| -> u64 {
            let texts = members.iter().filter_map(|process| fs::read_to_string(process.join(file)).ok());
            texts.map(|text| sum_fields(&text, fields)).sum()
        };
        // The first figure is cheap, but counts a page again for each process that shares it.
        let is_over = used("status", &["RssAnon", "RssShmem", "VmSwap"]) > limit_kib
            && used("smaps_rollup", &["Pss_Anon", "Pss_Shmem", "SwapPss"]) > limit_kib;
        is_over.then_some(ProcessExit::MemoryLimit(limit_kib / 1024))
    }
}

/// `None` for a process that has gone, and for the kernel's own, which `rustix::process::getpgid` cannot be asked about.
fn group_of(process: &Path) -> Option<Pid> {
    let stat = fs::read(process.join("stat")).ok()?;
    let after_name = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
    Pid::from_raw(after_name.split_whitespace().nth(2)?.parse::<i32>().ok()?.max(0))
}

/// Adds up lines such as `RssAnon:   120 kB`.
fn sum_fields(text: &str, fields: &[&str]) -> u64 {
    let values = text.lines().filter_map(|line| line.split_once(':')).filter(|(name, _)| fields.contains(name));
    values.filter_map(|(_, value)| value.split_whitespace().next()?.parse::<u64>().ok()).sum()
}
