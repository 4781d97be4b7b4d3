//! The index of headings agrees with the events, however it came to be.

use flightdeck::protocol::*;
use rusqlite::Connection;

use super::{file_of, past::*, search};
use crate::{console::pty::Pty, support::*};

/// About 4,000 events, written by several engines in turn.
fn with_a_past() -> Project {
    let project = Project::new(TEAM);
    for _ in 0..3 {
        Past::open(&file_of(&project)).add(Shape { runs: 15, children: 3, steps: 5 }).close();
    }
    project
}

fn pages(project: &Project) -> Vec<String> {
    let connection = Connection::open(file_of(project)).unwrap();
    let mut query = connection.prepare("SELECT lines FROM headings ORDER BY page").unwrap();
    query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

#[test]
fn headings_give_the_same_hits_as_a_search_of_everything() {
    let project = with_a_past();
    for (text, hits) in
        [("aardvark TABLE", 1), ("workspace__read", 675), ("region 17 ", 1), ("report.md", 45), ("¿", 0)]
    {
        let [quick, full] = [SearchScope::Headings, SearchScope::Payloads].map(|within| {
            Vec::from_iter(search(&project, text, within).iter().map(|hit| (hit.seq, hit.task, hit.call, hit.artifact)))
        });
        assert_eq!((quick.len(), &quick), (hits, &full), "{text}");
    }
    assert_eq!(search(&project, "c809", SearchScope::Headings)[0].call, Some(CallId(809)));
}

#[test]
fn the_index_is_the_same_after_a_migration_and_after_reindexing() {
    let project = with_a_past();
    let written = pages(&project);
    assert_eq!(Vec::from_iter(written.iter().map(|page| page.lines().count())), [1024; 3]);
    for undoing in ["DROP TABLE headings; PRAGMA user_version = 1", "DELETE FROM headings; DELETE FROM counters"] {
        Connection::open(file_of(&project)).unwrap().execute_batch(undoing).unwrap();
        project.ok(&["inbox"]);
        assert_eq!(pages(&project), written);
    }
}

#[test]
fn pruning_leaves_no_heading_of_a_dropped_run() {
    let project = with_a_past();
    project.ok(&["prune", "--older-than", "0"]).says("Dropped 44 run(s)");
    assert!(!String::from_utf8_lossy(&std::fs::read(file_of(&project)).unwrap()).contains(OLD_ERROR));
    Past::open(&file_of(&project)).add(Shape { runs: 15, children: 3, steps: 5 }).close();
    assert_eq!(search(&project, "report.md", SearchScope::Headings).len(), 16);
}

#[test]
fn the_console_lists_each_hit_once_wherever_it_was_found() {
    let project = with_a_past();
    let mut console = Pty::spawn(&project.command(&[]), (120, 30));
    console.sees("completed").press(":search aardvark\r").sees("1 hit ─").sees(OLD_ERROR);
    console.press(":search zeppelin\r").sees(OLD_RESULT).sees("1 hit ─");
}

#[test]
fn a_search_of_headings_finds_a_review_of_changes() {
    let project = Project::new("agents: { lead: { mcp_servers: [workspace], isolation: copy } }");
    let write = call("workspace__write_file", serde_json::json!({"path": "a.txt", "content": "a"}));
    project.ok(&["run", &script([write]), "--on-ask", "allow"]);
    assert_eq!(search(&project, "apply_changes", SearchScope::Headings)[0].call, Some(CallId(2)));
}
