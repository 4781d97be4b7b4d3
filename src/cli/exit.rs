//! How a command ends.

use std::process::ExitCode;

use super::output;
use crate::{batch::runner::BatchError, journal, protocol::EngineError};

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

/// Why a command could not do its work.
pub struct CliError(pub EngineError);

impl CliError {
    pub fn refused(reason: impl ToString) -> Self {
        Self(EngineError::Refused(reason.to_string()))
    }

    pub fn usage(reason: impl ToString) -> Self {
        Self(EngineError::Invalid(reason.to_string()))
    }

    pub fn report(self) -> CliExit {
        output::eprintln(&format!("error: {}", self.0));
        if matches!(self.0, EngineError::Invalid(_)) { CliExit::BadUsage } else { CliExit::Failed }
    }
}

impl From<EngineError> for CliError {
    fn from(error: EngineError) -> Self {
        Self(error)
    }
}

impl From<CliError> for EngineError {
    fn from(error: CliError) -> Self {
        error.0
    }
}

impl From<BatchError> for CliError {
    fn from(error: BatchError) -> Self {
        match error {
            BatchError::Request(error) => Self(error),
            other => Self::refused(other),
        }
    }
}

macro_rules! from_errors {
    ($($error:ty),+) => {
        $(impl From<$error> for CliError {
            fn from(error: $error) -> Self {
                Self::refused(error)
            }
        })+
    };
}

from_errors!(std::io::Error, serde_json::Error, journal::JournalError, crate::state::Inconsistent);
