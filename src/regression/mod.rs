//! Tests made from runs: the files of a case, running it against its recording, and judging the outcome.

mod case;
mod copies;
mod expect;
mod originals;
pub mod policy;
pub mod report;
mod rubric;
mod runner;

pub use case::{Case, CaseFolder};
pub use originals::OriginalFiles;
pub use rubric::Judge;
pub use runner::{Attempt, TestEngine};
