//! The views that fill the screen, and the parts that several of them show.

pub mod artifact;
pub mod batches;
pub mod board;
pub mod chrome;
pub mod detail;
pub mod fleet;
pub mod graph;
pub mod help;
pub mod hints;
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
