//! One file for each command, or for a few that belong together. The imports here are those that they share.

pub mod attach;
pub mod backup;
pub mod batch;
pub mod check;
pub mod console;
pub mod demo;
pub mod diff;
pub mod docs;
pub mod export;
pub mod fork;
pub mod inbox;
pub mod init;
pub mod inspect;
pub mod list;
pub mod mcp;
pub mod models;
pub mod prune;
pub mod rules;
pub mod run;
pub mod schedules;
pub mod serve;
pub mod service;
pub mod show;
pub mod skills;
pub mod skills_add;
pub mod test;
pub mod test_add;
pub mod test_policy;
pub mod trust;
pub mod usage;
pub mod worker;

use super::{
    CliArgs, CliExit, CliResult, EngineError, EngineSession, GlobalArgs, SessionMode, background,
    example::{ExampleCluster, ModelArgs, with_setting},
    exit::{ShutdownSignals, report_error},
    global_args::{CLUSTER_FILE, demo_file},
    headless::{self, HeadlessOptions, HeadlessWork},
    output::{self, RowPrinter, or_dash, row},
    session::{actor, with_running_engine},
    snapshot::JournalSnapshot,
    submit,
};
use crate::report::{progress, records};
