//! A child and all that it starts, as one process group that ends when we do, even by `kill -9`.

use std::{io, process::Stdio, time::Duration};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    process::{Child, Command},
    time::timeout,
};

/// Leads the group and waits on a pipe that only we hold. However we die, the kernel closes it.
/// It is not confined, so `command -p` takes `sleep` from the system's folders and never from our `PATH`.
const WATCHDOG: &str =
    "trap '' HUP INT QUIT TERM TSTP TTIN TTOU; read _; kill -s TERM 0; command -p sleep 0.2; kill -s KILL 0";

/// Dropping it kills every process in the group.
pub struct ProcessGroup {
    pub child: Child,
    pub(super) id: Pid,
    /// Not reaped before the drop, so the group's id cannot be reused by another process.
    _watchdog: Child,
}

impl ProcessGroup {
    /// The watchdog starts first, and the child holds a copy of its pipe until it has joined the group and called
    /// `exec`. So there is no moment at which our death would leave the child behind.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG, "flightdeck-watchdog"])
            .env_clear()
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| io::Error::other(format!("cannot start /bin/sh to watch over it: {error}")))?;
        let id = watchdog.id().and_then(|id| Pid::from_raw(id as i32));
        let id = id.ok_or_else(|| io::Error::other("its watchdog has no process id"))?;
        let child = command.process_group(id.as_raw_pid()).kill_on_drop(true).spawn()?;
        Ok(Self { child, id, _watchdog: watchdog })
    }

    /// Gives the child `grace` to leave by itself and as long again after SIGTERM, then kills what is left.
    pub async fn end(mut self, grace: Duration) {
        for signal in [Signal::TERM, Signal::KILL] {
            if timeout(grace, self.child.wait()).await.is_ok() {
                return;
            }
            self.signal(signal);
        }
        _ = timeout(grace, self.child.wait()).await;
    }

    fn signal(&self, signal: Signal) {
        // It fails only when the group is already gone.
        _ = kill_process_group(self.id, signal);
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}
