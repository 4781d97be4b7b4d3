//! A message that a journal of format 2 has taken is still recognised after the journal's migration.

use flightdeck::{
    journal::{EventStore, Journal, JournalReader},
    protocol::*,
};

#[test]
fn a_message_of_format_2_finds_its_first_run_after_the_migration() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal.db");
    let origin = |message_id: &str| MessageOrigin {
        caller: "shop".into(),
        agent: "lead".into(),
        context: "orders".into(),
        message_id: message_id.into(),
        digest: None,
        id_suffix: None,
    };
    let mut journal = Journal::open(&path).unwrap();
    // With `deduplicate: false`, two runs could have the same message id.
    for (task, message_id) in [(TaskId(1), "a\u{1b}"), (TaskId(2), "b"), (TaskId(3), "b")] {
        let new = NewTask::new(task, None, "lead".into(), DriverKind::Model, Payload::default());
        let origin = Box::new(origin(message_id));
        let received = EventKind::A2aMessageReceived { task, origin, text: Payload::default() };
        for kind in [EventKind::TaskCreated(Box::new(new)), received] {
            let (seq, run, trace) = (journal.last() + 1, Some(task), Some(TraceId([7; 16])));
            journal.append(Event { seq, at: Time::now(), run, trace, actor: None, kind }.into());
        }
    }
    journal.index_run(
        RunSummary {
            id: TaskId(3),
            agent: "lead".into(),
            title: String::new(),
            began: Time::now(),
            state: TaskState::Working,
            open: true,
            trigger: String::new(),
            usage: Usage::default(),
        },
        // With counters, only the migration can rebuild the keys.
        Default::default(),
    );
    journal.close().unwrap();

    let connection = rusqlite::Connection::open(&path).unwrap();
    connection.execute_batch("DELETE FROM received; PRAGMA user_version = 2").unwrap();
    for (old_key, run) in [(r#""shop" "lead" "a\u{1b}""#, 1), (r#""shop" "lead" "b""#, 2)] {
        connection.execute("INSERT INTO received VALUES (?, ?)", (Hash::of(old_key.as_bytes()).0, run)).unwrap();
    }
    drop(connection);

    Journal::open(&path).unwrap().close().unwrap();
    let reader = JournalReader::open(&path).unwrap();
    let runs = ["a\u{1b}", "b", "c"].map(|message_id| reader.run_of_message(&origin(message_id)).unwrap());
    assert_eq!(runs, [Some(TaskId(1)), Some(TaskId(2)), None]);
}
