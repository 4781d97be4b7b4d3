//! The `shell` block: what the bundled server's commands may reach.

use std::{
    collections::BTreeMap,
    num::{NonZeroU16, NonZeroU32},
    path::PathBuf,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{EnvExpander, PATH_HINT, Seconds};
use crate::{sandbox::NetworkAccess, shell::DEFAULT_TIMEOUT};

const OUTPUT_BYTES: std::ops::RangeInclusive<usize> = 100..=1_000_000;
const DEFAULT_MAX_PROCESSES: NonZeroU32 = NonZeroU32::new(1024).expect("it is not zero");

#[derive(Debug, Clone, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ShellConfig {
    /// The time limit of each command that is not in the background.
    #[default(Seconds(DEFAULT_TIMEOUT))]
    pub timeout_seconds: Seconds,
    /// The most output that is kept of a command. If there is more, the start and the end are kept.
    #[default(30_000)]
    pub max_output_bytes: usize,
    /// How many processes one command may have at once.
    #[default(DEFAULT_MAX_PROCESSES)]
    pub max_processes: NonZeroU32,
    /// The most memory that one command's processes may use together. Default: three quarters of the machine's.
    pub max_memory_mib: Option<NonZeroU32>,
    /// Gives every command the machine's network, on all ports.
    pub network: bool,
    /// TCP ports that commands may listen on and connect to.
    pub ports: Vec<NonZeroU16>,
    /// Further files and folders that commands may read.
    #[serde(serialize_with = "super::fingerprint::lossy_paths")]
    pub readable: Vec<PathBuf>,
    /// Environment variables for commands.
    pub env: BTreeMap<String, String>,
    /// Runs commands even where the system cannot confine them.
    pub allow_unconfined: bool,
}

impl ShellConfig {
    pub fn granted_network(&self) -> NetworkAccess {
        match self.ports.as_slice() {
            _ if self.network => NetworkAccess::Any,
            [] => NetworkAccess::None,
            ports => NetworkAccess::Ports(ports.iter().map(|port| port.get()).collect()),
        }
    }

    pub(super) fn resolve(&mut self, expander: &EnvExpander) {
        let report = |key, cause: &str, hint: &str| expander.source.report(&["shell", key], cause, hint);
        if self.network && !self.ports.is_empty() {
            report("ports", "`network: true` already grants every port", "remove `ports` or `network`");
        }
        if !OUTPUT_BYTES.contains(&self.max_output_bytes) {
            let hint = format!("give {} to {}", OUTPUT_BYTES.start(), OUTPUT_BYTES.end());
            report("max_output_bytes", "this limit is out of range", &hint);
        }
        if self.timeout_seconds.0.is_zero() {
            report("timeout_seconds", "no command could run in no time", "give a number above 0");
        }
        for (variable, value) in &mut self.env {
            expander.expand(&["shell", "env", variable], value);
        }
        for (index, path) in self.readable.iter_mut().enumerate() {
            let keys = ["shell", "readable", &index.to_string()];
            let Some(expanded) = expander.expand_path(&keys, path) else { continue };
            match expanded.canonicalize() {
                Ok(canonical) => *path = canonical,
                Err(error) => {
                    expander.source.report(&keys, format!("cannot find {}: {error}", path.display()), PATH_HINT)
                }
            }
        }
    }
}
