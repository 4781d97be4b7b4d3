//! Tells the model when the sandbox may be why a command failed, and what to ask for.
//!
//! A hint is added to a failed command's result, which is cheaper than explaining the sandbox in every request. Programs
//! report these failures only as text, so the hints go by the output. Nothing but the hint depends on that.

use super::ShellRequest;
use crate::sandbox::{NetworkAccess, ProcessExit};

#[rustfmt::skip]
const FILE_ERRORS: &[&str] = &[
    "permission denied", "read-only file system", "resource busy", "operation not permitted", "eacces", "erofs", "eperm",
    "cannot hash", "unable to index file",
];
#[rustfmt::skip]
const NETWORK_ERRORS: &[&str] = &[
    "resolve host", "name resolution", "name or service not known", "network is unreachable", "connection refused",
    "failed to connect", "couldn't connect", "getaddrinfo", "eai_again", "enotfound", "enetunreach", "econnrefused",
    "dial tcp", "unknownhost", "unknown host", "dns error", "offline", "goproxy=off", "no matching distribution",
    "could not transfer artifact",
];
#[rustfmt::skip]
const HISTORY_ERRORS: &[&str] = &[
    "not a git repository", ".git/objects", "could not access '", "unable to open loose object", "fatal: bad object",
    "fatal: unable to read", "': unable to read", "fatal: cannot read blob", ": bad file",
];

/// What one command was kept from.
pub struct Restrictions {
    pub request: ShellRequest,
    pub is_in_copy: bool,
    pub hides_history: bool,
    pub network: NetworkAccess,
}

impl Restrictions {
    /// Lines for the result of a command that ended with `exit`.
    pub fn hints(&self, output: &str, exit: ProcessExit) -> String {
        let output = output.to_lowercase();
        let mentions = |signs: &[&str]| signs.iter().any(|sign| output.contains(sign));
        let (has_failed, mut hints) = (exit.code() != Some(0), Vec::new());
        if matches!(exit, ProcessExit::TimedOut(_)) {
            hints.push("Set timeout_seconds to ask for longer, or background for a server.".to_owned());
        }
        // A pipeline such as `git show | head` hides the failure from the exit code.
        if self.hides_history && mentions(HISTORY_ERRORS) {
            hints.push(self.history_hint());
        } else if has_failed && mentions(FILE_ERRORS) {
            hints.push(self.file_hint());
        }
        if has_failed && mentions(NETWORK_ERRORS) {
            hints.extend(self.network_hint());
        }
        hints.iter().map(|hint| format!("[{hint}]\n")).collect()
    }

    fn history_hint(&self) -> String {
        let how = match (self.is_in_copy, self.request.read_only) {
            (true, true) => "set git: true in place of read_only",
            (true, false) => "set git: true",
            (false, _) => "run it without read_only",
        };
        format!(
            "Part of the Git history is closed to this command, because it may hold private files. git status, git diff \
             and git log --stat work in a call of their own. If you need more, {how}."
        )
    }

    fn file_hint(&self) -> String {
        if self.request.read_only {
            return "With read_only, a command can write only in $TMPDIR and has no network. It cannot read private \
                    files such as .env."
                .into();
        }
        let mut hint = "The shell is confined to the workspace and $TMPDIR, which may be the cause.".to_owned();
        if !self.request.unlock {
            if !self.request.git {
                hint += " To commit, or to change branches, set git: true.";
            }
            hint += " To change a protected file, such as Git's settings, agents' instructions or a server's code, or \
                     to read a private one, such as .env or a key, set unlock: true. A person is then asked.";
        }
        hint
    }

    fn network_hint(&self) -> Option<String> {
        let limit = match &self.network {
            NetworkAccess::Any => return None,
            NetworkAccess::None if !crate::sandbox::supports_mount_masks() => {
                "has no network, not even localhost".into()
            }
            NetworkAccess::None => "has no network beyond a localhost of its own".into(),
            NetworkAccess::Ports(ports) => format!("allows only TCP ports {ports:?}"),
        };
        let how = if self.request.read_only { "Set network: true in place of read_only" } else { "Set network: true" };
        Some(format!("The sandbox {limit}, which may be the cause. {how} to ask for the network."))
    }
}
