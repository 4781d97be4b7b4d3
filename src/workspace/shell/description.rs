//! How the `shell` tool is described to a model.

pub const DESCRIPTION: &str = "Run a Bash command in the workspace, such as a build, tests or Git, and get its output \
    and exit code. Each call starts at the workspace's root, with no input. A sandbox lets it write only there and in \
    $TMPDIR. Set an option only if the command needs it, since most make a person approve the call.";

/// Each argument's name, JSON type and description. A name that ends in `?` is optional.
pub const ARGUMENTS: &[(&str, &str, &str)] = &[
    ("command", "string", "The command line."),
    ("read_only?", "boolean", "True if it only looks, like git status or ls. It cannot write, and needs no approval."),
    (
        "background?",
        "boolean",
        "True to keep it running as a job, like a server. Later commands reach it on localhost.",
    ),
    ("stop?", "integer", "The number of a job to end first."),
    ("git?", "boolean", "True if it changes the Git repository, like git add, commit or checkout."),
    ("network?", "boolean", "True if it needs the network, like installing packages."),
    ("timeout_seconds?", "integer", "A longer time limit, for a slow command."),
    ("unlock?", "boolean", "True only if it must change a protected file or read a private one, such as .env."),
];
