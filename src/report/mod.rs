//! How tasks and events are reported without the console, on the command line and in a batch's results.

pub mod progress;
pub mod records;
