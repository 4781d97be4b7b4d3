//! `format-1/` holds what the last version with that format wrote, with a scripted model: a journal, what its
//! listings said, and an export. The journal has a finished run with a fork, a failed run, and a parked one.
//!
//! `interrupted/` holds a journal from the last version with each format, made by two flows. Each has a write that was
//! undone, a failed task and its fork, a write that waits for approval, and a command that was running at a `kill -9`.

use flightdeck::protocol::*;
use serde_json::Value;

use super::{file_of, search};
use crate::{console::pty::Pty, support::*};

const CLUSTER: &str = "
agents:
  lead: { description: Splits the work., subagents: [worker] }
  worker: { description: Does the work., mcp_servers: [workspace] }
entry: lead
";

fn of_format_1() -> Project {
    let project = Project::new(CLUSTER);
    std::fs::create_dir_all(&project.state).unwrap();
    std::fs::write(file_of(&project), include_bytes!("format-1/journal.db")).unwrap();
    project
}

#[test]
fn a_journal_of_format_1_opens_whole() {
    let project = of_format_1();
    let listings: serde_json::Map<_, _> = serde_json::from_str(include_str!("format-1/listings.json")).unwrap();
    for (listing, before) in &listings {
        let (before, now) = (before.as_array().unwrap(), project.list(listing));
        let same_fields = |(old, new): (&Value, &Value)| {
            Value::from_iter(old.as_object().unwrap().keys().map(|field| (field.clone(), new[field].clone())))
        };
        assert_eq!((now.len(), &Vec::from_iter(before.iter().zip(&now).map(same_fields))), (before.len(), before));
    }
    assert_eq!(project.list("events").len(), 55);
    assert_eq!(project.ok(&["artifact", "a2"]).stdout, "a long report\n".repeat(45));
    let connection = rusqlite::Connection::open(file_of(&project)).unwrap();
    assert!(connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0)).unwrap() > 1);
}

#[test]
fn a_journal_of_format_1_is_searched_and_resumed() {
    let project = of_format_1();
    project.exits(3, &["resume"]);
    let places = |text, within| Vec::from_iter(search(&project, text, within).iter().map(|hit| (hit.run, hit.call)));
    assert_eq!(places("HTTP 400: NO SUCH LLAMA", SearchScope::Headings), [(TaskId(4), None)]);
    assert_eq!(places("aardvark", SearchScope::Payloads), [(TaskId(1), Some(CallId(2)))]);

    project.ok(&["approve", "c7"]);
    project.ok(&["deny", "c8"]);
    project.ok(&["resume"]).says("both written");
    assert_eq!([project.read("one.txt"), project.read("two.txt")], [None, Some("two\n".into())]);
    assert_eq!(project.ok(&["fork", "t3", "--json"]).json()["id"], "t8");
}

#[test]
fn an_export_of_format_1_is_replayed_and_searched() {
    let project = Project::new(CLUSTER);
    project.write("run", include_str!("format-1/run.jsonl"));
    let mut console = Pty::spawn(&project.command(&["replay", "run"]), (100, 30));
    console.sees("attempt 2").press(":search aardvark\r").sees("1 hit ").sees("one Aardvark");
    console.press("\r").sees("stock.txt");
}

#[test]
fn an_interrupted_journal_of_each_earlier_format_is_resumed() {
    let journals: [&[u8]; 2] = [include_bytes!("interrupted/format-1.db"), include_bytes!("interrupted/format-2.db")];
    for journal in journals {
        let project = Project::new(
            "
agents:
  writer: { flow: write.yaml, mcp_servers: [workspace] }
  waiter: { flow: wait.yaml, mcp_servers: [workspace] }
entry: writer
",
        );
        project.write("write.yaml", include_str!("interrupted/write.yaml"));
        project.write("wait.yaml", include_str!("interrupted/wait.yaml"));
        std::fs::create_dir_all(&project.state).unwrap();
        std::fs::write(file_of(&project), journal).unwrap();

        assert_eq!(
            project.column("tasks", "state"),
            ["completed", "completed", "failed", "completed", "working", "working"]
        );
        assert_eq!(project.task("t4")["forked_from"], "t3");
        assert_eq!(project.column("calls", "tool")[1], "workspace__restore_file");
        assert_eq!(project.column("inbox", "kind"), ["approval", "unknown-outcome"]);

        project.ok(&["approve", "c5"]);
        project.exits(3, &["resume", "--on-ask", "allow"]);
        assert_eq!([project.read("parked.txt"), project.read("log")], [Some("written\n".into()), None]);
        assert_eq!(project.column("inbox", "id"), ["c6"]);
        assert_eq!(project.read("undone.txt"), None);
    }
}
