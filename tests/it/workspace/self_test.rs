//! The sandbox's self-test, through the real binary with a scripted model.

use super::*;
use crate::support::*;

const CLUSTER: &str = "agents: { worker: { mcp_servers: [workspace] } }\n";

/// What the model is told of a command that a person has approved, and whether the command ran.
fn run_approved_command() -> (String, bool) {
    let project = Project::new(CLUSTER);
    let command = call("workspace__shell", json!({"command": "echo ran > ran.txt", "unlock": true}));
    let run = project.spawn(&["run", &script([command]), "--on-ask", "wait"]);
    let item = project.await_inbox(1).remove(0);
    project.ok(&["approve", item["id"].as_str().unwrap()]);
    run.finish();
    (project.model.last_asked_by("worker").results().remove(0), project.read("ran.txt").is_some())
}

#[test]
fn a_working_sandbox_passes_with_and_without_namespaces() {
    // Every Mac has Seatbelt, so there the test is never skipped.
    if cfg!(target_os = "linux") && flightdeck::system::check_sandbox(&Default::default()).is_err() {
        return eprintln!("skipped: Landlock is off");
    }
    let passes = || {
        let (told, has_run) = run_approved_command();
        assert!(has_run, "{told}");
    };
    passes();
    without_user_namespaces(passes);
}

/// The kernel is made to report success for Landlock's and seccomp's rules without applying them.
#[test]
#[cfg(target_os = "linux")]
fn no_command_runs_in_a_sandbox_that_is_not_enforced() {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

    without_user_namespaces(|| {
        let calls = [(libc::SYS_landlock_restrict_self, vec![]), (libc::SYS_seccomp, vec![])];
        let architecture = std::env::consts::ARCH.try_into().unwrap();
        let filter = SeccompFilter::new(calls.into(), SeccompAction::Allow, SeccompAction::Errno(0), architecture);
        let filter: BpfProgram = filter.unwrap().try_into().unwrap();
        seccompiler::apply_filter(&filter).unwrap();

        let project = Project::new(&CLUSTER.replace("worker: {", "worker: { isolation: copy,"));
        let outside = TempDir::new().unwrap();
        let file = outside.path().join("ran.txt");
        let command = call("workspace__shell", json!({"command": format!("echo ran > {}", file.display())}));
        project.spawn(&["run", &script([command]), "--on-ask", "allow"]).finish();
        let told = project.model.last_asked_by("worker").results().remove(0);
        assert!(!file.exists(), "{told}");
        for part in ["failed its self-test", "write outside", "read outside", "connect to a port"] {
            assert!(told.contains(part), "{told}");
        }
        project.ok(&["check", "--offline"]).says("failed its self-test");
    });
}
