//! Listings, artifacts and exports that are longer than what is held at a time.

use std::{io::Read, process::Stdio};

use serde_json::json;

use super::{file_of, past::*};
use crate::{console::pty::Pty, support::*};

const SMALL: Shape = Shape { runs: 1, children: 1, steps: 1 };

#[test]
fn runs_that_overlap_are_listed_in_the_order_of_their_ids() {
    let project = Project::new(TEAM);
    let publish = || call("publish_artifact", json!({"name": "note", "content": "text"}));
    for line in ["one", "two"] {
        let work = delegate("worker", [project.append(line)]);
        project.exits(3, &["run", &script([work, publish(), delegate("other", [])])]);
    }
    project.ok(&["run", &script([publish()])]);
    project.ok(&["resume", "--on-ask", "allow"]);
    for (listing, letter, count) in [("tasks", 't', 7), ("calls", 'c', 9), ("artifacts", 'a', 3)] {
        assert_eq!(project.column(listing, "id"), Vec::from_iter((1..=count).map(|id| format!("{letter}{id}"))));
    }
    let messages = project.list("messages");
    assert!(messages.len() == 14 && messages.is_sorted_by_key(|message| message["seq"].as_u64()));
}

#[test]
fn a_long_listing_is_whole_and_ends_quietly_when_its_reader_does() {
    let project = Project::new(TEAM);
    let events = Past::open(&file_of(&project)).add(Shape { runs: 2, children: 30, steps: 40 }).close() as usize;
    assert_eq!(project.column("events", "seq"), Vec::from_iter((1..=events).map(|seq| seq.to_string())));
    assert_eq!(project.ok(&["events"]).stdout.lines().count(), 1 + events);
    assert_eq!(project.list("calls").len(), 2 * 30 * 41);
    assert_eq!(project.ok(&["notes", "--json"]).stdout, "[]\n");

    let mut listing = project.command(&["events", "--json"]).stdout(Stdio::piped()).spawn().unwrap();
    listing.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    assert!(listing.wait().unwrap().success());
}

#[test]
fn a_listing_that_waits_for_its_reader_does_not_hold_the_state_folder() {
    let project = Project::new(TEAM);
    Past::open(&file_of(&project)).add(Shape { runs: 1, children: 30, steps: 40 }).close();
    let mut listing = project.command(&["events", "--json"]).stdout(Stdio::piped()).spawn().unwrap();
    listing.stdout.as_mut().unwrap().read_exact(&mut [0; 10]).unwrap();
    project.ok(&["run", &script([json!("meanwhile")])]).says("meanwhile");
    drop(listing.stdout.take());
    listing.wait().unwrap();
}

#[test]
fn an_artifact_of_several_pieces_is_printed_exported_and_replayed_whole() {
    let project = Project::new(TEAM);
    let text = String::from_iter((0..400_000).map(|line| format!("line {line} 你好\n")));
    let file = file_of(&project);
    let mut past = Past::open(&file);
    past.add_run(SMALL, "report.md", text.as_bytes());
    past.close();
    assert!(project.ok(&["artifact", "a1"]).stdout == text);
    project.exits(1, &["artifact", "a2"]).says("there is no artifact a2");

    project.ok(&["export", "t1", "-o", "run"]);
    let mut console = Pty::spawn(&project.command(&["replay", "run"]), (100, 30));
    console.sees("report.md").press("4\r").sees("Made by").press("s").sees("Save a1").press("\r").sees("Saved as");
    assert!(project.read("report.md").unwrap() == text);
}

#[test]
fn a_damaged_artifact_of_several_pieces_is_not_passed_off_as_whole() {
    let project = Project::new(TEAM);
    let file = file_of(&project);
    let mut past = Past::open(&file);
    past.add_run(SMALL, "data.bin", &vec![0xff; 5 << 20]);
    past.close();
    let damage = "UPDATE blobs SET content = zeroblob(5 << 20) WHERE length(content) = 5 << 20";
    rusqlite::Connection::open(&file).unwrap().execute_batch(damage).unwrap();
    project.exits(1, &["artifact", "a1"]).says("is damaged");
    project.exits(1, &["export", "t1", "-o", "run"]).says("is damaged");
    assert_eq!(project.read("run"), None);
}
