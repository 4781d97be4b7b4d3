//! A batch's files: the lines that it reads, the folder that it writes, and the figures that it ends with.

mod csv;
mod folder;
mod ids;
mod input;
mod rows;
mod stats;

pub use folder::{LineOutput, LineRef, OutputFolder, UnfinishedMarker};
pub use ids::SeenIds;
pub use input::{BatchInput, InputLine, LineError};
pub use stats::{BatchSummary, BatchTotals, LineStats};
