//! An id never leads to the answer to another question.

use serde_json::{Value, json};

use super::{caller::*, remote::with_partner, stand_in::*};
use crate::{
    serve::{project, serve},
    support::*,
};

const CLUSTER: &str = "agents: { lead: {} }";

fn saying(id: &str, answer: &str) -> Value {
    message(id, &script([json!(answer)]))
}

#[test]
fn a_task_id_is_not_given_again_after_the_state_folder_is_lost() {
    let project = project(CLUSTER);
    let (server, url) = serve(&project, &[]);
    let first = Caller::new(&url).send(saying("a", "first"));
    server.kill();
    std::fs::remove_dir_all(&project.state).unwrap();

    let (_server, url) = serve(&project, &[]);
    let caller = Caller::new(&url);
    let second = caller.send(saying("b", "second"));
    assert_eq!(said(&caller.get(second["id"].as_str().unwrap())), "second");
    for stale in [first["id"].as_str().unwrap(), "t1"] {
        assert_eq!(caller.get(stale)["code"], -32001, "{stale}");
    }
}

#[test]
fn a_known_message_id_with_other_content_is_a_new_task_also_after_a_restart() {
    let project = project(CLUSTER);
    let with_file = |raw: &str| with(saying("1", ""), "parts", json!([{"text": "Read it."}, {"raw": raw}]));
    let in_context = with(saying("1", "one"), "contextId", "other");
    let messages = [saying("1", "one"), saying("1", "two"), with_file("YQ=="), with_file("Yg=="), in_context];
    for (round, answer) in ["three", "four"].into_iter().enumerate() {
        let (_server, url) = serve(&project, &[]);
        let caller = Caller::new(&url);
        let answers = messages.clone().map(|message| said(&caller.send(message)).to_owned());
        assert_eq!(answers, ["one", "two", "done", "done", "one"]);
        assert_eq!(said(&caller.send(saying("1", answer))), answer);
        assert_eq!(project.list("tasks").len(), messages.len() + round + 1);
    }
}

#[test]
fn a_task_and_a_message_from_the_earlier_version_keep_their_ids() {
    let project = project(CLUSTER);
    let (server, url) = serve(&project, &[]);
    let old = with(saying("1", ""), "parts", json!([{"text": "Read it."}, {"raw": "YQ=="}]));
    Caller::new(&url).send(old.clone());
    server.kill();
    // That version wrote neither field. Without its counters the journal rebuilds its indexes.
    let journal = rusqlite::Connection::open(project.state.join("journal.db")).unwrap();
    let find = "SELECT seq, json_remove(body, '$.origin.digest', '$.origin.id_suffix') FROM events WHERE body ->> 'kind' = 'received'";
    let (seq, body): (i64, String) = journal.query_row(find, [], |row| Ok((row.get(0)?, row.get(1)?))).unwrap();
    let checksum = crc32fast::hash(body.as_bytes());
    journal.execute("UPDATE events SET body = ?, checksum = ? WHERE seq = ?", (body, checksum, seq)).unwrap();
    journal.execute_batch("DELETE FROM counters; DELETE FROM received").unwrap();
    drop(journal);

    let (_server, url) = serve(&project, &[]);
    let caller = Caller::new(&url);
    assert_eq!(said(&caller.get("t1")), "done");
    assert_eq!(caller.send(old)["id"], "t1");
    assert_eq!(said(&caller.send(saying("1", "new"))), "new");
}

#[test]
fn a_remote_task_in_another_context_is_neither_taken_for_ours_nor_canceled() {
    let task = |context: &str, state: &str| json!({"id": "t1", "contextId": context, "status": {"state": state}, "artifacts": [{"artifactId": "a", "parts": [{"text": context}]}]});
    let agent = StandIn::agent(move |method, _| match method {
        "SendStreamingMessage" => Reply::Stream(vec![json!({"task": task("ours", "TASK_STATE_WORKING")})]),
        _ => Reply::Result(task("theirs", "TASK_STATE_COMPLETED")),
    });
    let project = with_partner(&agent.url, "");
    project.exits(3, &["run", "work", "--agent", "partner", "--on-ask", "allow"]);
    assert_eq!(project.column("inbox", "kind"), ["unknown-outcome"]);
    project.ok(&["approve", "c1"]);
    project.exits(1, &["resume"]).says("another task under the id t1");
    assert!(agent.calls("CancelTask").is_empty());
}
