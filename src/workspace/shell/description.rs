//! How the `shell` tool is described to a model.

pub const DESCRIPTION: &str = "Run a Bash command in the workspace, such as a build, tests or Git, and get its output \
    and exit code. Each call starts at the workspace's root, with no input. A sandbox lets it write only there and in \
    $TMPDIR. Set an option only if the command needs it, since most make a person approve the call.";

/// Each argument's name and description.
pub const ARGUMENTS: [(&str, &str); 8] = [
    ("command", "The command line."),
    ("read_only", "True if it only looks, like git status or ls. It cannot write, and needs no approval."),
    ("background", "True to keep it running as a job, like a server. Later commands reach it on localhost."),
    ("stop", "The number of a job to end first."),
    ("git", "True if it changes the Git repository, like git add, commit or checkout."),
    ("network", "True if it needs the network, like installing packages."),
    ("timeout_seconds", "A longer time limit, for a slow command."),
    ("unlock", "True only if it must change a protected file or read a private one, such as .env."),
];
