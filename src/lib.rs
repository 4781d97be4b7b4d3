//! Flightdeck: a terminal operations console for clusters of AI agents.
//!
//! Modules are listed in layers. Each imports only those above it; see `docs/architecture.md`.

pub mod protocol;

pub mod system;

pub mod shell;

pub mod state;

pub mod client;

pub mod journal;

pub mod secrets;

pub mod outbound;

pub mod sandbox;

pub mod config;

pub mod skills;

pub mod trust;

pub mod model;

pub mod mcp;

pub mod workspace;

pub mod a2a;

pub mod gate;

pub mod executor;

pub mod recording;

pub mod drivers;

pub mod fleet;

pub mod engine;

pub mod serve;

pub mod telemetry;

pub mod report;

pub mod batch;

pub mod regression;

pub mod console;

pub mod cli;
