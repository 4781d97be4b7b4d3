//! Tests against real outside programs. `tests/interop/run` installs them and runs this.
#![allow(clippy::unwrap_used)]

mod a2a;
mod a2a_sdk;
mod approval_links;
mod clusters;
mod coding;
mod durability;
mod external_agents;
mod fleet;
mod fleet_access;
mod fleet_faults;
#[cfg(target_os = "linux")]
mod full_disk;
mod gateway;
mod mcp_conformance;
mod mcp_database;
mod mcp_host;
mod monitoring;
mod peers;
#[allow(dead_code, reason = "the console's own tests use the rest")]
#[path = "../it/console/pty.rs"]
mod pty;
mod repository;
mod skills;
#[allow(dead_code, reason = "the other test binary uses the rest")]
#[path = "../it/support/mod.rs"]
mod support;
mod tls;
