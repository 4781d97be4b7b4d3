//! What Linux tells of processes and of the machine, mostly through `/proc`.

use std::{
    fs::{self, File},
    io,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    process::Pid,
    time::{ClockId, clock_gettime},
};

use crate::protocol::ProcessStats;

/// The processor time and memory that this process takes.
pub fn process_stats() -> Option<ProcessStats> {
    let cpu = clock_gettime(ClockId::ProcessCPUTime).try_into().ok()?;
    let status = fs::read_to_string("/proc/self/status").ok()?;
    Some(ProcessStats { cpu, resident: sum_fields(&status, &["VmRSS"]) })
}

pub fn group_members(group: Pid) -> Vec<Pid> {
    let mut members = Vec::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        if let Some(pid) = entry.file_name().to_str().and_then(|name| Pid::from_raw(name.parse().ok()?))
            && group_of(&entry.path()) == Some(group)
        {
            members.push(pid);
        }
    }
    members
}

/// Whether these processes together use more than `limit` bytes.
pub fn memory_exceeds(processes: &[Pid], limit: u64) -> bool {
    let used = |file: &str, fields: &[&str]| -> u64 {
        let read = |pid: &Pid| fs::read_to_string(format!("/proc/{}/{file}", pid.as_raw_pid())).ok();
        processes.iter().filter_map(read).map(|text| sum_fields(&text, fields)).sum()
    };
    // The first figure is cheap, but counts a page again for each process that shares it.
    used("status", &["RssAnon", "RssShmem", "VmSwap"]) > limit
        && used("smaps_rollup", &["Pss_Anon", "Pss_Shmem", "SwapPss"]) > limit
}

/// The machine's memory, in bytes.
pub fn total_memory() -> Option<u64> {
    Some(sum_fields(&fs::read_to_string("/proc/meminfo").ok()?, &["MemTotal"]))
}

/// `None` for a process that has gone, and for the kernel's own, which `rustix::process::getpgid` cannot be asked about.
fn group_of(process: &Path) -> Option<Pid> {
    let stat = fs::read(process.join("stat")).ok()?;
    let after_name = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
    Pid::from_raw(after_name.split_whitespace().nth(2)?.parse::<i32>().ok()?.max(0))
}

/// Adds up lines such as `RssAnon:   120 kB`, in bytes.
fn sum_fields(text: &str, fields: &[&str]) -> u64 {
    let values = text.lines().filter_map(|line| line.split_once(':')).filter(|(name, _)| fields.contains(name));
    values.filter_map(|(_, value)| value.split_whitespace().next()?.parse::<u64>().ok()).sum::<u64>() << 10
}

/// Changes each time the system starts.
pub fn boot_id() -> Option<String> {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()
}

/// The program that is running, even if its file has been replaced since.
pub fn own_program() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

/// Where an open file or folder is now.
pub fn path_of(file: &File) -> io::Result<PathBuf> {
    fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))
}

/// If memory runs short, the kernel should end this process before any other.
pub fn offer_to_oom_killer() {
    _ = fs::write("/proc/self/oom_score_adj", "1000");
}

/// Once glibc has freed a large buffer, it serves that size from a heap that it rarely shrinks. Fixed thresholds stop that.
#[allow(unsafe_code)]
pub fn return_large_buffers() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `mallopt` takes two integers, and changes the allocator's settings under its own lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
    }
}

/// Blocks until the terminal on standard output has gone. Returns false if it cannot be watched.
pub fn wait_for_hang_up() -> bool {
    let mut watched = [PollFd::from_borrowed_fd(rustix::stdio::stdout(), PollFlags::empty())];
    let polled = rustix::io::retry_on_intr(|| poll(&mut watched, None));
    polled.is_ok() && watched[0].revents().intersects(PollFlags::HUP | PollFlags::ERR)
}
