//! The ways back. Retry, rewind and reassign are all a fork, and an undo takes writes back.

pub mod candidates;
pub mod fork;
pub mod fork_plan;
pub mod undo;
