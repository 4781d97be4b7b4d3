//! The console: on scripted events with fixed times, and as the real binary in a pseudo-terminal.

mod agents;
mod approval;
mod artifacts;
mod binary;
mod changes;
mod conversation;
mod conversation_binary;
mod fleet;
mod history;
mod insight;
mod inspect;
mod keys;
mod operating;
pub mod pty;
mod scene;
mod schedules;
mod screenshots;
mod servers;
mod snapshots;
mod stage;
mod terminal;
mod tests_from_runs;
mod text;
mod usage;
