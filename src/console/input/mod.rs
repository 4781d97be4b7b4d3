//! Turns keys and `:` commands into actions, and carries them out.

pub mod actions;
pub mod commands;
pub mod completion;
pub mod keymap;
