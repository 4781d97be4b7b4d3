//! `worker`: runs the fleet's agents for an engine on another machine. `fleet`: lists the workers.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{Exit, Failure, Outcome, Place, Purpose, Session, output, signals::Signals};
use crate::{
    config::{Agent, Cluster, Role},
    fleet::{self, Bus, Parting, Terms},
    gate::Site,
    protocol::{WorkerLoad, WorkerView, counted},
    secrets::Secrets,
    telemetry,
};

#[derive(clap::Args)]
pub struct Worker {
    /// Run only this agent; may be repeated [default: all under `fleet.agents`]
    #[arg(long = "agent", value_name = "AGENT")]
    agents: Vec<String>,
    /// What the console calls this worker [default: HOST-PID]
    #[arg(long)]
    name: Option<String>,
}

impl Worker {
    pub async fn execute(self, place: &Place) -> Outcome {
        let (mut signals, secrets, folder) = (Signals::catch()?, Secrets::default(), place.folder()?);
        let mut terms = self.terms(place, &secrets, CancellationToken::new())?;
        telemetry::logs::start(&folder.logs(), secrets.clone())?;
        crate::toolbox::end_left_over_vigils(folder.path()).iter().for_each(|line| output::note(line));
        let mut site = Site::new(terms.cluster.clone(), &folder, &secrets);
        let drain = terms.drain.clone();
        let stopped = async {
            signals.next().await;
            output::note("Draining: calls and replies under way finish first. Another signal stops at once.");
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

    fn terms(&self, place: &Place, secrets: &Secrets, drain: CancellationToken) -> Outcome<Terms> {
        let role = Role::Worker(&self.agents);
        let cluster = Arc::new(place.cluster_for(role, secrets)?);
        let name = self.name.clone().unwrap_or_else(|| format!("{}-{}", fleet::machine_name(), std::process::id()));
        let agents = cluster.agents_of(role).map(|agent| cluster.agents[&*agent.name].clone()).collect();
        Ok(Terms { name: name.into(), agents, cluster, secrets: secrets.clone(), drain, note: output::note })
    }

    async fn work(&self, place: &Place, terms: &mut Terms, site: &mut Site) -> Outcome {
        loop {
            for agent in terms.agents.iter().filter(|agent| agent.flow.is_none()) {
                site.models.prepare(&agent.model, "", &[]).map_err(|error| Failure::usage(error.message))?;
            }
            let Some(bus) = terms.drain.run_until_cancelled(connect(&terms.cluster, &terms.secrets)).await else {
                return Ok(Exit::Done);
            };
            let (bus, agents) = (bus?, Vec::from_iter(terms.agents.iter().map(|agent: &Arc<Agent>| &*agent.name)));
            output::say(&format!("Worker {} is ready for {}", terms.name, agents.join(", ")))?;
            let Parting::Refused(reason) = fleet::work(terms, &bus, site).await else { return Ok(Exit::Done) };
            // The file may have been edited here as it was for the engine.
            let newer = self.terms(place, &terms.secrets, terms.drain.clone())?;
            if newer.cluster.fleet == terms.cluster.fleet {
                return Err(Failure::usage(format!("the engine refuses this worker: {reason}")));
            }
            if let Some(fault) = site.refuses(&newer.cluster) {
                return Err(Failure::usage(fault));
            }
            output::note("The cluster file has changed, and was read again.");
            site.redefine(newer.cluster.clone());
            *terms = newer;
        }
    }
}

/// Waits for a server that is not up yet.
async fn connect(cluster: &Cluster, secrets: &Secrets) -> Outcome<Bus> {
    let (config, mut told) =
        (cluster.fleet.as_ref().ok_or_else(|| Failure::usage("there is no fleet"))?, String::new());
    loop {
        let fault = match Bus::connect(config).await {
            Ok(bus) => match bus.prepare().await {
                Ok(()) => return Ok(bus),
                Err(fault) => fault,
            },
            Err(error) if error.lasting => return Err(Failure::usage(secrets.redact(&error.to_string()))),
            Err(error) => error.to_string(),
        };
        if fault != told {
            output::note(&secrets.redact(&format!("Waiting: {fault}")));
            told = fault;
        }
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    }
}

#[derive(clap::Args)]
pub struct Fleet {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Fleet {
    pub async fn execute(self, place: &Place) -> Outcome {
        let fleet = Session::with(place, Purpose::Read, async |session| match session.owns_engine() {
            true => Err(Failure::refused("no engine is running, so no worker has joined one")),
            false => Ok(session.client.fleet().await?),
        })
        .await?;
        if self.json {
            return output::json(&fleet).map(|()| Exit::Done);
        }
        if fleet.agents.is_empty() {
            return Err(Failure::refused("the cluster has no `fleet`: all its agents run in the engine"));
        }
        let load = |WorkerLoad { agent, working, capacity, fault }: &WorkerLoad| match fault {
            Some(fault) => format!("{agent}: {fault}"),
            None => format!("{agent} {working}/{capacity}"),
        };
        let row = |worker: &WorkerView| {
            let tasks = Vec::from_iter(worker.tasks.iter().map(ToString::to_string)).join(" ");
            let loads = Vec::from_iter(worker.agents.iter().map(load)).join(", ");
            vec![worker.name.to_string(), worker.state.to_string(), worker.taken.to_string(), loads, tasks]
        };
        let titles = ["worker", "state", "taken", "load", "tasks"];
        output::say(&output::table(&titles, fleet.workers.iter().map(row).collect()))?;
        fleet.fault.iter().for_each(|fault| output::note(&format!("No worker can be reached: {fault}")));
        for agent in fleet.agents.iter().filter(|agent| agent.waiting > 0) {
            let (waiting, workers) = (counted(agent.waiting, "task"), counted(agent.workers, "worker"));
            output::note(&format!("{}: {waiting} queued for {workers}", agent.name));
        }
        Ok(Exit::Done)
    }
}
