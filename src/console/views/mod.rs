//! The views that fill the screen, one a file.

pub mod artifact;
pub mod batches;
pub mod board;
pub mod detail;
pub mod fleet;
pub mod graph;
pub mod help;
pub mod inbox;
pub mod inspector;
pub mod item;
pub mod notes;
pub mod notices;
pub mod overview;
mod reader;
pub mod rules;
pub mod runs;
pub mod search;
pub mod servers;
pub mod skills;
mod step;
pub mod task;
pub mod timeline;
pub mod tools;
