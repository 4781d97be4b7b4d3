//! The cluster file's `shell` block.

use flightdeck::{config::Cluster, sandbox::NetworkAccess};

use super::*;

fn load(shell: &str) -> Result<ShellConfig, String> {
    let folder = TempDir::new().unwrap();
    put(folder.path(), "tools/flow.yaml", "nodes: { a: { tool: b } }");
    put(folder.path(), "flightdeck.yaml", format!("agents: {{ a: {{ flow: tools/flow.yaml }} }}\nshell: {shell}\n"));
    let cluster = Cluster::load(&folder.path().join("flightdeck.yaml"), &Secrets::default());
    cluster.map(|cluster| cluster.shell).map_err(|faults| faults.to_string())
}

#[test]
fn grants_are_read_with_paths_from_the_files_folder() {
    let shell = load("{ ports: [8000], readable: [tools], env: { A: '${FLIGHTDECK_UNSET:-b}' } }").unwrap();
    assert_eq!((shell.granted_network(), shell.env["A"].as_str()), (NetworkAccess::Ports(vec![8000]), "b"));
    assert!(shell.readable[0].is_absolute() && shell.readable[0].ends_with("tools"));
}

#[test]
fn a_setting_that_could_not_work_is_a_fault_with_its_line() {
    for (shell, cause) in [
        ("{ network: true, ports: [80] }", "already grants every port"),
        ("{ readable: [~/none] }", "cannot find ~/none"),
        ("{ max_output_bytes: 0 }", "out of range"),
        ("{ timeout_seconds: 0 }", "no time"),
        ("{ netwrok: true }", "network"),
    ] {
        let fault = load(shell).unwrap_err();
        assert!(fault.contains(cause) && fault.contains("flightdeck.yaml:2"), "{fault}");
    }
}
