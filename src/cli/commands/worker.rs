//! `worker`: runs the fleet's agents for an engine on another machine. `fleet`: lists the workers.

use std::sync::Arc;

use itertools::Itertools;
use tokio_util::sync::CancellationToken;

use super::*;
use crate::{
    config::{Cluster, ProcessRole},
    executor::Executor,
    fleet::{self, NatsBus, WorkerExit, WorkerOptions},
    protocol::{QueryClient, WorkerLoad, WorkerView, pluralize},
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
    pub async fn execute(self, global: &GlobalArgs) -> CliResult {
        let (mut signals, secrets, folder) = (ShutdownSignals::catch()?, Secrets::default(), global.state_folder()?);
        let mut options = self.options(global, &secrets, CancellationToken::new())?;
        telemetry::logs::start(&folder.logs(), secrets.clone())?;
        output::eprint_lines(&crate::workspace::end_left_over_monitors(folder.path()));
        let mut executor = Executor::for_worker(options.cluster.clone(), &folder, &secrets);
        let drain = options.drain.clone();
        let stopped = async {
            signals.next().await;
            output::eprintln("Draining: calls and replies under way finish first. Another signal stops at once.");
            drain.cancel();
            signals.next().await
        };
        let exit = tokio::select! {
            exit = self.work(global, &mut options, &mut executor) => exit,
            exit = stopped => Ok(exit),
        };
        executor.shutdown().await;
        exit
    }

    fn options(&self, global: &GlobalArgs, secrets: &Secrets, drain: CancellationToken) -> CliResult<WorkerOptions> {
        let role = ProcessRole::Worker(&self.agents);
        let cluster = Arc::new(global.load_cluster_for(role, secrets)?);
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

    async fn work(&self, global: &GlobalArgs, options: &mut WorkerOptions, executor: &mut Executor) -> CliResult {
        loop {
            for agent in options.agents.iter().filter(|agent| agent.flow.is_none()) {
                let prefix = executor.models.prepare(None, &agent.model, "", &[]);
                prefix.map_err(|error| EngineError::invalid(error.message))?;
            }
            let Some(bus) = options.drain.run_until_cancelled(connect(&options.cluster, &options.secrets)).await else {
                return Ok(CliExit::Done);
            };
            let bus = bus?;
            let agents = options.agents.iter().map(|agent| &agent.name).join(", ");
            output::println(&format!("Worker {} is ready for {agents}", options.name))?;
            let WorkerExit::Refused(reason) = fleet::run_worker(options, &bus, executor).await else {
                return Ok(CliExit::Done);
            };
            // The file may have been edited here as it was for the engine.
            let newer = self.options(global, &options.secrets, options.drain.clone())?;
            if newer.cluster.fleet == options.cluster.fleet {
                return Err(EngineError::invalid(format!("the engine refuses this worker: {reason}")));
            }
            let skills = crate::executor::scan_skills(&newer.cluster);
            if let Some(error) = executor.check_reload(&newer.cluster, skills.as_ref()) {
                return Err(EngineError::invalid(error));
            }
            output::eprintln("The cluster file has changed, and was read again.");
            executor.reconfigure(newer.cluster.clone(), skills);
            *options = newer;
        }
    }
}

/// Waits for a server that is not up yet.
async fn connect(cluster: &Cluster, secrets: &Secrets) -> CliResult<NatsBus> {
    let (config, mut last_error) =
        (cluster.fleet.as_ref().ok_or_else(|| EngineError::invalid("there is no fleet"))?, String::new());
    loop {
        let error = match NatsBus::connect(config).await {
            Ok(bus) => match bus.prepare().await {
                Ok(()) => return Ok(bus),
                Err(error) => error,
            },
            Err(error) if error.permanent => return Err(EngineError::invalid(secrets.redact(&error.to_string()))),
            Err(error) => error.to_string(),
        };
        if error != last_error {
            output::eprintln(&secrets.redact(&format!("Waiting: {error}")));
            last_error = error;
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
    pub async fn execute(self, global: &GlobalArgs) -> CliResult<()> {
        let refusal = "no engine is running, so no worker has joined one";
        let fleet = with_running_engine(global, refusal, async |client| client.fleet().await).await?;
        if self.json {
            return output::json(&fleet);
        }
        if fleet.agents.is_empty() {
            return Err(EngineError::refused("the cluster has no `fleet`: all its agents run in the engine"));
        }
        let load = |WorkerLoad { agent, working, capacity, error }: &WorkerLoad| match error {
            Some(error) => format!("{agent}: {error}"),
            None => format!("{agent} {working}/{capacity}"),
        };
        let row = |worker: &WorkerView| {
            let loads = worker.agents.iter().map(load).join(", ");
            row![worker.name, worker.state, worker.taken, loads, worker.tasks.iter().join(" ")]
        };
        let titles = ["worker", "state", "taken", "load", "tasks"];
        output::print_table(&titles, fleet.workers.iter().map(row))?;
        if let Some(error) = &fleet.error {
            output::eprintln(&format!("No worker can be reached: {error}"));
        }
        for agent in fleet.agents.iter().filter(|agent| agent.waiting > 0) {
            let (waiting, workers) = (pluralize(agent.waiting, "task"), pluralize(agent.workers, "worker"));
            output::eprintln(&format!("{}: {waiting} queued for {workers}", agent.name));
        }
        Ok(())
    }
}
