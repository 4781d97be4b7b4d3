//! `serve` and what reaches it, on the real binary and on loopback.

mod attach;
mod gateway;
mod listener;
mod open_runs;
pub mod outside;
mod reload;
mod versions;

use crate::support::*;

pub const TOKEN: &str = "callers-token-0123456789";
pub const OPERATOR: &str = "operators-token-0123456789";

/// A project whose default caller and operator have the tokens above.
pub fn project(cluster: &str) -> Project {
    let mut project = Project::new(cluster);
    project.env.extend(
        [("FLIGHTDECK_TOKEN", TOKEN), ("FLIGHTDECK_OPERATOR_TOKEN", OPERATOR)]
            .map(|(name, value)| (name.into(), value.into())),
    );
    project
}

/// The running command, and its URL.
#[track_caller]
pub fn serve(project: &Project, flags: &[&str]) -> (Running, String) {
    let mut running = project.spawn(&[&["serve", "--listen", "127.0.0.1:0"], flags].concat());
    let url = running.url();
    (running, url)
}

pub fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

pub fn signal(running: &Running, signal: rustix::process::Signal) {
    rustix::process::kill_process(running.pid(), signal).unwrap();
}
