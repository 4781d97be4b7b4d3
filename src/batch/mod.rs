//! Batches: the lines that one reads, the runner that works through them, the folder that it writes and its summary.

mod csv;
mod expected;
mod folder;
mod input;
mod rows;
pub mod runner;
mod stats;

pub use expected::ResultTests;
pub use folder::{LineRef, OutputFolder, UnfinishedMarker};
pub use input::{BatchInput, InputLine, LineError};
pub use stats::{BatchSummary, BatchTotals, LineStats};
