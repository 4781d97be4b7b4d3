//! `worker`: runs the fleet's agents for an engine on another machine. `fleet`: lists the workers.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::*;
use crate::{
    config::{Agent, Cluster, ProcessRole},
    executor::Executor,
    fleet::{self, NatsBus, WorkerExit, WorkerOptions},
    protocol::{WorkerLoad, WorkerView, pluralize},
    secrets::Secrets,
    telemetry,
};

#[derive(clap::Args)]
pub struct WorkerArgs {
    /// Run only this agent; may be repeated [default: all under `fleet.agents`]
    #[arg(long = "agent", value_name = "AGENT")]
    agents: Vec<String>,
    /// What the console calls this worker [default: HOST-PID]
    #[arg(long)]
    name: Option<String>,
}

impl WorkerArgs {
    pub async fn execute(self, place: &GlobalArgs) -> CliResult {
        let (mut signals, secrets, folder) = (ShutdownSignals::catch()?, Secrets::default(), place.state_folder()?);
        let mut terms = self.options(place, &secrets, CancellationToken::new())?;
        telemetry::logs::start(&folder.logs(), secrets.clone())?;
        crate::workspace::end_left_over_monitors(folder.path()).iter().for_each(|line| output::eprintln(line));
        let mut site = Executor::new(terms.cluster.clone(), &folder, &secrets);
        let drain = terms.drain.clone();
        let stopped = async {
            signals.next().await;
            output::eprintln("Draining: calls and replies under way finish first. Another signal stops at once.");
            drain.cancel();
            signals.next().await
        };
        let exit = tokio::select! {
            exit = self.work(place, &mut terms, &mut site) => exit,
            exit = stopped => Ok(exit),
        };
        site.shutdown().await;
        exit
    }

    fn options(&self, place: &GlobalArgs, secrets: &Secrets, drain: CancellationToken) -> CliResult<WorkerOptions> {
        let role = ProcessRole::Worker(&self.agents);
        let cluster = Arc::new(place.load_cluster_for(role, secrets)?);
        let name = self.name.clone().unwrap_or_else(|| format!("{}-{}", fleet::machine_name(), std::process::id()));
        let agents = cluster.agents_of(role).map(|agent| cluster.agents[&*agent.name].clone()).collect();
        Ok(WorkerOptions {
            name: name.into(),
            agents,
            cluster,
            secrets: secrets.clone(),
            drain,
            print: output::eprintln,
        })
    }

    async fn work(&self, place: &GlobalArgs, terms: &mut WorkerOptions, site: &mut Executor) -> CliResult {
        loop {
            for agent in terms.agents.iter().filter(|agent| agent.flow.is_none()) {
                site.models.prepare(&agent.model, "", &[]).map_err(|error| CliError::usage(error.message))?;
            }
            let Some(bus) = terms.drain.run_until_cancelled(connect(&terms.cluster, &terms.secrets)).await else {
                return Ok(CliExit::Done);
            };
            let (bus, agents) = (bus?, Vec::from_iter(terms.agents.iter().map(|agent: &Arc<Agent>| &*agent.name)));
            output::println(&format!("Worker {} is ready for {}", terms.name, agents.join(", ")))?;
            let WorkerExit::Refused(reason) = fleet::run_worker(terms, &bus, site).await else {
                return Ok(CliExit::Done);
            };
            // The file may have been edited here as it was for the engine.
            let newer = self.options(place, &terms.secrets, terms.drain.clone())?;
            if newer.cluster.fleet == terms.cluster.fleet {
                return Err(CliError::usage(format!("the engine refuses this worker: {reason}")));
            }
            if let Some(fault) = site.check_reload(&newer.cluster) {
                return Err(CliError::usage(fault));
            }
            output::eprintln("The cluster file has changed, and was read again.");
            site.reconfigure(newer.cluster.clone());
            *terms = newer;
        }
    }
}

/// Waits for a server that is not up yet.
async fn connect(cluster: &Cluster, secrets: &Secrets) -> CliResult<NatsBus> {
    let (config, mut told) =
        (cluster.fleet.as_ref().ok_or_else(|| CliError::usage("there is no fleet"))?, String::new());
    loop {
        let fault = match NatsBus::connect(config).await {
            Ok(bus) => match bus.prepare().await {
                Ok(()) => return Ok(bus),
                Err(fault) => fault,
            },
            Err(error) if error.permanent => return Err(CliError::usage(secrets.redact(&error.to_string()))),
            Err(error) => error.to_string(),
        };
        if fault != told {
            output::eprintln(&secrets.redact(&format!("Waiting: {fault}")));
            told = fault;
        }
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    }
}

#[derive(clap::Args)]
pub struct FleetArgs {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl FleetArgs {
    pub async fn execute(self, place: &GlobalArgs) -> CliResult {
        let fleet = EngineSession::with(place, SessionMode::Read, async |session| match session.owns_engine() {
            true => Err(CliError::refused("no engine is running, so no worker has joined one")),
            false => Ok(session.client.fleet().await?),
        })
        .await?;
        if self.json {
            return output::json(&fleet).map(|()| CliExit::Done);
        }
        if fleet.agents.is_empty() {
            return Err(CliError::refused("the cluster has no `fleet`: all its agents run in the engine"));
        }
        let load = |WorkerLoad { agent, working, capacity, error: fault }: &WorkerLoad| match fault {
            Some(fault) => format!("{agent}: {fault}"),
            None => format!("{agent} {working}/{capacity}"),
        };
        let row = |worker: &WorkerView| {
            let tasks = Vec::from_iter(worker.tasks.iter().map(ToString::to_string)).join(" ");
            let loads = Vec::from_iter(worker.agents.iter().map(load)).join(", ");
            vec![worker.name.to_string(), worker.state.to_string(), worker.taken.to_string(), loads, tasks]
        };
        let titles = ["worker", "state", "taken", "load", "tasks"];
        output::print_table(&titles, fleet.workers.iter().map(row))?;
        fleet.error.iter().for_each(|fault| output::eprintln(&format!("No worker can be reached: {fault}")));
        for agent in fleet.agents.iter().filter(|agent| agent.waiting > 0) {
            let (waiting, workers) = (pluralize(agent.waiting, "task"), pluralize(agent.workers, "worker"));
            output::eprintln(&format!("{}: {waiting} queued for {workers}", agent.name));
        }
        Ok(CliExit::Done)
    }
}
