//! Tests made from runs: the files of a case, running it against its recording, and judging the outcome.

mod case;
mod expect;
pub mod report;
mod runner;

pub use case::{Case, CaseFolder};
pub use runner::{Attempt, TestEngine};
