//! A state folder on a disk that really is full: a small tmpfs, in a mount namespace of the test's own. The model is scripted.

use std::{fs, io, path::PathBuf, process::Command};

use crate::support::*;

const CLUSTER: &str = "agents: { lead: {} }\n";
const RETENTION: &str = "retention: { max_size_mb: 2, min_age_seconds: 0 }";
/// Set in the copy of the test that runs inside the namespace.
const INSIDE: &str = "FLIGHTDECK_TEST_IN_NAMESPACE";

/// Runs `test` in a new process, with a project whose state folder is on a disk of 60 MB and has 5 MB of history.
fn on_small_disk(test: fn(&Project)) {
    if std::env::var_os(INSIDE).is_none() {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount"]).arg(std::env::current_exe().unwrap()).env(INSIDE, "1");
        let output = command.args(["--exact", std::thread::current().name().unwrap()]).output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
        return assert!(output.status.success() && said.contains("1 passed"), "{said}");
    }
    let (mut project, disk) = (Project::new(CLUSTER), tempfile::tempdir().unwrap());
    assert!(
        Command::new("mount")
            .args(["-t", "tmpfs", "-o", "size=60m", "none"])
            .arg(disk.path())
            .status()
            .unwrap()
            .success()
    );
    project.state = disk.path().join("state");
    for number in 0..50 {
        project.ok(&["run", &format!("{number:03} ").repeat(25_000)]);
    }
    test(&project);
    assert!(Command::new("umount").arg("--lazy").arg(disk.path()).status().unwrap().success());
}

fn filler(project: &Project) -> PathBuf {
    project.state.with_file_name("filler")
}

fn fill(project: &Project) {
    let mut file = fs::File::options().create(true).append(true).open(filler(project)).unwrap();
    assert_eq!(io::copy(&mut io::repeat(1), &mut file).unwrap_err().kind(), io::ErrorKind::StorageFull);
}

fn journal_size(project: &Project) -> u64 {
    project.state.join("journal.db").metadata().unwrap().len()
}

fn serve(project: &Project) -> Running {
    let mut server = project.spawn(&["serve", "--listen", "127.0.0.1:0"]);
    server.url();
    server
}

#[test]
fn prune_frees_space_on_a_full_disk() {
    on_small_disk(|project| {
        fill(project);
        project.exits(1, &["run", "no room"]);
        project.ok(&["prune", "--older-than", "0"]).says("Dropped 49 run");
        assert!(journal_size(project) < 1_000_000);
        project.ok(&["run", "room again"]);
    });
}

#[test]
fn serve_with_retention_starts_on_a_full_disk_and_frees_space() {
    on_small_disk(|project| {
        project.configure(&format!("{CLUSTER}{RETENTION}"));
        fill(project);
        let _server = serve(project);
        wait_until("the journal to shrink", || journal_size(project) < 3_000_000);
        project.ok(&["run", "room again"]);
    });
}

#[test]
fn an_engine_whose_disk_fills_drops_what_has_expired_and_goes_on() {
    on_small_disk(|project| {
        project.configure(&format!("{CLUSTER}retention: {{ max_age_days: 1 }}"));
        let _server = serve(project);
        project.ok(&["run", "before"]);
        let journal = rusqlite::Connection::open(project.state.join("journal.db")).unwrap();
        journal.execute("UPDATE events SET at = at - 2 * 86400000000", []).unwrap();
        fill(project);
        project.exits(1, &["run", &"no room ".repeat(15_000)]).says("cannot be written");
        wait_until("the journal to shrink", || journal_size(project) < 1_000_000);
        project.ok(&["run", "room again"]);
    });
}

#[test]
fn a_warning_comes_before_the_disk_is_full_and_no_history_is_dropped_for_room_alone() {
    on_small_disk(|project| {
        let sink = crate::monitoring::sink::Sink::start();
        let monitoring = format!("monitoring: {{ webhooks: [{{ url: '{}' }}] }}", sink.url);
        project.configure(&format!("{CLUSTER}retention: {{ max_age_days: 1 }}\n{monitoring}"));
        fill(project);
        let file = fs::File::options().write(true).open(filler(project)).unwrap();
        file.set_len(file.metadata().unwrap().len() - 500_000).unwrap();
        let _server = serve(project);
        let posted = wait_for("the warning", || sink.posted().pop());
        assert!(String::from_utf8_lossy(&posted.body).contains("MB free"));
        project.ok(&["run", "still room"]);
        project.ok(&["events", "--json"]).says("MB free");
        assert_eq!(project.list("tasks").len(), 51);
    });
}
