use flightdeck::{config::Cluster, secrets::Secrets};

use crate::support::*;

fn with_fleet(fleet: &str) -> Project {
    Project::new(&format!("{TEAM}fleet: {{ {fleet} }}"))
}

#[test]
fn faults_under_fleet_name_their_cause() {
    for (fleet, cause) in [
        ("url: 'nats://127.0.0.1', agents: [workr]", "did you mean `worker`?"),
        ("url: 'nats://127.0.0.1', agents: []", "no agent would run on a worker"),
        ("url: 'http://127.0.0.1', agents: [worker]", "not a NATS address"),
        ("url: 'nats://me:hunter22@127.0.0.1', agents: [worker]", "holds a login"),
        ("url: '${NO_SUCH_URL}', agents: [worker]", "NO_SUCH_URL is not set"),
        ("url: 'nats://127.0.0.1', agents: [worker], user: me", "go together"),
        ("url: 'nats://127.0.0.1', agents: [worker], ca_file: none.pem", "cannot read"),
        ("url: 'tls://127.0.0.1', agents: [worker], plain_text: true", "does nothing"),
    ] {
        let refused = with_fleet(fleet).exits(2, &["check", "--offline"]);
        assert!(!refused.says(cause).says("flightdeck.yaml:").stderr.contains("hunter22"));
    }
    Project::new(TEAM).exits(2, &["worker"]).says("has no fleet");
}

#[test]
fn off_loopback_nats_needs_tls_unless_the_file_says_otherwise() {
    for (fleet, needs_tls) in [
        ("url: 'nats://127.0.0.1:4222, nats://localhost:4223,nats://[::1]'", false),
        ("url: 'nats://127.0.0.1:4222,nats://nats.example.com'", true),
        ("url: 'nats://nats.example.com', plain_text: true", false),
    ] {
        let project = with_fleet(&format!("{fleet}, agents: [worker]"));
        let cluster = Cluster::load(&project.dir.join("flightdeck.yaml"), &Secrets::default()).unwrap();
        assert_eq!(cluster.fleet.unwrap().needs_tls(), needs_tls, "{fleet}");
    }
}

#[test]
fn the_engine_needs_only_the_variables_of_its_own_agents() {
    let project = with_fleet("url: 'nats://127.0.0.1', agents: [worker, other]");
    let file =
        project.read("flightdeck.yaml").unwrap().replace("test: { command:", "test: { env: { A: '${FAR}' }, command:");
    project.write("flightdeck.yaml", &file);
    project.ok(&["check", "--offline"]);
    project.exits(2, &["worker"]).says("FAR is not set");
    project.write("flightdeck.yaml", &file.replace("', agents: [worker, other]", "', agents: [worker]"));
    project.exits(2, &["check", "--offline"]).says("FAR is not set");
}
