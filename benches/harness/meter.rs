//! What a process costs, as Linux counts it: all its threads, and none of its children.

use std::{
    fs,
    io::{Read, Seek},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

#[derive(Clone, Copy)]
pub struct Cost {
    pub began: Instant,
    pub cpu_ms: f64,
    pub wall_ms: f64,
    pub peak_mb: f64,
}

/// It can be read until the process is waited for. `/proc` has it only in hundredths of a second.
#[allow(unsafe_code, reason = "rustix does not read another process's clock")]
pub fn cpu_ms(process: Pid) -> f64 {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call writes only to the variable that it is lent.
    let read = unsafe {
        libc::clock_getcpuclockid(process.as_raw_pid(), &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0
    };
    assert!(read, "process {process} is gone");
    time.tv_sec as f64 * 1e3 + time.tv_nsec as f64 / 1e6
}

/// A field of the process's `status`, such as `VmHWM`, while it lives.
pub fn megabytes(process: Pid, field: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kibibytes: f64 = status.split(field).nth(1)?.split_whitespace().nth(1)?.parse().ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}

/// Runs a command to its end, which must be with `code`. Its output is thrown away.
#[track_caller]
pub fn measure(mut command: Command, code: i32) -> Cost {
    let mut errors = tempfile::tempfile().unwrap();
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(errors.try_clone().unwrap());
    let began = Instant::now();
    let mut child = command.spawn().unwrap_or_else(|error| panic!("{}: {error}", command.get_program().display()));
    let (process, mut peak_mb) = (Pid::from_child(&child), 0.0);
    let unreaped = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    while waitid(WaitId::Pid(process), unreaped).unwrap().is_none() {
        peak_mb = megabytes(process, "VmHWM").unwrap_or(peak_mb);
        std::thread::sleep((began.elapsed() / 50).clamp(Duration::from_micros(300), Duration::from_millis(5)));
    }
    let cost = Cost { began, wall_ms: began.elapsed().as_secs_f64() * 1e3, cpu_ms: cpu_ms(process), peak_mb };
    let (status, mut said) = (child.wait().unwrap(), String::new());
    if status.code() != Some(code) {
        errors.rewind().and_then(|()| errors.read_to_string(&mut said)).unwrap();
        let words = Vec::from_iter(command.get_args().take(8));
        panic!(
            "{words:?} ended with {status}:\n{}",
            &said[said.floor_char_boundary(said.len().saturating_sub(2000))..]
        );
    }
    cost
}
