//! One `flightdeck serve` under mixed work and injected faults: does it stay the same size, and does every task end?
//!
//! `cargo build --release --example test_server && cargo bench --bench soak -- [MINUTES]`, 30 by default. Linux only.
//! The model is scripted; servers, callers and protocols are real, and all are on loopback. `SOAK_SEED` chooses the work
//! and the faults, `SOAK_CORES` (0.2) the share of a core that it all may use, and `SOAK_BINARY` another build.
#![allow(clippy::unwrap_used, dead_code)]

#[path = "soak/callers.rs"]
mod callers;
#[path = "soak/faults.rs"]
mod faults;
#[path = "soak/gauge.rs"]
mod gauge;
#[path = "soak/operator.rs"]
mod operator;
#[path = "../tests/it/serve/outside.rs"]
mod outside;
#[path = "../tests/it/mcp/peer.rs"]
mod peer;
#[path = "../tests/it/support/mod.rs"]
mod support;
#[path = "../tests/it/mcp/web.rs"]
mod web;
#[path = "soak/work.rs"]
mod work;

use std::{
    collections::BTreeMap,
    process::{Command, ExitCode},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use fastrand::Rng;
use gauge::{Gauge, Sample};
use support::*;
use tokio::task::JoinSet;

const TOKEN: &str = "callers-token-0123456789";
const TICK: Duration = Duration::from_millis(50);
/// With more runs open or callers waiting, no work is added.
const MOST_AT_ONCE: usize = 30;
/// For the last work to end.
const PATIENCE: Duration = Duration::from_secs(180);

static TALLY: Mutex<BTreeMap<&str, u64>> = Mutex::new(BTreeMap::new());

/// Counts a piece of work or a fault, so that the report shows what was really tried.
fn count(what: &'static str) {
    *TALLY.lock().unwrap().entry(what).or_default() += 1;
}

fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

fn setting<T: std::str::FromStr<Err: std::fmt::Debug>>(name: &str, usual: T) -> T {
    std::env::var(name).map_or(usual, |value| value.parse().expect(name))
}

/// Runs copies of the programs, so that a build meanwhile changes nothing.
fn serve(project: &Project, stand_ins: &faults::StandIns) -> (Running, String) {
    let copy = |from: std::path::PathBuf, name: &str| {
        let to = project.dir.with_file_name(name);
        std::fs::copy(&from, &to).unwrap_or_else(|error| panic!("{}: {error}", from.display()));
        to
    };
    let (binary, server) = (copy(setting("SOAK_BINARY", BINARY.into()), "flightdeck"), copy(test_server(), "server"));
    // The cluster is its own remote agent, so it must know its address beforehand.
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    project.write("flightdeck.yaml", include_str!("soak/flightdeck.yaml"));
    project.write("flow.yaml", include_str!("soak/flow.yaml"));
    let mut command = Command::new(binary);
    command.current_dir(&project.dir).envs(project.variables()).envs(stand_ins.variables());
    command.env("SERVER", server).env("ADDRESS", &address).env("FLIGHTDECK_TOKEN", TOKEN);
    command.args(["serve", "--listen", &address, "--state-dir"]).arg(&project.state);
    let mut running = project.spawn_command(command);
    let url = running.url();
    (running, url)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let minutes: f64 = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(30.0);
    let (length, cores) = (Duration::from_secs_f64(minutes * 60.0), setting("SOAK_CORES", 0.2));
    let mut random = Rng::with_seed(setting("SOAK_SEED", 1));
    let project = Project::new("");
    let stand_ins = faults::StandIns::start(random.fork()).await;
    let (mut running, url) = serve(&project, &stand_ins);
    let site = Arc::new(callers::Site { url, webhook: stand_ins.webhook(), state: project.state.clone() });
    let mut operator = operator::Operator::join(&project.state, random.fork()).await;
    let gauge = Gauge { pid: running.pid().as_raw_pid(), folder: project.dir.clone(), state: project.state.clone() };

    let (began, mut samples, mut jobs, mut faults) = (Instant::now(), Vec::new(), JoinSet::new(), Vec::new());
    let mut weather = random.fork();
    println!("{:>6} {:>8} {}", "minute", "tasks", Sample::TITLES);
    while began.elapsed() < length {
        tokio::time::sleep(TICK).await;
        assert!(!running.has_ended(), "the engine has ended: {:?}", running.finish());
        operator.attend().await;
        stand_ins.disturb(&mut weather);
        while let Some(job) = jobs.try_join_next() {
            faults.extend(job.err().map(|panic| format!("a caller failed: {panic}")));
        }
        let has_room = jobs.len().max(operator.open_runs()) < MOST_AT_ONCE;
        if has_room && gauge.cpu_seconds() < cores * began.elapsed().as_secs_f64() {
            jobs.spawn(callers::visit(site.clone(), random.fork()));
            operator.meddle().await;
        }
        if began.elapsed() > length / gauge::SAMPLES * samples.len() as u32 {
            samples.push(gauge.sample());
            if samples.len() % 30 == 0 {
                let (minute, usual) =
                    (began.elapsed().as_secs_f64() / 60.0, Sample::median(&samples[samples.len() - 30..]));
                println!("{minute:6.1} {:8} {usual}", operator.tasks());
            }
        }
    }
    let used = gauge.cpu_seconds() / began.elapsed().as_secs_f64();

    faults.extend(operator.end_schedule().await.err());
    faults.extend(operator.see_it_through().await.err());
    let waiting = tokio::time::timeout(PATIENCE, async {
        while !jobs.is_empty() {
            tokio::time::sleep(TICK).await;
            operator.attend().await;
            faults.extend(jobs.try_join_next().and_then(Result::err).map(|panic| format!("a caller failed: {panic}")));
        }
    });
    if waiting.await.is_err() {
        faults.push(format!("{} caller(s) never got an answer", jobs.len()));
    }
    faults.extend(operator.see_it_through().await.err());
    tokio::time::sleep(Duration::from_secs(5)).await;
    let at_rest = gauge.sample();
    println!("{:>6} {:8} {at_rest}\n", "rest", operator.tasks());
    faults.extend(gauge::growth(&samples));
    if at_rest.children > work::SHARED_PROCESSES {
        faults.push(format!("{} processes are left at rest", at_rest.children));
    }
    rustix::process::kill_process(running.pid(), rustix::process::Signal::TERM).unwrap();
    let ended = tokio::task::spawn_blocking(|| running.finish()).await.unwrap();
    tokio::time::sleep(Duration::from_secs(2)).await;
    if ended.code != Some(143) || ended.stderr.contains("panicked") || gauge.children() > 0 {
        faults.push(format!("it did not stop cleanly: {} process(es) left, {ended:?}", gauge.children()));
    }

    TALLY.lock().unwrap().iter().for_each(|(what, times)| println!("{times:8} {what}"));
    println!("\n{minutes} minutes at {used:.2} of a core, this program and the servers included");
    faults.iter().for_each(|fault| println!("FAILED: {fault}"));
    if !faults.is_empty() {
        println!("The journal and the logs are kept in {}", project.state.display());
        std::mem::forget(project);
        return ExitCode::FAILURE;
    }
    println!("Everything stayed flat, and every task ended.");
    ExitCode::SUCCESS
}
