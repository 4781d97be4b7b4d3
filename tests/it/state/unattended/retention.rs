//! Retention while serving.

use flightdeck::{
    journal::{EventStore, Journal, JournalReader, RetentionLimits},
    protocol::*,
};

use super::*;
use crate::support::*;

fn limits(max_age_days: Option<u32>, max_size_mb: Option<u32>) -> RetentionLimits {
    RetentionLimits { max_age_days, max_size_mb, min_age: Default::default(), max_events: usize::MAX }
}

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
        let plan = JournalReader::open(&path).unwrap().plan_retention(&limits(Some(1), None), Time::now()).unwrap();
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

#[test]
fn an_agent_whose_runs_were_all_dropped_stores_its_prompt_again() {
    let instructions = "Be brief. ".repeat(3000);
    let cluster = format!("agents: {{ rare: {{ instructions: {instructions} }}, other: {{}} }}");
    let project = Project::new(&format!("{cluster}\nretention: {{ max_age_days: 1, min_age_seconds: 0 }}"));
    let mut server = project.spawn(&["serve", "--listen", "127.0.0.1:0"]);
    server.url();
    project.ok(&["run", "--agent", "rare", "one"]);
    backdate(&project, 2);
    project.ok(&["run", "--agent", "other", "two"]);
    wait_until("the prompt to go", || blobs(&project) == 0);
    project.ok(&["run", "--agent", "rare", "three"]);
    assert_eq!(blobs(&project), 1);
    project.ok(&["export", "t3"]);
}

#[test]
fn a_size_limit_drops_outdated_cluster_events_before_newer_runs() {
    let project = Project::new(PRICED);
    project.ok(&["run", "oldest"]);
    let path = project.state.join("journal.db");
    let mut journal = Journal::open(&path).unwrap();
    for _ in 0..1000 {
        let kind = EventKind::Warning { task: None, text: "notice ".repeat(280).into() };
        journal.append(
            Event { seq: journal.last() + 1, at: Time::now(), run: None, trace: None, actor: None, kind }.into(),
        );
    }
    journal.close().unwrap();
    for prompt in ["kept", "newest"] {
        project.ok(&["run", prompt]);
    }
    let (reader, size) = (JournalReader::open(&path).unwrap(), path.metadata().unwrap().len());
    let limits = limits(None, Some((size / 1_000_000) as u32));
    let plan = reader.plan_retention(&limits, Time::now()).unwrap();
    assert_eq!((plan.runs, plan.is_partial), (vec![TaskId(1)], false));
    assert!(reader.plan_retention(&RetentionLimits { max_events: 1, ..limits }, Time::now()).unwrap().is_partial);
}

#[test]
fn the_file_shrinks_while_the_engine_goes_on() {
    let project = Project::new(PRICED);
    for letter in 'a'..='z' {
        project.ok(&["run", &format!("{letter} ").repeat(50_000)]);
    }
    let size = || project.state.join("journal.db").metadata().unwrap().len();
    assert!(size() > 2_500_000);
    project.configure(&format!("{PRICED}retention: {{ max_size_mb: 1, min_age_seconds: 0 }}"));
    let mut server = project.spawn(&["serve", "--listen", "127.0.0.1:0"]);
    server.url();
    wait_until("the file to shrink", || size() < 1_500_000);
    project.ok(&["run", "more"]);
}
