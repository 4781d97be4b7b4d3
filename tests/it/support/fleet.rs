//! A real NATS server on loopback, and workers on it.
//!
//! With `FLIGHTDECK_TEST_WORKERS` set, as `tests/interop/run` does, every agent of a [`ProjectIdentity`] runs on a worker.

use std::{
    process::{Child, Command, Stdio},
    sync::Mutex,
};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Project, Running, wait_for, wait_until};

pub struct Nats {
    pub url: String,
    child: Child,
    flags: Vec<String>,
    folder: TempDir,
}

impl Nats {
    pub fn start(flags: &[&str]) -> Self {
        let (folder, flags) = (tempfile::tempdir().unwrap(), Vec::from_iter(flags.iter().map(|flag| flag.to_string())));
        let (child, url) = launch(&folder, "-1", &flags);
        Self { url, child, flags, folder }
    }

    /// Servers that are one JetStream.
    pub fn cluster(size: usize) -> Vec<Self> {
        let free = Vec::from_iter((0..size).map(|_| std::net::TcpListener::bind("127.0.0.1:0").unwrap()));
        let routes = Vec::from_iter(free.into_iter().map(|port| format!("nats://{}", port.local_addr().unwrap())));
        let start = |(number, own): (usize, &String)| {
            let name = format!("n{number}");
            Self::start(&[
                "-n",
                &name,
                "-m",
                "-1",
                "--cluster_name",
                "c",
                "--cluster",
                own,
                "--routes",
                &routes.join(","),
            ])
        };
        let servers = Vec::from_iter(routes.iter().enumerate().map(start));
        servers.iter().for_each(Self::await_health);
        servers
    }

    /// Until a server of a cluster has caught up with the others.
    pub fn await_health(&self) {
        wait_until("NATS to be healthy", || self.monitor("/healthz").is_some_and(|reply| reply.contains(" 200 ")));
    }

    /// How many streams have a replica on this server.
    pub fn streams(&self) -> u64 {
        let reply = self.monitor("/jsz").unwrap_or_default();
        let body = reply.split_once("\r\n\r\n").unwrap_or_default().1;
        serde_json::from_str::<Value>(body).unwrap_or_default()["streams"].as_u64().unwrap_or_default()
    }

    /// SIGTERM.
    pub fn stop(&mut self) {
        let pid = rustix::process::Pid::from_child(&self.child);
        rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
        self.child.wait().unwrap();
    }

    fn monitor(&self, path: &str) -> Option<String> {
        use std::io::{Read, Write};
        let address = listed(&self.folder, &self.child, "monitoring").unwrap().replace("http://", "");
        let (mut stream, mut reply) = (std::net::TcpStream::connect(&address).ok()?, String::new());
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut reply)).ok()?;
        Some(reply)
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    pub fn restart(&mut self) {
        self.kill();
        self.child = launch(&self.folder, self.url.rsplit(':').next().unwrap(), &self.flags).0;
    }

    /// In the server's own folder.
    pub fn file(&self, name: &str) -> std::path::PathBuf {
        self.folder.path().join(name)
    }

    /// The line of a cluster file.
    pub fn fleet(&self, agents: &[&str]) -> String {
        format!("\nfleet: {{ url: '{}', agents: {} }}\n", self.url, json!(agents))
    }
}

fn launch(folder: &TempDir, port: &str, flags: &[String]) -> (Child, String) {
    let mut server = Command::new("nats-server");
    server.args(["-js", "-a", "127.0.0.1", "-p", port, "-sd", ".", "--ports_file_dir", "."]).args(flags);
    let child = server.current_dir(folder).stderr(Stdio::null()).spawn().expect("nats-server is on PATH");
    let url = wait_for("NATS to listen", || listed(folder, &child, "nats"));
    (child, url)
}

fn listed(folder: &TempDir, server: &Child, kind: &str) -> Option<String> {
    let ports = std::fs::read(folder.path().join(format!("nats-server_{}.ports", server.id()))).ok()?;
    Some(serde_json::from_slice::<Value>(&ports).ok()?[kind][0].as_str()?.to_owned())
}

impl Drop for Nats {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The server and the one worker behind a project whose tests know nothing of them.
pub(super) struct Backstage {
    worker: Mutex<Option<Running>>,
    nats: Nats,
}

impl Backstage {
    pub fn if_asked_for() -> Option<Self> {
        std::env::var_os("FLIGHTDECK_TEST_WORKERS").map(|_| Self { worker: Mutex::default(), nats: Nats::start(&[]) })
    }

    pub fn fleet(&self, cluster: &str) -> String {
        let file: Value = serde_saphyr::from_str(cluster).unwrap_or_default();
        let agents = file["agents"].as_object().into_iter().flatten().filter(|(_, agent)| agent["a2a"].is_null());
        self.nats.fleet(&Vec::from_iter(agents.map(|(name, _)| name.as_str())))
    }

    /// Only before a command that runs tasks, since a test writes its files and sets its variables until then.
    pub fn prepare_for(&self, command: &Command, project: &Project) {
        let mut worker = self.worker.lock().unwrap();
        let drives = command.get_args().any(|word| word == "run" || word == "resume");
        if drives && worker.as_mut().is_none_or(Running::has_ended) {
            *worker = Some(project.launch(project.command(&["worker"])));
        }
    }
}

impl Project {
    /// Returns once it has connected.
    pub fn worker(&self, name: &str) -> Running {
        let worker = self.spawn(&["worker", "--name", name]);
        wait_until(&format!("the worker {name} to be ready"), || worker.output().contains("is ready"));
        worker
    }

    /// The running engine's workers, by name.
    pub fn await_workers(&self, count: usize) -> Vec<Value> {
        wait_for(&format!("{count} worker(s)"), || {
            let fleet: Value = serde_json::from_str(&self.spawn(&["fleet", "--json"]).finish().stdout).ok()?;
            let mut workers = fleet["workers"].as_array()?.clone();
            workers.sort_by_key(|worker| worker["name"].to_string());
            Some(workers).filter(|all| all.len() == count && all.iter().all(|one| one["agents"] != json!([])))
        })
    }
}
