//! Holds a confined command at one point, without a file that it would have to write or watch.

use rustix::process::{Pid, Signal, kill_process};

use super::wait_for;

/// A `sleep` whose length is like no other's.
pub struct Pause(String);

impl Pause {
    pub fn new() -> Self {
        Self(format!("1000.{}", fastrand::u64(..)))
    }

    pub fn command(&self) -> String {
        format!("sleep {}", self.0)
    }

    /// Waits for the command to get there, and lets it go on once `action` is done.
    pub fn meanwhile(&self, action: impl FnOnce()) {
        let sleep = wait_for("the command to pause", || self.find());
        action();
        kill_process(sleep, Signal::TERM).unwrap();
    }

    fn find(&self) -> Option<Pid> {
        let wanted = format!("sleep\0{}\0", self.0).into_bytes();
        let mut processes = std::fs::read_dir("/proc").unwrap().flatten();
        let found = processes.find(|it| std::fs::read(it.path().join("cmdline")).is_ok_and(|line| line == wanted))?;
        Pid::from_raw(found.file_name().to_str()?.parse().ok()?)
    }
}
