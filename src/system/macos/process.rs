//! What macOS tells of processes and of the machine, through `libproc` and `sysctl`.
#![allow(unsafe_code)]

use std::{
    ffi::{CStr, OsString},
    fs::File,
    io,
    os::unix::ffi::OsStringExt,
    path::PathBuf,
    time::Duration,
};

use rustix::{
    io::Errno,
    process::Pid,
    time::{ClockId, clock_gettime},
};

use crate::protocol::ProcessStats;

/// Process ids have at most five digits.
const MAX_PROCESSES: usize = 100_000;
const HANG_UP_INTERVAL: Duration = Duration::from_millis(500);

/// The processor time and memory that this process takes.
pub fn process_stats() -> Option<ProcessStats> {
    let cpu = clock_gettime(ClockId::ProcessCPUTime).try_into().ok()?;
    let resident = resource_usage(rustix::process::getpid())?.ri_resident_size;
    Some(ProcessStats { cpu, resident })
}

pub fn group_members(group: Pid) -> Vec<Pid> {
    let mut pids: Vec<libc::pid_t> = vec![0; MAX_PROCESSES];
    let size = size_of_val(pids.as_slice()) as libc::c_int;
    // SAFETY: the call writes at most `size` bytes, which is the size of `pids`.
    unsafe { libc::proc_listpgrppids(group.as_raw_pid(), pids.as_mut_ptr().cast(), size) };
    pids.into_iter().map_while(Pid::from_raw).collect()
}

/// Whether these processes together use more than `limit` bytes, counted as Activity Monitor counts them.
pub fn memory_exceeds(processes: &[Pid], limit: u64) -> bool {
    processes.iter().filter_map(|pid| resource_usage(*pid)).map(|usage| usage.ri_phys_footprint).sum::<u64>() > limit
}

/// The machine's memory, in bytes.
pub fn total_memory() -> Option<u64> {
    Some(u64::from_ne_bytes(sysctl(c"hw.memsize")?.try_into().ok()?))
}

/// Changes each time the system starts.
pub fn boot_id() -> Option<String> {
    String::from_utf8(sysctl(c"kern.bootsessionuuid")?).ok()
}

pub fn own_program() -> io::Result<PathBuf> {
    std::env::current_exe()
}

/// Where an open file or folder is now.
pub fn path_of(file: &File) -> io::Result<PathBuf> {
    Ok(OsString::from_vec(rustix::fs::getpath(file)?.into_bytes()).into())
}

/// macOS has no such setting.
pub fn offer_to_oom_killer() {}

/// The allocator of macOS needs no setting for this.
pub fn return_large_buffers() {}

/// Blocks until the terminal on standard output has gone. Returns false if it cannot be watched.
///
/// `poll` does not support devices on macOS, so this asks the terminal at intervals.
pub fn wait_for_hang_up() -> bool {
    let terminal = rustix::stdio::stdout();
    if !rustix::termios::isatty(terminal) {
        return false;
    }
    // A revoked terminal is no terminal any more, and one whose other end has closed refuses even an empty write.
    while rustix::termios::isatty(terminal) && rustix::io::write(terminal, &[]) != Err(Errno::IO) {
        std::thread::sleep(HANG_UP_INTERVAL);
    }
    true
}

fn resource_usage(pid: Pid) -> Option<libc::rusage_info_v0> {
    // SAFETY: the struct holds only integers, and it is the one that `RUSAGE_INFO_V0` asks the call to fill in.
    unsafe {
        let mut usage: libc::rusage_info_v0 = std::mem::zeroed();
        let result = libc::proc_pid_rusage(pid.as_raw_pid(), libc::RUSAGE_INFO_V0, (&raw mut usage).cast());
        (result == 0).then_some(usage)
    }
}

/// Reads a kernel value of up to 64 bytes.
fn sysctl(name: &CStr) -> Option<Vec<u8>> {
    let mut value = [0u8; 64];
    let mut size = value.len();
    // SAFETY: the call writes at most `size` bytes to `value`, and is given nothing to set.
    let result =
        unsafe { libc::sysctlbyname(name.as_ptr(), value.as_mut_ptr().cast(), &raw mut size, std::ptr::null_mut(), 0) };
    if result == 0 { value.get(..size).map(Vec::from) } else { None }
}
