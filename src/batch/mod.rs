//! A batch's files: the lines that it reads, the folder that it writes, and the figures that it ends with.

mod figures;
mod folder;
mod ids;
mod input;
mod rows;
mod table;

pub use figures::{Figures, Score, Tally};
pub use folder::{Folder, Mark, Products, Unfinished};
pub use ids::Ids;
pub use input::{Fault, Input, Line};
