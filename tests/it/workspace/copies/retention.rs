//! Retention drops snapshots while the engine serves.

use flightdeck::protocol::Hash;

use super::*;

#[test]
fn the_snapshots_of_dropped_runs_go_and_those_of_the_others_stay() {
    for project in projects(CLUSTER) {
        let is_stored =
            |text: &str| project.state.join("copies/objects").join(Hash::of(text.as_bytes()).to_string()).exists();
        project.ok(&["run", &script([write("old.txt", "dropped\n")]), "--on-ask", "deny"]);
        let journal = rusqlite::Connection::open(project.state.join("journal.db")).unwrap();
        journal.execute("UPDATE events SET at = at - 864000000000", []).unwrap();
        drop(journal);
        project.ok(&["run", &script([write("b.txt", "step 1\n"), write("b.txt", "applied\n")]), "--on-ask", "allow"]);
        let item = run_to_review(&project, [write("c.txt", "waiting\n"), "Done.".into()]);
        assert!(is_stored("dropped\n"));

        let mut server = project.spawn(&["serve", "--listen", "127.0.0.1:0"]);
        server.url();
        project.configure(&format!("{CLUSTER}retention: {{ max_age_days: 7 }}"));
        project.ok(&["reload"]);
        wait_until("the old run's file to go", || !is_stored("dropped\n"));

        project.ok(&["diff", "t2", "--step", "1"]).says("+step 1");
        project.ok(&["approve", &item]);
        project.await_task("t3", "state", "completed");
        assert_eq!(project.read("c.txt").unwrap(), "waiting\n");
        project.ok(&["undo", "t2"]);
        wait_until("the undo", || project.read("b.txt").is_none());
    }
}
