//! The one integration binary, so that the crate links once.
#![allow(clippy::unwrap_used)]
// Some helpers serve only tests that need Linux.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

mod a2a;
mod adopt;
mod batch;
mod console;
mod engine;
mod external;
mod imports;
mod journal;
mod limits;
mod manual;
mod mcp;
mod model;
mod monitoring;
mod parsers;
mod regression;
mod regression_coding;
mod regression_compare;
mod serve;
mod skills;
mod state;
mod support;
mod tidy;
mod triggers;
mod workspace;
