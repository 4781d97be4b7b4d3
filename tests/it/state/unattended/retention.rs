//! Retention while serving.

use flightdeck::{
    journal::{Journal, JournalReader},
    protocol::*,
};

use super::*;
use crate::support::*;

fn blobs(project: &Project) -> u32 {
    let journal = rusqlite::Connection::open(project.state.join("journal.db")).unwrap();
    journal.query_row("SELECT count(*) FROM blobs WHERE length(content) > 20000", [], |row| row.get(0)).unwrap()
}

#[test]
fn old_finished_runs_go_while_serving_and_their_text_can_be_stored_again() {
    let project = Project::new(PRICED);
    let (own, shared) = ("own ".repeat(6000), "shared ".repeat(4000));
    project.ok(&["run", &own]);
    project.ok(&["run", &shared]);
    project.exits(3, &["run", &script([project.append("x")])]);
    backdate(&project, 10);
    project.ok(&["run", &shared]);
    let usage = project.list("usage");
    let mut server = project.spawn(&["serve", "--listen", "127.0.0.1:0"]);
    server.url();
    assert_eq!((project.list("runs").len(), blobs(&project)), (4, 2));

    project.configure(&format!("{PRICED}retention: {{ max_age_days: 7 }}"));
    project.ok(&["reload"]);
    wait_until("the old runs to go", || project.column("runs", "id") == ["t3", "t4"]);
    assert_eq!((blobs(&project), project.list("usage")), (1, usage));
    project.exits(1, &["fork", "t1"]).says("no task t1");
    project.ok(&["run", &own]);
    assert_eq!(project.column("tasks", "description")[1..], [shared, own]);
}

#[test]
fn a_size_limit_drops_the_oldest_runs_and_no_more_than_it_must() {
    let project = Project::new(&format!("{PRICED}retention: {{ max_size_mb: 1 }}"));
    for word in ["a ", "b ", "c ", "d ", "e ", "f ", "g ", "h ", "i ", "j ", "k ", "l "] {
        project.ok(&["run", &word.repeat(50_000)]);
    }
    backdate(&project, 1);
    let mut server = project.spawn(&["serve", "--listen", "127.0.0.1:0"]);
    server.url();
    wait_until("the oldest runs to go", || blobs(&project) < 10);
    let left = project.column("runs", "id");
    assert!(left.len() >= 5 && left[0] != "t1" && left.last().unwrap() == "t12", "{left:?}");
}

#[test]
fn what_happens_after_a_plan_is_made_is_kept() {
    let project = Project::new(PRICED);
    let (path, text) = (project.state.join("journal.db"), "text ".repeat(6000));
    let drop_around = |run: u32, meanwhile: &[&str]| {
        let plan = JournalReader::open(&path).unwrap().plan_retention(Some(1), None, Time::now()).unwrap();
        assert_eq!(plan.runs, [TaskId(run)]);
        project.ok(meanwhile);
        let mut journal = Journal::open(&path).unwrap();
        journal.apply_retention(plan).unwrap();
        journal.close().unwrap();
    };
    project.ok(&["run", &text]);
    backdate(&project, 2);
    project.ok(&["run", "newer"]);
    drop_around(1, &["run", &text]);
    assert_eq!(project.column("tasks", "description"), ["newer", &text]);

    backdate(&project, 2);
    drop_around(2, &["fork", "t2"]);
    assert_eq!(project.column("runs", "id"), ["t2", "t3"]);
}
