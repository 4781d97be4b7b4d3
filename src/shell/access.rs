//! What a shell call can ask for besides its command. A rule grants these only if it names their arguments.

use std::time::Duration;

use serde_json::Value;

/// A command's time limit, unless the cluster file or the call gives another.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

/// The arguments with which a call asks for more than every command has, each with words for the operator.
pub fn extra_access(arguments: &Value, has_network: bool, timeout: Duration) -> Vec<(&'static str, String)> {
    let mut extra = Vec::new();
    if arguments["network"] == true && !has_network {
        extra.push(("network", "the network".into()));
    }
    if let Some(seconds) = arguments["timeout_seconds"].as_f64()
        && seconds > timeout.as_secs_f64()
        && arguments["background"] != true
    {
        extra.push(("timeout_seconds", format!("a time limit of {seconds} s")));
    }
    extra
}
