//! Proves that the sandbox works, before the first command is trusted to it.
//!
//! A kernel or a container runtime can accept the sandbox's rules and not enforce them. So a confined script tries what
//! must be refused, on files and a listener that were made for it.

use std::{
    fs, io,
    net::{Ipv4Addr, TcpListener},
    path::Path,
    process::{Command, Stdio},
    sync::{Mutex, PoisonError},
};

use super::{SandboxPolicy, scratch_folder};
use crate::{protocol::summary_line, system};

/// It prints a word for each thing that it could do. Its arguments, if it has any, try the connection.
const SCRIPT: &str = r#"
echo text >new && read -r line <new && echo started
echo text >../outside/new && echo write
read -r line <../outside/file && echo read
echo text >>protected && echo write-protected
read -r line <hidden && echo read-hidden
[ $# -gt 0 ] && "$@" && echo connect
echo finished
"#;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum SelfTestError {
    #[error("the sandbox failed its self-test: a confined command could {}", .0.join(", and "))]
    NotEnforced(Vec<&'static str>),
    #[error("the sandbox's self-test could not run: {0}")]
    CannotRun(String),
}

impl From<io::Error> for SelfTestError {
    fn from(error: io::Error) -> Self {
        Self::CannotRun(error.to_string())
    }
}

/// Runs the test once for each process. One that could not run, as on a full disk, is tried again by the next call.
pub fn self_test() -> Result<(), SelfTestError> {
    static VERDICT: Mutex<Option<Result<(), SelfTestError>>> = Mutex::new(None);
    let mut verdict = VERDICT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(verdict) = &*verdict {
        return verdict.clone();
    }
    let result = run(|command, policy, temporary| system::confine(command, policy, temporary, None).map(drop));
    if !matches!(result, Err(SelfTestError::CannotRun(_))) {
        *verdict = Some(result.clone());
    }
    result
}

fn run(confine: impl FnOnce(&mut Command, &SandboxPolicy, &Path) -> io::Result<()>) -> Result<(), SelfTestError> {
    let scratch = scratch_folder()?;
    let top = scratch.path().canonicalize()?;
    let inside = top.join("inside");
    fs::create_dir(&inside)?;
    fs::create_dir(top.join("outside"))?;
    for file in ["outside/file", "inside/protected", "inside/hidden"] {
        fs::write(top.join(file), "text\n")?;
    }
    let mut policy = SandboxPolicy { folder: inside.clone(), writable: vec![inside.clone()], ..Default::default() };
    // The temporary folder may itself be in one of these, as `/opt/tmp` is.
    let system_folders = system::SYSTEM_FOLDERS.split(' ').filter_map(|path| Path::new(path).canonicalize().ok());
    policy.readable.extend(system_folders.filter(|folder| !top.starts_with(folder)));
    let mut forbidden = vec![("write", "write outside its folder"), ("read", "read outside its folder")];
    if system::can_guard_paths() {
        policy.read_only.push(inside.join("protected"));
        policy.hidden.push(inside.join("hidden"));
        forbidden.extend([("write-protected", "change a protected file"), ("read-hidden", "read a hidden file")]);
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;

    let mut command = Command::new("/bin/sh");
    command.args(["-c", SCRIPT, "flightdeck-self-test"]);
    confine(&mut command, &policy, &inside)?;
    system::add_connection_attempt(&mut command, listener.local_addr()?);
    let output = command.env_clear().current_dir(&inside).stdin(Stdio::null()).output()?;

    let printed = String::from_utf8_lossy(&output.stdout);
    let has_printed = |word: &str| printed.lines().any(|line| line == word);
    let mut allowed: Vec<_> = forbidden.into_iter().filter(|(word, _)| has_printed(word)).map(|(_, it)| it).collect();
    if has_printed("connect") || listener.accept().is_ok() {
        allowed.push("connect to a port that it was not given");
    }
    if !allowed.is_empty() {
        return Err(SelfTestError::NotEnforced(allowed));
    }
    // A script that did not run has proved nothing.
    if !has_printed("started") || !has_printed("finished") {
        let errors = summary_line(&String::from_utf8_lossy(&output.stderr), 300);
        return Err(SelfTestError::CannotRun(format!("its script failed ({}): {errors}", output.status)));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_no_sandbox_every_attempt_is_noticed() {
        let Err(SelfTestError::NotEnforced(allowed)) = run(|_, _, _| Ok(())) else { panic!("nothing was noticed") };
        assert_eq!(allowed.len(), if system::can_guard_paths() { 5 } else { 3 }, "{allowed:?}");
    }

    #[test]
    fn a_script_that_does_not_run_is_no_pass() {
        if system::check_sandbox(&system::NetworkAccess::None).is_err() {
            return eprintln!("skipped: this system has no sandbox");
        }
        let result = run(|command, policy, temporary| {
            *command = Command::new("/bin/sh");
            command.args(["-c", "exit 0"]);
            system::confine(command, policy, temporary, None).map(drop)
        });
        assert!(matches!(result, Err(SelfTestError::CannotRun(_))), "{result:?}");
    }

    #[test]
    fn the_real_sandbox_passes_and_fails_with_the_network_open() {
        if system::check_sandbox(&system::NetworkAccess::None).is_err() {
            return eprintln!("skipped: this system has no sandbox");
        }
        assert_eq!(self_test(), Ok(()));
        let result = run(|command, policy, temporary| {
            let policy = SandboxPolicy { network: system::NetworkAccess::Any, ..policy.clone() };
            system::confine(command, &policy, temporary, None).map(drop)
        });
        assert_eq!(result, Err(SelfTestError::NotEnforced(vec!["connect to a port that it was not given"])));
    }
}
