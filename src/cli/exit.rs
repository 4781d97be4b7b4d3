//! How a command ends.

use std::process::ExitCode;

use super::output;
use crate::protocol::EngineError;

/// When a command covers several runs, it exits with the greatest value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CliExit {
    Done,
    Failed,
    Parked,
    BadUsage,
    Signal(u8),
}

impl From<CliExit> for ExitCode {
    fn from(exit: CliExit) -> Self {
        Self::from(match exit {
            CliExit::Done => 0,
            CliExit::Failed => 1,
            CliExit::BadUsage => 2,
            CliExit::Parked => 3,
            CliExit::Signal(number) => 128 + number,
        })
    }
}

/// Prints why a command could not do its work.
pub fn report_error(error: EngineError) -> CliExit {
    output::eprintln(&format!("error: {error}"));
    if matches!(error, EngineError::Invalid(_) | EngineError::StaleClusterFile { has_errors: true, .. }) {
        CliExit::BadUsage
    } else {
        CliExit::Failed
    }
}
