use super::*;

/// Leaves a journal as a version without trust did: with a run, and with no mark that trust was checked.
fn run_as_earlier_version(project: &Project) {
    let mut command = project.command(&["run", "hello"]);
    command.env("FLIGHTDECK_TRUST", "1");
    project.spawn_command(command).exits(0);
    std::fs::remove_file(project.state.join("trust-checked")).unwrap();
}

#[test]
fn a_cluster_that_was_run_before_is_trusted_as_it_stands() {
    for inside in [false, true] {
        let mut project = untrusted(CLONED);
        if inside {
            project.state = project.dir.join(".state");
        }
        run_as_earlier_version(&project);
        let has_birth_times = project.state.metadata().unwrap().created().is_ok();
        project.exits(if inside && !has_birth_times { 2 } else { 0 }, &["run", "hello"]);
        project.configure(&CLONED.replace("touch started", "touch grown"));
        refuses(&project, &["run", "hello"]);
    }
}

#[test]
fn a_journal_that_comes_with_a_clone_trusts_nothing() {
    let original = untrusted(CLONED);
    run_as_earlier_version(&original);
    let mut clone = untrusted(CLONED);
    clone.state = clone.dir.join(".state");
    std::fs::create_dir(&clone.state).unwrap();
    for file in ["journal.db", "journal.db-wal"].into_iter().filter(|file| original.state.join(file).exists()) {
        std::fs::copy(original.state.join(file), clone.state.join(file)).unwrap();
    }
    refuses(&clone, &["run", "hello"]);
    assert_eq!(clone.list("tasks").len(), 1);
    assert!(clone.read("started").is_none());
}
